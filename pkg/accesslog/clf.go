package accesslog

import (
	"bytes"
	"slices"
	"time"
)

var (
	dialectCommon   = &dialect{name: "common", namedClients: true}
	dialectCombined = &dialect{name: "combined", namedClients: true}
	dialectIngress  = &dialect{name: "ingress-nginx"}
	dialectTraefik  = &dialect{name: "Traefik"}
)

// parseCommon reads the Common Log Format and what servers have added to it:
//
//	[vhost] client ident user [time] "request" status bytes ["referer" "user agent"] [more]
func (p *parser) parseCommon(line []byte) bool {
	before, stamp, after, found := cutStamp(line)
	if !found {
		return false
	}
	// A visitor chooses the user name, so of two times before the request the last is the server's.
	if request := bytes.IndexByte(after, '"'); request > 1 {
		for between := after[:request]; ; {
			gap, next, rest, again := cutStamp(between)
			if !again {
				break
			}
			before, stamp = line[:len(line)-len(after)+len(gap)], next
			after, between = after[len(between)-len(rest):], rest
		}
	}
	f := &p.fields
	f.reset(dialectCommon)
	tail, ok := f.readExchange(p.split(after))
	if !ok {
		f.reset(dialectCommon)
		if tail, ok = f.readExchange(p.splitAtStatus(after)); !ok {
			return false
		}
	}
	if len(tail) >= 2 && isPlainQuoted(tail[0]) && isPlainQuoted(tail[1]) {
		f.dialect = dialectCombined
		f.set(fieldUserAgent, tail[1].text)
		tail = tail[2:]
	}
	f.readTail(tail)
	if f.dialect == dialectTraefik {
		f.set(fieldStart, stamp)
	} else {
		f.set(fieldTime, stamp)
	}
	f.readClient(before)
	return true
}

// splitAtStatus is for a server that escapes nothing, whose request ends at the quote before the status.
func (p *parser) splitAtStatus(text []byte) []word {
	_, text, _ = cut(text, '"')
	for i := range text {
		if startsLike(text[i:], `" 000 `) {
			return appendWords(append(p.words[:0], word{text: text[:i], quoted: true}), text[i+1:])
		}
	}
	return nil
}

func isPlainQuoted(w word) bool { return w.quoted && w.key == nil }

func isStatus(text []byte) bool {
	return len(text) == 3 && isCount(text) || string(text) == "-" || string(text) == "0" || string(text) == "-1"
}

// readExchange reads the request, the status and the size, and returns the words after them.
func (f *fields) readExchange(words []word) (tail []word, ok bool) {
	const maxLead = 6 // words before the request, such as a host or a TLS version
	for i, w := range words[:min(len(words), maxLead)] {
		rest := words[i+1:]
		switch {
		case w.key != nil:
			f.offer(meaningOf(w.key), w.text)
			continue
		case isHostName(w.text):
			f.set(fieldHost, w.text)
			continue
		case len(w.text) == 3 && isCount(w.text):
			f.set(fieldStatus, w.text)
			continue
		case len(rest) > 0 && !w.quoted && isMethod(w.text) && hasPrefix(rest[0].text, "/"):
			// A request without quotes, or with only its target in them.
			f.set(fieldMethod, w.text)
			f.set(fieldTarget, rest[0].text)
			if rest = rest[1:]; len(rest) > 0 && hasPrefix(rest[0].text, "HTTP/") {
				rest = rest[1:]
			}
		case w.quoted && (len(rest) == 0 || !isPlainQuoted(rest[0]) || isStatus(rest[0].text) || f.has(fieldStatus)):
			f.set(fieldTarget, w.text)
		default:
			continue
		}
		if !f.has(fieldStatus) {
			if len(rest) == 0 || !isStatus(rest[0].text) {
				return nil, false
			}
			f.set(fieldStatus, rest[0].text)
			rest = rest[1:]
		}
		return f.readSizes(rest), true
	}
	return nil, false
}

// readSizes reads the size, and whatever numbers some put between it and the referer.
func (f *fields) readSizes(words []word) (tail []word) {
	if len(words) > 0 && words[0].key == nil && (isCount(words[0].text) || !words[0].quoted && isCountOrDash(words[0].text)) {
		f.set(fieldBytes, words[0].text)
		words = words[1:]
	}
	for i, w := range words {
		if isPlainQuoted(w) {
			f.readTail(words[:i])
			return words[i:]
		}
	}
	return words
}

// readTail reads the words that follow the standard ones. Those without a key
// are known by their looks. A bare whole number is left alone: it may be
// microseconds, seconds or bytes.
func (f *fields) readTail(words []word) {
	for i, w := range words {
		text := bytes.TrimSuffix(w.text, []byte(","))
		switch {
		case w.key != nil:
			// After a User-Agent, ua= is the upstream's address.
			if m := meaningOf(w.key); m.field != fieldUserAgent || !f.names(fieldUserAgent) {
				f.offer(m, text)
			}
		case isSeconds(text):
			if f.has(fieldTotal) {
				f.setDuration(fieldTook, text, time.Second)
			}
			f.setDuration(fieldTotal, text, time.Second)
		case hasSuffix(text, "ms") && isCount(text[:len(text)-2]):
			f.set(fieldTotal, text)
			if i >= 3 && isCount(words[i-3].text) { // a count of requests, a router and a server
				f.dialect = dialectTraefik
			}
		case hasPrefix(text, "[") && hasSuffix(text, "]") && i == 2 && f.has(fieldTotal):
			f.dialect = dialectIngress
		case f.dialect == dialectIngress:
			// Its addresses are the upstreams'.
			if i == len(words)-1 && len(text) == 32 {
				f.set(fieldID, text)
			}
		case isJA4(text):
			f.set(fieldJA4, text)
		case w.quoted && isAddressList(text) && !isUpstream(text):
			f.set(fieldForwardedFor, text)
		case !w.quoted && i == 0 && isAddress(text) && !isUpstream(text):
			f.set(fieldForwardedFor, unquotedList(words))
		case isHostName(text):
			f.set(fieldHost, text)
		}
	}
}

// unquotedList returns an X-Forwarded-For that was logged without quotes, and so is several words.
func unquotedList(words []word) []byte {
	hops := [][]byte{words[0].text}
	for len(hops) < len(words) && hasSuffix(hops[len(hops)-1], ",") {
		hops = append(hops, words[len(hops)].text)
	}
	return joined(hops)
}

// isUpstream tells $upstream_addr, which always has a port, from an X-Forwarded-For.
func isUpstream(text []byte) bool {
	return bytes.Count(text, []byte(":")) == 1+bytes.Count(text, []byte(",")) || bytes.Contains(text, []byte("]:"))
}

// isSeconds reports whether text is a time as nginx writes it, with three decimals.
func isSeconds(text []byte) bool {
	first, _, _ := cut(text, ',')
	whole, fraction, _ := cut(first, '.')
	return len(fraction) == 3 && len(whole) <= 6 && isCount(whole) && isCount(fraction)
}

func isJA4(text []byte) bool {
	return len(text) == 36 && startsLike(text, "A00A0000") && text[10] == '_' && text[23] == '_'
}

// readClient finds the client in what precedes the time. That may start with
// a syslog or container prefix, a virtual host or an X-Forwarded-For, and end
// with a user name that has spaces in it.
func (f *fields) readClient(text []byte) {
	var store [12][]byte
	words := store[:0]
	for w := range bytes.FieldsSeq(text) {
		if len(words) == maxWords {
			return
		}
		words = append(words, w)
	}
	at := clientIndex(words)
	if at < 0 {
		return
	}
	f.set(fieldPeer, bareClient(words[at]))
	// An X-Forwarded-For may stand in place of the peer, before it or after it.
	last, first := at, at
	if at > 0 && bytes.IndexByte(words[at], ',') < 0 && !hasSuffix(words[at-1], ",") && isHop(words[at-1]) {
		last, first = at-1, at-1
	}
	for first > 0 && hasSuffix(words[first-1], ",") {
		first--
	}
	if list := joined(words[first : last+1]); last < at || bytes.IndexByte(list, ',') >= 0 {
		f.set(fieldForwardedFor, list)
	}
	if standard := len(words) - 2; at+1 < standard && string(words[at+1]) != "-" && isHop(words[standard-1]) {
		f.set(fieldForwardedFor, joined(words[at+1:standard]))
	}
	if first > 0 && isHostName(words[first-1]) {
		f.set(fieldHost, words[first-1])
	}
	if at+3 == len(words) && isHostName(words[at+1]) {
		f.set(fieldHost, words[at+1]) // lighttpd logs it in place of the ident
	}
}

// isHop reports whether a word could end an X-Forwarded-For.
func isHop(w []byte) bool {
	list := bytes.Trim(w, `"()`)
	return isAddressList(list) && !isUpstream(list)
}

// joined returns words as one text, without quotes.
func joined(words [][]byte) []byte {
	text := words[0]
	if len(words) > 1 {
		text = bytes.Join(words, []byte(" "))
	}
	return bytes.Trim(text, `"()`)
}

// clientIndex prefers the first address that an empty ident follows, since nothing before it is a visitor's.
func clientIndex(words [][]byte) int {
	for i := 1; i < len(words); i++ {
		if string(words[i]) == "-" && isAddress(bareClient(words[i-1])) {
			if list := slices.IndexFunc(words[:i], opensList); list > 0 && isAddress(words[list-1]) {
				return list - 1 // peer (xff) - -
			}
			return i - 1
		}
	}
	standard := len(words) - 3
	if standard >= 0 && isAddress(bareClient(words[standard])) {
		return standard
	}
	if standard >= 0 && isHostName(words[standard]) && bytes.IndexByte(words[standard], ':') < 0 && (standard == 0 || !isAddress(words[standard-1])) {
		return standard
	}
	for i, w := range slices.Backward(words) {
		if isAddress(bareClient(w)) {
			return i
		}
	}
	return max(standard, -1)
}

func opensList(w []byte) bool { return hasPrefix(w, "(") }

// bareClient strips a word of quotes, of earlier hops, and of the file name that grep puts first.
func bareClient(w []byte) []byte {
	if len(w) > 0 && isDigit(w[0]) && isDigit(w[len(w)-1]) && bytes.IndexByte(w, ',') < 0 {
		return w
	}
	w = bytes.Trim(w, `"'(),`)
	w = w[bytes.LastIndexByte(w, ',')+1:]
	if name, rest, found := cut(w, ':'); found && bytes.ContainsAny(name, "./") && isAddress(rest) {
		return rest
	}
	return w
}
