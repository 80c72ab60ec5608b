package http1

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/seawall-project/seawall/edge/exchange"
)

const (
	post    = "POST / HTTP/1.1\r\nHost: a\r\n"
	chunked = post + "Transfer-Encoding: chunked\r\n\r\n"
)

// refused maps requests to the status that they get.
var refused = map[string]int{
	post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": 400,
	post + "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx":                  400,
	post + "Content-Length: 1, 1\r\n\r\nx":                                    400,
	post + "Content-Length: +1\r\n\r\nx":                                      400,
	post + "Content-Length: -1\r\n\r\n":                                       400,
	post + "Content-Length: 0x1\r\n\r\nx":                                     400,
	post + "Content-Length:\r\n\r\n":                                          400,
	post + "Content-Length: 9223372036854775808\r\n\r\n":                      400,
	post + "Content-Length : 1\r\n\r\nx":                                      400,
	post + "X: a\nContent-Length: 1\r\n\r\nx":                                 400,
	post + "X: a\rContent-Length: 1\r\n\r\nx":                                 400,
	post + "X: a\r\n Content-Length: 1\r\n\r\nx":                              400,
	post + "X: a\x00b\r\n\r\n":                                                400,
	post + ": a\r\n\r\n":                                                      400,
	post + "Transfer-Encoding: identity\r\n\r\n":                              400,
	post + "Transfer-Encoding: chunked, gzip\r\n\r\n":                         400,
	post + "Transfer-Encoding: chunked,\r\n\r\n":                              400,
	post + "Transfer-Encoding: \vchunked\r\n\r\n":                             400,
	post + "Transfer-Encoding: chun\u212aed\r\n\r\n":                          400,
	post + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n": 400,
	post + "Transfer-Encoding: gzip, chunked\r\n\r\n":                         501,
	post + "Expect: y 100-continue\r\n\r\n":                                   417,
	post + "Host: b\r\n\r\n":                                                  400,
	"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n":          400,
	"GET / HTTP/1.1\r\n\r\n":                                                  400,
	"GET / HTTP/1.1\r\nHost: a b\r\n\r\n":                                     400,
	"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n":                                     400,
	"GET  / HTTP/1.1\r\nHost: a\r\n\r\n":                                      400,
	"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n":                                    400,
	"GET /a\tb HTTP/1.1\r\nHost: a\r\n\r\n":                                   400,
	"GET /a#b HTTP/1.1\r\nHost: a\r\n\r\n":                                    400,
	"GET /%4 HTTP/1.1\r\nHost: a\r\n\r\n":                                     400,
	"GET a HTTP/1.1\r\nHost: a\r\n\r\n":                                       400,
	"GET * HTTP/1.1\r\nHost: a\r\n\r\n":                                       400,
	"GET http://u@a/ HTTP/1.1\r\nHost: a\r\n\r\n":                             400,
	"GET ftp://a/ HTTP/1.1\r\nHost: a\r\n\r\n":                                400,
	"G(T / HTTP/1.1\r\nHost: a\r\n\r\n":                                       400,
	"GET /\r\n\r\n":                                                           400,
	"GET / HTTP/3.0\r\nHost: a\r\n\r\n":                                       505,
	"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n":                               501,
	"\x16\x03\x01":                                                            400,
	strings.Repeat("\r\n", 20):                                                400,
	chunked + "1\nx\r\n0\r\n\r\n":                                             400,
	chunked + "1;a\nb\r\nx\r\n0\r\n\r\n":                                      400,
	chunked + "1;a\rb\r\nx\r\n0\r\n\r\n":                                      400,
	chunked + "1\r\nx\n0\r\n\r\n":                                             400,
	chunked + "1\r\nxyz0\r\n\r\n":                                             400,
	chunked + "0x1\r\nx\r\n0\r\n\r\n":                                         400,
	chunked + "+1\r\nx\r\n0\r\n\r\n":                                          400,
	chunked + " 1\r\nx\r\n0\r\n\r\n":                                          400,
	chunked + "\r\n\r\n":                                                      400,
	chunked + "10000000000000001\r\nx\r\n0\r\n\r\n":                           400,
	chunked + "0\r\n\n":                                                       400,
	chunked + "0\r\nGET / HTTP/1.1\r\n\r\n":                                   400,
	chunked + strings.Repeat("1;"+strings.Repeat("e", 4000)+"\r\nx\r\n", 5):   400,
	chunked + "0\r\nX: " + strings.Repeat("v", MaxTrailer):                    400,
	"GET /" + strings.Repeat("t", MaxTarget) + " HTTP/1.1\r\nHost: a\r\n\r\n": 414,
	"GET /" + strings.Repeat("t", MaxRequestHead):                             414,
	post + "X: " + strings.Repeat("v", MaxRequestHead):                        431,
	post + strings.Repeat("X: v\r\n", MaxRequestFields+1) + "\r\n":            431,
}

// accepted maps requests to whether their connection stays open.
var accepted = map[string]bool{
	"GET /a?b=%zz HTTP/1.1\r\nHost: [::1]:80\r\nX:\t\xff \r\nx: \r\n\r\n": true,
	"\r\nM-SEARCH HTTP://a:1 HTTP/1.1\r\nHost: b\r\n\r\n":                 true,
	"OPTIONS * HTTP/1.1\r\nHost: a\r\nConnection: x, Close\r\n\r\n":       false,
	"GET / HTTP/1.0\r\n\r\n":                                               false,
	"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n":                     true,
	"GET / HTTP/1.1\nHost: a\n\n":                                          false,
	post + "Content-Length: 003\r\n\r\nabc":                                true,
	chunked + "A;x=\"y\"\r\n0123456789\r\n01 \r\nx\r\n0\r\nSum: 1\r\n\r\n": true,
	post + strings.Repeat("X: v\r\n", MaxRequestFields) + "\r\n":           true,
}

func reading(src io.Reader) *Reader {
	r := NewReader(2 * minRoom)
	r.Reset(src)
	return r
}

func TestRefusedRequests(t *testing.T) {
	for text, status := range refused {
		_, err := ourRequest(reading(strings.NewReader(text)))
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Status != status {
			t.Errorf("%.90q: got %v, want status %d", text, err, status)
		}
	}
}

func TestAcceptedRequests(t *testing.T) {
	for text, keepAlive := range accepted {
		if got, err := ourRequest(reading(strings.NewReader(text))); err != nil || got.KeepAlive != keepAlive {
			t.Errorf("%.90q: got keep-alive %t and error %v", text, got.KeepAlive, err)
		}
	}
}

// choppy gives its input in pieces of the sizes listed, over and over.
type choppy struct {
	rest  []byte
	sizes []int
	calls int
}

func (c *choppy) Read(p []byte) (int, error) {
	if len(c.rest) == 0 {
		return 0, io.EOF
	}
	c.calls++
	n := copy(p[:min(len(p), c.sizes[c.calls%len(c.sizes)])], c.rest)
	c.rest = c.rest[n:]
	return n, nil
}

// Whatever net/http writes must be accepted, however it is cut, with each head
// intact after its body has been read.
func TestRequestsWrittenByNetHTTP(t *testing.T) {
	sized := func(most int) *rapid.Generator[string] {
		return rapid.Custom(func(t *rapid.T) string {
			return strings.Repeat(rapid.StringMatching(`[a-z]{1,3}`).Draw(t, "unit"), rapid.IntRange(0, most).Draw(t, "times"))
		})
	}
	rapid.Check(t, func(t *rapid.T) {
		var wire bytes.Buffer
		count := rapid.IntRange(1, 4).Draw(t, "requests")
		for range count {
			request, err := http.NewRequest(http.MethodPost, "http://a/"+sized(2000).Draw(t, "path"), strings.NewReader(sized(60_000).Draw(t, "body")))
			if err != nil {
				t.Fatal(err)
			}
			for _, value := range rapid.SliceOfN(sized(4000), 0, 4).Draw(t, "values") {
				request.Header.Add("X-Value", value)
			}
			if rapid.Bool().Draw(t, "chunked") {
				request.ContentLength, request.TransferEncoding = -1, []string{"chunked"}
				request.Trailer = http.Header{"Sum": {sized(500).Draw(t, "trailer")}}
			}
			if err := request.Write(&wire); err != nil {
				t.Fatal(err)
			}
		}
		sizes := rapid.SliceOfN(rapid.IntRange(1, 70_000), 1, 5).Draw(t, "reads")
		if got := compareRequests(t, wire.Bytes(), sizes); got != count {
			t.Fatalf("read %d of %d requests", got, count)
		}
	})
}

// hesitant times out before each byte.
type hesitant struct {
	io.Reader
	ready bool
}

func (h *hesitant) Read(p []byte) (int, error) {
	if h.ready = !h.ready; !h.ready {
		return 0, os.ErrDeadlineExceeded
	}
	return h.Reader.Read(p[:1])
}

func TestBodyResumesAfterATimeout(t *testing.T) {
	var body Body
	body.Reset(reading(&hesitant{Reader: strings.NewReader("2\r\nab\r\n1\r\nc\r\n0\r\nSum: 1\r\n\r\n")}), Framing{Chunked: true})
	var got []byte
	for !body.Ended() {
		data, err := body.Next()
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		got = append(got, data...)
	}
	if got := fmt.Sprintf("%s %v", got, body.Trailer()); got != "abc [{Sum 1}]" {
		t.Errorf("got %s", got)
	}
}

const browserRequest = "GET /articles/2024/index.html?page=2 HTTP/1.1\r\nHost: www.example.com\r\nConnection: keep-alive\r\n" +
	"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36\r\n" +
	"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8\r\n" +
	"Sec-Fetch-Site: none\r\nSec-Fetch-Mode: navigate\r\nSec-Fetch-Dest: document\r\n" +
	"Accept-Encoding: gzip, deflate, br, zstd\r\nAccept-Language: en-GB,en;q=0.9\r\nCookie: session=0123456789abcdef; theme=dark\r\n\r\n"

func BenchmarkReadRequest(b *testing.B) {
	src := strings.NewReader("")
	b.Run("http1", func(b *testing.B) {
		r, request := reading(src), exchange.Request{}
		b.ReportAllocs()
		for b.Loop() {
			src.Reset(browserRequest)
			r.Release()
			if _, err := r.ReadRequest(&request); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("nethttp", func(b *testing.B) {
		r := judgeReader(src)
		b.ReportAllocs()
		for b.Loop() {
			src.Reset(browserRequest)
			if _, err := http.ReadRequest(r); err != nil {
				b.Fatal(err)
			}
		}
	})
}
