package leader

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// Bounds on what a node, which may be a mere worker, can put in the state.
const (
	// MaxCPUs is above the number of every CPU.
	MaxCPUs = 1 << 16
	// MaxGPUs is above the number of every GPU.
	MaxGPUs    = 1 << 10
	maxMessage = 1000
	maxWord    = 100
	maxWords   = 16
)

func clip(s string, most int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s[:min(len(s), most)], "\x00", ""), "?")
}

// addressOf is the host of an advertised address, or "" if that is unfit for a line of a hostfile.
func addressOf(advertised string) string {
	host, _, _ := net.SplitHostPort(advertised)
	if strings.HasPrefix(host, "-") || strings.Trim(strings.ToLower(host), "abcdefghijklmnopqrstuvwxyz0123456789.-_:%") != "" {
		return ""
	}
	return host
}

func hostOf(peer consensus.Member, hello wire.Hello) (state.Host, error) {
	name, h := peer.Name, hello.Host
	host := state.Host{Name: name, Release: clip(h.Release, maxWord), BootID: clip(hello.BootID, maxWord), Mem: api.Size(h.Mem), Labels: h.Labels}
	host.Address, host.GPUs = addressOf(peer.Addr), make([]fit.GPU, len(h.GPUs))
	if host.SubmitOnly = h.SubmitOnly; h.SubmitOnly {
		h.CPUs, host.Mem, host.GPUs = nil, 0, nil
	} else if len(h.CPUs) == 0 || h.Mem <= 0 {
		return host, errors.New("it offers no CPU or no memory")
	} else if len(h.GPUs) > MaxGPUs {
		return host, fmt.Errorf("it offers %d GPUs; the limit is %d", len(h.GPUs), MaxGPUs)
	}
	for i, c := range h.CPUs {
		if c.ID < 0 || c.ID >= MaxCPUs || i > 0 && c.ID <= h.CPUs[i-1].ID {
			return host, fmt.Errorf("its CPU %d is out of order, or not below %d", c.ID, MaxCPUs)
		}
		host.CPUs = append(host.CPUs, state.CPU{ID: c.ID, Core: c.Core, Cache: c.Cache, NUMA: c.NUMA})
	}
	for _, feature := range h.Unenforced[:min(len(h.Unenforced), maxWords)] {
		host.Unenforced = append(host.Unenforced, clip(feature, maxWord))
	}
	if u := h.OnlyUser; u != nil {
		host.OnlyUser = &state.User{Name: clip(u.Name, maxWord), UID: u.UID}
	}
	return host, (&api.Node{Name: name, Labels: h.Labels}).Validate()
}

// record puts a node's report in the round.
func (l *Leader) record(s *session, report wire.Report) {
	if u := report.Used; u != nil {
		l.scheduler.Measure(s.node, state.Resources{CPUs: api.CPUs(u.MilliCPUs), Mem: api.Size(u.Mem)})
	}
	if report.AskLease != 0 {
		s.request = leaseRequest{report.AskLease, time.Now()}
		l.grant(s)
	}
	for _, key := range report.Started {
		l.began(s, key)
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
		l.applyChecked(&state.End{
			Job: j.ID, Position: t.Position, Attempt: t.Attempt, Node: s.node,
			Outcome: Outcome(a, j.Spec), Stopped: a.Stopped, At: state.Time(a.Ended), Used: l.measured(t, a.Usage),
		})
	}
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
		PeakMem: min(max(api.Size(usage.PeakMem), 0), n.Mem),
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
		l.log.Error("the state refuses a node's report", "error", err)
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
	o := state.Outcome{ExitCode: &a.ExitCode}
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
		if a.Room.Limited {
			o.Message = "killed for going past its memory limit of " + api.Size(a.Room.Mem).Rounded()
		}
	case wire.TimedOut:
		o.Reason, o.Message = api.ReasonTimeout, "stopped at its time limit"
		if spec.Time > 0 {
			o.Message += " of " + api.Duration(spec.Time).String()
		}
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
