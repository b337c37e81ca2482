package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// place is where a process is, or was.
type place struct {
	process wire.Process
	job     *state.Job
	// node is nil if it has been removed.
	node *state.Node
	// running is set while the pool counts the attempt as running.
	running bool
	// lost is set if the pool has given the attempt up.
	lost bool
}

func (p place) name() string {
	if p.job.Spec.Array.IsZero() {
		return fmt.Sprintf("job %d", p.job.ID)
	} else if p.job.Spec.Service != "" {
		return fmt.Sprintf("replica %s.%d", p.job.Spec.Service, p.process.Key.Index)
	}
	return fmt.Sprintf("task %d.%d", p.job.ID, p.process.Key.Index)
}

// process reads which process a request is about. Attempt 0 stands for the latest.
func (c *call) process() (wire.Process, error) {
	index, err := c.index()
	key := wire.Key{Index: index, Attempt: c.query.number("attempt", 31)}
	return wire.Process{Key: key, Exec: c.query.text("exec")}, err
}

func (c *call) index() (int, error) {
	index, err := strconv.ParseUint(c.r.PathValue("index"), 10, 31)
	if err != nil {
		return 0, api.Invalid.Errorf("%q is not the index of a task", c.r.PathValue("index"))
	}
	return int(index), nil
}

// positionOf finds a task. A service's job has only those indexes that a replica has had.
func positionOf(j *state.Job, index int) (int, error) {
	position, known := j.Spec.Array.Position(index)
	if _, recorded := j.Task(position); !known || !recorded && j.Spec.Service != "" {
		return 0, api.NotFound.Errorf("job %d has no task %d", j.ID, index)
	}
	return position, nil
}

// locate finds an attempt. With wait, it waits for one that may yet start.
func (c *call) locate(p wire.Process, wait bool) (place, error) {
	view, j, err := c.jobWithNewsOf(p.Key.Index)
	if err != nil {
		return place{}, err
	}
	position, err := positionOf(j, p.Key.Index)
	if err != nil {
		return place{}, err
	}
	decided := func(j *state.Job) bool {
		t, _ := j.Task(position)
		return t.Attempt >= max(p.Key.Attempt, 1) || j.TaskState(position).Ended()
	}
	if wait && !decided(j) {
		if c.leader.Store.Await(c.ctx, j.ID, decided) != nil {
			return place{}, leader.ErrOver
		}
		return c.locate(p, false)
	}
	t, recorded := j.Task(position)
	p.Key.Job, p.Key.Attempt = uint64(j.ID), cmp.Or(p.Key.Attempt, t.Attempt)
	at := place{process: p, job: j}
	switch {
	case recorded && t.Attempt == 0: // a replica has a record before it starts
		return at, api.NotFound.Errorf("%s has not started; it is %s", at.name(), t.State)
	case recorded && t.Attempt == p.Key.Attempt && t.Node != "":
		at.node, at.running, at.lost = view.Node(t.Node), t.State == api.Running, t.Outcome.Reason == api.ReasonLost
		return at, nil
	case recorded && t.Attempt < p.Key.Attempt:
		return at, api.NotFound.Errorf("%s has had no attempt %d", at.name(), p.Key.Attempt)
	case !recorded && !j.Succeeded.Has(position):
		return at, api.NotFound.Errorf("%s has not started; it is %s", at.name(), j.TaskState(position))
	}
	// The state has forgotten where this attempt ran; the nodes have not.
	records, silent := c.gather(view, j, p.Key.Index, p.Key.Index)
	for _, r := range slices.Backward(records[p.Key.Index]) {
		if r.Key.Attempt == p.Key.Attempt || p.Key.Attempt == 0 && leader.Outcome(r.Attempt, j.Spec).Reason == "" {
			at.process.Key.Attempt, at.node = r.Key.Attempt, view.Node(r.node)
			return at, nil
		}
	}
	if at.node, at.lost = silent, recorded; silent != nil && !recorded {
		return at, at.away()
	} else if !recorded {
		return at, api.NotFound.Errorf("no node has a record of that attempt of %s", at.name())
	}
	return at, nil
}

// away is the error for a node that does not answer. A client tries again only while the node may be merely restarting.
func (p place) away() error {
	switch {
	case p.node == nil:
		return api.NotFound.Errorf("no node of the pool has a record of that attempt of %s", p.name())
	case p.node.Unreachable != 0 && !p.running:
		return api.Conflict.Errorf("the output of %s is on node %s, which is unreachable", p.name(), p.node.Name)
	}
	return api.Unavailable.Errorf("node %s, which has %s, does not answer", p.node.Name, p.name())
}

// errUnknown means that a node has no record of an attempt that has ended.
var errUnknown = errors.New("unknown attempt")

// reach makes a call to the node of a process, and hands on its replies. A
// call can overtake the order that starts the process, so it is tried again until the node knows of it.
func (c *call) reach(at place, call wire.Call, each func(wire.Reply) (more bool)) error {
	const longestPause = 100 * time.Millisecond
	for pause := 200 * time.Microsecond; at.node != nil; pause = min(2*pause, longestPause) {
		var fault *wire.Fault
		err := c.leader.Call(c.ctx, at.node.ID, call, func(r wire.Reply) bool {
			fault = r.Fault
			return fault == nil && each(r)
		})
		switch {
		case err != nil:
			return at.away()
		case fault == nil:
			return nil
		case fault.Kind == wire.Over:
			return api.NotFound.Errorf("%s has ended", at.name())
		case fault.Kind == wire.Refused:
			return api.Conflict.Errorf("%s: %s", at.name(), fault.Message)
		case fault.Kind != wire.Unknown:
			return api.Internal.Errorf("node %s: %s", at.node.Name, fault.Message)
		case !at.running || at.process.Exec != "" && call.Exec == nil:
			return errUnknown
		}
		select {
		case <-c.ctx.Done():
			return leader.ErrOver
		case <-time.After(pause):
		}
		if at, err = c.locate(at.process, false); err != nil {
			return err
		}
	}
	return errUnknown
}

// tell is reach for a call that is only acknowledged.
func (c *call) tell(at place, call wire.Call) error {
	err := c.reach(at, call, func(wire.Reply) bool { return false })
	if errors.Is(err, errUnknown) {
		return api.NotFound.Errorf("%s has ended", at.name())
	}
	return err
}

func sendInput(c *call) error {
	p, errProcess := c.process()
	in, err := readBody[api.Input](c)
	if err = cmp.Or(errProcess, err, c.query.finish()); err != nil {
		return err
	}
	if in.Offset < 0 || in.Signal < 0 || in.Signal > limit.Signal {
		return api.Invalid.Errorf("the offset must not be negative, and a signal must be from 1 to %d", limit.Signal)
	}
	at, err := c.locate(p, true)
	if err != nil {
		return err
	}
	if !at.running {
		return api.NotFound.Errorf("%s has ended", at.name())
	}
	input := &wire.InputCall{Process: at.process, Offset: in.Offset, Data: in.Data, EOF: in.EOF, Resize: (*wire.Terminal)(in.Resize), Signal: in.Signal}
	if err := c.tell(at, wire.Call{Input: input}); err != nil {
		return err
	}
	return reply(c, done{})
}

func execInTask(c *call) error {
	p, errProcess := c.process()
	exec, err := readBody[api.Exec](c)
	if err = cmp.Or(errProcess, err, c.query.finish()); err != nil {
		return err
	}
	if err := exec.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	// Named after the request, so that the node starts it once however often it is asked.
	p.Exec = cmp.Or(exec.Name, c.requestKey().String(), rand.Text())
	at, err := c.locate(p, false)
	if err != nil {
		return err
	}
	if !at.running {
		return api.Conflict.Errorf("%s is not running", at.name())
	}
	// Only the program, since all may read events and arguments may be secret.
	if err := c.noteFirst("exec", "job", leader.TaskName(at.job, p.Key.Index), "program: "+exec.Command[0]); err != nil {
		return err
	}
	attach := wire.Attach{Terminal: (*wire.Terminal)(exec.Terminal), EOF: exec.EOF}
	var env []string
	for name, value := range exec.Env {
		env = append(env, name+"="+value)
	}
	if err := c.tell(at, wire.Call{Exec: &wire.ExecCall{Process: at.process, Command: exec.Command, Attach: attach, Env: env}}); err != nil {
		return err
	}
	return reply(c, at.public())
}

func (p place) public() *api.Process {
	return &api.Process{Job: p.job.ID, Index: p.process.Key.Index, Attempt: p.process.Key.Attempt, Exec: p.process.Exec}
}
