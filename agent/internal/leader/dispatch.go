package leader

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// These keep one message far below the limit, however large its scripts, environments and gangs.
const (
	maxPrograms = 16
	maxRosters  = 4
)

// owed is what a round has for one node.
type owed struct {
	complete    bool
	tasks       []state.TaskRef
	acknowledge []wire.Key
	forget      []uint64
	lease       *wire.Lease
	// started holds the gangs' members that the node has reported so, which need no roster.
	started map[wire.Key]bool
}

func (l *Leader) owe(s *session) *owed {
	if s.owed == nil {
		s.owed = &owed{started: map[wire.Key]bool{}}
		l.round.owed = append(l.round.owed, s)
	}
	return s.owed
}

// dispatch sends the orders of a committed round. A node without a session gets all of its own when it returns.
func (l *Leader) dispatch() {
	for _, ref := range l.round.tasks {
		if s := l.sessions[ref.Node]; s != nil {
			owed := l.owe(s)
			owed.tasks = append(owed.tasks, ref)
		}
	}
	for _, j := range l.round.forgotten {
		for _, id := range j.Nodes {
			if s := l.sessions[id]; s != nil {
				owed := l.owe(s)
				owed.forget = append(owed.forget, uint64(j.ID))
			}
		}
	}
	known := rosters{}
	for _, s := range l.round.owed {
		l.order(s, s.owed, known)
		s.owed = nil
	}
}

func (l *Leader) order(s *session, owed *owed, known rosters) {
	stamp := wire.Stamp{Pool: l.poolID, Epoch: s.link.Epoch(), Term: s.link.Term()}
	orders := wire.Orders{Stamp: stamp, Acknowledge: owed.acknowledge, Forget: owed.forget, Lease: owed.lease}
	slices.SortFunc(owed.tasks, func(a, b state.TaskRef) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Position, b.Position))
	})
	listed := map[wave]int{} // in orders.Rosters, from 1
	for _, ref := range slices.Compact(owed.tasks) {
		j := l.head.Job(ref.Job)
		if j == nil {
			continue
		}
		t, _ := j.Task(ref.Position)
		if t.State != api.Running || t.Node != s.node {
			continue
		}
		assignment, w := l.assignment(j, t), wave{j.ID, j.WaveOf(t)}
		needsRoster := j.Spec.Gang != nil && t.Stop == 0 && !t.Inherited && !owed.started[assignment.Key]
		if !endsWith(orders.Programs, j) && len(orders.Programs) == maxPrograms || needsRoster && listed[w] == 0 && len(listed) == maxRosters {
			s.send(orders)
			orders = wire.Orders{Stamp: stamp}
			clear(listed)
		}
		if !endsWith(orders.Programs, j) {
			orders.Programs = append(orders.Programs, l.program(j))
		}
		if needsRoster && listed[w] == 0 {
			orders.Rosters = append(orders.Rosters, *known.of(j, w, s.node))
			listed[w] = len(orders.Rosters)
		}
		if needsRoster {
			assignment.Roster = listed[w]
		}
		s.dropUnknown(assignment.Key) // the node adopts it
		orders.Run = append(orders.Run, assignment)
	}
	if orders.Complete = owed.complete; owed.complete || orders.Lease != nil || len(orders.Run)+len(orders.Acknowledge)+len(orders.Forget) > 0 {
		s.send(orders)
	}
}

func endsWith(programs []wire.Program, j *state.Job) bool {
	return len(programs) > 0 && programs[len(programs)-1].Job == uint64(j.ID)
}

// Key names a task's latest attempt to its node.
func Key(j *state.Job, t state.Task) wire.Key {
	return wire.Key{Job: uint64(j.ID), Index: j.Spec.Array.Index(t.Position), Attempt: t.Attempt}
}

func (l *Leader) assignment(j *state.Job, t state.Task) wire.Assignment {
	// A member that only holds its room heeds no gentler signal.
	if g := j.Spec.Gang; g != nil && g.FirstOnly && t.Position > 0 && t.Stop != 0 && t.Stop != int(syscall.SIGKILL) {
		t.Stop = int(syscall.SIGTERM)
	}
	return wire.Assignment{
		Key:       Key(j, t),
		Room:      l.roomOf(j, t),
		TimeLimit: int64(j.Spec.Time), Grace: int64(l.head.Policy.Grace), Paused: j.Paused && t.Stop == 0, Stop: t.Stop,
		Fenced: j.Spec.Fence, Inherited: t.Inherited, Resize: l.head.ResizeOf(j.Spec), Protected: !j.Spec.Evictable(), Queue: j.Spec.Queue,
		Warn: warnOf(j, t), StopReason: string(t.Outcome.Reason), Lane: l.laneOf(j, t),
	}
}

func warnOf(j *state.Job, t state.Task) wire.Warn {
	w := j.Spec.Warn
	if g := j.Spec.Gang; g != nil && g.FirstOnly && t.Position > 0 && !w.Execs { // it has no program to warn
		return wire.Warn{}
	}
	return wire.Warn{Signal: w.Signal, Before: int64(w.Before), Execs: w.Execs}
}

func (l *Leader) roomOf(j *state.Job, t state.Task) wire.Room {
	room := wire.Room{
		MilliCPUs: int64(t.Size().CPUs), CPUs: slices.Collect(t.CPUs.All()), Mem: int64(t.Size().Mem), Limited: t.Limited, Limit: int64(t.Limit),
		GPUs: slices.Collect(t.GPUs.All()), GPUShare: t.Share % fit.Whole,
	}
	if p := l.head.ResizeOf(j.Spec); p != nil && t.Resizes > 0 {
		room.Fitted = p.CPU&resize.Dec != 0 && len(room.CPUs) == 0
	}
	for _, p := range t.Bound {
		room.Mems = append(room.Mems, p.NUMA)
	}
	if room.Scratch, _ = t.Counted.Of(state.Scratch); j.Spec.Class != api.ClassCritical {
		room.Class = string(j.Spec.Class)
	}
	return room
}

func (l *Leader) program(j *state.Job) wire.Program {
	p := j.Spec.Program
	program := wire.Program{
		Job: uint64(j.ID), Name: j.Spec.Name, Queue: j.Spec.Queue, User: wire.User(j.Owner), Command: p.Command, Script: p.Script,
		Env: l.head.Env(j.Spec), EnvFile: p.EnvFile, Chdir: p.Chdir, Umask: p.Umask,
		Output: p.Output, OutputLimit: int64(l.head.Policy.Output), Tasks: l.head.TaskCount(j.Spec), Service: j.Spec.Service,
		Wrapper: p.Wrapper, EnvCopy: p.EnvCopy, Isolate: p.Isolate, Image: string(p.Image), Mounts: mountsOf(p.Mounts), Entrypoint: p.Entrypoint,
	}
	if g := j.Spec.Gang; g != nil {
		program.FirstOnly = g.FirstOnly
		for _, r := range g.Roles {
			program.Roles = append(program.Roles, wire.Role{
				Name: r.Name, Tasks: r.Tasks, Command: r.Command, Entrypoint: r.Entrypoint, Env: r.Env, Chdir: r.Chdir,
				Image: string(r.Image), Mounts: mountsOf(r.Mounts),
			})
		}
	}
	if a := j.Attach; a != nil {
		if program.Attach = (&wire.Attach{EOF: a.EOF}); a.Terminal {
			program.Attach.Terminal = &wire.Terminal{Rows: a.Rows, Cols: a.Cols}
		}
	}
	return program
}

func mountsOf(mounts []state.Mount) (converted []wire.Mount) {
	for _, m := range mounts {
		converted = append(converted, wire.Mount(m))
	}
	return converted
}
