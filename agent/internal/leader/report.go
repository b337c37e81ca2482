package leader

import (
	"fmt"
	"reflect"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// Bounds on the text that a node, which may be a mere worker, can put in the state.
const (
	maxMessage = 1000
	maxWord    = 100
	maxWords   = 16
)

func clip(s string, most int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s[:min(len(s), most)], "\x00", ""), "?")
}

// record puts a node's report in the round.
func (l *Leader) record(s *session, report wire.Report) {
	// Those of a hello count once the node is registered, and those of a stream that has been replaced are stale.
	if n := l.head.Node(s.node); n != nil && l.sessions[s.node] == s {
		l.recordUse(n, report.Used)
		l.recordGPUs(n, report.GPUs)
	}
	if report.AskLease != 0 {
		s.request = leaseRequest{report.AskLease, time.Now()}
		l.grant(s)
	}
	for _, w := range report.Wants {
		l.recordWant(s, w)
	}
	for _, stuck := range report.Stuck {
		message := clip(stuck.Message, maxMessage)
		if j, t, current := l.attempt(s, stuck.Key); current && t.Stuck == "" && message != "" {
			l.log.Warn("a task has outlived SIGKILL, and keeps its room", "job", j.ID, "index", stuck.Key.Index, "node", s.link.Peer().Name, "why", message)
			l.applyChecked(&state.MarkStuck{Job: j.ID, Position: t.Position, Attempt: t.Attempt, Node: s.node, Message: message})
		}
	}
	for _, a := range report.Ended {
		s.dropUnknown(a.Key)
		// Every end is acknowledged. One of an attempt that has been replaced, or that is another node's, changes nothing.
		owed := l.owe(s)
		owed.acknowledge = append(owed.acknowledge, a.Key)
		j, t, current := l.attempt(s, a.Key)
		if !current {
			continue
		}
		if a.Started != 0 && a.Cause != wire.StartFailed {
			l.began(s, a.Key)
		}
		l.paces.note(j, t, a)
		l.applyChecked(&state.End{
			Job: j.ID, Position: t.Position, Attempt: t.Attempt, Node: s.node,
			Outcome: Outcome(a, j.Spec), Stopped: a.Stopped, At: state.Time(a.Ended), Used: l.measured(t, a.Usage), Lane: laneEnds[a.Lane],
		})
	}
	// The ends before it are what makes the last of a lane known.
	for _, key := range report.Started {
		l.began(s, key)
		l.closeLane(s, key)
	}
}

func (l *Leader) recordUse(n *state.Node, used *wire.Used) {
	if used != nil {
		l.scheduler.Measure(n.ID, useOf(n, *used))
	}
}

// useOf holds what a node says that its tasks use to what it has.
func useOf(n *state.Node, used wire.Used) state.Resources {
	has := n.Installed()
	return state.Resources{CPUs: within(api.CPUs(used.MilliCPUs), 0, has.CPUs), Mem: within(api.Size(used.Mem), 0, has.Mem)}
}

// recordGPUs takes a change of health. Only a hello can change the number of GPUs.
func (l *Leader) recordGPUs(n *state.Node, reported []wire.GPU) {
	if len(reported) == 0 || len(reported) != len(n.GPUs) {
		return
	}
	host := n.Host
	if host.GPUs = gpusOf(reported, &host); reflect.DeepEqual(host.GPUs, n.GPUs) {
		return
	}
	for i, gpu := range host.GPUs {
		if was := n.GPUs[i].Fault; gpu.Fault == "" && was != "" {
			l.log.Info("a GPU is well again", "node", n.Name, "gpu", i)
		} else if gpu.Fault != was {
			l.log.Warn("a GPU is taken out", "node", n.Name, "gpu", i, "why", gpu.Fault)
		}
	}
	l.applyChecked(&state.RegisterNode{ID: n.ID, Host: host})
}

// measured holds what a node says of an attempt to what the node could have given it.
func (l *Leader) measured(t state.Task, usage *wire.Usage) *state.Measurement {
	if usage == nil {
		return nil
	}
	n := l.head.Node(t.Node)
	most := min(float64(l.round.Now-t.Started)*float64(len(n.CPUs)), 1<<62)
	return &state.Measurement{
		CPUTime: time.Duration(min(max(usage.CPUTime, 0), int64(most))),
		PeakMem: within(api.Size(usage.PeakMem), 0, n.Mem), MeanMem: within(api.Size(usage.MeanMem), 0, n.Mem),
		PeakCPUs: within(api.CPUs(usage.PeakCPUs), 0, n.Installed().CPUs), PeakDemand: within(api.CPUs(usage.PeakDemand), 0, MaxCPUs*api.CPU),
	}
}

// began logs a start only if it is the first of its job, or a replica's.
func (l *Leader) began(s *session, key wire.Key) {
	j, t, current := l.attempt(s, key)
	if current && j.Spec.Gang != nil {
		l.owe(s).started[key] = true
	}
	if current && j.Spec.Service != "" && t.Up == 0 {
		l.applyChecked(&state.ReplicaUp{Job: j.ID, Index: t.Position, Attempt: t.Attempt, Node: s.node})
	}
	if current && !j.Began {
		l.applyChecked(&state.Began{Job: j.ID})
	}
}

func (l *Leader) applyChecked(c state.Command) {
	if err := l.apply(c); err != nil {
		l.log.Error("the state refuses a command that the leader has checked", "error", err)
	}
}

// attempt finds the task of which key is the attempt that runs on the session's node.
func (l *Leader) attempt(s *session, key wire.Key) (j *state.Job, t state.Task, current bool) {
	if j = l.head.Job(api.JobID(key.Job)); j == nil {
		return nil, t, false
	}
	position, known := j.Spec.Array.Position(key.Index)
	t, _ = j.Task(position)
	return j, t, known && t.State == api.Running && t.Attempt == key.Attempt && t.Node == s.node
}

// Outcome puts the end of an attempt in the words that users see.
func Outcome(a wire.Attempt, spec *state.Spec) state.Outcome {
	o := state.Outcome{ExitCode: new(a.ExitCode)} // a pointer into a would keep all of it
	switch a.Cause {
	case wire.Exited:
		if a.Stopped && a.Started == 0 {
			o.Reason, o.Message, o.ExitCode = api.ReasonStartFailed, "it was stopped before it started", new(api.ExitNeverRan)
		} else if a.ExitCode != 0 {
			o.Reason, o.Message = api.ReasonExit, fmt.Sprintf("exit code %d", a.ExitCode)
		}
	case wire.Signalled:
		o.Reason, o.Message = api.ReasonSignal, strings.TrimSpace(fmt.Sprintf("killed by signal %d %s", a.ExitCode-128, unix.SignalName(syscall.Signal(a.ExitCode-128))))
	case wire.OutOfMemory:
		o.Reason, o.Message = api.ReasonOOM, "killed because its node ran out of memory; a task that names no mem goes first"
		if a.Room.Limit > 0 {
			o.Message = "killed for going past its memory limit of " + api.Size(a.Room.Limit).Rounded()
		}
	case wire.TimedOut:
		o.Reason, o.Message = api.ReasonTimeout, "stopped at its time limit"
		if spec.Time > 0 {
			o.Message += " of " + api.Duration(spec.Time).String()
		}
	case wire.Evicted:
		o.Reason, o.Message = api.ReasonEvicted, "its node ran short of memory"
	case wire.StartFailed:
		o.Reason = api.ReasonStartFailed
	default:
		o.Reason, o.ExitCode = api.ReasonLost, nil
	}
	if o.Reason != "" && a.Message != "" {
		o.Message = clip(a.Message, maxMessage)
	}
	return o
}
