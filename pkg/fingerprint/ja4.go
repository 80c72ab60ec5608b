package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

const (
	hexDigits    = "0123456789abcdef"
	ja4EmptyHash = "000000000000"
)

// ja4 follows FoxIO's specification of JA4 for TLS over TCP.
func (h *hello) ja4() string {
	out := append(make([]byte, 0, 36), 't')
	out = append(out, h.ja4Version()...)
	if slices.Contains(h.extensions, extServerName) {
		out = append(out, 'd')
	} else {
		out = append(out, 'i')
	}
	out = appendCount(out, len(h.ciphers))
	out = appendCount(out, len(h.extensions))
	out = appendALPN(out, h.firstALPN)

	out = appendHash(out, slices.Clone(h.ciphers), nil)
	hashed := slices.DeleteFunc(slices.Clone(h.extensions), func(kind uint16) bool {
		return kind == extServerName || kind == extALPN
	})
	return string(appendHash(out, hashed, h.signatures))
}

func (h *hello) ja4Version() string {
	version := h.legacyVersion
	if len(h.versions) > 0 {
		version = slices.Max(h.versions)
	}
	switch version {
	case 0x0304:
		return "13"
	case 0x0303:
		return "12"
	case 0x0302:
		return "11"
	case 0x0301:
		return "10"
	case 0x0300:
		return "s3"
	case 0x0002:
		return "s2"
	}
	return "00"
}

func appendCount(out []byte, n int) []byte {
	n = min(n, 99)
	return append(out, hexDigits[n/10], hexDigits[n%10])
}

func appendALPN(out, name []byte) []byte {
	if len(name) == 0 {
		return append(out, "00"...)
	}
	first, last := name[0], name[len(name)-1]
	if isAlphanumeric(first) && isAlphanumeric(last) {
		return append(out, first, last)
	}
	return append(out, hexDigits[first>>4], hexDigits[last&0xf])
}

func isAlphanumeric(b byte) bool {
	return '0' <= b && b <= '9' || 'A' <= b && b <= 'Z' || 'a' <= b && b <= 'z'
}

// appendHash appends one of JA4's hashed sections. It sorts unordered in place.
func appendHash(out []byte, unordered, ordered []uint16) []byte {
	out = append(out, '_')
	if len(unordered) == 0 {
		return append(out, ja4EmptyHash...)
	}
	slices.Sort(unordered)
	text := appendHexList(make([]byte, 0, 512), unordered)
	if len(ordered) > 0 {
		text = appendHexList(append(text, '_'), ordered)
	}
	sum := sha256.Sum256(text)
	return hex.AppendEncode(out, sum[:len(ja4EmptyHash)/2])
}

func appendHexList(text []byte, values []uint16) []byte {
	for i, v := range values {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, hexDigits[v>>12], hexDigits[v>>8&0xf], hexDigits[v>>4&0xf], hexDigits[v&0xf])
	}
	return text
}
