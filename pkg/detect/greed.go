package detect

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/seawall-project/seawall/pkg/table"
)

// While the origin is strained, a device is greedy from this many requests in about
// a window. People read far more slowly.
const (
	pathGreed   = 12
	deviceGreed = 20
	// Clients that were here a minute before the strain, and those that load assets, get more room.
	veteranAge                  = 60
	veteranScale, browsingScale = 2, 2
)

// greed counts the requests of one device, or of one device on one path, under strain.
type greed struct {
	requests        meter
	since, proposed float64
}

func (s *Shard) weighGreed(q *request, c *client) {
	threshold, shared := s.threshold(q)
	scale := threshold / s.rules.Thresholds.Client
	if int64(c.born)+veteranAge < s.strainedMs/1000 {
		scale *= veteranScale
	}
	if (shared || c.crowded()) && (c.browsing() || s.sharedDevice(q)) {
		scale *= crowdCap * s.rules.Thresholds.Client / deviceGreed
	} else if c.browsing() {
		scale *= browsingScale
	}
	if (shared || c.crowded()) && q.JA4 == "" && q.UserAgent == "" {
		return // nothing narrower than the whole crowd could be named
	}
	device := table.Mix(q.client, q.device)
	p := proposal{greed: true, scope: onePath, threshold: scale * pathGreed}
	if !s.countGreed(q, c, table.Mix(device, xxhash.Sum64String(q.Path)), &p) {
		p.scope, p.threshold = oneDevice, scale*deviceGreed
		s.countGreed(q, c, device, &p)
	}
}

func (s *Shard) countGreed(q *request, c *client, key uint64, p *proposal) (greedy bool) {
	now := float64(q.Time) / 1000
	g, rank := s.greeds().At(key)
	if g.requests.total(now, windowSeconds) < 0.5 {
		g.since = now
	}
	g.requests.add(now, windowSeconds, q.weight)
	if greedy = g.requests.sum > p.threshold; greedy && now-g.proposed >= 1 {
		p.sample, p.total = sampleOf(q, c), g.requests.sum
		if p.rate = p.total / min(max(1, now-g.since), windowSeconds); s.propose(p) {
			g.proposed = now
		}
	}
	*rank = q.Time + int64(min(g.requests.sum, deviceGreed)*bucketMs)
	return greedy
}

// sharedDevice reports whether people at a crowded address may run the same software as the request's sender.
func (s *Shard) sharedDevice(q *request) bool {
	d, _ := s.details.Peek(q.client)
	return slices.ContainsFunc(d.devices[:], func(dev device) bool { return dev.key == q.device && (dev.read || dev.known) })
}
