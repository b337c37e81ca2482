package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// A steering is something to do to each of some jobs.
type steering struct {
	// takesTasks is set if it works on single tasks of an array.
	takesTasks bool
	do         func(ref jobRef, job *api.Job) error
}

// A verdict is worded to go before "for job ID".
type verdict string

func (v verdict) Error() string { return string(v) }

// steer goes on after a job that it cannot change, and then exits 1. words are ids, or Name=NAME for the caller's jobs of that name.
func (c *control) steer(words []string, st steering) error {
	f, status := &jobFilter{}, 0
	fail := func(id string, err error) {
		if _, slurms := errors.AsType[verdict](err); slurms {
			c.plainf("%v for job %s", err, id)
		} else {
			c.errorf("job %s: %v", id, reworded(err))
		}
		status = 1
	}
	for _, word := range words {
		key, value, hasKey := strings.Cut(word, "=")
		if key = strings.ToLower(key); hasKey && (key == "name" || key == "jobname") {
			l, err := c.load(&jobFilter{names: []string{value}, users: ownUnlessRoot()}, depth{})
			if err != nil {
				return c.unreachable("slurm_load_jobs error", err)
			} else if len(l.entries) == 0 {
				fail(word, verdict(invalidJob))
			}
			for _, e := range slices.CompactFunc(l.entries, func(a, b *entry) bool { return a.job == b.job }) {
				f.refs = append(f.refs, jobRef{job: e.job.ID})
			}
			continue
		} else if hasKey && (key == "job" || key == "jobid") {
			word = value
		}
		for _, id := range splitList(word) {
			if ref, ok := parseJobRef(id); ok && ref.step == "" {
				f.refs = append(f.refs, ref)
			} else {
				fail(id, verdict(invalidJob))
			}
		}
	}
	if len(f.refs) == 0 {
		return exitStatus(1)
	}
	l, err := c.load(f, depth{})
	if err != nil {
		return c.unreachable("slurm_load_jobs error", err)
	}
	for _, ref := range f.refs {
		job := l.known[ref.job]
		switch {
		case job == nil || !ref.tasks.IsZero() && !isArray(job):
			err = verdict(invalidJob)
		case !ref.tasks.IsZero() && !st.takesTasks:
			err = verdict("Only a whole array can be changed so, not some of its tasks")
		default:
			err = st.do(ref, job)
		}
		if err != nil {
			fail(ref.String(), err)
		}
	}
	return exitStatus(status)
}

// apply does one thing to one job.
func (c *control) apply(verb api.JobVerb, action api.Action, ref jobRef) (err error) {
	failure := c.act(verb, action, []jobRef{ref}, func(_ jobRef, o api.Outcome) {
		if err = o.Code.Errorf("%s", o.Error); o.Code == api.Forbidden {
			err = verdict(accessDenied)
		}
	})
	return cmp.Or(failure, err)
}

// reworded puts Slurm's words before those of a refusal for want of rights.
func reworded(err error) error {
	if api.CodeOf(err) == api.Forbidden {
		return fmt.Errorf("%s (%w)", accessDenied, err)
	}
	return err
}

// simple is a verb that does not apply to a job that has ended. check says why else not, or that there is nothing to do.
func (c *control) simple(words []string, verb api.JobVerb, check func(*api.Job) (needed bool, err error)) error {
	return c.steer(words, steering{do: func(ref jobRef, job *api.Job) error {
		if job.Status.State.Ended() {
			return verdict(jobFinished)
		} else if needed, err := check(job); !needed {
			return err
		}
		return c.apply(verb, api.Action{}, ref)
	}})
}

func (c *control) hold(words []string) error {
	return c.simple(words, api.Hold, func(job *api.Job) (bool, error) {
		if job.Status.Counts.Pending == 0 {
			c.warnf("job %d runs on: a hold keeps only tasks that wait from starting", job.ID)
		}
		return job.Status.Counts.Pending > 0, nil
	})
}

func (c *control) release(words []string) error {
	return c.simple(words, api.Release, func(job *api.Job) (bool, error) { return job.Hold, nil })
}

func (c *control) suspend(words []string) error {
	return c.simple(words, api.Pause, notPending)
}

func (c *control) resume(words []string) error { return c.simple(words, api.Resume, notPending) }

func notPending(job *api.Job) (bool, error) {
	if job.Status.State == api.Pending {
		return false, verdict(jobPending)
	}
	return true, nil
}

func (c *control) requeue(words []string) error {
	return c.steer(words, steering{takesTasks: true, do: func(ref jobRef, job *api.Job) error {
		switch d := detailsOf(job); {
		case d.tasks() > 0 && !d.Batch:
			return verdict("Only batch jobs are accepted or processed")
		case d.NoRequeue:
			return verdict("Requested operation is presently disabled")
		}
		err := c.apply(api.Requeue, api.Action{}, ref)
		if api.CodeOf(err) == api.Conflict && ref.finds(job, func(e *entry) bool { return e.state == api.Pending }) {
			return verdict(jobPending)
		}
		return err
	}})
}
