package keeper

import (
	"errors"
	"sync"
	"sync/atomic"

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
	failed  atomic.Bool

	mu      sync.Mutex
	resumed sync.Cond
	writer  *output.Writer
	segment int64
	err     error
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

// write returns false the first time that output cannot be kept. From then on it discards.
func (s *spool) write(stream output.Stream, data []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(data) > 0 && s.err == nil {
		start, end := s.writer.Segment()
		room := s.segment - (end - start)
		if s.attached {
			room = max(s.segment, margin) - (end - start)
		}
		switch {
		case room > 0:
		case !s.attached || start == 0 || s.read-margin >= start:
			s.err = s.writer.Rotate()
			continue
		case !s.hurried:
			s.resumed.Wait()
			continue
		default:
			room = int64(len(data))
		}
		n := min(room, int64(len(data)))
		if s.err = s.writer.Write(stream, data[:n]); s.err == nil {
			s.written.Add(n)
			s.grown.notify()
		}
		data = data[n:]
	}
	return s.err == nil || s.failed.Swap(true)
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

func (s *spool) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.err, s.writer.Close())
}
