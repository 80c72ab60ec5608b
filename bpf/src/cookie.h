// The SYN proxy. Its cookies are the listener's own, so the final ACK opens
// the connection in the ordinary stack and nothing needs translating afterwards.
#pragma once

#include "clock.h"
#include "hash.h"

#define MAX_TCP_HEADER_WORDS 15
#define TCP_OPTION_MSS 2
#define REPLY_HOP_LIMIT 64
#define REPLY_WINDOW 65535

// A client repeats an unanswered SYN after about a second, then ever more slowly.
#define REPEAT_MIN_TICKS (TICKS_PER_SECOND / 2)
#define REPEAT_MAX_TICKS (TICKS_PER_SECOND * 8)

// The cookie helpers read only the version and the addresses of an IP header.
union ip_header {
	struct iphdr v4;
	struct ipv6hdr v6;
};

// The reply offers only an MSS. The listener would read window scaling and SACK
// back from a timestamp, under an offset that it keeps secret.
struct syn_ack {
	struct tcphdr tcp;
	__u8 option_kind;
	__u8 option_length;
	__be16 mss;
};

static __always_inline void describe_ip(const struct packet *pkt, union ip_header *ip)
{
	if (pkt->source.is_ipv6) {
		ip->v6.version = 6;
		*(struct address *)&ip->v6.saddr = pkt->source.address;
		*(struct address *)&ip->v6.daddr = pkt->destination;
	} else {
		ip->v4.version = 4;
		ip->v4.saddr = pkt->source.address.words[0];
		ip->v4.daddr = pkt->destination.words[0];
	}
}

// make_cookie returns the MSS and the cookie as two halves, or a negative
// number if the listener gives none: see net.ipv4.tcp_syncookies.
static __always_inline __s64 make_cookie(struct bpf_sock *listener, const struct cursor *cur, const struct packet *pkt)
{
	union ip_header ip;
	__builtin_memset(&ip, 0, sizeof(ip));
	describe_ip(pkt, &ip);

	// The verifier cannot follow a variable length into the packet, so the helper gets a copy.
	__u32 copy[MAX_TCP_HEADER_WORDS] = {}, *words = cur->at;
#pragma unroll
	for (int i = 0; i < MAX_TCP_HEADER_WORDS; i++) {
		if ((void *)(words + i + 1) > cur->end)
			break;
		copy[i] = words[i];
	}
	struct tcphdr *tcp = (struct tcphdr *)copy;
	__u64 size = tcp->doff * 4;
	barrier_var(size);
	if (size < sizeof(*tcp) || size > sizeof(copy))
		return -1;
	return bpf_tcp_gen_syncookie(listener, &ip, sizeof(ip), tcp, size);
}

static __always_inline bool has_valid_cookie(struct bpf_sock *listener, const struct cursor *cur,
					     const struct packet *pkt)
{
	struct tcphdr *tcp = cur->at;
	if ((void *)(tcp + 1) > cur->end)
		return false;
	union ip_header ip;
	__builtin_memset(&ip, 0, sizeof(ip));
	describe_ip(pkt, &ip);
	return bpf_tcp_check_syncookie(listener, &ip, sizeof(ip), tcp, sizeof(*tcp)) == 0;
}

// is_repeated_syn remembers a SYN, and reports whether it was answered before. A reply leaves by
// the link that the SYN came in on, untouched by routing, and on some networks never arrives.
// A client that asks again is therefore left to the stack: it loses a second, not the site.
static __always_inline bool is_repeated_syn(const struct settings *cfg, const struct packet *pkt)
{
	__u64 hash = hash_between(cfg, pkt, ports_of(pkt), pkt->seq);
	__u32 index = slot_of(hash, ANSWERED_SLOTS), tag = hash, now = tick_of(pkt->arrived);
	struct answered_syn *slot = bpf_map_lookup_elem(&answered_syns, &index);
	if (!slot)
		return false;
	__u32 age = ticks_since(slot->tick, now);
	if (slot->tag == tag && age <= REPEAT_MAX_TICKS)
		return age >= REPEAT_MIN_TICKS;
	*slot = (struct answered_syn){.tag = tag, .tick = now};
	return false;
}

static __always_inline __u64 sum_words(const void *data, const int size)
{
	// The headers were written through other types.
	asm volatile("" ::: "memory");
	__u64 sum = 0;
#pragma unroll
	for (int i = 0; i < size / 4; i++)
		sum += ((const __u32 *)data)[i];
	return sum;
}

static __always_inline __u16 fold_checksum(__u64 sum)
{
#pragma unroll
	for (int i = 0; i < 4; i++)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum;
}

static __always_inline void write_syn_ack(struct syn_ack *reply, const struct packet *pkt, __u64 cookie)
{
	__builtin_memset(reply, 0, sizeof(*reply));
	reply->tcp.source = pkt->port;
	reply->tcp.dest = pkt->source_port;
	reply->tcp.seq = bpf_htonl((__u32)cookie);
	reply->tcp.ack_seq = bpf_htonl(pkt->seq + 1);
	reply->tcp.doff = sizeof(*reply) / 4;
	reply->tcp.syn = reply->tcp.ack = 1;
	reply->tcp.window = bpf_htons(REPLY_WINDOW);
	reply->option_kind = TCP_OPTION_MSS;
	reply->option_length = 4;
	reply->mss = bpf_htons((__u16)(cookie >> 32));

	__u64 pseudo_header = sum_words(&pkt->source.address, sizeof(struct address)) +
			      sum_words(&pkt->destination, sizeof(struct address)) +
			      bpf_htons(IPPROTO_TCP + sizeof(*reply));
	reply->tcp.check = fold_checksum(pseudo_header + sum_words(reply, sizeof(*reply)));
}

static __always_inline void write_ipv4(struct iphdr *ip, const struct packet *pkt)
{
	__builtin_memset(ip, 0, sizeof(*ip));
	ip->version = 4;
	ip->ihl = sizeof(*ip) / 4;
	ip->tot_len = bpf_htons(sizeof(*ip) + sizeof(struct syn_ack));
	ip->frag_off = bpf_htons(IPV4_DONT_FRAGMENT);
	ip->ttl = REPLY_HOP_LIMIT;
	ip->protocol = IPPROTO_TCP;
	ip->saddr = pkt->destination.words[0];
	ip->daddr = pkt->source.address.words[0];
	ip->check = fold_checksum(sum_words(ip, sizeof(*ip)));
}

static __always_inline void write_ipv6(struct ipv6hdr *ip, const struct packet *pkt)
{
	__builtin_memset(ip, 0, sizeof(*ip));
	ip->version = 6;
	ip->payload_len = bpf_htons(sizeof(struct syn_ack));
	ip->nexthdr = IPPROTO_TCP;
	ip->hop_limit = REPLY_HOP_LIMIT;
	*(struct address *)&ip->saddr = pkt->destination;
	*(struct address *)&ip->daddr = pkt->source.address;
}

// turn_into_syn_ack rewrites the frame, keeping its VLAN tags. If it fails, the SYN is intact.
static __always_inline bool turn_into_syn_ack(struct xdp_md *ctx, const struct packet *pkt, __u64 cookie)
{
	__u64 offset = pkt->ip_offset;
	barrier_var(offset);
	if (offset > sizeof(struct ethhdr) + MAX_VLAN_TAGS * sizeof(struct vlan_tag))
		return false;
	int ip_size = pkt->source.is_ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
	if (bpf_xdp_adjust_tail(ctx, offset + ip_size + sizeof(struct syn_ack) - frame_length(ctx)))
		return false;

	void *frame = (void *)(long)ctx->data, *end = (void *)(long)ctx->data_end;
	struct ethhdr *eth = frame;
	if ((void *)(eth + 1) > end)
		return false;
	void *ip = frame + offset;
	struct syn_ack *reply;
	if (pkt->source.is_ipv6) {
		reply = ip + sizeof(struct ipv6hdr);
		if ((void *)(reply + 1) > end)
			return false;
		write_ipv6(ip, pkt);
	} else {
		reply = ip + sizeof(struct iphdr);
		if ((void *)(reply + 1) > end)
			return false;
		write_ipv4(ip, pkt);
	}
	write_syn_ack(reply, pkt, cookie);

	__u8 sender[ETH_ALEN];
	__builtin_memcpy(sender, eth->h_source, ETH_ALEN);
	__builtin_memcpy(eth->h_source, eth->h_dest, ETH_ALEN);
	__builtin_memcpy(eth->h_dest, sender, ETH_ALEN);
	return true;
}
