//go:build chaos

package chaos

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// The first arguments with which the test binary is a task, or a task's child.
const (
	taskCommand   = "task"
	lingerCommand = "linger"
)

// In a run's folder.
const (
	journalFile = "attempts.jsonl" // tasks append themselves to it
	locksDir    = "locks"
	hurryFile   = "hurry" // once it exists, tasks end as soon as they can
)

// A script says what a task does.
type script struct {
	Dir string
	// Name is empty for a workflow's step, which is told by the pool which it is.
	Name  string
	Lasts time.Duration
	// Failures is how many of the first attempts exit with an error.
	Failures int `json:",omitempty"`
	// Detach leaves a child in a session of its own, which ignores SIGTERM and never ends.
	Detach bool `json:",omitempty"`
}

func now() instant {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // It fails only for an unknown clock.
	return instant(ts.Nano())
}

// runTask returns only if the task cannot do its work.
func runTask(arg string) error {
	const beat = 500 * time.Millisecond
	var s script
	job, errJob := strconv.Atoi(os.Getenv("MUSTER_JOB_ID"))
	index, errIndex := strconv.Atoi(os.Getenv("MUSTER_TASK_INDEX"))
	number, errNumber := strconv.Atoi(os.Getenv("MUSTER_ATTEMPT"))
	if err := errors.Join(errJob, errIndex, errNumber, json.Unmarshal([]byte(arg), &s)); err != nil {
		return err
	}
	if s.Name == "" {
		planned, err := time.Parse(time.RFC3339, os.Getenv("MUSTER_PLANNED_TIME"))
		if err != nil {
			return err
		}
		s.Name = stepName(api.InstanceRef{Workflow: os.Getenv("MUSTER_WORKFLOW"), Planned: planned}, os.Getenv("MUSTER_STEP"))
	}
	journal, err := os.OpenFile(filepath.Join(s.Dir, journalFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	// A bare descriptor, which no finalizer closes.
	lock, err := unix.Open(filepath.Join(s.Dir, locksDir, fmt.Sprint(s.Name, ".", index)), unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	a := attempt{Name: s.Name, Job: api.JobID(job), Index: index, Number: number, Node: os.Getenv("MUSTER_NODE"), PID: os.Getpid()}
	if path := os.Getenv("MUSTER_HOSTFILE"); path != "" {
		hostfile, errFile := os.ReadFile(path)
		size, errSize := strconv.Atoi(os.Getenv("WORLD_SIZE"))
		if err := errors.Join(errFile, errSize); err != nil {
			return err
		}
		a.Told = roster{size, os.Getenv("MUSTER_NODES"), os.ExpandEnv("$MASTER_ADDR:$MASTER_PORT"), string(hostfile)}
		s.Lasts *= time.Duration(index + 1) // so that the first one's failure finds the others running
	}
	a.Rival, a.Started = unix.Flock(lock, unix.LOCK_EX|unix.LOCK_NB) != nil, now()
	// SIGKILL can cut a write short where it crosses a page, so each one starts a line of its own.
	write := func() error {
		a.Seen = now()
		line, err := json.Marshal(a)
		if err == nil {
			_, err = journal.Write(append([]byte("\n"), line...))
		}
		return err
	}
	if err := write(); err != nil {
		return err
	}
	if s.Detach {
		if err := detach(); err != nil {
			return err
		}
	}
	for end := a.Started + s.Lasts; a.Ended == 0; {
		if _, err := os.Stat(filepath.Join(s.Dir, hurryFile)); err != nil && now() < end {
			time.Sleep(min(beat, end-now()))
		} else if a.Ended = now(); number <= s.Failures {
			a.Exit = 3
		}
		if err := write(); err != nil {
			return err
		}
	}
	os.Exit(a.Exit)
	return nil
}

// detach returns once the child ignores SIGTERM, or has died.
func detach() error {
	child := exec.Command(os.Args[0], lingerCommand)
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	ready, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err == nil {
		_, _ = bufio.NewReader(ready).ReadByte()
	}
	return err
}

func linger() {
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	os.Stdout.Close()
	for {
		time.Sleep(time.Hour)
	}
}

// readAttempts returns the last whole line of each process, in order of their starts.
func readAttempts(dir string) ([]attempt, error) {
	journal, err := os.ReadFile(filepath.Join(dir, journalFile))
	type process struct {
		pid     int
		started instant
	}
	latest := map[process]attempt{}
	for line := range bytes.Lines(journal) {
		var a attempt
		if json.Unmarshal(line, &a) == nil {
			latest[process{a.PID, a.Started}] = a
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b attempt) int { return cmp.Compare(a.Started, b.Started) }), err
}
