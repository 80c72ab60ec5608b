package replay

import "github.com/seawall-project/seawall/pkg/record"

// recordQueue holds the records that are on their way to the center, the earliest
// due first and otherwise in the order pushed. It is a heap of its own because
// container/heap would allocate for every request.
type recordQueue struct {
	heap   []queued
	free   []*record.Record
	pushed int64
}

type queued struct {
	dueMs, order int64
	record       *record.Record
}

func (a *queued) before(b *queued) bool {
	return a.dueMs < b.dueMs || a.dueMs == b.dueMs && a.order < b.order
}

// push queues a copy of a record, and returns the copy.
func (q *recordQueue) push(dueMs int64, r *record.Record) *record.Record {
	item := queued{dueMs: dueMs, order: q.pushed}
	if last := len(q.free) - 1; last >= 0 {
		item.record, q.free = q.free[last], q.free[:last]
	} else {
		item.record = new(record.Record)
	}
	*item.record = *r
	q.pushed++
	at := len(q.heap)
	for q.heap = append(q.heap, item); at > 0 && item.before(&q.heap[(at-1)/2]); at = (at - 1) / 2 {
		q.heap[at] = q.heap[(at-1)/2]
	}
	q.heap[at] = item
	return item.record
}

func (q *recordQueue) next() (dueMs int64, ok bool) {
	if len(q.heap) == 0 {
		return 0, false
	}
	return q.heap[0].dueMs, true
}

// pop returns the next record, which lasts until the next push.
func (q *recordQueue) pop() *record.Record {
	first, last, size := q.heap[0].record, q.heap[len(q.heap)-1], len(q.heap)-1
	at := 0
	for child := 1; child < size; at, child = child, 2*child+1 {
		if child+1 < size && q.heap[child+1].before(&q.heap[child]) {
			child++
		}
		if !q.heap[child].before(&last) {
			break
		}
		q.heap[at] = q.heap[child]
	}
	q.heap[at] = last
	q.heap, q.free = q.heap[:size], append(q.free, first)
	return first
}
