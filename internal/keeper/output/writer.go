// Package output is the format in which a node keeps what a process writes. The
// keeper writes it, and the agent reads it, also while it grows.
//
// An offset counts the bytes that the process has written to both streams. The
// newest bytes are kept in two segments, BASE.out and the one before it,
// BASE.old. A segment starts with "mout", a version byte and its offset in eight
// bytes. Frames follow: a varint of twice the length plus the [Stream], and the bytes.
package output

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Stream is stdout or stderr.
type Stream uint8

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

const (
	magic      = "mout"
	version    = 1
	headerSize = len(magic) + 1 + 8
	maxFrame   = 64 << 10

	currentSuffix  = ".out"
	previousSuffix = ".old"
)

// A Writer appends to the current segment. It makes no file for a process that writes nothing.
type Writer struct {
	base       string
	file       *os.File
	start, end int64
}

// NewWriter returns a writer of the files that start with base.
func NewWriter(base string) *Writer { return &Writer{base: base} }

// Segment returns the offsets at which the current segment starts and ends.
func (w *Writer) Segment() (start, end int64) { return w.start, w.end }

// Write appends data. After an error the writer is good only for closing.
func (w *Writer) Write(stream Stream, data []byte) error {
	for len(data) > 0 {
		n := min(len(data), maxFrame)
		frame := make([]byte, 0, headerSize+binary.MaxVarintLen32+n)
		if w.file == nil {
			if err := w.create(); err != nil {
				return err
			}
			frame = binary.BigEndian.AppendUint64(append(append(frame, magic...), version), uint64(w.start))
		}
		frame = binary.AppendUvarint(frame, uint64(n)<<1|uint64(stream))
		if _, err := w.file.Write(append(frame, data[:n]...)); err != nil {
			return err
		}
		w.end += int64(n)
		data = data[n:]
	}
	return nil
}

func (w *Writer) create() (err error) {
	if err := os.MkdirAll(filepath.Dir(w.base), 0o700); err != nil {
		return err
	}
	w.file, err = os.OpenFile(w.base+currentSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	return err
}

// Rotate drops the previous segment, and puts the current one, which must not be empty, in its place.
func (w *Writer) Rotate() error {
	w.start = w.end
	if err := w.Close(); err != nil {
		return err
	}
	// ext4 writes a file to disk at once if it is renamed over another.
	if err := removeFile(w.base + previousSuffix); err != nil {
		return err
	}
	return os.Rename(w.base+currentSuffix, w.base+previousSuffix)
}

// Close closes the current segment.
func (w *Writer) Close() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file = nil
	return file.Close()
}

// Remove deletes the output kept at base, if there is any.
func Remove(base string) error {
	return errors.Join(removeFile(base+previousSuffix), removeFile(base+currentSuffix))
}

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
