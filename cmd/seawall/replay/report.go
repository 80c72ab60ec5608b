package replay

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/seawall-project/seawall/pkg/policy"
)

// What a report shows at most. --json has the rest.
const (
	maxLogsShown     = 10
	maxExamplesShown = 5
	maxSubjectsShown = 15
	maxStepsShown    = 6
	maxFindingsShown = 5
)

// A report is a result in words.
type report struct {
	strings.Builder
	*result
}

func writeReport(out io.Writer, res *result) error {
	r := &report{result: res}
	r.headline()
	r.list("Warnings", res.Warnings)
	r.verdicts()
	r.decisions()
	r.busiest()
	r.list("Signals that the logs lack, and a live cluster would have", res.Lacked)
	r.logs()
	if _, err := io.WriteString(out, r.String()); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

func (r *report) line(format string, args ...any) { fmt.Fprintf(r, format+"\n", args...) }

func (r *report) heading(text string) { r.line("\n%s", text) }

// table writes rows of cells that tabs keep apart.
func (r *report) table(flags uint, rows []string) {
	w := tabwriter.NewWriter(r, 0, 0, 2, ' ', flags)
	for _, row := range rows {
		fmt.Fprintln(w, row)
	}
	_ = w.Flush() // a strings.Builder takes everything
}

func (r *report) list(heading string, items []string) {
	if len(items) > 0 {
		r.heading(heading)
	}
	for _, item := range items {
		r.line("%s", wrap("  - ", printable(item)))
	}
}

func (r *report) share(requests int64) string {
	return percent(float64(requests) / float64(r.Requests))
}

func (r *report) headline() {
	r.line("Replayed %s from %s, %s to %s UTC (%s).", plural(r.Requests, "request"), plural(r.Clients, "address"),
		r.From.Format(time.DateTime), clock(r.To, r.From), span(r.To.Sub(r.From)))
	refused := r.Requests - r.Verdicts["pass"] - r.Solved
	if r.ClientsActedOn == 0 {
		r.line("Seawall would have let every request through.")
		return
	}
	r.line("Seawall would have acted on %s (%s), and refused %s (%s).", plural(r.ClientsActedOn, "address"),
		percent(min(1, float64(r.ClientsActedOn)/float64(r.Clients))), plural(refused, "request"), r.share(refused))
	if r.OriginTimeSpared > 0 {
		r.line("Those requests took %s of the origin's time.", percent(r.OriginTimeSpared))
	}
}

// clock leaves out the date if it is that of since.
func clock(t, since time.Time) string {
	if t.Format(time.DateOnly) == since.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

func (r *report) verdicts() {
	if r.ClientsActedOn == 0 {
		return
	}
	r.heading("Verdicts")
	notes := map[string]string{}
	if r.Solved > 0 {
		notes["challenge"] = "  " + count(r.Solved) + " solved, and were served"
	}
	if r.RouteLimited > 0 {
		notes["limit"] = "  " + count(r.RouteLimited) + " by the limits of routes"
	}
	var rows []string
	for _, verdict := range []string{"pass", "challenge", "limit", "block"} {
		rows = append(rows, fmt.Sprintf("%-9s\t%s\t%s\t%s", verdict, count(r.Verdicts[verdict]), r.share(r.Verdicts[verdict]), notes[verdict]))
	}
	r.table(tabwriter.AlignRight, rows)
}

// A story is every decision about one subject, in order of time.
type story struct {
	steps             []outcome
	requests, refused int64
}

func stories(decisions []outcome) []*story {
	var all []*story
	bySubject := map[policy.Subject]*story{}
	for _, d := range decisions {
		s := bySubject[d.Subject]
		if s == nil {
			s = &story{}
			bySubject[d.Subject], all = s, append(all, s)
		}
		s.steps, s.requests, s.refused = append(s.steps, d), s.requests+d.Requests, s.refused+d.Refused
	}
	return all
}

func (r *report) decisions() {
	if len(r.Decisions) == 0 {
		return
	}
	all := stories(r.Decisions)
	slices.SortStableFunc(all, func(a, b *story) int {
		return cmp.Or(cmp.Compare(b.refused, a.refused), cmp.Compare(b.requests, a.requests))
	})
	r.heading(fmt.Sprintf("%s about %s, the most refused first", plural(int64(len(r.Decisions)), "decision"), plural(int64(len(all)), "subject")))
	shown := min(len(all), maxSubjectsShown)
	for _, s := range all[:shown] {
		r.story(s)
	}
	if rest := all[shown:]; len(rest) > 0 {
		var refused int64
		for _, s := range rest {
			refused += s.refused
		}
		r.line("\n  And %s, with %s refused (%s). --json lists every decision.", plural(int64(len(rest)), "more subject"),
			plural(refused, "request"), r.share(refused))
	}
	var unanswered int64
	for _, d := range r.Decisions {
		if d.Unanswered {
			unanswered++
		}
	}
	if unanswered > 0 {
		r.line("\n%s", wrap("  * ", plural(unanswered, "decision")+" rested on an unanswered sample. Seawall asks a few of a surge's clients "+
			"to solve a challenge, and a log cannot say who would have. Live, a crowd of people solves it and is left alone."))
	}
}

func (r *report) story(s *story) {
	r.line("\n  %s", printable(s.steps[0].Subject.String()))
	r.line("    %s, %s of the log; %s refused", plural(s.requests, "request"), r.share(s.requests), count(s.refused))
	reason := ""
	for _, d := range s.steps[:min(len(s.steps), maxStepsShown)] {
		r.line("%s", wrap("    "+d.Time.Format(time.DateTime)+"  ", describe(d)))
		if d.Reason != reason {
			reason = d.Reason
			r.line("%s", wrap("      why: ", printable(reason)))
			for _, finding := range d.Evidence[:min(len(d.Evidence), maxFindingsShown)] {
				if !strings.Contains(reason, finding.Text) {
					r.line("%s", wrap("         - ", printable(finding.Text)))
				}
			}
		}
	}
	if more := len(s.steps) - maxStepsShown; more > 0 {
		r.line("    and %s, the last at %s", plural(int64(more), "more decision"), s.steps[len(s.steps)-1].Time.Format(time.DateTime))
	}
}

// describe says what a decision did, for how long, and to how much of the load.
func describe(d outcome) string {
	text := d.Action.String()
	if d.Action == policy.Quota {
		if text += fmt.Sprintf(" of %.3g a second", d.Rate); d.PerClient {
			text += " for each client"
		}
	}
	if d.Sample > 0 && d.Sample < 1 {
		text += " a sample of " + percent(d.Sample)
	}
	if d.Unanswered {
		text += "*"
	}
	if d.Ended.After(d.Time) {
		text += " for " + span(d.Ended.Sub(d.Time))
	}
	if d.Requests == 0 {
		return text
	}
	if text += ": " + plural(d.Requests, "request"); d.Addresses > 1 {
		text += " from " + plural(d.Addresses, "address")
	}
	if d.Requests > 1 {
		text += ", " + percent(d.Share) + " of the load then"
	}
	return text
}

func (r *report) busiest() {
	r.heading("Busiest addresses")
	var rows []string
	for _, client := range r.Busiest {
		fate := "all passed"
		if client.ActedOn > 0 {
			fate = count(client.ActedOn) + " challenged or refused"
		}
		rows = append(rows, fmt.Sprintf("  %s\t%s\t%s\t%s", client.Address, plural(client.Requests, "request"), r.share(client.Requests), fate))
	}
	r.table(0, rows)
}

func (r *report) logs() {
	r.heading("Read")
	var rows []string
	for _, log := range r.Logs[:min(len(r.Logs), maxLogsShown)] {
		read := count(log.Records) + " of " + plural(log.Lines, "line")
		if other := log.Lines - log.Records - log.Unreadable; other > 0 {
			read += "; " + count(other) + " held no request"
		}
		if log.Unreadable > 0 {
			read += "; " + count(log.Unreadable) + " unreadable"
		}
		rows = append(rows, fmt.Sprintf("  %s\t%s\t%s", log.Name, strings.Join(log.Formats, ", "), read))
	}
	r.table(0, rows)
	if more := len(r.Logs) - maxLogsShown; more > 0 {
		r.line("  and %s", plural(int64(more), "more log"))
	}
	if r.Unreadable == 0 {
		return
	}
	r.heading(plural(r.Unreadable, "unreadable line"))
	shown := 0
	for _, log := range r.Logs {
		for _, bad := range log.Examples[:min(len(log.Examples), maxExamplesShown-shown)] {
			r.line("  %s:%d: %s\n    %s", log.Name, bad.Line, bad.Reason, excerpt(bad.Text))
			shown++
		}
	}
}
