// Dropping IPv4 fragments, but for those of the host's own conversations, such as a long DNS answer.
#pragma once

#include "flow.h"
#include "socket.h"

#define REASSEMBLY_TICKS (2 * TICKS_PER_SECOND)

// Only the first fragment has ports, so it vouches for those that follow it.
static __always_inline enum reason judge_fragment(struct xdp_md *ctx, const struct settings *cfg,
						  const struct packet *pkt)
{
	__u64 tag = hash_between(cfg, pkt, (__u32)pkt->ipv4_id << 8 | pkt->protocol, FRAGMENT_FLOW);
	if (pkt->fragment == LATER_FRAGMENT)
		return find_flow(pkt, tag, REASSEMBLY_TICKS) ? REASON_OWN_CONNECTION : REASON_FRAGMENT;
	if (!has_connected_socket(ctx, pkt))
		return REASON_FRAGMENT;
	confirm_flow(pkt, tag, 0);
	return REASON_OWN_CONNECTION;
}
