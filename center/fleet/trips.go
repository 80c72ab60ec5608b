package fleet

import (
	"github.com/seawall-project/seawall/pkg/wire"
	pb "github.com/seawall-project/seawall/proto"
)

// Trips yields each open breaker that a connected edge reports, with the edge's region.
func (f *Fleet) Trips(yield func(region string, trip *pb.Trip) bool) {
	for _, e := range f.connected() {
		trips := e.status.Load().GetTrips()
		for _, trip := range trips[:min(len(trips), wire.MaxTrips)] {
			if !yield(e.hello.GetRegion(), trip) {
				return
			}
		}
	}
}
