package kernel

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/seawall-project/seawall/bpf"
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
	if ip := p.Subject.IP; !ip.IsSingleIP() && !bpf.IsClient(ip) {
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

// replace takes a range off a list and puts any entries on it, in one step. It reports whether a live one was there.
func (l *lists) replace(list policy.Action, prefix netip.Prefix, entries ...policy.Policy) (found bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var old []policy.ID
	for _, each := range l.store.Policies().OnRange(prefix) {
		if isOn(list)(&each) {
			old, found = append(old, each.ID), found || each.LiveAt(l.store.Now())
		}
	}
	return found, l.store.ChangeLocal(entries, old)
}
