package engine

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/seawall-project/seawall/edge/exchange"
	"github.com/seawall-project/seawall/edge/http1"
	"github.com/seawall-project/seawall/edge/socket"
)

const (
	maxStreams = 128
	// maxFrame is the protocol's smallest allowed limit. A frame is held whole while it is read.
	maxFrame = 16 << 10
	// A connection buffers at most connectionWindow of uploads that the origin has
	// not taken. One stream gets half, so that a stalled one does not stop the others.
	connectionWindow = 2 << 20
)

// http2Server is the only user of x/net's server. It is fed connection by
// connection, so that frames can be seen beneath it.
//
//nolint:staticcheck // The suggested http.Server.Serve offers no such place.
type http2Server struct {
	base   *http.Server
	server *http2.Server
}

//nolint:staticcheck // See http2Server.
func newHTTP2Server(timeouts Timeouts) *http2Server {
	h := &http2Server{
		base: &http.Server{
			MaxHeaderBytes: http1.MaxRequestHead,
			ErrorLog:       log.New(io.Discard, "", 0), // Any client could fill the log.
		},
		server: &http2.Server{
			MaxConcurrentStreams:         maxStreams,
			MaxReadFrameSize:             maxFrame,
			IdleTimeout:                  timeouts.Idle,
			MaxUploadBufferPerConnection: connectionWindow,
			MaxUploadBufferPerStream:     connectionWindow / 2,
		},
	}
	// This ties GOAWAY to base.Shutdown. It fails only on a TLS configuration, and base has none.
	_ = http2.ConfigureServer(h.base, h.server)
	return h
}

// goAway asks every connection to finish its streams and close.
func (h *http2Server) goAway() {
	_ = h.base.Shutdown(context.Background()) // With no listener of its own it neither waits nor fails.
}

//nolint:staticcheck // See http2Server.
func (c *conn) serveHTTP2(input io.Reader) {
	c.sock.LimitReads(socket.Patience{})
	h := c.server.http2
	h.server.ServeConn(newFrameTap(newBatchWriter(c.stream), input), &http2.ServeConnOpts{
		BaseConfig: h.base,
		Handler:    http.HandlerFunc(c.serveStream),
	})
}

func (c *conn) serveStream(w http.ResponseWriter, r *http.Request) {
	order := takeOrder(r.Header)
	adapter := exchange.FromHTTP(w, r)
	defer func() {
		if cause := recover(); cause != nil {
			c.server.logPanic(cause)
		}
		adapter.Finish()
	}()
	x := &adapter.Exchange
	x.Peer, x.TLS, x.HeaderOrder = c.peer, c.tls, order
	if fault, ok := errors.AsType[*http1.Error](http1.CheckRequest(&x.Request)); ok {
		c.server.refuse(x, fault)
		return
	}
	stall := c.server.timeouts.Stall
	reply := &watchedReplier{Replier: x.Reply, watch: stallWatch{limit: stall, w: w, expire: expireWrites}}
	defer reply.watch.stop()
	x.Reply = reply
	if x.Body != nil {
		body := &watchedBody{Body: x.Body, watch: stallWatch{limit: stall, w: w, expire: expireReads}}
		defer body.watch.stop()
		x.Body = body
	}
	c.server.handler.Serve(x)
}

// takeOrder removes the field that frameTap added, which follows any that the client sent.
func takeOrder(header http.Header) uint64 {
	values := header[orderKey]
	if len(values) == 0 {
		return 0
	}
	delete(header, orderKey)
	order, _ := strconv.ParseUint(values[len(values)-1], 16, 64)
	return order
}

// stallWatch ends one direction of a stream when a call waits too long. Flow
// control lets a client stall a stream while its socket keeps moving.
type stallWatch struct {
	limit  time.Duration
	expire func(*http.ResponseController, time.Time) error
	timer  *time.Timer

	mu sync.Mutex
	w  http.ResponseWriter // nil once the handler is done, when it must not be touched
}

var (
	expireReads  = (*http.ResponseController).SetReadDeadline
	expireWrites = (*http.ResponseController).SetWriteDeadline
)

func (s *stallWatch) enter() {
	if s.timer != nil {
		s.timer.Reset(s.limit)
		return
	}
	s.timer = time.AfterFunc(s.limit, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.w != nil {
			_ = s.expire(http.NewResponseController(s.w), socket.Past) // Always supported here.
		}
	})
}

func (s *stallWatch) leave() { s.timer.Stop() }

func (s *stallWatch) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
}

type watchedReplier struct {
	exchange.Replier
	watch stallWatch
}

func (r *watchedReplier) Write(p []byte) (int, error) {
	r.watch.enter()
	defer r.watch.leave()
	return r.Replier.Write(p)
}

func (r *watchedReplier) Flush() error {
	r.watch.enter()
	defer r.watch.leave()
	return r.Replier.Flush()
}

func (r *watchedReplier) End(trailer exchange.Header) error {
	if len(trailer) > 0 { // Only then does it wait for the client.
		r.watch.enter()
		defer r.watch.leave()
	}
	return r.Replier.End(trailer)
}

type watchedBody struct {
	exchange.Body
	watch stallWatch
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watch.enter()
	defer b.watch.leave()
	return b.Body.Read(p)
}
