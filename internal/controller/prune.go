package controller

import (
	"time"

	"github.com/muster/muster/internal/state"
)

const (
	// minHistory keeps a job, whatever the policy, until those who wait for it have had time to read its end.
	minHistory = 10 * time.Second
	// maxPrune keeps one round from delaying the jobs that wait.
	maxPrune = 1000
)

func (c *Controller) prune(now state.Time) (commands []state.Command, next state.Time) {
	_, left := c.state.JobCounts()
	for j := range c.state.Finished() {
		keep := minHistory
		if left <= c.state.Policy.HistoryJobs {
			keep = max(keep, c.state.Policy.HistoryAge)
		}
		if until := j.Ended.Add(keep); until > now || len(commands) == maxPrune {
			return commands, until
		}
		commands = append(commands, &state.Delete{Job: j.ID})
		left--
	}
	return commands, 0
}
