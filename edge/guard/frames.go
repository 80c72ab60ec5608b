package guard

import (
	"github.com/seawall-project/seawall/pkg/limit"
	"github.com/seawall-project/seawall/pkg/record"
)

// Frame is a kind of HTTP/2 event that has a rate of its own.
type Frame uint8

// The kinds of event.
const (
	NewStream Frame = iota
	Reset
	// Abandoned is a stream that ended before its reply began. That covers resets
	// which a client provokes from the server instead of sending them.
	Abandoned
	Ping
	Settings
	// Other is a frame that moves no request or reply forward.
	Other
	frameKinds
)

func frameRates(h *HTTP2) [frameKinds]rate {
	return [...]rate{
		NewStream: newRate(h.NewStreams), Reset: newRate(h.Resets), Abandoned: newRate(h.Resets),
		Ping: newRate(h.Pings), Settings: newRate(h.Settings), Other: newRate(h.OtherFrames),
	}
}

// Frames counts what one HTTP/2 connection sends. Calls must not overlap.
type Frames struct {
	conn  *Conn
	cells [frameKinds]limit.Cell
}

// Frames starts to count the connection's frames.
func (c *Conn) Frames() Frames { return Frames{conn: c} }

// Allow counts an event, and reports whether the connection may go on.
func (f *Frames) Allow(kind Frame) bool {
	if f.conn.guard.frames[kind].take(&f.cells[kind], clock()) {
		return true
	}
	f.cells[kind] = 0 // One that is let off is counted again after another burst, and not for each frame.
	return f.letOff()
}

// AllowContinuation is Allow for a header block's nth CONTINUATION frame.
func (f *Frames) AllowContinuation(nth int) bool {
	most := f.conn.guard.config.HTTP2.Continuations
	return most == 0 || nth != most+1 || f.letOff()
}

func (f *Frames) letOff() bool { return !f.conn.guard.referee.refuses(f.conn.peer, record.GuardHTTP2) }
