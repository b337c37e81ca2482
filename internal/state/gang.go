package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
)

// Gang is what makes a job's tasks start together.
type Gang struct {
	// Min is the number of members, from the first, that it cannot run without.
	Min int `cbor:"1,keyasint"`
	// Nodes is the number to spread them over, or 0.
	Nodes int `cbor:"2,keyasint,omitempty"`
	// FirstOnly makes all but the first member merely hold their room.
	FirstOnly bool   `cbor:"3,keyasint,omitempty"`
	Roles     []Role `cbor:"4,keyasint,omitempty"`
	// RunAll keeps those beyond Min waiting when others have ended.
	RunAll bool `cbor:"5,keyasint,omitempty"`
}

// Role is a run of members that differ from the job in what is set here.
type Role struct {
	Name      string    `cbor:"1,keyasint"`
	Tasks     int       `cbor:"2,keyasint"`
	Command   []string  `cbor:"3,keyasint,omitempty"`
	Resources Resources `cbor:"4,keyasint,omitzero"`
	Counted   Counts    `cbor:"5,keyasint,omitempty"`
	// Entrypoint is as in [Program].
	Entrypoint bool         `cbor:"6,keyasint,omitempty"`
	Env        []string     `cbor:"7,keyasint,omitempty"`
	Chdir      string       `cbor:"8,keyasint,omitempty"`
	Image      api.ImageRef `cbor:"9,keyasint,omitempty"`
	Mounts     []Mount      `cbor:"10,keyasint,omitempty"`
	Finishes   bool         `cbor:"11,keyasint,omitempty"`
}

func newGang(j *api.Job) *Gang {
	g := &Gang{Min: cmp.Or(j.MinTasks, j.TaskCount()), Nodes: j.Nodes, FirstOnly: j.Launch == api.LaunchFirst}
	g.RunAll = j.RunAll && g.Min < j.TaskCount()
	for _, r := range j.Roles {
		g.Roles = append(g.Roles, Role{
			Name: r.Name, Tasks: max(r.Tasks, 1), Resources: ResourcesOf(r.Resources), Counted: asked(r.Resources), Finishes: r.Finishes,
			Command: slices.Concat(r.Command, r.Args), Entrypoint: len(r.Args) > 0, Env: entries(r.Env), Chdir: r.Chdir,
			Image: r.Image, Mounts: mapped(r.Mounts, newMount),
		})
	}
	return g
}

// describe turns the manifest of an array of the members into that of the gang.
func (g *Gang) describe(m *api.Job, secrets bool) {
	m.Tasks, m.Nodes, m.Array = m.Array.Len(), g.Nodes, api.Array{}
	if g.Min < m.Tasks {
		m.MinTasks, m.RunAll = g.Min, g.RunAll
	}
	if g.FirstOnly {
		m.Launch = api.LaunchFirst
	}
	for _, r := range g.Roles {
		role := api.Role{
			Name: r.Name, Tasks: r.Tasks, Command: r.Command, Resources: api.Resources(r.Resources.Amounts(r.Counted...)),
			Chdir: r.Chdir, Image: r.Image, Mounts: mapped(r.Mounts, Mount.manifest), Finishes: r.Finishes,
		}
		if r.Entrypoint {
			role.Command, role.Args = nil, r.Command
		}
		if secrets && len(r.Env) > 0 {
			role.Env = variables(r.Env)
		}
		m.Roles = append(m.Roles, role)
	}
}

func (g *Gang) equal(o *Gang) bool {
	if g == nil || o == nil {
		return g == o
	}
	return g == o || stored(*g) == stored(*o)
}

// RoleAt is the role of a member. It is zero where there are no roles, or no gang.
func (g *Gang) RoleAt(position int) Role {
	if g != nil {
		for _, r := range g.Roles {
			if position -= r.Tasks; position < 0 {
				return r
			}
		}
	}
	return Role{}
}

// Part numbers the node, of those that a gang is spread over, to which a member belongs. The first parts are the larger.
func (s *Spec) Part(position int) int {
	size, larger := s.Array.Len()/s.Gang.Nodes, s.Array.Len()%s.Gang.Nodes
	if position < larger*(size+1) {
		return position / (size + 1)
	}
	return (position - larger) / size
}

// GangRun is how far a gang as a whole has come.
type GangRun struct {
	Phase GangPhase `cbor:"1,keyasint,omitempty"`
	// Broken is set once a member of this run has ended in any way but success.
	Broken      bool `cbor:"2,keyasint,omitempty"`
	RetriesUsed int  `cbor:"3,keyasint,omitempty"`
	NotBefore   Time `cbor:"4,keyasint,omitempty"`
	// Port is where this run's members meet, on the first one's node.
	Port int `cbor:"5,keyasint,omitempty"`
}

// GangPhase says why a gang's members are stopping, if they are.
type GangPhase uint8

// The phases.
const (
	GangRuns     GangPhase = iota // or waits to
	GangRestarts                  // once all have stopped
	GangFails
	GangFinishes // the members that decide have succeeded
)

// StartGang starts at least the minimum of a gang, or adds members to one that runs.
type StartGang struct {
	Job api.JobID `cbor:"1,keyasint"`
	// Members rise by position, and leave Job out.
	Members []Start `cbor:"2,keyasint"`
	// Port counts only for a gang that does not run yet.
	Port int `cbor:"3,keyasint,omitempty"`
}

func (c *StartGang) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	if g := j.Spec.Gang; g == nil || !j.Underway() && (len(c.Members) < g.Min || c.Members[g.Min-1].Position != g.Min-1) {
		return api.Conflict.Errorf("job %d is no gang, or these %d members are not its minimum", j.ID, len(c.Members))
	}
	tasks, nodes, counts := make([]Task, len(c.Members)), map[NodeID]*Node{}, s.BookedCounts
	for i, m := range c.Members {
		if n := s.Node(m.Node); n != nil && nodes[m.Node] == nil {
			nodes[m.Node] = new(*n)
		}
		if err = s.nextAttempt(&tasks[i], j, &m, nodes[m.Node], counts); err != nil {
			return err
		} else if i > 0 && m.Position <= c.Members[i-1].Position {
			return api.Conflict.Errorf("the members of job %d are out of order", j.ID)
		}
		nodes[m.Node].book(&tasks[i])
		counts = counts.plus(tasks[i].Counted, 1)
	}
	j = s.editJob(j.ID)
	if j.Claims = nil; !j.Underway() {
		j.Gang.Port, j.Gang.Broken = c.Port, false
	}
	s.seat(j, tasks)
	for _, t := range tasks {
		s.begin(j, &t)
	}
	return nil
}

// Underway reports whether a gang's minimum has started in this run, so that the other members join one by one.
func (j *Job) Underway() bool { return j.Running > 0 || len(j.Succeeded) > 0 }

// CanSpare reports whether a running gang can go on without a member.
func (j *Job) CanSpare(position int) bool { return position >= j.Spec.Gang.Min }

func (j *Job) evictWhole() {
	if j.Gang.Phase = GangRestarts; j.Spec.FailOnEvict {
		j.Gang.Phase = GangFails
	}
}

// active lists the running tasks that have not been told to stop.
func (j *Job) active() []Task {
	return slices.DeleteFunc(slices.Collect(j.Tasks(api.Running)), func(t Task) bool { return t.Stop != 0 })
}

// endMember settles a member whose attempt has ended, and what that means for the others.
func (s *State) endMember(j *Job, t Task) {
	g, how := &j.Gang, t.Outcome
	g.NotBefore = max(g.NotBefore, t.LeaseEnd)
	if g.Phase == GangRuns && how.Reason == api.ReasonEvicted && !j.CanSpare(t.Position) { // by its node, unasked
		j.evictWhole()
	}
	switch {
	case g.Phase == GangFinishes:
		t.State, t.Outcome = api.Succeeded, Outcome{ExitCode: new(0)}
	case how.Reason == "":
		t.State = api.Succeeded
	case g.Phase == GangRuns && how.Reason == api.ReasonEvicted && j.Spec.FailOnEvict:
		t.State = api.Cancelled // the gang goes on without it
	case g.Phase == GangRestarts, g.Phase == GangRuns && how.Reason == api.ReasonEvicted:
		t.State, g.Broken = api.Pending, g.Broken || g.Phase == GangRestarts
	case g.Phase == GangFails && how.Reason == api.ReasonGang:
		t.State = api.Cancelled
	case g.Phase == GangRuns && g.RetriesUsed < j.Spec.Retries && j.Spec.retries(how):
		t.State, g.Phase, g.Broken = api.Pending, GangRestarts, true
		g.NotBefore = max(g.NotBefore, s.Now.Add(j.Spec.delay(g.RetriesUsed)))
		g.RetriesUsed++
		t.GrownMem = s.grow(j, t)
		s.growAlike(j, t)
	default:
		t.State, g.Phase = api.Failed, GangFails
		j.noteFailure(t)
	}
	s.setTask(j, &t)
	if g.Phase != GangFails && t.State == api.Succeeded && j.finishedBy(t.Position) {
		g.Phase = GangFinishes
	}
	if g.Phase != GangRuns && how.Reason != api.ReasonGang {
		s.stopMembers(j, t)
	}
	switch {
	case j.Running == 0 && g.Phase == GangRestarts && g.Broken:
		s.regroup(j)
	case g.Phase == GangFails, g.Phase == GangFinishes:
		s.dropUnstarted(j)
	case len(j.Succeeded) == 0 || g.Phase == GangRestarts && j.Running > 0:
	case j.Spec.Gang.RunAll:
		g.Phase = GangRuns // also if all that were to start again have succeeded instead
	default: // a latecomer would have nobody to work with
		s.dropUnstarted(j)
	}
	s.finishIfDone(j)
}

// finishedBy reports whether a member's success ends its gang: it alone runs the program, or is the last of a role that finishes.
func (j *Job) finishedBy(position int) bool {
	first := 0
	for _, r := range j.Spec.Gang.Roles {
		if members := (Positions{{From: first, To: first + r.Tasks}}); r.Finishes && members.Has(position) {
			return members.common(j.Succeeded).Len() == r.Tasks
		}
		first += r.Tasks
	}
	return j.Spec.Gang.FirstOnly && position == 0
}

// growAlike gives a member's grown memory to all that had booked the same, since they do the same work.
func (s *State) growAlike(j *Job, grown Task) {
	for _, t := range j.records() {
		if t.Booked == grown.Booked && t.GrownMem != grown.GrownMem {
			t.GrownMem = grown.GrownMem
			j.store(&t)
		}
	}
}

func (s *State) stopMembers(j *Job, cause Task) {
	why := Outcome{Reason: api.ReasonGang, Message: fmt.Sprintf("stopped because task %d had ended", cause.Position)}
	if cause.Outcome.Message != "" {
		why.Message += ": " + cause.Outcome.Message
	}
	for _, t := range j.active() {
		t.Stop, t.Outcome = sigterm, why
		s.setTask(j, &t)
	}
}

func (s *State) dropUnstarted(j *Job) {
	j.Cancelled.addAll(j.Waiting)
	if j.Waiting = nil; j.Retrying == 0 {
		return
	}
	for _, t := range slices.Collect(j.Tasks(api.Pending)) {
		t.State = api.Cancelled
		s.setTask(j, &t)
	}
}

// regroup makes every member of a gang that has stopped wait again.
func (s *State) regroup(j *Job) {
	j.Gang.Phase, j.Succeeded, j.Cancelled, j.Waiting = GangRuns, nil, nil, j.Spec.Array.all()
	for _, t := range j.records() {
		j.Waiting.Remove(t.Position)
		t.State, t.NotBefore = api.Pending, 0
		s.setTask(j, &t)
	}
}
