// Questions to the host's own sockets.
#pragma once

#include "parse.h"

// describe_tuple fills in a zeroed tuple and returns its size, which tells the kernel the family.
static __always_inline __u32 describe_tuple(const struct packet *pkt, struct bpf_sock_tuple *tuple)
{
	if (pkt->source.is_ipv6) {
		*(struct address *)tuple->ipv6.saddr = pkt->source.address;
		*(struct address *)tuple->ipv6.daddr = pkt->destination;
		tuple->ipv6.sport = pkt->source_port;
		tuple->ipv6.dport = pkt->port;
		return sizeof(tuple->ipv6);
	}
	tuple->ipv4.saddr = pkt->source.address.words[0];
	tuple->ipv4.daddr = pkt->destination.words[0];
	tuple->ipv4.sport = pkt->source_port;
	tuple->ipv4.dport = pkt->port;
	return sizeof(tuple->ipv4);
}

// find_tcp_socket returns the socket that would get the segment. The caller releases it.
static __always_inline struct bpf_sock *find_tcp_socket(struct xdp_md *ctx, const struct packet *pkt)
{
	struct bpf_sock_tuple tuple = {};
	return bpf_skc_lookup_tcp(ctx, &tuple, describe_tuple(pkt, &tuple), BPF_F_CURRENT_NETNS, 0);
}

// The two protocols' sockets have different types, which the verifier lets no instruction
// share, so these two functions must stay apart.
static __noinline bool has_tcp_connection(struct xdp_md *ctx, const struct packet *pkt)
{
	struct bpf_sock *socket = find_tcp_socket(ctx, pkt);
	if (!socket)
		return false;
	bool connected = socket->state != BPF_TCP_LISTEN;
	bpf_sk_release(socket);
	return connected;
}

static __noinline bool has_udp_connection(struct xdp_md *ctx, const struct packet *pkt)
{
	struct bpf_sock_tuple tuple = {};
	struct bpf_sock *socket = bpf_sk_lookup_udp(ctx, &tuple, describe_tuple(pkt, &tuple), BPF_F_CURRENT_NETNS, 0);
	if (!socket)
		return false;
	bool connected = socket->state == BPF_TCP_ESTABLISHED;
	bpf_sk_release(socket);
	return connected;
}

// has_connected_socket reports whether the host is in a conversation with the packet's sender.
static __always_inline bool has_connected_socket(struct xdp_md *ctx, const struct packet *pkt)
{
	if (!pkt->port)
		return false;
	return pkt->protocol == IPPROTO_TCP ? has_tcp_connection(ctx, pkt) : has_udp_connection(ctx, pkt);
}

// A wildcard listener matches any destination, even that of a packet that the host only forwards.
static __always_inline bool is_for_this_host(const struct packet *pkt)
{
	struct range_key key = pkt->source;
	key.address = pkt->destination;
	return bpf_map_lookup_elem(&host_addresses, &key);
}
