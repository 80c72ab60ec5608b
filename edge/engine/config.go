package engine

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seawall-project/seawall/edge/exchange"
)

// Config describes a Server. Only Handler is required.
type Config struct {
	Handler exchange.Handler
	// Admit is asked about each new connection before a byte of it is read. If it
	// says no, the connection is reset. It must not wait.
	Admit func(peer netip.Addr) bool
	// Timeouts that are zero take their defaults.
	Timeouts Timeouts
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// Certificates chooses the certificate for a handshake, as in tls.Config.GetCertificate.
type Certificates func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// Timeouts bound how long a client may keep the edge waiting. None bounds a
// transfer that is moving, a quiet reply stream or a quiet WebSocket.
type Timeouts struct {
	// Head is the time for a TLS handshake, and for a request's head from its first byte.
	Head time.Duration
	// Idle is how long a connection may carry no request.
	Idle time.Duration
	// Stall is how long a client may send none of the body it owes, or take none of its reply.
	Stall time.Duration
}

func (t Timeouts) withDefaults() Timeouts {
	return Timeouts{
		Head: cmp.Or(t.Head, 20*time.Second),
		// Over the minute for which many balancers keep theirs, so that they close first.
		Idle:  cmp.Or(t.Idle, 75*time.Second),
		Stall: cmp.Or(t.Stall, 60*time.Second),
	}
}
