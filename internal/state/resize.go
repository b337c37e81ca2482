package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/resize"
)

var resizeModes = []api.ResizeMode{0: api.ResizeNone, resize.Inc: api.ResizeInc, resize.Dec: api.ResizeDec, resize.Inc | resize.Dec: api.ResizeIncDec}

func newResize(r *api.ResizePolicy) *resize.Policy {
	if r == nil {
		return nil
	}
	mode := func(m api.ResizeMode) resize.Mode { return resize.Mode(max(slices.Index(resizeModes, m), 0)) } //nolint:gosec // an index of four
	return &resize.Policy{
		Interval: cmp.Or(time.Duration(r.Interval), 10*time.Minute), MinElapsed: time.Duration(r.MinElapsed), Window: cmp.Or(time.Duration(r.Window), time.Hour),
		CPU: mode(r.CPU), Mem: mode(r.Mem), MeanMem: r.MemBasis == api.BasisAve, Headroom: int(*cmp.Or(r.Headroom, new(api.Percent(resize.Adaptive)))),
		MaxCPUs: int64(r.Max.CPUs), MaxMem: int64(r.Max.Mem),
	}
}

func resizeManifest(p *resize.Policy) *api.ResizePolicy {
	if p == nil {
		return nil
	}
	r := &api.ResizePolicy{
		Interval: api.Duration(p.Interval), MinElapsed: api.Duration(p.MinElapsed), Window: api.Duration(p.Window),
		CPU: resizeModes[p.CPU], Mem: resizeModes[p.Mem], MemBasis: api.BasisMax, Max: api.Booking{CPUs: api.CPUs(p.MaxCPUs), Mem: api.Size(p.MaxMem)},
	}
	if p.MeanMem {
		r.MemBasis = api.BasisAve
	}
	if p.Headroom != resize.Adaptive {
		r.Headroom = new(api.Percent(p.Headroom))
	}
	return r
}

// Resizable reports whether the bookings of a job's tasks can change while they run.
func (s *Spec) Resizable() bool { return s.Gang == nil && !s.Scavenges() && !s.Placing.Exclusive }

// ResizeOf returns the settings of the nearest queue that has any, if they change a job's bookings; else nil.
func (s *State) ResizeOf(spec *Spec) *resize.Policy {
	for q := range s.Path(spec.Queue) {
		if p := q.Rules.Resize; p != nil {
			if spec.Resizable() && p.CPU|p.Mem != 0 {
				return p
			}
			break
		}
	}
	return nil
}

// MemMayGrow reports whether a job's tasks may use more memory than they book, up to a limit of their queue's.
func (s *State) MemMayGrow(spec *Spec) bool {
	p := s.ResizeOf(spec)
	return p != nil && p.Mem&resize.Inc != 0
}

// limitOf is the hard limit that an attempt with a booking has at least. It is 0 for none.
func (s *State) limitOf(spec *Spec, limited bool, booked api.Size, n *Node) api.Size {
	switch {
	case s.MemMayGrow(spec):
		return max(booked, min(cmp.Or(api.Size(s.ResizeOf(spec).MaxMem), n.Mem), n.Mem))
	case limited:
		return booked
	}
	return 0
}

// touchResized tells the nodes of the tasks in a queue, and beneath it, of its new settings. Growth that those asked for is forgotten.
func (s *State) touchResized(queue string) {
	for _, j := range slices.Collect(s.Unfinished()) {
		if j.Running == 0 || !Within(j.Spec.Queue, queue) {
			continue
		}
		j = s.editJob(j.ID)
		for _, t := range slices.Collect(j.Tasks(api.Running)) {
			if t.Wanted = (Resources{}); t.Limit != 0 {
				t.Limit = max(t.Limit, s.limitOf(j.Spec, t.Limited, t.Booked.Mem, s.Node(t.Node)))
			}
			s.setTask(j, &t)
		}
	}
}

// Want asks for another booking for a running attempt. The scheduler grants what it can, and the rest stays wanted.
type Want struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Attempt  int       `cbor:"3,keyasint"`
	Node     NodeID    `cbor:"4,keyasint"`
	// Of CPUs and Mem, what is 0 stays as it is booked, or wanted.
	CPUs api.CPUs `cbor:"5,keyasint,omitempty"`
	Mem  api.Size `cbor:"6,keyasint,omitempty"`
}

// Goal is what the attempt wants to book.
func (t *Task) Goal() Resources { return cmp.Or(t.Wanted, t.Booked) }

func (c *Want) apply(s *State) error {
	running, err := s.runningAttempt(c.Job, c.Position, c.Attempt, c.Node)
	if err != nil {
		return err
	}
	t := *running
	j, want := s.Job(c.Job), Resources{cmp.Or(c.CPUs, t.Goal().CPUs), cmp.Or(c.Mem, t.Goal().Mem), t.Booked.GPUs}
	switch {
	case !j.Spec.Resizable():
		return api.Conflict.Errorf("%s is a gang, a scavenger or exclusive, so its tasks are not resized while they run", j.Title())
	case t.Stop != 0:
		return api.Conflict.Errorf("the task of %s is stopping", j.Title())
	case want.CPUs <= 0 || want.Mem <= 0 || len(t.CPUs) > 0 && !want.CPUs.Whole():
		return api.Invalid.Errorf("the task of %s has CPUs of its own for as long as it runs, so it needs a whole number of them, not %s", j.Title(), want.CPUs)
	case want.Mem < t.Booked.Mem && !j.Spec.Evictable():
		return api.Conflict.Errorf("%s may not be evicted, so its memory is never shrunk", j.Title())
	}
	if t.Wanted = want; want == t.Booked {
		t.Wanted = Resources{}
	}
	s.setTask(s.editJob(j.ID), &t)
	return nil
}

// WantWithin is the command for what a node asks for an attempt, held to its queue's settings; or nil if that changes nothing.
func (s *State) WantWithin(j *Job, t Task, asked resize.Booking) *Want {
	p, n := s.ResizeOf(j.Spec), s.Node(t.Node)
	if p == nil {
		return nil
	}
	// What the queue leaves alone stays as it is, and so does growth that was asked for by hand.
	move := func(mode resize.Mode, booked, goal, asked, least, most int64) int64 {
		asked = min(max(asked, least), max(most, booked))
		if mode&resize.Inc == 0 && (asked >= booked || goal > booked) || mode == 0 {
			return goal
		} else if mode&resize.Dec == 0 {
			return max(asked, booked)
		}
		return asked
	}
	leastCPUs, mostCPUs, memMode := int64(api.CPU/100), cmp.Or(p.MaxCPUs, 1<<20*int64(api.CPU)), p.Mem
	if len(t.CPUs) > 0 {
		leastCPUs, mostCPUs, asked.CPUs = fit.Whole, mostCPUs/fit.Whole*fit.Whole, asked.CPUs/fit.Whole*fit.Whole
	}
	if !j.Spec.Evictable() {
		memMode &^= resize.Dec
	}
	c := &Want{
		Job: j.ID, Position: t.Position, Attempt: t.Attempt, Node: t.Node,
		CPUs: api.CPUs(move(p.CPU, t.Booked.Of(CPUs), t.Goal().Of(CPUs), asked.CPUs, leastCPUs, mostCPUs)),
		Mem:  api.Size(move(memMode, t.Booked.Of(Mem), t.Goal().Of(Mem), asked.Mem, int64(api.MiB), min(cmp.Or(p.MaxMem, Unbounded), int64(n.Mem)))),
	}
	if c.CPUs == t.Goal().CPUs && c.Mem == t.Goal().Mem {
		return nil
	}
	return c
}

// Resize changes the booking of a running attempt.
type Resize struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Attempt  int       `cbor:"3,keyasint"`
	Node     NodeID    `cbor:"4,keyasint"`
	Booked   Resources `cbor:"5,keyasint"`
	Grant    fit.Grant `cbor:"6,keyasint"`
}

func (c *Resize) apply(s *State) error {
	running, err := s.runningAttempt(c.Job, c.Position, c.Attempt, c.Node)
	if err != nil {
		return err
	}
	t := *running
	j, n, owned := s.Job(c.Job), s.Node(c.Node), 0
	if len(t.CPUs) > 0 {
		owned = c.Booked.Owned()
	}
	had := n.Cost(t.Booked, t.CPUs.Len())
	more := n.Cost(c.Booked, owned).Beyond(had)
	switch g := c.Grant; {
	case !j.Spec.Resizable() || c.Booked.CPUs <= 0 || c.Booked.Mem <= 0 || c.Booked.GPUs != t.Booked.GPUs || !slices.Equal(g.GPUs, t.GPUs) || g.Share != t.Share:
		return api.Conflict.Errorf("position %d of job %d cannot go from %s to %s", t.Position, j.ID, t.Booked, c.Booked)
	case !n.Free().Covers(more):
		return api.Conflict.Errorf("node %s has %s free, not %s", n.Name, n.Free(), more)
	case g.CPUs.Len() != owned || (owned == 0) != (len(t.CPUs) == 0) || g.CPUs.Without(t.CPUs).Common(n.machine.CPUs().Without(n.Taken.CPUs)) != g.CPUs.Without(t.CPUs).Len():
		return api.Conflict.Errorf("CPUs %q of node %s are not free, or not %s", g.CPUs, n.Name, c.Booked.CPUs)
	}
	j, n = s.editJob(j.ID), s.editNode(n.ID)
	s.happened(j, Happening{Kind: AttemptResized, Change: c.Booked.Minus(t.Booked)})
	n.release(&t)
	t.Mean, t.Resized, t.Resizes = t.MeanBooked(s.Now), s.Now, t.Resizes+1
	if t.Booked, t.Grant = c.Booked, c.Grant; t.Wanted == t.Booked {
		t.Wanted = Resources{}
	}
	if t.Limit != 0 { // it is never lowered, so a resize kills nothing
		t.Limit = max(t.Limit, t.Booked.Mem)
	}
	n.book(&t)
	s.setTask(j, &t)
	return nil
}

// MeanBooked is what an attempt has booked on average, up to a time.
func (t *Task) MeanBooked(at Time) Resources {
	if t.Resized == 0 || at <= t.Started {
		return t.Booked
	}
	earlier := float64(min(t.Resized, at)-t.Started) / float64(at-t.Started)
	// The conversion keeps processors that fuse a product and a sum from rounding otherwise than the rest.
	return Each(func(k Resource) int64 {
		return t.Booked.Of(k) + int64(float64(float64(t.Mean.Of(k)-t.Booked.Of(k))*earlier))
	})
}

// outgrown is the memory for the next attempt of a task that has been evicted: what it had come to need, or it would be evicted again.
// What it only wanted does not count: no node may ever give it that.
func (s *State) outgrown(j *Job, t Task, used *Measurement) api.Size {
	if !j.Spec.Resizable() {
		return t.GrownMem
	}
	need := t.Booked.Mem
	if used != nil && t.Stop == 0 { // by its node, which has run short
		need = max(need, (used.PeakMem+api.MiB-1)/api.MiB*api.MiB)
	}
	for q := range s.Path(j.Spec.Queue) {
		need = min(need, q.Rules.Capability.Mem, q.Rules.PerUser.Mem)
	}
	if need = min(need, s.Node(t.Node).Mem); need <= j.Spec.Request(t.Position, t.GrownMem).Mem {
		return t.GrownMem
	}
	return need
}
