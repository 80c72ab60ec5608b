package limit

import "time"

// Share is the part of a cluster limit's rate that goes to an edge, given its own
// demand and that of all edges. Below the limit an edge may use all that the others
// leave, so a client within it is not refused. Above it the shares follow demand and
// add up to the rate, so each edge refuses the same part of its requests, as one limiter would.
func Share(rate, own, total float64) float64 {
	return max(rate*own/total, rate-(total-own))
}

const tallySteps = 10

// Tally counts events over a sliding period, in steps of a tenth of it. The zero Tally is empty.
type Tally struct {
	latest int64 // the number of the newest step
	counts [tallySteps + 1]uint32
}

// Add counts one event.
func (t *Tally) Add(period time.Duration, now int64) {
	t.advance(now / int64(period/tallySteps))
	t.counts[t.latest%int64(len(t.counts))]++
}

// Count is the number of events in the period up to now. Those of the oldest step are taken to be evenly spread.
func (t *Tally) Count(period time.Duration, now int64) (count float64) {
	step := int64(period / tallySteps)
	t.advance(now / step)
	for _, n := range &t.counts {
		count += float64(n)
	}
	oldest := t.counts[(t.latest+1)%int64(len(t.counts))]
	return count - float64(oldest)*float64(now%step)/float64(step)
}

func (t *Tally) advance(to int64) {
	// A step behind is disorder among concurrent requests; more is a clock that was set back.
	if to-t.latest > tallySteps || to < t.latest-1 {
		*t = Tally{latest: to}
	}
	for t.latest < to {
		t.latest++
		t.counts[t.latest%int64(len(t.counts))] = 0
	}
}
