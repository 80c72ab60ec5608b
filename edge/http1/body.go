package http1

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/seawall-project/seawall/edge/exchange"
)

var (
	errChunk        = malformed("a chunk's framing is not valid")
	errChunkPadding = malformed("the body is mostly chunk extensions")
	errTrailer      = malformed("the trailer is not valid, or too large")
)

// Chunk lines may exceed their usual size by maxPadding bytes more than the data they frame.
const (
	maxPadding = 16 << 10
	usualLine  = 16
)

type bodyState uint8

const (
	ended bodyState = iota
	inData
	untilClose
	atChunkLine
	atChunkEnd
	atTrailer
)

// Body reads one message's content. After an error of the source, such as a
// deadline, reading may go on; a fault of the framing is final.
type Body struct {
	from    *Reader
	state   bodyState
	chunked bool
	left    int64 // of the body, or of its current chunk
	padding int64
	trailer exchange.Header
	fault   error
}

// Reset starts on the body whose head from has just read.
func (b *Body) Reset(from *Reader, framing Framing) {
	*b = Body{from: from, chunked: framing.Chunked}
	switch {
	case framing.Chunked:
		b.state = atChunkLine
	case framing.Length == exchange.UnknownLength:
		b.state, b.left = untilClose, math.MaxInt64
	case framing.Length > 0:
		b.state, b.left = inData, framing.Length
	}
}

// Ended reports whether all of the body has been consumed.
func (b *Body) Ended() bool { return b.state == ended }

// Trailer returns the fields that followed the body. They may be kept.
func (b *Body) Trailer() exchange.Header { return b.trailer }

// Whole consumes the rest of a body of known length, if all of it is buffered.
func (b *Body) Whole() ([]byte, bool) {
	if b.chunked || b.state != inData || b.left > int64(len(b.from.Buffered())) {
		return nil, false
	}
	return b.consume(math.MaxInt), true
}

// Next returns the next piece of the body, valid until the next call, or io.EOF.
func (b *Body) Next() ([]byte, error) {
	if err := b.seekData(); err != nil {
		return nil, err
	}
	return b.consume(math.MaxInt), nil
}

func (b *Body) Read(p []byte) (int, error) {
	if err := b.seekData(); err != nil {
		return 0, err
	}
	return copy(p, b.consume(len(p))), nil
}

func (b *Body) consume(limit int) []byte {
	data := b.from.Buffered()
	data = data[:min(int64(len(data)), int64(limit), b.left)]
	b.from.r += len(data)
	if b.left -= int64(len(data)); b.left == 0 {
		b.state = ended
		if b.chunked {
			b.state = atChunkEnd
		}
	}
	return data
}

// seekData reads until some of the body's data is buffered.
func (b *Body) seekData() error {
	for b.fault == nil {
		var err error
		switch b.state {
		case ended:
			return io.EOF
		case inData, untilClose:
			if len(b.from.Buffered()) > 0 {
				return nil
			}
			if err = b.from.fill(); b.state == untilClose && errors.Is(err, io.EOF) {
				b.state, err = ended, nil
			}
		case atChunkLine:
			err = b.readChunkLine()
		case atChunkEnd:
			if _, err = b.line(len("\r\n")); err == nil {
				b.state = atChunkLine
			}
		case atTrailer:
			err = b.readTrailer()
		}
		if fault, ok := errors.AsType[*Error](err); ok {
			b.fault = fault
		} else if err != nil {
			return unexpected(err)
		}
	}
	return b.fault
}

// line consumes a line that ends in CRLF and, with that, has at most limit bytes.
func (b *Body) line(limit int) ([]byte, error) {
	for searched := 0; ; {
		unread := b.from.Buffered()
		unread = unread[:min(len(unread), limit)]
		if i := bytes.IndexByte(unread[searched:], '\n'); i >= 0 {
			line, ok := bytes.CutSuffix(unread[:searched+i], []byte("\r"))
			if !ok {
				return nil, errChunk
			}
			b.from.r += searched + i + 1
			return line, nil
		}
		if searched = len(unread); searched == limit {
			return nil, errChunk
		}
		if err := b.from.fill(); err != nil {
			return nil, err
		}
	}
}

func (b *Body) readChunkLine() error {
	line, err := b.line(MaxChunkLine)
	if err != nil {
		return err
	}
	digits, extensions, _ := bytes.Cut(bytes.TrimRight(line, " \t"), []byte(";"))
	size, err := strconv.ParseUint(string(digits), 16, 62)
	if err != nil || len(digits) > 16 || bytes.ContainsFunc(extensions, isControl) {
		return errChunk
	}
	b.left = int64(size)
	if b.padding = max(0, b.padding+int64(len(line))-usualLine-b.left); b.padding > maxPadding {
		return errChunkPadding
	}
	b.state = inData
	if size == 0 {
		b.state = atTrailer
	}
	return nil
}

func isControl(c rune) bool { return c < ' ' && c != '\t' || c == 0x7f }

func (b *Body) readTrailer() error {
	block, err := b.from.block(MaxTrailer)
	if errors.Is(err, ErrHeadTooLarge) {
		return errTrailer
	}
	if err != nil {
		return err
	}
	if block != "\r\n" {
		block = strings.Clone(block)
	}
	for text := (lines{rest: block}); ; {
		f, err := text.field()
		if err != nil || text.bareLF || len(b.trailer) == MaxRequestFields {
			return errTrailer
		}
		if f.Name == "" {
			b.state = ended
			return nil
		}
		if !framesMessage(f) {
			b.trailer = append(b.trailer, f)
		}
	}
}

// AppendChunk appends data as one chunk, unless it is empty.
func AppendChunk(dst, data []byte) []byte {
	if len(data) == 0 {
		return dst
	}
	dst = append(strconv.AppendInt(dst, int64(len(data)), 16), "\r\n"...)
	return append(append(dst, data...), "\r\n"...)
}

// AppendLastChunk appends the end of a chunked body.
func AppendLastChunk(dst []byte, trailer exchange.Header) []byte {
	return append(exchange.AppendHeader(append(dst, "0\r\n"...), trailer), "\r\n"...)
}
