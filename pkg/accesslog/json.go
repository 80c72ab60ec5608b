package accesslog

import (
	"bytes"
	"time"
)

var (
	dialectNative         = &dialect{name: "Seawall"}
	dialectJSON           = &dialect{name: "JSON"}
	dialectCaddy          = &dialect{name: "Caddy", unit: time.Second}
	dialectEnvoyJSON      = &dialect{name: "Envoy JSON", unit: time.Millisecond}
	dialectTraefikJSON    = &dialect{name: "Traefik JSON", unit: time.Nanosecond}
	dialectCloudflare     = &dialect{name: "Cloudflare Logpush"}
	dialectCloudFrontJSON = &dialect{name: "CloudFront JSON", escaping: escapePercent, inUTC: true}
)

var (
	keyTS       = meaningOf([]byte("ts"))
	keyClientIP = meaningOf([]byte("client_ip"))
	keyURI      = meaningOf([]byte("uri"))
	keyHost     = meaningOf([]byte("host"))
)

// maxDepth bounds the nesting of JSON. Access logs go four deep.
const maxDepth = 16

// A jsonScanner offers the values of one JSON object to fields, under the
// meanings of their keys. It is more lenient than a JSON library, because
// nginx's logs are often not JSON: they hold \x22, raw bytes, and a bare - or
// nothing at all for a number.
type jsonScanner struct {
	text   []byte
	fields *fields
	// keys holds the last line's keys in order. The next line's are nearly always the same.
	keys []jsonKey
	seen int
}

// A jsonKey is a key within the object that encloses it.
type jsonKey struct {
	name    []byte
	within  string
	meaning meaning
	scope   string // of the keys inside its value
	nests   bool   // whether scope has been worked out
}

// parseJSON reads a line that is, or ends in, a JSON object.
func (p *parser) parseJSON(line []byte) bool {
	start := bytes.IndexByte(line, '{')
	if start < 0 || bytes.IndexByte(line[:start], '"') >= 0 {
		return false
	}
	f, s := &p.fields, &p.json
	f.reset(dialectJSON)
	s.text, s.fields, s.seen = line, f, 0
	// It may be an element of an array, but a line with a second one would lose it.
	if end := s.object(start+1, "", 0); end < 0 || len(bytes.Trim(line[end:], ",] \t")) > 0 {
		return false
	}
	switch {
	case f.dialect != dialectJSON:
	case hasPrefix(f.text(fieldLogger), "http.log."):
		f.dialect = dialectCaddy
	case f.took(keyTS) && f.took(keyClientIP) && f.took(keyURI):
		f.dialect = dialectNative
	case !f.names(fieldPeer) && f.took(keyHost) && isAddress(f.text(fieldHost)):
		f.set(fieldPeer, f.text(fieldHost)) // as in LTSV, from which such logs descend
		f.unset(fieldHost)
	}
	if start > 0 && !f.has(fieldTime) {
		stamp, _, _ := cut(line[:start], '\t') // Caddy's console format
		f.set(fieldTime, stamp)
	}
	return true
}

// object scans from after an opening brace. Like its siblings it returns the
// index after what it scanned, or -1.
func (s *jsonScanner) object(i int, within string, depth int) int {
	text := s.text
	for {
		for i < len(text) && (text[i] == ',' || isSpace(text[i])) {
			i++
		}
		if i < len(text) && text[i] == '}' {
			return i + 1
		}
		if i == len(text) || text[i] != '"' {
			return -1
		}
		key, end := s.key(i+1, within)
		if key == nil {
			return -1
		}
		if i = s.skipSpace(end + 1); i == len(text) || text[i] != ':' {
			return -1
		}
		if key.meaning.dialect != nil {
			s.fields.dialect = key.meaning.dialect
		}
		if i = s.value(i+1, key, depth); i < 0 {
			return -1
		}
	}
}

// key reads the key that starts at i, and returns the index of its closing quote too.
func (s *jsonScanner) key(i int, within string) (*jsonKey, int) {
	const maxKeys, maxName = 512, 128
	if s.keys == nil {
		s.keys = make([]jsonKey, maxKeys)
	}
	key := &s.keys[s.seen%maxKeys]
	s.seen++
	if end := i + len(key.name); end < len(s.text) && s.text[end] == '"' && key.within == within && bytes.Equal(s.text[i:end], key.name) {
		return key, end
	}
	end := closingQuote(s.text, i)
	if end < 0 {
		return nil, -1
	}
	if end-i > maxName {
		return &jsonKey{nests: true, scope: unknownScope}, end
	}
	*key = jsonKey{name: append(key.name[:0], s.text[i:end]...), within: within}
	var folded [2 * maxName]byte
	key.meaning = vocabulary[string(appendFolded(append(folded[:0], within...), key.name))]
	if key.meaning.field == fieldNone && within == "" && bytes.IndexByte(key.name, '.') > 0 {
		key.meaning = meaningOfDotted(key.name)
	}
	return key, end
}

func (s *jsonScanner) value(i int, key *jsonKey, depth int) int {
	text := s.text
	if i = s.skipSpace(i); i == len(text) || depth > maxDepth {
		return -1
	}
	switch text[i] {
	case '"':
		end := closingQuote(text, i+1)
		if end < 0 {
			return -1
		}
		s.fields.offer(key.meaning, text[i+1:end])
		return end + 1
	case '{':
		if !key.nests {
			key.scope, key.nests = scopeOf(key.within, key.name), true
		}
		return s.object(i+1, key.scope, depth+1)
	case '[':
		return s.array(i+1, key, depth+1)
	}
	end := i
	for end < len(text) && text[end] != ',' && text[end] != '}' && text[end] != ']' && text[end] != '"' {
		end++
	}
	if bare := bytes.TrimSpace(text[i:end]); string(bare) != "null" {
		s.fields.offer(key.meaning, bare)
	} else {
		s.fields.offer(key.meaning, nil)
	}
	return end
}

// array offers each element, so the first counts: Caddy logs a header as a list of its values.
func (s *jsonScanner) array(i int, key *jsonKey, depth int) int {
	for {
		if i = s.value(i, key, depth); i < 0 {
			return -1
		}
		if i = s.skipSpace(i); i == len(s.text) {
			return -1
		}
		if s.text[i] == ']' {
			return i + 1
		}
		if s.text[i] != ',' {
			return -1
		}
		i++
	}
}

func (s *jsonScanner) skipSpace(i int) int {
	for i < len(s.text) && isSpace(s.text[i]) {
		i++
	}
	return i
}

// unknownScope starts no name in the vocabulary.
const unknownScope = "?"

// scopeOf returns what goes before the folded names inside an object. Objects
// that merely group a request's fields add nothing. Request headers keep a
// scope of their own, or a visitor could log a Status or a Client-Ip.
func scopeOf(within string, name []byte) string {
	const maxScope = 64
	scope := string(appendFolded([]byte(within), name))
	switch {
	case scope == "headers" || scope == "requestheaders":
		return "header"
	case len(scope) > maxScope:
		return unknownScope
	}
	switch scope {
	case "request", "req", "http", "httprequest", "fields", "nginx", "access", "haproxy", "envoy",
		"json", "jsonpayload", "data", "attributes", "log", "message":
		return ""
	}
	return scope
}

// meaningOfDotted reads a flattened key, such as "http.request.method", as the nested one.
func meaningOfDotted(name []byte) meaning {
	scope := ""
	for {
		part, rest, nested := cut(name, '.')
		if !nested {
			return vocabulary[string(appendFolded([]byte(scope), part))]
		}
		scope, name = scopeOf(scope, part), rest
	}
}
