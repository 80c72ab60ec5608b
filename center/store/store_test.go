package store

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/seawall-project/seawall/pkg/wire"
	pb "github.com/seawall-project/seawall/proto"
)

func (c cluster) awaitAgreement(want twin) {
	c[0].t.Helper()
	eventually(c[0].t, "every center holds what was committed", func() bool {
		return !slices.ContainsFunc(c, func(m *member) bool {
			return !proto.Equal(m.View().Version, c[0].View().Version) || !want.equal(twinOf(m.View(), false))
		})
	})
}

func TestClusterAgreesWithItsTwinThroughFailovers(t *testing.T) {
	t.Parallel()
	c, want := newCluster(t, 200*time.Millisecond, true, true), newTwin()
	var down *member
	for step := range 60 {
		// A change whose outcome is unknown is committed again, which must do no harm.
		change := anyChange.Example(step)
		leader := c.commit(change)
		switch want.apply(change); step % 20 {
		case 5:
			down = leader
			down.stop()
		case 10:
			if err := leader.raft.Snapshot().Error(); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
				must(t, err)
			}
		case 15:
			down.start()
		}
	}
	c.awaitAgreement(want)
	for _, m := range c {
		m.stop()
	}
	for _, m := range c {
		m.start()
	}
	c.awaitAgreement(want)
}

func TestLargeChangeIsSplitAndWhole(t *testing.T) {
	t.Parallel()
	m, change := newFounder(t).lead(), &pb.Change{}
	for id := range uint64(20_000) {
		change.Put = append(change.Put, block(1+id))
	}
	before := m.View().Version
	applied, err := m.Commit(change)
	must(t, err)
	updates, _ := m.Since(before)
	if len(updates) < 2 || applied.Version != before.GetIndex()+uint64(len(updates)) {
		t.Errorf("%d updates led from %v to %d", len(updates), before, applied.Version)
	}
	newTwin(change).require(t, "the view", twinOf(m.View(), false))
}

func TestTransactionsSeeEachOther(t *testing.T) {
	t.Parallel()
	m := newFounder(t).lead()
	var running sync.WaitGroup
	for range 20 {
		running.Go(func() {
			_, err := m.Transact(func(tables wire.Tables) ([]*pb.Entry, error) {
				count, _ := strconv.Atoi(string(tables["center/count"]["n"]))
				return []*pb.Entry{{Table: "center/count", Key: "n", Value: []byte(strconv.Itoa(count + 1))}}, nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	if count := string(m.View().Tables["center/count"]["n"]); count != "20" {
		t.Errorf("20 increments made %s", count)
	}
}

func TestCenterWithoutAVoteIsNoQuorum(t *testing.T) {
	t.Parallel()
	// The timeout is how long the leader then goes on believing that it leads.
	c := newCluster(t, time.Second, true, false)
	leader := c.onLeader((*Store).ConfirmLeading)
	c[1-slices.Index(c, leader)].stop()
	time.Sleep(50 * time.Millisecond) // its connections close
	proposal := leader.Propose(put(block(1)))
	if err := leader.ConfirmLeading(); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a read was confirmed by one voter of two: %v", err)
	}
	if _, err := proposal.Wait(); !errors.Is(err, ErrUnknown) && !errors.Is(err, ErrNotLeader) {
		t.Errorf("a change stored by one voter of two: %v", err)
	}
	if _, err := c[2].Commit(put(block(2))); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a change through a follower: %v", err)
	}
	if leader.View().Len()+c[2].View().Len() != 0 {
		t.Error("a change that was not committed can be seen")
	}
}

func TestRestartedCenterKnowsItsCallersAndTheFleetsTimeWithoutAQuorum(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 200*time.Millisecond, true)
	c.commit(&pb.Change{Entries: []*pb.Entry{wire.Tokens.Put("hash", &pb.OperatorToken{Name: "new"})}})
	m := c[0]
	eventually(t, "the callers and the offset are saved", func() bool {
		m.Clock.SetOffset(-time.Hour)
		offset, _ := m.disk.GetUint64([]byte(clockKey))
		return offset != 0 && wire.Tokens.Has(loadCallers(m.options.Dir).loaded, "hash")
	})
	c[1].stop()
	m.stop()
	m.start()
	if wire.Tokens.Has(m.View().Tables, "hash") || !wire.Tokens.Has(m.Callers(), "hash") {
		t.Errorf("the view has %v, and the callers are %v", m.View().Tables, m.Callers())
	}
	if offset := m.Clock.Offset(); (offset + time.Hour).Abs() > time.Minute {
		t.Errorf("the clock's offset came back as %s", offset)
	}
}
