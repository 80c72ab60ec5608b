package limit

import (
	"slices"
	"time"
)

// Tier admits Max requests in any span of Window.
type Tier struct {
	Window time.Duration `yaml:"window"`
	Max    int           `yaml:"max"`
}

// Log is one key's state for sliding windows: the times of the requests admitted
// within the longest window, oldest first. It is exact, at 8 bytes for each of
// them and as much again to spare. The zero Log is idle.
type Log struct {
	times []int64
	start int // times before it have left every window
}

const (
	smallLog = 4
	// SmallLogBytes is what a log holds from its first request on, and keeps when it is reset.
	SmallLogBytes = 8 * smallLog
)

// Take admits a request if every tier has room, or says how long until all do. A refusal costs nothing.
func (l *Log) Take(tiers []Tier, now int64) (wait time.Duration) {
	return l.Reserve(tiers, now, Patience{})
}

// Reserve is Take for a request that can wait: it is admitted, for later, if the wait is within its patience.
func (l *Log) Reserve(tiers []Tier, now int64, patience Patience) (wait time.Duration) {
	var longest time.Duration
	held := l.times[l.start:]
	if n := len(held); n > 0 && held[n-1] > now+int64(patience.Queue+time.Second) {
		l.times, l.start, held = l.times[:0], 0, nil // the clock stepped back
	}
	for _, tier := range tiers {
		longest = max(longest, tier.Window)
		if len(held) >= tier.Max {
			wait = max(wait, time.Duration(held[len(held)-tier.Max]-now)+tier.Window)
		}
	}
	if wait > patience.Own {
		return wait
	}
	at := now + int64(wait)
	if len(held) > 0 {
		at = max(at, held[len(held)-1]) // concurrent requests read the clock out of order
	}
	for l.start < len(l.times) && l.times[l.start] <= now-int64(longest) {
		l.start++
	}
	if l.times == nil {
		l.times = make([]int64, 0, smallLog)
	} else if 2*l.start >= len(l.times) {
		l.times, l.start = l.times[:copy(l.times, l.times[l.start:])], 0
	}
	l.times = append(l.times, at)
	return wait
}

// Left says how many more requests a tier would admit at once, and how long until one more would.
func (l *Log) Left(tier Tier, now int64) (requests int, more time.Duration) {
	held := l.times[l.start:]
	first, _ := slices.BinarySearch(held, now-int64(tier.Window)+1)
	if first = max(first, len(held)-tier.Max); first == len(held) {
		return tier.Max, tier.Window
	}
	return tier.Max - (len(held) - first), time.Duration(held[first]-now) + tier.Window
}

// HalfSpent reports whether some tier holds several requests, and half its Max or more.
func (l *Log) HalfSpent(tiers []Tier, now int64) bool {
	held := l.times[l.start:]
	for _, tier := range tiers {
		if half := max(2, (tier.Max+1)/2); len(held) >= half && held[len(held)-half] > now-int64(tier.Window) {
			return true
		}
	}
	return false
}

// Latest is the time of the last request that was admitted, or zero.
func (l *Log) Latest() int64 {
	if len(l.times) == 0 {
		return 0
	}
	return l.times[len(l.times)-1]
}

// Len is how many admitted requests the log remembers.
func (l *Log) Len() int { return len(l.times) - l.start }

// Growth is the bytes that the log holds beyond SmallLogBytes.
func (l *Log) Growth() int64 { return 8 * int64(max(0, cap(l.times)-smallLog)) }

// Reset makes the log idle, and gives up its growth.
func (l *Log) Reset() {
	if l.times, l.start = l.times[:0], 0; l.Growth() > 0 {
		l.times = nil
	}
}
