package gate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/seawall-project/seawall/pkg/limit"
	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/record"
)

// leasedFleet is three edges whose leases are half a second behind their demand, as a live fleet's are at worst.
type leasedFleet struct {
	gates   []*Gate
	now     time.Time
	pending [][]map[policy.ID]float64
}

func newLeasedFleet(t *testing.T, config Config) *leasedFleet {
	t.Helper()
	f := &leasedFleet{now: noon}
	for range 3 {
		quotas := NewQuotasWithin(1<<16, nil)
		quotas.SetEdges(3)
		f.gates = append(f.gates, New("eu", quotas, config))
	}
	return f
}

func (f *leasedFleet) advance(to time.Time) {
	const beat = 250 * time.Millisecond
	for ; !f.now.Add(beat).After(to); f.now = f.now.Add(beat) {
		totals, leases := map[policy.ID]float64{}, make([]map[policy.ID]float64, len(f.gates))
		for _, g := range f.gates {
			for _, demand := range g.quotas.LimitDemand(f.now.Add(beat)) {
				totals[demand.Key] += demand.PerSecond
			}
		}
		for i, g := range f.gates {
			leases[i] = map[policy.ID]float64{}
			for _, demand := range g.quotas.LimitDemand(f.now.Add(beat)) {
				leases[i][demand.Key] = limit.Share(demand.Limit, demand.PerSecond, totals[demand.Key])
			}
		}
		if f.pending = append(f.pending, leases); len(f.pending) > 2 {
			for i, g := range f.gates {
				g.quotas.Lease(f.pending[0][i], to.Add(3*time.Second))
			}
			f.pending = f.pending[1:]
		}
	}
}

// countedPass is 1 for a request that passes after the first second.
func countedPass(g *Gate, now time.Time) float64 {
	if g.Decide(asking("/"), now).Verdict == record.Pass && now.Sub(noon) >= time.Second {
		return 1
	}
	return 0
}

func TestLeasesAdmitWhatOneLimiterWould(t *testing.T) {
	for _, keys := range []string{
		"windows: {tiers: {window: 10s, max: 100}", "windows: {tiers: [{window: 10s, max: 400}, {window: 20s, max: 200}]",
		"rate_limit: {qps: 10", "rate_limit: {qps: 100, burst: 200",
	} {
		for _, spread := range [][2]float64{{1. / 3, 2. / 3}, {0.8, 0.95}} {
			for _, load := range []float64{2, 5, 30} {
				config := configured(t, "routes: [{name: all, "+keys+", scope: cluster}}]")
				fleet, one := newLeasedFleet(t, config), New("eu", NewQuotasWithin(1<<16, nil), config)
				perSecond := 10.0
				if rate := config.Rules.Routes[0].RateLimit; rate != nil {
					perSecond = rate.QPS
				}
				random, got, want := rand.New(rand.NewPCG(1, 2)), 0.0, 0.0
				for at := 0.0; at < 45; at += random.ExpFloat64() / (load * perSecond) {
					now := noon.Add(time.Duration(at * 1e9))
					edge, _ := slices.BinarySearch(spread[:], random.Float64())
					fleet.advance(now)
					got, want = got+countedPass(fleet.gates[edge], now), want+countedPass(one, now)
				}
				name := fmt.Sprintf("%s}, %v times the limit, %.0f%% on one edge", keys, load, 100*spread[0])
				if t.Logf("%+5.1f%% %s", 100*(got/want-1), name); math.Abs(got/want-1) > 0.1 {
					t.Errorf("%s: %v passed, and %v with one limiter", name, got, want)
				}
			}
		}
	}
}

func TestAClientWithinAClusterLimitIsNotRefusedWhereverItsPagesLand(t *testing.T) {
	fleet := newLeasedFleet(t, configured(t, "routes: [{name: all, windows: {tiers: {window: 10s, max: 40}, scope: cluster}}]"))
	for page, requests := range [][3]int{{20, 2, 2}, {0, 12, 0}, {}, {}, {1, 1, 22}, {5, 5, 5}} {
		now := noon.Add(time.Duration(page) * 4 * time.Second)
		fleet.advance(now)
		for edge, n := range requests {
			if got := burst(fleet.gates[edge], asking("/"), now, n); strings.Contains(got, "l") {
				t.Errorf("page %d on edge %d got %s", page, edge, got)
			}
		}
	}
}

func TestOnlyTheBusiestKeysReportTheirDemand(t *testing.T) {
	quotas := NewQuotas()
	quotas.SetEdges(3)
	g, r := New("eu", quotas, configured(t, "routes: [{name: all, windows: {tiers: {window: 10s, max: 40}, scope: cluster}}]")), asking("/")
	burst(g, r, noon, 100)
	for n := range 5 * MaxBusyKeys {
		r.Client = numbered(n)
		g.Decide(r, noon)
	}
	if busy := quotas.LimitDemand(noon); len(busy) != MaxBusyKeys || busy[0].PerSecond != 10 || busy[0].Limit != 4 {
		t.Errorf("%d keys, led by %+v", len(busy), busy[0])
	}
	if busy := quotas.LimitDemand(noon.Add(11 * time.Second)); len(busy) != 0 {
		t.Errorf("%d keys are still busy after their window", len(busy))
	}
}

func TestGatesThatShareQuotasShareOnlyClusterLimits(t *testing.T) {
	for scope, want := range map[string]string{"edge": "pp", "cluster": "pl"} {
		quotas, config := NewQuotas(), configured(t, "routes: [{name: all, rate_limit: {qps: 1, key: {by: user_agent}, scope: "+scope+"}}]")
		if got := burst(New("eu", quotas, config), asking("/"), noon, 1) + burst(New("us", quotas, config), asking("/"), noon, 1); got != want {
			t.Errorf("%s: got %s", scope, got)
		}
	}
}
