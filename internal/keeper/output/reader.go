package output

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
)

const maxOffset = math.MaxInt64

// A Piece is a run of bytes from one stream.
type Piece struct {
	Stream Stream
	Data   []byte
	// Dropped counts the bytes before Data that are no longer kept.
	Dropped int64
}

// A Reader reads from an offset on. Any offset is valid.
type Reader struct {
	base    string
	offset  int64
	segment *segment
	buffer  []byte
}

type segment struct {
	file  *os.File
	start int64
	// The next frame is at position in the file, and at offset in the output.
	position, offset int64
}

// NewReader returns a reader of the files that start with base, which need not exist yet.
func NewReader(base string, offset int64) *Reader {
	return &Reader{base: base, offset: max(offset, 0)}
}

// Offset is where the next piece starts.
func (r *Reader) Offset() int64 { return r.offset }

// SkipTo passes over bytes that were written but are not there, and returns how many.
func (r *Reader) SkipTo(offset int64) int64 {
	skipped := max(offset-r.offset, 0)
	r.offset += skipped
	return skipped
}

// Close releases the open segment.
func (r *Reader) Close() { r.segment.close() }

// Next returns the next piece, which has no Data if nothing more has been written so far.
func (r *Reader) Next() (Piece, error) {
	for {
		if piece, err := r.read(); err != nil || len(piece.Data) > 0 {
			return piece, err
		}
		next, err := r.following()
		if next == nil {
			return Piece{}, err
		}
		// The open segment may have grown just before it was rotated.
		if piece, err := r.read(); err != nil || len(piece.Data) > 0 {
			next.close()
			return piece, err
		}
		r.segment.close()
		r.segment = next
	}
}

// read joins the next whole frames of the open segment that are of one stream.
func (r *Reader) read() (piece Piece, err error) {
	s := r.segment
	if s == nil {
		return piece, nil
	}
	if r.buffer == nil {
		r.buffer = make([]byte, 2*maxFrame)
	}
	for len(piece.Data) == 0 {
		n, err := s.file.ReadAt(r.buffer, s.position)
		if err != nil && !errors.Is(err, io.EOF) {
			return piece, err
		}
		rest := r.buffer[:n]
		for {
			head, width := binary.Uvarint(rest)
			if head == gapMark && width > 0 && len(piece.Data) == 0 {
				gap, more := binary.Uvarint(rest[width:])
				// The frame after it must be whole too: if that cannot be written, the count is taken back.
				if more <= 0 || gap > uint64(maxOffset-s.offset) || !startsWithFrame(rest[width+more:]) {
					break
				}
				s.offset += int64(gap)
				s.position += int64(width + more)
				rest = rest[width+more:]
				continue
			}
			stream, size := Stream(head&1), int64(head>>1)
			if !startsWithFrame(rest) || size > maxOffset-s.offset || len(piece.Data) > 0 && stream != piece.Stream {
				break
			}
			data := rest[width:][:size]
			if end := s.offset + size; end > r.offset {
				piece.Stream = stream
				piece.Dropped += max(s.offset-r.offset, 0)
				piece.Data = append(piece.Data, data[max(r.offset-s.offset, 0):]...)
				r.offset = end
			}
			s.offset += size
			s.position += int64(width) + size
			rest = rest[int64(width)+size:]
		}
		if len(rest) == n {
			break
		}
	}
	return piece, nil
}

// startsWithFrame is false for one that is cut off, as it is while it is being
// written, and by a power failure, which may also leave zeros.
func startsWithFrame(data []byte) bool {
	head, width := binary.Uvarint(data)
	return width > 0 && head>>1 > 0 && head>>1 <= uint64(len(data)-width)
}

// following opens the segment to go on with, or returns nil if there is none after the open one.
func (r *Reader) following() (*segment, error) {
	// In this order a rotation in between hides no segment that is still kept.
	current, err := r.openIfNewer(currentSuffix)
	if err != nil || current != nil && current.start <= r.offset {
		return current, err
	}
	previous, err := r.openIfNewer(previousSuffix)
	if err != nil || previous != nil {
		current.close()
		return previous, err
	}
	return current, nil
}

func (r *Reader) openIfNewer(suffix string) (*segment, error) {
	s, err := openSegment(r.base + suffix)
	if s != nil && r.segment != nil && s.start <= r.segment.start {
		s.close()
		return nil, nil
	}
	return s, err
}

// openSegment returns nil for a file that is missing, or has no header yet.
func openSegment(path string) (*segment, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var header [headerSize]byte
	_, err = file.ReadAt(header[:], 0)
	switch {
	case errors.Is(err, io.EOF):
		err = nil
	case err != nil || string(header[:len(magic)]) != magic || int8(header[len(magic)+1]) < 0:
	case header[len(magic)] > version:
		err = fmt.Errorf("%s has format %d, and this release knows %d: upgrade muster", path, header[len(magic)], version)
	default:
		start := int64(binary.BigEndian.Uint64(header[len(magic)+1:]))
		return &segment{file: file, start: start, position: int64(headerSize), offset: start}, nil
	}
	file.Close()
	return nil, err
}

func (s *segment) close() {
	if s != nil {
		s.file.Close()
	}
}
