package fingerprint

import (
	"fmt"

	"golang.org/x/crypto/cryptobyte"
)

const (
	extServerName          = 0
	extSupportedGroups     = 10
	extPointFormats        = 11
	extSignatureAlgorithms = 13
	extALPN                = 16
	extSupportedVersions   = 43

	randomLen = 32
)

// hello holds what the fingerprints use of a ClientHello, in the order sent, without GREASE.
type hello struct {
	legacyVersion uint16
	versions      []uint16
	ciphers       []uint16
	extensions    []uint16
	groups        []uint16
	signatures    []uint16
	pointFormats  []byte
	firstALPN     []byte
}

func parseHello(body cryptobyte.String) (hello, error) {
	var h hello
	var skipped, ciphers, extensions cryptobyte.String
	switch {
	case !body.ReadUint16(&h.legacyVersion) || !body.Skip(randomLen) || !body.ReadUint8LengthPrefixed(&skipped):
		return h, fmt.Errorf("%w: it ends before its cipher suites", ErrMalformed)
	case !body.ReadUint16LengthPrefixed(&ciphers) || len(ciphers)%2 != 0:
		return h, fmt.Errorf("%w: the cipher suites have a wrong length", ErrMalformed)
	case !body.ReadUint8LengthPrefixed(&skipped):
		return h, fmt.Errorf("%w: the compression methods have a wrong length", ErrMalformed)
	case !body.Empty() && !body.ReadUint16LengthPrefixed(&extensions):
		return h, fmt.Errorf("%w: the extensions have a wrong length", ErrMalformed)
	}
	h.ciphers = codes(ciphers)
	h.extensions = make([]uint16, 0, 24)
	for !extensions.Empty() {
		var kind uint16
		var data cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) {
			return h, fmt.Errorf("%w: extension %d runs past the end", ErrMalformed, kind)
		}
		if !isGREASE(kind) {
			h.addExtension(kind, data)
		}
	}
	return h, nil
}

// addExtension reads a body that makes no sense as an empty one: judging it is the TLS server's job.
func (h *hello) addExtension(kind uint16, data cryptobyte.String) {
	h.extensions = append(h.extensions, kind)
	var list cryptobyte.String
	switch kind {
	case extSupportedGroups:
		data.ReadUint16LengthPrefixed(&list)
		h.groups = codes(list)
	case extPointFormats:
		data.ReadUint8LengthPrefixed(&list)
		h.pointFormats = list
	case extSignatureAlgorithms:
		data.ReadUint16LengthPrefixed(&list)
		h.signatures = codes(list)
	case extSupportedVersions:
		data.ReadUint8LengthPrefixed(&list)
		h.versions = codes(list)
	case extALPN:
		data.ReadUint16LengthPrefixed(&list)
		h.firstALPN = firstProtocol(list)
	}
}

func firstProtocol(list cryptobyte.String) []byte {
	var name cryptobyte.String
	for list.ReadUint8LengthPrefixed(&name) {
		if len(name) != 2 || !isGREASE(uint16(name[0])<<8|uint16(name[1])) {
			return name
		}
	}
	return nil
}

// codes returns a list's 16-bit values, without GREASE.
func codes(list cryptobyte.String) []uint16 {
	values := make([]uint16, 0, len(list)/2)
	var v uint16
	for list.ReadUint16(&v) {
		if !isGREASE(v) {
			values = append(values, v)
		}
	}
	return values
}

// isGREASE reports whether v is one of the sixteen values that RFC 8701 lets clients send at random.
func isGREASE(v uint16) bool { return v&0x0f0f == 0x0a0a && v>>8 == v&0xff }
