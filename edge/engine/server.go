// Package engine accepts connections and turns HTTP/1.0, HTTP/1.1 and HTTP/2 into exchanges.
package engine

import (
	"context"
	"errors"
	"net/netip"
)

// Server serves any number of listeners.
type Server struct{}

// New returns a Server with no listeners.
func New(Config) *Server { return &Server{} }

// Listen binds address and serves it in the background, with TLS unless certificates is nil.
func (s *Server) Listen(address string, certificates Certificates) (netip.AddrPort, error) {
	return netip.AddrPort{}, errors.ErrUnsupported
}

// Disconnect cuts the open connections whose peer matches, and returns how many.
func (s *Server) Disconnect(match func(peer netip.Addr) bool) int { return 0 }

// Shutdown stops accepting and waits for requests in flight until ctx ends, then cuts them.
func (s *Server) Shutdown(ctx context.Context) error { return nil }
