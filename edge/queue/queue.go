// Package queue keeps an origin's backlog at the edge, where it can be served by priority.
package queue

import (
	"container/list"
	"sync"
	"time"

	"github.com/seawall-project/seawall/edge/breaker"
)

// forgetEvery bounds, to twice this, how long a request counts against a limit that was
// found and not set. Long polls and slow uploads thus cannot hold every place.
const forgetEvery = 5 * time.Second

// Queue bounds the requests that await one upstream's answer. It is safe for concurrent use.
type Queue struct {
	fixed int
	epoch time.Time

	mu       sync.Mutex
	limiter  limiter
	era      int64
	eraBegan time.Duration
	inFlight [2]int // by era
	waiting  [breaker.Classes]list.List
}

// Place is a request's right to be in flight.
type Place struct{ era int64 }

type waiter struct {
	admitted chan Place
	element  *list.Element
}

// New returns a queue that lets limit requests be in flight or, given zero, finds a limit itself.
func New(limit int) *Queue {
	return &Queue{fixed: limit, epoch: time.Now(), limiter: limiter{limit: firstLimit}}
}

// Enter takes a place if one is free.
func (q *Queue) Enter() (Place, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.hasRoom() {
		return Place{}, false
	}
	return q.take(), true
}

// Await waits for a place behind fewer than length others of its class. Without evidence
// of congestion nothing is refused: the request goes ahead when its patience ends.
func (q *Queue) Await(class breaker.Class, length int, patience time.Duration) (Place, bool) {
	q.mu.Lock()
	q.limiter.waited = time.Since(q.epoch)
	line := &q.waiting[class]
	if q.hasRoom() || line.Len() >= length {
		defer q.mu.Unlock()
		return q.lastChance()
	}
	w := &waiter{admitted: make(chan Place, 1)}
	w.element = line.PushBack(w)
	patience += q.limiter.timeToTell()
	q.mu.Unlock()

	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case place := <-w.admitted:
		return place, true
	case <-timer.C:
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(w.admitted) > 0 {
		return <-w.admitted, true
	}
	line.Remove(w.element)
	return q.lastChance()
}

func (q *Queue) lastChance() (Place, bool) {
	if !q.hasRoom() {
		if q.fixed > 0 || q.limiter.congested {
			return Place{}, false
		}
		q.limiter.limit += 2
	}
	place := q.take()
	q.admit()
	return place, true
}

// Leave gives a place up. Took is how long a good answer took, or zero if the request says nothing of the origin's speed.
func (q *Queue) Leave(place Place, took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if took > 0 && q.fixed == 0 {
		q.limiter.observe(took, q.count(), time.Since(q.epoch))
	}
	if place.era >= q.era-1 {
		q.inFlight[place.era%2]--
	}
	q.admit()
}

// Tick makes the changes that need only time.
func (q *Queue) Tick() {
	if q.fixed > 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Since(q.epoch)
	if q.limiter.settle(now); now-q.eraBegan >= forgetEvery {
		q.era, q.eraBegan = q.era+1, now
		q.inFlight[q.era%2] = 0
	}
	q.admit()
}

// Load returns the limit, and how many requests wait.
func (q *Queue) Load() (limit, waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for class := range q.waiting {
		waiting += q.waiting[class].Len()
	}
	return q.limit(), waiting
}

func (q *Queue) limit() int {
	if q.fixed > 0 {
		return q.fixed
	}
	return int(q.limiter.limit)
}

func (q *Queue) count() int    { return q.inFlight[0] + q.inFlight[1] }
func (q *Queue) hasRoom() bool { return q.count() < q.limit() }

func (q *Queue) take() Place {
	q.inFlight[q.era%2]++
	return Place{q.era}
}

// admit fills free places, highest class first. Under congestion most anonymous requests
// will be shed anyway, so the newest goes first, and those who are served do not also wait.
func (q *Queue) admit() {
	for class := breaker.Classes - 1; class >= 0; class-- {
		for line := &q.waiting[class]; line.Len() > 0 && q.hasRoom(); {
			next := line.Front()
			if class == int(breaker.Anonymous) && q.limiter.congested {
				next = line.Back()
			}
			line.Remove(next).(*waiter).admitted <- q.take() //nolint:forcetypeassert // The lines hold nothing else.
		}
	}
}
