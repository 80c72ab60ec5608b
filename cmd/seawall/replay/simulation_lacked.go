package replay

import (
	"fmt"

	"github.com/seawall-project/seawall/pkg/accesslog"
)

// noteFacts counts entries in runs, since most logs hold the same facts on every line.
func (s *simulation) noteFacts(has accesslog.Has) {
	if has != s.runOf {
		s.had[s.runOf] += s.entries - s.runStart
		s.runOf, s.runStart = has, s.entries
	}
	s.entries++
}

// holding returns how many entries so far held any of the facts.
func (s *simulation) holding(facts accesslog.Has) (entries int64) {
	if s.runOf&facts != 0 {
		entries = s.entries - s.runStart
	}
	for has, n := range s.had {
		if has&facts != 0 {
			entries += n
		}
	}
	return entries
}

// lacked names the signals that more than a tenth of the entries lacked, and what follows from that.
func (s *simulation) lacked() (lacked []string) {
	for _, signal := range []struct {
		facts         accesslog.Has
		name, without string
	}{
		{accesslog.HasFingerprint, "TLS fingerprints", "a tool that changes address and User-Agent is caught only by its path"},
		{accesslog.HasUserAgent, "User-Agents", "apps and partners are not recognised, nor are people behind one address"},
		{accesslog.HasHeaderOrder, "header order", "it forms no cohort"},
		{accesslog.HasTook, "the origin's latency", "costly paths weigh no more, and only errors show strain"},
		{accesslog.HasStatus, "status codes", "scanners and a failing origin do not show"},
		{accesslog.HasBytes, "response sizes", "large downloads weigh no more"},
		{accesslog.HasNode | accesslog.HasRegion, "nodes and regions", "each log counts as one node in a client's spread"},
		{accesslog.HasMillis, "times finer than a second", "regular intervals do not show"},
		{accesslog.HasSolves, "who solves challenges", "nobody does, so a crowd of people looks like an attack"},
	} {
		switch share := float64(s.holding(signal.facts)) / float64(max(1, s.entries)); {
		case share == 0:
			lacked = append(lacked, fmt.Sprintf("%s: %s", signal.name, signal.without))
		case share < 0.9 && signal.facts != accesslog.HasSolves:
			lacked = append(lacked, fmt.Sprintf("%s, in %.0f%% of requests: there, %s", signal.name, 100*(1-share), signal.without))
		}
	}
	return lacked
}
