// Connection tracking, of the one direction that XDP sees. The table is only a cache in front
// of the host's sockets: a flow that was evicted, or is older than the program, is found there.
#pragma once

#include "clock.h"
#include "hash.h"

// How far a sequence number may lie from the highest one seen, either way. The
// server's window is out of sight, so this covers the largest that Linux commonly grants.
#define SEQUENCE_WINDOW (4 << 20)

enum flow_kind { TCP_FLOW = 1, FRAGMENT_FLOW };

static __always_inline __u64 tcp_flow_tag(const struct settings *cfg, const struct packet *pkt)
{
	return hash_between(cfg, pkt, ports_of(pkt), TCP_FLOW);
}

static __always_inline struct flow_bucket *flow_bucket_of(__u64 tag)
{
	__u32 index = slot_of(tag, flow_buckets);
	return bpf_map_lookup_elem(&flows, &index);
}

// find_flow returns a flow that was confirmed within the last max_age ticks.
static __always_inline struct flow *find_flow(const struct packet *pkt, __u64 tag, __u32 max_age)
{
	struct flow_bucket *bucket = flow_bucket_of(tag);
	if (!bucket)
		return NULL;
#pragma unroll
	for (int i = 0; i < WAYS; i++) {
		struct flow *way = &bucket->ways[i];
		if (way->tag == tag)
			return ticks_since(way->confirmed, tick_of(pkt->arrived)) <= max_age ? way : NULL;
	}
	return NULL;
}

// confirm_flow records a flow, over its old entry, a free one or the bucket's stalest.
static __always_inline void confirm_flow(const struct packet *pkt, __u64 tag, __u32 next_seq)
{
	struct flow_bucket *bucket = flow_bucket_of(tag);
	if (!bucket)
		return;

	__u32 now = tick_of(pkt->arrived), greatest_age = 0;
	struct flow *chosen = bucket->ways;
#pragma unroll
	for (int i = 0; i < WAYS; i++) {
		struct flow *way = &bucket->ways[i];
		if (way->tag == tag) {
			chosen = way;
			break;
		}
		__u32 age = way->tag ? ticks_since(way->confirmed, now) : ~0U;
		if (age > greatest_age) {
			greatest_age = age;
			chosen = way;
		}
	}
	*chosen = (struct flow){.tag = tag, .next_seq = next_seq, .confirmed = now};
}

static __always_inline bool in_window(const struct flow *flow, __u32 seq)
{
	return seq - flow->next_seq + SEQUENCE_WINDOW <= 2 * SEQUENCE_WINDOW;
}
