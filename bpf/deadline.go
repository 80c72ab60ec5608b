package bpf

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Deadline is a time in Unix milliseconds, a third the size of a time.Time. Zero is long past.
type Deadline int64

// Never is the deadline of an entry that does not expire.
const Never Deadline = math.MaxInt64

// DeadlineAt converts a time. The zero time is Never.
func DeadlineAt(t time.Time) Deadline {
	if t.IsZero() {
		return Never
	}
	return Deadline(t.UnixMilli())
}

// Time converts any deadline but Never.
func (d Deadline) Time() time.Time { return time.UnixMilli(int64(d)) }

// horizon is the longest lifetime that is not Never. It keeps nanoseconds from overflowing.
const horizon = Deadline(100 * 365 * 24 * time.Hour / time.Millisecond)

// clock is one moment on the wall clock and on the program's, which counts from boot.
type clock struct {
	wall      Deadline
	monotonic uint64
}

func readClock() clock { return clock{DeadlineAt(time.Now()), monotonicNow()} }

func monotonicNow() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return uint64(now.Nano())
}

func (c clock) toKernel(d Deadline) uint64 {
	switch {
	case d == Never:
		return math.MaxUint64
	case d <= c.wall:
		return 0
	}
	return c.monotonic + uint64(min(d-c.wall, horizon))*uint64(time.Millisecond)
}

func (c clock) fromKernel(ns uint64) Deadline {
	switch ns {
	case 0:
		return 0
	case math.MaxUint64:
		return Never
	}
	return c.wall + Deadline(int64(ns-c.monotonic)/int64(time.Millisecond))
}
