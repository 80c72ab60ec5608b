package detect

import (
	"errors"
	"fmt"
	"math"
	"net/netip"

	"google.golang.org/protobuf/encoding/protowire"
)

// A message is a version byte and then fields in protobuf's wire format, so that a
// reader skips those it does not know. The version rises only when that is not enough.
const formatVersion = 1

// MaxMessage bounds an encoded Report or Briefing, in bytes.
const MaxMessage = 1<<20 - 1

var errMalformed = errors.New("cut short or malformed")

// codec writes or reads a type by one list of its fields, so that the two cannot drift apart.
// Writing, each field appends itself. Reading, the list is offered one field at a time.
type codec struct {
	out  []byte
	room int // out grows no longer than this

	reading bool
	field   protowire.Number
	number  uint64
	bytes   []byte
	err     error
}

func encode(room int, fields func(*codec)) []byte {
	c := &codec{out: []byte{formatVersion}, room: room}
	fields(c)
	return c.out
}

func decode(what string, data []byte, room int, fields func(*codec)) error {
	switch {
	case len(data) == 0 || len(data) > room:
		return fmt.Errorf("%s of %d bytes: it must have 1 to %d", what, len(data), room)
	case data[0] != formatVersion:
		return fmt.Errorf("%s has format version %d, and this release reads version %d: upgrade it", what, data[0], formatVersion)
	}
	if err := readFields(data[1:], fields); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func readFields(data []byte, fields func(*codec)) error {
	c := &codec{reading: true}
	for len(data) > 0 && c.err == nil {
		field, kind, n := protowire.ConsumeTag(data)
		if n < 0 {
			return errMalformed
		}
		data, c.field, c.number, c.bytes = data[n:], field, 0, nil
		switch kind {
		case protowire.VarintType:
			c.number, n = protowire.ConsumeVarint(data)
		case protowire.Fixed64Type:
			c.number, n = protowire.ConsumeFixed64(data)
		case protowire.BytesType:
			c.bytes, n = protowire.ConsumeBytes(data)
		default:
			n = protowire.ConsumeFieldValue(field, kind, data)
		}
		if n < 0 {
			return errMalformed
		}
		data = data[n:]
		fields(c)
	}
	return c.err
}

func integer[T ~int64 | ~uint64](c *codec, field protowire.Number, value *T) {
	if c.reading && c.field == field {
		*value = T(c.number)
	} else if !c.reading && *value != 0 {
		c.out = protowire.AppendVarint(protowire.AppendTag(c.out, field, protowire.VarintType), uint64(*value))
	}
}

func (c *codec) flag(field protowire.Number, value *bool) {
	var n uint64
	if *value {
		n = 1
	}
	if integer(c, field, &n); c.reading {
		*value = n != 0
	}
}

// amount is a number that is neither negative nor absurd: one NaN would poison a baseline for good.
func (c *codec) amount(field protowire.Number, value *float64) {
	const absurd = 1e15
	if c.reading && c.field == field {
		if *value = math.Float64frombits(c.number); math.IsNaN(*value) || *value < 0 || *value > absurd {
			c.err = fmt.Errorf("field %d holds %v, which is no amount", field, *value)
		}
	} else if !c.reading && *value > 0 {
		c.out = protowire.AppendFixed64(protowire.AppendTag(c.out, field, protowire.Fixed64Type), math.Float64bits(min(*value, absurd)))
	}
}

func (c *codec) text(field protowire.Number, value *string) {
	const longest = 1024
	if c.reading && c.field == field {
		*value = string(c.bytes[:min(len(c.bytes), longest)])
	} else if !c.reading && *value != "" {
		c.out = protowire.AppendString(protowire.AppendTag(c.out, field, protowire.BytesType), *value)
	}
}

func (c *codec) address(field protowire.Number, value *netip.Addr) {
	raw := string(value.AsSlice())
	if c.text(field, &raw); c.reading {
		*value, _ = netip.AddrFromSlice([]byte(raw))
	}
}

// list keeps at most limit items, and writes those that there is room for.
func list[T any](c *codec, field protowire.Number, items *[]T, limit int, fields func(*T, *codec)) {
	if c.reading {
		if c.field == field && len(*items) < limit {
			var item T
			c.err = readFields(c.bytes, func(c *codec) { fields(&item, c) })
			*items = append(*items, item)
		}
		return
	}
	const framing = 8
	inner := codec{room: c.room}
	for i := range min(len(*items), limit) {
		inner.out = inner.out[:0]
		if fields(&(*items)[i], &inner); len(c.out)+len(inner.out)+framing > c.room {
			return
		}
		c.out = protowire.AppendBytes(protowire.AppendTag(c.out, field, protowire.BytesType), inner.out)
	}
}

func integers[T ~uint64](c *codec, field protowire.Number, items *[]T, limit int) {
	list(c, field, items, limit, func(item *T, c *codec) { integer(c, 1, item) })
}
