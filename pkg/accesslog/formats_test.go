package accesslog

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/seawall-project/seawall/pkg/clientip"
)

var update = flag.Bool("update", false, "rewrite the results in testdata/lines.txt")

const casesFile = "testdata/lines.txt"

func trusting(t testing.TB, ranges ...string) Options {
	t.Helper()
	trust, err := clientip.ParseRanges(ranges...)
	if err != nil {
		t.Fatal(err)
	}
	return Options{Trust: trust}
}

func readAll(t testing.TB, log string, options Options) ([]Entry, Summary) {
	t.Helper()
	r := NewReader("log", strings.NewReader(log), options)
	var entries []Entry
	for {
		var e Entry
		if err := r.Read(&e); errors.Is(err, io.EOF) {
			return entries, r.Summary()
		} else if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, e)
	}
}

// describe shows the facts that an entry has, and no others.
func describe(e *Entry) string {
	layout := time.DateTime
	if e.Has.All(HasMillis) {
		layout += ".000"
	}
	text := fmt.Sprint(time.UnixMilli(e.Time).UTC().Format(layout), " ", e.Client, " ", strings.TrimSpace(e.Method+" "+e.Host+e.Path))
	for _, fact := range []struct {
		held   bool
		format string
		value  any
	}{
		{e.Has.All(HasStatus), "%d", e.Outcome.Status},
		{e.Has.All(HasBytes), "%dB", e.Outcome.Bytes},
		{e.Has.All(HasTook), "%v", e.Outcome.Took},
		{e.Has.All(HasContentType), "%s", e.Outcome.ContentType},
		{e.Has.All(HasUserAgent), "%q", e.UserAgent},
		{e.Has.All(HasFingerprint), "%s", e.JA4 + e.JA3},
		{e.Has.All(HasNode), "node=%s", e.Node},
		{e.Has.All(HasRegion), "region=%s", e.Region},
		{e.Has.All(HasSolves), "solves=%t", e.Solves},
		{e.ID != 0, "id=%d", e.ID},
		{e.ForeignID != 0, "%s", "foreign-id"},
	} {
		if fact.held {
			text += " " + fmt.Sprintf(fact.format, fact.value)
		}
	}
	return text
}

type testCase struct {
	head, log []string // head is all but the results
	format    string
}

func loadCases(t testing.TB) (cases []testCase, text string) {
	t.Helper()
	data, err := os.ReadFile(casesFile)
	if err != nil {
		t.Fatal(err)
	}
	for block := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
		var c testCase
		for line := range strings.SplitSeq(block, "\n") {
			if !strings.HasPrefix(line, "> ") {
				c.head = append(c.head, line)
			}
			if logged, ok := strings.CutPrefix(line, "< "); ok {
				c.log = append(c.log, logged)
			} else if format, ok := strings.CutPrefix(line, "format: "); ok {
				c.format = format
			}
		}
		cases = append(cases, c)
	}
	return cases, string(data)
}

func (c testCase) results(t *testing.T) []string {
	t.Helper()
	options := trusting(t, "10.0.0.0/8")
	if c.format != "" {
		var err error
		if options.Template, err = ParseTemplate(c.format); err != nil {
			return []string{"> " + err.Error()}
		}
	}
	entries, summary := readAll(t, strings.Join(c.log, "\n"), options)
	results := slices.Repeat([]string{"> no request"}, len(c.log))
	for _, e := range entries {
		results[e.Line-1] = "> " + describe(&e)
	}
	for _, bad := range summary.Examples {
		results[bad.Line-1] = "> unreadable: " + bad.Reason
	}
	if len(entries) > 0 {
		results = append(results, "> format: "+strings.Join(summary.Formats, ", "))
	}
	return results
}

func TestFormats(t *testing.T) {
	cases, want := loadCases(t)
	var blocks []string
	for _, c := range cases {
		blocks = append(blocks, strings.Join(append(c.head, c.results(t)...), "\n"))
	}
	got := strings.Join(blocks, "\n\n") + "\n"
	if *update {
		if err := os.WriteFile(casesFile, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
		t.Error(diff)
	}
}

func TestTemplateErrorsSayWhatToDo(t *testing.T) {
	for format, want := range map[string]string{
		` - [] "" `:                             "single quotes",
		`$remote_addr "$request"`:               "lacks the time",
		`$time_local $status`:                   "lacks the client ($remote_addr or $http_x_forwarded_for) and the request",
		strings.Repeat("$status ", maxTemplate): "longer than",
	} {
		if _, err := ParseTemplate(format); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", format, err, want)
		}
	}
}

func TestTemplateOverSeveralLines(t *testing.T) {
	template, err := ParseTemplate("log_format main '$remote_addr [$time_local] '  # who, when\r\n    '\"$request\"\\t$status';\n")
	if err != nil {
		t.Fatal(err)
	}
	entries, _ := readAll(t, "192.0.2.1 [09/Mar/2026:14:05:06 +0000] \"GET /a HTTP/1.1\"\t404", Options{Template: template})
	if len(entries) != 1 || describe(&entries[0]) != "2026-03-09 14:05:06 192.0.2.1 GET /a 404" {
		t.Errorf("got %v", entries)
	}
}

func TestNoNameHasTwoMeanings(t *testing.T) {
	for _, term := range terms {
		for name := range strings.FieldsSeq(term.names) {
			if m := meaningOf([]byte(name)); m.field != term.field || m.unit != term.unit {
				t.Errorf("%s folds to a name that means something else", name)
			}
		}
	}
}
