// Package engine accepts connections and turns HTTP/1.0, HTTP/1.1 and HTTP/2
// into exchanges. It only moves bytes: what to answer is the handler's business.
package engine

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/edge/socket"
)

const (
	// drainGrace lets a request that is already on its way reach an idle connection.
	drainGrace = 250 * time.Millisecond
	drainPoll  = 10 * time.Millisecond
	// acceptPause is the wait after a failed accept, which means a lack of descriptors or memory.
	acceptPause = 50 * time.Millisecond
)

// keepAlive finds peers that vanished from a quiet stream or tunnel, which no timeout bounds.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: 15 * time.Second, Count: 4}

// Server serves any number of listeners.
type Server struct {
	handler  exchange.Handler
	admit    func(netip.Addr) bool
	timeouts Timeouts
	log      *slog.Logger
	metrics  metrics
	http2    *http2Server

	draining  atomic.Bool
	accepting sync.WaitGroup

	mu        sync.Mutex
	listeners []*net.TCPListener
	conns     map[*conn]struct{}
}

// New returns a Server with no listeners.
func New(config Config) *Server {
	s := &Server{
		handler:  config.Handler,
		admit:    config.Admit,
		timeouts: config.Timeouts.withDefaults(),
		log:      cmp.Or(config.Log, slog.Default()),
		conns:    make(map[*conn]struct{}),
	}
	s.metrics = newMetrics(config.Metrics, func() float64 { return float64(s.open()) })
	s.http2 = newHTTP2Server(s.timeouts)
	return s
}

// Listen binds address and serves it in the background, with TLS unless
// certificates is nil. It returns the address that it bound.
func (s *Server) Listen(address string, certificates Certificates) (netip.AddrPort, error) {
	config := net.ListenConfig{KeepAlive: -1} // Set only on connections that are admitted.
	config.SetMultipathTCP(false)             // The kernel filter follows plain TCP.
	bound, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		if cause, ok := errors.AsType[*net.OpError](err); ok {
			err = cause.Err
		}
		return netip.AddrPort{}, fmt.Errorf("listen on %s: %w", address, err)
	}
	listener := bound.(*net.TCPListener)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining.Load() {
		return netip.AddrPort{}, errors.Join(fmt.Errorf("listen on %s: %w", address, net.ErrClosed), listener.Close())
	}
	s.listeners = append(s.listeners, listener)
	s.accepting.Go(func() { s.accept(listener, tlsConfig(certificates)) })
	return addrPort(listener.Addr()), nil
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	at := tcp.AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap().WithZone(""), at.Port())
}

func (s *Server) accept(listener *net.TCPListener, secure *tls.Config) {
	var warned time.Time
	for {
		tcp, err := listener.AcceptTCP()
		switch {
		case err == nil:
			s.start(tcp, secure)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			if time.Since(warned) > time.Minute {
				s.log.Warn("cannot accept connections, so new clients wait", "error", err)
				warned = time.Now()
			}
			time.Sleep(acceptPause)
		}
	}
}

// start is where a connection is judged before it costs a goroutine.
func (s *Server) start(tcp *net.TCPConn, secure *tls.Config) {
	peer := addrPort(tcp.RemoteAddr())
	if s.admit != nil && !s.admit(peer.Addr()) {
		s.metrics.refused.Inc()
		_ = tcp.SetLinger(0) // A reset leaves no TIME_WAIT state behind.
		_ = tcp.Close()
		return
	}
	sock, err := socket.New(tcp)
	if err != nil {
		_ = tcp.Close()
		return
	}
	_ = tcp.SetKeepAliveConfig(keepAlive) // It fails if the peer has left, which the first read shows.
	s.metrics.accepted.Inc()
	c := &conn{server: s, sock: sock, stream: sock, peer: peer}
	s.mu.Lock()
	s.conns[c] = struct{}{}
	s.mu.Unlock()
	go c.serve(secure)
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

func (s *Server) open() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

func (s *Server) snapshot() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	conns := make([]*conn, 0, len(s.conns))
	for c := range s.conns {
		conns = append(conns, c)
	}
	return conns
}

// Disconnect cuts the open connections whose peer matches, and returns how many.
// It visits every connection, so call it once for a batch of bans.
func (s *Server) Disconnect(match func(peer netip.Addr) bool) int {
	cut := 0
	for _, c := range s.snapshot() {
		if match(c.peer.Addr()) {
			c.sock.Reset()
			cut++
		}
	}
	return cut
}

// Shutdown stops accepting, and waits for requests in flight, streams and tunnels.
// If ctx ends first it cuts them, and returns ctx's error without waiting for their handlers.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.draining.Store(true)
	for _, listener := range s.listeners {
		_ = listener.Close() // It fails only on a second Shutdown.
	}
	s.mu.Unlock()
	s.accepting.Wait()

	poll := time.NewTicker(drainPoll)
	defer poll.Stop()
	for began := time.Now(); s.open() > 0; {
		s.http2.goAway() // Each time, for connections that were still in their handshake.
		if time.Since(began) >= drainGrace {
			for _, c := range s.snapshot() {
				c.dismissIfIdle()
			}
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			cut := s.Disconnect(func(netip.Addr) bool { return true })
			return fmt.Errorf("cut %d connections that had not finished: %w", cut, ctx.Err())
		}
	}
	return nil
}
