package gate

import (
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/seawall-project/seawall/pkg/limit"
	"github.com/seawall-project/seawall/pkg/record"
	"github.com/seawall-project/seawall/pkg/rules"
	"github.com/seawall-project/seawall/pkg/table"
)

// How many keys the route limits remember. Past that, those with the most allowance left are forgotten.
const (
	rateSlots   = 1 << 20
	windowSlots = 1 << 18
)

// limits holds the counters of the routes' limits. A site that has none pays for no table.
type limits struct {
	cells func() *table.Table[limit.Cell]
	logs  func() *table.Table[limit.Log]
	seed  maphash.Seed
	salt  uint64
}

func newLimits() *limits {
	return &limits{
		cells: sync.OnceValue(func() *table.Table[limit.Cell] { return table.New[limit.Cell](rateSlots) }),
		logs:  sync.OnceValue(func() *table.Table[limit.Log] { return table.New[limit.Log](windowSlots) }),
		seed:  maphash.MakeSeed(), salt: rand.Uint64(),
	}
}

func (l *limits) apply(d *Decision, r *Request, now int64) {
	var wait time.Duration
	rate, windows := d.Route.RateLimit, d.Route.Windows
	if rate != nil {
		l.cells().Update(l.key(&rate.Limit, r), func(cell *limit.Cell) int64 {
			rate.Rate.Forgive(cell, now)
			wait = rate.Rate.Take(cell, now)
			return int64(*cell)
		})
		if wait > 0 {
			d.refuse(record.Limit, true, rate.Status, wait)
			return
		}
	}
	if windows == nil {
		return
	}
	l.logs().Update(l.key(&windows.Limit, r), func(log *limit.Log) int64 {
		wait = log.Take(windows.Tiers, now)
		return now + int64(wait) + int64(log.Len())*int64(time.Second)
	})
	if wait == 0 {
		return
	}
	d.refuse(record.Limit, true, windows.Status, wait)
	if rate != nil {
		l.cells().Update(l.key(&rate.Limit, r), func(cell *limit.Cell) int64 {
			rate.Rate.Refund(cell)
			return int64(*cell)
		})
	}
}

func (l *limits) key(of *rules.Limit, r *Request) uint64 {
	key := table.Mix(of.Identity, l.salt)
	for _, part := range of.Key {
		var value string
		if part.By == rules.ByHeader && r.Headers != nil {
			value = r.Headers.Get(part.Name)
		}
		if value != "" {
			key = table.Mix(key, maphash.String(l.seed, value))
		} else if part.By != rules.ByRoute {
			key = table.Mix(key, clientBits(r.Client))
		}
	}
	return key
}
