package proxy

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
)

const apiKeyHeader = "X-Api-Key" //nolint:gosec // A header's name.

// keyHasher is policy.HashAPIKey with its state kept, so that a flood that carries
// API keys does not also feed the garbage collector.
type keyHasher struct {
	secret, buffer []byte
	mac            hash.Hash
}

// hash returns zero while there is no secret.
func (h *keyHasher) hash(secret []byte, apiKey string) uint64 {
	if len(secret) == 0 {
		return 0
	}
	if !bytes.Equal(secret, h.secret) {
		h.secret, h.mac = secret, hmac.New(sha256.New, secret)
	}
	h.buffer = append(h.buffer[:0], apiKey...)
	h.mac.Reset()
	h.mac.Write(h.buffer)
	h.buffer = h.mac.Sum(h.buffer[:0])
	return max(1, binary.BigEndian.Uint64(h.buffer))
}
