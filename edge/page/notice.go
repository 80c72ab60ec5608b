package page

import (
	"cmp"
	"html"
	"net/http"
	"strings"
	"time"

	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/pkg/record"
)

// Notice is the page that stands in for a site, or for a part of it that is turned off.
type Notice struct{ page *page }

// NewNotice renders the operator's plain text, or a standard one.
func NewNotice(message string) Notice {
	message = cmp.Or(message, "The site is running a reduced service. You did nothing wrong. Please try again in a few minutes.")
	return Notice{build(text{
		Verdict: record.Shed, Error: "this part of the site is unavailable for now", Waits: true,
		Title: "This page is unavailable for now", Body: html.EscapeString(strings.ReplaceAll(message, slotEscape, "")),
	})}
}

// Send answers with the notice.
func (n Notice) Send(x *exchange.Exchange, requestID string, wait time.Duration) {
	n.page.send(x, http.StatusServiceUnavailable, values{requestID: requestID, retryAfter: retryAfter(wait)})
}
