package detect

import (
	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/record"
)

// SignalGuards is the cost of what connection guards refused one client, in its window.
const SignalGuards = "guards"

// guardedSlots bounds the addresses whose refusals are remembered.
const guardedSlots = 1 << 15

// guarded is what connection guards have refused one address. It is kept apart
// from the address's requests, because a refusal names no device.
type guarded struct {
	window window
	pace   pace
}

// guardCost prices one refusal in ordinary requests.
func guardCost(guard string) float64 {
	switch guard {
	case record.GuardSlowHead, record.GuardSlowBody, record.GuardSlowRead:
		return 5 // it held a connection for many seconds
	case record.GuardHTTP2:
		return 20 // it took hundreds of frames
	case record.GuardUnfinished:
		return 1
	default:
		return cheapCost // merely meeting a cap earns no ban
	}
}

// observeGuard proposes an address that guards keep refusing. Where people share
// the address no policy could name the culprit, so it is left to the guards.
func (s *Shard) observeGuard(q *request) {
	g, rank := s.guarded().At(q.client)
	cost := q.weight * guardCost(q.Path)
	g.window.advance(q.Time)
	g.window.add(q.Time, cost)
	g.pace.cost += cost
	total := g.window.sum()
	*rank = q.Time + int64(min(total, 24)*bucketMs)

	threshold, shared := s.threshold(q)
	first, elapsed := !g.pace.flooding(q.Time), q.Time-g.pace.proposedMs
	if total <= threshold || shared || !first && elapsed < proposeEveryMs && elapsed > -windowMs {
		return
	}
	if c, _ := s.clients.Peek(q.client); c.crowded() || c.mixed && c.people != 0 {
		return
	}
	p := proposal{
		sample: sample{Facts: policy.Facts{Client: q.Client}, region: q.Region},
		guard:  q.Path, total: total, threshold: threshold, cap: threshold * crowdCap, rate: total / windowSeconds,
	}
	if !first && elapsed > 0 {
		p.span = float64(elapsed) / 1000
		p.rate = g.pace.cost / p.span
	}
	if s.propose(&p) {
		g.pace, s.urgent = pace{proposedMs: q.Time}, s.urgent || first
	}
}

func guardEvidence(p *proposal) (reason string, evidence []policy.Finding) {
	return "an attack on connections, which the guards keep refusing", []policy.Finding{
		finding(SignalGuards, p.total, "guards' refusals worth %.0f requests in %d s over all edges, the latest by %+q; its threshold is %.0f", p.total, windowSeconds, p.guard, p.threshold),
	}
}
