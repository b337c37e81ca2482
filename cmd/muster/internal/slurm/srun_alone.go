package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// runAlone makes a job for the step. One task is that job's own program; for more, the job only holds their room.
func (st *step) runAlone() error {
	r, job := st.r, &api.Job{Command: st.command}
	r.name, r.NoRequeue = cmp.Or(r.name, filepath.Base(st.command[0])), true
	d := st.newDraft(r, job)
	err := d.fill()
	if err == nil {
		err = cmp.Or(st.checkMPI(r.tasks()), d.addVariables())
	}
	if st.tell(r); err != nil {
		return err
	} else if r.testOnly {
		return d.testOnly()
	}
	delete(job.Env, "SLURM_EXPORT_ENV")
	st.job = job
	if r.tasks() == 1 {
		return st.runAsJob(d)
	}
	job.Wrapper = []string{api.SelfProgram, Word, holdHelper}
	if job.ID, err = st.client().Submit(st.ctx, job); err != nil {
		return d.refusal(err)
	}
	nodes, err := st.awaitStart()
	if err != nil {
		return st.release(err)
	}
	line, err := st.client().Exec(st.ctx, job.ID, 0, api.Exec{Command: []string{api.SelfProgram, Word, lifelineHelper}})
	if err != nil {
		return st.release(err)
	}
	go func() {
		_ = st.client().ReadOutput(st.ctx, line, api.ReadAttached, func(api.Output) error { return nil })
	}() // the tasks' readers tell of trouble
	plan := &stepPlan{r: r, nodes: nodes, tasks: r.tasks(), least: len(nodes), most: len(nodes), exactly: r.TasksPerNode, cpusPerTask: max(r.CPUsPerTask, 1)}
	plan.gpus = gpuRequest{perTask: r.gpus.perTask, tasksPerGPU: r.gpus.tasksPerGPU}
	r.mem, r.cpusPerGPU = memRequest{}, 0 // the job has just that much
	if err = (unplaceable{"", tooMany}); plan.place(plan.everything()) != nil {
		err = st.launch(plan, plan.place(plan.everything()), true)
	}
	status, ended := errors.AsType[exitStatus](err)
	if !ended {
		return st.release(err)
	}
	// If the line is gone, so is the job.
	_ = st.client().SendInput(st.ctx, line, api.Input{Data: []byte(strconv.Itoa(int(status))), EOF: true})
	return st.awaitEnd(status)
}

func (st *step) runAsJob(d *draft) (err error) {
	job := st.job
	if job.Warn != nil {
		job.Warn.Execs = false
	}
	plan := &stepPlan{r: st.r, tasks: 1, cpusPerTask: max(st.r.CPUsPerTask, 1)}
	tasks, err := st.tasksOf(plan, []stepPart{{tasks: 1}}, false)
	if err != nil {
		return err
	}
	t := tasks[0]
	maps.Copy(job.Env, t.env)
	job.Command, job.Wrapper = t.command, st.r.wrapper(t.options...)
	if job.ID, err = st.client().SubmitAttached(st.ctx, job, t.attach); err != nil {
		return d.refusal(err)
	}
	nodes, err := st.awaitStart()
	if err != nil {
		return st.release(err)
	}
	t.node = nodes[0].name
	err = st.relay(tasks, func(*stepTask) (api.Process, error) { return api.Process{Job: job.ID, Attempt: 1}, nil })
	if status, ended := errors.AsType[exitStatus](err); ended {
		return st.awaitEnd(status)
	}
	return st.release(err)
}

// awaitStart returns the job's nodes once it runs.
func (st *step) awaitStart() ([]jobNode, error) {
	id, errStarted := st.job.ID, errors.New("started")
	st.guard.watch(orphan{Job: id})
	err := st.waitFor(fmt.Sprintf("job %d queued and waiting for resources", id), fmt.Sprintf("job %d has been allocated resources", id), func(ctx context.Context) error {
		err := st.client().ReadOutput(ctx, api.Process{Job: id, Attempt: 1}, api.ReadFollow, func(api.Output) error { return errStarted })
		if api.CodeOf(err) == api.NotFound {
			return rejectf("Job allocation %d has been revoked", id)
		} else if errors.Is(err, errStarted) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return st.lookAtJob(id)
}

func (s *session) cancelJob(id api.JobID, sig syscall.Signal) error {
	_, err := s.client().ActOnJobs(s.ctx, api.Cancel, api.Action{Selection: api.Selection{Jobs: []api.Target{{From: id, To: id}}}, Signal: int(sig)})
	if err != nil {
		return fmt.Errorf("cannot cancel job %d, which may still run: %w", id, err)
	}
	return nil
}

// release cancels the job of a step that has come to nothing.
func (st *step) release(cause error) error {
	if err := st.cancelJob(st.job.ID, syscall.SIGKILL); err != nil {
		st.errorf("%v", err)
	} else if status, err := st.client().Wait(st.ctx, st.job.ID, api.Duration(time.Second)); err == nil && status.Reason != api.ReasonCancelled {
		st.tellEnd(status)
	}
	return cause
}

// awaitEnd returns once the job's room is free.
func (st *step) awaitEnd(step exitStatus) error {
	status, err := st.client().Wait(st.ctx, st.job.ID, 0)
	if err != nil {
		return fmt.Errorf("lost track of job %d, which may still run: %w", st.job.ID, err)
	}
	if st.tellEnd(status); step == 0 && status.State != api.Succeeded {
		return exitStatus(status.ExitStatus())
	}
	return step
}

func (st *step) tellEnd(status *api.JobStatus) {
	switch status.Reason {
	case "", api.ReasonExit, api.ReasonSignal:
	case api.ReasonCancelled:
		st.errorf("*** JOB %d CANCELLED ***", st.job.ID)
	case api.ReasonTimeout:
		st.errorf("*** JOB %d CANCELLED DUE TO TIME LIMIT ***", st.job.ID)
	default:
		st.errorf("job %d has ended (%s): %s", st.job.ID, status.Reason, status.Message)
	}
}

// The helpers that keep a job for as long as its srun wants it. They meet at a named pipe.
const (
	holdHelper     = "hold-room"
	lifelineHelper = "lifeline"
)

func openLifeline(s *session, flag int) (*os.File, error) {
	path := filepath.Join(s.getenv("MUSTER_SCRATCH"), ownFolder, "lifeline")
	if !filepath.IsAbs(path) {
		return nil, errors.New("this is only for srun to use, in a job")
	} else if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	} else if err := unix.Mkfifo(path, 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.OpenFile(path, flag, 0)
}

// holdRoom is the program of a job that srun has made. It exits with the status that comes down the lifeline.
// The node ends that line if srun stays away, as when its host has died.
func holdRoom(s *session, _ []string) error {
	const patience = 11 * time.Minute // as the node's
	unwanted := time.AfterFunc(patience, func() { os.Exit(s.finish(errors.New("srun has not come for its job"))) })
	line, err := openLifeline(s, os.O_RDONLY)
	if unwanted.Stop(); err != nil {
		return err
	}
	text, err := io.ReadAll(line)
	status, ok := wholeNumber(string(text))
	if !ok {
		return cmp.Or(err, errors.New("srun has gone"))
	}
	return exitStatus(status)
}

// lifeline passes srun's input on to [holdRoom]. It outlasts the signals that are meant for the step's tasks.
func lifeline(s *session, _ []string) error {
	line, err := openLifeline(s, os.O_WRONLY)
	if err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1))
	ends := []unix.PollFd{{Fd: int32(s.stdin.Fd()), Events: unix.POLLIN}, {Fd: int32(line.Fd())}}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Poll(ends, -1)
	}
	if err == nil && ends[1].Revents == 0 { // else the holder has gone
		_, err = io.Copy(line, s.stdin)
	}
	return err
}
