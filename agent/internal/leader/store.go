package leader

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Store holds the committed state, as the state machine that consensus replicates.
type Store struct {
	mu      sync.Mutex
	state   *state.State
	view    *state.State // of state as it is, once somebody has asked
	watches map[api.JobID]*watch
	// expected is the next entry, if this node's own leader has made it.
	expected *outcome
}

// An outcome is an entry, the state that it leads to, and the jobs that it changes.
type outcome struct {
	entry []byte
	state *state.State
	jobs  []api.JobID
}

type watch struct {
	changed chan struct{}
	waiters int
}

// NewStore returns the store of a node that has applied nothing yet.
func NewStore() *Store {
	return &Store{state: state.New(), watches: map[api.JobID]*watch{}}
}

// expect spares the store the work of an entry that the leader has applied already, to the state that the store has now.
func (s *Store) expect(o *outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expected = o
}

// Apply applies a committed entry.
func (s *Store) Apply(data []byte) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.expected
	if o == nil || !bytes.Equal(o.entry, data) {
		batch, errDecode := state.DecodeBatch(data)
		if errDecode != nil {
			return errDecode
		}
		err = s.state.ApplyBatch(batch)
		o = &outcome{state: s.state, jobs: s.state.TakeChanges().Jobs}
	}
	s.state, s.view, s.expected = o.state, nil, nil
	for _, id := range o.jobs {
		if w := s.watches[id]; w != nil {
			close(w.changed)
			delete(s.watches, id)
		}
	}
	return err
}

// Snapshot captures the state in constant time.
func (s *Store) Snapshot() io.WriterTo { return s.View() }

// Restore replaces the state. Nobody watches then: only a leader's callers do, and a leader restores nothing.
func (s *Store) Restore(from io.Reader) error {
	restored, err := state.Read(from)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.view, s.expected = restored, nil, nil
	return nil
}

// View returns the state as it is now, for reading only. It stays as it is, and holds up no commit.
func (s *Store) View() *state.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == nil {
		s.view = s.state.Clone()
	}
	return s.view
}

func (s *Store) fork() *state.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Clone()
}

// Await waits until a job is gone or satisfies done, which must be quick and keep nothing.
func (s *Store) Await(ctx context.Context, id api.JobID, done func(*state.Job) bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if j := s.state.Job(id); j == nil || done(j) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		w := s.watches[id]
		if w == nil {
			w = &watch{changed: make(chan struct{})}
			s.watches[id] = w
		}
		w.waiters++
		s.mu.Unlock()
		select {
		case <-w.changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
		if w.waiters--; w.waiters == 0 && s.watches[id] == w {
			delete(s.watches, id)
		}
	}
}
