package fleet

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// fairLevel finds by bisection the most that an edge may be given before the rate runs out.
func fairLevel(rate float64, demands []float64) float64 {
	low, high := 0.0, rate
	for range 100 {
		level, total := (low+high)/2, 0.0
		for _, demand := range demands {
			total += min(demand, level)
		}
		if total > rate {
			high = level
		} else {
			low = level
		}
	}
	return low
}

func TestDivideIsFairAndGivesAwayTheWholeRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.Float64Range(0, 1e9).Draw(t, "rate")
		demands := rapid.SliceOfN(rapid.OneOf(rapid.Just(0.0), rapid.Float64Range(0, 1e12), rapid.Float64Range(0, rate)), 1, 20).Draw(t, "demands")
		shares, level, slack, total := divide(rate, demands), fairLevel(rate, demands), rate*1e-9+1e-300, 0.0
		for i, share := range shares {
			if total += share; !(share >= min(demands[i], level)-slack) {
				t.Fatalf("edge %d has %g of %v, below the fair level %g", i, share, shares, level)
			}
			for j := range shares {
				if demands[i] <= demands[j] && share > shares[j]+slack {
					t.Fatalf("edge %d asks no more than edge %d, and has more: %v", i, j, shares)
				}
			}
		}
		if !(math.Abs(total-rate) <= slack) {
			t.Fatalf("%v adds up to %g", shares, total)
		}
	})
}

func TestDivideMovesIdleShares(t *testing.T) {
	for _, c := range []struct{ demands, want []float64 }{
		{[]float64{9, 9, 9, 9, 9}, []float64{1, 1, 1, 1, 1}},
		{[]float64{900, 0, 0, 0, 0}, []float64{5, 0, 0, 0, 0}},
		{[]float64{900, 1, 40}, []float64{2, 1, 2}},
		{[]float64{1, 0}, []float64{4.5, 0.5}},
	} {
		if got := divide(5, c.demands); !slices.Equal(got, c.want) {
			t.Errorf("5 a second over %v is %v, want %v", c.demands, got, c.want)
		}
	}
}
