package fingerprint_test

import (
	"bytes"
	"crypto/md5"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	utls "github.com/refraction-networking/utls"
	"golang.org/x/crypto/cryptobyte"
	"pgregory.net/rapid"

	"github.com/seawall-project/seawall/pkg/fingerprint"
)

type extension struct {
	kind uint16
	body []byte
}

func words(values ...uint16) (out []byte) {
	for _, v := range values {
		out = append(out, byte(v>>8), byte(v))
	}
	return out
}

func short(body []byte) []byte { return append([]byte{byte(len(body))}, body...) }
func long(body []byte) []byte  { return append(words(uint16(len(body))), body...) }

func alpn(names ...string) extension {
	var list []byte
	for _, name := range names {
		list = append(list, short([]byte(name))...)
	}
	return extension{16, long(list)}
}

func versions(values ...uint16) extension { return extension{43, short(words(values...))} }

// message builds a ClientHello handshake message; without extensions, it has no block for them.
func message(version uint16, ciphers []uint16, extensions ...extension) []byte {
	body := slices.Concat(words(version), make([]byte, 32), short(nil), long(words(ciphers...)), short([]byte{0}))
	var block []byte
	for _, e := range extensions {
		block = slices.Concat(block, words(e.kind), long(e.body))
	}
	if block != nil {
		body = append(body, long(block)...)
	}
	var b cryptobyte.Builder
	b.AddUint8(1)
	b.AddUint24LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(body) })
	return b.BytesOrPanic()
}

func records(message []byte, size int) (out []byte) {
	for fragment := range slices.Chunk(message, size) {
		out = append(append(out, 22, 3, 1), long(fragment)...)
	}
	return out
}

func parse(t *testing.T, message []byte) fingerprint.Fingerprint {
	t.Helper()
	got, err := fingerprint.Parse(records(message, 1<<14))
	if err != nil {
		t.Fatal(err)
	}
	return got
}

// specExample has the lists of the worked example in the JA4 specification, with GREASE added.
func specExample() []byte {
	ciphers := []uint16{
		0x3a3a, 0x1301, 0x1302, 0x1303, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9, 0xcca8, 0xc013, 0xc014, 0x9c, 0x9d, 0x2f, 0x35,
	}
	return message(0x0303, ciphers,
		extension{kind: 0xdada}, extension{kind: 0x1b}, extension{kind: 0}, extension{kind: 0x33}, alpn("h2", "http/1.1"),
		extension{kind: 0x4469}, extension{kind: 0x17}, extension{kind: 0x2d},
		extension{13, long(words(0x0a0a, 0x403, 0x804, 0x401, 0x503, 0x805, 0x501, 0x806, 0x601))},
		extension{kind: 5}, extension{kind: 0x23}, extension{kind: 0x12}, versions(0xfafa, 0x0304, 0x0303),
		extension{kind: 0xff01}, extension{11, short([]byte{0, 1})}, extension{10, long(words(0x2a2a, 29, 23))}, extension{kind: 0x15})
}

func TestSpecExample(t *testing.T) {
	const ja3 = "771,4865-4866-4867-49195-49199-49196-49200-52393-52392-49171-49172-156-157-47-53," +
		"27-0-51-16-17513-23-45-13-5-35-18-43-65281-11-10-21,29-23,0-1"
	want := fingerprint.Fingerprint{JA4: "t13d1516h2_8daaf6152771_e5627efa2ab1", JA3: fmt.Sprintf("%x", md5.Sum([]byte(ja3)))}
	if got := parse(t, specExample()); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUnusualHellos(t *testing.T) {
	one := []uint16{0x2f}
	var manyCiphers []uint16
	var manyExtensions []extension
	for i := range uint16(120) {
		manyCiphers, manyExtensions = append(manyCiphers, i), append(manyExtensions, extension{kind: 100 + i})
	}
	for name, c := range map[string]struct {
		message []byte
		want    string // a regular expression
	}{
		"SSL 3, no extensions": {message(0x0300, one), "ts3i010000_.*_0{12}"},
		"no ciphers":           {message(0x0301, nil), "t10i000000_0{12}_0{12}"},
		"over 99 of each":      {message(0x0302, manyCiphers, manyExtensions...), "t11i999900_.*"},
		"only SNI and ALPN":    {message(0x0303, one, extension{kind: 0}, alpn("http/1.1")), "t12d0102h1_.*_0{12}"},
		"a draft version":      {message(0x0303, one, versions(0x0303, 0x7f1c)), "t00.*"},
		"only GREASE versions": {message(0x0303, one, versions(0x1a1a)), "t12.*"},
		"almost GREASE":        {message(0x0303, []uint16{0x1a2a}), "t12i01.*"},
		"no ALPN value":        {message(0x0303, one, alpn()), "t12i010100_.*"},
		"empty ALPN value":     {message(0x0303, one, alpn("", "h2")), "t12i010100_.*"},
		"one-letter ALPN":      {message(0x0303, one, alpn("x")), "t12i0101xx_.*"},
		"binary ALPN":          {message(0x0303, one, alpn("\xab\xcd")), "t12i0101ad_.*"},
		"ALPN ends in binary":  {message(0x0303, one, alpn("0\xab")), "t12i01013b_.*"},
		"binary inside ALPN":   {message(0x0303, one, alpn("0\xab\xcd1")), "t12i010101_.*"},
		"ALPN with a new line": {message(0x0303, one, alpn("\r\n")), "t12i01010a_.*"},
		"GREASE ALPN":          {message(0x0303, one, alpn("\x4a\x4a", "h2")), "t12i0101h2_.*"},
		"senseless bodies":     {message(0x0303, one, extension{13, []byte{9}}, extension{43, []byte{9}}), "t12i010200_.*"},
	} {
		if got := parse(t, c.message).JA4; !regexp.MustCompile("^" + c.want + "$").MatchString(got) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestErrors(t *testing.T) {
	whole := records(specExample(), 1<<14)
	overrun := message(0x0303, []uint16{1}, extension{kind: 5})
	overrun[len(overrun)-1] = 9
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"nothing":              {nil, fingerprint.ErrIncomplete},
		"all but a byte":       {whole[:len(whole)-1], fingerprint.ErrIncomplete},
		"HTTP":                 {[]byte("G"), fingerprint.ErrNotHello},
		"a ServerHello":        {records([]byte{2, 0, 0, 0}, 9), fingerprint.ErrNotHello},
		"an empty hello":       {records([]byte{1, 0, 0, 0}, 9), fingerprint.ErrMalformed},
		"extension overrun":    {records(overrun, 99), fingerprint.ErrMalformed},
		"announced too large":  {records([]byte{1, 0xff, 0, 0}, 9), fingerprint.ErrTooLarge},
		"endless empty record": {bytes.Repeat([]byte{22, 3, 1, 0, 0}, fingerprint.MaxSize), fingerprint.ErrTooLarge},
		"behind an alert":      {append([]byte{21, 3, 1, 0, 2, 1, 90}, whole...), nil},
		"before early data":    {append(slices.Clip(whole), 23, 3, 3, 0, 1, 0), nil},
	} {
		if _, err := fingerprint.Parse(c.data); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestSplittingChangesNothing(t *testing.T) {
	want := parse(t, specExample())
	rapid.Check(t, func(t *rapid.T) {
		data := records(specExample(), rapid.IntRange(1, 300).Draw(t, "record"))
		got, err := collect(data, rapid.IntRange(1, 300).Draw(t, "read"))
		if err != nil || got != want {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

// collect feeds data through one reused buffer, as a connection does.
func collect(data []byte, size int) (got fingerprint.Fingerprint, err error) {
	var c fingerprint.Collector
	buffer, err := make([]byte, size), fingerprint.ErrIncomplete
	for len(data) > 0 && errors.Is(err, fingerprint.ErrIncomplete) {
		n := copy(buffer, data)
		got, err = c.Add(buffer[:n])
		data = data[n:]
	}
	return got, err
}

// sentBy returns the fingerprint of the hello that a real TLS client writes.
func sentBy(t *testing.T, handshake func(net.Conn) error) fingerprint.Fingerprint {
	t.Helper()
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = handshake(client) }() // it fails when the server hangs up
	var c fingerprint.Collector
	for buffer := make([]byte, 700); ; {
		n, err := server.Read(buffer)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := c.Add(buffer[:n]); err == nil {
			return got
		} else if !errors.Is(err, fingerprint.ErrIncomplete) {
			t.Fatal(err)
		}
	}
}

func TestRealClients(t *testing.T) {
	chrome := func(conn net.Conn) error {
		return utls.UClient(conn, &utls.Config{ServerName: "example.com"}, utls.HelloChrome_133).Handshake()
	}
	first, second := sentBy(t, chrome), sentBy(t, chrome)
	if want := "t13d1516h2_8daaf6152771_d8a2da3f94cd"; first.JA4 != want || second.JA4 != want {
		t.Errorf("Chrome's JA4s are %s and %s, want %s", first.JA4, second.JA4, want)
	}
	if first.JA3 == second.JA3 {
		t.Error("Chrome shuffles its extensions, yet its JA3 stayed the same")
	}
	got := sentBy(t, func(conn net.Conn) error {
		return tls.Client(conn, &tls.Config{
			ServerName: "192.0.2.1", MaxVersion: tls.VersionTLS12,
			CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256},
		}).Handshake()
	})
	if !strings.HasPrefix(got.JA4, "t12i01") {
		t.Errorf("crypto/tls with TLS 1.2, an address and one cipher gave %s", got.JA4)
	}
}

func FuzzCollector(f *testing.F) {
	f.Add(records(specExample(), 1<<14), uint8(7))
	f.Add(records(message(0x0300, []uint16{5}), 3), uint8(0))
	// Fingerprints go into headers and logs, so no client may choose what kind of bytes they hold.
	shape := regexp.MustCompile(`^t\w\d[di]\d{4}[[:alnum:]]{2}(_[0-9a-f]{12}){2} [0-9a-f]{32}$`)
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		whole, wholeErr := fingerprint.Parse(data)
		split, splitErr := collect(data, int(size)+1)
		if whole != split || (wholeErr == nil) != (splitErr == nil) {
			t.Fatalf("whole: %v, %v; split: %v, %v", whole, wholeErr, split, splitErr)
		}
		if wholeErr == nil && !shape.MatchString(whole.JA4+" "+whole.JA3) {
			t.Fatalf("misshapen: %q", whole)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	data := records(specExample(), 1<<14)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := fingerprint.Parse(data); err != nil {
			b.Fatal(err)
		}
	}
}
