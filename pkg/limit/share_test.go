package limit

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTallyIsWithinAStepOfCounting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const period = 1000
		var tally Tally
		var events []int64
		now := start
		since := func(from int64) float64 {
			first, _ := slices.BinarySearch(events, from)
			return float64(len(events) - first)
		}
		for _, gap := range rapid.SliceOfN(rapid.SampledFrom([]int64{0, 3, 40, 170, 1050, 5000}), 1, 200).Draw(t, "gaps") {
			now += gap
			if got := tally.Count(period, now); got < since(now-period+period/tallySteps) || got > since(now-period-period/tallySteps) {
				t.Fatalf("a count of %v, where there were %v", got, since(now-period))
			}
			tally.Add(period, now)
			events = append(events, now)
		}
	})
}

func TestWhatIsSaidToBeLeftIsWhatPasses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		most := rapid.IntRange(1, 10).Draw(t, "most")
		rate, cell, log, tier, now := NewRate(10, float64(most)), Cell(0), Log{}, Tier{time.Second, most}, start
		for _, gap := range rapid.SliceOfN(rapid.Int64Range(0, 1200), 1, 30).Draw(t, "gaps in ms") {
			now += gap * 1e6
			rateLeft, _ := rate.Left(cell, now)
			logLeft, _ := log.Left(tier, now)
			for rate.Take(&cell, now) == 0 {
				rateLeft--
			}
			for log.Take([]Tier{tier}, now) == 0 {
				logLeft--
			}
			_, rateMore := rate.Left(cell, now)
			_, logMore := log.Left(tier, now)
			if rateLeft != 0 || logLeft != 0 || rateMore != rate.Take(&cell, now) || logMore != log.Take([]Tier{tier}, now) {
				t.Fatalf("off by %d and %d, with waits of %v and %v", rateLeft, logLeft, rateMore, logMore)
			}
		}
	})
}
