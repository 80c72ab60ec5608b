// UDP statistics and limits, for each destination port.
#pragma once

#include "clock.h"
#include "socket.h"

// A port may take one second's allowance at once.
#define UDP_BURST_NS NS_PER_SECOND

static __always_inline void spend(__u64 *due, __u64 cost, __u64 now)
{
	if (*due < now)
		*due = now + cost;
	else
		__sync_fetch_and_add(due, cost);
}

static __always_inline enum reason judge_udp(struct xdp_md *ctx, const struct settings *cfg, __u32 flags,
					     const struct packet *pkt)
{
	__u32 number = bpf_ntohs(pkt->port);
	struct udp_port *port = bpf_map_lookup_elem(&udp_ports, &number);
	if (!port)
		return REASON_CLEAN;
	if (flags & FLAG_UDP_STATS) {
		__sync_fetch_and_add(&port->packets, 1);
		__sync_fetch_and_add(&port->bytes, pkt->length);
	}
	if (!(flags & FLAG_UDP_LIMIT))
		return REASON_CLEAN;

	__u64 now = pkt->arrived;
	bool too_many = port->packets_due >= now + UDP_BURST_NS;
	if (!too_many && port->bytes_due < now + UDP_BURST_NS) {
		spend(&port->packets_due, NS_PER_SECOND / cfg->udp_packets_per_second, now);
		spend(&port->bytes_due, NS_PER_SECOND * pkt->length / cfg->udp_bytes_per_second, now);
		return REASON_CLEAN;
	}
	if (has_udp_connection(ctx, pkt))
		return REASON_OWN_CONNECTION;
	if (!cfg->bypass)
		__sync_fetch_and_add(&port->dropped, 1);
	return too_many ? REASON_UDP_PACKETS : REASON_UDP_BYTES;
}
