package scheduler

import (
	"cmp"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// A run is a task that holds room.
type run struct {
	runFacts
	slot    int // in host.runs
	grant   fit.Grant
	counted state.Counts
	// doomed is set while a plan counts on its eviction.
	doomed bool
	// supposed is set for one that has not started, but is being tried out. It lists all that would start together.
	supposed []*run
}

type runFacts struct {
	who
	position, attempt int
	host              *host
	user              *user
	// amount is what it books; a scavenger has scavenged instead.
	amount, scavenged state.Resources
	// owned is the number of its own CPUs. wanted is set while it asks for another booking, and resizes tells one grant from the next.
	owned, resizes int
	wanted         state.Resources
	started        state.Time
	// end is when it will have been told to stop at the latest.
	end       state.Time
	evictable bool
	// leaving is set once it has been told to stop, unless it is stuck.
	leaving bool
	// endless marks a service's replica that no time limit ends.
	endless     bool
	reservation string
}

func (r *run) key() taskKey { return taskKey{r.job, r.position} }

func (r *run) cost() state.Resources { return r.host.node.Cost(r.amount, r.owned) }

type taskKey struct {
	job      api.JobID
	position int
}

func (k taskKey) compare(o taskKey) int {
	return cmp.Or(cmp.Compare(k.job, o.job), cmp.Compare(k.position, o.position))
}

// An ending repeats what its run is ordered by, which spares each comparison a visit there.
type ending struct {
	end state.Time
	key taskKey
	run *run
}

func (r *run) ending() ending { return ending{r.end, r.key(), r} }

func (e ending) before(o ending) bool {
	if e.end != o.end {
		return e.end < o.end
	}
	return e.key.job < o.key.job || e.key.job == o.key.job && e.key.position < o.key.position
}

type runIndex struct {
	runs state.ByTask[run]
	// byEnd holds those that have an end.
	byEnd *btree.BTreeG[ending]
	// wants holds those that want another booking, and are to go on.
	wants *btree.BTreeG[*run]
	// leaving is what each user of a leaf has in runs that are leaving.
	leaving map[*user]state.Resources
}

func newRunIndex() runIndex {
	return runIndex{
		leaving: map[*user]state.Resources{},
		wants:   sorted(func(a, b *run) bool { return a.key().compare(b.key()) < 0 }), byEnd: sorted(ending.before),
	}
}

func (sch *Scheduler) refreshTask(id api.JobID, position int) {
	sch.refreshRetry(id, position)
	var facts runFacts
	var t *state.Task
	if j := sch.state.Job(id); j != nil {
		if t = j.Record(position); t != nil && t.State == api.Running {
			facts = sch.factsOf(j, t)
		}
	}
	old := sch.runs.Get(id, position)
	if old != nil && old.runFacts == facts {
		return
	}
	if old != nil {
		sch.removeRun(old)
	}
	if facts.host == nil {
		return
	}
	sch.addRun(&run{runFacts: facts, grant: t.Grant, counted: t.Counted})
	if old != nil && old.end != facts.end && len(facts.host.holds) > 0 { // a promise there may have to wait for another time
		sch.gain(facts.host)
	}
}

func (sch *Scheduler) factsOf(j *state.Job, t *state.Task) runFacts {
	facts := runFacts{
		who: whoIs(j), position: t.Position, scavenged: t.Scavenged, owned: t.CPUs.Len(), resizes: t.Resizes, wanted: t.Wanted, attempt: t.Attempt, host: sch.host(t.Node), user: sch.queues[j.Spec.Queue].user(j.Owner.UID),
		amount: t.Booked, started: t.Started, end: cmp.Or(j.Deadline(t), never), evictable: j.Spec.Evictable(), reservation: t.Reservation,
	}
	switch {
	case t.Stuck != "":
		facts.end, facts.evictable = never, false
	case t.Stop != 0:
		facts.end, facts.leaving = t.Started, true
	}
	facts.endless = j.Spec.Service != "" && facts.end == never
	return facts
}

func (sch *Scheduler) addRun(r *run) {
	h := r.host
	sch.runs.Add(r.job, r.position, r)
	r.slot, h.runs, h.marks = len(h.runs), append(h.runs, r), h.marks[:0]
	if r.end != never {
		sch.byEnd.Set(r.ending())
	}
	if r.leaving {
		sch.leaving[r.user] = sch.leaving[r.user].Plus(r.amount)
	}
	if r.wanted != (state.Resources{}) && !r.leaving {
		sch.wants.Set(r)
	}
	sch.enterCrowds(r)
	sch.book(r, r.amount, 1)
}

func (sch *Scheduler) removeRun(r *run) {
	h := r.host
	last := h.runs[len(h.runs)-1]
	h.runs[r.slot], last.slot = last, r.slot
	h.runs, h.marks = h.runs[:len(h.runs)-1], h.marks[:0]
	sch.runs.Remove(r.job, r.position)
	if r.end != never {
		sch.byEnd.Delete(r.ending())
	}
	if r.leaving {
		if sch.leaving[r.user] = sch.leaving[r.user].Minus(r.amount); sch.leaving[r.user] == (state.Resources{}) {
			delete(sch.leaving, r.user)
		}
	}
	if r.wanted != (state.Resources{}) {
		sch.wants.Delete(r)
	}
	sch.leaveCrowds(r)
	sch.book(r, negative(r.amount), -1)
}

func (sch *Scheduler) book(r *run, amount state.Resources, tasks int) {
	r.user.book(amount, tasks)
	h := r.host
	if r.spec.Scavenges() {
		h.scavenged, sch.scavenging = h.scavenged.Plus(state.Each(func(k state.Resource) int64 { return int64(tasks) * r.scavenged.Of(k) })), sch.scavenging+tasks
	}
	sch.shunStirred = sch.shunStirred || tasks > 0 && (len(r.spec.Placing.Apart) > 0 || r.spec.Scavenges())
	if r.endless {
		if sch.layout++; r.reservation == "" {
			h.endless.amount, h.endless.owned = h.endless.amount.Plus(amount), h.endless.owned+tasks*r.owned
			r.user.queue.endless = r.user.queue.endless.Plus(amount)
		}
	}
	if q := r.user.queue; len(sch.leaves) > 1 && sch.gathersSince(q) != 0 && r.started > q.since {
		q.passers = q.passers.Plus(amount)
	}
}

// gathersSince is when room began to stand idle for a leaf's promised job, or 0.
func (sch *Scheduler) gathersSince(q *queue) state.Time {
	if since := sch.state.Queue(q.name).Gathering; since != q.since {
		q.since, q.passers = since, state.Resources{}
	}
	return q.since
}

func negative(r state.Resources) state.Resources { return state.Resources{}.Minus(r) }

// afterLeaving calls look with the queues' books as they will be once the runs that are leaving have gone.
func (sch *Scheduler) afterLeaving(look func()) {
	for u, amount := range sch.leaving {
		u.take(negative(amount))
	}
	look()
	for u, amount := range sch.leaving {
		u.take(amount)
	}
}
