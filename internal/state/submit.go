package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/api"
)

// Submit adds a job, which is then the newest that its owner has submitted.
type Submit struct {
	Spec *Spec `cbor:"1,keyasint"`
	// Env is what [State.NewEnv] returned.
	Env    []string `cbor:"2,keyasint,omitempty"`
	Owner  User     `cbor:"3,keyasint"`
	Held   bool     `cbor:"4,keyasint,omitempty"`
	Attach *Attach  `cbor:"5,keyasint,omitempty"`
}

func (c *Submit) apply(s *State) error {
	if err := cmp.Or(s.TakesJobs(c.Spec.Queue), s.checkAfter(c.Spec)); err != nil {
		return err
	}
	if err := s.holdEnv(c.Spec.Program.Env, c.Env); err != nil {
		return err
	}
	j := s.addJob(c.Spec, c.Owner)
	j.Held, j.Attach = c.Held, c.Attach
	user, _ := s.users.Get(c.Owner.UID)
	user.LastJob = j.ID
	s.users.Set(c.Owner.UID, user)
	s.noteRequest(c.Spec, c.Spec.Array.Len())
	s.linkAfter(j)
	return nil
}

func (s *State) addJob(spec *Spec, owner User) *Job {
	s.LastJob++
	s.jobs.Set(s.LastJob, &Job{
		ID: s.LastJob, Spec: spec, Owner: owner, Submitted: s.Now,
		Waiting: spec.Array.all(), writer: s.writer,
	})
	j := s.editJob(s.LastJob)
	s.markUnfinished(j)
	return j
}

func (s *State) markUnfinished(j *Job) {
	s.unfinished.Insert(j.ID)
	s.countUnfinished(j, 1)
}

func (s *State) countUnfinished(j *Job, n int) {
	user, _ := s.users.Get(j.Owner.UID)
	user.Unfinished += n
	s.users.Set(j.Owner.UID, user)
	s.editAccount(j.Owner.UID, j.Spec.Queue).Unfinished += n
	s.editQueue(j.Spec.Queue, func(q *Queue) { q.Jobs += n })
}

// Update replaces the spec of a job that has not ended. A new time limit
// reaches running attempts; all else holds for those that start later.
type Update struct {
	Job  api.JobID `cbor:"1,keyasint"`
	Spec *Spec     `cbor:"2,keyasint"`
	// Env is what [State.NewEnv] returned.
	Env []string `cbor:"3,keyasint,omitempty"`
	// SameProgram keeps the job's program and gang in place of Spec's, which spares the log a large script.
	SameProgram bool `cbor:"4,keyasint,omitempty"`
	// Resized goes with a [Want] for its running attempts, so the request may change though no task waits.
	Resized bool `cbor:"5,keyasint,omitempty"`
}

func (c *Update) apply(s *State) error {
	j, err := s.plainJob(c.Job)
	if err != nil {
		return err
	}
	old, spec := j.Spec, new(*c.Spec)
	if c.SameProgram {
		spec.Program, spec.Gang = old.Program, old.Gang
	}
	roomChanged := !old.SameRoom(spec)
	switch {
	case !old.Gang.equal(spec.Gang):
		return api.Conflict.Errorf("the tasks, nodes and roles of job %d cannot change: cancel it and submit it again", j.ID)
	case j.Running > 0 && (old.Queue != spec.Queue || old.Reservation != spec.Reservation || old.Class != spec.Class || old.Evictable() != spec.Evictable()):
		return api.Conflict.Errorf("job %d is running, so its queue, its reservation, its class and whether it may be evicted cannot change", j.ID)
	case old.Queue != spec.Queue && s.TakesJobs(spec.Queue) != nil:
		return s.TakesJobs(spec.Queue)
	case !old.Array.SameIndexes(spec.Array.Array):
		return api.Conflict.Errorf("the indexes of job %d cannot change: cancel the tasks that you do not want, or submit more", j.ID)
	case !slices.Equal(old.After, spec.After):
		return api.Conflict.Errorf("what job %d waits for cannot change: cancel it and submit it again", j.ID)
	case j.Started != 0 && old.Program.Output != spec.Program.Output:
		return api.Conflict.Errorf("job %d has started, so where its output goes cannot change", j.ID)
	case j.Running > 0 && stored(old.Program) != stored(spec.Program):
		return api.Conflict.Errorf("job %d is running, so what it runs cannot change", j.ID)
	case j.Running > 0 && old.Fence != spec.Fence:
		return api.Conflict.Errorf("job %d is running, so whether it is fenced cannot change", j.ID)
	case !j.HasPending() && (roomChanged && !c.Resized || old.Begin != spec.Begin):
		return api.Conflict.Errorf("every task of job %d has started, so its request, its placement and its begin cannot change; muster resize changes its CPUs and memory", j.ID)
	}
	if err := s.holdEnv(spec.Program.Env, c.Env); err != nil {
		return err
	}
	s.dropEnv(old.Program.Env)
	j = s.editJob(j.ID)
	if old.Queue != spec.Queue || old.Reservation != spec.Reservation || roomChanged || old.Priority > spec.Priority {
		s.dropPromise(j)
		j.Claims = nil
	}
	s.countUnfinished(j, -1)
	j.Spec = spec
	s.countUnfinished(j, 1)
	if old.Time != spec.Time || old.Warn != spec.Warn || roomChanged || !maps.Equal(old.Labels, spec.Labels) {
		s.touchRunning(j)
	}
	s.recallLanes(j)
	if old.Mem != spec.Mem { // a limit that the user names overrules one that has grown
		for _, t := range slices.AppendSeq(slices.Collect(j.Tasks(api.Pending)), j.Tasks(api.Running)) {
			if t.GrownMem != 0 {
				t.GrownMem = 0
				s.setTask(j, &t)
			}
		}
	}
	return nil
}
