// Time, from the coarse clock: it is exact to a few milliseconds and nearly free to read.
#pragma once

#include "types.h"

#define NS_PER_SECOND 1000000000ULL

// A tick is 2^20 ns, so 1,024 of them are a little over a second. Ticks wrap after 52 days.
#define TICKS_PER_SECOND 1024

static __always_inline __u64 now_ns(void)
{
	return bpf_ktime_get_coarse_ns();
}

static __always_inline __u32 now_tick(void)
{
	return now_ns() >> 20;
}

// ticks_since is zero for a stamp that another CPU wrote a moment after `now` was read.
static __always_inline __u32 ticks_since(__u32 stamp, __u32 now)
{
	return stamp - now < TICKS_PER_SECOND ? 0 : now - stamp;
}
