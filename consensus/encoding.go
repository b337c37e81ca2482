package consensus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// Everything stored or sent is a CBOR map whose key 1 is its version. For log entries and snapshots that is the pool's
// format level; files, backups, tokens and messages carry formatVersion.
//
// That is not tied to the level, and a new level must not raise it: a binary one level behind reads the same files after
// a rollback, and the same messages as a member without a log. Add keys, which it ignores, or a protocol beside the old.
const formatVersion = 1

var errNewer = errors.New("written by a newer release")

// The default limits are below the size of a long-lived pool's lists. Input is bounded by its length instead.
var decoder = must(cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode())

// must is for calls that only a mistake in this package can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encode(v any) []byte {
	return must(cbor.Marshal(v))
}

// decode reads the version first, since the rest of a newer value may not parse.
func decode(data []byte, known int, v any) error {
	var head struct {
		Version int `cbor:"1,keyasint"`
	}
	if err := decoder.Unmarshal(data, &head); err != nil {
		return fmt.Errorf("damaged: %w", err)
	}
	if head.Version > known {
		return fmt.Errorf("%w (format %d, and this binary knows up to %d): upgrade this node", errNewer, head.Version, known)
	}
	if head.Version < 1 {
		return errors.New("damaged: it has no version")
	}
	if err := decoder.Unmarshal(data, v); err != nil {
		return fmt.Errorf("damaged: %w", err)
	}
	return nil
}

// writeFrame puts a length before the value, so that a reader takes no byte of what follows it.
func writeFrame(w io.Writer, v any) error {
	body := encode(v)
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func readFrame(r io.Reader, limit uint32, known int, v any) error {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > limit {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	// The buffer grows with what arrives, not with what was announced.
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r, int64(size)); err != nil {
		return err
	}
	return decode(body.Bytes(), known, v)
}
