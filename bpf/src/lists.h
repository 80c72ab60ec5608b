// The whitelist, the blacklist and the guarded ports.
#pragma once

#include "parse.h"

// client_of is the first eight bytes of an IPv6 source, or ffff:ffff and an IPv4 source.
static __always_inline __u64 client_of(const struct packet *pkt)
{
	const __be32 *words = pkt->source.address.words;
	if (pkt->source.is_ipv6)
		return (__u64)words[1] << 32 | words[0];
	return (__u64)words[0] << 32 | 0xffffffff;
}

static __always_inline bool is_for_guarded_port(const struct packet *pkt)
{
	if (pkt->protocol != IPPROTO_TCP)
		return false;
	__u32 port = bpf_ntohs(pkt->port), word = port / 64;
	__u64 *bits = bpf_map_lookup_elem(&guarded_ports, &word);
	return bits && *bits >> (port % 64) & 1;
}

// The program checks expiry itself, so that entries end on time with no agent running.
static __always_inline bool applies(const struct entry *entry, const struct packet *pkt)
{
	return pkt->arrived < entry->all_ports_until ||
	       (pkt->arrived < entry->guarded_ports_until && is_for_guarded_port(pkt));
}

// A trie gives only the longest match, so user space writes into each
// range the latest expiry of the ranges around it.
static __always_inline struct entry *find_range(void *trie, const struct packet *pkt)
{
	struct entry *entry = bpf_map_lookup_elem(trie, &pkt->source);
	return entry && applies(entry, pkt) ? entry : NULL;
}

static __always_inline struct entry *find_banned_client(const struct packet *pkt)
{
	__u64 client = client_of(pkt);
	struct entry *entry = bpf_map_lookup_elem(&banned_clients, &client);
	return entry && applies(entry, pkt) ? entry : NULL;
}

static __always_inline bool is_whitelisted(const struct packet *pkt)
{
	return find_range(&whitelist, pkt);
}

// overrides_ban is is_whitelisted for the path that a flood takes. A ban on one IPv4 address
// remembers a "no". One on a /64 cannot, since the whitelist may hold a part of it.
static __always_inline bool overrides_ban(struct entry *client_ban, const struct packet *pkt)
{
	__u32 zero = 0;
	volatile __u32 *current = bpf_map_lookup_elem(&list_version, &zero);
	__u32 version = current && client_ban && !pkt->source.is_ipv6 ? *current : 0;
	if (version && client_ban && client_ban->unlisted_in == version)
		return false;
	if (is_whitelisted(pkt))
		return true;
	if (version && client_ban)
		client_ban->unlisted_in = version;
	return false;
}
