package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestLongListOfJobsComesInPages(t *testing.T) {
	t.Parallel()
	const jobs = 1100 // more than the first page of get jobs
	n := startNode(t, "n", "--submit-only")
	n.apply(strings.Repeat("---\n{kind: Job, hold: true, command: [a]}\n", jobs))
	n.ok("cancel", "3")
	lines := strings.Split(n.ok("get", "jobs", "--all"), "\n")
	equal(t, "lines", len(lines), 1+jobs)
	for id, line := range lines[1:] {
		equal(t, "id", strings.Fields(line)[0], fmt.Sprint(id+1))
	}
	equal(t, "unfinished jobs", len(get[[]api.Job](n.client, "jobs")), jobs-1)

	c := api.NewClient(n.socket)
	defer c.Close()
	few := api.Selection{Jobs: []api.Target{{From: 1, To: 5}}}
	for want, q := range map[string]api.JobQuery{
		"[1099 1100]": {Limit: 2},
		"[1 2 4]":     {After: new(api.JobID), Limit: 3},
		"[2 3]":       {After: new(api.JobID(1)), Limit: 2, All: true},
		"[1100]":      {After: new(api.JobID(1099))},
		"[4 5]":       {Selection: few, Limit: 2},
		"[2 4]":       {Selection: few, After: new(api.JobID(1)), Limit: 2},
		"[]":          {Selection: few, After: new(api.JobID(5)), Limit: 2},
	} {
		listed, err := c.Jobs(t.Context(), q)
		must(t, err)
		var ids []api.JobID
		for _, j := range listed {
			ids = append(ids, j.ID)
		}
		equal(t, "ids", fmt.Sprint(ids), want)
	}
}
