package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Book finds room for a valid reservation, or says what is in its way. The result is the command that makes it.
func Book(s *state.State, manifest *api.Reservation, now state.Time) (*state.Reservation, error) {
	old, start := s.Reservation(manifest.Name), now
	if old != nil {
		start = old.Start
	}
	r := state.NewReservation(manifest, start)
	if r.End != 0 && r.End <= now {
		return nil, api.Invalid.Errorf("reservation %s would have ended at %s", r.Name, r.End)
	}
	for _, name := range r.Queues {
		if _, err := s.FindQueue(name); err != nil {
			return nil, api.Invalid.Errorf("for: %v", err)
		}
	}
	b := newBooking(s, r, now)
	if old != nil {
		b.had = roomsByNode(old.Rooms)
	}
	wanted := r.Count
	rooms := map[state.NodeID]state.Resources{}
	if r.WholeNodes() && wanted == 0 {
		for n := range s.Nodes() {
			if r.Nodes.Matches(n.Labels) && !n.SubmitOnly {
				wanted++
			}
		}
	}
	if wanted == 0 {
		return nil, api.Invalid.Errorf("no node matches %s", r.Nodes)
	}
	if found := b.place(rooms, wanted); found < wanted {
		return nil, b.refusal(found, wanted)
	}
	r = withRooms(r, rooms)
	return r, b.checkGuarantees(r)
}

// relocate returns a reservation with other room in place of that on nodes which take no work, or nil if it needs none or finds none.
func relocate(s *state.State, r *state.Reservation, now state.Time) *state.Reservation {
	gone := func(room state.Room) bool {
		n := s.Node(room.Node)
		return n == nil || n.State() != api.NodeReady
	}
	if r.WholeNodes() && r.Count == 0 || !slices.ContainsFunc(r.Rooms, gone) {
		return nil
	}
	b, rooms, moved := newBooking(s, r, now), roomsByNode(r.Rooms), false
	for _, room := range r.Rooms {
		if !gone(room) {
			continue
		}
		if r.WholeNodes() && b.place(rooms, 1) == 1 {
			rooms[room.Node], moved = state.Resources{}, true
		} else if slot := r.SlotRequest(); !r.WholeNodes() {
			n := b.place(rooms, room.Amount.Holds(slot))
			rooms[room.Node], moved = room.Amount.Minus(slot.Times(n)), moved || n > 0
		}
	}
	if !moved {
		return nil
	}
	return withRooms(r, rooms)
}

// A booking is the search for a reservation's room.
type booking struct {
	s           *state.State
	r           *state.Reservation
	from, until state.Time
	// others are the reservations that overlap it, and had is where it lay before.
	others []overlap
	had    map[state.NodeID]state.Resources
	// inTheWay names what has kept it from a node.
	inTheWay []string
}

type overlap struct {
	*state.Reservation
	rooms map[state.NodeID]state.Resources
}

func newBooking(s *state.State, r *state.Reservation, now state.Time) *booking {
	b := &booking{s: s, r: r, from: max(r.Start, now), until: cmp.Or(r.End, never)}
	for o := range s.Reservations() {
		if o.Name != r.Name && o.Start < b.until && b.from < cmp.Or(o.End, never) {
			b.others = append(b.others, overlap{o, roomsByNode(o.Rooms)})
		}
	}
	return b
}

// peak is the most that the other reservations hold at once during this one, by one measure of them.
func (b *booking) peak(amount func(overlap) state.Resources) (most state.Resources) {
	for _, starting := range b.others {
		at := max(starting.Start, b.from)
		var sum state.Resources
		for _, o := range b.others {
			if o.Start <= at && at < cmp.Or(o.End, never) {
				sum = sum.Plus(amount(o))
			}
		}
		most = most.Max(sum)
	}
	return most
}

// roomOn is what the reservation can have of a node, and how much of that needs no eviction.
func (b *booking) roomOn(n *state.Node) (room, idle state.Resources) {
	room = n.Capacity().Minus(b.peak(func(o overlap) state.Resources { return o.rooms[n.ID] }))
	for _, o := range b.others {
		if o.rooms[n.ID] != (state.Resources{}) {
			b.note("reservation " + o.Name)
		}
	}
	idle = room
	// The tasks of another reservation are in its room, as far as that goes and for as long as it lasts.
	used := map[string]state.Resources{}
	for _, ref := range b.s.TasksOn(n.ID) {
		j := b.s.Job(ref.Job)
		t, _ := j.Task(ref.Position)
		deadline, takes := j.Deadline(&t), t.Booked
		if t.Reservation == b.r.Name || t.Stuck == "" && (t.Stop != 0 || deadline != 0 && deadline.Add(b.s.Policy.Grace) <= b.from) {
			continue
		}
		stays := !j.Spec.Evictable() || t.Stuck != ""
		for _, o := range b.others {
			if o.Name == t.Reservation && !o.Buffer && (!stays || cmp.Or(o.End, never) >= b.until) {
				takes = takes.Beyond(o.rooms[n.ID].Beyond(used[o.Name]))
				used[o.Name], stays = used[o.Name].Plus(t.Booked), true
			}
		}
		if stays && takes.GPUs%api.GPU != 0 { // the rest of its GPU is no use to a booking
			takes.GPUs += api.GPU - takes.GPUs%api.GPU
		}
		// A buffer evicts nobody, and waits for its room.
		if idle = idle.Minus(takes); stays && !b.r.Buffer && takes != (state.Resources{}) {
			room = room.Minus(takes)
			b.note(fmt.Sprintf("job %d (which may not be evicted, and need not have ended)", j.ID))
		}
	}
	return room, idle
}

func (b *booking) note(obstacle string) {
	const most = 100
	if len(b.inTheWay) < most && !slices.Contains(b.inTheWay, obstacle) {
		b.inTheWay = append(b.inTheWay, obstacle)
	}
}

// place adds up to so many slots or nodes to rooms, and returns their number.
func (b *booking) place(rooms map[state.NodeID]state.Resources, wanted int) (found int) {
	type choice struct {
		node             state.NodeID
		slot             state.Resources
		had, idle, slots int
	}
	var choices []choice
	for n := range b.s.Nodes() {
		slot := b.r.SlotRequest()
		if b.r.WholeNodes() {
			slot = n.Capacity()
		}
		if n.SubmitOnly || !b.r.Nodes.Matches(n.Labels) || !n.Capacity().Covers(slot) || n.Bursts() && !b.r.WholeNodes() {
			continue
		}
		// A node that is named may well have been drained for the purpose.
		if n.State() != api.NodeReady && (!b.r.WholeNodes() || b.r.Count > 0) {
			b.note(fmt.Sprintf("node %s (%s)", n.Name, n.State()))
			continue
		}
		room, idle := b.roomOn(n)
		choices = append(choices, choice{n.ID, slot, b.had[n.ID].Holds(slot), idle.Minus(rooms[n.ID]).Holds(slot), room.Minus(rooms[n.ID]).Holds(slot)})
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(b.idle, a.idle) })
	// It stays where it was, then takes what is idle, and only then what others must leave.
	given := make([]int, len(choices))
	for _, most := range []func(choice) int{func(c choice) int { return c.had }, func(c choice) int { return c.idle }, func(c choice) int { return c.slots }} {
		for i, c := range choices {
			if n := min(min(most(c), c.slots)-given[i], wanted-found); n > 0 {
				rooms[c.node], given[i], found = rooms[c.node].Plus(c.slot.Times(n)), given[i]+n, found+n
			}
		}
	}
	return found
}

func (b *booking) refusal(found, wanted int) error {
	what := "slots of " + b.r.SlotRequest().String()
	if b.r.WholeNodes() {
		what = "nodes that match " + b.r.Nodes.String()
	}
	why := "the pool has no more"
	if len(b.inTheWay) > 0 {
		why = "in the way: " + state.FirstFew(b.inTheWay, " and ")
	}
	return api.Conflict.Errorf("reservation %s can have only %d of %d %s from %s; %s", b.r.Name, found, wanted, what, b.from, why)
}

func totalOf(rooms []state.Room) (sum state.Resources) {
	for _, room := range rooms {
		sum = sum.Plus(room.Amount)
	}
	return sum
}

// checkGuarantees refuses a reservation that would take what queues are guaranteed, unless it is for those queues.
func (b *booking) checkGuarantees(r *state.Reservation) error {
	var left, guaranteed state.Resources
	for n := range b.s.Nodes() {
		left = left.Plus(n.Capacity())
	}
	t := newTree(b.s)
	t.root.ask()
	var names [state.Kinds][]string
	for _, q := range t.root.children {
		theirs := q.asked
		for _, name := range r.Queues {
			if own := t.queues[name]; own.within(q) {
				theirs = theirs.Beyond(own.asked)
			}
		}
		guaranteed = guaranteed.Plus(theirs)
		for k := range state.Kinds {
			if theirs.Of(k) > 0 {
				names[k] = append(names[k], q.name)
			}
		}
	}
	left = left.Minus(b.peak(func(o overlap) state.Resources { return totalOf(o.Rooms) })).Minus(guaranteed)
	if k := left.Short(totalOf(r.Rooms).Min(wherever(guaranteed))); k != state.Kinds {
		return api.Conflict.Errorf("reservation %s needs %s, and the pool has only %s left beside the guarantees of %s (%s) and other reservations",
			r.Name, k.Format(totalOf(r.Rooms).Of(k)), k.Format(max(0, left.Of(k))), strings.Join(names[k], ", "), k.Format(guaranteed.Of(k)))
	}
	return nil
}

// CheckExtension refuses a longer time limit that would carry a running task which may not be evicted into a booking.
func CheckExtension(s *state.State, j *state.Job, spec *state.Spec, now state.Time) error {
	if spec.Evictable() || j.Running == 0 || j.Spec.Time == 0 || spec.Time != 0 && spec.Time <= j.Spec.Time {
		return nil
	}
	return checkOverrun(s, j, &state.Update{Job: j.ID, Spec: spec, SameProgram: true}, "would then", now)
}

// CheckPause refuses to pause a job that may not be evicted where it is to have ended before a booking: its time limit would stand still.
func CheckPause(s *state.State, j *state.Job, now state.Time) error {
	if j.Spec.Evictable() || j.Running == 0 || j.Spec.Time == 0 || j.Paused {
		return nil
	}
	return checkOverrun(s, j, &state.Pause{Job: j.ID, On: true}, "since a pause stops its time limit, it could", now)
}

// checkOverrun refuses a change that lets a job's running tasks take room of a booking.
func checkOverrun(s *state.State, j *state.Job, change state.Command, how string, now state.Time) error {
	trial := s.Clone()
	if err := trial.Apply(now, change); err != nil {
		return err
	}
	for r := range s.Reservations() {
		before, after := newBooking(s, r, now), newBooking(trial, r, now)
		for _, room := range r.Rooms {
			if n := s.Node(room.Node); n != nil && slices.Contains(j.Nodes, n.ID) {
				had, _ := before.roomOn(n)
				if has, _ := after.roomOn(n); has != had && !has.Covers(room.Amount) {
					return api.Conflict.Errorf("job %d may not be evicted, and %s run into reservation %s, which starts at %s", j.ID, how, r.Name, r.Start)
				}
			}
		}
	}
	return nil
}
