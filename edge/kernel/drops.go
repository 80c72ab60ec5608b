package kernel

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/seawall-project/seawall/bpf"
)

const (
	keptEvents = 256
	// A ban sends a notice about once a second while it drops, so its count is watched a little longer.
	watchAfterNotice = 1500 * time.Millisecond
	maxWatchedBans   = 65_536
	// nftables must be read whole, which may take no more than this share of the time.
	nftablesReadShare = 20
)

// dropReporter turns the kernel's running counts into Drops.
type dropReporter struct {
	onDrops func(Drops)
	total   uint64

	watched          map[netip.Prefix]bpf.Event // each busy ban's latest notice
	nftablesCount    uint64
	nextNFTablesRead time.Time

	mu     sync.Mutex
	recent []bpf.Event // oldest first
}

func (d *dropReporter) collect(filter *packetFilter, now time.Time) error {
	switch {
	case filter == nil:
		return nil
	case filter.xdp != nil:
		return d.collectXDP(filter, now)
	}
	return d.collectNFTables(filter, now)
}

func (d *dropReporter) collectXDP(filter *packetFilter, now time.Time) error {
	if d.watched == nil {
		d.watched = make(map[netip.Prefix]bpf.Event)
	}
	err := filter.xdp.ReadEvents(func(event bpf.Event) {
		d.keep(event)
		// Counts are running ones, so a ban that finds no room here is reported later, in full.
		if event.Ban.IsValid() && len(d.watched) < maxWatchedBans {
			d.watched[event.Ban] = event
		}
	})
	if err != nil {
		return err
	}
	for ban, notice := range d.watched {
		total, err := filter.xdp.Blacklist().Drops(ban)
		if err != nil {
			return err
		}
		d.report(filter, ban, notice.Source, total)
		if now.Sub(notice.Time) > watchAfterNotice {
			delete(d.watched, ban)
		}
	}
	return nil
}

func (d *dropReporter) collectNFTables(filter *packetFilter, now time.Time) error {
	if now.Before(d.nextNFTablesRead) {
		return nil
	}
	defer func() { d.nextNFTablesRead = now.Add(max(time.Second, nftablesReadShare*time.Since(now))) }()
	count, err := filter.nftables.Dropped()
	if err != nil || count == d.nftablesCount {
		return err
	}
	d.nftablesCount = count
	return filter.nftables.Blacklist().Walk(func(ban bpf.Entry) { d.report(filter, ban.Range, ban.Range.Addr(), ban.Drops) })
}

func (d *dropReporter) report(filter *packetFilter, ban netip.Prefix, client netip.Addr, total uint64) {
	id, packets := filter.bans.NewDrops(ban, total)
	if d.total += packets; packets > 0 && d.onDrops != nil {
		d.onDrops(Drops{Policy: id, Client: client, Packets: packets})
	}
}

func (d *dropReporter) keep(event bpf.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.recent) == 2*keptEvents {
		d.recent = append(d.recent[:0], d.recent[keptEvents:]...)
	}
	d.recent = append(d.recent, event)
}

// latest returns up to most events, newest first.
func (d *dropReporter) latest(most int) []bpf.Event {
	d.mu.Lock()
	defer d.mu.Unlock()
	events := append([]bpf.Event{}, d.recent[max(0, len(d.recent)-most):]...)
	slices.Reverse(events)
	return events
}
