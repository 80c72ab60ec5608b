package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/cilium/ebpf/ringbuf"
)

// Reason is why a packet got its verdict.
type Reason uint8

// The order is that of src/types.h.
const (
	Clean             Reason = iota
	Unparsed                 // neither IP nor ARP, or with headers beyond the first buffer
	Essential                // ARP, neighbour discovery or a path-MTU message
	Whitelisted              // let past a stage that would have judged it
	OwnConnection            // spared because a connected socket awaits it
	CookieValid              // the ACK that completes a handshake
	CookieUnavailable        // a SYN for which the listener gave no cookie
	SYNRepeated              // a SYN whose cookie did not reach the client
	CookieSent
	Malformed
	Blacklisted
	Fragment
	OverSYNScore
	CookieInvalid
	RSTOutOfWindow
	RSTStray
	OverACKScore
	OverUDPPackets
	OverUDPBytes

	reasonCount
)

var reasonNames = [len(xdpCpuStats{}.ByReason)]string{
	"clean", "unparsed", "essential", "whitelist", "own_connection", "cookie_valid", "cookie_unavailable", "syn_repeated",
	"cookie_sent", "malformed", "blacklist", "fragment", "syn_score", "cookie_invalid", "rst_window", "rst_stray",
	"ack_score", "udp_packets", "udp_bytes",
}

func (r Reason) String() string { return reasonNames[r] }

// MarshalText writes the reason's name.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Verdict is "pass", "reply" or "drop".
func (r Reason) Verdict() string {
	switch {
	case r < CookieSent:
		return "pass"
	case r == CookieSent:
		return "reply"
	}
	return "drop"
}

// Tally counts the packets of one reason.
type Tally struct {
	Reason   string `json:"reason"`
	Verdict  string `json:"verdict"`
	Packets  uint64 `json:"packets"`
	Bytes    uint64 `json:"bytes"`    // from the IP header on
	Bypassed uint64 `json:"bypassed"` // not in Packets: passed because of Settings.Bypass
}

// Stats are the counts of all CPUs, since the maps were made.
type Stats struct {
	ByReason [reasonCount]Tally `json:"by_reason"`
	// SYNs counts attempts to connect to a guarded port, from sources on neither list.
	SYNs       uint64 `json:"syns"`
	EventsLost uint64 `json:"events_lost"`
}

// Stats reads the counters.
func (f *Filter) Stats() (Stats, error) {
	var perCPU []xdpCpuStats
	if err := f.maps.Stats.Lookup(uint32(0), &perCPU); err != nil {
		return Stats{}, fmt.Errorf("read the statistics: %w", err)
	}
	var sum Stats
	for reason := range reasonCount {
		sum.ByReason[reason] = Tally{Reason: reason.String(), Verdict: reason.Verdict()}
	}
	for i := range perCPU {
		cpu := &perCPU[i]
		sum.SYNs += cpu.Syns
		sum.EventsLost += cpu.EventsLost
		for reason, tally := range cpu.ByReason {
			sum.ByReason[reason].Packets += tally.Packets
			sum.ByReason[reason].Bytes += tally.Bytes
			sum.ByReason[reason].Bypassed += tally.Bypassed
		}
	}
	return sum, nil
}

// UDPPort counts what was sent to one port. Packets and Bytes need the UDPStats flag.
type UDPPort struct {
	Port    uint16 `json:"port"`
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
	Dropped uint64 `json:"dropped"`
}

// UDPPorts returns the ports that have counted anything, in order.
func (f *Filter) UDPPorts() ([]UDPPort, error) {
	ports := []UDPPort{}
	err := walk(f.maps.UdpPorts, func(port uint32, raw xdpUdpPort) {
		if raw.Packets > 0 || raw.Dropped > 0 {
			ports = append(ports, UDPPort{uint16(port), raw.Packets, raw.Bytes, raw.Dropped})
		}
	})
	return ports, err
}

// Event is a sample of the dropped packets. A ban that drops sends about one a second.
type Event struct {
	Time     time.Time    `json:"time"`
	Reason   Reason       `json:"reason"`
	Source   netip.Addr   `json:"source"`
	Protocol uint8        `json:"protocol"`
	Port     uint16       `json:"port"`
	Ban      netip.Prefix `json:"ban,omitzero"` // the entry that matched
}

// ReadEvents visits the events that are waiting, and returns when there are no more.
func (f *Filter) ReadEvents(visit func(Event)) error {
	now := readClock()
	f.events.SetDeadline(time.Unix(1, 0))
	var record ringbuf.Record
	for {
		if err := f.events.ReadInto(&record); errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read an event: %w", err)
		}
		var raw xdpEvent
		if _, err := binary.Decode(record.RawSample, order, &raw); err != nil {
			return fmt.Errorf("decode an event: %w", err)
		}
		event := Event{
			Time:     now.fromKernel(raw.Time).Time(),
			Reason:   Reason(raw.Reason),
			Source:   addrOf(raw.Source.Words, raw.IsIpv6 != 0),
			Protocol: raw.Protocol,
			Port:     raw.Port,
		}
		if event.Reason == Blacklisted {
			event.Ban = netip.PrefixFrom(event.Source, int(raw.BanBits)).Masked()
		}
		visit(event)
	}
}
