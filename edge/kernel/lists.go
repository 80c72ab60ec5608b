package kernel

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/seawall-project/seawall/edge/state"
	"github.com/seawall-project/seawall/pkg/policy"
)

// lists is the edge's blacklist and whitelist. Their entries are policies in
// the store, so the gate enforces them whether or not the kernel does.
type lists struct {
	store *state.Store
	mu    sync.Mutex // keeps each list to one entry for a range

	blocks, allows, ranges atomic.Int64
}

func watchLists(store *state.Store) *lists {
	l := &lists{store: store}
	first := true
	store.Watch(func(change state.Change) {
		// The edge's own policies come through any later Reset unchanged.
		if first {
			first = false
			for each := range store.Policies().All() {
				l.count(&each, 1)
			}
		}
		for i := range change.Added {
			l.count(&change.Added[i], 1)
		}
		for i := range change.Removed {
			l.count(&change.Removed[i], -1)
		}
	})
	return l
}

func (l *lists) count(p *policy.Policy, by int64) {
	if p.Source != policy.EdgeList {
		return
	}
	l.size(p.Action).Add(by)
	if !p.Subject.IP.IsSingleIP() {
		l.ranges.Add(by)
	}
}

func (l *lists) size(list policy.Action) *atomic.Int64 {
	if list == policy.Allow {
		return &l.allows
	}
	return &l.blocks
}

func isOn(list policy.Action) func(*policy.Policy) bool {
	return func(p *policy.Policy) bool { return p.Source == policy.EdgeList && p.Action == list }
}

// replace puts any entries on a list before it takes the range's old ones off, so that
// renewing an entry leaves no gap. It reports whether a live one was there.
func (l *lists) replace(list policy.Action, prefix netip.Prefix, entries ...policy.Policy) (found bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var old []policy.ID
	for _, each := range l.store.Policies().OnRange(prefix) {
		if isOn(list)(&each) {
			old, found = append(old, each.ID), found || each.LiveAt(l.store.Now())
		}
	}
	if err := l.store.ChangeLocal(entries, nil); err != nil {
		return found, err
	}
	return found, l.store.ChangeLocal(nil, old)
}
