package replay

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/seawall-project/seawall/pkg/accesslog"
	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/record"
	"github.com/seawall-project/seawall/pkg/rules"
)

func TestAClientThatMerelyMeetsALimitIsNotBanned(t *testing.T) {
	for _, onExcess := range []string{"refuse"} {
		for _, perSecond := range []int64{6, 12} {
			site, err := rules.Parse("rules", fmt.Appendf(nil, "routes: [{name: all, windows: {tiers: {window: 10s, max: 40}, on_excess: %s}}]", onExcess))
			if err != nil {
				t.Fatal(err)
			}
			sim, passed := newSimulation(site, nil), 0
			for n := range 600 * perSecond {
				e := accesslog.Entry{Has: accesslog.HasUserAgent | accesslog.HasStatus | accesslog.HasTook | accesslog.HasMillis, Record: record.Record{
					Time: 1_800_000_000_000 + n*1000/perSecond, Method: "GET", Weight: 1, Outcome: record.Outcome{Status: 200, Took: 10 * time.Millisecond},
					Facts: policy.Facts{Client: netip.MustParseAddr("203.0.113.7"), Path: fmt.Sprint("/items/", n), UserAgent: "sync/1.0"},
				}}
				if verdict, _ := sim.judge(&e); verdict == record.Pass {
					passed++
				}
			}
			if decisions, _ := sim.finish(); passed != 60*40 {
				t.Errorf("%s, %d a second: %d passed in ten minutes at 40 in 10 s, after %+v", onExcess, perSecond, passed, decisions)
			}
		}
	}
}
