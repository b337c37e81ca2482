package runner

import (
	"reflect"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/wire"
)

// terms are the parts of an assignment by which the node measures and evicts. They are
// in the label, since a new agent must do both before it has heard from a leader.
type terms struct {
	Resize    *resize.Policy `cbor:"1,keyasint,omitempty"`
	Protected bool           `cbor:"2,keyasint,omitempty"`
	Paused    bool           `cbor:"3,keyasint,omitempty"`
	Queue     string         `cbor:"4,keyasint,omitempty"`
}

func termsOf(assignment wire.Assignment) terms {
	return terms{assignment.Resize, assignment.Protected, assignment.Paused, assignment.Queue}
}

// resized returns room with those parts of next that can change under a running task.
func resized(room, next wire.Room) wire.Room {
	room.MilliCPUs, room.CPUs, room.Mem, room.Mems, room.Fitted = next.MilliCPUs, next.CPUs, next.Mem, next.Mems, next.Fitted
	if next.Limit == 0 || room.Limit != 0 && next.Limit > room.Limit {
		room.Limit = next.Limit
	}
	return room
}

// amend takes in a new room or new terms for an attempt. It needs r.mu.
func (r *Runner) amend(a *attempt, assignment wire.Assignment) {
	room, terms := resized(a.record.Room, assignment.Room), termsOf(assignment)
	moved := !reflect.DeepEqual(room, a.record.Room)
	if a.ended() || !moved && reflect.DeepEqual(terms, a.terms) {
		return
	}
	g := &a.gauge
	if moved || terms.Resize == nil {
		g.Asked = nil
	}
	if terms.Resize == nil {
		g.History = nil
	}
	g.interrupted = g.interrupted || terms.Paused
	a.record.Room, a.terms = room, terms
	r.relabel(a)
	r.watchMemory(a)
	r.refit(a)
}

// refit has an attempt's processes brought in line with its room, once there are any. It needs r.mu.
func (r *Runner) refit(a *attempt) {
	if a.amended = a.record.Started == 0; a.amended {
		r.spawn(func() { r.complain("set the CPUs of tasks", r.cpus.move(nil)) }) // It may be waiting for CPUs that are no longer its own.
		return
	}
	if len(r.unfitted) == 0 {
		r.spawn(r.fitRooms)
	}
	r.unfitted[a] = true
}

// fitRooms applies the changes of one message together, so their order in it does not matter.
func (r *Runner) fitRooms() {
	type change struct {
		attempt *attempt
		family
		room wire.Room
		// score is set if it has another OOM score.
		score *int
	}
	var (
		changes []change
		moves   []move
		latency bool
	)
	r.fitting.Lock()
	defer r.fitting.Unlock()
	r.mu.Lock()
	for a := range r.unfitted {
		if !a.running() {
			continue
		}
		c := change{attempt: a, family: a.family(), room: a.record.Room}
		if score := r.oomScore(a); score != a.oomScore {
			a.oomScore, c.score = score, &score
		}
		pin := func(cpus cpuset.CPUSet) error { return c.group.SetCPUs(cpus.String()) }
		if r.usesAffinity(r.enforcement) {
			pin = c.setAffinity
		}
		changes, moves = append(changes, c), append(moves, move{a, c.group, cpuset.New(c.room.CPUs...), pin})
		latency = latency || isLatency(c.room)
	}
	clear(r.unfitted)
	r.mu.Unlock()

	r.complain("set the CPUs of tasks", r.cpus.move(moves))
	if latency {
		r.protectMemory()
	}
	var host census
	for _, c := range changes {
		if c.group != (cgroup.Group{}) {
			_, err := r.cpus.reapply(c.attempt, c.room, c.group.Resize)
			r.complain("resize a task", err)
		}
		if c.score != nil {
			c.setOOMScore(&host, *c.score)
		}
	}
}
