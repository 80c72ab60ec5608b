package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/seawall-project/seawall/pkg/record"
	"github.com/seawall-project/seawall/pkg/rules"
)

const (
	attackerAddress = "203.0.113.7"
	// The attacker sends each edge perEdge requests in the detector's window.
	perEdge = 200
	window  = 30 * time.Second
)

// threshold is how many requests in the window make a flood.
var threshold = int(rules.Default().Detect.Thresholds.Client)

// A shot is one of the attacker's requests.
type shot struct {
	at      time.Time
	edge    int
	verdict record.Verdict
}

// attacker sends to the edges in turn, and remembers what each request got.
type attacker struct {
	browser
	edges []string
	shots []shot
}

func (a *attacker) interval() time.Duration { return window / time.Duration(perEdge*len(a.edges)) }

func (a *attacker) fire(ctx context.Context) (record.Verdict, error) {
	edge := len(a.shots) % len(a.edges)
	verdict, err := a.get(ctx, a.edges[edge], fmt.Sprintf("/search?q=%d", len(a.shots)))
	if err == nil {
		a.shots = append(a.shots, shot{time.Now(), edge, verdict})
	}
	return verdict, err
}

// inWindow returns how many requests each edge has had from the attacker in the last window.
func (a *attacker) inWindow() []int {
	counts := make([]int, len(a.edges))
	for _, s := range a.shots {
		if time.Since(s.at) < window {
			counts[s.edge]++
		}
	}
	return counts
}

// justGot reports whether the last n requests all got a verdict.
func (a *attacker) justGot(verdict record.Verdict, n int) bool {
	for _, s := range a.shots[max(len(a.shots)-n, 0):] {
		if s.verdict != verdict {
			return false
		}
	}
	return len(a.shots) >= n
}
