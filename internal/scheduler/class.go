package scheduler

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A class is the entries that fare alike: if the first cannot start, none can.
type class struct {
	kind
	need *need
	// others holds the entries behind the first. It is nil until there are any.
	first  entry
	others *btree.BTreeG[entry]
	tasks  int
	// wanted, for a gang, is what all of its waiting members ask for.
	wanted state.Resources
	slot   int // in its queue's classes
	// serial tells it from every other class, and refused is [resumption.resumed] as of when it last could not start.
	serial, refused int
	// latest is the node on which it last started a task.
	latest *host

	// possible says whether it would fit in the pool if nothing ran, as of a layout.
	possible bool
	layout   int
	// top is the best rank of any node, as of the layout ranked. parked is set for scavengers that have been offered every node.
	top    rank
	ranked int
	parked bool
	// predicted is its run time, as of its user's history.
	predicted time.Duration
	history   *state.PastRun
}

type kind struct {
	user        *user
	shape       *shape
	limit       time.Duration
	evictable   bool
	displaced   bool
	reservation string
	scavenges   bool
	placing     string
	// Each gang is a class of its own.
	gang api.JobID
}

func (c *class) queue() *queue { return c.user.queue }

// enter adds an entry to a class.
func (sch *Scheduler) enter(c *class, e entry) {
	sch.addTasks(c, e.tasks)
	if c.first.spec == nil {
		sch.setFirst(c, e)
		return
	}
	if c.others == nil {
		c.others = sorted(entry.before)
	}
	if first := c.first; e.before(first) {
		sch.setFirst(c, e)
		e = first
	}
	c.others.Set(e)
}

// leave takes an entry out of a class.
func (sch *Scheduler) leave(c *class, e entry) {
	sch.addTasks(c, -e.tasks)
	var next entry
	switch {
	case c.first.compare(e) != 0:
		c.others.Delete(e)
		return
	case c.others != nil:
		next, _ = c.others.PopMin()
	}
	sch.setFirst(c, next)
}

func (sch *Scheduler) setFirst(c *class, e entry) {
	sch.leaveLine(c)
	if c.first = e; e.spec != nil {
		c.need.job, c.need.spec = e.job, e.spec
		sch.joinLine(c)
	}
}

func (c *class) seekers() int { return min(len(c.need.spec.Placing.Near), 1) }

func (sch *Scheduler) classOf(j *state.Job, e entry, nd *need) *class {
	q := sch.queues[j.Spec.Queue]
	k := kind{q.user(j.Owner.UID), sch.shapeOf(nd), nd.limit, nd.evictable, e.displaced, j.Spec.Reservation, j.Spec.Scavenges(), nd.placingKey(), 0}
	if j.Spec.Gang != nil {
		k.gang = j.ID
	}
	c := sch.classes[k]
	if c == nil {
		c = &class{kind: k, need: nd}
		sch.classes[k], sch.seekers = c, withSeeker(sch.seekers, c)
		if k.shape.classes++; k.scavenges {
			sch.scavengers[c] = struct{}{}
		} else if sch.addToLeaf(c); k.displaced || k.reservation != "" {
			sch.special[c] = struct{}{}
		}
	}
	if k.gang != 0 {
		c.need, c.layout, c.wanted = nd, 0, sch.waitingMembers(j)
	}
	return c
}

func (sch *Scheduler) waitingMembers(j *state.Job) (sum state.Resources) {
	for position := range j.Spec.Array.Len() {
		if j.Due(position, sch.now) {
			sum = sum.Plus(j.RequestOf(position))
		}
	}
	return sum
}

func (sch *Scheduler) dropIfEmpty(c *class) {
	if c.tasks > 0 || sch.classes[c.kind] != c {
		return
	}
	if !c.scavenges {
		sch.dropFromLeaf(c)
	}
	sch.seekers = withoutSeeker(sch.seekers, c)
	delete(sch.scavengers, c)
	delete(sch.classes, c.kind)
	delete(sch.special, c)
	sch.dropShape(c.shape)
}
