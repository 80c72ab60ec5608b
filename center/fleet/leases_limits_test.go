package fleet

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/seawall-project/seawall/proto"
)

func TestAKeyIsLeasedOnlyWhereEdgesCompeteForIt(t *testing.T) {
	const alone, within, over, quota = 1, 2, 3, 4
	of := func(key uint64, perSecond float64) *pb.Demand {
		return &pb.Demand{Policy: key, PerSecond: perSecond, Limit: 10}
	}
	leases := map[string]map[uint64]float64{"a": {}, "b": {}, "c": {}}
	leaseLimits(leases, map[string][]*pb.Demand{
		"a": {of(alone, 50), of(within, 1), of(over, 30), {Policy: quota, PerSecond: 5}},
		"b": {of(within, 3), of(over, 10), {Policy: quota, PerSecond: 5}},
		"c": {of(over, math.NaN()), of(within, -1)},
	})
	want := map[string]map[uint64]float64{"a": {within: 7, over: 7.5}, "b": {within: 9, over: 2.5}, "c": {}}
	if diff := cmp.Diff(want, leases); diff != "" {
		t.Error(diff)
	}
}
