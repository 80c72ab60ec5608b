// Time, from the coarse clock, which is exact to a few milliseconds.
#pragma once

#include "types.h"

#define NS_PER_SECOND 1000000000ULL

// A tick is 2^20 ns, so 1,024 of them are a little over a second. Ticks wrap after 52 days.
#define TICKS_PER_SECOND 1024

// read_clock calls the kernel once a jiffy, which is as often as the coarse clock moves.
// The verifier inlines bpf_jiffies64, whereas the call would be a quarter of a drop's cost.
static __always_inline __u64 read_clock(struct cpu_stats *cpu)
{
	__u64 jiffy = bpf_jiffies64();
	if (cpu->jiffy != jiffy) {
		cpu->jiffy = jiffy;
		cpu->now = bpf_ktime_get_coarse_ns();
	}
	return cpu->now;
}

static __always_inline __u32 tick_of(__u64 ns)
{
	return ns >> 20;
}

// ticks_since is zero for a stamp from a CPU whose clock is a moment ahead.
static __always_inline __u32 ticks_since(__u32 stamp, __u32 now)
{
	return stamp - now < TICKS_PER_SECOND ? 0 : now - stamp;
}
