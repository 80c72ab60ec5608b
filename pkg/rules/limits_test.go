package rules

import (
	"fmt"
	"strings"
	"testing"
)

func TestWarnings(t *testing.T) {
	for routes, want := range map[string]string{
		`{name: a, windows: {tiers: [{window: 10s, max: 40}, {window: 60s, max: 300}, {window: 300s, max: 900}]}}`: "routes[0].windows.tiers[1]: 300 in 60s can never fire, because 40 in 10s allows only 240",
		`{name: a, windows: {tiers: [{window: 10s, max: 40}, {window: 15s, max: 79}]}}`:                            "",
		`{name: a, windows: {tiers: [{window: 1s, max: 50}, {window: 10s, max: 40}]}}`:                             "tiers[0]",
		`{name: a, windows: {tiers: [{window: 1s, max: 5}, {window: 1s, max: 5}]}}`:                                "tiers[1]",
		`{name: a, rate_limit: {qps: 1, burst: 5}, windows: {tiers: {window: 10s, max: 40}}}`:                      "the rate_limit allows only 15",
		`{name: a, rate_limit: {qps: 1}, windows: {tiers: {window: 10s, max: 40}, key: {by: route}}}`:              "",
		`{name: a, clients: api, rate_limit: {qps: 1, on_excess: challenge}}`:                                      "never challenged",
		`{name: a, ratelimit_headers: true}`:                                                                       "do nothing",

		`{name: a, match: {path: "/api/{*rest}"}}, {name: b, match: {path: "/api/{id}/x", method: GET}}`: `routes[1]: "b" never matches, because "a"`,
		`{name: a, match: {host: "*.example.com"}}, {name: b, match: {host: "*.eu.example.com"}}`:        "routes[1]",
		`{name: a, match: {method: GET}}, {name: b, match: {method: HEAD}}`:                              "routes[1]",
		`{name: a, match: {path: "/api/{id}"}}, {name: b, match: {path: "/api/{*rest}"}}`:                "",
		`{name: a, match: {path: /api/x}}, {name: b, match: {path: "/api/{id}"}}`:                        "",
		`{name: a, match: {host: a.example}}, {name: b, match: {host: [a.example, b.example]}}`:          "",
		`{name: a, match: {method: POST}}, {name: b}`:                                                    "",
	} {
		got := parsed(t, "routes: ["+routes+"]").Warnings()
		if len(got) != min(len(want), 1) || !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%s\n got %v\nwant %s", routes, got, want)
		}
	}
}

func TestMistakesInLimitsAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"rate_limit: {qps: 1, key: {by: cookie}}":                "must name the cookie",
		"rate_limit: {qps: 1, key: {by: ja4, name: x}}":          "means nothing",
		"rate_limit: {qps: 1, on_excess: drop}":                  "on_excess",
		"rate_limit: {qps: 1, max_delay: 1s}":                    "without `on_excess: delay`",
		"rate_limit: {qps: 1, on_excess: delay, max_delay: 5m}":  "max_delay",
		"rate_limit: {qps: 1, on_excess: delay, scope: cluster}": "share no queue",
		"windows: {tiers: {window: 1s, max: 1}, scope: world}":   "scope",
		"exempt: {api_key: [live-secret]}":                       "sha256sum",
	} {
		_, err := Parse("rules.yaml", []byte("routes: [{name: a, "+keys+"}]"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "live-secret") {
			t.Errorf("%s: %v", keys, err)
		}
	}
}
