package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/seawall-project/seawall/pkg/policy"
)

// A story is every sample and decision about one subject, in order of time.
type story struct {
	steps             []outcome
	strictest         outcome
	requests, refused int64
}

// stories returns those of a result, the most refused first.
func stories(res *result) []*story {
	steps := slices.Concat(res.Samples, res.Decisions)
	slices.SortStableFunc(steps, byTime)
	var all []*story
	bySubject := map[policy.Subject]*story{}
	for _, d := range steps {
		s := bySubject[d.Subject]
		if s == nil {
			s = &story{strictest: d}
			bySubject[d.Subject], all = s, append(all, s)
		}
		s.steps, s.requests, s.refused = append(s.steps, d), s.requests+d.Requests, s.refused+d.Refused
		if d.Action > s.strictest.Action || s.strictest.isSample {
			s.strictest = d
		}
	}
	slices.SortStableFunc(all, func(a, b *story) int {
		return cmp.Or(cmp.Compare(b.refused, a.refused), cmp.Compare(b.requests, a.requests))
	})
	return all
}

// decisions tells a few stories of each kind in full, and sums up the rest.
func (r *report) decisions() {
	all := stories(r.result)
	if len(all) == 0 {
		return
	}
	r.heading(fmt.Sprintf("%s and %s, about %s", plural(int64(len(r.Decisions)), "decision"),
		plural(int64(len(r.Samples)), "sample"), plural(int64(len(all)), "subject")))
	var others []*story
	told := map[string]int{}
	for i, s := range all {
		if told[s.strictest.Reason] == maxAlikeShown || i-len(others) == maxStoriesShown {
			others = append(others, s)
			continue
		}
		told[s.strictest.Reason]++
		r.story(s)
	}
	r.others(others)
	if slices.ContainsFunc(r.Decisions, func(d outcome) bool { return d.Unanswered }) {
		r.line("\n%s", wrap("  * ", "Rests on an unanswered sample. Seawall asks a few of a surge's clients to solve a challenge, "+
			"and a log cannot say who would have. Live, a crowd of people solves it and is left alone."))
	}
}

func (r *report) refusedUnanswered() (refused int64) {
	for _, d := range r.Decisions {
		if d.Unanswered {
			refused += d.Refused
		}
	}
	return refused
}

func (r *report) story(s *story) {
	r.line("\n  %s", printable(s.strictest.Subject.String()))
	r.line("    %s, %s of all; %s refused", plural(s.requests, "request"), r.share(s.requests), count(s.refused))
	said := map[string]bool{"": true}
	say := func(lead, text string) {
		if !said[text] {
			said[text] = true
			r.line("%s", wrap(lead, printable(text)))
		}
	}
	for i, d := range s.steps[:min(len(s.steps), maxStepsShown)] {
		// A step of the ladder matters only until a stricter one.
		if next := slices.IndexFunc(s.steps[i:], func(o outcome) bool { return o.Action > d.Action }); next > 0 && d.Action != policy.Watch {
			d.Ended = slices.MinFunc([]time.Time{d.Ended, s.steps[i+next].Time}, time.Time.Compare)
		}
		r.line("%s", wrap("    "+d.Time.Format(time.DateTime)+"  ", describe(d)))
		say("      why: ", d.Reason)
		for _, finding := range d.Evidence {
			say("         - ", finding.Text)
		}
	}
	if more := len(s.steps) - maxStepsShown; more > 0 {
		r.line("    and %d more, the last at %s", more, s.steps[len(s.steps)-1].Time.Format(time.DateTime))
	}
}

func (r *report) others(stories []*story) {
	if len(stories) == 0 {
		return
	}
	r.line("\n  Other subjects, with the first step's time and the strictest step")
	shown := min(len(stories), maxOthersShown)
	var rows []string
	for _, s := range stories[:shown] {
		rows = append(rows, fmt.Sprintf("    %s\t%s\t%s of %s refused\t%s", clock(s.steps[0].Time, r.From), step(s.strictest),
			count(s.refused), count(s.requests), excerpt(s.strictest.Subject.String(), 64)))
	}
	r.table(0, rows)
	if rest := stories[shown:]; len(rest) > 0 {
		var refused int64
		for _, s := range rest {
			refused += s.refused
		}
		r.line("    and %s more, with %s refused. --json lists every decision.", count(int64(len(rest))), plural(refused, "request"))
	}
}

func step(d outcome) string {
	switch {
	case d.isSample:
		return "sample"
	case d.Unanswered:
		return d.Action.String() + "*"
	default:
		return d.Action.String()
	}
}

// describe says what a step did, for how long, and to how much of the load.
func describe(d outcome) string {
	text := step(d)
	if d.Action == policy.Quota {
		if text += fmt.Sprintf(" of %.4g/s", d.Rate); d.PerClient {
			text += " each"
		}
	}
	if d.Ended.After(d.Time) {
		text += " for " + span(d.Ended.Sub(d.Time))
	}
	if d.Requests == 0 {
		return text
	}
	if text += ": " + plural(d.Requests, "request"); d.Addresses > 1 {
		text += ", " + plural(d.Addresses, "address")
	}
	if d.Requests > 1 {
		text += ", " + percent(d.Share) + " of the load"
	}
	return text
}
