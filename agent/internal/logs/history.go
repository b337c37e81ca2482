// Package logs is what a node keeps of each job once its tasks have run: a
// folder with the history of its attempts, and their output.
package logs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/muster/muster/internal/wire"
)

// A history has a line for each attempt: the version, the task's index, and an
// entry in JSON. The index comes first so that a search decodes only what it wants.
const historyVersion = 1

type entry struct {
	Attempt   int    `json:"attempt"`
	PID       int    `json:"pid,omitempty"`
	Started   int64  `json:"started,omitempty"`
	Ended     int64  `json:"ended"`
	Cause     uint8  `json:"cause,omitempty"`
	ExitCode  int    `json:"exitCode,omitempty"`
	Message   string `json:"message,omitempty"`
	Stopped   bool   `json:"stopped,omitempty"`
	MilliCPUs int64  `json:"milliCPUs"`
	CPUs      []int  `json:"cpus,omitempty"`
	Mem       int64  `json:"mem,omitempty"`
	Limited   bool   `json:"limited,omitempty"`
	Usage     *usage `json:"usage,omitempty"`
}

type usage struct {
	CPUTime int64 `json:"cpuTime"`
	PeakMem int64 `json:"peakMem"`
}

func toEntry(a wire.Attempt) entry {
	e := entry{
		Attempt: a.Key.Attempt, PID: a.PID, Started: a.Started, Ended: a.Ended,
		Cause: uint8(a.Cause), ExitCode: a.ExitCode, Message: a.Message, Stopped: a.Stopped,
		MilliCPUs: a.Room.MilliCPUs, CPUs: a.Room.CPUs, Mem: a.Room.Mem, Limited: a.Room.Limited,
	}
	if a.Usage != nil {
		e.Usage = &usage{a.Usage.CPUTime, a.Usage.PeakMem}
	}
	return e
}

func (e entry) toAttempt(job uint64, index int) wire.Attempt {
	a := wire.Attempt{
		Key: wire.Key{Job: job, Index: index, Attempt: e.Attempt}, PID: e.PID, Started: e.Started, Ended: e.Ended,
		Cause: wire.Cause(e.Cause), ExitCode: e.ExitCode, Message: e.Message, Stopped: e.Stopped,
		Room: wire.Room{MilliCPUs: e.MilliCPUs, CPUs: e.CPUs, Mem: e.Mem, Limited: e.Limited},
	}
	if e.Usage != nil {
		a.Usage = &wire.Usage{CPUTime: e.Usage.CPUTime, PeakMem: e.Usage.PeakMem}
	}
	return a
}

func (s Store) history(job uint64) string { return filepath.Join(s.job(job), "history") }

// Append adds attempts that have ended to a job's history.
func (s Store) Append(job uint64, attempts []wire.Attempt) error {
	var lines []byte
	for _, a := range attempts {
		text, err := json.Marshal(toEntry(a))
		if err != nil {
			return err
		}
		// The line break goes first, so that a line that was cut off spoils no other.
		lines = fmt.Appendf(lines, "\n%d %d %s", historyVersion, a.Key.Index, text)
	}
	if err := os.MkdirAll(s.job(job), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(s.history(job), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// longestLine allows for the zeros that a power failure can leave in place of many lines.
const longestLine = 1 << 30

// Attempts returns a job's history for the indexes from and to, both included.
func (s Store) Attempts(job uint64, from, to int) (map[wire.Key]wire.Attempt, error) {
	found := map[wire.Key]wire.Attempt{}
	file, err := os.Open(s.history(job))
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 64<<10), longestLine)
	for lines.Scan() {
		version, rest, ok := cutNumber(lines.Bytes())
		if ok && version > historyVersion {
			return nil, fmt.Errorf("%s has format %d, and this release knows %d: upgrade muster", file.Name(), version, historyVersion)
		}
		index, text, ok := cutNumber(rest)
		if !ok || index < from || index > to {
			continue
		}
		var e entry
		if json.Unmarshal(bytes.TrimRight(text, "\x00"), &e) != nil {
			continue
		}
		// A power failure can bring back the keeper's record of an attempt without its end.
		a := e.toAttempt(job, index)
		if earlier, ok := found[a.Key]; !ok || a.Cause != wire.Lost || a.Started > earlier.Started {
			found[a.Key] = a
		}
	}
	return found, lines.Err()
}

func cutNumber(line []byte) (n int, rest []byte, ok bool) {
	digits, rest, ok := bytes.Cut(line, []byte(" "))
	n, err := strconv.Atoi(string(digits))
	return n, rest, ok && err == nil
}
