package api

import (
	"fmt"
	"strconv"
	"strings"
)

// Target names jobs, or tasks of one job, in the one grammar that all commands
// share: "12", "12-20", "last", "12.3", "12.1-9:2" or "last.3".
type Target struct {
	// Last is the caller's newest job; From and To are then 0.
	Last bool
	// From and To are both included, and equal for a single job.
	From, To JobID
	// Tasks is zero for whole jobs.
	Tasks Array
}

// ParseTarget reads a [Target]. A leading "job/", as apply prints it, is allowed.
func ParseTarget(s string) (Target, error) {
	var t Target
	jobs, tasks, hasTasks := strings.Cut(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s)), "job/"), ".")
	if t.Last = jobs == "last"; !t.Last {
		first, last, isRange := strings.Cut(jobs, "-")
		if !isRange {
			last = first
		}
		from, errFrom := strconv.ParseUint(first, 10, 63)
		to, errTo := strconv.ParseUint(last, 10, 63)
		if errFrom != nil || errTo != nil || from == 0 || to < from || isRange && hasTasks {
			return Target{}, fmt.Errorf("%s names no job: write an id (12), a range (12-20), last, or a task (12.3)", quote(s))
		}
		t.From, t.To = JobID(from), JobID(to)
	}
	if hasTasks {
		var err error
		if t.Tasks, err = ParseArray(tasks); err != nil || t.Tasks.Limit > 0 {
			return Target{}, fmt.Errorf("%s names no task: after the dot comes an index (12.3) or a range of them (12.1-5)", quote(s))
		}
	}
	return t, nil
}

// Single reports whether t names one job, and so whether it is an error if that job does not exist.
func (t Target) Single() bool { return t.From == t.To }

func (t Target) String() string {
	s := t.From.String()
	if t.Last {
		s = "last"
	} else if !t.Single() {
		s += "-" + t.To.String()
	}
	if !t.Tasks.IsZero() {
		s += "." + t.Tasks.String()
	}
	return s
}

// MarshalText writes what [Target.String] does.
func (t Target) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what [ParseTarget] does.
func (t *Target) UnmarshalText(text []byte) (err error) {
	*t, err = ParseTarget(string(text))
	return err
}

// UnmarshalJSON reads a JSON string, or a number for a single job.
func (t *Target) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, t) }

// Selection chooses the jobs that are among Jobs, if it lists any, and match
// every other field that is set.
type Selection struct {
	Jobs  []Target `json:"jobs,omitempty"`
	User  string   `json:"user,omitempty"`
	Queue string   `json:"queue,omitempty"`
	Name  string   `json:"name,omitempty"`
	// Selector is matched against the jobs' labels.
	Selector Selector `json:"selector,omitzero"`
}

// IsZero reports whether nothing narrows the selection.
func (s Selection) IsZero() bool {
	return len(s.Jobs) == 0 && s.User == "" && s.Queue == "" && s.Name == "" && s.Selector.IsZero()
}
