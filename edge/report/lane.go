package report

import (
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/record"
)

const (
	overdueTicks = int64(record.Overdue / flushEvery)
	foldTicks    = int64(50 * time.Millisecond / flushEvery)
	maxFolds     = 4096 // in one lane
)

// lane is the batches being filled, one for each destination, and the requests
// that wait for the origin, oldest first. Its methods need its lock.
type lane struct {
	sync.Mutex
	reporter       *Reporter
	routing        *routing
	encoders       []*record.Encoder
	oldest, newest *Pending
	tick           int64
	folds          map[foldKey]*record.Record
	_              [64]byte // keeps lanes off each other's cache lines
}

// foldKey is what two records must share to count as repeats.
type foldKey struct {
	client               netip.Prefix
	path, userAgent, ja4 string
	policy               policy.ID
	clearance            uint64
	kind                 record.Kind
	verdict, judged      record.Verdict
	overdue              bool
}

func keyOf(r *record.Record) foldKey {
	return foldKey{policy.ClientOf(r.Client), r.Path, r.UserAgent, r.JA4, r.Policy, r.Clearance, r.Kind, r.Verdict, r.Judged, r.Overdue}
}

func (l *lane) add(r *record.Record) {
	if r.Client.IsValid() && (!l.reporter.underPressure() || !l.fold(r)) {
		l.encode(r)
	}
}

// fold absorbs a repeat. The first of its kind goes out as it is, with its id.
func (l *lane) fold(r *record.Record) bool {
	if held := l.folds[keyOf(r)]; held != nil {
		held.Weight = min(held.Weight+max(1, r.Weight), record.MaxWeight)
		held.Time = r.Time
		l.reporter.folded.Inc()
		return true
	}
	if len(l.folds) < maxFolds {
		held := new(*r)
		held.ID, held.ForeignID, held.Weight = 0, 0, 0
		for _, text := range []*string{
			&held.Method, &held.Host, &held.Path, &held.UserAgent, &held.JA4, &held.JA3, &held.Route, &held.Outcome.ContentType,
		} {
			*text = strings.Clone(*text)
		}
		if l.folds == nil {
			l.folds = map[foldKey]*record.Record{}
		}
		l.folds[keyOf(held)] = held
	}
	return false
}

func (l *lane) encode(r *record.Record) {
	if routing := l.reporter.routing.Load(); routing != l.routing {
		l.closeBatches()
		l.routing = routing
		for len(l.encoders) < len(routing.destinations) {
			l.encoders = append(l.encoders, record.NewEncoder())
		}
	}
	shard := l.routing.shardOf(r.Client)
	if shard < 0 {
		l.reporter.dropped.Inc()
	} else if !l.encoders[shard].Add(r) {
		l.closeBatch(shard)
		l.encoders[shard].Add(r)
	}
}

func (l *lane) closeBatches() {
	for shard := range l.encoders {
		l.closeBatch(shard)
	}
}

func (l *lane) closeBatch(shard int) {
	bytes, records := l.encoders[shard].Batch()
	if records > 0 && !l.reporter.queue.push(l.routing.destinations[shard], bytes, records) {
		l.reporter.dropped.Add(float64(records))
	}
	l.encoders[shard].Reset()
}

func (l *lane) enlist(p *Pending) {
	p.lane, p.began, p.prev, p.next, p.Record.Overdue = l, l.tick, l.newest, nil, false
	if l.newest != nil {
		l.newest.next = p
	} else {
		l.oldest = p
	}
	l.newest = p
}

func (l *lane) delist(p *Pending) {
	if p.prev != nil {
		p.prev.next = p.next
	} else {
		l.oldest = p.next
	}
	if p.next != nil {
		p.next.prev = p.prev
	} else {
		l.newest = p.prev
	}
	p.prev, p.next = nil, nil
}

// advance queues all that is due, and reports whether anything is left for a later tick.
func (l *lane) advance(final bool) bool {
	l.tick++
	for p := l.oldest; p != nil && l.tick-p.began > overdueTicks; p = l.oldest {
		l.delist(p)
		p.Record.Overdue = true
		l.add(&p.Record)
	}
	if final || l.tick%foldTicks == 0 {
		for _, held := range l.folds {
			if held.Weight > 0 {
				l.encode(held)
			}
		}
		l.folds = nil
	}
	l.closeBatches()
	return l.oldest != nil || l.folds != nil
}
