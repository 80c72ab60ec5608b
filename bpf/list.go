package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
)

// batchSize bounds the memory and the time of one system call.
const batchSize = 8192

// Entry is a range in a list. Of nested ranges the program sees only the narrowest,
// so each must carry the latest deadlines of those around it; but see IsClient.
type Entry struct {
	Range netip.Prefix // masked
	// AllPorts is until when the entry covers every packet, and
	// GuardedPorts until when it covers TCP to the guarded ports.
	AllPorts, GuardedPorts Deadline
	// Drops counts the packets that a ban dropped since it was last Put, which ignores the field.
	Drops uint64
	// Cause is the caller's code for why the entry exists.
	Cause uint8
}

// Until is when the entry stops covering anything.
func (e Entry) Until() Deadline { return max(e.AllPorts, e.GuardedPorts) }

// List is a filter's blacklist or whitelist.
type List struct {
	clients *ebpf.Map // nil if the trie holds everything
	ranges  *ebpf.Map
	version *ebpf.Map // the whitelist's
}

// Blacklist returns the ranges whose packets are dropped.
func (f *Filter) Blacklist() List {
	return List{clients: f.maps.BannedClients, ranges: f.maps.BannedRanges}
}

// Whitelist returns the ranges whose packets pass every stage.
func (f *Filter) Whitelist() List { return List{ranges: f.maps.Whitelist, version: f.maps.ListVersion} }

func (l List) isClient(prefix netip.Prefix) bool { return l.clients != nil && IsClient(prefix) }

// Put adds entries or replaces them.
func (l List) Put(entries []Entry) error {
	clients, ranges := make([]Entry, 0, len(entries)), []Entry(nil)
	for _, entry := range entries {
		if l.isClient(entry.Range) {
			clients = append(clients, entry)
		} else {
			ranges = append(ranges, entry)
		}
	}
	// In order, each insertion walks the path that the last one left in the processor's cache.
	slices.SortFunc(ranges, func(a, b Entry) int { return a.Range.Addr().Compare(b.Range.Addr()) })
	err := errors.Join(put(l.clients, clients, clientKey), put(l.ranges, ranges, rangeKey))
	if l.version != nil && len(entries) > 0 {
		err = errors.Join(err, l.newVersion())
	}
	return err
}

// newVersion makes the program forget which banned clients it found missing from the whitelist.
func (l List) newVersion() error { return l.version.Put(uint32(0), max(1, rand.Uint32())) }

func put[K any](into *ebpf.Map, entries []Entry, keyOf func(netip.Prefix) K) error {
	now := readClock()
	var keys []K
	var values []xdpEntry
	for batch := range slices.Chunk(entries, batchSize) {
		keys, values = keys[:0], values[:0]
		for _, entry := range batch {
			keys = append(keys, keyOf(entry.Range))
			values = append(values, xdpEntry{
				AllPortsUntil:     now.toKernel(entry.AllPorts),
				GuardedPortsUntil: now.toKernel(entry.GuardedPorts),
				Bits:              uint8(entry.Range.Bits()),
				Cause:             entry.Cause,
			})
		}
		if _, err := into.BatchUpdate(keys, values, nil); err != nil {
			return fmt.Errorf("write list entries: %w", err)
		}
	}
	return nil
}

// Delete removes entries. One that is not there is no error.
func (l List) Delete(prefixes []netip.Prefix) error {
	var clients []uint64
	var ranges []xdpRangeKey
	for _, prefix := range prefixes {
		if l.isClient(prefix) {
			clients = append(clients, clientKey(prefix))
		} else {
			ranges = append(ranges, rangeKey(prefix))
		}
	}
	return errors.Join(deleteKeys(l.clients, clients), deleteKeys(l.ranges, ranges))
}

func deleteKeys[K any](from *ebpf.Map, keys []K) error {
	for len(keys) > 0 {
		done, err := from.BatchDelete(keys[:min(len(keys), batchSize)], nil)
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			done++
		} else if err != nil {
			return fmt.Errorf("delete list entries: %w", err)
		}
		keys = keys[done:]
	}
	return nil
}

// Walk visits every entry, expired ones too, in no order.
func (l List) Walk(visit func(Entry)) error {
	now := readClock()
	if l.clients != nil {
		err := walk(l.clients, func(key uint64, value xdpEntry) { visit(now.entry(clientOfKey(key), value)) })
		if err != nil {
			return err
		}
	}
	return walk(l.ranges, func(key xdpRangeKey, value xdpEntry) { visit(now.entry(rangeOfKey(key), value)) })
}

func (c clock) entry(prefix netip.Prefix, value xdpEntry) Entry {
	return Entry{
		Range:        prefix,
		AllPorts:     c.fromKernel(value.AllPortsUntil),
		GuardedPorts: c.fromKernel(value.GuardedPortsUntil),
		Drops:        value.Drops,
		Cause:        value.Cause,
	}
}

func walk[K, V any](m *ebpf.Map, visit func(K, V)) error {
	keys, values := make([]K, batchSize), make([]V, batchSize)
	var cursor ebpf.MapBatchCursor
	for {
		n, err := m.BatchLookup(&cursor, keys, values, nil)
		for i := range n {
			visit(keys[i], values[i])
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %v: %w", m, err)
		}
	}
}

// Drops returns the count of exactly this entry, or zero if there is none.
func (l List) Drops(prefix netip.Prefix) (uint64, error) {
	var value xdpEntry
	var err error
	if l.isClient(prefix) {
		err = l.clients.Lookup(clientKey(prefix), &value)
	} else {
		err = l.ranges.Lookup(rangeKey(prefix), &value)
	}
	// A trie answers with the range around one that is missing.
	if err != nil || int(value.Bits) != prefix.Bits() {
		return 0, ignoreMissing(err)
	}
	return value.Drops, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, ebpf.ErrKeyNotExist) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
