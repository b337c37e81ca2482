package state

import (
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// finishIfDone ends a job that has no task left to run.
func (s *State) finishIfDone(j *Job) {
	if j.Ended != 0 || j.Running > 0 || j.HasPending() || j.Spec.Service != "" && !j.CancelledWhole {
		return
	}
	j.Ended, j.Paused, j.Held, j.HeldByRestore = s.Now, false, false, false
	j.Seats = nil
	s.unfinished.Delete(j.ID)
	s.countUnfinished(j, -1)
	s.dropPromise(j)
	j.Claims = nil
	s.finished.Set(ending{j.Ended, j.ID})
	s.jobEnded(j)
	s.followStep(j)
	if slices.Contains(j.Spec.NotifyWhen, j.State()) {
		s.notify(j)
	}
	if j.Deleted {
		s.forget(j)
	}
}

func (s *State) notify(j *Job) {
	how, exitCode := j.Outcome(), ""
	if how.ExitCode != nil {
		exitCode = strconv.Itoa(*how.ExitCode)
	}
	s.addNotice("notify-"+j.ID.String(), j.Spec, j.Owner, []string{
		"MUSTER_NOTIFY_JOB_ID=" + j.ID.String(),
		"MUSTER_NOTIFY_JOB_NAME=" + j.Spec.Name,
		"MUSTER_NOTIFY_STATE=" + string(j.State()),
		"MUSTER_NOTIFY_REASON=" + string(how.Reason),
		"MUSTER_NOTIFY_MESSAGE=" + how.Message,
		"MUSTER_NOTIFY_EXIT_CODE=" + exitCode,
	})
}

// addNotice adds the job that runs a spec's notify command. As a job of its own it is
// confined, survives faults and keeps its output like any other. It is small
// and goes first, so that on a full pool it takes room that an ended job has just left.
func (s *State) addNotice(name string, of *Spec, owner User, env []string) {
	// It is never isolated: the node has the means to send word, and the image may be what has failed.
	p := Program{
		Command: of.NotifyCommand, Env: of.Program.Env, OwnEnv: env, EnvFile: of.Program.EnvFile, EnvCopy: of.Program.EnvCopy,
		Chdir: of.folderOnNode(), Umask: of.Program.Umask,
	}
	_ = s.holdEnv(p.Env, nil) // that spec holds it, so it is stored
	s.addJob(&Spec{
		Name: name, Queue: of.Queue, Program: p, CPUs: min(of.CPUs, api.CPU/10),
		Require: of.Require, Time: 10 * time.Minute, Priority: limit.Priority, RetryDelay: defaultRetryDelay, Notice: true,
		Placing: Placing{Burst: of.Placing.Burst},
	}, owner)
}

// Delete makes a job leave the state: now if it has ended, and else as soon as it does.
type Delete struct {
	Job api.JobID `cbor:"1,keyasint"`
}

func (c *Delete) apply(s *State) error {
	if j, err := s.FindJob(c.Job); err != nil {
		return err
	} else if _, err := s.plainJob(c.Job); err != nil && j.Ended == 0 {
		return err
	}
	j := s.editJob(c.Job)
	if j.Deleted = true; j.Ended != 0 {
		s.forget(j)
	}
	return nil
}

func (s *State) forget(j *Job) {
	s.jobs.Delete(j.ID)
	s.editedJob = nil
	s.recentJobs.put(uint64(j.ID), j.ID, nil, 0)
	s.finished.Delete(ending{j.Ended, j.ID})
	s.dropEnv(j.Spec.Program.Env)
	s.changes.Forgotten = append(s.changes.Forgotten, j)
}
