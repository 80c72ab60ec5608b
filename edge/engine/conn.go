package engine

import (
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/edge/http1"
	"github.com/seawall-project/seawall/edge/socket"
)

// Closing a socket with unread input resets it, which can destroy a reply that
// the client has not read. So input is discarded for a while first.
const (
	lingerQuiet = 2 * time.Second
	// lingerUpload suits clients that read no reply until they have sent all of a large body.
	lingerUpload = 30 * time.Second
	lingerBrief  = 500 * time.Millisecond
)

// The states of a connection, as a drain sees them.
const (
	idle int32 = iota
	busy
	dismissed
)

// stream is a socket, or TLS over one.
type stream interface {
	net.Conn
	CloseWrite() error
}

// conn is a client's connection. It is all that an idle one holds, besides its goroutine.
type conn struct {
	server *Server
	sock   *socket.Conn
	stream stream
	peer   netip.AddrPort
	tls    *exchange.TLS
	state  atomic.Int32

	session   *session // nil between requests
	firstByte [1]byte
}

func (c *conn) serve(secure *tls.Config) {
	defer c.server.forget(c)
	defer func() {
		if cause := recover(); cause != nil {
			c.server.logPanic(cause)
			c.sock.Reset()
		}
		_ = c.stream.Close() // Nobody is left to tell.
	}()
	c.sock.LimitWrites(socket.Patience{Limit: c.server.timeouts.Stall})
	if secure != nil {
		protocol, ok := c.handshake(secure)
		if !ok {
			return
		}
		if protocol == "h2" {
			if c.state.CompareAndSwap(idle, busy) {
				c.serveHTTP2(c.stream)
			}
			return
		}
	}
	c.serveHTTP1()
}

func (s *Server) logPanic(cause any) {
	s.log.Error("a request was dropped after a panic", "panic", cause, "stack", string(debug.Stack()))
}

func (c *conn) dismissIfIdle() {
	if c.state.CompareAndSwap(idle, dismissed) {
		_ = c.sock.SetReadDeadline(socket.Past) // It fails only if the socket is closed.
	}
}

// linger ends the output and discards input until the client closes, for at most limit.
func (c *conn) linger(limit time.Duration) {
	if c.tls != nil && c.stream.CloseWrite() != nil || c.sock.CloseWrite() != nil {
		return
	}
	c.sock.LimitReads(socket.Patience{Limit: lingerQuiet})
	if c.sock.SetReadDeadline(time.Now().Add(limit)) == nil {
		_, _ = io.Copy(io.Discard, c.sock) // However it ends, the connection is closed next.
	}
}

// refuse answers a request that cannot be handed to the handler.
func (s *Server) refuse(x *exchange.Exchange, fault *http1.Error) {
	s.metrics.badRequests.WithLabelValues(strconv.Itoa(fault.Status)).Inc()
	x.Respond(fault.Status, faultHeader, []byte(fault.Reason+"\n"))
}

var faultHeader = exchange.Header{
	{Name: "Content-Type", Value: "text/plain; charset=utf-8"},
	{Name: "Cache-Control", Value: "no-store"},
}
