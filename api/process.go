package api

// Process names a process that a node started for a task.
type Process struct {
	Job   JobID `json:"job"`
	Index int   `json:"index"`
	// Attempt is 0 for the task's latest attempt, or its first if it has had none yet.
	Attempt int `json:"attempt"`
	// Exec is empty for the task's own program, and names one started by [Client.Exec].
	Exec string `json:"exec,omitempty"`
}

// Terminal is the size of a pseudo-terminal.
type Terminal struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// Attach says that somebody will feed a process's input and read its output as
// it runs. No output is dropped while they read: the process waits instead.
type Attach struct {
	// Terminal, if set, gives the process a pseudo-terminal in place of pipes.
	Terminal *Terminal `json:"terminal,omitempty"`
	// EOF ends the input at the start, which saves sending an [Input] for that.
	EOF bool `json:"eof,omitempty"`
}

// Exec asks for another process inside a running task, with the task's user,
// environment, folder and limits.
type Exec struct {
	// Name, if set, is to be the [Process]'s Exec, so that it is known before the answer is. A task starts one process of a name.
	Name    string   `json:"name,omitempty"`
	Command []string `json:"command"`
	// Env overrides variables of the task's.
	Env map[string]string `json:"env,omitempty"`
	Attach
}

// Validate checks what can be checked without a pool.
func (e Exec) Validate() error {
	return (&Job{Name: e.Name, Command: e.Command, Env: e.Env}).Validate()
}

// Output is one line of the stream that reads a process's output. The first
// names the process, and the last has End set if the process has ended.
type Output struct {
	Process *Process `json:"process,omitempty"`
	Stdout  []byte   `json:"stdout,omitempty"`
	Stderr  []byte   `json:"stderr,omitempty"`
	// Dropped is about how many bytes are missing here, because they were past the limit of what is kept, or the disk was full.
	Dropped int64 `json:"dropped,omitempty"`
	// Offset is where to ask for the stream again, to go on after this line.
	Offset int64 `json:"offset"`
	// End is set once all output has been sent.
	End *End `json:"end,omitempty"`
	// Last marks the last line, so that a broken stream can be told from a whole one.
	Last bool `json:"last,omitempty"`
}

// End is how a process ended.
type End struct {
	// ExitCode is 128 plus the signal if one killed it, and nil if it is not known.
	ExitCode *int `json:"exitCode,omitempty"`
	// Message says why the program could not be started, or was lost.
	Message string `json:"message,omitempty"`
}

// Input is a piece of an attached process's standard input.
type Input struct {
	// Offset is the number of bytes sent before Data, so that a repeated request is harmless.
	Offset int64  `json:"offset"`
	Data   []byte `json:"data,omitempty"`
	// EOF ends the input after Data.
	EOF bool `json:"eof,omitempty"`
	// Resize changes the size of the process's terminal.
	Resize *Terminal `json:"resize,omitempty"`
	// Signal is sent to the process's group.
	Signal int `json:"signal,omitempty"`
}
