package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/workflowtest"
)

const smallTrue = `command: ["true"], resources: {cpus: 0.05}`

// BenchmarkTenThousandWorkflows is what an agent spends in two minutes on the fleet, beside one that is given as many plain
// jobs in one manifest a minute, and one that is idle. The first two are half a minute apart, so that they take turns at the CPUs.
func BenchmarkTenThousandWorkflows(b *testing.B) {
	const size, span = 10_000, 2
	flows, plain, idle := benchNode(b), benchNode(b), benchNode(b)
	manifest, err := json.Marshal(workflowtest.Fleet(size))
	must(b, err)
	flows.apply(string(manifest))
	// newest costs the agent next to nothing, as a list of the jobs would not.
	newest := func(n *node, all bool) int {
		c := api.NewClient(n.socket)
		defer c.Close()
		jobs, err := c.Jobs(b.Context(), api.JobQuery{All: all, Brief: true, Quick: true, Limit: 1})
		if must(b, err); len(jobs) == 0 {
			return 0
		}
		return int(jobs[0].ID)
	}
	first := time.Now().Add(time.Second).Truncate(time.Minute).Add(time.Minute)
	// reach returns just before so many half minutes have passed since the first minute began.
	reach := func(halves int) {
		time.Sleep(time.Until(first.Add(time.Duration(halves)*time.Minute/2 - time.Second/2)))
	}

	reach(0)
	earlier, submitted := newest(flows, true), 0
	flowsAgent, flowsKeeper, idleAgent := meter(b, flows.agent.Process.Pid), meter(b, flows.keeper()), meter(b, idle.agent.Process.Pid)
	reach(1)
	plainAgent, plainKeeper := meter(b, plain.agent.Process.Pid), meter(b, plain.keeper())
	for i := range span {
		reach(2*i + 1)
		steps := newest(flows, true) - earlier
		plain.apply(strings.Repeat("- {kind: Job, "+smallTrue+"}\n", steps-submitted))
		submitted = steps
	}
	reach(2 * span)
	share, steps := flowsAgent(), newest(flows, true)-earlier
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(share, "%agent")
	b.ReportMetric(flowsKeeper(), "%keeper")
	b.ReportMetric(idleAgent(), "%agent-idle")
	equal(b, "a step that has not ended in its minute", newest(flows, false), 0)
	reach(2*span + 1)
	floor := plainAgent()
	b.ReportMetric(floor, "%agent-plain")
	b.ReportMetric(plainKeeper(), "%keeper-plain")
	b.ReportMetric(share/floor, "x-plain")
	b.ReportMetric(float64(steps)/span, "steps/min")
	b.ReportMetric(float64(submitted)/span, "plain/min")

	succeeded := func(n *node) int {
		jobs := get[[]api.Job](n.client, "jobs", "--all")
		return len(slices.DeleteFunc(jobs, func(j api.Job) bool { return j.Status.State != api.Succeeded }))
	}
	equal(b, "plain jobs that succeeded", succeeded(plain), submitted)
	if got := succeeded(flows) - earlier; steps < span*size/10 || got < steps {
		b.Errorf("%d steps were submitted and %d succeeded; want at least %d", steps, got, span*size/10)
	}
}
