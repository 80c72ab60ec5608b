package http1

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/seawall-project/seawall/edge/exchange"
)

var (
	errRequestLine = malformed("the request line is not valid")
	errTarget      = malformed("the request target is not valid")
	errHost        = malformed("Host is missing, repeated or not valid")
	errBareLF      = malformed("a request with a body must end its lines with CRLF")
	errVersion     = &Error{http.StatusHTTPVersionNotSupported, "this version of HTTP is not supported"}
	errConnect     = &Error{http.StatusNotImplemented, "CONNECT is not supported"}
	errExpectation = &Error{http.StatusExpectationFailed, "the only expectation supported is 100-continue"}
)

// ErrHTTP2 says that the Reader has consumed HTTP2Opening in place of a request.
var ErrHTTP2 = &Error{http.StatusBadRequest, "HTTP/2 cannot begin here"}

// HTTP2Opening is the part of HTTP/2's connection preface that looks like a head.
const HTTP2Opening = "PRI * HTTP/2.0\r\n\r\n"

// ReadRequest reads a request's head into req, reusing req.Header's storage.
// A fault of the request is an *Error; any other error is the source's.
func (r *Reader) ReadRequest(req *exchange.Request) (Framing, error) {
	if err := r.findRequest(); err != nil {
		return Framing{}, err
	}
	head, err := r.block(MaxRequestHead)
	if err != nil {
		if errors.Is(err, ErrHeadTooLarge) && bytes.IndexByte(r.Buffered()[:MaxRequestHead], '\n') < 0 {
			err = ErrTargetTooLong
		}
		return Framing{}, err
	}
	if head == HTTP2Opening {
		return Framing{}, ErrHTTP2
	}
	*req = exchange.Request{Header: req.Header[:0]}
	text := lines{rest: head}
	if err := parseRequestLine(text.next(), req); err != nil {
		return Framing{}, err
	}
	framing, err := parseRequestFields(&text, req)
	if err != nil {
		return Framing{}, err
	}
	if text.bareLF {
		// Hand-written clients do this. A proxy in front may have seen other lines
		// than these, so no byte after them is believed.
		if framing.Length != 0 {
			return Framing{}, errBareLF
		}
		framing.KeepAlive = false
	}
	if err := resolveAbsoluteTarget(req); err != nil {
		return Framing{}, err
	}
	return framing, CheckRequest(req)
}

// findRequest stops at a request's first byte, and refuses at once what cannot be one.
func (r *Reader) findRequest() error {
	for skipped := 0; ; {
		skipped += r.SkipBlankLines()
		unread := r.Buffered()
		switch {
		case skipped > maxBlankLines:
			return errRequestLine
		case len(unread) == 0 || string(unread) == "\r":
			if err := r.fill(); err != nil {
				return err
			}
		case tokenBytes[unread[0]]:
			return nil
		case !bytes.HasPrefix(unread, []byte("\r\n")):
			return errRequestLine
		}
	}
}

func parseRequestLine(line string, req *exchange.Request) error {
	var version string
	req.Method, line, _ = strings.Cut(line, " ")
	req.Target, version, _ = strings.Cut(line, " ")
	switch version {
	case "HTTP/1.1":
		req.Protocol = exchange.HTTP11
	case "HTTP/1.0":
		req.Protocol = exchange.HTTP10
	default:
		if _, _, ok := http.ParseHTTPVersion(version); ok {
			return errVersion
		}
		return errRequestLine
	}
	return nil
}

func parseRequestFields(text *lines, req *exchange.Request) (Framing, error) {
	var (
		gathered framingFields
		order    exchange.OrderHash
		hosts    int
	)
	for {
		f, err := text.field()
		if err != nil {
			return Framing{}, err
		}
		if f.Name == "" {
			break
		}
		order.Add(f.Name)
		switch {
		case f.Is("Host"):
			req.Host = f.Value
			hosts++
		case gathered.take(f):
		case len(req.Header) == MaxRequestFields:
			return Framing{}, ErrTooManyFields
		default:
			req.Header = append(req.Header, f)
		}
	}
	if hosts > 1 || hosts == 0 && req.Protocol == exchange.HTTP11 {
		return Framing{}, errHost
	}
	if gathered.lengths > 1 {
		return Framing{}, errLength
	}
	framing, err := gathered.framing(req.Protocol)
	if !framing.Chunked && gathered.lengths == 0 {
		framing.Length = 0
	}
	req.HeaderOrder, req.ContentLength, req.DeclaresLength = order.Sum(), framing.Length, gathered.lengths > 0
	return framing, err
}

// resolveAbsoluteTarget splits a target such as http://host/path, whose host overrides the Host field.
func resolveAbsoluteTarget(req *exchange.Request) error {
	if strings.HasPrefix(req.Target, "/") || req.Target == "*" || req.Method == http.MethodConnect {
		return nil
	}
	u, err := url.ParseRequestURI(req.Target)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errTarget
	}
	target, ok := strings.CutPrefix(req.Target[len(u.Scheme):], "://"+u.Host)
	if !ok || u.User != nil {
		return errTarget
	}
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	req.Host, req.Target = u.Host, target
	return nil
}

// CheckRequest returns an *Error unless the request is within the limits and
// means the same when written as HTTP/1.1. Requests of every protocol pass it.
func CheckRequest(req *exchange.Request) error {
	switch {
	case req.Method == "" || tokenLength(req.Method) < len(req.Method):
		return errRequestLine
	case req.Method == http.MethodConnect:
		return errConnect
	case len(req.Target) > MaxTarget:
		return ErrTargetTooLong
	case !validTarget(req.Target) && (req.Target != "*" || req.Method != http.MethodOptions):
		return errTarget
	case !httpguts.ValidHostHeader(req.Host) || req.Host == "" && req.Protocol != exchange.HTTP10:
		return errHost
	case len(req.Header) > MaxRequestFields:
		return ErrTooManyFields
	}
	for _, f := range req.Header {
		if f.Is("Expect") && f.Value != "" && !strings.EqualFold(f.Value, "100-continue") {
			return errExpectation
		}
	}
	return nil
}

// validTarget also refuses '#', at which some origins end the path and others do not.
func validTarget(target string) bool {
	inPath := true
	for i := range len(target) {
		switch c := target[i]; {
		case c <= ' ' || c == 0x7f || c == '#':
			return false
		case c == '?':
			inPath = false
		case c == '%' && inPath:
			if i+2 >= len(target) || !isHex(target[i+1]) || !isHex(target[i+2]) {
				return false
			}
		}
	}
	return strings.HasPrefix(target, "/")
}

func isHex(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F'
}
