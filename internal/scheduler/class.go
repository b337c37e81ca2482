package scheduler

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A shape is everything about a task that decides where it fits.
type shape struct {
	request state.Resources
	require string
	uid     uint32
}

// A need is a shape, ready to be held against nodes.
type need struct {
	shape
	selector  api.Selector
	connected Connected
}

func needOf(spec *state.Spec, owner state.User, grown api.Size, connected Connected) need {
	return need{shape{spec.Request(grown), spec.Require.String(), owner.UID}, spec.Require.Selector, connected}
}

// A verdict is the first rule that keeps a task off a node. Later ones are nearer to a fit.
type verdict int

const (
	submitOnly verdict = iota
	otherUser
	unmatched
	tooSmall
	takesNoWork
	busy
	fits
)

// judge is the one place that says whether a task may go to a node; passes and explanations both ask it.
func (nd need) judge(n *state.Node) verdict {
	switch {
	case n.SubmitOnly:
		return submitOnly
	case !n.Accepts(api.Selector{}, nd.uid):
		return otherUser
	case !nd.selector.Matches(n.Labels):
		return unmatched
	case !n.Capacity().Covers(nd.request):
		return tooSmall
	case n.State() != api.NodeReady || !nd.connected(n.ID):
		return takesNoWork
	case !n.Free().Covers(nd.request):
		return busy
	}
	return fits
}

// A class is the entries of one shape: if the first fits nowhere, none does.
type class struct {
	need
	entries *btree.BTreeG[entry]
	first   entry // its key in active, while it is there
	active  bool
	// woken lists the nodes that have gained room for a limited class since it was parked.
	woken []state.NodeID
}

// maxWoken is the number of nodes past which the index is quicker than a list.
const maxWoken = 32

func (sch *Scheduler) enqueue(j *state.Job, grown api.Size) slot {
	nd := needOf(j.Spec, j.Owner, grown, sch.connected)
	c := sch.classes[nd.shape]
	if c == nil {
		c = &class{need: nd, entries: newTree(entry.compare)}
		sch.classes[nd.shape] = c
	}
	e := entry{j.Spec.Priority, j.ID, grown}
	c.entries.Set(e)
	sch.refile(c)
	return slot{e, c}
}

func (sch *Scheduler) dequeue(s slot) {
	s.class.entries.Delete(s.entry)
	sch.refile(s.class)
}

func (sch *Scheduler) dropIfEmpty(c *class) {
	if c.entries.Len() == 0 {
		delete(sch.classes, c.shape)
		delete(sch.limited, c)
	}
}

// refile puts a class in active, under its first entry, exactly if it has one and somewhere to look.
func (sch *Scheduler) refile(c *class) {
	if c.active {
		sch.active.Delete(c)
	}
	_, limited := sch.limited[c]
	c.first, c.active = c.entries.Min()
	if c.active = c.active && (!limited || len(c.woken) > 0); c.active {
		sch.active.Set(c)
	}
}

func (sch *Scheduler) park(c *class) {
	sch.limited[c], c.woken = struct{}{}, nil
	sch.refile(c)
}

// wake lets the limited classes that now fit on a node look there.
func (sch *Scheduler) wake(n *state.Node) {
	for c := range sch.limited {
		if sch.Probes++; !n.Free().Covers(c.request) || c.judge(n) != fits || slices.Contains(c.woken, n.ID) {
			continue
		}
		if c.woken = append(c.woken, n.ID); len(c.woken) > maxWoken {
			c.woken = nil
			delete(sch.limited, c)
		}
		sch.refile(c)
	}
}
