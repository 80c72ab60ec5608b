package engine

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/edge/http1"
	"github.com/seawall-project/seawall/edge/socket"
)

const (
	requestBuffer = 8 << 10
	// maxDiscard is how much of an unwanted body is read in order to keep the connection.
	maxDiscard = 256 << 10
)

var errSlowHead = &http1.Error{Status: http.StatusRequestTimeout, Reason: "the request's head came too slowly"}

// session is what an HTTP/1 connection needs while it has a request.
type session struct {
	x     exchange.Exchange
	in    *http1.Reader
	body  requestBody
	reply http1Replier
}

var sessions = sync.Pool{New: func() any { return &session{in: http1.NewReader(requestBuffer)} }}

// Borrow implements socket.Lender.
func (c *conn) Borrow() []byte {
	c.session = sessions.Get().(*session)
	c.session.in.Reset(c.stream)
	return c.session.in.Room()
}

// Return implements socket.Lender.
func (c *conn) Return() {
	sessions.Put(c.session)
	c.session = nil
}

func (c *conn) serveHTTP1() {
	for first := true; c.awaitRequest(); {
		for more := true; more; first = false {
			if !c.serveRequest(first) {
				c.Return()
				return
			}
			in := c.session.in
			in.Release()
			in.SkipBlankLines()
			more = len(in.Buffered()) > 0
		}
		c.Return()
		c.state.Store(idle)
	}
}

// awaitRequest waits, without a session, until input arrives.
func (c *conn) awaitRequest() bool {
	c.sock.LimitReads(socket.Patience{Limit: c.timeouts.Idle, Total: true})
	var n int
	if c.tls == nil {
		n, _ = c.sock.ReadBorrowed(c) // Any error ends the connection.
	} else if n, _ = c.stream.Read(c.firstByte[:]); n > 0 {
		// crypto/tls holds the rest of the record, so this costs no further system call.
		c.Borrow()[0] = c.firstByte[0]
	}
	if n == 0 {
		return false
	}
	c.session.in.Filled(n)
	return c.state.CompareAndSwap(idle, busy)
}

// serveRequest reads and answers one request, and reports whether another may follow.
func (c *conn) serveRequest(first bool) bool {
	s, x := c.session, &c.session.x
	x.Reset()
	x.Peer, x.TLS, x.Reply = c.peer, c.tls, &s.reply

	c.paceHead(len(s.in.Buffered()))
	framing, err := s.in.ReadRequest(&x.Request)
	c.reading.Finish()
	if err != nil {
		c.serveOther(err, first)
		return false
	}
	s.reply.reset(c, framing.KeepAlive)
	if framing.Length != 0 {
		c.paceReads(c.guarded.Body(c.timeouts.Stall))
		s.body.reset(c, framing)
		x.Body = &s.body
	}
	if fault := c.guarded.CheckSize(&x.Request); fault != nil {
		s.reply.keepAlive, s.reply.mayBeSending = false, true
		c.server.refuse(x, fault)
	} else {
		c.server.handler.Serve(x)
	}
	c.reading.Finish()
	c.writing.Finish()
	return c.finishRequest()
}

// serveOther deals with input that is not an acceptable HTTP/1 request.
func (c *conn) serveOther(err error, first bool) {
	if errors.Is(err, http1.ErrHTTP2) && first && c.tls == nil {
		c.serveHTTP2(io.MultiReader(strings.NewReader(http1.HTTP2Opening), c.session.in))
		c.session = sessions.New().(*session) // HTTP/2's reader may outlive the call, and keeps the old one.
		return
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSlowHead
	}
	if fault, ok := errors.AsType[*http1.Error](err); ok {
		c.session.reply.reset(c, false)
		c.server.refuse(&c.session.x, fault)
		c.linger(lingerBrief)
	}
}

// finishRequest leaves the connection at the next request, or ready to be closed.
func (c *conn) finishRequest() bool {
	s, reply := c.session, &c.session.reply
	if !reply.ended || reply.err != nil {
		reply.abort()
		return false
	}
	unread := s.x.Body != nil && !s.body.finish(reply.keepAlive)
	switch {
	case reply.keepAlive && !unread:
		return true
	case unread && !reply.unwelcome:
		c.linger(lingerUpload)
	case unread || len(s.in.Buffered()) > 0 || reply.mayBeSending:
		c.linger(lingerBrief)
	}
	return false
}

// requestBody is an exchange.Body.
type requestBody struct {
	http1.Body
	conn *conn
	size bodySize
	// For the replying goroutine, while another reads.
	ended, failed atomic.Bool
	interrupted   bool
}

func (b *requestBody) reset(c *conn, framing http1.Framing) {
	b.Reset(c.session.in, framing)
	b.conn, b.size, b.interrupted = c, bodySize{guarded: &c.guarded}, false
	b.ended.Store(false)
	b.failed.Store(false)
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.size.add(b.Body.Read(p))
	if b.Ended() {
		b.conn.reading.Finish()
	}
	b.ended.Store(b.Ended())
	b.failed.Store(err != nil && !b.Ended())
	return n, err
}

func (b *requestBody) Whole() ([]byte, bool) {
	whole, ok := b.Body.Whole()
	b.ended.Store(b.Ended())
	return whole, ok
}

func (b *requestBody) Interrupt() {
	b.interrupted = true
	_ = b.conn.sock.SetReadDeadline(socket.Past) // It fails only if the socket is closed.
}

// finish reports whether the body has ended, after discarding a short rest if asked to.
func (b *requestBody) finish(discard bool) bool {
	if b.interrupted && b.conn.sock.SetReadDeadline(time.Time{}) != nil {
		return false
	}
	if discard && !b.Ended() {
		b.conn.sock.LimitReads(socket.Patience{Limit: b.conn.timeouts.Head, Total: true})
		for left := maxDiscard; left >= 0; {
			data, err := b.Next()
			if err != nil {
				break
			}
			left -= len(data)
		}
	}
	return b.Ended()
}
