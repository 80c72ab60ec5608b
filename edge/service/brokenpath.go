package service

import (
	"sync/atomic"
	"time"
)

// wellFor is how long another path's success shows that the origin itself is well.
const wellFor = int64(5 * time.Second)

// brokenPath tells one broken URL from a broken origin, among the requests that match no
// route and so share a breaker. Paths are hashes, and times are Unix nanoseconds.
type brokenPath struct {
	failing   atomic.Uint64 // the path that failed last
	othersMet atomic.Int64  // when another path last succeeded since then
}

// excuses takes an outcome, and reports whether it is a failure that says nothing of the other paths.
func (b *brokenPath) excuses(path uint64, failed bool, now int64) bool {
	switch failing := b.failing.Load(); {
	case failed && path == failing:
		return now-b.othersMet.Load() < wellFor
	case failed:
		b.othersMet.Store(0)
		b.failing.Store(path)
	case path != failing && failing != 0 && now-b.othersMet.Load() > int64(time.Second)/10:
		b.othersMet.Store(now)
	}
	return false
}
