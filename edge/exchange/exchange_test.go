package exchange

import (
	"hash/fnv"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOrderHashIsFNVOfTheNames(t *testing.T) {
	var order OrderHash
	for _, name := range []string{"Host", "COOKIE", "cookie", "User-Agent", "Cookie"} {
		order.Add(name)
	}
	want := fnv.New64a()
	_, _ = want.Write([]byte("host:cookie:user-agent:cookie:"))
	if order.Sum() != want.Sum64() {
		t.Errorf("got %x, want %x", order.Sum(), want.Sum64())
	}
}

func TestHeaderMatchesInAnyCase(t *testing.T) {
	h := Header{{"via", "a,\t B "}, {"Other", "c"}, {"VIA", "d"}}
	if got := slices.Collect(h.Values("Via")); len(got) != 2 || got[0] != h.Get("Via") || got[1] != "d" {
		t.Errorf("values: %q", got)
	}
	for token, want := range map[string]bool{"a": true, "b": true, "d": true, "c": false, "a,": false} {
		if h.HasToken("Via", token) != want {
			t.Errorf("token %q: want %t", token, want)
		}
	}
}

func TestAValueCannotStartALine(t *testing.T) {
	for value, want := range map[string]string{"a\r\nb: c": "a  b: c", "a\nb": "a b", "a\rb": "a b", "a\tb": "a\tb"} {
		if got := string(AppendField([]byte("\r\n"), "X", value)); got != "\r\nX: "+want+"\r\n" {
			t.Errorf("%q became %q", value, got)
		}
	}
}

func TestKeptTextSurvivesMoreKeeping(t *testing.T) {
	var x Exchange
	text := []byte("first")
	first := x.Keep(text)
	copy(text, "other")
	x.Keep(make([]byte, 1000))
	if first != "first" || x.Keep(nil) != "" {
		t.Errorf("got %q", first)
	}
}

func TestFromHTTP(t *testing.T) {
	r := httptest.NewRequestWithContext(t.Context(), "POST", "https://site/a?b", strings.NewReader("body"))
	r.RemoteAddr, r.Header = "[::ffff:192.0.2.1]:5", http.Header{"B": {"2", "1"}, "A": {"3"}, "Content-Length": {"4"}}
	w := httptest.NewRecorder()
	a := FromHTTP(w, r)
	want := Request{
		Method: "POST", Host: "site", Target: "/a?b", Header: Header{{"A", "3"}, {"B", "2"}, {"B", "1"}},
		ContentLength: 4, DeclaresLength: true,
	}
	if diff := cmp.Diff(want, a.Request); diff != "" || a.Peer.String() != "192.0.2.1:5" || a.TLS == nil {
		t.Errorf("peer %v, TLS %v, request:\n%s", a.Peer, a.TLS, diff)
	}

	a.Respond(http.StatusTeapot, Header{{"x-kept", a.Keep([]byte("mine"))}}, []byte("tea"))
	a.Finish()
	a.Reset()
	a.Keep([]byte("next"))
	if w.Code != http.StatusTeapot || w.Header().Get("X-Kept") != "mine" || w.Body.String() != "tea" {
		t.Errorf("got %d %v %q", w.Code, w.Header(), w.Body)
	}
}
