package exchange

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Adapter is an Exchange over a net/http request and its ResponseWriter.
type Adapter struct {
	Exchange
	reply stdReplier
	body  stdBody
}

// FromHTTP fills an Exchange from a net/http handler's arguments. net/http loses
// the order of fields and the ClientHello, so fields are sorted by name, and
// HeaderOrder and the fingerprints are left for the caller to set.
func FromHTTP(w http.ResponseWriter, r *http.Request) *Adapter {
	a := &Adapter{reply: stdReplier{w: w, r: r}, body: stdBody{w: w, r: r}}
	a.Request = Request{
		Method: r.Method, Host: r.Host, Target: r.RequestURI,
		Header: fieldsOf(r.Header), ContentLength: r.ContentLength,
	}
	_, a.DeclaresLength = r.Header["Content-Length"]
	switch {
	case r.ProtoMajor >= 2:
		a.Protocol = HTTP2
	case r.ProtoMinor == 0:
		a.Protocol = HTTP10
	}
	if !strings.HasPrefix(a.Target, "/") {
		a.Target = r.URL.RequestURI()
	}
	if len(r.Trailer) > 0 { // net/http took this field out.
		a.Header = append(a.Header, Field{"Trailer", strings.Join(slices.Sorted(maps.Keys(r.Trailer)), ", ")})
	}
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		a.Peer = netip.AddrPortFrom(peer.Addr().Unmap().WithZone(""), peer.Port())
	}
	if r.TLS != nil {
		a.TLS = &TLS{ServerName: r.TLS.ServerName}
	}
	if r.ContentLength != 0 {
		a.Body = &a.body
	}
	a.Reply = &a.reply
	return a
}

// Finish is the last call of a net/http handler that answers through the
// Exchange. If the reply was not ended it aborts, by the panic that net/http defines for that.
func (a *Adapter) Finish() {
	if !a.reply.ended {
		panic(http.ErrAbortHandler)
	}
}

func fieldsOf(from http.Header) Header {
	header := make(Header, 0, len(from))
	for name, values := range from {
		if name == "Content-Length" || name == "Host" {
			continue
		}
		for _, value := range values {
			header = append(header, Field{name, value})
		}
	}
	slices.SortStableFunc(header, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return header
}

type stdBody struct {
	w http.ResponseWriter
	r *http.Request
}

func (b *stdBody) Read(p []byte) (int, error) { return b.r.Body.Read(p) }
func (b *stdBody) Whole() ([]byte, bool)      { return nil, false }
func (b *stdBody) Trailer() Header            { return fieldsOf(b.r.Trailer) }

func (b *stdBody) Interrupt() {
	if http.NewResponseController(b.w).SetReadDeadline(time.Unix(1, 0)) != nil {
		_ = b.r.Body.Close() // The only other way to wake a reader.
	}
}

type stdReplier struct {
	w        http.ResponseWriter
	r        *http.Request
	bodiless bool
	ended    bool
}

// add copies the fields, which net/http reads after the handler has returned.
func (s *stdReplier) add(prefix string, header Header) {
	size := 0
	for _, f := range header {
		size += len(f.Name) + len(f.Value)
	}
	var text strings.Builder
	text.Grow(size)
	own := func(view string) string {
		text.WriteString(view)
		return text.String()[text.Len()-len(view):]
	}
	to, values := s.w.Header(), make([]string, len(header))
	for i, f := range header {
		name := prefix + http.CanonicalHeaderKey(own(f.Name))
		values[i] = own(f.Value)
		if earlier := to[name]; earlier != nil {
			to[name] = append(earlier, values[i])
		} else {
			to[name] = values[i : i+1 : i+1]
		}
	}
}

func (s *stdReplier) Inform(status int, header Header) error {
	if !s.r.ProtoAtLeast(1, 1) {
		return nil
	}
	// net/http has one map for this reply's fields and the final one's.
	fields := s.w.Header()
	final := fields.Clone()
	clear(fields)
	s.add("", header)
	s.w.WriteHeader(status)
	clear(fields)
	maps.Copy(fields, final)
	return s.r.Context().Err()
}

func (s *stdReplier) Begin(status int, header Header, length int64) {
	s.add("", header)
	fields := s.w.Header()
	if _, ok := fields["Content-Type"]; !ok {
		fields["Content-Type"] = nil // Or net/http would guess one.
	}
	if length != UnknownLength && status != http.StatusNoContent {
		fields["Content-Length"] = []string{strconv.FormatInt(length, 10)}
	}
	s.bodiless = !BodyAllowed(s.r.Method, status)
	s.w.WriteHeader(status)
}

func (s *stdReplier) Write(p []byte) (int, error) {
	if s.bodiless {
		return io.Discard.Write(p)
	}
	return s.w.Write(p)
}

func (s *stdReplier) Flush() error { return http.NewResponseController(s.w).Flush() }

func (s *stdReplier) End(trailer Header) error {
	s.ended = true
	if len(trailer) == 0 {
		return nil
	}
	// Unflushed, a short reply would be given a length and lose its trailer.
	err := s.Flush()
	for _, f := range trailer {
		s.w.Header().Del(f.Name) // Or a header field of that name would be repeated.
	}
	s.add(http.TrailerPrefix, trailer)
	return err
}

func (s *stdReplier) Switch(Header) (Tunnel, error) { return nil, errors.ErrUnsupported }
func (s *stdReplier) CloseConnection()              { s.w.Header().Set("Connection", "close") }
func (s *stdReplier) Gone() bool                    { return s.r.Context().Err() != nil }
