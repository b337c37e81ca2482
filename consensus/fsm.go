package consensus

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/hashicorp/raft"
)

// The log's weight stands for the time that it takes to replay: its bytes, and entryWeight for each entry.
const (
	entryWeight = 256
	// leastLogWeight calls for a snapshot of a small state.
	leastLogWeight = 4 << 20
	// logPerSnapshot is how many times the size of the last the log may weigh, which trades the time of a restart for that of every commit.
	logPerSnapshot = 3
)

// fsm applies the log to this package's state and to the application's.
type fsm struct {
	machine StateMachine
	level   int
	// onFault is told why the fsm has stopped for good, onRemoval that members may have been removed.
	onFault   func(error)
	onRemoval func()
	// wantSnapshot is signalled while the log since the last snapshot weighs more than mostWeight.
	wantSnapshot chan struct{}

	// busy is held while the machine is called, and guards the next three.
	busy                  sync.Mutex
	fault                 error
	logWeight, mostWeight int64

	mu    sync.RWMutex
	state *state
}

func newFSM(machine StateMachine, level int) *fsm {
	return &fsm{
		machine: machine, level: level, state: newState(), mostWeight: math.MaxInt64,
		onFault: func(error) {}, onRemoval: func() {}, wantSnapshot: make(chan struct{}, 1),
	}
}

// view lets read look at the state, of which it must keep no map.
func (f *fsm) view(read func(*state)) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	read(f.state)
}

func (f *fsm) member(id string) (r record, ok bool) {
	f.view(func(s *state) { r, ok = s.Members[id] })
	return r, ok
}

func (f *fsm) stop(err error) error {
	f.fault = err
	f.onFault(err)
	return err
}

// abort stops the fsm from outside.
func (f *fsm) abort(err error) {
	f.onFault(err) // without waiting for the machine
	f.busy.Lock()
	defer f.busy.Unlock()
	f.fault = err
}

// Apply answers with nil or an error.
func (f *fsm) Apply(log *raft.Log) any {
	f.busy.Lock()
	defer f.busy.Unlock()
	if f.fault != nil {
		return f.fault
	}
	if f.logWeight += entryWeight + int64(len(log.Data)); f.logWeight > f.mostWeight {
		poke(f.wantSnapshot)
	}
	var e entry
	if err := decode(log.Data, f.level, &e); err != nil {
		return f.stop(fmt.Errorf("log entry %d is %w", log.Index, err))
	}
	if e.Term != log.Term {
		return errSkipped
	}
	if e.Piece != nil {
		return f.applyPiece(log.Index, e.Piece)
	}
	f.mu.Lock()
	err := f.state.apply(e)
	f.mu.Unlock()
	if errors.Is(err, errUnknownCommand) {
		return f.stop(fmt.Errorf("apply log entry %d: %w", log.Index, err))
	}
	if e.Remove != "" {
		f.onRemoval()
	}
	return err
}

// replay applies a stored entry of any type while Raft is not running, and returns only a fault.
func (f *fsm) replay(log *raft.Log) error {
	if log.Type == raft.LogCommand {
		f.Apply(log)
	}
	return f.fault
}

func (f *fsm) applyPiece(index uint64, p *piece) error {
	f.mu.Lock()
	command, complete, err := f.state.stage(p)
	f.mu.Unlock()
	if !complete {
		return err
	}
	if err := f.machine.Apply(command); err != nil {
		return f.stop(fmt.Errorf("apply log entry %d: %w", index, err))
	}
	return nil
}

// snapshotAfter sets the weight that calls for the next snapshot, and takes back any call that a lower one has made.
func (f *fsm) snapshotAfter(weight int64) {
	f.busy.Lock()
	defer f.busy.Unlock()
	select {
	case <-f.wantSnapshot:
	default:
	}
	if f.mostWeight = weight; f.logWeight > weight {
		poke(f.wantSnapshot)
	}
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	f.busy.Lock()
	f.logWeight = 0
	f.busy.Unlock()
	return f.capture()
}

// capture refuses after a fault: Raft would take the entries that were not applied for part of the snapshot.
func (f *fsm) capture() (snapshot, error) {
	f.busy.Lock()
	defer f.busy.Unlock()
	if f.fault != nil {
		return snapshot{}, f.fault
	}
	s := snapshot{application: f.machine.Snapshot()}
	f.view(func(own *state) { s.own = own.clone() })
	return s, nil
}

func (f *fsm) Restore(r io.ReadCloser) error {
	f.busy.Lock()
	defer f.busy.Unlock()
	if f.fault != nil {
		return f.fault
	}
	if err := f.load(r); err != nil {
		return f.stop(fmt.Errorf("the leader's snapshot: %w", err))
	}
	f.onRemoval()
	return nil
}

func (f *fsm) load(r io.Reader) error {
	own := newState()
	if err := readFrame(r, math.MaxInt32, f.level, own); err != nil {
		return err
	}
	if own.Members == nil || own.Tokens == nil {
		return errors.New("damaged: it has no list of members or of tokens")
	}
	if err := f.machine.Restore(r); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state, f.logWeight = own, 0
	return nil
}

// snapshot is written as a frame that holds own, followed by the application's bytes.
type snapshot struct {
	own         *state
	application io.WriterTo
}

// Persist leaves closing or cancelling the sink to Raft, which does both.
func (s snapshot) Persist(sink raft.SnapshotSink) error { return s.writeTo(sink) }

func (s snapshot) writeTo(to io.Writer) error {
	w := bufio.NewWriterSize(to, 64<<10)
	if err := writeFrame(w, s.own); err != nil {
		return err
	}
	if _, err := s.application.WriteTo(w); err != nil {
		return err
	}
	return w.Flush()
}

func (snapshot) Release() {}
