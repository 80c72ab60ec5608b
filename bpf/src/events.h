// Samples of dropped packets. Each CPU has an allowance for each reason,
// so a flood neither fills the ring buffer nor hides drops of another kind.
#pragma once

#include "clock.h"
#include "parse.h"

#define SAMPLES_PER_SECOND 8
#define BAN_NOTICES_PER_SECOND 2048

static __always_inline __u32 second_of(__u64 ns)
{
	return ns >> 30;
}

static __always_inline bool send_event(struct cpu_stats *cpu, enum reason reason, __u32 allowance,
				       const struct packet *pkt, __u8 ban_bits)
{
	struct tally *tally = &cpu->by_reason[reason];
	if (tally->event_second != second_of(pkt->arrived)) {
		tally->event_second = second_of(pkt->arrived);
		tally->events = 0;
	}
	if (tally->events >= allowance)
		return false;
	tally->events++;

	struct event event = {
		.time = pkt->arrived,
		.source = pkt->source.address,
		.port = bpf_ntohs(pkt->port),
		.is_ipv6 = pkt->source.is_ipv6,
		.protocol = pkt->protocol,
		.reason = reason,
		.ban_bits = ban_bits,
	};
	// The agent reads on a timer, which spares the packet path an interrupt.
	if (bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP)) {
		cpu->events_lost++;
		return false;
	}
	return true;
}

// count_ban_drop counts exactly, and says once a second that the count is worth
// reading, so that the agent need not scan a million entries to find the busy ones.
static __always_inline void count_ban_drop(struct cpu_stats *cpu, struct entry *ban, const struct packet *pkt)
{
	__sync_fetch_and_add(&ban->drops, 1);
	if (ban->noticed != second_of(pkt->arrived) &&
	    send_event(cpu, REASON_BLACKLIST, BAN_NOTICES_PER_SECOND, pkt, ban->bits))
		ban->noticed = second_of(pkt->arrived);
}
