package keeper

import (
	"fmt"
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/keeper/stage"
	"github.com/muster/muster/internal/wire"
)

// protocolVersion must be the same in the agent and in the keeper, which may be of an earlier release.
const protocolVersion = 1

// Spec describes a process to start.
type Spec struct {
	// Name is unique on the node, and fit to name a file.
	Name string `cbor:"1,keyasint"`
	// Label is the agent's own account of the process, which the keeper only stores.
	Label []byte     `cbor:"2,keyasint,omitempty"`
	Plan  stage.Plan `cbor:"3,keyasint"`
	// Group passes to the keeper, which removes it at the end.
	Group cgroup.Group `cbor:"4,keyasint"`
	// MemoryLimited says that Group has a limit that the process may run into.
	MemoryLimited bool `cbor:"5,keyasint,omitempty"`
	// Output is the base of the files that keep the last OutputLimit bytes.
	Output      string  `cbor:"8,keyasint"`
	OutputLimit int64   `cbor:"9,keyasint,omitempty"`
	Attach      *Attach `cbor:"10,keyasint,omitempty"`
	Want        Want    `cbor:"11,keyasint"`
	Files       []File  `cbor:"12,keyasint,omitempty"`
	Lane        *Lane   `cbor:"13,keyasint,omitempty"`
}

// A Lane is processes that follow a first one, each when the one before has succeeded, in its cgroup and with its [Spec]
// but for what their turns say. It is closed, and the turns that are left are dropped, when its time is up, when a process
// fails or leaves something behind, when any is steered, and when the agent goes. Only then does the agent hear of any of them.
type Lane struct {
	Turns []Turn        `cbor:"1,keyasint"`
	For   time.Duration `cbor:"2,keyasint"`
	// Scratch is the first process's folder. If that is left empty it is renamed for the next.
	Scratch string `cbor:"3,keyasint"`
	// Leftover is the most memory that may still be charged to the cgroup when it is passed on.
	Leftover int64 `cbor:"4,keyasint"`
}

// A Turn is what sets a process of a lane apart.
type Turn struct {
	Name    string `cbor:"1,keyasint"`
	Label   []byte `cbor:"2,keyasint,omitempty"`
	Scratch string `cbor:"3,keyasint"`
	Output  string `cbor:"4,keyasint"`
	// Redirect is its [stage.Plan.Output].
	Redirect string `cbor:"5,keyasint,omitempty"`
	// Env overrides the first process's variables.
	Env []string `cbor:"6,keyasint,omitempty"`
	// Files has a path for each of [Spec.Files], which replaces the first process's among the arguments too.
	Files []string `cbor:"7,keyasint,omitempty"`
}

// A File is written before the start, for the process's user alone, and removed at the end.
type File struct {
	Path    string `cbor:"1,keyasint"`
	Content string `cbor:"2,keyasint,omitempty"`
}

// Attach gives a process input, and makes it wait for the reader of its output.
type Attach struct {
	Terminal *Terminal `cbor:"1,keyasint,omitempty"`
	// EOF ends the input at the start.
	EOF bool `cbor:"2,keyasint,omitempty"`
}

// Terminal is the size of a pseudo-terminal.
type Terminal struct {
	Rows uint16 `cbor:"1,keyasint"`
	Cols uint16 `cbor:"2,keyasint"`
}

// Want is what may change about a process while it runs.
type Want struct {
	// TimeLimit leaves out the time spent paused; 0 is none.
	TimeLimit time.Duration `cbor:"1,keyasint,omitempty"`
	Grace     time.Duration `cbor:"2,keyasint,omitempty"`
	Paused    bool          `cbor:"3,keyasint,omitempty"`
	// Stop is a signal for all processes, sent once for each value. SIGKILL follows after Grace.
	Stop int `cbor:"4,keyasint,omitempty"`
	// Fenced lets it start and run only while the keeper's lease lasts.
	Fenced bool `cbor:"5,keyasint,omitempty"`
	// Lose has it killed at once, to end as [Lost] with this message.
	Lose string `cbor:"6,keyasint,omitempty"`
	Warn Warn   `cbor:"7,keyasint,omitzero"`
	// StopReason is only handed back in the [End].
	StopReason string `cbor:"8,keyasint,omitempty"`
}

// Warn is a signal that is sent once, Before the time limit. Execs is as in [Signal].
type Warn struct {
	Signal int           `cbor:"1,keyasint"`
	Before time.Duration `cbor:"2,keyasint"`
	Execs  bool          `cbor:"3,keyasint,omitempty"`
}

// Status is what the keeper knows of a process. Times are Unix nanoseconds.
type Status struct {
	Name  string       `cbor:"1,keyasint"`
	Label []byte       `cbor:"2,keyasint,omitempty"`
	Group cgroup.Group `cbor:"3,keyasint,omitzero"`
	// PID and Started are 0 until the process exists.
	PID     int   `cbor:"4,keyasint,omitempty"`
	Started int64 `cbor:"5,keyasint,omitempty"`
	// End is set once neither it nor any descendant is left.
	End *End `cbor:"6,keyasint,omitempty"`
	// Stuck says, until then, which processes have outlived SIGKILL.
	Stuck string `cbor:"7,keyasint,omitempty"`
	// Before is what Group had counted of those ahead of it in a lane.
	Before Usage `cbor:"8,keyasint,omitzero"`
}

// End is how a process ended.
type End struct {
	Time    int64  `cbor:"1,keyasint"`
	Cause   Cause  `cbor:"2,keyasint,omitempty"`
	Code    int    `cbor:"3,keyasint,omitempty"`
	Message string `cbor:"4,keyasint,omitempty"`
	// Usage is nil if nothing could be counted.
	Usage *Usage `cbor:"5,keyasint,omitempty"`
	// Stopped is set if [Want.Stop] was.
	Stopped bool `cbor:"6,keyasint,omitempty"`
	// Written is the offset at which its output ends, whether or not all of that could be kept.
	Written    int64        `cbor:"7,keyasint,omitempty"`
	StopReason string       `cbor:"8,keyasint,omitempty"`
	Lane       wire.LaneEnd `cbor:"9,keyasint,omitempty"`
}

// Cause is what ended a process.
type Cause uint8

// The causes.
const (
	Exited Cause = iota
	Signalled
	OutOfMemory
	TimedOut
	Lost
	StartFailed
	Evicted
)

// Usage is what had been counted at the end. What no cgroup counts is that of the first process, and of those that it waited for.
type Usage struct {
	CPU time.Duration `cbor:"1,keyasint,omitempty"`
	// PeakMemory is the cgroup's peak, less the page cache that it had at the end. A process of a
	// lane that has stayed below the peak of those ahead of it has that of its largest resident set, if that is less.
	PeakMemory int64              `cbor:"2,keyasint,omitempty"`
	Read       int64              `cbor:"3,keyasint,omitempty"`
	Written    int64              `cbor:"4,keyasint,omitempty"`
	Pressure   *cgroupfs.Pressure `cbor:"5,keyasint,omitempty"`
}

// An Eviction stops a process with SIGTERM and its grace. Unless that was stopping already, it ends as [Evicted].
type Eviction struct {
	Name    string `cbor:"1,keyasint"`
	Message string `cbor:"2,keyasint"`
	// Kill leaves it no more grace.
	Kill bool `cbor:"3,keyasint,omitempty"`
}

// Input feeds an attached process. Bytes before what it has already taken are skipped.
type Input struct {
	Name   string    `cbor:"1,keyasint"`
	Offset int64     `cbor:"2,keyasint,omitempty"`
	Data   []byte    `cbor:"3,keyasint,omitempty"`
	EOF    bool      `cbor:"4,keyasint,omitempty"`
	Resize *Terminal `cbor:"5,keyasint,omitempty"`
	Signal int       `cbor:"6,keyasint,omitempty"`
}

// Exec starts the process Name beside Parent, unless it exists already.
type Exec struct {
	Name   string   `cbor:"1,keyasint"`
	Parent string   `cbor:"2,keyasint"`
	Args   []string `cbor:"3,keyasint"`
	Attach Attach   `cbor:"4,keyasint"`
	// Env overrides the parent's variables.
	Env []string `cbor:"5,keyasint,omitempty"`
}

// Signal signals processes, and with All their descendants too. Those that have ended are passed over.
type Signal struct {
	Names  []string `cbor:"1,keyasint"`
	Signal int      `cbor:"2,keyasint"`
	All    bool     `cbor:"3,keyasint,omitempty"`
	// Execs signals the process groups of their execs instead.
	Execs bool `cbor:"4,keyasint,omitempty"`
}

// Follow asks to be told when a process's output grows.
type Follow struct {
	Name   string `cbor:"1,keyasint"`
	Offset int64  `cbor:"2,keyasint,omitempty"`
	// Attached marks the reader for whom an attached process waits.
	Attached bool `cbor:"3,keyasint,omitempty"`
}

// Progress is how far a followed process has come.
type Progress struct {
	Status Status `cbor:"1,keyasint"`
	// Written is the offset at which its output ends so far.
	Written int64 `cbor:"2,keyasint,omitempty"`
}

// A Refusal is the keeper's reason for not doing what it was asked.
type Refusal struct {
	Kind    RefusalKind `cbor:"1,keyasint"`
	Message string      `cbor:"2,keyasint"`
}

// RefusalKind sorts refusals.
type RefusalKind uint8

// The kinds of refusal.
const (
	Failed  RefusalKind = iota // something broke
	Unknown                    // there is no such process
	Over                       // it has ended, or closed its input
	Unfit                      // it is paused, or not attached
)

func (r *Refusal) Error() string { return r.Message }

func refuse(kind RefusalKind, format string, args ...any) *Refusal {
	return &Refusal{kind, fmt.Sprintf(format, args...)}
}

// A request opens every connection, and is answered by a reply. After Agent,
// commands and events flow. After Follow, each offset that the client sends is
// answered by a reply, once the output is past it or the process has ended.
type request struct {
	Version int     `cbor:"1,keyasint"`
	Agent   bool    `cbor:"2,keyasint,omitempty"`
	Follow  *Follow `cbor:"3,keyasint,omitempty"`
	Input   *Input  `cbor:"4,keyasint,omitempty"`
	Exec    *Exec   `cbor:"5,keyasint,omitempty"`
	Signal  *Signal `cbor:"6,keyasint,omitempty"`
	// Upgrade is how an [upgradeRequest] reads.
	Upgrade bool `cbor:"7,keyasint,omitempty"`
}

type reply struct {
	Refusal  *Refusal `cbor:"1,keyasint,omitempty"`
	PID      int      `cbor:"2,keyasint,omitempty"`
	Known    []Status `cbor:"3,keyasint,omitempty"`
	Progress Progress `cbor:"4,keyasint,omitzero"`
}

// A command has one field set.
type command struct {
	Start  *Spec         `cbor:"1,keyasint,omitempty"`
	Steer  *steer        `cbor:"2,keyasint,omitempty"`
	Forget []string      `cbor:"3,keyasint,omitempty"`
	Root   *cgroup.Group `cbor:"4,keyasint,omitempty"`
	Leave  bool          `cbor:"5,keyasint,omitempty"`
	// Lease is the instant of [SinceBoot] at which fenced processes are killed.
	Lease   *time.Duration `cbor:"6,keyasint,omitempty"`
	Relabel *relabel       `cbor:"7,keyasint,omitempty"`
	Evict   *Eviction      `cbor:"8,keyasint,omitempty"`
	// CloseLane names any of its processes.
	CloseLane string `cbor:"9,keyasint,omitempty"`
}

type relabel struct {
	Name  string `cbor:"1,keyasint"`
	Label []byte `cbor:"2,keyasint"`
}

type steer struct {
	Name string `cbor:"1,keyasint"`
	Want Want   `cbor:"2,keyasint"`
}

// An event is of one process, or of all that have had their turns in a lane.
type event struct {
	Statuses []Status `cbor:"1,keyasint"`
}
