package detect

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/seawall-project/seawall/pkg/policy"
)

// MaxCheckpoint bounds a checkpoint, in bytes.
const MaxCheckpoint = 2 << 20

// The field numbers in this file are stored: never change or reuse one.

// checkpoint is what a judge has learned. Decisions and profiles are stored by themselves.
type checkpoint struct {
	age, pages, browsed float64
	site, assets        []latency
	pardons             []pardon
	software            []keyed[acquaintance]
	paths               []keyed[latency]
	cohorts             []keyed[cohort]
	offenders           []keyed[offender]
}

type keyed[V any] struct {
	key   uint64
	value V
}

func keyedFields[V any](fields func(*V, *codec)) func(*keyed[V], *codec) {
	return func(k *keyed[V], c *codec) {
		integer(c, 1, &k.key)
		fields(&k.value, c)
	}
}

func (k *checkpoint) fields(c *codec) {
	c.amount(1, &k.age)
	list(c, 2, &k.site, 1, (*latency).fields)
	list(c, 3, &k.assets, 1, (*latency).fields)
	list(c, 4, &k.software, maxSoftware, keyedFields((*acquaintance).fields))
	list(c, 5, &k.cohorts, maxCohorts, keyedFields((*cohort).fields))
	list(c, 6, &k.pardons, maxClientPardons+maxCohortPardons, (*pardon).fields)
	list(c, 7, &k.paths, maxPaths, keyedFields((*latency).fields))
	c.amount(9, &k.pages)
	c.amount(10, &k.browsed)
	list(c, 8, &k.offenders, maxOffenders, keyedFields((*offender).fields))
}

func (l *latency) fields(c *codec) {
	c.amount(2, &l.logMs)
	integer(c, 3, &l.answers)
	c.amount(4, &l.at)
	c.amount(5, &l.data)
}

func (a *acquaintance) fields(c *codec) {
	integer(c, 2, &a.role)
	c.amount(3, &a.born)
	c.amount(4, &a.seenAt)
	integer(c, 5, &a.periods)
	c.flag(6, &a.spread)
	c.flag(7, &a.adopted)
	c.flag(8, &a.embedded)
	c.amount(9, &a.pages)
	c.amount(10, &a.browsed)
	c.flag(11, &a.plain)
	c.flag(12, &a.borrowed)
}

func (h *cohort) fields(c *codec) {
	c.amount(2, &h.born)
	c.amount(3, &h.usual)
	c.amount(4, &h.learnedAt)
	c.amount(5, &h.tolerated)
	c.amount(6, &h.toleratedUntil)
	c.amount(7, &h.logAppetite)
	integer(c, 8, &h.appetites)
}

func (o *offender) fields(c *codec) {
	integer(c, 2, &o.offences)
	integer(c, 3, &o.lastMs)
}

func (p *pardon) fields(c *codec) {
	s := &p.subject
	addr, bits, untilMs := s.IP.Addr(), int64(s.IP.Bits()), p.until.UnixMilli()
	c.address(1, &addr)
	integer(c, 2, &bits)
	integer(c, 3, &untilMs)
	c.text(4, &s.JA4)
	c.text(5, &s.JA3)
	integer(c, 6, &s.HeaderOrder)
	c.text(7, &s.UserAgent)
	integer(c, 8, &s.APIKey)
	c.text(9, &s.Host)
	c.text(10, &s.Path)
	c.text(11, &s.PathPrefix)
	s.IP, p.until = netip.PrefixFrom(addr, int(bits)), time.UnixMilli(untilMs)
}

// Checkpoint encodes the baselines, the known software, the offenders and the pardons, in MaxCheckpoint bytes at most.
func (j *Judge) Checkpoint() []byte {
	k := checkpoint{age: j.age, site: []latency{j.strain.site}, assets: []latency{j.strain.assets}, pardons: slices.Clone(j.history.cohorts)}
	k.pages, k.browsed = j.software.pages.total(j.age, baselineTau), j.software.browsed.total(j.age, baselineTau)
	for client, until := range j.history.clients {
		k.pardons = append(k.pardons, pardon{policy.Subject{IP: client}, until})
	}
	k.pardons = slices.DeleteFunc(k.pardons, func(p pardon) bool { return p.until.IsZero() }) // benign profiles hold those
	slices.SortStableFunc(k.pardons, func(a, b pardon) int { return a.subject.IP.Compare(b.subject.IP) })
	// What was seen only once or twice is as good as unknown, and most of every table.
	for key, a := range j.software.table.All() {
		if a.periods > 1 || a.adopted {
			k.software = append(k.software, keyed[acquaintance]{key, *a})
		}
	}
	for key, c := range j.cohorts.table.All() {
		if c.usual > 2 || j.clock < c.toleratedUntil {
			k.cohorts = append(k.cohorts, keyed[cohort]{key, *c})
		}
	}
	for key, l := range j.strain.paths.All() {
		if l.answers > 2 {
			k.paths = append(k.paths, keyed[latency]{key, *l})
		}
	}
	for key, o := range j.history.offenders.All() {
		if o.offences > 0 && j.now.Sub(time.UnixMilli(o.lastMs)) < j.rules.Ladder.RememberFor {
			k.offenders = append(k.offenders, keyed[offender]{key, *o})
		}
	}
	return encode(MaxCheckpoint, k.fields)
}

// Restore makes a new judge carry on from a checkpoint, which may be empty, the stored
// profiles and the policies in force. If the checkpoint cannot be read it returns an
// error, and carries on from the rest.
func (j *Judge) Restore(now time.Time, saved []byte, profiles []Profile, policies []policy.Policy) error {
	j.setTime(now)
	var err error
	if len(saved) > 0 {
		var k checkpoint
		if err = decode("the detector's checkpoint", saved, MaxCheckpoint, k.fields); err == nil {
			j.restoreLearning(&k)
		}
	}
	profileOf := map[policy.Subject]policy.ID{}
	for i := range profiles {
		p := &dossier{Profile: profiles[i].clone()}
		if j.profiles.byID[p.ID] = p; p.Benign {
			continue
		}
		j.profiles.bySignature[p.Signature] = p
		for _, subject := range p.Subjects {
			profileOf[subject] = p.ID
		}
	}
	policies = slices.SortedFunc(slices.Values(policies), func(a, b policy.Policy) int { return cmp.Compare(a.ID, b.ID) })
	for i := range policies {
		if p := &policies[i]; p.Source == policy.Detector && p.LiveAt(now) {
			j.restorePolicy(p, profileOf[p.Subject])
		}
	}
	for i := range profiles {
		if profiles[i].Benign {
			j.applyBenign(j.profiles.byID[profiles[i].ID])
		}
	}
	return err
}

func (j *Judge) restoreLearning(k *checkpoint) {
	j.age, j.software.pages, j.software.browsed = k.age, meter{k.pages, k.age}, meter{k.browsed, k.age}
	for _, l := range k.site {
		j.strain.site = l
	}
	for _, l := range k.assets {
		j.strain.assets = l
	}
	for _, p := range k.pardons {
		j.history.pardon(p.subject, p.until)
	}
	for _, saved := range k.software {
		a, rank := j.software.table.At(saved.key)
		*a = saved.value
		*rank = a.rank()
	}
	for _, saved := range k.cohorts {
		c, rank := j.cohorts.table.At(saved.key)
		if *c = saved.value; saved.key == siteKey {
			j.cohorts.site = j.baseline(c)
		}
		*rank = j.rank(c)
	}
	for _, saved := range k.paths {
		j.strain.learnPath(saved.key, func(l *latency) { *l = saved.value })
	}
	for _, saved := range k.offenders {
		j.history.setOffender(saved.key, saved.value)
	}
	j.listKnown()
}

func (j *Judge) restorePolicy(p *policy.Policy, profile policy.ID) {
	j.issued = max(j.issued, p.ID)
	if p.Author == AuthorWatchlist {
		j.watchlist[p.ID] = &watch{policy: *p, profile: profile}
		return
	}
	// A sample expires within seconds, and its surge is questioned afresh.
	if p.Author != AuthorClient && p.Author != AuthorCohort && p.Author != AuthorRation || p.Action < policy.Challenge || p.Action > policy.Block {
		return
	}
	d := j.docket.find(p.Author, p.Subject)
	if d == nil {
		d = &decision{subject: p.Subject, author: p.Author, profile: profile, putAt: j.clock}
		if d.offences = j.history.offences(j.now, p.Subject, j.rules.Ladder.RememberFor); !j.docket.add(d) {
			return
		}
	}
	d.taken[p.Action].id, d.taken[p.Action].at, j.docket.byPolicy[p.ID] = p.ID, p.Created, d
	if p.Action == policy.Quota {
		d.rate = p.Rate
	}
	if p.Spare != nil {
		d.spare = p.Spare
	}
	if p.Action < d.step {
		return
	}
	d.step, d.ceiling, d.expires, d.reason, d.evidence = p.Action, p.Action, p.Expires, p.Reason, p.Evidence
	if slices.ContainsFunc(p.Evidence, func(f policy.Finding) bool { return f.Signal == SignalNovel }) {
		d.ceiling = max(d.ceiling, j.highestStep())
	}
	// The old leader's count of the flood is lost: credit half a step, so that a climb still takes fresh evidence.
	d.flooded = min(j.now.Sub(p.Created), j.rules.Ladder.ClimbAfter/2).Seconds()
}
