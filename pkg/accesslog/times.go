package accesslog

import (
	"bytes"
	"math"
	"time"
)

// A moment is a time as a log gives it.
type moment struct {
	unixMilli int64
	precise   bool // finer than a second
	zoneless  bool // read as UTC for want of a zone
}

// lastMoment, in the year 2200, keeps every time within what time.Duration can span.
const lastMoment = 7258118400_000

// layouts are the ways in which logs write a time, each with or without a
// fraction of a second. None can take a day for a month.
var layouts = []struct {
	layout   string
	zoneless bool
}{
	{"2/Jan/2006:15:04:05 -0700", false},
	{time.RFC3339, false},
	{"2/Jan/2006:15:04:05", true},
	{"2006-01-02 15:04:05", true},
	{"2006-01-02T15:04:05", true},
	{"2006-01-02T15:04:05-0700", false},
	{"2006-01-02T15:04:05-07", false},
	{"2006-01-02 15:04:05Z07:00", false},
	{"2006-01-02 15:04:05-0700", false},
	{"2006-01-02 15:04:05 -0700", false},
	{"2006-01-02 15:04:05 -07:00", false},
	{"2006-01-02 15:04:05 -0700 MST", false},
	{"2006-01-02 15:04:05 UTC", false},
	{"2006/01/02 15:04:05", true},
	{"2006/01/02 15:04:05 -0700", false},
	{"2/Jan/2006:15:04:05 -07:00", false},
	{"2/Jan/2006 15:04:05 -0700", false},
	{"2/Jan/2006 15:04:05", true},
	{"Mon, 02 Jan 2006 15:04:05 GMT", false},
	{time.RFC1123Z, false},
	{time.ANSIC, true},
}

// A timeParser remembers the last time and its layout, since logs repeat both.
type timeParser struct {
	text   []byte
	last   moment
	layout int
}

// parse reads a date and time, or a count since 1970. unit is the count's, if known.
func (p *timeParser) parse(text []byte, unit time.Duration) (moment, bool) {
	const longest = 48
	if len(text) == 0 || len(text) > longest {
		return moment{}, false
	}
	if bytes.IndexByte(text, ':') < 0 {
		return parseEpoch(text, unit)
	}
	if bytes.Equal(text, p.text) {
		return p.last, true
	}
	plain := string(bytes.Trim(text, "[] "))
	for i := range layouts {
		at := (p.layout + i) % len(layouts)
		t, err := time.ParseInLocation(layouts[at].layout, plain, time.UTC)
		if err != nil {
			continue
		}
		m := moment{t.UnixMilli(), bytes.ContainsRune(text, '.') || t.Nanosecond() != 0, layouts[at].zoneless}
		if m.unixMilli < 0 || m.unixMilli > lastMoment {
			break
		}
		p.text, p.last, p.layout = append(p.text[:0], text...), m, at
		return m, true
	}
	return moment{}, false
}

// parseEpoch tells seconds, milliseconds, microseconds and nanoseconds apart by
// size: from 1980 to 2200 their ranges do not overlap. A count that should be
// in milliseconds may also be small, as in a made-up log; it is taken for
// seconds only if that puts it after 2003.
func parseEpoch(text []byte, unit time.Duration) (moment, bool) {
	const lastSecond = lastMoment / 1000
	firstSecond := 315532800.0
	if unit == time.Millisecond {
		firstSecond = 1 << 30
	}
	x, ok := parseNumber(text)
	if !ok {
		return moment{}, false
	}
	if x >= firstSecond && x <= lastSecond {
		return moment{unixMilli: int64(math.Round(x*1e6)) / 1000, precise: !isCount(text)}, true
	}
	for _, perMilli := range [...]int64{1, 1e3, 1e6} {
		ms := x / float64(perMilli)
		if ms > lastMoment {
			continue
		}
		if ms < firstSecond*1000 && (perMilli > 1 || unit != time.Millisecond) {
			break
		}
		if n, exact := parseCount(text); exact {
			return moment{unixMilli: n / perMilli, precise: true}, true
		}
		return moment{unixMilli: int64(ms), precise: true}, true
	}
	return moment{}, false
}

// cutStamp splits a line round its first time in square brackets.
func cutStamp(line []byte) (before, stamp, after []byte, found bool) {
	for from := 0; ; {
		i := bytes.IndexByte(line[from:], '[')
		if i < 0 {
			return nil, nil, nil, false
		}
		from += i + 1
		rest := line[from:]
		if startsLike(rest, "00/AAA/0000") || startsLike(rest, "0000-00-00") || startsLike(rest, "0/AAA/0000") {
			stamp, after, found = cut(rest, ']')
			return line[:from-1], stamp, after, found
		}
	}
}
