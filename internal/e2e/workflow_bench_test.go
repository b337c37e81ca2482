package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/api"
)

const smallTrue = `command: ["true"], resources: {cpus: 0.05}`

// fleet is a manifest of the workflows that the benchmark of internal/workflow runs on a virtual clock.
func fleet(size int) string {
	var manifest strings.Builder
	zones := []string{"UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata"}
	for i := range size {
		cron, upstream := "* * * * *", fmt.Sprintf("dependsOn: [{workflow: w%d}]", i%(size/20))
		switch {
		case i < size/20:
			upstream = ""
		case i >= size/2:
			cron = fmt.Sprintf("%d %d * * *", i%60, i%24)
		case i >= size/10:
			cron = fmt.Sprintf("%d * * * *", i%60)
		}
		fields := fmt.Sprintf("deadline: 36h, schedule: {cron: %q, timeZone: %s}, %s", cron, zones[i%len(zones)], upstream)
		manifest.WriteString(flow(fmt.Sprint("w", i), fields, "{name: s, "+smallTrue+"}"))
	}
	return manifest.String()
}

// meter returns a function that gives the share of one CPU, in percent, that a process has used since. Its children do not count.
func meter(b *testing.B, pid int) func() float64 {
	used := func() float64 {
		p, err := procfs.NewProc(pid)
		must(b, err)
		stat, err := p.Stat()
		must(b, err)
		return stat.CPUTime()
	}
	before, since := used(), time.Now()
	return func() float64 { return 100 * (used() - before) / time.Since(since).Seconds() }
}

// BenchmarkTenThousandWorkflows is what an agent spends in two minutes on the fleet, beside one that is given as many plain
// jobs in one manifest a minute, and one that is idle. The first two are half a minute apart, so that they take turns at the CPUs.
func BenchmarkTenThousandWorkflows(b *testing.B) {
	const size, span = 10_000, 2
	flows, plain, idle := benchNode(b), benchNode(b), benchNode(b)
	flows.apply(fleet(size))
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
