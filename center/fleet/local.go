package fleet

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/seawall-project/seawall/pkg/httpapi"
	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/wire"
	pb "github.com/seawall-project/seawall/proto"
)

// Bounds on what is kept of edges' own decisions. The oldest go first.
const (
	maxLocalDecisions = 5000
	maxInOneReport    = 500
	maxDecisionBytes  = 8 << 10
)

// localDecisions is keyed by the policy's id, which rises with time, and the edge's name.
var localDecisions = wire.Table[pb.Policy, *pb.Policy]("center/local-decisions")

// LocalDecision is a policy that an edge made while it was alone. It never reaches another edge.
type LocalDecision struct {
	Edge string `json:"edge"`
	policy.Policy
}

// LocalDecisions is the reply of GET /v1/local-decisions, newest first.
type LocalDecisions struct {
	Decisions []LocalDecision `json:"decisions"`
}

func (f *Fleet) recordLocalDecisions(edge string, decided []*pb.Policy) {
	_, err := f.Store.Transact(func(tables wire.Tables) (entries []*pb.Entry, _ error) {
		for _, p := range decided[:min(len(decided), maxInOneReport)] {
			key := fmt.Sprintf("%016x/%s", p.GetId(), edge)
			if proto.Size(p) <= maxDecisionBytes && !proto.Equal(p, localDecisions.Get(tables, key)) {
				entries = append(entries, localDecisions.Put(key, p))
			}
		}
		if entries == nil {
			return nil, nil
		}
		f.Log.Info("an edge reports what it decided alone", "edge", edge, "decisions", len(entries))
		keys := slices.Sorted(maps.Keys(tables.With(entries)[string(localDecisions)]))
		for _, key := range keys[:max(0, len(keys)-maxLocalDecisions)] {
			entries = append(entries, localDecisions.Delete(key))
		}
		return entries, nil
	})
	if err != nil {
		f.Log.Warn("an edge's own decisions were not recorded", "edge", edge, "error", err)
	}
}

func (f *Fleet) listLocalDecisions(w http.ResponseWriter, r *http.Request) error {
	limit, err := httpapi.Count(r, "limit", 100, maxLocalDecisions)
	if err != nil {
		return err
	}
	list := []LocalDecision{}
	for key, row := range localDecisions.All(f.Store.View().Tables) {
		_, edge, _ := strings.Cut(key, "/")
		list = append(list, LocalDecision{edge, wire.ToPolicy(row)})
	}
	slices.Reverse(list)
	return httpapi.Reply(w, http.StatusOK, LocalDecisions{list[:min(len(list), limit)]})
}
