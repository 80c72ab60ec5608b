// Package fingerprint takes the JA4 and JA3 fingerprints of a TLS ClientHello.
package fingerprint

import (
	"errors"
	"fmt"
)

// MaxSize bounds the bytes, record headers included, in which a ClientHello must arrive.
// Browsers send about 2 KiB; crypto/tls takes a hello of up to 64 KiB.
const MaxSize = 72 << 10

// The errors of Parse and Collector.Add. Every one but ErrIncomplete is final.
var (
	ErrIncomplete = errors.New("the ClientHello is incomplete")
	ErrNotHello   = errors.New("not a TLS ClientHello")
	ErrMalformed  = errors.New("malformed ClientHello")
	ErrTooLarge   = fmt.Errorf("the ClientHello takes more than %d bytes", MaxSize)
)

const (
	recordHeaderLen    = 5
	handshakeHeaderLen = 4

	recordChangeCipherSpec = 20
	recordAlert            = 21
	recordHandshake        = 22
	recordMajorVersion     = 3
	handshakeClientHello   = 1
)

// Fingerprint identifies the TLS library, and its settings, that sent a ClientHello.
type Fingerprint struct {
	JA4 string `json:"ja4"`
	JA3 string `json:"ja3"` // its MD5, in hex
}

// Parse returns the fingerprint of the ClientHello in the given TLS records.
// Whatever follows the hello is ignored.
func Parse(records []byte) (Fingerprint, error) {
	var c Collector
	return c.Add(records)
}

// A Collector assembles a ClientHello from a connection's first reads, however they and
// the records split it. It looks at each byte once, and holds only bytes that have arrived,
// MaxSize at most. The zero value is ready to use.
type Collector struct {
	header    [recordHeaderLen]byte
	headerLen int
	remaining int // of the current record's body
	seen      int
	message   []byte
}

// Add takes the next bytes from the client, and does not keep data. It returns ErrIncomplete
// while it needs more. After any other result the Collector is spent.
func (c *Collector) Add(data []byte) (Fingerprint, error) {
	data = data[:min(len(data), MaxSize-c.seen)]
	c.seen += len(data)
	for len(data) > 0 {
		if c.remaining == 0 {
			if err := c.addHeaderByte(data[0]); err != nil {
				return Fingerprint{}, err
			}
			data = data[1:]
			continue
		}
		fragment := data[:min(len(data), c.remaining)]
		data, c.remaining = data[len(fragment):], c.remaining-len(fragment)
		if c.header[0] != recordHandshake {
			continue
		}
		if result, err := c.addFragment(fragment); !errors.Is(err, ErrIncomplete) {
			return result, err
		}
	}
	if c.seen == MaxSize {
		return Fingerprint{}, ErrTooLarge
	}
	return Fingerprint{}, ErrIncomplete
}

func (c *Collector) addHeaderByte(b byte) error {
	c.header[c.headerLen] = b
	c.headerLen++
	switch c.headerLen {
	case 1:
		// Servers step over warning alerts, so one must not hide the hello behind it.
		// A ChangeCipherSpec leads the second hello of a retried handshake.
		if b != recordHandshake && b != recordAlert && b != recordChangeCipherSpec {
			return fmt.Errorf("%w: a record starts with 0x%02x, not 0x16", ErrNotHello, b)
		}
	case 2:
		if b != recordMajorVersion {
			return fmt.Errorf("%w: a record's version starts with 0x%02x, not 0x03", ErrNotHello, b)
		}
	case recordHeaderLen:
		c.headerLen, c.remaining = 0, int(c.header[3])<<8|int(c.header[4])
	}
	return nil
}

func (c *Collector) addFragment(fragment []byte) (Fingerprint, error) {
	message := fragment // most hellos arrive whole, and need no copy
	if len(c.message) > 0 {
		c.message = append(c.message, fragment...)
		message = c.message
	}
	if message[0] != handshakeClientHello {
		return Fingerprint{}, fmt.Errorf("%w: the handshake message has type %d, not 1", ErrNotHello, message[0])
	}
	if len(message) >= handshakeHeaderLen {
		end := handshakeHeaderLen + (int(message[1])<<16 | int(message[2])<<8 | int(message[3]))
		if end > MaxSize {
			return Fingerprint{}, ErrTooLarge
		}
		if len(message) >= end {
			c.message = nil
			h, err := parseHello(message[handshakeHeaderLen:end])
			if err != nil {
				return Fingerprint{}, err
			}
			return Fingerprint{JA4: h.ja4(), JA3: h.ja3()}, nil
		}
	}
	if len(c.message) == 0 {
		c.message = append(c.message, fragment...)
	}
	return Fingerprint{}, ErrIncomplete
}
