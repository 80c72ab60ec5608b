package queue

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall-project/seawall/edge/breaker"
	"github.com/seawall-project/seawall/pkg/table"
)

func TestTheHighestClassGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, order := New(1), make(chan breaker.Class, breaker.Classes)
		first, _ := q.Enter()
		for class := range breaker.Class(breaker.Classes) {
			go func() {
				place, _ := q.Await(class, 1, time.Second)
				order <- class
				q.Leave(place, 0)
			}()
		}
		synctest.Wait()
		if _, ok := q.Await(breaker.Key, 1, time.Second); ok {
			t.Error("a full queue took another")
		}
		q.Leave(first, 0)
		if got := [...]breaker.Class{<-order, <-order, <-order}; got != [...]breaker.Class{breaker.Key, breaker.Static, breaker.Anonymous} {
			t.Errorf("served in the order %v", got)
		}
	})
}

// drive offers requests at a rate, every fiftieth of them Key, and counts by class those that are served in time.
func drive(q *Queue, rate, seconds int, within time.Duration, work func(n int)) (served *[breaker.Classes]atomic.Int64) {
	served = new([breaker.Classes]atomic.Int64)
	var running sync.WaitGroup
	for n := range rate * seconds {
		time.Sleep(time.Second / time.Duration(rate))
		q.Tick()
		class, patience, came := breaker.Anonymous, time.Second, time.Now()
		if n%50 == 0 {
			class, patience = breaker.Key, 10*time.Second
		}
		running.Go(func() {
			if place, ok := q.Await(class, 4096, patience); ok {
				began := time.Now()
				work(n)
				if q.Leave(place, time.Since(began)); time.Since(came) < within {
					served[class].Add(1)
				}
			}
		})
	}
	running.Wait()
	return served
}

func TestOverloadKeepsTheWorkersFedAndTheKeyClassServed(t *testing.T) {
	for _, takes := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			const seconds = 20
			q, workers, capacity := New(0), make(chan struct{}, 20), int(20*time.Second/takes)
			work := func(int) {
				workers <- struct{}{}
				time.Sleep(takes)
				<-workers
			}
			drive(q, capacity/2, 3, 5*time.Second, work)
			served := drive(q, 10*capacity, seconds, 5*time.Second, work)
			key, all := int(served[breaker.Key].Load()), int(served[breaker.Key].Load()+served[breaker.Anonymous].Load())
			if key*100 < 99*capacity*seconds/5 || all*100 < 90*capacity*seconds {
				t.Errorf("at %v: served %d of %d key requests, and %d of a possible %d", takes, key, capacity*seconds/5, all, capacity*seconds)
			}
		})
	}
}

func TestAPauseOrSlowerWorkDoesNotLiftTheLimit(t *testing.T) {
	for name, takes := range map[string]func(n int) time.Duration{
		"a pause": func(n int) time.Duration {
			return time.Duration(200+1500*max(0, 1-max(n-8000, 8000-n)/100)) * time.Millisecond
		},
		"slower work": func(n int) time.Duration { return time.Duration(200+400*min(n/8000, 1)) * time.Millisecond },
	} {
		synctest.Test(t, func(t *testing.T) {
			q, workers := New(0), make(chan struct{}, 20)
			served := drive(q, 1000, 25, 5*time.Second, func(n int) {
				workers <- struct{}{}
				time.Sleep(takes(n))
				<-workers
			})
			if key := served[breaker.Key].Load(); key < 495 {
				t.Errorf("%s: served %d of 500 key requests", name, key)
			}
		})
	}
}

func TestASlowOriginWithRoomLosesNothing(t *testing.T) {
	for name, takes := range map[string]func(n int) time.Duration{
		"slow":          func(int) time.Duration { return 2 * time.Second },
		"suddenly slow": func(n int) time.Duration { return 10*time.Millisecond + time.Duration(min(n/1500, 1))*2*time.Second },
		"random":        func(n int) time.Duration { return time.Duration(table.Mix(1, uint64(n))%2000) * time.Millisecond },
		"mixed":         func(n int) time.Duration { return time.Duration(1+n*7919%3000) * time.Millisecond },
	} {
		synctest.Test(t, func(t *testing.T) {
			served := drive(New(0), 300, 20, time.Minute, func(n int) { time.Sleep(takes(n)) })
			if all := served[breaker.Key].Load() + served[breaker.Anonymous].Load(); all != 6000 {
				t.Errorf("%s: served %d of 6000", name, all)
			}
		})
	}
}
