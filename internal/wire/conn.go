// Package wire holds the messages between the leader and a node, and the
// framing that they share with those between an agent and its keeper.
//
// Messages are CBOR maps with integer keys. A key keeps its meaning for good;
// a message whose effect changes gets a new key or a new [Version].
package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// Version is the version of the protocol between the leader and a node.
const Version = 1

// maxMessage bounds what a peer can make this end hold.
const maxMessage = 64 << 20

// The size of a message bounds its lists, so the library's own bound is lifted.
var decoder = sync.OnceValues(cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode)

// Conn carries length-prefixed messages. Any number of goroutines may send, and one may receive.
type Conn struct {
	stream  io.ReadWriteCloser
	reader  *bufio.Reader
	sending sync.Mutex
}

// NewConn frames messages on a stream.
func NewConn(stream io.ReadWriteCloser) *Conn {
	return &Conn{stream: stream, reader: bufio.NewReader(stream)}
}

// Close closes the stream.
func (c *Conn) Close() error { return c.stream.Close() }

// Send writes one message.
func Send[M any](c *Conn, message M) error {
	body, err := cbor.Marshal(message)
	if err != nil {
		return err
	}
	if len(body) > maxMessage {
		return fmt.Errorf("a message of %d bytes is past the limit of %d", len(body), maxMessage)
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body)))
	c.sending.Lock()
	defer c.sending.Unlock()
	_, err = c.stream.Write(append(frame, body...))
	return err
}

// Receive reads one message.
func Receive[M any](c *Conn) (M, error) {
	var message M
	var head [4]byte
	if _, err := io.ReadFull(c.reader, head[:]); err != nil {
		return message, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > maxMessage {
		return message, fmt.Errorf("a message of %d bytes is past the limit of %d", size, maxMessage)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.reader, body); err != nil {
		return message, err
	}
	mode, err := decoder()
	if err != nil {
		return message, err
	}
	return message, mode.Unmarshal(body, &message)
}
