package api

import (
	"fmt"
	"time"
)

// UsageQuery chooses the period of a report of usage, and its rows.
type UsageQuery struct {
	// From and To bound the period, each unless it is zero. The pool reports on [UsageQuery.Days].
	From, To time.Time
	// By is empty for a row for each user in each queue.
	By UsageBy
}

// UsageBy says what a row of usage stands for.
type UsageBy string

// The ways to add usage up.
const (
	ByUser  UsageBy = "user"
	ByQueue UsageBy = "queue"
)

// Days widens the period to whole days of UTC, by which the pool keeps its totals. The end is not part of it.
func (q UsageQuery) Days() (start, end time.Time) {
	const day = 24 * time.Hour
	if !q.To.IsZero() {
		end = q.To.Add(day - 1).Truncate(day).UTC()
	}
	return q.From.Truncate(day).UTC(), end
}

// Validate checks the query.
func (q UsageQuery) Validate() error {
	for _, t := range []time.Time{q.From, q.To} {
		if !t.IsZero() && (t.Year() < 1970 || t.Year() > 2200) {
			return fmt.Errorf("the period reaches the year %d; it must lie within 1970 to 2200", t.Year())
		}
	}
	if !q.To.IsZero() && (!q.To.After(q.From) || q.To.Unix() <= 0) {
		return fmt.Errorf("the period ends at %s, which is not after its start", q.To.Format(time.RFC3339))
	}
	return checkChoice("by", q.By, ByUser, ByQueue)
}

// UsageRow is what the tasks of one user, one queue, or one user in one queue have taken over a period.
type UsageRow struct {
	User   string `json:"user,omitempty"`
	Queue  string `json:"queue,omitempty"`
	Booked Hours  `json:"booked"`
	// Measured is the part of Booked for which nodes have reported a use: that of attempts which have ended, in a cgroup or after a sample.
	Measured Hours `json:"measured"`
	// Used has CPU time, and each attempt's mean memory over its whole run. The use of GPUs is not measured.
	Used Hours `json:"used"`
}

// Hours is amounts of resources, times the hours for which they were held.
type Hours struct {
	CPUs float64 `json:"cpuHours"`
	// Mem is in gibibyte-hours.
	Mem  float64  `json:"memGiBHours"`
	GPUs *float64 `json:"gpuHours,omitempty"`
}
