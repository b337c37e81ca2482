package server

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// standIn is a name that no manifest can give a queue.
const standIn = "-"

// applyTree applies the queues and the policy. The policy names only leaves that exist, and no queue that it
// names may get children. So that one file can do both, the old policy lets go of its queues meanwhile.
func (f *file) applyTree(tx *leader.Tx) error {
	if f.policy == nil {
		return f.applyQueues(tx)
	}
	old, policy := tx.State.Policy, state.NewPolicy(f.policy.object)
	f.record(tx, f.policy.at, "policy", "default", old.Manifest(), policy.Manifest())
	if len(f.queues) > 0 {
		old.DefaultQueue, old.Routes = standIn, nil
		if err := cmp.Or(tx.Apply(&state.SetQueue{Name: standIn, Rules: state.NewRules(&api.Queue{})}), tx.Apply(&old), f.applyQueues(tx)); err != nil {
			return err
		}
	}
	if err := tx.Apply(&policy); err != nil {
		return f.failed(f.policy.at, err)
	}
	if len(f.queues) > 0 {
		return tx.Apply(&state.DeleteQueue{Name: standIn})
	}
	return nil
}

func (f *file) applyQueues(tx *leader.Tx) error {
	if len(f.queues) == 0 {
		return nil
	}
	// Parents first, or they would seem to have been there before.
	slices.SortFunc(f.queues, func(a, b entry[*api.Queue]) int { return cmp.Compare(a.object.Name, b.object.Name) })
	for _, e := range f.queues {
		name := e.object.Name
		var before api.Object
		if q := tx.State.Queue(name); q != nil {
			before = q.Manifest()
		}
		if err := tx.Apply(&state.SetQueue{Name: name, Rules: state.NewRules(e.object)}); err != nil {
			return f.failed(e.at, err)
		}
		f.record(tx, e.at, "queue", name, before, tx.State.Queue(name).Manifest())
	}
	var pool state.Resources
	for n := range tx.State.Nodes() {
		pool = pool.Plus(n.Capacity())
	}
	for _, e := range f.queues {
		f.results[e.at].Warnings = warnings(tx.State, tx.State.Queue(e.object.Name), pool)
	}
	for _, e := range f.queues {
		if err := f.applyClosed(tx, e); err != nil {
			return f.failed(e.at, err)
		}
	}
	return tx.State.CheckGuarantees()
}

// applyClosed closes or opens a queue whose manifest says so.
func (f *file) applyClosed(tx *leader.Tx, e entry[*api.Queue]) error {
	name, closed := e.object.Name, e.object.Closed
	if closed == nil {
		return nil
	}
	if *closed != tx.State.Queue(name).Closed {
		f.recordVerb(tx, e.at, map[bool]string{true: "close", false: "open"}[*closed], "")
		return tx.Apply(&state.CloseQueue{Name: name, Closed: *closed})
	}
	if above := tx.State.ClosedBy(name); above != nil && !*closed {
		f.results[e.at].Warnings = append(f.results[e.at].Warnings, fmt.Sprintf("it stays closed, because %s is", above.Name))
	}
	return nil
}

// warnings says what in a queue cannot work. None of it is refused, since nodes may yet join and a limit of 0 may be meant.
func warnings(s *state.State, q *state.Queue, pool state.Resources) (found []string) {
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	r := q.Rules
	if k := pool.Short(r.Guarantee); k != state.Kinds {
		add("its guarantee is %s, and the whole pool has %s", k.Format(r.Guarantee.Of(k)), k.Format(pool.Of(k)))
	}
	if !r.Require.IsZero() && !hasNode(s, q.Name, func(*state.Node) bool { return true }) {
		add("no node that runs tasks matches its require (%s) and those above it, so its jobs will wait", r.Require)
	}
	defaults := state.Resources{CPUs: r.DefaultCPUs, Mem: r.DefaultMem}
	for at := range s.Path(q.Name) {
		most := at.Rules.Capability.Min(at.Rules.PerUser)
		if most.CPUs == 0 || most.Mem == 0 {
			add("every task needs cpus and mem, and the capability or perUser of %s allows none, so it can run nothing", at.Name)
		} else if k := most.Short(defaults); k != state.Kinds {
			add("its default of %s is above the %s that the capability or perUser of %s allows", k.Format(defaults.Of(k)), k.Format(most.Of(k)), at.Name)
		}
	}
	return append(found, resizeWarnings(s, q)...)
}

// resizeWarnings says which of a queue's settings for resizing can have no effect.
func resizeWarnings(s *state.State, q *state.Queue) (found []string) {
	p := q.Rules.Resize
	if p == nil {
		return nil
	}
	add := func(holds bool, format string, args ...any) {
		if holds {
			found = append(found, fmt.Sprintf(format, args...))
		}
	}
	path := slices.Collect(s.Path(q.Name))
	if p.CPU|p.Mem == 0 { // which is how a queue opts out of its parent's
		inherits := slices.ContainsFunc(path, func(at *state.Queue) bool { return at.Name != q.Name && at.Rules.Resize != nil })
		add(!inherits, "its resize changes nothing, since both cpu and mem are none: set one to inc-dec, inc or dec")
		return found
	}
	add(p.MeanMem && p.Mem == 0, "its resize.memBasis has no effect while resize.mem is none")
	add(p.MaxCPUs != 0 && p.CPU&resize.Inc == 0, "its resize.max.cpus bounds growth, and has no effect unless resize.cpu is inc or inc-dec")
	add(p.MaxMem != 0 && p.Mem&resize.Inc == 0, "its resize.max.mem bounds growth, and has no effect unless resize.mem is inc or inc-dec")
	add(p.Window < p.Interval, "its resize.window of %s is shorter than the interval of %s, so some use never counts", api.Duration(p.Window), api.Duration(p.Interval))
	for _, at := range path {
		most := at.Rules.MaxTime
		add(most > 0 && p.MinElapsed >= most, "no task is resized, since the maxTime of %s ends it at %s, and resize.minElapsed is %s",
			at.Name, api.Duration(most), api.Duration(p.MinElapsed))
	}
	return found
}

// hasNode reports whether a queue may use any of the nodes that are allowed.
func hasNode(s *state.State, queue string, allowed func(*state.Node) bool) bool {
	path := slices.Collect(s.Path(queue))
	for n := range s.Nodes() {
		if !n.SubmitOnly && allowed(n) && !slices.ContainsFunc(path, func(q *state.Queue) bool { return !q.Rules.Require.Matches(n.Labels) }) {
			return true
		}
	}
	return false
}

func (f *file) applyReservations(tx *leader.Tx) error {
	if len(f.reservations) > limit.Reservations {
		return api.TooLarge.Errorf("%d reservations are too many; the limit is %d", len(f.reservations), limit.Reservations)
	}
	// Those with the least choice of nodes go first.
	choice := func(r *api.Reservation) int {
		if r.Nodes.IsZero() {
			return 2
		}
		return min(r.Count, 1)
	}
	slices.SortFunc(f.reservations, func(a, b entry[*api.Reservation]) int {
		return cmp.Or(cmp.Compare(choice(a.object), choice(b.object)), cmp.Compare(a.object.Name, b.object.Name))
	})
	// One may need room that a later one gives up, so it gets a second turn.
	var refused []entry[*api.Reservation]
	for _, e := range f.reservations {
		if f.book(tx, e) != nil {
			refused = append(refused, e)
		}
	}
	for _, e := range refused {
		if err := f.book(tx, e); err != nil {
			return f.failed(e.at, err)
		}
	}
	return nil
}

func (f *file) book(tx *leader.Tx, e entry[*api.Reservation]) error {
	var before api.Object
	if old := tx.State.Reservation(e.object.Name); old != nil {
		before = old.Manifest()
		// Unchanged, it keeps its room even where a new one would find none. One of all matching nodes looks for them again.
		if old.Count > 0 && reflect.DeepEqual(before, state.NewReservation(e.object, old.Start).Manifest()) {
			f.record(tx, e.at, "reservation", old.Name, before, before)
			return nil
		}
	}
	r, err := scheduler.Book(tx.State, e.object, tx.Now)
	if err != nil {
		return err
	}
	if err := tx.Apply(r); err != nil {
		return err
	}
	f.record(tx, e.at, "reservation", r.Name, before, r.Manifest())
	return nil
}
