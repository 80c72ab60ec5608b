package detect

import (
	"math/bits"

	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/record"
)

const (
	// A client is looked at in detail from this part of its threshold on.
	busyShare = 0.05
	// One client's part in the cohorts is capped at this many requests a second, with this burst.
	shareRate, shareBurst = 3, 6
	// neighboursFor is how many seconds others at an address are remembered.
	neighboursFor = 1800
	// crowdDevices is how many kinds of software must behave like people for an address to be a crowd.
	crowdDevices = 3
	// At such an address the threshold is scaled: a little before a challenge, which
	// costs people little, and much before anything that they cannot get past.
	crowdScale, crowdCap = 2, 10
	// One that loads this many assets for each page hides no flood worth a challenge to all of it.
	crowdAssets = 4
	// A device with this part of its address's cost is judged alone.
	dominantShare = 2.0 / 3
	// An address whose flood has moved through this many devices is judged whole.
	maxCulprits    = 3
	proposeEveryMs = 1000
)

// client is what is kept of every address.
type client struct {
	window window
	// Unix seconds: when it was first seen, and when it last showed a neighbour.
	born, neighboured uint32
	device            uint32 // the first that was served
	people            uint32 // a bit for each device that loaded assets or solved a challenge
	shareMs           int64  // until when its part in the cohorts is spent
	assets, pages     uint16 // halved with each bucket
	mixed             bool   // a second device was served
	visited           bool   // it was served a page
}

// detail is what is kept of a busy one.
type detail struct {
	whole   pace
	devices [8]device
	habits  habits
}

type device struct {
	key           uint64
	window        window
	pace          pace
	assets, pages float32
	known         bool // the site's app, or a partner
	read          bool // it has loaded an asset, so people may share it with a flood
}

// pace measures a flood from one proposal to the next.
type pace struct {
	proposedMs int64
	cost       float64
}

func (p *pace) flooding(nowMs int64) bool { return p.proposedMs != 0 && nowMs-p.proposedMs < windowMs }

func (c *client) browsing() bool { return c.assets >= 4 && c.assets >= c.pages }

func (d *device) browsing() bool { return d.assets >= 4 && d.assets >= d.pages }

func (c *client) crowded() bool { return bits.OnesCount32(c.people) >= crowdDevices }

// takeShare returns how much of a request's weight fits in its client's part of the cohorts.
func (c *client) takeShare(q *request, charge bool) float64 {
	const eachMs = 1000 / shareRate
	if c.shareMs < q.Time || c.shareMs > q.Time+windowMs {
		c.shareMs = q.Time
	}
	room := min(q.weight, float64(shareBurst-(c.shareMs-q.Time)/eachMs))
	if charge {
		c.shareMs += int64(max(0, room)) * eachMs
	}
	return max(0, room)
}

// meet notes who else is at the address. A refused request proves nobody.
func (c *client) meet(q *request, person bool) {
	now := uint32(q.Time / 1000)
	if now > c.neighboured+neighboursFor {
		c.device, c.people, c.mixed, c.neighboured = uint32(q.device), 0, false, now
	}
	if c.device != uint32(q.device) {
		c.mixed, c.neighboured = true, now
	}
	if person {
		c.people |= 1 << (q.device >> 59)
	}
}

// rank keeps a client for longer the more it has sent, so that a stream of new addresses cannot evict a flooder.
func (c *client) rank(nowMs int64) int64 { return nowMs + int64(min(c.window.sum(), 24)*bucketMs) }

func (s *Shard) welcome(q *request) {
	c, rank := s.clients.At(q.client)
	c.meet(q, true)
	*rank = c.rank(q.Time)
}

func (s *Shard) count(q *request) {
	c, rank := s.clients.At(q.client)
	c.book(q)
	*rank = c.rank(q.Time)
	s.summarise(q, c)
	if total := c.window.sum(); total > busyShare*s.rules.Thresholds.Client && c.window.holds(q.Time) {
		d, rank := s.details.At(q.client)
		*rank = q.Time + int64(min(total, 1000))*100
		s.examine(q, c, d)
	}
	awaitsAsset := q.static && q.Overdue && c.visited
	if s.briefing.strained && q.Kind == record.Request && !q.cheap && !q.refused && !awaitsAsset {
		s.weighGreed(q, c)
	}
}

func (c *client) book(q *request) {
	if c.born == 0 {
		c.born = uint32(q.Time / 1000)
	}
	if q.Kind == record.LateOutcome && !c.window.holds(q.Time) {
		q.cost = 0
	} else if gone := c.window.advance(q.Time); gone > 0 {
		c.assets, c.pages = c.assets>>gone, c.pages>>gone
	}
	c.window.add(q.Time, q.cost)
	if !q.refused {
		c.meet(q, q.cheap || q.Clearance != 0)
		c.visited = c.visited || !q.static && !q.Overdue && !isData(q.Outcome.ContentType)
	}
	if q.cheap {
		c.assets = min(c.assets+1, 1<<14)
	} else if !q.Overdue {
		c.pages = min(c.pages+1, 1<<14)
	}
}

// threshold is a client's before its behaviour is considered, and says whether its range is marked shared.
func (s *Shard) threshold(q *request) (threshold float64, shared bool) {
	threshold = s.rules.Thresholds.Client * max(1, s.briefing.scale)
	if s.local {
		threshold *= s.rules.Local.Scale
	}
	if s.rules.Shared.Ranges.Contains(q.Client) {
		return threshold * s.rules.Shared.Scale, true
	}
	return threshold, false
}

// examine looks inside a busy address, and proposes the narrowest part of it that is over its threshold.
func (s *Shard) examine(q *request, c *client, d *detail) {
	dev := d.book(q, s.briefing)
	total := c.window.sum()
	if total <= s.rules.Thresholds.Client*lowestFactor || q.cost <= 0 {
		return
	}
	threshold, shared := s.threshold(q)
	crowded := shared || c.crowded()
	if !crowded && !dev.known {
		threshold *= d.habits.factor(q, s.briefing)
	}
	if total <= threshold {
		return
	}
	p := proposal{total: total, threshold: threshold, cap: threshold * crowdCap, sole: !c.mixed}
	if !c.mixed && !shared {
		s.proposeFlood(q, c, d, &d.whole, &p)
		return
	}
	rest, culprits := d.rest(q.Time, total, crowded)
	nameable := q.JA4 != "" || q.UserAgent != ""
	if crowded && (dev.known || dev.browsing()) {
		p.threshold = p.cap
	}
	if p.total = dev.window.sum(); p.total > p.threshold && culprits < maxCulprits {
		p.crowded, p.peopled, p.ownApp = crowded, crowded && (dev.known || dev.read) || !nameable, crowded && dev.known
		if nameable {
			p.scope = oneDevice
		}
		s.proposeFlood(q, c, d, &dev.pace, &p)
		return
	}
	if p.total, p.threshold, p.crowded, p.peopled = rest, threshold, crowded, crowded; c.crowded() {
		if p.threshold *= crowdScale; c.assets/crowdAssets >= c.pages {
			p.threshold = p.cap
		}
	}
	if p.total > p.threshold {
		s.proposeFlood(q, c, d, &d.whole, &p)
	}
}

// book adds a request to the detail, and returns its device.
func (d *detail) book(q *request, b *Briefing) *device {
	d.habits.note(q)
	var dev *device
	for i := range d.devices {
		if d.devices[i].key == q.device {
			dev = &d.devices[i]
			break
		}
	}
	if dev == nil {
		dev = d.quietest(q.Time)
		*dev = device{key: q.device}
	}
	if gone := dev.window.advance(q.Time); gone > 0 {
		dev.assets, dev.pages = dev.assets/2, dev.pages/2
		dev.known = len(b.known) > 0 && policy.MarksOf(&q.Facts).In(b.known)
	}
	dev.window.add(q.Time, q.cost)
	if q.cheap {
		dev.assets, dev.read = dev.assets+1, true
	} else if !q.Overdue {
		dev.pages++
	}
	dev.pace.cost += q.cost
	d.whole.cost += q.cost
	return dev
}

func (d *detail) quietest(nowMs int64) *device {
	quietest := &d.devices[0]
	for i := range d.devices {
		dev := &d.devices[i]
		if dev.window.advance(nowMs); dev.window.sum() < quietest.window.sum() {
			quietest = dev
		}
	}
	return quietest
}

// rest is an address's cost without the devices that answer for themselves.
func (d *detail) rest(nowMs int64, total float64, crowded bool) (rest float64, culprits int) {
	rest = total
	for i := range d.devices {
		dev := &d.devices[i]
		dev.window.advance(nowMs)
		flooding := dev.pace.flooding(nowMs)
		if flooding {
			culprits++
		}
		if own := dev.window.sum(); flooding || own >= dominantShare*total || dev.known && crowded {
			rest -= own
		}
	}
	if culprits >= maxCulprits {
		return total, culprits
	}
	return rest, culprits
}

func (s *Shard) proposeFlood(q *request, c *client, d *detail, since *pace, p *proposal) {
	first, elapsed := !since.flooding(q.Time), q.Time-since.proposedMs
	if !first && elapsed < proposeEveryMs && elapsed > -windowMs {
		return
	}
	crowded := p.crowded
	p.sample, p.signals, p.api = sampleOf(q, c), d.habits.signals(q, s.briefing), s.apiRoutes[q.Route]
	p.crowded = crowded
	if p.rate = p.total / windowSeconds; !first && elapsed > 0 {
		p.span = float64(elapsed) / 1000
		p.rate = max(0, since.cost) / p.span
	}
	if s.propose(p) {
		*since = pace{proposedMs: q.Time}
		s.urgent = s.urgent || first
	}
}
