package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// An instant is a reading of CLOCK_BOOTTIME, which all processes of a run share. 0 is never.
type instant = time.Duration

// evidence is all that is known of a run.
type evidence struct {
	// Booted is instant 0 by the wall clock, by which the pool dates things.
	Booted      time.Time
	Faults      []injection
	NoQuorum    []span
	Submissions []submission
	// ServiceChanges are in the order of their answers.
	ServiceChanges []serviceChange
	Workflows      []workflow
	Triggers       []trigger
	Attempts       []attempt
	Events         []event
	// Stalls are the times that no leader came forth, though no fault was in force.
	Stalls []span
	// Unreachable counts the times that the pool was seen to start calling a node so.
	Unreachable int

	// The rest is from after the faults were healed and the pool had time to finish.
	Jobs      []job
	Instances []api.InstanceSummary
	Nodes     []api.Node
	// Services is from before they were deleted.
	Services []service
	// Digests holds that of the replicated state, for each node that says that it votes.
	Digests map[string]string
	// Leftovers describes processes and cgroups that should have been gone.
	Leftovers []string
	// Crashes describes agents and keepers that exited, hung or panicked by themselves.
	Crashes []string
}

type span struct{ From, Until instant }

// An injection is a fault as it happened.
type injection struct {
	span
	Kind faultKind
	Node string
	// Others are the nodes on the far side of a partition.
	Others []string `json:",omitempty"`
	// Leader names the node that was answering as such, if any was.
	Leader string
}

func (f injection) touches(node string) bool {
	return f.Node == node || f.Kind == split || slices.Contains(f.Others, node)
}

// An answer is what a client was told.
type answer string

const (
	acknowledged answer = "acknowledged"
	refused      answer = "refused"
	unanswered   answer = "unanswered" // the request may have taken effect or not
)

// A request is an entry of the clients' journal.
type request struct {
	span
	Via    string
	Answer answer
	Error  string `json:",omitempty"`
}

// A submission is one job as its client knows it. No other has its name.
type submission struct {
	request
	Name    string
	ID      api.JobID
	Tasks   int
	Retries int
	Fenced  bool
	Gang    bool   `json:",omitempty"`
	Queue   string `json:",omitempty"`
	// After names the submission that must succeed first.
	After  string   `json:",omitempty"`
	Cancel *request `json:",omitempty"`
}

// mayBeCancelled reports whether a cancel may have taken effect.
func (s submission) mayBeCancelled() bool { return s.Cancel != nil && s.Cancel.Answer != refused }

// An attempt is what one process of a task wrote about itself.
type attempt struct {
	Name   string
	Job    api.JobID
	Index  int
	Number int
	Node   string
	PID    int
	// Rival says that another process held the task's lock when this one started.
	Rival bool `json:",omitempty"`
	// Seen is its last sign of life. Ended is 0 if it was killed.
	Started, Seen, Ended instant
	Exit                 int
	Told                 roster `json:",omitzero"`
}

// A roster is what a gang's member was told of the whole.
type roster struct {
	Size                    int
	Nodes, Master, Hostfile string
}

func (a attempt) succeeded() bool { return a.Ended != 0 && a.Exit == 0 }

func (a attempt) String() string {
	return fmt.Sprintf("attempt %d of %d.%d (%s, pid %d on %s from %.3f to %.3f)",
		a.Number, a.Job, a.Index, a.Name, a.PID, a.Node, a.Started.Seconds(), a.Seen.Seconds())
}

// A job is what the pool says of one.
type job struct {
	ID     api.JobID
	Name   string
	Status api.JobStatus
	// Tasks holds each task's earlier attempts before its latest.
	Tasks []api.Task
}

// latest returns each task's latest attempt.
func (j job) latest() (tasks []api.Task) {
	for i, t := range j.Tasks {
		if i+1 == len(j.Tasks) || j.Tasks[i+1].Index != t.Index {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// An event is a line of an agent's or a keeper's log.
type event struct {
	At      instant
	Level   string
	Message string
	// Node is the node that the line is about, if it names one.
	Node string `json:",omitempty"`
}

// The messages that the checker and the summary look for.
const (
	loggedElection = "this node leads the pool"
	loggedLostNode = "node is lost"
	loggedDemotion = "node is no longer a voter"
	loggedUpgrade  = "upgraded the keeper to the agent's binary"
	loggedResize   = " resource adjusted: " // a part of the message
)
