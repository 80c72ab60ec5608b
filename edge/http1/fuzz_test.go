package http1

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/seawall-project/seawall/edge/exchange"
)

// message is what both parsers must agree on.
type message struct {
	Method, Host, Target string
	Status               int
	Header, Trailer      http.Header
	Length               int64
	Body                 string
	KeepAlive            bool
}

func judgeReader(src io.Reader) *bufio.Reader { return bufio.NewReaderSize(src, 2*MaxTrailer) }

// comparableFields drops the fields that net/http consumes or invents.
func comparableFields(header http.Header) http.Header {
	for name, values := range header {
		switch name {
		case "Host", "Content-Length", "Transfer-Encoding", "Trailer", "Connection", "Cache-Control":
			values = nil
		}
		if len(values) == 0 {
			delete(header, name)
		}
	}
	return header
}

func asMap(fields exchange.Header) http.Header {
	header := http.Header{}
	for _, f := range fields {
		header.Add(f.Name, f.Value)
	}
	return comparableFields(header)
}

func ourBody(r *Reader, framing Framing) (message, error) {
	var body Body
	body.Reset(r, framing)
	content, err := io.ReadAll(&body)
	return message{Body: string(content), Trailer: asMap(body.Trailer()), KeepAlive: framing.KeepAlive}, err
}

func ourRequest(r *Reader) (message, error) {
	var request exchange.Request
	r.Release()
	framing, err := r.ReadRequest(&request)
	if err != nil {
		return message{}, err
	}
	m, err := ourBody(r, framing)
	m.Method, m.Host, m.Target, m.Length = request.Method, request.Host, request.Target, request.ContentLength
	m.Header = asMap(request.Header)
	return m, err
}

func theirRequest(r *bufio.Reader) (message, error) {
	for next, _ := r.Peek(2); string(next) == "\r\n"; next, _ = r.Peek(2) {
		_, _ = r.Discard(2) // net/http's server does this outside ReadRequest.
	}
	request, err := http.ReadRequest(r)
	if err != nil {
		return message{}, err
	}
	content, err := io.ReadAll(request.Body)
	return message{
		Method: request.Method, Host: request.Host, Target: request.RequestURI, Length: request.ContentLength,
		Header: comparableFields(request.Header), Trailer: comparableFields(request.Trailer),
		Body: string(content), KeepAlive: !request.Close,
	}, err
}

type fataler interface{ Fatalf(string, ...any) }

func agree(t fataler, ours, theirs message, theirErr error) {
	if theirErr != nil {
		t.Fatalf("accepted what net/http refuses: %v", theirErr)
	}
	theirs.KeepAlive = theirs.KeepAlive && ours.KeepAlive // Closing is always safe.
	if diff := cmp.Diff(theirs, ours, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("-net/http +ours:\n%s", diff)
	}
}

// compareRequests reads a connection with both parsers until ours stops, and returns how many requests it took.
func compareRequests(t fataler, wire []byte, reads []int) (count int) {
	us, them := reading(&choppy{rest: wire, sizes: reads}), judgeReader(bytes.NewReader(wire))
	for {
		ours, err := ourRequest(us)
		if err != nil {
			return count
		}
		count++
		theirs, err := theirRequest(them)
		if err == nil && theirs.Target != "*" && !strings.HasPrefix(theirs.Target, "/") {
			ours.Target, theirs.Target = pathAndQuery(t, "http://a"+ours.Target), pathAndQuery(t, theirs.Target)
		}
		if agree(t, ours, theirs, err); !ours.KeepAlive {
			return count
		}
	}
}

func pathAndQuery(t fataler, absolute string) string {
	u, err := url.ParseRequestURI(absolute)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return u.RequestURI()
}

func FuzzRequestsAgainstNetHTTP(f *testing.F) {
	for text := range accepted {
		f.Add([]byte(text+browserRequest), uint8(255))
	}
	for text := range refused {
		if len(text) < 200 {
			f.Add([]byte(text), uint8(0))
		}
	}
	f.Fuzz(func(t *testing.T, wire []byte, readSize uint8) {
		compareRequests(t, wire, []int{1 + int(readSize)})
	})
}

func FuzzRepliesAgainstNetHTTP(f *testing.F) {
	const next = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx"
	for _, text := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\nSet-Cookie: a\r\n\r\nab",
		"HTTP/1.1 200\nTransfer-Encoding: chunked\n\n1;x\r\na\r\n0\r\nSum: 1\r\n\r\n",
		"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n\r\nuntil the end",
		"HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n",
		"HTTP/1.1 204 \r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n",
	} {
		f.Add([]byte(text+next), uint8(0), false)
		f.Add([]byte(text+next), uint8(255), true)
	}
	f.Fuzz(func(t *testing.T, wire []byte, readSize uint8, head bool) {
		if bytes.Contains(wire, []byte(" :")) {
			return // A proxy must mend such a field, and net/http keeps it as it is.
		}
		request := &http.Request{Method: http.MethodGet}
		if head {
			request.Method = http.MethodHead
		}
		us, them := reading(&choppy{rest: wire, sizes: []int{1 + int(readSize)}}), judgeReader(bytes.NewReader(wire))
		for reply := (Reply{Framing: Framing{KeepAlive: true}}); reply.KeepAlive; us.Release() {
			if us.ReadReply(request.Method, &reply) != nil {
				return
			}
			ours, err := ourBody(us, reply.Framing)
			if err != nil {
				return
			}
			ours.Status, ours.Header = reply.Status, asMap(reply.Header)
			theirs, err := theirReply(them, request)
			agree(t, ours, theirs, err)
		}
	})
}

func theirReply(r *bufio.Reader, request *http.Request) (message, error) {
	response, err := http.ReadResponse(r, request) //nolint:bodyclose // It is read to its end.
	if err != nil {
		return message{}, err
	}
	content, err := io.ReadAll(response.Body)
	return message{
		Status: response.StatusCode, Header: comparableFields(response.Header), Trailer: comparableFields(response.Trailer),
		Body: string(content), KeepAlive: !response.Close,
	}, err
}
