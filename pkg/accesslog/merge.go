package accesslog

import (
	"cmp"
	"container/heap"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
)

const (
	// ReorderLines is how many lines too late a line can be and still find its place.
	ReorderLines = 1 << 17
	// stepBackLines late lines in a row, each by over stepBackMillis, are no stragglers: the log has started over.
	stepBackLines  = 1000
	stepBackMillis = 2000
	// chunkLines is how many entries are allocated at once.
	chunkLines = 1024
)

// Log is one input of a Merger.
type Log struct {
	Name string
	Text io.Reader
}

// A Merger reads several logs as one, in order of time.
//
// It holds twice ReorderLines entries (about 80 MB, and their texts), sorts
// them, and hands out the earlier half. A line that comes later still is moved
// to the time of the line before it. If the input goes back for good, as when
// two nodes' logs were joined end to end, moving every line would make a flood
// of it; instead the stretch ends there, and another begins.
//
// Requests logged to the whole second are spread over that second, in order
// and unevenly, so that they look neither like bursts nor like clockwork.
type Merger struct {
	logs    []*source
	open    sources // those with lines left, the earliest first
	started bool
	reorder int

	held  []slot // read, in no order
	ready []slot // in order
	next  int    // in ready
	late  []slot // the current run of lines from before floor
	free  []*Entry
	floor int64 // the time of the last entry made ready
	count int64 // of entries read

	steppedBack bool
	moved       int64
}

// A slot is what sorting needs of an entry.
type slot struct {
	time, order int64
	entry       *Entry
	log         int32
	coarse      bool
}

// NewMerger returns a Merger of logs.
func NewMerger(logs []Log, options Options) *Merger {
	m := &Merger{reorder: ReorderLines}
	shared := newParser(options)
	for i, log := range logs {
		m.logs = append(m.logs, &source{Reader: newReader(log.Name, log.Text, shared), index: int32(i)})
	}
	return m
}

// Next returns the next entry, which lasts until the next call. It returns
// io.EOF at the end of a stretch; see NextStretch.
func (m *Merger) Next() (*Entry, error) {
	if m.next == len(m.ready) {
		if err := m.refill(); err != nil {
			return nil, err
		}
		if len(m.ready) == 0 {
			return nil, io.EOF
		}
	}
	s := m.ready[m.next]
	m.next++
	s.entry.Time = s.time
	return s.entry, nil
}

// NextStretch reports, after Next has returned io.EOF, whether the input went
// back in time rather than ended. If so Next goes on from that earlier time.
func (m *Merger) NextStretch() bool {
	if !m.steppedBack {
		return false
	}
	m.held, m.late, m.floor, m.steppedBack = append(m.held, m.late...), m.late[:0], 0, false
	return true
}

// Moved returns how many entries came too late to keep their own times.
func (m *Merger) Moved() int64 { return m.moved }

// Summaries says what has been read from each log.
func (m *Merger) Summaries() []Summary {
	summaries := make([]Summary, len(m.logs))
	for i, log := range m.logs {
		summaries[i] = log.Summary()
	}
	return summaries
}

func (m *Merger) refill() error {
	for _, s := range m.ready {
		m.free = append(m.free, s.entry)
	}
	m.ready, m.next = m.ready[:0], 0
	if err := m.start(); err != nil {
		return err
	}
	for len(m.held) < 2*m.reorder && len(m.open) > 0 && !m.steppedBack {
		if err := m.take(); err != nil {
			return err
		}
	}
	if len(m.open) == 0 && len(m.late) > 0 {
		m.steppedBack = true // no later line says that these were stragglers
	}
	slices.SortFunc(m.held, func(a, b slot) int {
		if a.time != b.time {
			return cmp.Compare(a.time, b.time)
		}
		if a.coarse && b.coarse && a.log != b.log {
			return cmp.Compare(a.log, b.log)
		}
		return cmp.Compare(a.order, b.order)
	})
	m.release(m.releasable())
	return nil
}

func (m *Merger) start() error {
	if m.started {
		return nil
	}
	m.started = true
	for _, log := range m.logs {
		more, err := log.advance(m.allocate())
		if err != nil {
			return err
		}
		if more {
			m.open = append(m.open, log)
		}
	}
	heap.Init(&m.open)
	return nil
}

// take moves one entry from the log that is furthest behind.
func (m *Merger) take() error {
	log := m.open[0]
	m.count++
	m.place(slot{log.head.Time, m.count, log.head, log.index, !log.head.Has.All(HasMillis)})
	more, err := log.advance(m.allocate())
	if !more {
		heap.Pop(&m.open)
	} else if len(m.open) > 1 {
		heap.Fix(&m.open, 0)
	}
	return err
}

func (m *Merger) place(s slot) {
	if s.time < m.floor-stepBackMillis {
		m.late = append(m.late, s)
		m.steppedBack = len(m.late) >= stepBackLines
		return
	}
	for _, straggler := range m.late {
		straggler.time = s.time
		m.held = append(m.held, straggler)
		m.moved++
	}
	m.held, m.late = append(m.held, s), m.late[:0]
}

// releasable returns how many of the sorted entries need wait no longer.
func (m *Merger) releasable() int {
	if len(m.open) == 0 || m.steppedBack {
		return len(m.held)
	}
	// A whole second is spread all at once, if it fits.
	half := len(m.held) - m.reorder
	n := half
	for n > half/2 && m.held[n-1].time == m.held[half].time {
		n--
	}
	if n > half/2 {
		return n
	}
	n = half
	for n < len(m.held) && m.held[n].time == m.held[half].time {
		n++
	}
	return n
}

// release makes the first n held entries ready.
func (m *Merger) release(n int) {
	m.ready = append(m.ready, m.held[:n]...)
	m.held = m.held[:copy(m.held, m.held[n:])]
	if spread(m.ready) {
		slices.SortFunc(m.ready, func(a, b slot) int {
			return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.order, b.order))
		})
	}
	for i := range m.ready {
		m.floor = max(m.floor, m.ready[i].time)
		m.ready[i].time = m.floor
	}
}

// spread gives each of one log's n requests in a whole second a point in its
// own nth of that second, the same on every run. It reports whether there were any.
func spread(slots []slot) (spread bool) {
	const second = 1000
	for len(slots) > 0 {
		first, n := slots[0], 1
		if first.coarse {
			for n < len(slots) && slots[n].coarse && slots[n].time == first.time && slots[n].log == first.log {
				n++
			}
			var jitter rand.PCG
			jitter.Seed(uint64(first.time), uint64(first.entry.Line))
			for i := range slots[:n] {
				slots[i].time += (int64(i)*second + int64(jitter.Uint64()%second)) / int64(n)
			}
			spread = true
		}
		slots = slots[n:]
	}
	return spread
}

func (m *Merger) allocate() *Entry {
	if len(m.free) == 0 {
		chunk := make([]Entry, chunkLines)
		for i := range chunk {
			m.free = append(m.free, &chunk[len(chunk)-1-i])
		}
	}
	e := m.free[len(m.free)-1]
	m.free = m.free[:len(m.free)-1]
	return e
}

// A source is a log with its next entry.
type source struct {
	*Reader
	index int32
	head  *Entry
	// reached is the earlier of head's time and the one before it, so that one
	// line dated in the future does not hold the log back.
	reached int64
}

// advance reads the log's next entry into e.
func (s *source) advance(e *Entry) (more bool, err error) {
	if err = s.Read(e); errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if s.reached = 0; s.head != nil {
		s.reached = min(e.Time, s.head.Time)
	}
	s.head = e
	return true, nil
}

type sources []*source

func (h sources) Len() int           { return len(h) }
func (h sources) Less(i, j int) bool { return h[i].reached < h[j].reached }
func (h sources) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *sources) Push(x any)        { *h = append(*h, x.(*source)) }

func (h *sources) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
