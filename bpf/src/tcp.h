// TCP defences. They see only segments for the guarded ports, and of those they drop no data
// that a socket is waiting for, whatever a forger has done to the sender's score.
#pragma once

#include "cookie.h"
#include "flow.h"
#include "score.h"
#include "socket.h"

#define TRACKING_FLAGS (FLAG_SYN_PROXY | FLAG_RST_VALIDATION | FLAG_ACK_SCORE)

// A flow's segments pass for this long before its socket is looked up again.
#define RECONFIRM_TICKS (2 * TICKS_PER_SECOND)
// An idle flow's sequence number is believed for this long.
#define IDLE_TICKS (300 * TICKS_PER_SECOND)

static __always_inline enum reason judge_syn(struct xdp_md *ctx, const struct settings *cfg, __u32 flags,
					     const struct cursor *cur, const struct packet *pkt)
{
	if (flags & FLAG_SYN_SCORE && exceeds_score(cfg, flags, pkt, SYN_SCORE))
		return REASON_SYN_SCORE;
	if (!(flags & FLAG_SYN_PROXY) || cfg->bypass || pkt->fragment || !is_for_this_host(pkt))
		return REASON_CLEAN;

	struct bpf_sock *socket = find_tcp_socket(ctx, pkt);
	if (!socket)
		return REASON_CLEAN;
	bool listening = socket->state == BPF_TCP_LISTEN;
	__s64 cookie = listening ? make_cookie(socket, cur, pkt) : -1;
	bpf_sk_release(socket);

	if (cookie < 0)
		return listening ? REASON_COOKIE_UNAVAILABLE : REASON_CLEAN;
	if (is_repeated_syn(cfg, pkt))
		return REASON_SYN_REPEATED;
	return turn_into_syn_ack(ctx, pkt, cookie) ? REASON_COOKIE_SENT : REASON_COOKIE_UNAVAILABLE;
}

static __always_inline enum reason judge_rst(struct xdp_md *ctx, const struct settings *cfg, const struct packet *pkt)
{
	struct flow *flow = find_flow(pkt, tcp_flow_tag(cfg, pkt), IDLE_TICKS);
	if (flow) {
		if (!in_window(flow, pkt->seq))
			return REASON_RST_WINDOW;
		flow->tag = 0;
		return REASON_CLEAN;
	}

	struct bpf_sock *socket = find_tcp_socket(ctx, pkt);
	if (!socket)
		return REASON_CLEAN;
	bool listening = socket->state == BPF_TCP_LISTEN;
	bpf_sk_release(socket);
	return listening && is_for_this_host(pkt) ? REASON_RST_STRAY : REASON_CLEAN;
}

// judge_ack takes every segment that neither opens nor resets a connection.
static __always_inline enum reason judge_ack(struct xdp_md *ctx, const struct settings *cfg, __u32 flags,
					     const struct cursor *cur, const struct packet *pkt)
{
	__u64 tag = tcp_flow_tag(cfg, pkt);
	__u32 next_seq = pkt->seq + pkt->remaining + (pkt->tcp_flags & TCP_FIN);
	struct flow *flow = find_flow(pkt, tag, RECONFIRM_TICKS);
	if (flow && in_window(flow, pkt->seq)) {
		if ((__s32)(next_seq - flow->next_seq) > 0)
			flow->next_seq = next_seq;
		return REASON_CLEAN;
	}

	// With no listener either, the port is translated to somewhere else, or the edge is restarting.
	struct bpf_sock *socket = find_tcp_socket(ctx, pkt);
	if (!socket)
		return REASON_CLEAN;
	__u32 state = socket->state;
	bool valid_cookie = state == BPF_TCP_LISTEN && has_valid_cookie(socket, cur, pkt);
	bpf_sk_release(socket);

	if (state != BPF_TCP_LISTEN || valid_cookie) {
		// A forged SYN is enough for a half-open socket, so that vouches for nothing. A cookie
		// must: the client's next segments can get here before the stack has made its socket.
		if (state != BPF_TCP_NEW_SYN_RECV)
			confirm_flow(pkt, tag, next_seq);
		return valid_cookie ? REASON_COOKIE_VALID : REASON_CLEAN;
	}
	if (!is_for_this_host(pkt))
		return REASON_CLEAN;
	if (flags & FLAG_ACK_SCORE && exceeds_score(cfg, flags, pkt, ACK_SCORE))
		return REASON_ACK_SCORE;
	return flags & FLAG_SYN_PROXY ? REASON_COOKIE_INVALID : REASON_CLEAN;
}

static __always_inline enum reason judge_tcp(struct xdp_md *ctx, const struct settings *cfg, __u32 flags,
					     const struct cursor *cur, const struct packet *pkt)
{
	if (is_opening_syn(pkt))
		return judge_syn(ctx, cfg, flags, cur, pkt);
	if (pkt->tcp_flags & TCP_RST)
		return flags & FLAG_RST_VALIDATION ? judge_rst(ctx, cfg, pkt) : REASON_CLEAN;
	return judge_ack(ctx, cfg, flags, cur, pkt);
}
