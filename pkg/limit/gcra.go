// Package limit holds the arithmetic of rate limits. Times are Unix nanoseconds, and the caller keeps the state.
package limit

import "time"

// Rate is a limit for the generic cell rate algorithm.
type Rate struct {
	interval  int64 // between requests at the steady rate
	tolerance int64 // how far ahead of that a client may get
}

// NewRate admits perSecond requests, of which burst may arrive at once.
func NewRate(perSecond, burst float64) Rate {
	const year = float64(365 * 24 * time.Hour)
	interval := int64(min(max(1, 1e9/perSecond), year))
	return Rate{interval, int64(min(float64(interval)*max(0, burst-1), year))}
}

// Cell is one key's state: the time at which it is owed its whole burst again. The zero Cell is idle.
type Cell int64

// Patience says how long requests wait for their turn.
type Patience struct {
	Own   time.Duration // the most that this request may
	Queue time.Duration // the most that any may, and so how far ahead earlier ones have reserved
}

// Take admits a request, or says how long until one would be admitted. A refusal costs nothing.
func (r Rate) Take(cell *Cell, now int64) (wait time.Duration) {
	return r.Reserve(cell, now, Patience{})
}

// Reserve is Take for a request that can wait: it is admitted, for later, if the wait is within its patience.
func (r Rate) Reserve(cell *Cell, now int64, patience Patience) (wait time.Duration) {
	// The cap forgives a debt from a slower rate, or from before the clock stepped back.
	due := min(max(int64(*cell), now), now+r.tolerance+r.interval+int64(patience.Queue))
	if wait = time.Duration(max(0, due-r.tolerance-now)); wait <= patience.Own {
		due += r.interval
	}
	*cell = Cell(due)
	return wait
}

// Left says how many requests would be admitted at once, and how long until one more would.
func (r Rate) Left(cell Cell, now int64) (requests int, more time.Duration) {
	slack := now + r.tolerance + r.interval - max(int64(cell), now)
	whole := max(0, slack) / r.interval
	return int(whole), time.Duration((whole+1)*r.interval - slack)
}

// HalfSpent reports whether the cell owes for several requests, and for half the burst or more.
func (r Rate) HalfSpent(cell Cell, now int64) bool {
	owed := int64(cell) - now
	return owed > r.interval && 2*owed >= r.tolerance+r.interval
}

// Forgive empties a cell that owes more than this rate can run up. Where the rate never
// changes, only a clock that stepped back leaves one, and its client has done nothing wrong.
func (r Rate) Forgive(cell *Cell, now int64) {
	const disorder = int64(time.Second) // between concurrent requests' readings of the clock
	if int64(*cell) > now+r.tolerance+r.interval+disorder {
		*cell = 0
	}
}

// Refund undoes a Take, for a request that something else then refused.
func (r Rate) Refund(cell *Cell) { *cell -= Cell(r.interval) }
