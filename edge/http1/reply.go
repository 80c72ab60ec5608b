package http1

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/seawall-project/seawall/edge/exchange"
)

var errStatusLine = malformed("the status line is not valid")

// Reply is the head of a reply.
type Reply struct {
	Status int
	// Header holds the fields in order, without Content-Length and Transfer-Encoding.
	Header exchange.Header
	// DeclaredLength is the Content-Length, which a reply without a body may
	// have too, or exchange.UnknownLength.
	DeclaredLength int64
	Framing
}

// ReadReply reads the head of a reply to a request with that method, reusing
// reply.Header's storage. A fault of the reply is an *Error.
func (r *Reader) ReadReply(method string, reply *Reply) error {
	head, err := r.block(MaxReplyHead)
	if err != nil {
		return err
	}
	text := lines{rest: head, padded: true}
	protocol, status, err := parseStatusLine(text.next())
	if err != nil {
		return err
	}
	*reply = Reply{Status: status, Header: reply.Header[:0]}
	var gathered framingFields
	for {
		f, err := text.field()
		if err != nil {
			return err
		}
		if f.Name == "" {
			break
		}
		if len(reply.Header) == MaxReplyFields {
			return ErrTooManyFields
		}
		if !gathered.take(f) {
			reply.Header = append(reply.Header, f)
		}
	}
	if reply.Framing, err = gathered.framing(protocol); err != nil {
		return err
	}
	reply.DeclaredLength = reply.Length
	switch {
	case !exchange.BodyAllowed(method, status):
		reply.Length, reply.Chunked = 0, false
	case reply.Length == exchange.UnknownLength && !reply.Chunked:
		reply.KeepAlive = false
	}
	return nil
}

func parseStatusLine(line string) (exchange.Protocol, int, error) {
	version, line, _ := strings.Cut(line, " ")
	code, _, _ := strings.Cut(line, " ")
	status, err := strconv.Atoi(code)
	switch {
	case err != nil || len(code) != 3 || status < http.StatusContinue:
	case version == "HTTP/1.1":
		return exchange.HTTP11, status, nil
	case version == "HTTP/1.0":
		return exchange.HTTP10, status, nil
	}
	return 0, 0, errStatusLine
}
