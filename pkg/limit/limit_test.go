package limit

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

const start = int64(1_800_000_000e9)

func TestRateAgreesWithATokenBucket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		perSecond, burst := rapid.SampledFrom([]int64{1, 2, 5, 100, 1000}).Draw(t, "rate"), rapid.Int64Range(1, 20).Draw(t, "burst")
		rate, cell, now := NewRate(float64(perSecond), float64(burst)), Cell(0), start
		milliTokens := burst * 1000
		for _, gap := range rapid.SliceOfN(rapid.SampledFrom([]int64{0, 0, 0, 1, 7, 200, 3000}), 1, 200).Draw(t, "gaps in ms") {
			now, milliTokens = now+gap*1e6, min(burst*1000, milliTokens+gap*perSecond)
			want := time.Duration(max(0, 1000-milliTokens) * 1e6 / perSecond)
			if got := rate.Take(&cell, now); got != want {
				t.Fatalf("wait %v, want %v", got, want)
			}
			if want == 0 {
				milliTokens -= 1000
			}
		}
	})
}

func TestLogAgreesWithCounting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tiers := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Tier {
			return Tier{time.Duration(rapid.IntRange(1, 50).Draw(t, "window")), rapid.IntRange(1, 10).Draw(t, "max")}
		}), 1, 3).Draw(t, "tiers")
		var log Log
		var admitted []int64
		hasRoom := func(at int64) bool {
			for _, tier := range tiers {
				within := 0
				for _, earlier := range admitted {
					if at-earlier < int64(tier.Window) {
						within++
					}
				}
				if within >= tier.Max {
					return false
				}
			}
			return true
		}
		now := start
		for _, gap := range rapid.SliceOfN(rapid.Int64Range(0, 12), 1, 200).Draw(t, "gaps") {
			now += gap
			wait := int64(log.Take(tiers, now))
			if !hasRoom(now+wait) || wait > 0 && hasRoom(now+wait-1) {
				t.Fatalf("a wait of %d is not the shortest that has room", wait)
			}
			if wait == 0 {
				admitted = append(admitted, now)
			}
		}
	})
}

func TestAClockThatStepsBackLocksNobodyOut(t *testing.T) {
	rate, cell, log, tiers := NewRate(10, 1), Cell(0), Log{}, []Tier{{time.Second, 1}}
	rate.Take(&cell, start)
	log.Take(tiers, start)
	earlier := start - int64(time.Hour)
	if wait := rate.Take(&cell, earlier); wait > 100*time.Millisecond || rate.Take(&cell, earlier+int64(wait)) != 0 {
		t.Errorf("the rate asks for a wait of %v", wait)
	}
	if wait := log.Take(tiers, earlier); wait != 0 {
		t.Errorf("the window asks for a wait of %v", wait)
	}
}
