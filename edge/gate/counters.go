package gate

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-project/seawall/pkg/limit"
	"github.com/seawall-project/seawall/pkg/rules"
	"github.com/seawall-project/seawall/pkg/table"
)

// Bounds on the memory for the counters of the routes' limits.
const (
	DefaultMemory = 128 << 20
	MinMemory     = 16 << 20 // room for a few of the largest windows
)

// counters remembers what each key has spent of its limit, within a bound on memory.
// Past that it forgets first the keys that owe nothing, then those with most of their
// allowance left, and last those that it has refused. A site with no limits pays for no table.
type counters struct {
	cells func() *table.Table[limit.Cell]
	logs  func() *table.Table[limit.Log]

	growth    atomic.Int64 // the bytes that logs hold beyond their slots
	maxGrowth int64
	hand      atomic.Uint64
}

// newCounters takes seven eighths of the memory, and leaves the rest for the demand on cluster limits.
func newCounters(memory int64) *counters {
	return &counters{
		cells:     sync.OnceValue(func() *table.Table[limit.Cell] { return table.Within[limit.Cell](memory/4, 0) }),
		logs:      sync.OnceValue(func() *table.Table[limit.Log] { return table.Within[limit.Log](memory/4, limit.SmallLogBytes) }),
		maxGrowth: memory / 8 * 3,
	}
}

func claim(until int64, halfSpent, over bool) table.Claim {
	switch {
	case over:
		return table.Claim{Until: until, Level: 2}
	case halfSpent:
		return table.Claim{Until: until, Level: 1}
	default:
		return table.Claim{Until: until}
	}
}

// A charge is one request, as one limit sees it.
type charge struct {
	of       *rules.Limit
	key      uint64
	now      int64
	patience limit.Patience
	nearest  Allowance // of this limit and those before it
}

// takeRate charges a key at the limit's own rate, or at a leased one. It returns how long the request must wait.
func (c *counters) takeRate(ch *charge, rate limit.Rate, leased bool) (wait time.Duration) {
	c.cells().Hold(ch.key, ch.now, func(cell *limit.Cell, isNew bool) table.Claim {
		if isNew {
			*cell = 0
		} else if !leased {
			rate.Forgive(cell, ch.now+int64(ch.patience.Queue))
		}
		wait = rate.Reserve(cell, ch.now, ch.patience)
		if ch.of.Advertised {
			left, more := rate.Left(*cell, ch.now)
			ch.note(0, left, more)
		}
		return claim(int64(*cell), rate.HalfSpent(*cell, ch.now), wait > 0)
	})
	return wait
}

func (c *counters) refundRate(ch *charge, rate limit.Rate) {
	c.cells().Hold(ch.key, ch.now, func(cell *limit.Cell, isNew bool) table.Claim {
		if rate.Refund(cell); isNew {
			*cell = 0
		}
		return table.Claim{Until: int64(*cell)}
	})
}

// takeWindows charges a key in every tier. It returns how long the request must wait.
func (c *counters) takeWindows(ch *charge, tiers []limit.Tier, longest time.Duration) (wait time.Duration) {
	var grown int64
	c.logs().Hold(ch.key, ch.now, func(log *limit.Log, isNew bool) table.Claim {
		if grown = -log.Growth(); isNew {
			log.Reset()
		}
		wait = log.Reserve(tiers, ch.now, ch.patience)
		grown += log.Growth()
		for i := 0; ch.of.Advertised && i < len(tiers); i++ {
			left, more := log.Left(tiers[i], ch.now)
			ch.note(i, left, more)
		}
		return claim(log.Latest()+int64(longest), log.HalfSpent(tiers, ch.now), wait > 0)
	})
	if grown != 0 && c.growth.Add(grown) > c.maxGrowth {
		c.shed(ch.now)
	}
	return wait
}

func (c *counters) shed(now int64) {
	heavy := func(log *limit.Log) bool { return log.Growth() > 0 }
	release := func(log *limit.Log) {
		c.growth.Add(-log.Growth())
		log.Reset()
	}
	for more := true; more && c.growth.Load() > c.maxGrowth; {
		more = c.logs().Shed(&c.hand, now, heavy, release)
	}
}

// note tells the client of a span if that is the one it is nearest to.
func (ch *charge) note(span, left int, more time.Duration) {
	if a := &ch.nearest; ch.of.Advertised && (a.Name == "" || left < a.Remaining || left == a.Remaining && more > a.Reset) {
		a.Name, a.Remaining, a.Reset = ch.of.Spans[span].Name, left, more
	}
}
