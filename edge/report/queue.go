package report

import (
	"sync"
	"sync/atomic"
)

const maxQueued = 4096

type batch struct {
	to      Destination
	bytes   []byte
	records int
}

// queue carries full batches from the lanes to the one goroutine that sends them, and reuses their memory.
type queue struct {
	mu             sync.Mutex
	waiting, spare []batch
	length         atomic.Int32 // waiting or being sent
}

func (q *queue) push(to Destination, bytes []byte, records int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.length.Load() >= maxQueued {
		return false
	}
	q.length.Add(1)
	if n := len(q.waiting); n < cap(q.waiting) {
		q.waiting = q.waiting[:n+1]
	} else {
		q.waiting = append(q.waiting, batch{})
	}
	b := &q.waiting[len(q.waiting)-1]
	*b = batch{to, append(b.bytes[:0], bytes...), records}
	return true
}

func (q *queue) drain(send func(*batch)) {
	q.mu.Lock()
	q.waiting, q.spare = q.spare[:0], q.waiting
	q.mu.Unlock()
	for i := range q.spare {
		send(&q.spare[i])
		q.spare[i].to = nil
		q.length.Add(-1)
	}
}
