package manifest

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
)

// FuzzReadWorkload checks that a refusal names the file, and that whatever is read can be replayed or is refused.
func FuzzReadWorkload(f *testing.F) {
	const node = "{kind: Node, name: n, count: 2, numa: 2, resources: {cpus: 4, gpus: 1}, sim: {fail: 1m}}"
	for _, s := range []string{
		"{kind: Job, name: a, tasks: 3, minTasks: 2, retries: 1, sim: {submit: 1s, runtime: 2m}}, {kind: Job, after: {job: a}}",
		"{kind: Job, id: 3, array: 1-4%2, status: {state: cancelled, submitted: 2027-01-05, started: 2027-01-05, ended: 2027-01-05 00:01}}",
		"{kind: Queue, name: a/b, status: {state: closed}}, {kind: Policy, preempt: true}, {kind: Reservation, name: r, nodes: node=n-1}",
		"{kind: Job, sim: {usage: {every: 5m}}}",
		"{kind: Queue, name: default, resize: {interval: 1m, cpu: inc-dec, mem: inc}}, {kind: Job, sim: {usage: {every: 5m, cpus: [1.2, 0], mem: 2G}}}",
	} {
		f.Add("[" + node + ", " + s + "]")
	}
	f.Fuzz(func(t *testing.T, text string) {
		w, err := ReadWorkload("w.yaml", strings.NewReader(text))
		if err != nil {
			if !strings.Contains(err.Error(), "w.yaml") {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		for _, n := range w.Nodes {
			if n := n.Object; n.Resources.CPUs > 100*api.CPU || n.Count != nil && *n.Count > 100 {
				return // slow, and no different
			}
		}
		_, err = sim.Run(&w.Workload, sim.Options{Until: new(api.Duration(time.Hour))})
		if err != nil && strings.Contains(err.Error(), "scheduler") {
			t.Fatal(err)
		}
	})
}
