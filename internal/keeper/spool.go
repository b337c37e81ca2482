package keeper

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/keeper/output"
)

const (
	// margin is how much is kept behind an attached reader: it may be in buffers
	// on the way to the user, and be asked for again when a connection breaks.
	margin = 8 << 20
	// smallestSegment keeps a tiny limit from costing a file for every few bytes.
	smallestSegment = 512
)

// A spool decides which of a process's output is kept, and when the process must wait.
type spool struct {
	grown   *broadcast
	written atomic.Int64

	// mu is held from reading output to writing it, so that a handover finds every byte in the pipe or in the file.
	mu      sync.Mutex
	resumed sync.Cond
	writer  *output.Writer
	segment int64
	// dropped counts the bytes that could not be written, and trouble says why the first could not.
	dropped int64
	trouble string
	// While attached, nothing is dropped from a margin before read on.
	attached bool
	read     int64
	hurried  bool
}

func newSpool(spec *Spec, grown *broadcast) *spool {
	s := &spool{
		grown: grown, writer: output.NewWriter(spec.Output),
		segment: max(spec.OutputLimit/2, smallestSegment), attached: spec.Attach != nil,
	}
	s.resumed.L = &s.mu
	return s
}

// A buffer is taken only when there is something to read, as most tasks are silent most of the time.
var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// take moves output from fd, which does not block, and returns what read does.
func (s *spool) take(stream output.Stream, fd int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.room() <= 0 && s.awaited() && !s.hurried {
		s.resumed.Wait()
	}
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	n, err := unix.Read(fd, buffer[:])
	if n > 0 {
		s.write(stream, buffer[:n])
		s.written.Add(int64(n))
		s.grown.notify()
	}
	return n, err
}

// room is what the current segment can still take.
func (s *spool) room() int64 {
	if s.attached {
		return max(s.segment, margin) - s.writer.Position().Kept
	}
	return s.segment - s.writer.Position().Kept
}

// awaited reports whether the attached reader still needs the previous segment.
func (s *spool) awaited() bool {
	start := s.writer.Position().Start
	return s.attached && start != 0 && s.read-margin < start
}

// write drops what cannot be written: a full disk must neither stop a process nor hold it up.
func (s *spool) write(stream output.Stream, data []byte) {
	before, total := s.writer.Position().End, int64(len(data))
	var err error
	for len(data) > 0 && err == nil {
		n := min(s.room(), int64(len(data)))
		if n <= 0 && !s.awaited() {
			err = s.writer.Rotate()
			continue
		} else if n <= 0 {
			n = int64(len(data)) // It has been read, so it overfills the segment.
		}
		err, data = s.writer.Write(stream, data[:n]), data[n:]
	}
	if err != nil {
		lost := total - (s.writer.Position().End - before)
		s.writer.Skip(lost)
		if s.dropped += lost; s.trouble == "" {
			s.trouble = explain(err).Error()
		}
	}
}

// explain puts a full disk in words that a job's user can act on.
func explain(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("the disk of the node's data directory is full (%w): make room on it", err)
	}
	return err
}

func (s *spool) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.resumed.Broadcast()
}

// readTo notes how far the attached reader has come.
func (s *spool) readTo(offset int64) { s.update(func() { s.read = offset }) }

// detach stops waiting for the reader.
func (s *spool) detach() { s.update(func() { s.attached = false }) }

// hurry lets the last bytes of a process overfill the segment, so that its end need not wait for the reader.
func (s *spool) hurry() { s.update(func() { s.hurried = true }) }

// close returns what went wrong with the output, or "".
func (s *spool) close() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writer.Close(); err != nil && s.dropped == 0 {
		return fmt.Sprintf("its output may be incomplete: %v", explain(err))
	} else if s.dropped == 0 {
		return ""
	}
	return fmt.Sprintf("%d bytes of its output were dropped: %s", s.dropped, s.trouble)
}
