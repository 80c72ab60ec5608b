package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"regexp"
	"strings"
	"text/template"

	"github.com/seawall-project/seawall/edge/challenge"
	"github.com/seawall-project/seawall/pkg/record"
)

var (
	//go:embed page.html
	layoutSource string
	//go:embed challenge.js
	scriptSource string
)

// text is what one page says. It is ours, so it is not escaped.
type text struct {
	Verdict     record.Verdict // Pass on a page that is no refusal
	Title, Body string         // for people
	Error       string         // for programs
	Waits       bool           // it goes with a Retry-After
	Form        bool           // a challenge that interrupted a form
}

type page struct {
	verdict    record.Verdict
	html, json form
}

// A slot is a place in a page for something that differs between replies.
type slot byte

const (
	slotNone slot = iota + 1 // zero is slotEscape
	slotRequestID
	slotRetryAfter
	slotToken
	slotReason
)

const slotEscape = "\x00"

func (s slot) mark() string { return slotEscape + string(rune(s)) }

// A form is a rendered page, cut at its slots.
type form []part

type part struct {
	slot slot
	text string // what follows the slot
}

func newForm(marked string) (f form) {
	for _, piece := range strings.Split(slotNone.mark()+marked, slotEscape)[1:] {
		f = append(f, part{slot(piece[0]), piece[1:]})
	}
	return f
}

func (f form) fill(dst []byte, v *values) []byte {
	for _, p := range f {
		switch p.slot {
		case slotRequestID:
			dst = append(dst, v.requestID...)
		case slotRetryAfter:
			dst = append(dst, v.retryAfter...)
		case slotToken:
			dst = append(dst, v.token...)
		case slotReason:
			dst = append(dst, v.reason...)
		case slotNone:
		}
		dst = append(dst, p.text...)
	}
	return dst
}

func build(t text) *page {
	return &page{verdict: t.Verdict, html: newForm(renderHTML(t)), json: newForm(renderJSON(t))}
}

func renderHTML(t text) string {
	script := shrink(comments.ReplaceAllString(scriptSource, ""), "\n")
	scriptHash := sha256.Sum256([]byte(script))
	var html strings.Builder
	err := template.Must(template.New("page").Parse(shrink(layoutSource, ""))).Execute(&html, map[string]any{
		"Text": t, "RequestID": slotRequestID.mark(),
		"Challenge": t.Verdict == record.Challenge, "Token": slotToken.mark(),
		"SolvePath": challenge.SolvePath, "SolutionHeader": challenge.SolutionHeader,
		"Script": script, "ScriptHash": base64.StdEncoding.EncodeToString(scriptHash[:]),
	})
	if err != nil {
		panic(err) // the layout is compiled in, so any test finds this
	}
	return html.String()
}

func renderJSON(t text) string {
	json := `{"error":"` + t.Error + `"`
	if t.Verdict != record.Pass {
		json += `,"verdict":"` + t.Verdict.String() + `"`
	}
	if t.Waits {
		json += `,"retry_after":` + slotRetryAfter.mark()
	}
	return json + `,"request_id":"` + slotRequestID.mark() + "\"}\n"
}

// comments matches the script's comments: blocks, and whole lines.
var comments = regexp.MustCompile(`(?s:/\*.*?\*/)|(?m:^\s*//.*$)`)

// shrink drops indentation and blank lines: in a flood, each byte is sent millions of times.
func shrink(source, separator string) string {
	var kept []string
	for line := range strings.Lines(source) {
		if line = strings.TrimSpace(line); line != "" {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, separator)
}
