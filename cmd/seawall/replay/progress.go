package replay

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/seawall-project/seawall/pkg/accesslog"
)

const (
	redrawEvery = 100 * time.Millisecond
	// clockEvery is how many requests go by between looks at the clock.
	clockEvery = 4096
	barWidth   = 24
	eraseLine  = "\r\x1b[K"
)

// progress keeps one line of a terminal up to date.
type progress struct {
	out    io.Writer // nil if there is no terminal
	width  int
	in     *inputs
	merger *accesslog.Merger
	done   int64
	drawn  time.Time
}

func newProgress(terminal *os.File, in *inputs, merger *accesslog.Merger) *progress {
	p := &progress{in: in, merger: merger, width: 80}
	if width, _, err := term.GetSize(int(terminal.Fd())); err == nil && os.Getenv("TERM") != "dumb" {
		if p.out = terminal; width > 0 {
			p.width = width
		}
	}
	return p
}

// advance counts one request, made at logTime.
func (p *progress) advance(logTime int64) {
	if p.done++; p.out == nil || p.done%clockEvery != 1 || time.Since(p.drawn) < redrawEvery {
		return
	}
	p.drawn = time.Now()
	line := fmt.Sprintf("%s, at %s", plural(p.done, "request"), time.UnixMilli(logTime).UTC().Format(time.DateTime))
	if !p.in.sizeUnknown && p.in.size > 0 {
		filled := int(p.share() * barWidth)
		line = fmt.Sprintf("[%s%s] %3.0f%%  %s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), 100*p.share(), line)
	}
	fmt.Fprint(p.out, eraseLine, line[:min(len(line), p.width-1)]) // a line that wraps cannot be erased
}

// share is how much has been replayed. Reading runs ahead, to put lines in order.
func (p *progress) share() float64 {
	var read int64
	for _, log := range p.merger.Summaries() {
		read += log.Requests
	}
	return min(1, float64(p.in.read)/float64(p.in.size)*float64(p.done)/float64(read))
}

func (p *progress) clear() {
	if !p.drawn.IsZero() {
		fmt.Fprint(p.out, eraseLine)
	}
}
