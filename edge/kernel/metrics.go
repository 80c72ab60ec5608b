package kernel

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/seawall-project/seawall/bpf"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("seawall_"+name, help, labels, nil)
}

var (
	infoMetric      = describe("kernel_info", "Always 1; says where bans are enforced.", "mode", "enforced_by")
	entriesMetric   = describe("kernel_entries", "Entries in a kernel table.", "table")
	overflowMetric  = describe("kernel_overflow", "Entries that do not fit a kernel table, and are enforced in user space.", "table")
	heldBackMetric  = describe("kernel_held_back", "1 while an allow that the kernel cannot see keeps blocks in user space.")
	failingMetric   = describe("kernel_failing", "1 while the kernel's tables cannot be brought up to date.")
	banDropsMetric  = describe("kernel_ban_drops_total", "Packets that bans dropped, in XDP or nftables.")
	packetsMetric   = describe("xdp_packets_total", "Packets that XDP judged.", "verdict", "reason")
	bytesMetric     = describe("xdp_bytes_total", "Bytes of those packets, from the IP header on.", "verdict", "reason")
	bypassedMetric  = describe("xdp_bypassed_packets_total", "Packets that only the off switch let through.", "reason")
	synsMetric      = describe("xdp_syns_total", "SYNs for the guarded ports, from sources on neither list.")
	lostMetric      = describe("xdp_events_lost_total", "Events that found the ring buffer full.")
	defenceMetric   = describe("xdp_defence_mode", "1 in defence mode.")
	thresholdMetric = describe("xdp_syn_threshold", "The SYNs a second above which defence mode starts.")
)

// collector reads the kernel's counters when it is scraped.
type collector struct{ layer *Layer }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		infoMetric, entriesMetric, overflowMetric, heldBackMetric, failingMetric, banDropsMetric,
		packetsMetric, bytesMetric, bypassedMetric, synsMetric, lostMetric, defenceMetric, thresholdMetric,
	} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	counter := func(desc *prometheus.Desc, value uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}

	now := c.layer.Enforcement()
	gauge(infoMetric, 1, string(now.Mode), now.EnforcedBy)
	for table, fill := range now.fills() {
		gauge(entriesMetric, float64(fill.Entries), table)
		gauge(overflowMetric, float64(fill.Overflow), table)
	}
	gauge(heldBackMetric, oneIf(now.HeldBack))
	gauge(failingMetric, oneIf(now.Error != ""))
	counter(banDropsMetric, now.BanDrops)

	stats, err := c.layer.xdpStats()
	if stats == nil || err != nil {
		return // the defence logs the same failure
	}
	for _, tally := range stats.ByReason {
		counter(packetsMetric, tally.Packets, tally.Verdict, tally.Reason)
		counter(bytesMetric, tally.Bytes, tally.Verdict, tally.Reason)
		if tally.Verdict == bpf.Blacklisted.Verdict() {
			counter(bypassedMetric, tally.Bypassed, tally.Reason)
		}
	}
	counter(synsMetric, stats.SYNs)
	counter(lostMetric, stats.EventsLost)
	flags, _, baseline := c.layer.defence.current()
	gauge(defenceMetric, oneIf(flags&bpf.Defence != 0))
	gauge(thresholdMetric, baseline.Threshold)
}

// xdpStats returns nil without XDP.
func (l *Layer) xdpStats() (stats *bpf.Stats, err error) {
	err = l.defence.withFilter(func(filter *bpf.Filter) error {
		read, err := filter.Stats()
		stats = &read
		return err
	})
	return stats, err
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
