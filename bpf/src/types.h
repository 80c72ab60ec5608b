// What the program and its Go loader share. Changing the shape or the meaning
// of anything here needs a new layout version in pin.go.
#pragma once

#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum flag {
	FLAG_SYN_SCORE = 1,
	FLAG_SYN_PROXY = 2,
	FLAG_RST_VALIDATION = 4,
	FLAG_ACK_SCORE = 8,
	FLAG_DEFENCE = 16,
	FLAG_UDP_STATS = 32,
	FLAG_UDP_LIMIT = 64,
	FLAG_CIDR = 128, // never read: ranges are always enforced
	FLAG_DROP_FRAGMENTS = 256,
};

// Why a packet got its verdict. Reasons before COOKIE_SENT pass, and those after it drop.
enum reason {
	REASON_CLEAN,
	REASON_UNPARSED,
	REASON_ESSENTIAL,
	REASON_WHITELIST,
	REASON_OWN_CONNECTION,
	REASON_COOKIE_VALID,
	REASON_COOKIE_UNAVAILABLE,
	REASON_SYN_REPEATED,

	REASON_COOKIE_SENT,

	REASON_MALFORMED,
	REASON_BLACKLIST,
	REASON_FRAGMENT,
	REASON_SYN_SCORE,
	REASON_COOKIE_INVALID,
	REASON_RST_WINDOW,
	REASON_RST_STRAY,
	REASON_ACK_SCORE,
	REASON_UDP_PACKETS,
	REASON_UDP_BYTES,

	REASON_COUNT,
};

#define HASH_WORDS 10

struct settings {
	__u32 flags;
	__u32 bypass;        // judge and count, but pass everything
	__u64 defence_until; // a lease, so that defence mode cannot outlive a dead agent
	__u32 syn_limit;     // scores, in SCORE_UNITs
	__u32 ack_limit;
	__u64 udp_packets_per_second;
	__u64 udp_bytes_per_second;
	__u64 hash_keys[HASH_WORDS];
};

// An IPv4 address fills the first word and leaves the others zero.
struct address {
	__be32 words[4];
};

// The family is part of the prefix, so that no IPv6 range can cover an IPv4 address.
struct range_key {
	__u32 bits; // of family and address together
	__u32 is_ipv6;
	struct address address;
};

// An entry of either list. Times are nanoseconds of CLOCK_MONOTONIC.
struct entry {
	__u64 all_ports_until;
	__u64 guarded_ports_until;
	__u64 drops;
	__u32 noticed; // the second in which user space last heard of this entry
	__u32 unlisted_in; // the last version of the whitelist that was found not to hold this client
	__u8 bits;
	__u8 cause;
	__u8 pad[6];
};

struct tally {
	__u64 packets;
	__u64 bytes;
	__u64 bypassed; // packets that only the off switch let through
	__u32 event_second;
	__u32 events; // sent in that second
};

struct cpu_stats {
	struct tally by_reason[REASON_COUNT];
	__u64 syns;
	__u64 events_lost;
	__u64 jiffy; // in which now was read
	__u64 now;
};

struct udp_port {
	__u64 packets;
	__u64 bytes;
	__u64 dropped;
	__u64 packets_due; // GCRA's theoretical arrival times
	__u64 bytes_due;
};

struct event {
	__u64 time;
	struct address source;
	__u16 port;
	__u8 is_ipv6;
	__u8 protocol;
	__u8 reason;
	__u8 ban_bits; // the length of the entry that matched, for REASON_BLACKLIST
	__u8 pad[2];
};

// Scores and connections live in arrays of buckets, each one cache line. Unlike an LRU
// map they take no lock, and a flood of forged sources cannot push a heavy sender out.
#define WAYS 4

struct source {
	__u32 tag;
	__u32 tick;
	__u32 syn_score;
	__u32 ack_score;
};

struct source_bucket {
	struct source ways[WAYS];
};

struct flow {
	__u64 tag;
	__u32 next_seq;
	__u32 confirmed; // the tick at which a socket or a cookie last vouched for it
};

struct flow_bucket {
	struct flow ways[WAYS];
};

struct answered_syn {
	__u32 tag;
	__u32 tick;
};
