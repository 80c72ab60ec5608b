package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/seawall-project/seawall/pkg/clientip"
	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/yamlconf"
)

// Ladder is the steps that a flood climbs.
type Ladder struct {
	Steps      []policy.Action `yaml:"steps"`       // of a single client; a cohort always starts with a challenge
	ClimbAfter time.Duration   `yaml:"climb_after"` // how long a flood must go on through a step
	QuotaRate  float64         `yaml:"quota_rate"`  // requests a second over all edges
	RationRate float64         `yaml:"ration_rate"` // the same, for a greedy client while the origin is strained

	// How long each step outlasts the flood.
	ChallengeFor time.Duration `yaml:"challenge_for"`
	QuotaFor     time.Duration `yaml:"quota_for"`
	BlockFor     time.Duration `yaml:"block_for"`

	RememberFor time.Duration `yaml:"remember_for"` // offenders, and tools on the watchlist
	PardonFor   time.Duration `yaml:"pardon_for"`   // a subject whose policy an operator lifted
}

// Defaults sets the whole ladder.
func (l *Ladder) Defaults() {
	*l = Ladder{
		Steps:      []policy.Action{policy.Challenge, policy.Quota, policy.Block},
		ClimbAfter: 8 * time.Second, QuotaRate: 5, RationRate: 0.1,
		ChallengeFor: 5 * time.Minute, QuotaFor: 5 * time.Minute, BlockFor: 10 * time.Minute,
		RememberFor: 24 * time.Hour, PardonFor: time.Hour,
	}
}

// Check validates the ladder.
func (l *Ladder) Check(c *yamlconf.Checker) {
	rising := len(l.Steps) > 0 && l.Steps[0] >= policy.Challenge && slices.IsSorted(l.Steps) &&
		len(slices.Compact(slices.Clone(l.Steps))) == len(l.Steps)
	c.Require(rising, "steps", "must be some of challenge, quota and block, in that order")
	c.Require(l.QuotaRate > 0, "quota_rate", "must be the requests a second to admit, above 0")
	c.Require(l.RationRate > 0, "ration_rate", "must be the requests a second to admit, above 0")
	c.Require(l.ClimbAfter >= time.Second, "climb_after", "must be 1s or more")
	spans := []time.Duration{l.ChallengeFor, l.QuotaFor, l.BlockFor, l.RememberFor, l.PardonFor}
	for i, key := range []string{"challenge_for", "quota_for", "block_for", "remember_for", "pardon_for"} {
		c.Require(spans[i] >= 5*time.Second && spans[i] <= 90*24*time.Hour, key, "must be from 5s to 90d")
	}
}

// Lasts returns how long a step outlasts the flood.
func (l *Ladder) Lasts(step policy.Action) time.Duration {
	switch step {
	case policy.Block:
		return l.BlockFor
	case policy.Quota:
		return l.QuotaFor
	default:
		return l.ChallengeFor
	}
}

// Thresholds say what is unusual. Their unit is the cost of one ordinary request.
type Thresholds struct {
	Client      float64       `yaml:"client"`       // of one client over all edges, in 30 s
	SurgeFactor float64       `yaml:"surge_factor"` // times a cohort's own baseline
	SurgeFloor  float64       `yaml:"surge_floor"`  // a second, on top of that
	WarmUp      time.Duration `yaml:"warm_up"`      // until then, cohorts are judged only under strain
	Patience    time.Duration `yaml:"patience"`     // after which an unsolved challenge has failed
}

// Defaults need no tuning.
func (t *Thresholds) Defaults() {
	*t = Thresholds{Client: 300, SurgeFactor: 4, SurgeFloor: 10, WarmUp: 2 * time.Minute, Patience: 3 * time.Second}
}

// Check validates the thresholds.
func (t *Thresholds) Check(c *yamlconf.Checker) {
	c.Require(t.Client >= 10, "client", "would catch one page load: allow 10 or more requests in 30 s")
	c.Require(t.SurgeFactor >= 1.5, "surge_factor", "would catch everyday swings: use 1.5 or more")
	c.Require(t.SurgeFloor >= 1, "surge_floor", "must be 1 request a second or more")
	c.Require(t.WarmUp >= 0, "warm_up", "must not be negative")
	c.Require(t.Patience >= time.Second && t.Patience <= time.Minute, "patience", "must be from 1s to 1m")
}

// Shared is the addresses known to have many people behind them, such as a carrier's NAT.
type Shared struct {
	Ranges clientip.Ranges `yaml:"ranges"`
	Scale  float64         `yaml:"scale"` // multiplies a client's thresholds
}

// Defaults sets the scale.
func (s *Shared) Defaults() { s.Scale = 10 }

// Check validates the scale.
func (s *Shared) Check(c *yamlconf.Checker) { checkScale(c, s.Scale) }

func checkScale(c *yamlconf.Checker, scale float64) {
	c.Require(scale >= 1 && scale <= maxScale, "scale", "%s", scaleProblem)
}

// Bounds on an event, so that a slip of the hand cannot blind the detector for good.
const (
	maxScale       = 1000
	scaleProblem   = "multiplies the thresholds: use 1 to 1000"
	maxEventName   = 100
	maxEventLength = 31 * 24 * time.Hour
)

// Event is a time of expected crowds. It scales the thresholds and pauses learning.
type Event struct {
	Name  string    `yaml:"name"  json:"name"`
	From  time.Time `yaml:"from"  json:"from"`
	Until time.Time `yaml:"until" json:"until"`
	Scale float64   `yaml:"scale" json:"scale"`
}

// Defaults sets the scale.
func (e *Event) Defaults() { e.Scale = 5 }

// Check validates the event.
func (e *Event) Check(c *yamlconf.Checker) {
	key, problem := e.Problem()
	c.Require(problem == "", key, "%s", problem)
}

// Problem returns the first key that is wrong and how to mend it, or nothing.
func (e *Event) Problem() (key, problem string) {
	switch {
	case e.Name == "" || len(e.Name) > maxEventName:
		return "name", fmt.Sprintf("must say what the event is, in 1 to %d bytes", maxEventName)
	case e.Scale < 1 || e.Scale > maxScale:
		return "scale", scaleProblem
	case !e.Until.After(e.From) || e.Until.Sub(e.From) > maxEventLength:
		return "until", "must come after from, by 31 days at most: write both like 2030-11-29T08:00:00Z"
	default:
		return "", ""
	}
}

// During reports whether the event is on.
func (e *Event) During(now time.Time) bool { return !now.Before(e.From) && now.Before(e.Until) }

// Local is how an edge judges by itself while it has no center.
type Local struct {
	Scale   float64       `yaml:"scale"` // multiplies the thresholds
	MaxStep policy.Action `yaml:"max_step"`
}

// Defaults are no stricter than the fleet's.
func (l *Local) Defaults() { l.Scale, l.MaxStep = 1, policy.Block }

// Check validates the section.
func (l *Local) Check(c *yamlconf.Checker) {
	checkScale(c, l.Scale)
	checkStep(c, l.MaxStep)
}
