package state

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/wire"
	pb "github.com/seawall-project/seawall/proto"
)

const (
	// MaxLocal bounds the policies that an edge holds of its own.
	MaxLocal = 1_200_000
	// MaxLifts bounds the fleet's policies that are lifted on one edge.
	MaxLifts = 10_000
)

// Errors of changes to an edge's own state.
var (
	ErrFull     = errors.New("the edge is full")
	ErrNoPolicy = errors.New("the edge holds no such policy")
)

// lift holds a fleet policy out of the index for a while.
type lift struct {
	until  time.Time
	policy policy.Policy
}

// NextLocalID returns an id for a policy of this edge's own.
func (s *Store) NextLocalID() policy.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextLocalID()
}

func (s *Store) nextLocalID() policy.ID {
	s.lastLocalID = max(s.lastLocalID+1, policy.LocalBit|policy.ID(s.Now().UnixMicro()))
	return s.lastLocalID
}

// ChangeLocal removes and then puts policies of this edge's own, all or none. It gives an
// id to each that has none. The caller checks them against Settings().Protected.
func (s *Store) ChangeLocal(put []policy.Policy, remove []policy.ID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := 0
	for i := range put {
		if put[i].ID == 0 {
			put[i].ID = s.nextLocalID()
		}
		if !put[i].ID.IsLocal() {
			return fmt.Errorf("policy %s is the fleet's, not this edge's", put[i].ID)
		}
		if _, held := s.locals[put[i].ID]; !held {
			added++
		}
	}
	remove = slices.DeleteFunc(slices.Clone(remove), func(id policy.ID) bool {
		_, held := s.locals[id]
		return !held
	})
	if len(s.locals)+added-len(remove) > MaxLocal {
		return fmt.Errorf("%w: it holds at most %d policies of its own", ErrFull, MaxLocal)
	}
	for ids := range slices.Chunk(remove, framePolicies) {
		s.commit(&pb.EdgeFrame{Change: &pb.Change{Remove: wire.FromIDs(ids)}})
	}
	for policies := range slices.Chunk(put, framePolicies) {
		s.commit(&pb.EdgeFrame{Change: &pb.Change{Put: wire.FromPolicies(policies)}})
	}
	return nil
}

// Locals returns up to most of the edge's own live policies that keep accepts, oldest first.
func (s *Store) Locals(most int, keep func(*policy.Policy) bool) (found []policy.Policy) {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.locals))
	s.mu.Unlock()
	slices.Sort(ids)
	now := s.Now()
	for _, id := range ids {
		if len(found) == most {
			break
		}
		if p, ok := s.Policies().Get(id); ok && p.LiveAt(now) && keep(&p) {
			found = append(found, p)
		}
	}
	return found
}

// Lift stops a policy on this edge, and returns it. One of the edge's own is
// removed; one of the fleet's is back at that time, unless the fleet has ended it.
func (s *Store) Lift(id policy.ID, until time.Time) (policy.Policy, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, found := s.Policies().Get(id)
	held, lifted := s.lifts[id]
	switch {
	case lifted:
		p = held.policy
	case !found:
		return p, ErrNoPolicy
	case id.IsLocal():
		s.commit(&pb.EdgeFrame{Change: &pb.Change{Remove: []uint64{uint64(id)}}})
		return p, nil
	case len(s.lifts) >= MaxLifts:
		return p, fmt.Errorf("%w: it lifts at most %d policies; turn the bypass on instead", ErrFull, MaxLifts)
	}
	// The frame carries the policy, which a snapshot that is being written may now miss.
	s.commit(&pb.EdgeFrame{Change: &pb.Change{Put: []*pb.Policy{wire.FromPolicy(&p)}}, Lifts: map[uint64]int64{uint64(id): until.UnixNano()}})
	return p, nil
}

// applyLifts starts and ends lifts, and keeps changes to lifted policies out of the index. A zero time ends one.
func (s *Store) applyLifts(lifts map[uint64]int64, put []policy.Policy, remove []policy.ID) ([]policy.Policy, []policy.ID) {
	for number, until := range lifts {
		id := policy.ID(number)
		held, lifted := s.lifts[id]
		if at := slices.IndexFunc(put, func(p policy.Policy) bool { return p.ID == id }); at >= 0 {
			held.policy = put[at]
		} else if p, found := s.Policies().Get(id); found {
			held.policy = p
		} else if !lifted {
			continue
		}
		if until == 0 {
			delete(s.lifts, id)
			put = append(put, held.policy)
		} else {
			s.lifts[id], remove = lift{wire.Time(until), held.policy}, append(remove, id)
		}
	}
	return slices.DeleteFunc(put, func(p policy.Policy) bool {
		held, lifted := s.lifts[p.ID]
		if lifted {
			s.lifts[p.ID] = lift{held.until, p}
		}
		return lifted
	}), remove
}

// SetBypass turns the edge's own off switch, which needs no center.
func (s *Store) SetBypass(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commit(&pb.EdgeFrame{Bypass: &on})
}

// sweep removes the edge's own expired policies, and ends lifts.
func (s *Store) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Maps are walked from a random place, so a large one is swept a part at a time.
	const mostSeen = 50_000
	now, seen, expired, ended := s.Now(), 0, []uint64{}, map[uint64]int64{}
	for id, expires := range s.locals {
		if seen++; seen > mostSeen {
			break
		}
		if !expires.IsZero() && !now.Before(expires) {
			expired = append(expired, uint64(id))
		}
	}
	for id, held := range s.lifts {
		if !now.Before(held.until) {
			ended[uint64(id)] = 0
		}
	}
	if len(expired)+len(ended) > 0 {
		s.commit(&pb.EdgeFrame{Change: &pb.Change{Remove: expired}, Lifts: ended})
	}
}
