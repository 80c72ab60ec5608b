package bpf

import (
	"encoding/binary"
	"net/netip"
)

// familyBits is the part of a trie's prefix that the family takes.
const familyBits = 32

// ipv4Client starts the client key of an IPv4 address. As IPv6 it would be multicast.
const ipv4Client = 0xffffffff

// The object is little-endian, and holds addresses in network order.
var order = binary.LittleEndian

// IsClient reports whether a range is one IPv4 address or one IPv6 /64. A blacklist
// keeps those apart from its other ranges, so they neither hide nor are hidden by one.
func IsClient(prefix netip.Prefix) bool {
	if prefix.Addr().Is4() {
		return prefix.Bits() == 32
	}
	return prefix.Bits() == 64 && !prefix.Addr().IsMulticast()
}

func clientKey(prefix netip.Prefix) uint64 {
	raw := prefix.Addr().As16()
	if prefix.Addr().Is4() {
		return uint64(order.Uint32(raw[12:]))<<32 | ipv4Client
	}
	return order.Uint64(raw[:8])
}

func clientOfKey(key uint64) netip.Prefix {
	if uint32(key) == ipv4Client {
		return netip.PrefixFrom(addrOf([4]uint32{uint32(key >> 32)}, false), 32)
	}
	return netip.PrefixFrom(addrOf([4]uint32{uint32(key), uint32(key >> 32)}, true), 64)
}

func rangeKey(prefix netip.Prefix) xdpRangeKey {
	key := xdpRangeKey{Bits: uint32(familyBits + prefix.Bits())}
	raw := prefix.Addr().As16()
	if prefix.Addr().Is4() {
		key.Address.Words[0] = order.Uint32(raw[12:])
		return key
	}
	key.IsIpv6 = 1
	for i := range key.Address.Words {
		key.Address.Words[i] = order.Uint32(raw[4*i:])
	}
	return key
}

func rangeOfKey(key xdpRangeKey) netip.Prefix {
	return netip.PrefixFrom(addrOf(key.Address.Words, key.IsIpv6 != 0), int(key.Bits)-familyBits)
}

func addrOf(words [4]uint32, isIPv6 bool) netip.Addr {
	var raw [16]byte
	for i, word := range words {
		order.PutUint32(raw[4*i:], word)
	}
	if isIPv6 {
		return netip.AddrFrom16(raw)
	}
	return netip.AddrFrom4([4]byte(raw[:4]))
}
