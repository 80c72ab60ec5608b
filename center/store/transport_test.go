package store

import (
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// agree runs a peer that grants every call, until stop.
func agree(t *testing.T, at *port) (stop func()) {
	user := at.use()
	peer := raft.NewNetworkTransport(user, 1, time.Minute, io.Discard)
	go func() {
		for {
			select {
			case <-user.life.Done():
				return
			case call := <-peer.Consumer():
				if _, isVote := call.Command.(*raft.RequestPreVoteRequest); isVote {
					call.Respond(&raft.RequestPreVoteResponse{Granted: true}, nil)
				} else {
					call.Respond(&raft.AppendEntriesResponse{Success: true}, nil)
				}
			}
		}
	}()
	stop = func() { peer.Close() }
	t.Cleanup(stop)
	return stop
}

func newTransport(t *testing.T, replicatesTo func(raft.ServerID, uint64) bool) *transport {
	inner := raft.NewNetworkTransport(newPort(t).use(), pooledConnections, time.Minute, io.Discard)
	t.Cleanup(func() { inner.Close() })
	return &transport{NetworkTransport: inner, replicatesTo: replicatesTo, answered: map[raft.ServerID]answer{}}
}

func TestVoteReachesACenterThatRestarted(t *testing.T) {
	ours, at := newTransport(t, nil), newPort(t)
	for life := range 2 {
		stop := agree(t, at)
		var response raft.RequestPreVoteResponse
		if err := ours.RequestPreVote("peer", raft.ServerAddress(at.Addr().String()), &raft.RequestPreVoteRequest{}, &response); err != nil || !response.Granted {
			t.Fatalf("after %d restarts: %+v, %v", life, response, err)
		}
		stop()
		time.Sleep(50 * time.Millisecond) // its connections close
	}
}

func TestOutageCountsAsOneFailure(t *testing.T) {
	var deposed atomic.Bool
	ours, at := newTransport(t, func(raft.ServerID, uint64) bool { return !deposed.Load() }), newPort(t)
	send := func(previous uint64) error {
		request := &raft.AppendEntriesRequest{Term: 1, PrevLogEntry: previous}
		return ours.AppendEntries("peer", raft.ServerAddress(at.Addr().String()), request, &raft.AppendEntriesResponse{})
	}
	failures := make(chan error, 1)
	go func() { failures <- send(7) }()
	if send(0) == nil {
		t.Fatal("a dead peer answered a heartbeat")
	}
	if time.Sleep(200 * time.Millisecond); len(failures) > 0 {
		t.Fatal("Raft was told of a failure, and would back off, while the peer was still dead")
	}
	agree(t, at)
	eventually(t, "the call ends once the peer answers heartbeats", func() bool { return send(0) == nil && len(failures) > 0 })

	at = newPort(t)
	if deposed.Store(true); send(7) == nil {
		t.Error("a dead peer took entries")
	}
}
