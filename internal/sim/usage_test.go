package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/sim"
)

const resizing = "Queue name: default, resize: {interval: 1m, window: 1m, cpu: inc-dec, mem: inc-dec, headroom: 0%"

func TestUsage(t *testing.T) {
	for _, s := range []struct{ name, workload, want string }{
		{"a sample counts once it has ended, and the last goes on", `
			Node name: n, resources: {cpus: 8}
			Queue name: default, resize: {interval: 1m, window: 10m, cpu: inc-dec, mem: inc-dec, headroom: 10%}
			Job name: a, resources: {cpus: 0.5, mem: 1M}, sim: {submit: 10s, usage: {every: 5m, cpus: [1.2, 0.4], mem: [100M]}}`, `
			10 start a 0.5 1M
			310 resize a 1.32 110M
			910 resize a 0.44 110M`},
		{"a pinned task grows in place, and a list that is left out moves nothing", `
			Node name: n, resources: {cpus: 8}, numa: 2
			` + resizing + `}
			Job name: a, numa: single-numa-node, resources: {cpus: 1, mem: 1G}, sim: {runtime: 5m, usage: {every: 1m, cpus: [2.6, 7, 0]}}`, `
			0 start a 1 1G 0
			60 resize a 3 1G 0-2
			120 resize a 4 1G 0-3
			180 resize a 1 1G 0
			300 end a 1 1G 0`},
		{"what is freed goes to a waiting job, and growth waits for room", `
			Node name: n, resources: {cpus: 4}
			` + resizing + `}
			Job name: idle, resources: {cpus: 4, mem: 1G}, sim: {usage: {every: 1m, cpus: [0, 4]}}
			Job name: next, resources: {cpus: 2, mem: 1G}, sim: {runtime: 1h}`, `
			0 start idle 4 1G 0-3
			60 resize idle 1 1G 0
			60 start next 2 1G 1-2
			120 resize idle 2 1G 0,3
			3660 end next 2 1G 1-2
			3660 resize idle 4 1G 0-3`},
		{"the hard limit kills, and a retry has more", `
			Node name: n, resources: {cpus: 4}
			Job name: a, retries: 1, oomGrowth: 2, resources: {cpus: 0.5, mem: 1G}, sim: {runtime: 5m, usage: {every: 1m, mem: [1G, 2G]}}`, `
			0 start a 0.5 1G
			60 end a 0.5 1G oom
			70 start a 0.5 2G
			370 end a 0.5 2G`},
		{"where memory may grow, the limit is the queue's", `
			Node name: n, resources: {cpus: 4}
			` + resizing + `, max: {mem: 2G}}
			Job name: a, resources: {cpus: 0.5, mem: 1M}, sim: {usage: {every: 1m, mem: [2G, 2G, 3G]}}`, `
			0 start a 0.5 1M
			60 resize a 0.5 2G
			120 end a 0.5 2G oom`},
		{"a node that runs short evicts the task furthest above its booking", `
			Node name: n, resources: {cpus: 4, mem: 8G}
			` + resizing + `}
			Job name: a, resources: {cpus: 0.5, mem: 4G}, sim: {runtime: 90s, usage: {every: 1m, mem: [4G, 5G]}}
			Job name: b, resources: {cpus: 0.5, mem: 1G}, sim: {runtime: 2m, usage: {every: 1m, mem: [1G, 4G]}}`, `
			0 start a 0.5 4G
			0 start b 0.5 1G
			60 evict b 0.5 1G
			60 start b 0.5 4G
			90 end a 0.5 4G
			120 resize b 0.5 1G
			180 end b 0.5 1G`},
		{"a scavenger has what is measured to be unused", `
			Node name: n, resources: {cpus: 4, mem: 8G}
			Job name: owner, resources: {cpus: 4, mem: 1G}, sim: {runtime: 3m, usage: {every: 1m, cpus: [4, 1, 4]}}
			Job name: s, class: scavenger, resources: {cpus: 2, mem: 1G}, sim: {runtime: 2m}`, `
			0 start owner 4 1G 0-3
			60 start s 2 1G
			120 evict s 2 1G
			180 end owner 4 1G 0-3
			180 start s 2 1G
			300 end s 2 1G`},
		{"a replica is resized, until its node fails", `
			Node name: n, resources: {cpus: 4}, sim: {fail: 2m}
			` + resizing + `}
			Service name: web, resources: {cpus: 0.5, mem: 1G}, sim: {usage: {every: 1m, cpus: [2, 3]}}`, `
			0 start web 0.5 1G
			60 resize web 2 1G
			720 lost web 2 1G`},
	} {
		t.Run(s.name, func(t *testing.T) {
			var got []string
			_, err := sim.Run(workload(t, s.workload), sim.Options{Event: func(e sim.Event) error {
				got = append(got, strings.Join(strings.Fields(fmt.Sprintln(e.T, e.Type, e.Job, e.Resources.CPUs, e.Resources.Mem, e.CPUSet, e.Reason)), " "))
				return nil
			}})
			if err != nil || !slices.Equal(got, lines(s.want)) {
				t.Errorf("got %v and\n\t\t\t%s\nwant%s", err, strings.Join(got, "\n\t\t\t"), s.want)
			}
		})
	}
}

func TestUtilisationFollowsResizes(t *testing.T) {
	_, got := story(t, workload(t, `
		Node name: n, resources: {cpus: 4}
		`+resizing+`}
		Job name: a, resources: {cpus: 4}, sim: {runtime: 4m, usage: {every: 1m, cpus: [2]}}`), sim.Options{})
	if got.Resizes != 1 || got.Utilisation != 0.625 {
		t.Errorf("%d resizes and a utilisation of %v, want 1 and 0.625", got.Resizes, got.Utilisation)
	}
}

func TestUsageThatCannotBeReplayed(t *testing.T) {
	for object, want := range map[string]string{
		"Job sim: {usage: {every: 5m}}":                                                   "line 2: sim.usage has no samples",
		"Service name: s, sim: {usage: {every: 1ms, cpus: [1]}}":                          "line 2: sim.usage.every is 1ms",
		"Job sim: {usage: {every: 20000d, cpus: [1, 2]}}":                                 "100 years",
		"Job sim: {usage: {every: 5m, mem: [1G, 65T]}}":                                   "sim.usage.mem has 65T",
		"Service name: s, resources: {mem: 1M}, sim: {usage: {every: 5m, mem: [1G]}}":     "whenever they run out of memory",
		"Job name: s, class: scavenger, array: 1-2, sim: {usage: {every: 5m, mem: [5G]}}": "job s is evicted again and again",
	} {
		if _, err := sim.Run(workload(t, "Node name: n, resources: {cpus: 4, mem: 8G}\n"+object), sim.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", object, err, want)
		}
	}
}
