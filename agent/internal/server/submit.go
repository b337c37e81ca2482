package server

import (
	"cmp"
	"maps"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/envelope"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

func submitJob(c *call) error {
	attached := c.query.flag("attach")
	attach := &state.Attach{
		Terminal: c.query.values.Has("rows"), Rows: uint16(c.query.number("rows", 16)), Cols: uint16(c.query.number("cols", 16)), EOF: c.query.flag("eof"),
	}
	job, err := readBody[api.Job](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	switch {
	case attached && job.HasIndexes():
		return api.Invalid.Errorf("an array or a gang has many tasks, so it cannot be attached to one input and output")
	case attached && attach.Terminal && job.Output != "":
		return api.Invalid.Errorf("a job with a terminal cannot send its output to a file")
	case !attached && *attach != state.Attach{}:
		return api.Invalid.Errorf("rows, cols and eof go with attach")
	case !attached:
		attach = nil
	default:
		job.OnEvict = cmp.Or(job.OnEvict, api.EvictFail)
	}
	owner, err := c.prepare(&job)
	if err != nil {
		return err
	}
	if err := c.learnGroups(nil, owner); err != nil {
		return err
	}
	return change(c, func(tx *leader.Tx) (envelope.Submitted, error) {
		tx.Single()
		err := c.submit(tx, &job, owner, attach, nil)
		_, id := tx.State.UserJobs(owner.UID)
		return envelope.Submitted{ID: uint64(id)}, err
	})
}

// prepare does the checks that need no state, outside the leader's loop, and returns who the job is to run as.
func (c *call) prepare(job *api.Job) (state.User, error) {
	if err := job.Validate(); err != nil {
		return state.User{}, api.Invalid.Errorf("%v", err)
	}
	return c.caller.ownerOf(job.User)
}

// submit adds a prepared job. earlier holds the jobs that it may wait for by name.
func (c *call) submit(tx *leader.Tx, job *api.Job, owner state.User, attach *state.Attach, earlier map[string]api.JobID) error {
	for i, a := range job.After {
		if up := tx.State.Job(a.Job.ID); up != nil && up.Spec.Service != "" {
			return refuseReplicas(up, "no job can wait for those")
		} else if a.Job.Name == "" {
			continue
		}
		if job.After[i].Job = (api.JobRef{ID: earlier[a.Job.Name]}); job.After[i].Job.ID == 0 {
			return api.Invalid.Errorf("after: %q is neither a job id nor the name of exactly one earlier job in the same file", a.Job.Name)
		}
	}
	if err := scheduler.CheckJobCount(tx.State, owner); err != nil {
		return err
	}
	spec, env, err := c.admit(tx, job, owner, nil)
	if err != nil {
		return err
	}
	if err := tx.Apply(&state.Submit{Spec: spec, Env: tx.State.NewEnv(spec, env), Owner: owner, Held: job.Hold, Attach: attach}); err != nil {
		return err
	}
	message := "name: " + spec.Name + ", queue: " + spec.Queue
	if !owner.Is(c.caller.user()) {
		message += ", user: " + owner.Name
	}
	c.note(tx, "submit", "job", tx.State.LastJob.String(), message)
	return nil
}

func (c *call) submitter(owner state.User) scheduler.Submitter {
	return scheduler.Submitter{User: owner, Groups: c.groups[owner.Name], Admin: c.caller.Admin}
}

// admit turns a job into a spec and its environment. old is nil for a new job.
func (c *call) admit(tx *leader.Tx, job *api.Job, owner state.User, old *state.Job) (*state.Spec, []string, error) {
	who := c.submitter(owner)
	if old == nil {
		return scheduler.Admit(tx.State, job, who, nil)
	}
	spec, env, err := scheduler.Admit(tx.State, job, who, old.Spec)
	if err != nil {
		return nil, nil, err
	}
	return spec, env, scheduler.CheckExtension(tx.State, old, spec, tx.Now)
}

func replaceJob(c *call) error {
	_, j, errJob := c.job()
	job, err := readBody[api.Job](c)
	if err = cmp.Or(errJob, err, c.query.finish()); err != nil {
		return err
	}
	if job.ID != 0 && job.ID != j.ID {
		return api.Invalid.Errorf("the id of job %d cannot change", j.ID)
	}
	if err := c.learnGroups(nil, j.Owner); err != nil {
		return err
	}
	return change(c, func(tx *leader.Tx) (done, error) {
		old, err := tx.State.FindJob(j.ID)
		if err != nil {
			return done{}, err
		}
		before := tx.State.Manifest(old, true)
		if err := c.replace(tx, old, &job); err != nil {
			return done{}, err
		}
		c.noteChange(tx, "job", j.ID.String(), before, tx.State.Manifest(tx.State.Job(j.ID), true))
		return done{}, nil
	})
}

func (c *call) replace(tx *leader.Tx, j *state.Job, job *api.Job) error {
	id := j.ID
	if err := refuseReplicas(j, steerService); err != nil {
		return err
	}
	if err := job.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	if job.User != "" && job.User != j.Owner.Name {
		return api.Conflict.Errorf("job %d belongs to %s, and that cannot change", id, j.Owner.Name)
	}
	spec, env, err := c.admit(tx, job, j.Owner, j)
	if err != nil {
		return err
	}
	// A notify job holds its variables in two parts, which an unchanged manifest must not seem to change.
	if len(j.Spec.Program.OwnEnv) > 0 && maps.Equal(job.Env, tx.State.Manifest(j, true).Env) {
		spec.Program.Env, spec.Program.OwnEnv = j.Spec.Program.Env, j.Spec.Program.OwnEnv
	}
	held := j.Held
	if err := tx.Apply(&state.Update{Job: id, Spec: spec, Env: tx.State.NewEnv(spec, env)}); err != nil || job.Hold == held {
		return err
	}
	if err := c.checkRelease(tx.State, j); err != nil {
		return err
	}
	return tx.Apply(&state.Hold{Job: id, On: job.Hold})
}

// update changes a few fields. With resized, the caller has the running tasks follow.
func (c *call) update(tx *leader.Tx, j *state.Job, ch *api.JobChange, resized bool) error {
	// The program does not change, so it is neither checked nor logged again.
	job := tx.State.Manifest(j, false)
	job.Command, job.Args = []string{"-"}, nil
	set(&job.Name, ch.Name)
	set(&job.Queue, ch.Queue)
	set(&job.Priority, ch.Priority)
	set(&job.Time, ch.Time)
	set(&job.Begin, ch.Begin)
	set(&job.Resources.CPUs, ch.CPUs)
	set(&job.Resources.Mem, ch.Mem)
	set(&job.Resources.GPUs, ch.GPUs)
	set(&job.Require, ch.Require)
	set(&job.Retries, ch.Retries)
	set(&job.Array.Limit, ch.ArrayLimit)
	if job.Retries == 0 {
		job.RetryOn, job.RetryDelay, job.OOMGrowth = nil, nil, 0
	}
	job.Labels = api.Labels{}
	maps.Copy(job.Labels, j.Spec.Labels)
	maps.Copy(job.Labels, ch.Labels)
	if err := job.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	spec, _, err := c.admit(tx, job, j.Owner, j)
	if err != nil {
		return err
	}
	spec.Name = cmp.Or(job.Name, j.Spec.Name)
	return tx.Apply(&state.Update{Job: j.ID, Spec: spec, SameProgram: true, Resized: resized})
}

func set[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
