package accesslog

import (
	"strings"
	"testing"

	"github.com/seawall-project/seawall/pkg/record"
)

// checkEntry holds an entry to what Entry and Record promise.
func checkEntry(t *testing.T, e *Entry) {
	t.Helper()
	switch {
	case !e.Client.IsValid() || e.Client.Is4In6() || e.Client.Zone() != "",
		e.Time < 0 || e.Time > lastMoment || e.Weight == 0,
		e.Path != "*" && !strings.HasPrefix(e.Path, "/") || len(e.Path) > record.MaxPath,
		len(e.UserAgent) > record.MaxUserAgent || len(e.Host) > record.MaxHost || len(e.JA4) > record.MaxShortText,
		e.Outcome.Took < 0 || e.Outcome.Took > maxDuration || e.Outcome.Bytes < 0:
		t.Errorf("not a sound entry: %+v", *e)
	}
}

// fuzzSyntax gives each line to one parser, even where another would have taken it first.
func fuzzSyntax(f *testing.F, fits func(*parser, []byte) bool) {
	f.Helper()
	p := newParser(trusting(f, "10.0.0.0/8"))
	cases, _ := loadCases(f)
	for _, c := range cases {
		for _, line := range c.log {
			if fits(p, []byte(line)) {
				f.Add([]byte(line))
			}
		}
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var e Entry
		if fits(p, line) && p.build(&e) == nil {
			checkEntry(t, &e)
		}
	})
}

func FuzzJSON(f *testing.F)    { fuzzSyntax(f, (*parser).parseJSON) }
func FuzzW3C(f *testing.F)     { fuzzSyntax(f, (*parser).parseW3C) }
func FuzzHAProxy(f *testing.F) { fuzzSyntax(f, (*parser).parseHAProxy) }
func FuzzEnvoy(f *testing.F)   { fuzzSyntax(f, (*parser).parseEnvoy) }
func FuzzCommon(f *testing.F)  { fuzzSyntax(f, (*parser).parseCommon) }
func FuzzALB(f *testing.F)     { fuzzSyntax(f, (*parser).parseALB) }
func FuzzPairs(f *testing.F)   { fuzzSyntax(f, (*parser).parsePairs) }

// FuzzLog covers what is round the parsers: templates, compression, encodings, directives and wrappers.
func FuzzLog(f *testing.F) {
	cases, _ := loadCases(f)
	for _, c := range cases {
		f.Add(c.format, strings.Join(c.log, "\n"))
	}
	f.Add("", gzipped(combined(0, 3)))
	f.Fuzz(func(t *testing.T, format, log string) {
		template, _ := ParseTemplate(format)
		r := NewReader("log", strings.NewReader(log), Options{Template: template})
		var e Entry
		for last := int64(0); r.Read(&e) == nil; last = e.Line {
			if checkEntry(t, &e); e.Line <= last {
				t.Errorf("line %d follows line %d", e.Line, last)
			}
		}
		if s := r.Summary(); s.Requests+s.Unreadable > s.Lines {
			t.Errorf("more than its lines: %+v", s)
		}
	})
}
