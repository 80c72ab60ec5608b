package fingerprint

import (
	"crypto/md5" //nolint:gosec // JA3 is defined as an MD5; it is a label and protects nothing.
	"encoding/hex"
	"strconv"
)

func (h *hello) ja3() string {
	text := strconv.AppendUint(make([]byte, 0, 512), uint64(h.legacyVersion), 10)
	text = appendJA3Field(text, h.ciphers)
	text = appendJA3Field(text, h.extensions)
	text = appendJA3Field(text, h.groups)
	text = appendJA3Field(text, h.pointFormats)
	sum := md5.Sum(text) //nolint:gosec // See the import.
	return hex.EncodeToString(sum[:])
}

func appendJA3Field[T uint8 | uint16](text []byte, values []T) []byte {
	text = append(text, ',')
	for i, v := range values {
		if i > 0 {
			text = append(text, '-')
		}
		text = strconv.AppendUint(text, uint64(v), 10)
	}
	return text
}
