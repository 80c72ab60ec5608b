package bpf

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"
)

// Flags switch the filter's features. The lists need none.
type Flags uint32

// The values are those of src/types.h and of the admin API: never change one.
const (
	SYNScore Flags = 1 << iota
	SYNProxy
	RSTValidation
	ACKScore
	Defence // quarters the score limits and implies SYNProxy
	UDPStats
	UDPLimit
	CIDR // has no effect: ranges are always enforced
	DropFragments

	AllFlags = DropFragments<<1 - 1
)

// FlagNames are the flags' names, from the lowest bit up.
var FlagNames = []string{
	"syn_score", "syn_proxy", "rst_validation", "ack_score", "defence", "udp_stats", "udp_limit", "cidr", "drop_fragments",
}

func (f Flags) String() string {
	var names []string
	for bit, name := range FlagNames {
		if f&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, ", ")
}

// MaxSourceRate is the highest limit on a source whose score still fits its 32 bits.
const MaxSourceRate = 500_000

// Limits are rates a second.
type Limits struct {
	// SYNs and StrayACKs are for one source, at a steady rate. Half as many again may come at once.
	SYNs      uint32 `json:"syns" yaml:"syns"`
	StrayACKs uint32 `json:"stray_acks" yaml:"stray_acks"`
	// UDPPackets and UDPBytes are for one destination port. A second's worth may come at once.
	UDPPackets uint64 `json:"udp_packets" yaml:"udp_packets"`
	UDPBytes   uint64 `json:"udp_bytes" yaml:"udp_bytes"`
}

// Settings is all that can change while the filter runs, apart from its lists.
type Settings struct {
	Flags  Flags
	Limits Limits
	// Bypass passes every packet, and counts those that would have been dropped.
	Bypass bool
	// DefendFor holds defence mode for this long, whatever the flags say.
	DefendFor time.Duration
}

// Configure changes the settings, from the next packet on.
func (f *Filter) Configure(settings Settings) error {
	raw := xdpSettings{
		Flags:               uint32(settings.Flags),
		SynLimit:            scoreAt(settings.Limits.SYNs),
		AckLimit:            scoreAt(settings.Limits.StrayACKs),
		UdpPacketsPerSecond: settings.Limits.UDPPackets,
		UdpBytesPerSecond:   settings.Limits.UDPBytes,
		HashKeys:            f.hashKeys,
	}
	if settings.Bypass {
		raw.Bypass = 1
	}
	if settings.DefendFor > 0 {
		raw.DefenceUntil = monotonicNow() + uint64(settings.DefendFor)
	}
	if err := f.maps.Settings.Put(uint32(0), &raw); err != nil {
		return fmt.Errorf("write the settings: %w", err)
	}
	return nil
}

// scoreAt is the score that a steady rate settles at: see src/score.h.
func scoreAt(perSecond uint32) uint32 {
	const scoreUnit, halfLifeSeconds = 1024, (1 << 30) / 1e9
	return uint32(float64(min(perSecond, MaxSourceRate)) * halfLifeSeconds / math.Ln2 * scoreUnit)
}

// GuardPorts sets the TCP ports that the TCP defences and an entry's GuardedPorts apply to.
func (f *Filter) GuardPorts(ports []uint16) error {
	indexes := make([]uint32, f.maps.GuardedPorts.MaxEntries())
	for i := range indexes {
		indexes[i] = uint32(i)
	}
	words := make([]uint64, len(indexes))
	for _, port := range ports {
		words[port/64] |= 1 << (port % 64)
	}
	if _, err := f.maps.GuardedPorts.BatchUpdate(indexes, words, nil); err != nil {
		return fmt.Errorf("write the guarded ports: %w", err)
	}
	return nil
}

// SetHostAddresses names the host's own addresses, of which it keeps the first 4,096.
// Segments for any other are never answered with a cookie, nor dropped for lack of a connection.
func (f *Filter) SetHostAddresses(addrs []netip.Addr) error {
	table := f.maps.HostAddresses
	missing := make(map[xdpRangeKey]bool)
	for _, addr := range addrs[:min(len(addrs), int(table.MaxEntries()))] {
		missing[rangeKey(netip.PrefixFrom(addr, addr.BitLen()))] = true
	}
	var stale []xdpRangeKey
	err := walk(table, func(key xdpRangeKey, _ uint8) {
		if !missing[key] {
			stale = append(stale, key)
		}
		delete(missing, key)
	})
	err = errors.Join(err, deleteKeys(table, stale))
	for key := range missing {
		err = errors.Join(err, table.Put(key, uint8(1)))
	}
	return err
}
