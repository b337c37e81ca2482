package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// checkRelease refuses to let a job start a task that still runs from before a restore.
func (c *call) checkRelease(s *state.State, j *state.Job) error {
	if !j.HeldByRestore {
		return nil
	}
	for _, node := range c.leader.Recalling(j.ID) {
		for _, key := range c.leader.Unknown(node) {
			if key.Job == uint64(j.ID) {
				return api.Conflict.Errorf("task %d.%d still runs on %s from before the restore, and would run twice: wait for its end", j.ID, key.Index, nodeName(s, node))
			}
		}
	}
	return nil
}

// sinceRestored tells what the nodes have seen of a held job that the state has not.
func (c *call) sinceRestored(view *state.State, j *state.Job) string {
	if !j.HeldByRestore {
		return ""
	}
	asked := *j
	asked.Nodes = c.leader.Recalling(j.ID)
	records, _ := c.gather(view, &asked, 0, limit.Index)
	var news []string
	for index, attempts := range records {
		position, _ := j.Spec.Array.Position(index)
		known, _ := j.Task(position)
		latest := attempts[len(attempts)-1]
		if j.Succeeded.Has(position) || latest.Key.Attempt <= known.Attempt {
			continue
		}
		how := "still runs"
		if outcome := leader.Outcome(latest.Attempt, j.Spec); latest.Ended != 0 && outcome.Reason == "" {
			how = "succeeded"
		} else if latest.Ended != 0 {
			how = "failed (" + outcome.Message + ")"
		}
		news = append(news, fmt.Sprintf("task %d.%d %s on %s", j.ID, index, how, nodeName(view, latest.node)))
	}
	const few = 5
	slices.Sort(news)
	switch {
	case len(news) == 0:
		return "; no node that is in touch has a record of that"
	case len(news) > few:
		return fmt.Sprintf("; it has: %s, and %d more have run", strings.Join(news[:few], ", "), len(news)-few)
	}
	return "; it has: " + strings.Join(news, ", ")
}
