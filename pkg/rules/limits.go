package rules

import (
	"fmt"
	"net/http"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/seawall-project/seawall/pkg/limit"
	"github.com/seawall-project/seawall/pkg/yamlconf"
)

// Limits is a route's limits.
type Limits struct {
	RateLimit *RateLimit `yaml:"rate_limit"`
	Windows   *Windows   `yaml:"windows"`
}

func (ls *Limits) identify(route string) {
	if l := ls.RateLimit; l != nil {
		l.Identity = xxhash.Sum64String(fmt.Sprint(route, l.QPS, l.Burst, l.Key))
	}
	if w := ls.Windows; w != nil {
		w.Identity = xxhash.Sum64String(fmt.Sprint(route, w.Tiers, w.Key))
	}
}

// Limit is what both kinds of limit have.
type Limit struct {
	Key    []KeyPart `yaml:"key"`
	Status int       `yaml:"status"`
	// Identity is the same for as long as the limit is, so that its counters outlive a reload.
	Identity uint64 `yaml:"-"`
}

// Defaults limits each client address, and refuses with 429.
func (l *Limit) Defaults() { l.Key, l.Status = []KeyPart{{By: ByClientIP}}, http.StatusTooManyRequests }

func (l *Limit) check(c *yamlconf.Checker) {
	c.Require(l.Status >= 400 && l.Status <= 599, "status", "%d is not a refusal: use a status from 400 to 599, such as 429", l.Status)
	c.Require(len(l.Key) > 0 && len(l.Key) <= 8, "key", "needs 1 to 8 parts, such as {by: client_ip}")
}

// What a limit can count by.
const (
	ByClientIP = "client_ip"
	ByHeader   = "header" // a request without the header is counted by its address
	ByRoute    = "route"
)

// KeyPart is one part of what a limit counts by.
type KeyPart struct {
	By   string `yaml:"by"`
	Name string `yaml:"name"`
}

// Check validates the part.
func (k *KeyPart) Check(c *yamlconf.Checker) {
	c.OneOf("by", k.By, ByClientIP, ByHeader, ByRoute)
	if k.By == ByHeader {
		c.Require(httpguts.ValidHeaderFieldName(k.Name), "name", "must name the header, as in {by: header, name: X-Api-Key}")
	} else if k.By == ByClientIP || k.By == ByRoute {
		c.Require(k.Name == "", "name", "means nothing with `by: %s`: remove it", k.By)
	}
}

// RateLimit is a steady rate with a burst.
type RateLimit struct {
	QPS   float64 `yaml:"qps"`
	Burst int     `yaml:"burst"` // how many may arrive at once; a second's worth by default
	Limit `yaml:",inline"`

	Rate limit.Rate `yaml:"-"`
}

// Check validates the limit and works out its Rate.
func (l *RateLimit) Check(c *yamlconf.Checker) {
	l.check(c)
	c.Require(l.QPS > 0 && l.QPS <= 1e9, "qps", "must be the requests a second to admit, above 0 and up to 1000000000")
	c.Require(l.Burst >= 0, "burst", "is negative: write how many requests may arrive at once")
	burst := float64(l.Burst)
	if burst == 0 {
		burst = l.QPS
	}
	l.Rate = limit.NewRate(l.QPS, burst)
}

// Bounds on sliding windows, which remember each request that they admit.
const (
	maxTiers   = 8
	maxTierMax = 100_000
)

// Windows is sliding windows in tiers, all of which must have room.
type Windows struct {
	Tiers []limit.Tier `yaml:"tiers"`
	Limit `yaml:",inline"`
}

// Check validates the tiers.
func (w *Windows) Check(c *yamlconf.Checker) {
	w.check(c)
	c.Require(len(w.Tiers) > 0 && len(w.Tiers) <= maxTiers, "tiers", "needs 1 to %d tiers, such as [{window: 10s, max: 40}]", maxTiers)
	for i, tier := range w.Tiers {
		key := fmt.Sprintf("tiers[%d].", i)
		c.Require(tier.Window >= time.Millisecond && tier.Window <= 24*time.Hour, key+"window", "must be from 1ms to 24h, such as 10s")
		c.Require(tier.Max >= 1 && tier.Max <= maxTierMax, key+"max", "must be from 1 to %d: use rate_limit for more", maxTierMax)
	}
}
