package challenge

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-project/seawall/edge/signing"
)

const (
	// CookieName names the clearance over plain HTTP. Over TLS it takes securePrefix: a browser
	// lets no plain page replace a Secure cookie, so one name would lock those pages out.
	CookieName   = "seawall-clearance"
	securePrefix = "__Host-"

	// maxCookiesChecked bounds the work that one Cookie header can cause. A browser sends two at most.
	maxCookiesChecked = 4
)

// A Clearance is the proof of a solved challenge.
type Clearance struct {
	ID      uint64 // never zero
	Expires time.Time

	kind, difficulty byte
}

// AppendCookie appends the value of the Set-Cookie header that hands a clearance to its holder.
func (i Issuer) AppendCookie(dst []byte, c Clearance, holder Holder, secure bool, now time.Time) []byte {
	var value [clearanceLen]byte
	value[versionAt], value[kindAt], value[difficultyAt] = version, c.kind, c.difficulty
	putTime(value[expiresAt:], c.Expires)
	binary.BigEndian.PutUint64(value[idAt:], c.ID)

	if secure {
		dst = append(dst, securePrefix...)
	}
	dst = i.appendSigned(append(dst, CookieName+"="...), signing.Clearance, value[:], holder)
	// Max-Age, unlike Expires, does not depend on the visitor's clock.
	dst = strconv.AppendInt(append(dst, "; Max-Age="...), c.Expires.Unix()-now.Unix(), 10)
	dst = append(dst, "; Path=/; HttpOnly; SameSite=Lax"...)
	if secure {
		dst = append(dst, "; Secure"...)
	}
	return dst
}

// Cleared returns the id of a valid clearance in the value of a Cookie header, or zero.
// It allocates nothing.
func (i Issuer) Cleared(cookies string, holder Holder, now time.Time) uint64 {
	var buffer [clearanceLen]byte
	for range maxCookiesChecked {
		var found bool
		if _, cookies, found = strings.Cut(cookies, CookieName+"="); !found {
			break
		}
		value := decode(buffer[:], cookies[:min(len(cookies), encoding.EncodedLen(clearanceLen))])
		if value != nil && now.Before(timeOf(value[expiresAt:])) && i.verify(signing.Clearance, value, holder) {
			return binary.BigEndian.Uint64(value[idAt:])
		}
	}
	return 0
}
