package limit

import "time"

// Tier admits Max requests in any span of Window.
type Tier struct {
	Window time.Duration `yaml:"window"`
	Max    int           `yaml:"max"`
}

// Log is one key's state for sliding windows: the times of the requests admitted
// within the longest window, oldest first. It is exact, at 8 bytes for each of
// them, and so never holds more than that tier's Max. The zero Log is idle.
type Log struct {
	times []int64
	start int // times before it have left every window
}

// Take admits a request if every tier has room, or says how long until all do. A refusal costs nothing.
func (l *Log) Take(tiers []Tier, now int64) (wait time.Duration) {
	var longest time.Duration
	held := l.times[l.start:]
	if n := len(held); n > 0 && held[n-1] > now+int64(time.Second) {
		l.times, l.start, held = l.times[:0], 0, nil // the clock stepped back
	}
	for _, tier := range tiers {
		longest = max(longest, tier.Window)
		if len(held) >= tier.Max {
			wait = max(wait, time.Duration(held[len(held)-tier.Max]-now)+tier.Window)
		}
	}
	if wait > 0 {
		return wait
	}
	for l.start < len(l.times) && l.times[l.start] <= now-int64(longest) {
		l.start++
	}
	if 2*l.start >= len(l.times) {
		l.times, l.start = l.times[:copy(l.times, l.times[l.start:])], 0
	}
	l.times = append(l.times, now)
	return 0
}

// Len is how many admitted requests the log remembers.
func (l *Log) Len() int { return len(l.times) - l.start }
