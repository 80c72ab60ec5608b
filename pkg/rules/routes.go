package rules

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/seawall-project/seawall/pkg/limit"
	"github.com/seawall-project/seawall/pkg/record"
	"github.com/seawall-project/seawall/pkg/route"
	"github.com/seawall-project/seawall/pkg/yamlconf"
)

// Who calls a route.
const (
	ClientsAny = "any"
	ClientsAPI = "api" // programs, which cannot solve a challenge and never get one
)

// Route is a part of the site with its own limits or upstream.
type Route struct {
	Name      string     `yaml:"name"`
	Match     Match      `yaml:"match"`
	Action    Action     `yaml:"action"`
	Clients   string     `yaml:"clients"`
	RateLimit *RateLimit `yaml:"rate_limit"`
	Windows   *Windows   `yaml:"windows"`
}

// Defaults sets what a route may leave out.
func (r *Route) Defaults() { r.Clients = ClientsAny }

// Check validates the route, and names its limits.
func (r *Route) Check(c *yamlconf.Checker) {
	c.Require(r.Name != "", "name", "is missing: give the route a name, such as `name: search`")
	c.Require(len(r.Name) <= record.MaxShortText, "name", "is longer than %d bytes: shorten it", record.MaxShortText)
	c.OneOf("clients", r.Clients, ClientsAny, ClientsAPI)
	if l := r.RateLimit; l != nil {
		l.Identity = xxhash.Sum64String(fmt.Sprint(r.Name, l.QPS, l.Burst, l.Key))
	}
	if w := r.Windows; w != nil {
		w.Identity = xxhash.Sum64String(fmt.Sprint(r.Name, w.Tiers, w.Key))
	}
}

// Match says which requests a route takes. What it leaves out matches anything.
type Match struct {
	Host   []string      `yaml:"host"`
	Path   route.Pattern `yaml:"path"`
	Method []string      `yaml:"method"`
}

// Check validates and normalises the hosts and methods.
func (m *Match) Check(c *yamlconf.Checker) {
	for i, host := range m.Host {
		m.Host[i] = route.NormaliseHost(host)
		c.Require(m.Host[i] != "" && !strings.ContainsAny(strings.TrimPrefix(host, "*."), "*/ "),
			fmt.Sprintf("host[%d]", i), "%q is not a host: write example.com or \"*.example.com\"", host)
	}
	for i, method := range m.Method {
		m.Method[i] = strings.ToUpper(method)
		c.Require(httpguts.ValidHeaderFieldName(method), fmt.Sprintf("method[%d]", i), "%q is not a method: write GET, or a list such as [GET, POST]", method)
	}
	// Origins answer HEAD by doing the work of a GET.
	if slices.Contains(m.Method, http.MethodGet) {
		m.Method = append(m.Method, http.MethodHead)
	}
}

func (m *Match) accepts(host, method string) bool {
	return (len(m.Method) == 0 || slices.Contains(m.Method, method)) &&
		(len(m.Host) == 0 || slices.ContainsFunc(m.Host, func(pattern string) bool { return route.MatchHost(pattern, host) }))
}

// Action says where a route's requests go.
type Action struct {
	Upstream string `yaml:"upstream"` // a name from the edge's node file; empty for its default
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
