// Package challenge issues proofs of work, and the clearances that solving one earns.
// It keeps no state: any edge with the fleet's keys honours what another issued.
package challenge

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-project/seawall/edge/signing"
	"github.com/seawall-project/seawall/pkg/policy"
	"github.com/seawall-project/seawall/pkg/record"
)

const (
	// SolvePath is where a solution is posted, in SolutionHeader.
	SolvePath = "/.seawall/solve"
	// SolutionHeader holds a token, a dot and a decimal nonce. Being a header, it cannot
	// be sent by another site's page.
	SolutionHeader = "Seawall-Solution"

	// Difficulty is how many zero bits a solution's hash starts with.
	Difficulty = 17
	// TimeToSolve is how long a token is accepted.
	TimeToSolve = 10 * time.Minute
	// ClearanceLifetime counts from the challenge, not from its solution.
	ClearanceLifetime = time.Hour
)

// The reasons for which Redeem refuses a solution.
var (
	ErrMalformed = errors.New("the solution is not a token, a dot and a number")
	ErrUnsolved  = errors.New("the number does not solve the challenge")
	ErrForeign   = errors.New("the challenge was not issued to this browser for this site")
	ErrExpired   = errors.New("the challenge has expired")
)

// Tokens and clearances are base64url, and start alike: a tag over the rest, a version, the
// kind and difficulty of the challenge, the Unix second at which the clearance ends, and an id.
// A token's id is the challenged request's, and it goes on with its own deadline and that
// request's policy and path. Each carries its own terms, so a change of settings fails nobody.
const (
	versionAt    = signing.TagLen
	kindAt       = versionAt + 1
	difficultyAt = kindAt + 1
	expiresAt    = difficultyAt + 1
	idAt         = expiresAt + 4
	clearanceLen = idAt + 8

	deadlineAt  = clearanceLen
	policyAt    = deadlineAt + 4
	pathAt      = policyAt + 8
	maxTokenLen = pathAt + record.MaxPath

	version         = 1
	kindProofOfWork = 1
)

var encoding = base64.RawURLEncoding

// A Holder is whom a challenge or a clearance is good for. It leaves out the address,
// since phones change networks.
type Holder struct {
	Host      string
	UserAgent string
}

// Cause is the request that was challenged.
type Cause struct {
	RequestID int64
	Policy    policy.ID
	Path      string // cut at record.MaxPath
}

// An Issuer issues and checks challenges and clearances. It is safe for concurrent use.
type Issuer struct{ ring *signing.Ring }

// NewIssuer returns an Issuer that signs with the ring's keys.
func NewIssuer(ring *signing.Ring) Issuer { return Issuer{ring} }

// AppendToken appends a new challenge, in characters that are safe in HTML, JSON and headers.
func (i Issuer) AppendToken(dst []byte, holder Holder, cause Cause, now time.Time) []byte {
	var buffer [maxTokenLen]byte
	token := buffer[:pathAt+copy(buffer[pathAt:], cause.Path)]
	token[versionAt], token[kindAt], token[difficultyAt] = version, kindProofOfWork, Difficulty
	putTime(token[expiresAt:], now.Add(ClearanceLifetime))
	binary.BigEndian.PutUint64(token[idAt:], uint64(cause.RequestID))
	putTime(token[deadlineAt:], now.Add(TimeToSolve))
	binary.BigEndian.PutUint64(token[policyAt:], uint64(cause.Policy))
	return i.appendSigned(dst, signing.Challenge, token, holder)
}

// Redeem checks the value of SolutionHeader. The clearance's id and expiry derive from the
// challenge, so a solution sent twice earns nothing new.
func (i Issuer) Redeem(solution string, holder Holder, now time.Time) (Clearance, Cause, error) {
	var buffer [maxTokenLen]byte
	text, number, _ := strings.Cut(solution, ".")
	token := decode(buffer[:], text)
	nonce, err := strconv.ParseUint(number, 10, 64)
	switch {
	case err != nil || len(token) < pathAt || token[kindAt] != kindProofOfWork:
		return Clearance{}, Cause{}, ErrMalformed
	case !solves(token, nonce):
		return Clearance{}, Cause{}, ErrUnsolved
	case !i.verify(signing.Challenge, token, holder):
		return Clearance{}, Cause{}, ErrForeign
	case !now.Before(timeOf(token[deadlineAt:])):
		return Clearance{}, Cause{}, ErrExpired
	}
	earned := Clearance{
		ID:         max(binary.BigEndian.Uint64(token[signing.TagLen-8:]), 1), // zero means none
		Expires:    timeOf(token[expiresAt:]),
		kind:       token[kindAt],
		difficulty: token[difficultyAt],
	}
	return earned, Cause{
		RequestID: int64(binary.BigEndian.Uint64(token[idAt:])),
		Policy:    policy.ID(binary.BigEndian.Uint64(token[policyAt:])),
		Path:      string(token[pathAt:]),
	}, nil
}

// Solve does a browser's work on a token, for the demo and for tests. It returns the value
// of SolutionHeader.
func Solve(text string) (string, error) {
	const hardest = 28 // about half a minute
	token := decode(make([]byte, maxTokenLen), text)
	if len(token) < pathAt || token[difficultyAt] > hardest {
		return "", errors.New("not a challenge that can be solved here")
	}
	var nonce uint64
	for !solves(token, nonce) {
		nonce++
	}
	return text + "." + strconv.FormatUint(nonce, 10), nil
}

// solves reports whether the SHA-256 of the token's tag and the nonce starts with enough zeros.
func solves(token []byte, nonce uint64) bool {
	var input [signing.TagLen + 8]byte
	copy(input[:], token[:signing.TagLen])
	binary.BigEndian.PutUint64(input[signing.TagLen:], nonce)
	sum := sha256.Sum256(input[:])
	return bits.LeadingZeros32(binary.BigEndian.Uint32(sum[:])) >= int(token[difficultyAt])
}

func (i Issuer) appendSigned(dst []byte, purpose signing.Purpose, message []byte, holder Holder) []byte {
	tag := i.ring.Sign(purpose, message[versionAt:], holder.Host, holder.UserAgent)
	copy(message, tag[:])
	return encoding.AppendEncode(dst, message)
}

func (i Issuer) verify(purpose signing.Purpose, message []byte, holder Holder) bool {
	return i.ring.Verify(signing.Tag(message), purpose, message[versionAt:], holder.Host, holder.UserAgent)
}

// decode returns nil unless text is a token or a clearance of this version that fits in buffer.
func decode(buffer []byte, text string) []byte {
	if encoding.DecodedLen(len(text)) > len(buffer) {
		return nil
	}
	n, err := encoding.Decode(buffer, []byte(text))
	if err != nil || n < clearanceLen || buffer[versionAt] != version {
		return nil
	}
	return buffer[:n]
}

func putTime(field []byte, t time.Time) { binary.BigEndian.PutUint32(field, uint32(t.Unix())) }
func timeOf(field []byte) time.Time     { return time.Unix(int64(binary.BigEndian.Uint32(field)), 0) }
