// Keyed hashes. The keys are secret, so a sender cannot aim at a bucket.
#pragma once

#include "parse.h"

// scramble spreads the entropy of a multilinear sum, which gathers in its high bits, over all 64.
static __always_inline __u64 scramble(__u64 sum)
{
	sum = (sum ^ sum >> 32) * 0x9e3779b97f4a7c15ULL;
	return sum ^ sum >> 29;
}

static __always_inline __u64 hash_client(const struct settings *cfg, __u64 client)
{
	return scramble(cfg->hash_keys[0] * (__u32)client + cfg->hash_keys[1] * (client >> 32));
}

// hash_between hashes a packet's two addresses and two more words.
static __always_inline __u64 hash_between(const struct settings *cfg, const struct packet *pkt, __u32 a, __u32 b)
{
	__u64 sum = cfg->hash_keys[8] * a + cfg->hash_keys[9] * b;
#pragma unroll
	for (int i = 0; i < 4; i++)
		sum += cfg->hash_keys[i] * pkt->source.address.words[i] +
		       cfg->hash_keys[4 + i] * pkt->destination.words[i];
	return scramble(sum);
}

static __always_inline __u32 ports_of(const struct packet *pkt)
{
	return (__u32)pkt->source_port << 16 | pkt->port;
}

// slot_of maps a hash's high half onto [0, slots) without dividing.
static __always_inline __u32 slot_of(__u64 hash, __u32 slots)
{
	return (hash >> 32) * slots >> 32;
}
