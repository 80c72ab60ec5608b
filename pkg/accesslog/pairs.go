package accesslog

import "bytes"

var (
	dialectPairs = &dialect{name: "key=value"}
	dialectLTSV  = &dialect{name: "LTSV"}
)

// parsePairs reads a line of key=value pairs, or of key:value pairs between tabs.
func (p *parser) parsePairs(line []byte) bool {
	f := &p.fields
	f.reset(dialectPairs)
	for _, w := range p.split(line) {
		if w.key != nil {
			f.offer(meaningOf(w.key), w.text)
		}
	}
	if f.names(fieldTarget) && f.names(fieldPeer) {
		return true
	}
	f.reset(dialectLTSV)
	for pair := range bytes.SplitSeq(line, []byte("\t")) {
		key, text, _ := cut(pair, ':')
		if string(key) == "host" { // LTSV's name for the client
			key = []byte("remote_host")
		}
		f.offer(meaningOf(key), text)
	}
	return f.names(fieldTarget) && f.names(fieldPeer)
}
