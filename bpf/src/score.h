// A score for each source, which every packet raises by one and which halves every 1,024 ticks.
// CPUs share scores without a lock: a lost update only lets a packet through.
#pragma once

#include "clock.h"
#include "hash.h"
#include "lists.h"

#define SCORE_UNIT 1024
// A score stops at this many times its limit, so a source is forgiven two half-lives after it stops.
#define SCORE_CEILING 4
// Defence mode divides the limits by this.
#define DEFENCE_TIGHTENING 4

enum score_kind { SYN_SCORE, ACK_SCORE };

// decay_factor is 2^(-ticks/1024) in 16-bit fixed point: a cubic for the fraction, a shift for the rest.
static __always_inline __u64 decay_factor(__u32 ticks)
{
	__u64 halvings = ticks / TICKS_PER_SECOND, x = ticks % TICKS_PER_SECOND;
	if (halvings > 16)
		return 0;
	__u64 loss = x * (45426 - (x * (15600 - (x * 2942 >> 10)) >> 10)) >> 10;
	return (65536 - loss) >> halvings;
}

// find_source returns the client's slot, taking over the bucket's quietest if it has none.
static __always_inline struct source *find_source(const struct settings *cfg, __u64 client, __u32 now)
{
	__u64 hash = hash_client(cfg, client);
	__u32 index = slot_of(hash, source_buckets), tag = hash;
	struct source_bucket *bucket = bpf_map_lookup_elem(&sources, &index);
	if (!bucket)
		return NULL;

	struct source *quietest = bucket->ways;
	__u64 least = ~0ULL;
#pragma unroll
	for (int i = 0; i < WAYS; i++) {
		struct source *way = &bucket->ways[i];
		if (way->tag == tag)
			return way;
		__u64 halvings = ticks_since(way->tick, now) / TICKS_PER_SECOND;
		__u64 weight = ((__u64)way->syn_score + way->ack_score) >> (halvings < 63 ? halvings : 63);
		if (weight < least) {
			least = weight;
			quietest = way;
		}
	}
	*quietest = (struct source){.tag = tag, .tick = now};
	return quietest;
}

// exceeds_score counts the packet against its source, and reports whether that is over the limit.
static __always_inline bool exceeds_score(const struct settings *cfg, __u32 flags, const struct packet *pkt,
					  enum score_kind kind)
{
	__u32 now = tick_of(pkt->arrived);
	struct source *source = find_source(cfg, client_of(pkt), now);
	if (!source)
		return false;

	__u32 elapsed = ticks_since(source->tick, now);
	if (elapsed) {
		__u64 factor = decay_factor(elapsed);
		source->syn_score = source->syn_score * factor >> 16;
		source->ack_score = source->ack_score * factor >> 16;
		source->tick = now;
	}

	__u32 *score = kind == SYN_SCORE ? &source->syn_score : &source->ack_score;
	__u32 limit = kind == SYN_SCORE ? cfg->syn_limit : cfg->ack_limit;
	if (flags & FLAG_DEFENCE)
		limit /= DEFENCE_TIGHTENING;
	if (*score < limit * SCORE_CEILING)
		*score += SCORE_UNIT;
	return *score > limit;
}
