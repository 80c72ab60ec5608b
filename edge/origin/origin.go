// Package origin carries an exchange to an origin and its reply back.
package origin

import (
	"crypto/x509"
	"errors"
	"time"

	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/pkg/record"
)

// Config describes one upstream. Only URL is required.
type Config struct {
	URL                           string
	ServerName                    string
	Roots                         *x509.CertPool
	ConnectTimeout, HeaderTimeout time.Duration
}

// Set is an edge's upstreams.
type Set struct{}

// NewSet returns the default upstream and the named ones.
func NewSet(fallback Config, named map[string]Config) (*Set, error) { return &Set{}, nil }

// Lookup returns the upstream of that name; "" is the default one.
func (s *Set) Lookup(name string) (*Upstream, bool) { return &Upstream{}, true }

// Close closes idle connections.
func (s *Set) Close() {}

// Upstream is one origin and the idle connections to it.
type Upstream struct{}

// Forwarding is what the edge tells the origin about a request.
type Forwarding struct {
	RequestID, ForwardedFor, Proto, RealIP, JA4 string
	TrustedPeer                                 bool
	ReplyHeader                                 exchange.Header
}

// Forward sends the request and relays the reply.
func (u *Upstream) Forward(x *exchange.Exchange, f *Forwarding) (record.Outcome, error) {
	return record.Outcome{}, errors.ErrUnsupported
}

// Status returns the status with which to answer after Forward failed, or 0 if no answer can be given.
func Status(err error) int { return 502 }
