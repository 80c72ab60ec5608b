// Package clock keeps the fleet's time, so that an expiry means the same on
// machines whose own clocks differ.
package clock

import (
	"sync/atomic"
	"time"
)

// Tolerance is the difference from the leader's clock that a node lets stand.
const Tolerance = 500 * time.Millisecond

// Clock is the machine's clock plus an offset learned from the leader. The zero
// Clock has none. It is safe for concurrent use.
type Clock struct{ offset atomic.Int64 }

// Now returns the fleet's time.
func (c *Clock) Now() time.Time { return time.Now().Add(machineSkew + c.Offset()) }

// Offset is how far the fleet's time is ahead of the machine's.
func (c *Clock) Offset() time.Duration { return time.Duration(c.offset.Load()) }

// SetOffset restores a remembered offset.
func (c *Clock) SetOffset(offset time.Duration) { c.offset.Store(int64(offset)) }

// Follow takes a reading of the leader's clock that has just arrived, and reports
// whether the offset changed. A slow round trip proves nothing, and is ignored.
func (c *Clock) Follow(leader time.Time, roundTrip time.Duration) bool {
	behind := leader.Add(roundTrip / 2).Sub(c.Now())
	if roundTrip < 0 || roundTrip > Tolerance || behind.Abs() <= Tolerance {
		return false
	}
	offset := c.Offset() + behind
	if offset.Abs() <= Tolerance/2 {
		offset = 0
	}
	c.SetOffset(offset)
	return true
}

// Relax moves the offset towards zero by a twentieth of the time elapsed. A new
// leader keeps the time it was following, so that no policy ends early, and calls
// this so that one wrong clock does not rule for ever.
func (c *Clock) Relax(elapsed time.Duration) {
	offset := c.Offset()
	c.SetOffset(offset - max(-elapsed/20, min(elapsed/20, offset)))
}
