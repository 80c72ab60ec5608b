// Package enrol is a node's side of joining a cluster, and of calling its centers.
package enrol

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

const tokenPrefix = "swjoin1."

// Token lets a node join. It pins the cluster's authority, so the node cannot be lured into another.
type Token struct {
	Pin    [sha256.Size]byte
	Secret string
}

// Text is the token as an operator copies it.
func (t Token) Text() string {
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(t.Pin[:]) + "." + t.Secret
}

// ParseToken reads what Text wrote. Its error never repeats the text, which may be a secret.
func ParseToken(text string) (Token, error) {
	rest, prefixed := strings.CutPrefix(strings.TrimSpace(text), tokenPrefix)
	pinText, secret, _ := strings.Cut(rest, ".")
	pin, err := base64.RawURLEncoding.DecodeString(pinText)
	if !prefixed || err != nil || len(pin) != sha256.Size || secret == "" {
		return Token{}, errors.New("is not a whole join token: `seawall join-tokens create` prints one")
	}
	return Token{[sha256.Size]byte(pin), secret}, nil
}
