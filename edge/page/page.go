// Package page writes the replies that an edge gives in place of the origin's: a small
// HTML page to a browser's navigation, and JSON to everything else. Pages are rendered once;
// sending one copies its bytes around the request id, and allocates nothing.
package page

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/pkg/record"
)

// VerdictHeader names the verdict on a reply that turns a request away.
const VerdictHeader = "Seawall-Verdict"

const maxRetryAfter = 60 // seconds

// IsNavigation reports whether a browser will show the reply as a page. Browsers send
// Sec-Fetch-Mode only over TLS, so Accept decides: feed readers that take HTML never ask for it first.
func IsNavigation(r *exchange.Request) bool {
	if r.Method == http.MethodOptions || !strings.HasPrefix(r.Header.Get("Accept"), "text/html") {
		return false
	}
	mode := r.Header.Get("Sec-Fetch-Mode")
	return mode != "cors" && mode != "no-cors"
}

// Challenge asks for a proof of work. Only a navigation can give one: anything else gets
// JSON, and needs no token.
func Challenge(x *exchange.Exchange, requestID, token string) {
	p := challenged
	if x.Method != http.MethodGet && x.Method != http.MethodHead {
		p = challengedForm
	}
	p.send(x, http.StatusForbidden, values{requestID: requestID, token: token})
}

// Unsolved says, in JSON, why a solution was refused. The reason must not hold the client's text.
func Unsolved(x *exchange.Exchange, requestID string, reason error) {
	unsolved.send(x, http.StatusForbidden, values{requestID: requestID, reason: reason.Error()})
}

// Limit says that the client is too fast. A zero status means 429.
func Limit(x *exchange.Exchange, requestID string, status int, wait time.Duration, extra ...exchange.Field) {
	if status == 0 {
		status = http.StatusTooManyRequests
	}
	limited.send(x, status, values{requestID: requestID, retryAfter: retryAfter(wait)}, extra...)
}

// Block says that the client is blocked.
func Block(x *exchange.Exchange, requestID string) {
	blocked.send(x, http.StatusForbidden, values{requestID: requestID})
}

// Shed says that the origin has no room for the request.
func Shed(x *exchange.Exchange, requestID string, wait time.Duration) {
	shed.send(x, http.StatusServiceUnavailable, values{requestID: requestID, retryAfter: retryAfter(wait)})
}

// Failure says that the request got no answer from the origin: 502 or 504 by the origin's
// fault, a 4xx by the client's.
func Failure(x *exchange.Exchange, requestID string, status int) {
	p := unreachable
	switch {
	case status == http.StatusGatewayTimeout:
		p = timedOut
	case status < http.StatusInternalServerError:
		p = unreadable
	}
	p.send(x, status, values{requestID: requestID})
}

// retryAfter returns whole seconds, rounded up. Numbers this small cost strconv no allocation.
func retryAfter(wait time.Duration) string {
	wait = min(max(wait, time.Second), maxRetryAfter*time.Second)
	return strconv.Itoa(int((wait + time.Second - 1) / time.Second))
}

// values fill a page's slots. All are the edge's own, and need no escaping.
type values struct{ requestID, retryAfter, token, reason string }

type scratch struct {
	header exchange.Header
	body   []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (p *page) send(x *exchange.Exchange, status int, v values, extra ...exchange.Field) {
	s := scratches.Get().(*scratch) //nolint:forcetypeassert // The pool holds nothing else.
	defer scratches.Put(s)

	contentType, body := "application/json", p.json
	if p.html != nil && IsNavigation(&x.Request) {
		contentType, body = "text/html; charset=utf-8", p.html
	}
	s.header = append(s.header[:0],
		exchange.Field{Name: "Content-Type", Value: contentType},
		exchange.Field{Name: "Cache-Control", Value: "no-store"},
		exchange.Field{Name: "X-Request-Id", Value: v.requestID})
	if p.verdict != record.Pass {
		s.header = append(s.header, exchange.Field{Name: VerdictHeader, Value: p.verdict.String()})
	}
	if v.retryAfter != "" {
		s.header = append(s.header, exchange.Field{Name: "Retry-After", Value: v.retryAfter})
	}
	s.body = body.fill(s.body[:0], &v)
	s.header = append(s.header, extra...)
	x.Respond(status, s.header, s.body)
}
