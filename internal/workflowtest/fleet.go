// Package workflowtest holds the workflows that benchmarks run, both on a virtual clock and in a live pool.
package workflowtest

import (
	"fmt"
	"time"

	"github.com/muster/muster/api"
)

// Fleet is n workflows of one small step. A tenth run every minute, half of those after another.
// Each of the rest runs hourly or daily, and waits for one of the first.
func Fleet(n int) (all []*api.Workflow) {
	zones := []string{"UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata"}
	for at := range n {
		w := &api.Workflow{
			Kind: api.KindWorkflow, Name: fmt.Sprint("w", at), Deadline: api.Duration(36 * time.Hour),
			Schedule: &api.Schedule{Cron: "* * * * *", TimeZone: zones[at%len(zones)]},
			Steps:    []api.Step{{Job: api.Job{Name: "s", Command: []string{"true"}, Resources: api.Resources{CPUs: api.CPU / 20}}}},
		}
		if at >= n/20 {
			w.DependsOn = []api.Dependency{{Workflow: fmt.Sprint("w", at%(n/20))}}
		}
		if at >= n/2 {
			w.Schedule.Cron = fmt.Sprintf("%d %d * * *", at%60, at%24)
		} else if at >= n/10 {
			w.Schedule.Cron = fmt.Sprintf("%d * * * *", at%60)
		}
		all = append(all, w)
	}
	return all
}
