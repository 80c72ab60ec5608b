package accesslog

import (
	"bytes"
	"math"
	"net/netip"
	"strconv"
	"time"

	"github.com/seawall-project/seawall/pkg/clientip"
)

// parseCount reads a whole number that is not negative.
func parseCount(text []byte) (n int64, ok bool) {
	const maxDigits = 19 // these cannot overflow a uint64
	if len(text) == 0 || len(text) > maxDigits {
		return 0, false
	}
	var sum uint64
	for _, c := range text {
		if !isDigit(c) {
			return 0, false
		}
		sum = sum*10 + uint64(c-'0')
	}
	if sum > math.MaxInt64 {
		return 0, false
	}
	return int64(sum), true
}

func isCount(text []byte) bool {
	_, ok := parseCount(text)
	return ok
}

// isCountOrDash also accepts what logs write for "none".
func isCountOrDash(text []byte) bool { return string(text) == "-" || isCount(text) }

// parseNumber reads a finite number that is not negative, with or without a fraction or an exponent.
func parseNumber(text []byte) (float64, bool) {
	if n, ok := parseCount(text); ok {
		return float64(n), true
	}
	if len(text) == 0 || !isDigit(text[0]) || !isDigit(text[len(text)-1]) {
		return 0, false
	}
	x, err := strconv.ParseFloat(string(text), 64)
	return x, err == nil
}

// maxDuration is longer than any request. A larger figure is in another unit, or is no duration.
const maxDuration = 30 * 24 * time.Hour

// parseDuration reads a number in a unit, a number with a unit of its own
// ("12ms"), or nginx's list of one number for each upstream tried, which it sums.
func parseDuration(text []byte, unit time.Duration) (total time.Duration, ok bool) {
	if hasSuffix(text, "s") {
		d, err := time.ParseDuration(string(text))
		return d, err == nil && d >= 0 && d <= maxDuration
	}
	if unit == unitOfW3C {
		if unit = time.Millisecond; bytes.IndexByte(text, '.') >= 0 {
			unit = time.Second
		}
	}
	if unit <= 0 {
		return 0, false
	}
	for len(text) > 0 {
		var part []byte
		part, text, _ = cut(text, ' ')
		if x, isNumber := parseNumber(bytes.TrimSuffix(part, []byte(","))); isNumber {
			if x *= float64(unit); x > float64(maxDuration-total) {
				return 0, false
			}
			total, ok = total+time.Duration(math.Round(x)), true
		}
	}
	return total, ok
}

// parseAddress reads an address, with or without a port, brackets or a zone.
func parseAddress(text []byte) (netip.Addr, bool) {
	const longest = 64
	if len(text) < len("::") || len(text) > longest {
		return netip.Addr{}, false
	}
	colons := bytes.Count(text, []byte(":"))
	if colons < 2 && text[0] != '[' && (!isDigit(text[0]) || bytes.Count(text, []byte(".")) != 3) {
		return netip.Addr{}, false // most words are no address, and a failed parse allocates
	}
	addr, ok := clientip.ParseEntry(string(text))
	if !ok && colons > 2 {
		return clientip.ParseEntry(string(withoutPort(text)))
	}
	return addr, ok
}

func isAddress(text []byte) bool {
	_, ok := parseAddress(text)
	return ok
}

// withoutPort is for formats that always log a port, even after an IPv6 address without brackets.
func withoutPort(text []byte) []byte {
	if i := bytes.LastIndexByte(text, ':'); i >= 0 && isCount(text[i+1:]) {
		return text[:i]
	}
	return text
}

// isAddressList reports whether text could be an X-Forwarded-For. It looks at
// the last hop, the one that a proxy wrote.
func isAddressList(text []byte) bool {
	return isAddress(bytes.TrimSpace(text[bytes.LastIndexByte(text, ',')+1:]))
}

// isHostName reports whether text is a dotted name or "localhost", with or without a port.
func isHostName(text []byte) bool {
	name := withoutPort(text)
	for _, c := range name {
		if !isLetter(c) && !isDigit(c) && c != '.' && c != '-' && c != '_' {
			return false
		}
	}
	dot := bytes.LastIndexByte(name, '.')
	return dot > 0 && dot < len(name)-1 && isLetter(name[dot+1]) || string(name) == "localhost"
}
