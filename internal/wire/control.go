package wire

import "github.com/muster/muster/internal/resize"

// The first stream that a node opens on its link is the control stream. The
// node sends one Hello and then Reports; the leader sends Orders. Times are
// Unix nanoseconds, durations nanoseconds, and sizes bytes.

// Key names one attempt of one task.
type Key struct {
	Job     uint64 `cbor:"1,keyasint"`
	Index   int    `cbor:"2,keyasint"`
	Attempt int    `cbor:"3,keyasint"`
}

// Stamp says which leader gave an order. A node refuses one of another pool,
// or older than the newest that it has seen.
type Stamp struct {
	Pool  string `cbor:"1,keyasint"`
	Epoch uint64 `cbor:"2,keyasint"`
	Term  uint64 `cbor:"3,keyasint"`
}

// Hello opens the control stream.
type Hello struct {
	Version int  `cbor:"1,keyasint"`
	Host    Host `cbor:"2,keyasint"`
	// BootID changes when the host restarts. The leader then gives up as lost
	// every attempt that it had placed there and that Report does not end.
	BootID string `cbor:"3,keyasint"`
	// Report holds every running attempt as started, every stuck one, every end
	// that has not been acknowledged, and a request for a lease.
	Report Report `cbor:"4,keyasint"`
	// Jobs lists the jobs whose records or output the node keeps.
	Jobs []uint64 `cbor:"5,keyasint,omitempty"`
}

// User is whom a task runs as. A uid without an account has its number as its name.
type User struct {
	Name string `cbor:"1,keyasint"`
	UID  uint32 `cbor:"2,keyasint"`
	// Groups starts with the primary group. If it is empty, the node looks the groups up.
	Groups []uint32 `cbor:"3,keyasint,omitempty"`
}

// Report tells the leader what has happened on a node.
type Report struct {
	Started []Key     `cbor:"1,keyasint,omitempty"`
	Ended   []Attempt `cbor:"2,keyasint,omitempty"`
	// Stuck lists attempts whose processes have outlived SIGKILL. Each is reported once on a stream.
	Stuck []Stuck `cbor:"3,keyasint,omitempty"`
	// AskLease, unless it is 0, asks for a [Lease]. It is the node's CLOCK_BOOTTIME before it sent the report.
	AskLease int64 `cbor:"4,keyasint,omitempty"`
	// Used is set in a Hello, and when it has changed, by a node that can measure.
	Used *Used `cbor:"5,keyasint,omitempty"`
	// GPUs replaces [Host.GPUs] when the health of one has changed.
	GPUs []GPU `cbor:"6,keyasint,omitempty"`
	// Wants has one for each attempt whose interval has come round, if that differs from its room or from what was last sent on this stream.
	Wants []Want `cbor:"7,keyasint,omitempty"`
}

// Stuck says why an attempt that has been killed has not ended.
type Stuck struct {
	Key     Key    `cbor:"1,keyasint"`
	Message string `cbor:"2,keyasint"`
}

// Lease lets a node's fenced attempts run until Asked + For on its own clock. It
// counts from the request, so a delay on the way can only shorten it.
type Lease struct {
	Asked int64 `cbor:"1,keyasint"`
	For   int64 `cbor:"2,keyasint"`
}

// Cause is what ended an attempt, where that was not simply its program's exit.
type Cause uint8

// The causes. An attempt that the leader stopped has none: the leader knows why it did.
const (
	Exited      Cause = iota // ExitCode says how
	Signalled                // ExitCode is 128 plus the signal
	OutOfMemory              // the kernel killed at least one of its processes
	TimedOut
	Lost        // its keeper or host died, or its lease ran out; ExitCode means nothing
	StartFailed // Message says why; ExitCode is 127 (not found), 126 (cannot be run) or 125 (anything else)
	Evicted     // its node ran short of memory, and it was furthest above its booking; Message has the figures
)

// Attempt is a node's record of one attempt.
type Attempt struct {
	Key     Key   `cbor:"1,keyasint"`
	PID     int   `cbor:"2,keyasint,omitempty"`
	Started int64 `cbor:"3,keyasint,omitempty"`
	// Ended is 0 while any of its processes is left.
	Ended    int64 `cbor:"4,keyasint,omitempty"`
	Cause    Cause `cbor:"5,keyasint,omitempty"`
	ExitCode int   `cbor:"6,keyasint,omitempty"`
	// Message says more than the cause does, as it must for Lost and StartFailed.
	Message string `cbor:"7,keyasint,omitempty"`
	// Room is what the attempt was given.
	Room Room `cbor:"8,keyasint"`
	// Usage is nil if nothing was measured, as of one that never started.
	Usage *Usage `cbor:"9,keyasint,omitempty"`
	// Stopped is set if the leader had told it to stop.
	Stopped bool `cbor:"10,keyasint,omitempty"`
	// StopReason repeats that of its [Assignment].
	StopReason string `cbor:"12,keyasint,omitempty"`
	// Pulling says, until the start, what the node does to get the image, as in "looks up image debian".
	Pulling string `cbor:"11,keyasint,omitempty"`
	// Lane says what has become of the attempt's [Assignment.Lane]. Neither it nor Brief is kept in a history.
	Lane LaneEnd `cbor:"13,keyasint,omitempty"`
	// Brief says that it has succeeded, and was so short that its like would gain by a lane.
	Brief bool `cbor:"14,keyasint,omitempty"`
}

// LaneEnd is what has become of the tasks that were to follow an attempt in its room.
type LaneEnd uint8

// The ends of a lane.
const (
	LaneBack    LaneEnd = iota // none of them has been started, or will be
	LanePassed                 // the first has taken the room, and the rest follow that one
	LaneUnknown                // a record is missing, so any may have run
)

// Usage is what an attempt has been measured to use. CPUs are in thousandths, and memory leaves out what the kernel can reclaim.
type Usage struct {
	CPUTime int64 `cbor:"1,keyasint,omitempty"`
	Mem     int64 `cbor:"2,keyasint,omitempty"`
	PeakMem int64 `cbor:"3,keyasint,omitempty"`
	MeanMem int64 `cbor:"4,keyasint,omitempty"`
	// CPUs and Demand are of the latest sample. Demand is time on a CPU and time waiting for one.
	CPUs       int64 `cbor:"5,keyasint,omitempty"`
	Demand     int64 `cbor:"6,keyasint,omitempty"`
	PeakCPUs   int64 `cbor:"7,keyasint,omitempty"`
	PeakDemand int64 `cbor:"8,keyasint,omitempty"`
	// Source is ebpf or procfs.
	Source   string    `cbor:"9,keyasint,omitempty"`
	Read     int64     `cbor:"10,keyasint,omitempty"`
	Written  int64     `cbor:"11,keyasint,omitempty"`
	Pressure *Pressure `cbor:"12,keyasint,omitempty"`
}

// Pressure is the kernel's "some avg10" of each, in hundredths of a percent.
type Pressure struct {
	CPU int `cbor:"1,keyasint,omitempty"`
	Mem int `cbor:"2,keyasint,omitempty"`
	IO  int `cbor:"3,keyasint,omitempty"`
}

// Want is the booking that an attempt should have, by [Assignment.Resize].
type Want struct {
	Key       Key   `cbor:"1,keyasint"`
	MilliCPUs int64 `cbor:"2,keyasint"`
	Mem       int64 `cbor:"3,keyasint"`
}

// Room is an attempt's share of a node.
type Room struct {
	MilliCPUs int64 `cbor:"1,keyasint"`
	// CPUs are the attempt's own. If there are none it has a quota on the CPUs that nobody owns.
	CPUs []int `cbor:"2,keyasint,omitempty"`
	Mem  int64 `cbor:"3,keyasint,omitempty"`
	// Limited says that its job names its memory. If not, the attempt goes first when memory runs short.
	Limited bool `cbor:"4,keyasint,omitempty"`
	// GPUs are the attempt's own. In a record they are a node's word, like CPUs: check them before showing them.
	GPUs []int `cbor:"5,keyasint,omitempty"`
	// GPUShare is the thousandths that it has of its one GPU, if it has a fraction.
	GPUShare int64 `cbor:"6,keyasint,omitempty"`
	// Mems are the NUMA nodes to which its memory is bound. If there are none, any will do.
	Mems []int `cbor:"7,keyasint,omitempty"`
	// Class is latency or scavenger, or else empty. A scavenger's CPUs and memory are what it asked for, and are not booked.
	Class   string `cbor:"8,keyasint,omitempty"`
	Scratch int64  `cbor:"9,keyasint,omitempty"`
	// Limit is its hard limit of memory, or 0 for none. It never falls, while MilliCPUs, CPUs, Mem and Mems may change in any way.
	Limit int64 `cbor:"10,keyasint,omitempty"`
	// Fitted says that its queue has fitted its quota to its samples. The quota is then counted by the second, as they are:
	// over less, it would make bursts wait, which counts as demand, and the booking would swing.
	Fitted bool `cbor:"11,keyasint,omitempty"`
}

// Orders say what a node should be doing. They are sent only once what they
// rest on is committed, and applying them twice is harmless.
type Orders struct {
	Stamp Stamp `cbor:"1,keyasint"`
	// Complete marks the last of the Orders that answer a Hello. Together those
	// list every attempt that should be on the node; any other of this epoch has been replaced, and is killed.
	Complete bool `cbor:"2,keyasint,omitempty"`
	// Run lists attempts that are new to this stream, or have changed.
	Run []Assignment `cbor:"3,keyasint,omitempty"`
	// Programs has an entry for each job that has an attempt in Run which is new to this stream.
	Programs []Program `cbor:"4,keyasint,omitempty"`
	// Acknowledge lists the ends that the pool has stored, or does not want.
	Acknowledge []Key `cbor:"5,keyasint,omitempty"`
	// Forget lists the jobs whose records and output are no longer wanted.
	Forget []uint64 `cbor:"6,keyasint,omitempty"`
	// Lease answers the latest request for one, and takes effect before Run. The first Orders on a stream have one.
	Lease *Lease `cbor:"7,keyasint,omitempty"`
	// Rosters are those to which Run refers.
	Rosters []Roster `cbor:"8,keyasint,omitempty"`
}

// Assignment is the wanted state of one attempt.
type Assignment struct {
	Key  Key  `cbor:"1,keyasint"`
	Room Room `cbor:"2,keyasint"`
	// TimeLimit counts from the attempt's start, less the time spent paused; 0 is none.
	TimeLimit int64 `cbor:"3,keyasint,omitempty"`
	// Grace is the time from the stop signal to SIGKILL, for Stop and for the time limit.
	Grace  int64 `cbor:"4,keyasint,omitempty"`
	Paused bool  `cbor:"5,keyasint,omitempty"`
	// Stop is a signal for all of the attempt's processes, sent once for each value; 0 lets it run.
	// An attempt that is told to stop before it has started is not started, and ends with Started 0.
	Stop int `cbor:"6,keyasint,omitempty"`
	// Fenced attempts start and run only under a lease. When that runs out they are killed at once, and end as Lost.
	Fenced bool `cbor:"7,keyasint,omitempty"`
	// Inherited marks an attempt placed in an earlier epoch, which may have ended long ago. It is never
	// started: a node that does not have it reports the end in the job's history, or else Lost.
	Inherited bool `cbor:"8,keyasint,omitempty"`
	// Roster counts from 1 in [Orders.Rosters]. It is set for a gang's member that the node may have yet to start.
	Roster int `cbor:"9,keyasint,omitempty"`
	// Resize is set while the node is to ask for new bookings for it. Protected marks one that may not be evicted.
	Resize    *resize.Policy `cbor:"10,keyasint,omitempty"`
	Protected bool           `cbor:"11,keyasint,omitempty"`
	// Queue is that of its job, by which the node sums up what tasks use.
	Queue string `cbor:"12,keyasint,omitempty"`
	Warn  Warn   `cbor:"13,keyasint,omitzero"`
	// StopReason goes with Stop. The node only keeps it in the attempt's history, which outlasts the pool's record.
	StopReason string `cbor:"14,keyasint,omitempty"`
	// Lane lists indexes of the same job, whose first attempts the node may run in this room, one after the other, when this one has
	// succeeded. It counts only in the first Assignment of an attempt, and any later one closes the lane. The node reports the ends
	// in order, with [Attempt.Lane]. To report that an attempt has started gives back what is left of its lane.
	Lane []int `cbor:"15,keyasint,omitempty"`
}

// Warn is a signal that an attempt gets once, Before its time limit: its first process or, with Execs, those started beside that.
type Warn struct {
	Signal int   `cbor:"1,keyasint"`
	Before int64 `cbor:"2,keyasint"`
	Execs  bool  `cbor:"3,keyasint,omitempty"`
}

// Program is what the tasks of a job run.
type Program struct {
	Job  uint64 `cbor:"1,keyasint"`
	Name string `cbor:"2,keyasint,omitempty"`
	User User   `cbor:"3,keyasint"`
	// Command is the program and its arguments or, beside Script, the script's arguments.
	Command []string `cbor:"4,keyasint,omitempty"`
	Script  string   `cbor:"5,keyasint,omitempty"`
	Env     []string `cbor:"6,keyasint,omitempty"`
	EnvFile string   `cbor:"7,keyasint,omitempty"`
	// Chdir is empty to leave it to the image, or else for /.
	Chdir string `cbor:"8,keyasint"`
	Umask uint32 `cbor:"9,keyasint,omitempty"`
	// Output is a pattern for a file of the user's. If it is empty the node keeps up to OutputLimit bytes.
	Output      string `cbor:"10,keyasint,omitempty"`
	OutputLimit int64  `cbor:"11,keyasint"`
	// Tasks is the number of tasks in the job.
	Tasks int `cbor:"12,keyasint"`
	// Attach concerns only the task of index 0.
	Attach *Attach `cbor:"13,keyasint,omitempty"`
	Roles  []Role  `cbor:"14,keyasint,omitempty"`
	// FirstOnly makes every task but that of index 0 merely hold its room, until SIGTERM.
	FirstOnly bool `cbor:"15,keyasint,omitempty"`
	// Service is set where the tasks are its replicas, which start again for ever.
	Service string   `cbor:"16,keyasint,omitempty"`
	Wrapper []string `cbor:"17,keyasint,omitempty"`
	// EnvCopy has entries NAME=OTHER.
	EnvCopy []string `cbor:"18,keyasint,omitempty"`
	// Isolate is implied by Image.
	Isolate bool    `cbor:"19,keyasint,omitempty"`
	Image   string  `cbor:"20,keyasint,omitempty"`
	Mounts  []Mount `cbor:"21,keyasint,omitempty"`
	// Entrypoint makes Command the arguments of the image's entry point, or if it is empty leaves those to the image.
	Entrypoint bool   `cbor:"22,keyasint,omitempty"`
	Queue      string `cbor:"23,keyasint,omitempty"`
}

// A Mount shows an isolated task a path of its node, or what a name that starts with @ stands for.
type Mount struct {
	Source   string `cbor:"1,keyasint"`
	Target   string `cbor:"2,keyasint"`
	ReadOnly bool   `cbor:"3,keyasint,omitempty"`
}

// Attach connects a process's input, and makes it wait for the reader of its output.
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
