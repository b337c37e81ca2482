package consensus

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

type memorySink struct {
	raft.SnapshotSink
	data bytes.Buffer
}

func (s *memorySink) Write(p []byte) (int, error) { return s.data.Write(p) }

func newTestFSM(onFault func(error)) *fsm {
	founded := newState()
	founded.Level = 1
	return &fsm{machine: new(journal), level: 1, state: founded, onFault: onFault, onRemoval: func() {}}
}

func pieceLog(stamped, appended uint64, p piece) *raft.Log {
	return &raft.Log{Term: appended, Data: encode(entry{Level: 1, Term: stamped, Piece: &p})}
}

// Each history is replayed with a snapshot taken before every one of its entries.
func TestPieces(t *testing.T) {
	part := func(term uint64, index int, data string) *raft.Log {
		return pieceLog(term, term, piece{Data: []byte(data), Index: index, More: true})
	}
	last := func(term uint64, index int, data string) *raft.Log {
		return pieceLog(term, term, piece{Data: []byte(data), Index: index})
	}
	for name, tc := range map[string]struct {
		history []*raft.Log
		want    []string
	}{
		"whole":                   {[]*raft.Log{part(1, 0, "a"), part(1, 1, "b"), last(1, 2, "c"), last(1, 0, "d")}, []string{"abc", "d"}},
		"abandoned":               {[]*raft.Log{part(1, 0, "a"), part(2, 0, "x"), last(2, 1, "y")}, []string{"xy"}},
		"abandoned in one term":   {[]*raft.Log{part(1, 0, "a"), last(1, 0, "x"), last(1, 1, "b")}, []string{"x"}},
		"a piece was turned away": {[]*raft.Log{part(1, 0, "a"), last(1, 2, "c")}, nil},
		"slipped into a new term": {[]*raft.Log{pieceLog(1, 3, piece{Data: []byte("late")}), last(3, 0, "x")}, []string{"x"}},
		"the last piece slipped":  {[]*raft.Log{part(1, 0, "a"), pieceLog(1, 3, piece{Data: []byte("b"), Index: 1})}, nil},
	} {
		for cut := range tc.history {
			onFault := func(err error) { t.Errorf("%s: %v", name, err) }
			first, second := newTestFSM(onFault), newTestFSM(onFault)
			for _, log := range tc.history[:cut] {
				first.Apply(log)
			}
			snap := must(first.Snapshot())
			for _, log := range tc.history[cut:] {
				first.Apply(log)
			}
			var sink memorySink
			check(t, snap.Persist(&sink))
			check(t, second.Restore(io.NopCloser(&sink.data)))
			for _, log := range tc.history[cut:] {
				second.Apply(log)
			}
			for _, f := range []*fsm{first, second} {
				if got := f.machine.(*journal).read(); !slices.Equal(got, tc.want) {
					t.Errorf("%s, snapshot before entry %d: applied %q, want %q", name, cut, got, tc.want)
				}
			}
		}
	}
}

func TestNothingFollowsAFault(t *testing.T) {
	for name, data := range map[string][]byte{
		"newer level":     encode(entry{Level: 2, Term: 1, Piece: &piece{}}),
		"unknown command": encode(map[int]int{1: 1, 2: 1, 99: 1}),
		"garbage":         []byte("garbage"),
	} {
		var fault error
		f := newTestFSM(func(err error) { fault = err })
		f.Apply(&raft.Log{Term: 1, Data: data})
		f.Apply(pieceLog(1, 1, piece{Data: []byte("next")}))
		_, err := f.Snapshot()
		if applied := f.machine.(*journal).read(); fault == nil || err == nil || len(applied) > 0 {
			t.Errorf("%s: fault %v, snapshot error %v, applied %q", name, fault, err, applied)
		}
	}
}
