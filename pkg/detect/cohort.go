package detect

import (
	"math"
	"net/netip"

	"github.com/cespare/xxhash/v2"

	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/table"
)

const (
	maxCohorts = 1 << 14
	// Baselines forget over baselineTau seconds, and learn a period at a time, so
	// that the start of a surge can be left out once it proves to be one.
	baselineTau, baselinePeriod = 1800, 5
	// levelTau is the span, in seconds, of a cohort's present level.
	levelTau = 3
	// While it warms up the judge assumes this baseline, until it has modestFor seconds of its own.
	modestBaseline, modestFor = 2, 30
	// A surge is this many seconds' worth of the floor, above the limit.
	surgeSeconds = 4
	// On a large site the floor is this part of all traffic.
	floorShare = 0.05
)

// fact is something that requests can have in common, and shape a set of those.
type (
	fact  uint8
	shape uint16
)

// The numbers are part of stored keys: never change one.
const (
	factUserAgent fact = iota
	factJA4
	factJA3
	factHeaderOrder
	factAPIKey
	factSubnet
	factNetwork
	factPath
	factSection
	factHost
	facts
)

const (
	byUserAgent, byJA4, byJA3, byHeaderOrder shape = 1 << factUserAgent, 1 << factJA4, 1 << factJA3, 1 << factHeaderOrder
	byAPIKey, bySubnet, byNetwork            shape = 1 << factAPIKey, 1 << factSubnet, 1 << factNetwork
	byPath, bySection, byHost, wholeSite     shape = 1 << factPath, 1 << factSection, 1 << factHost, 0
)

// shapes are the cohorts that each request counts in. Of equally narrow ones, the earlier is acted on.
var shapes = [...]shape{
	byUserAgent, byJA4, byJA3, byAPIKey, bySubnet, byHeaderOrder, byJA4 | byHeaderOrder, byJA4 | byUserAgent,
	byJA4 | byPath, byUserAgent | byPath, byJA4 | bySection, byPath, bySection, byNetwork, byHost, wholeSite,
}

// traits are the hashes of a request's facts; zero for one that it lacks.
type traits [facts]uint64

func traitsOf(f *policy.Facts) traits {
	text := func(s string) uint64 {
		if s == "" {
			return 0
		}
		return xxhash.Sum64String(s)
	}
	const present = 1 << 63
	client, subnetShift, networkShift := clientBits(f.Client), 16, 32
	if f.Client.Is4() {
		subnetShift, networkShift = 8, 16
	}
	return traits{
		factUserAgent: text(f.UserAgent), factJA4: text(f.JA4), factJA3: text(f.JA3), factHeaderOrder: f.HeaderOrder,
		factAPIKey: f.APIKey, factSubnet: client>>subnetShift | present, factNetwork: client>>networkShift | present,
		factPath: text(f.Path), factSection: text(sectionOf(f.Path)), factHost: text(f.Host),
	}
}

// key names the cohort of that shape, or is zero if a fact is missing: a missing fingerprint is not a cohort.
func (t *traits) key(of shape) uint64 {
	key := table.Mix(1, uint64(of))
	for f := fact(0); of>>f != 0; f++ {
		if of>>f&1 == 0 {
			continue
		}
		if t[f] == 0 {
			return 0
		}
		key = table.Mix(key, t[f])
	}
	return key
}

func (s shape) subject(f *policy.Facts) (subject policy.Subject) {
	pick := func(part shape, value string) string {
		if s&part == 0 {
			return ""
		}
		return value
	}
	subject.UserAgent, subject.JA4, subject.JA3 = pick(byUserAgent, f.UserAgent), pick(byJA4, f.JA4), pick(byJA3, f.JA3)
	subject.Host, subject.Path, subject.PathPrefix = pick(byHost, f.Host), pick(byPath, f.Path), pick(bySection, sectionOf(f.Path))
	if s&byHeaderOrder != 0 {
		subject.HeaderOrder = policy.Hash(f.HeaderOrder)
	}
	if s&byAPIKey != 0 {
		subject.APIKey = policy.Hash(f.APIKey)
	}
	if s&(bySubnet|byNetwork) != 0 {
		subject.IP = policy.SubnetOf(f.Client)
	}
	if s&byNetwork != 0 {
		subject.IP = netip.PrefixFrom(f.Client, subject.IP.Bits()*2/3).Masked()
	}
	return subject
}

// keyOf returns the key of the cohort that a subject names.
func keyOf(s *policy.Subject) uint64 {
	f := policy.Facts{
		Client: s.IP.Addr(), JA4: s.JA4, JA3: s.JA3, HeaderOrder: uint64(s.HeaderOrder), UserAgent: s.UserAgent,
		APIKey: uint64(s.APIKey), Host: s.Host, Path: s.Path + s.PathPrefix,
	}
	t := traitsOf(&f)
	for _, of := range shapes {
		if key := t.key(of); key != 0 && of.subject(&f) == *s {
			return key
		}
	}
	return 0
}

// cohort is the requests that share some facts.
type cohort struct {
	shape   shape
	example *policy.Facts // nil after a restore, until it is seen again
	born    float64       // by the judge's age, as is learnedAt

	usual, learnedAt float64 // a fading sum of cost
	pending          float64 // the cost of this period, not yet learned
	surged           bool    // in this period

	level meter
	// excess is the cost above the limit since it was last zero, at excessSince.
	excess, excessAt, excessSince float64
	// People were found at half this level, which is therefore no surge.
	tolerated, toleratedUntil float64
}

type cohorts struct {
	table *table.Table[cohort]
	// Excess from before resetAt may belong to a surge that is now being questioned.
	resetAt float64
	// A crowd that solved has raised the whole site by this factor, so each of its parts may rise too.
	crowd, crowdUntil float64
	refused           meter
	surging           []uint64
	site              float64 // the whole site's baseline
	span, spanAt      float64
}

var siteKey = new(traits).key(wholeSite)

func newCohorts() cohorts { return cohorts{table: table.New[cohort](maxCohorts)} }

// baseline is a cohort's usual cost a second.
func (j *Judge) baseline(c *cohort) float64 {
	if j.cohorts.spanAt != j.age || j.cohorts.span == 0 {
		j.cohorts.span, j.cohorts.spanAt = max(baselinePeriod, -baselineTau*math.Expm1(-j.age/baselineTau)), j.age
	}
	if idle := j.age - c.learnedAt; idle > 2*baselinePeriod {
		return c.usual * math.Exp(-idle/baselineTau) / j.cohorts.span
	}
	return c.usual / j.cohorts.span
}

func (j *Judge) scaled(threshold float64) float64 {
	if j.config.Local {
		threshold *= j.rules.Local.Scale
	}
	return threshold * j.scale
}

func (j *Judge) floor() float64 {
	return j.scaled(max(j.rules.Thresholds.SurgeFloor, floorShare*j.cohorts.site))
}

// plainLimit is the level above which a cohort is unusual, whoever is in it.
func (j *Judge) plainLimit(baseline float64) float64 {
	if j.age < modestFor && j.warmingUp() {
		baseline = modestBaseline
	}
	return j.floor() + j.scaled(j.rules.Thresholds.SurgeFactor)*baseline
}

// limit is the level above which a cohort is questioned.
func (j *Judge) limit(c *cohort) float64 {
	baseline := j.baseline(c)
	limit := j.plainLimit(baseline)
	if j.clock < j.cohorts.crowdUntil {
		limit = max(limit, j.floor()+2*j.cohorts.crowd*baseline)
	}
	if j.clock < c.toleratedUntil {
		limit = max(limit, c.tolerated)
	}
	return limit
}

func (j *Judge) rank(c *cohort) int64 {
	return int64(1e6 * (j.baseline(c) + c.level.sum/levelTau/(1+max(0, j.clock-c.level.at))))
}

func (j *Judge) considerRefused(s *sample) {
	j.noteTalker(s)
	j.cohorts.refused.add(j.clock, levelTau, s.cost*j.strain.weight(s.Path))
	if d := j.docket.byPolicy[s.policy]; d != nil {
		j.profileOf(d).noteSample(s)
	}
}

func (j *Judge) considerServed(s *sample) {
	j.noteTalker(s)
	if j.leavesAlone(&s.Facts) || j.history.pardonsCohortOf(&s.Facts) {
		return
	}
	seen := sighting{sample: s, traits: traitsOf(&s.Facts), at: j.clock, cost: s.cost}
	if !s.cheap {
		seen.cost *= j.strain.weight(s.Path)
	}
	// What a decision or a question covers leaves the other cohorts, or a known attack would convict the whole site.
	decided := j.docket.covering(&s.Facts)
	if decided != nil && s.policy == 0 {
		j.reassert(decided)
	}
	explained := decided != nil || j.inquiries.cover(&s.Facts)
	known := j.recognise(&seen, explained)
	var suspect float64
	if !explained && !known && s.Clearance == 0 && (!j.warmingUp() || j.strain.on) {
		if suspect = seen.cost; s.browsing && !j.strain.on {
			suspect /= 4 // probably a page's own scripts, which can answer no challenge
		}
		j.inquiries.remember(seen)
	}
	var example *policy.Facts
	for _, of := range shapes {
		key := seen.traits.key(of)
		if key == 0 {
			continue
		}
		j.cohorts.table.Update(key, func(c *cohort) int64 {
			if c.example == nil {
				if example == nil {
					example = new(s.Facts) // a copy, which does not hold the whole report in memory
				}
				if c.example, c.shape = example, of; c.usual == 0 {
					c.born, c.learnedAt = j.age, j.age
				}
			}
			j.addToCohort(key, c, seen.cost, suspect, explained)
			return j.rank(c)
		})
	}
}

func (j *Judge) addToCohort(key uint64, c *cohort, cost, suspect float64, explained bool) {
	c.level.add(j.clock, levelTau, cost)
	if elapsed := j.age - c.learnedAt; elapsed >= baselinePeriod {
		if !c.surged {
			c.usual += c.pending
		}
		c.usual *= math.Exp(-elapsed / baselineTau)
		c.learnedAt, c.pending, c.surged = j.age, 0, false
		if key == siteKey {
			j.cohorts.site = j.baseline(c)
		}
	}
	limit := j.limit(c)
	if explained {
		c.surged = c.surged || c.level.sum/levelTau > limit
	} else if !j.paused && (c.pending < limit*baselinePeriod || j.warmingUp()) {
		c.pending += cost
	}
	if suspect == 0 {
		return
	}
	// A cumulative sum: a violent surge crosses at once, and a gentle one in the end.
	if c.excessAt != j.clock {
		c.excess -= limit * (j.clock - c.excessAt)
		if c.excess <= 0 || c.excessAt <= j.cohorts.resetAt || j.clock < c.excessAt {
			c.excess, c.excessSince = -limit*TickEvery.Seconds(), j.clock
		}
		c.excessAt = j.clock
	}
	before, surge := c.excess, surgeSeconds*j.floor()+j.baseline(c)
	c.excess += suspect
	c.surged = c.surged || c.excess > surge/2
	if before <= surge && c.excess > surge {
		j.cohorts.surging = append(j.cohorts.surging, key)
	}
}

// tolerate makes a level no surge of a subject's for some seconds.
func (j *Judge) tolerate(subject policy.Subject, level, lasts float64) {
	j.tolerateCohort(keyOf(&subject), level, lasts)
}

func (j *Judge) tolerateCohort(key uint64, level, lasts float64) {
	j.cohorts.table.Update(key, func(c *cohort) int64 {
		c.tolerated, c.toleratedUntil, c.excess = max(level, 2*c.level.rate(j.clock, levelTau)), j.clock+lasts, 0
		return j.rank(c)
	})
}

// unusual reports whether a cohort is far above its baseline, whether or not its clients solve.
func (j *Judge) unusual(key uint64) bool {
	c, _ := j.cohorts.table.Peek(key)
	return key != 0 && c.level.rate(j.clock, levelTau) > j.plainLimit(j.baseline(&c))
}

// novel reports whether the site had not met a cohort before what is happening now.
func (j *Judge) novel(key uint64) bool {
	c, found := j.cohorts.table.Peek(key)
	return key != 0 && (!found || !j.longKnown(c.born))
}
