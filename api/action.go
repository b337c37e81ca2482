package api

import "time"

// JobVerb is something that is done to jobs.
type JobVerb string

// The verbs.
const (
	Cancel  JobVerb = "cancel"  // stop running tasks and start no more
	Hold    JobVerb = "hold"    // start no more tasks until released
	Release JobVerb = "release" // undo Hold
	Pause   JobVerb = "pause"   // freeze running tasks, which keep their room
	Resume  JobVerb = "resume"  // undo Pause
	Retry   JobVerb = "retry"   // run the failed tasks again
	Requeue JobVerb = "requeue" // make tasks wait again that have started, and stop those that run
	Signal  JobVerb = "signal"  // send a signal to running tasks
	Update  JobVerb = "update"  // change fields
	Delete  JobVerb = "delete"  // forget a job and its output; one that has not ended is cancelled first

	// ResizeTasks changes the CPUs and memory of running tasks and, for a whole job, its request.
	ResizeTasks JobVerb = "resize"
)

// Action applies a [JobVerb] to a selection of jobs, which must not be zero. A job
// that is named by its id and cannot be acted on gets an error; one that a
// range or a filter takes in is passed over. Only Cancel, Requeue, Signal and ResizeTasks act on single tasks.
type Action struct {
	Selection
	// Signal is the number to send: with Signal, or with Cancel in place of SIGTERM.
	Signal int `json:"signal,omitempty"`
	// AllProcesses makes Signal reach each task's every process, not only the first.
	AllProcesses bool `json:"allProcesses,omitempty"`
	// Execs makes Signal reach only the processes that [Client.Exec] has started in each task, and their groups.
	Execs bool `json:"execs,omitempty"`
	// Change goes with Update.
	Change *JobChange `json:"change,omitempty"`
	// Booking goes with ResizeTasks.
	Booking *Booking `json:"booking,omitempty"`
}

// JobChange lists new values for some of a job's fields.
type JobChange struct {
	Name     *string    `json:"name,omitempty"`
	Queue    *string    `json:"queue,omitempty"`
	GPUs     *GPUs      `json:"gpus,omitempty"`
	Labels   Labels     `json:"labels,omitempty"` // added to those there
	Priority *int       `json:"priority,omitempty"`
	Time     *Duration  `json:"time,omitempty"`  // 0 lifts the limit
	Begin    *time.Time `json:"begin,omitempty"` // a time in the past lets the job start now
	CPUs     *CPUs      `json:"cpus,omitempty"`
	Mem      *Size      `json:"mem,omitempty"`
	Require  *Selector  `json:"require,omitempty"`
	Retries  *int       `json:"retries,omitempty"`
	// ArrayLimit is how many of an array's tasks may run at once; 0 lifts the limit.
	ArrayLimit *int `json:"arrayLimit,omitempty"`
}

// Outcome is what an [Action] did to one job.
type Outcome struct {
	Job JobID `json:"job"`
	// Error says why nothing was done, and Code what kind of error that is.
	Error string    `json:"error,omitempty"`
	Code  ErrorCode `json:"code,omitempty"`
	// Resized is set where [ResizeTasks] has worked.
	Resized *Resized `json:"resized,omitempty"`
}

// Resized is how a job, or some of its tasks, stand just after [ResizeTasks].
type Resized struct {
	// Tasks is zero for the whole job.
	Tasks Array `json:"tasks,omitzero"`
	// Running counts those that run, and HeldBack those of them that have yet to get all that was asked for.
	Running  int `json:"running"`
	HeldBack int `json:"heldBack"`
	// Booking is that of the first that is held back, else of the first that runs, else the job's request.
	Booking Booking `json:"booking"`
	// Notes say what holds tasks back, and what else their owner may not expect.
	Notes []string `json:"notes,omitempty"`
}

// Applied is what applying did, or would do, to one object.
type Applied struct {
	// Kind is in lower case.
	Kind string `json:"kind"`
	// Name is the id of a job, which is empty in a dry run.
	Name string `json:"name"`
	// Before and After are filled in by a dry run, without status. Before is nil for a new object.
	Before *AnyObject `json:"before,omitempty"`
	After  *AnyObject `json:"after,omitempty"`
	// Warnings say what in it cannot work as the pool is now.
	Warnings []string `json:"warnings,omitempty"`
	// Notes say what is to come of it, such as a workflow's next instance and what that will wait for.
	Notes []string `json:"notes,omitempty"`
}
