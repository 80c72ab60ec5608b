package proxy

import (
	"hash/maphash"
	"net/http"
	"sync/atomic"

	"github.com/seawall-project/seawall/edge/challenge"
	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/edge/page"
	"github.com/seawall-project/seawall/pkg/record"
)

// clearanceOf returns the id of the request's clearance, or zero. HTTP/2 sends a line for each cookie.
func (p *Proxy) clearanceOf(v *visit) uint64 {
	lines := make([]string, 0, 32)
	for line := range v.Header.Values("Cookie") {
		lines = append(lines, line)
	}
	return p.issuer.Cleared(v.holder(), v.now, lines...)
}

// newToken signs a challenge only for a client that will be shown it.
func (p *Proxy) newToken(v *visit) string {
	if !page.IsNavigation(&v.Request) {
		return ""
	}
	cause := challenge.Cause{RequestID: v.Record.ID, Policy: v.Record.Policy, Path: v.Record.Path}
	return v.keep(p.issuer.AppendToken(v.scratch, v.holder(), cause, v.now))
}

// redeem trades a solution for a clearance. Only a solution's first use is reported as a
// solve. Anything else posted here counts as a request, so this is no place to flood unseen.
func (p *Proxy) redeem(v *visit) {
	r := &v.Record
	clearance, cause, err := p.issuer.Redeem(v.Header.Get(challenge.SolutionHeader), v.holder(), v.now)
	if err != nil {
		r.Verdict, r.Judged = record.Challenge, record.Challenge
		p.metrics.refused.Inc()
		p.report(v)
		page.Unsolved(v.Exchange, v.id, err)
		return
	}
	r.Verdict, r.Judged, r.Clearance = record.Pass, record.Pass, clearance.ID
	if p.redeemed.add(clearance.ID) {
		r.Kind, r.Path, r.Policy, r.Route = record.Solve, cause.Path, cause.Policy, ""
		p.metrics.solved.Inc()
	} else {
		p.metrics.repeated.Inc()
	}
	p.report(v)
	cookie := p.issuer.AppendCookie(v.scratch, clearance, v.holder(), v.scheme() == "https", v.now)
	v.Respond(http.StatusNoContent, exchange.Header{
		{Name: "Set-Cookie", Value: v.keep(cookie)}, {Name: "Cache-Control", Value: "no-store"}, {Name: "X-Request-Id", Value: v.id},
	}, nil)
}

// redeemed remembers recent clearances in 32 KiB. A newcomer evicts whichever shares its
// slot, which a client cannot predict; an evicted solution may be reported once more.
type redeemed [4096]atomic.Uint64

var slotSeed = maphash.MakeSeed()

// add reports whether the id is new.
func (r *redeemed) add(id uint64) bool {
	return r[maphash.Comparable(slotSeed, id)%uint64(len(r))].Swap(id) != id
}
