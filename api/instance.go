package api

import "time"

// InstanceRef names an instance: by when it was planned, never by when it ran. The time is in its workflow's zone.
type InstanceRef struct {
	Workflow string    `json:"workflow"`
	Planned  time.Time `json:"planned"`
}

// String is NAME@TIME, as commands take it.
func (r InstanceRef) String() string { return r.Workflow + "@" + r.Planned.Format(time.RFC3339) }

// InstanceState is the state of an instance.
type InstanceState string

// The states of an instance.
const (
	InstanceWaiting               InstanceState = "waiting"
	InstanceRunning               InstanceState = "running"
	InstanceSucceeded             InstanceState = "succeeded"
	InstanceForceSucceeded        InstanceState = "force-succeeded"
	InstanceSucceededWithFailures InstanceState = "succeeded-with-failures"
	InstanceSuspended             InstanceState = "suspended"
	InstancePaused                InstanceState = "paused"
	InstanceCancelled             InstanceState = "cancelled"
	InstanceFrozen                InstanceState = "frozen"
	InstanceFailed                InstanceState = "failed"
)

// InstanceStates lists them all.
func InstanceStates() []InstanceState {
	return []InstanceState{
		InstanceWaiting, InstanceRunning, InstanceSucceeded, InstanceForceSucceeded, InstanceSucceededWithFailures,
		InstanceSuspended, InstancePaused, InstanceCancelled, InstanceFrozen, InstanceFailed,
	}
}

// Succeeded reports whether it has, in any of the three ways.
func (s InstanceState) Succeeded() bool {
	return s == InstanceSucceeded || s == InstanceForceSucceeded || s == InstanceSucceededWithFailures
}

// Ended reports whether nothing more becomes of it, unless by hand.
func (s InstanceState) Ended() bool {
	return s.Succeeded() || s == InstanceFailed || s == InstanceCancelled || s == InstanceFrozen
}

// Why an instance waits, or how it ended. It also waits for [ReasonBegin], and ends with [ReasonCancelled].
const (
	ReasonUpstream        Reason = "upstream"         // an instance that it waits for is not made, or not done
	ReasonUpstreamFailed  Reason = "upstream-failed"  // one has failed
	ReasonUpstreamStopped Reason = "upstream-stopped" // one will never be made, since its schedule was stopped
	ReasonStopped         Reason = "stopped"          // its own schedule was stopped
	ReasonPaused          Reason = "paused"           // its workflow is paused
	ReasonOverlap         Reason = "overlap"          // others of its workflow have not ended
	ReasonCatchUp         Reason = "catch-up"         // it was missed, and is skipped or has yet to be made up
	ReasonNotMade         Reason = "not-made"         // its time passed before its schedule covered it, so only a backfill makes it
	ReasonStep            Reason = "step"             // a step has failed
	ReasonRefused         Reason = "refused"          // a step's queue does not take it now
	ReasonForced          Reason = "forced"           // somebody forced it to success
	ReasonFrozen          Reason = "frozen"           // somebody froze it
)

// Origin is what made an instance.
type Origin string

// The origins.
const (
	OriginSchedule Origin = "schedule"
	OriginBackfill Origin = "backfill"
	OriginTrigger  Origin = "trigger" // it waits for no other workflow, and none waits for it
)

// Instance is one planned run of a workflow. A plan has only its name and WaitsFor.
type Instance struct {
	InstanceRef
	State   InstanceState `json:"state,omitempty"`
	Reason  Reason        `json:"reason,omitempty"`
	Message string        `json:"message,omitempty"`
	// WaitsFor lists the upstream instances that its dependencies select, done or not.
	WaitsFor []InstanceRef `json:"waitsFor"`
	Origin   Origin        `json:"origin,omitempty"`
	Late     bool          `json:"late,omitempty"`
	// Reruns counts how often it was sent back to wait, and Revision is that of the workflow with which it began.
	Reruns   int `json:"reruns,omitempty"`
	Revision int `json:"revision,omitempty"`
	// Pruned is set where the pool remembers only how it ended.
	Pruned  bool         `json:"pruned,omitempty"`
	Steps   []StepStatus `json:"steps,omitempty"`
	Started time.Time    `json:"started,omitzero"`
	Ended   time.Time    `json:"ended,omitzero"`
}

// InstanceSummary is an instance's name and state.
type InstanceSummary struct {
	InstanceRef
	State InstanceState `json:"state"`
}

// StepStatus is how far one step of an instance has come.
type StepStatus struct {
	Name string `json:"name"`
	// State is that of its job. It is empty, and Job is 0, until that is submitted.
	State State `json:"state,omitempty"`
	Job   JobID `json:"job,omitempty"`
}

// StepRef names the step that a job is.
type StepRef struct {
	InstanceRef
	Step string `json:"step"`
}

// InstanceWhy explains the state of an instance.
type InstanceWhy struct {
	InstanceSummary
	// Reason is the instance's own. Message and Remedy follow Chain to its end.
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	// Chain lists what holds it up: each waits for the next, and the last for no other instance.
	Chain []Holdup `json:"chain,omitempty"`
	// Step explains the job that the last of the chain, or else the instance itself, waits for or has failed by.
	Step *Why `json:"step,omitempty"`
}

// Holdup is an instance that another waits for.
type Holdup struct {
	InstanceSummary
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// InstanceVerb is something that is done to an instance.
type InstanceVerb string

// The verbs.
const (
	FreezeInstance   InstanceVerb = "freeze"   // keep it from beginning, even before it exists
	UnfreezeInstance InstanceVerb = "unfreeze" // undo FreezeInstance
	ForceInstance    InstanceVerb = "force"    // have one that is failed, cancelled or suspended count as succeeded
	RerunInstance    InstanceVerb = "rerun"    // have one that has ended wait and run again
	CancelInstance   InstanceVerb = "cancel"   // stop its steps, and start no more
	ResumeInstance   InstanceVerb = "resume"   // run again the steps that have suspended it
)

// InstanceOptions vary an [InstanceVerb].
type InstanceOptions struct {
	// Downstream has a rerun take along the ended instances that depend on it, directly or not.
	Downstream bool `json:"downstream,omitempty"`
	// Failed has a rerun keep the instance's own steps that have succeeded.
	Failed bool `json:"failed,omitempty"`
	// Skip has a resume go on without the steps that have failed.
	Skip   bool `json:"skip,omitempty"`
	DryRun bool `json:"dryRun,omitempty"`
}

// InstanceChanges is what a command did, or would do, to instances.
type InstanceChanges struct {
	// Changed has the state that each is left in. One that waits may begin at once.
	Changed []InstanceSummary `json:"changed"`
	// Left has those that a backfill or a rerun passes over.
	Left     []InstanceSummary `json:"left,omitempty"`
	Warnings []string          `json:"warnings,omitempty"`
}
