package sim

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/muster/muster/internal/state"
)

// An agenda hands out attempts by their ends, and then by job and position. Many end at each instant, so it sorts only what comes next.
type agenda struct {
	instants btree.Map[state.Time, *instant]
}

// An instant lists endings, the first last once it is sorted. Those that have been called off stay until their turn.
type instant struct {
	endings []ending
	sorted  bool
}

// An ending repeats what its attempt is ordered by, which spares each comparison a visit there.
type ending struct {
	taskKey
	attempt *attempt
}

func lastFirst(a, b ending) int {
	if a.Job != b.Job {
		return cmp.Compare(b.Job, a.Job)
	}
	return cmp.Compare(b.Position, a.Position)
}

// add enters an attempt at its end. It counts until that changes, or the attempt has left.
func (g *agenda) add(a *attempt) {
	in, known := g.instants.Get(a.end)
	if !known {
		in = &instant{}
		g.instants.Set(a.end, in)
	}
	e, at := ending{a.taskKey, a}, len(in.endings)
	if in.sorted {
		at, _ = slices.BinarySearchFunc(in.endings, e, lastFirst)
	}
	in.endings = slices.Insert(in.endings, at, e)
}

// next returns the attempt that ends first, or nil.
func (g *agenda) next() *attempt {
	for at, in, some := g.instants.Min(); some; at, in, some = g.instants.Min() {
		if !in.sorted {
			slices.SortFunc(in.endings, lastFirst)
			in.sorted = true
		}
		for ; len(in.endings) > 0; in.endings = in.endings[:len(in.endings)-1] {
			if a := in.endings[len(in.endings)-1].attempt; a.end == at && !a.left {
				return a
			}
		}
		g.instants.Delete(at)
	}
	return nil
}
