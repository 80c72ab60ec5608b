package plan

import (
	"net/netip"
	"time"

	"github.com/seawall-project/seawall/bpf"
	"github.com/seawall-project/seawall/pkg/policy"
)

// Table is a list of ranges in the kernel.
type Table interface {
	Put(entries []bpf.Entry) error
	Delete(prefixes []netip.Prefix) error
	Walk(visit func(bpf.Entry)) error
}

// slack is how far a deadline may be off before it is written again. Tables keep their own clocks.
const slack = bpf.Deadline(time.Second / time.Millisecond)

// Mirror keeps a table equal to the wanted items, as far as it has room. After
// any error its memory of the table is unsure until the next Reconcile.
type Mirror struct {
	table    Table
	capacity int
	held     map[netip.Prefix]holding
	waiting  Items // for room
}

type holding struct {
	Item
	reportedDrops uint64
}

// NewMirror makes a mirror that takes the table to be empty until Reconcile.
func NewMirror(table Table, capacity int) *Mirror {
	return &Mirror{table: table, capacity: capacity, held: map[netip.Prefix]holding{}, waiting: Items{}}
}

// Len is how many entries the table holds.
func (m *Mirror) Len() int { return len(m.held) }

// Overflow is how many more it would hold if it had room.
func (m *Mirror) Overflow() int { return len(m.waiting) }

// Apply writes changes to the table.
func (m *Mirror) Apply(changes Items) error {
	var gone []netip.Prefix
	for prefix, item := range changes {
		if item != (Item{}) {
			continue
		}
		delete(m.waiting, prefix)
		if _, held := m.held[prefix]; held {
			delete(m.held, prefix)
			gone = append(gone, prefix)
		}
	}

	var fresh []bpf.Entry
	for prefix, item := range changes {
		if item != (Item{}) {
			fresh = m.place(prefix, item, fresh)
		}
	}
	for prefix, item := range m.waiting {
		if len(m.held) >= m.capacity {
			break
		}
		fresh = m.place(prefix, item, fresh)
	}
	return m.write(fresh, gone)
}

// place gives an item a place in the table or in the queue, and appends what must be written.
func (m *Mirror) place(prefix netip.Prefix, item Item, fresh []bpf.Entry) []bpf.Entry {
	old, held := m.held[prefix]
	switch {
	case held && old.Item == item:
		return fresh
	case !held && len(m.held) >= m.capacity:
		m.waiting[prefix] = item
		return fresh
	}
	delete(m.waiting, prefix)
	m.held[prefix] = holding{Item: item}
	return append(fresh, bpf.Entry{Range: prefix, AllPorts: item.AllPorts, GuardedPorts: item.GuardedPorts, Cause: uint8(item.Source)})
}

// write adds before it deletes where there is room for both, so that
// replacing a range by a wider or a narrower one leaves no gap.
func (m *Mirror) write(fresh []bpf.Entry, gone []netip.Prefix) error {
	if len(m.held)+len(gone) > m.capacity {
		if err := m.table.Delete(gone); err != nil {
			return err
		}
		gone = nil
	}
	if err := m.table.Put(fresh); err != nil {
		return err
	}
	return m.table.Delete(gone)
}

// Reconcile reads the table and makes it hold exactly the wanted items, whoever wrote to it last.
func (m *Mirror) Reconcile(wanted Items) error {
	before := m.held
	m.held, m.waiting = make(map[netip.Prefix]holding, min(len(wanted), m.capacity)), Items{}

	var fresh []bpf.Entry
	var gone []netip.Prefix
	now := bpf.DeadlineAt(time.Now())
	err := m.table.Walk(func(found bpf.Entry) {
		item, ok := wanted[found.Range]
		if !ok || len(m.held) >= m.capacity {
			gone = append(gone, found.Range)
			return
		}
		kept := holding{Item: item, reportedDrops: found.Drops}
		if old, ok := before[found.Range]; ok {
			kept.reportedDrops = min(old.reportedDrops, found.Drops)
		}
		if !agree(found.AllPorts, item.AllPorts, now) || !agree(found.GuardedPorts, item.GuardedPorts, now) {
			kept.Item = Item{} // keeps its place, and is written again below
		}
		m.held[found.Range] = kept
	})
	if err != nil {
		return err
	}
	for prefix, item := range wanted {
		fresh = m.place(prefix, item, fresh)
	}
	return m.write(fresh, gone)
}

func agree(a, b, now bpf.Deadline) bool {
	a, b = max(a, now), max(b, now)
	return max(a, b)-min(a, b) <= slack
}

// NewDrops takes an entry's running count of drops, and returns its policy and how many are new.
func (m *Mirror) NewDrops(prefix netip.Prefix, total uint64) (policy.ID, uint64) {
	entry, held := m.held[prefix]
	if !held || total <= entry.reportedDrops {
		return entry.Policy, 0
	}
	fresh := total - entry.reportedDrops
	entry.reportedDrops = total
	m.held[prefix] = entry
	return entry.Policy, fresh
}
