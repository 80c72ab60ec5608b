package report

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/seawall-project/seawall/pkg/table"
)

// Destination is a shard: a center, or the edge's own detector. It must be comparable.
type Destination interface {
	Name() string
	// Send delivers one batch, and does not keep it.
	Send(batch []byte) error
}

type routing struct {
	destinations []Destination
	hashes       []uint64
}

func newRouting(destinations []Destination) *routing {
	r := &routing{destinations: slices.Clone(destinations)}
	for _, d := range destinations {
		r.hashes = append(r.hashes, xxhash.Sum64String(d.Name()))
	}
	return r
}

func (r *routing) leadsTo(destinations []Destination) bool {
	return slices.Equal(r.destinations, destinations)
}

// shardOf picks by rendezvous hash of the client's /24 or /48, so that every edge
// agrees and only a dead center's clients move. It is part of the wire protocol.
// It returns -1 when there is no destination.
func (r *routing) shardOf(client netip.Addr) int {
	addr := client.As16()
	subnet := binary.BigEndian.Uint64(addr[:8]) >> 16
	if client.Is4() {
		subnet = binary.BigEndian.Uint64(addr[8:]) >> 8
	}
	best, bestScore := -1, uint64(0)
	for shard, hash := range r.hashes {
		if score := table.Mix(hash, subnet); score >= bestScore {
			best, bestScore = shard, score
		}
	}
	return best
}
