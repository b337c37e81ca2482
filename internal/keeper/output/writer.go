// Package output is the format in which a node keeps what a process writes. The
// keeper writes it, and the agent reads it, also while it grows.
//
// An offset counts the bytes that the process has written to both streams. The
// newest bytes are kept in two segments, BASE.out and the one before it,
// BASE.old. A segment starts with "mout", a version byte and its offset in eight
// bytes. Frames follow: a varint of twice the length plus the [Stream], and the bytes.
// Where bytes could not be written, the varint is 1, and a second one counts them.
package output

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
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
	gapMark    = 1

	currentSuffix  = ".out"
	previousSuffix = ".old"
)

// A Writer appends to the current segment. It makes no file for a process that writes nothing.
type Writer struct {
	base string
	file *os.File
	at   Position
}

// A Position is how far a writer has come.
type Position struct {
	// Start and End are the offsets of the current segment, which holds Kept of the bytes between them.
	Start int64 `cbor:"1,keyasint,omitempty"`
	End   int64 `cbor:"2,keyasint,omitempty"`
	Kept  int64 `cbor:"3,keyasint,omitempty"`
	// Size is that of its file, and Gap counts the skipped bytes that the file does not mention yet.
	Size int64 `cbor:"4,keyasint,omitempty"`
	Gap  int64 `cbor:"5,keyasint,omitempty"`
}

// NewWriter returns a writer of the files that start with base.
func NewWriter(base string) *Writer { return &Writer{base: base} }

// ResumeWriter returns a writer that goes on where another stopped.
func ResumeWriter(base string, at Position) *Writer { return &Writer{base: base, at: at} }

// Position returns how far the writer has come.
func (w *Writer) Position() Position { return w.at }

// Write appends data. After an error the position tells how much of it, and the writer is still good.
func (w *Writer) Write(stream Stream, data []byte) error {
	if err := w.open(); err != nil {
		return err
	}
	for chunk := range slices.Chunk(data, maxFrame) {
		frame := make([]byte, 0, headerSize+2*binary.MaxVarintLen64+len(chunk))
		if w.at.Size == 0 {
			frame = binary.BigEndian.AppendUint64(append(append(frame, magic...), version), uint64(w.at.Start))
		}
		if w.at.Gap > 0 {
			frame = binary.AppendUvarint(append(frame, gapMark), uint64(w.at.Gap))
		}
		frame = append(binary.AppendUvarint(frame, uint64(len(chunk))<<1|uint64(stream)), chunk...)
		if _, err := w.file.WriteAt(frame, w.at.Size); err != nil {
			_ = w.file.Truncate(w.at.Size) // It takes back the part of this frame that fitted.
			return err
		}
		n := int64(len(chunk))
		w.at = Position{Start: w.at.Start, End: w.at.End + n, Kept: w.at.Kept + n, Size: w.at.Size + int64(len(frame))}
	}
	return nil
}

// Skip passes over bytes that could not be written. A reader finds them dropped.
func (w *Writer) Skip(n int64) {
	w.at.End += n
	w.at.Gap += n
}

func (w *Writer) open() (err error) {
	if w.file != nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(w.base), 0o700); err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE
	if w.at.Size == 0 {
		flags |= os.O_TRUNC
	}
	w.file, err = os.OpenFile(w.base+currentSuffix, flags, 0o600)
	return err
}

// Rotate drops the previous segment, and puts the current one, which must not be empty, in its place.
func (w *Writer) Rotate() error {
	if err := w.Close(); err != nil {
		return err
	}
	// ext4 writes a file to disk at once if it is renamed over another.
	if err := removeFile(w.base + previousSuffix); err != nil {
		return err
	}
	// Somebody may have deleted it to make room.
	if err := os.Rename(w.base+currentSuffix, w.base+previousSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	w.at = Position{Start: w.at.End, End: w.at.End}
	return nil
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
	if err := syscall.Unlink(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}
