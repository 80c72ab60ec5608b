package page

import "github.com/seawall-project/seawall/pkg/record"

const challengeError = "this site is checking its visitors: open it in a browser, which will pass the check by itself"

var (
	challenged = build(text{
		Verdict: record.Challenge, Error: challengeError,
		Title: "Checking your browser",
		Body:  "This site is guarding against a flood of automated requests. The check takes a moment, and you need do nothing.",
	})
	// Sending a form again unasked could repeat an order, or launder another site's forged request.
	challengedForm = build(text{
		Verdict: record.Challenge, Error: challengeError, Form: true,
		Title: "Checking your browser",
		Body:  "This site is guarding against a flood of automated requests. What you submitted has not been sent yet.",
	})
	unsolved = &page{
		verdict: record.Challenge,
		json:    newForm(renderJSON(text{Verdict: record.Challenge, Error: slotReason.mark()})),
	}
	limited = build(text{
		Verdict: record.Limit, Error: "too many requests", Waits: true,
		Title: "Too many requests",
		Body:  "Please wait " + slotRetryAfter.mark() + "\u00a0s, then try again.",
	})
	blocked = build(text{
		Verdict: record.Block, Error: "access is blocked",
		Title: "Access is blocked",
		Body: "This site is not taking requests from your network or browser for now. " +
			"If that seems a mistake, tell the site’s owner, and quote the request ID.",
	})
	shed = build(text{
		Verdict: record.Shed, Error: "the site is too busy", Waits: true,
		Title: "This site is very busy",
		Body:  "You did nothing wrong. Please wait " + slotRetryAfter.mark() + "\u00a0s, then try again.",
	})
	unreachable = build(text{
		Error: "the site's server could not be reached, or gave no valid answer",
		Title: "This site is not answering",
		Body:  "The fault is with the site’s server, not with you. Please try again in a minute.",
	})
	timedOut = build(text{
		Error: "the site's server did not answer in time",
		Title: "This site took too long",
		Body:  "The site’s server did not answer in time. If you sent something, check whether it arrived before you send it again.",
	})
	unreadable = build(text{
		Error: "the request was malformed or did not arrive in full",
		Title: "Your request did not get through",
		Body:  "It was damaged, or did not arrive in full. Please check your connection and try again.",
	})
)
