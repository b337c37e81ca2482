package sim_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
)

// A line of want is the start of what is told of an event: its node, its CPUs, its GPUs and its resources.
func TestPlacement(t *testing.T) {
	for _, tt := range []struct{ name, workload, want string }{
		{"NUMA nodes share out the memory and the GPUs", `Node name: n, resources: {cpus: 8, mem: 8G, gpus: 4}, numa: 2, numaPolicy: single-numa-node
			Job name: a, resources: {cpus: 1, mem: 3G}
			Job name: b, resources: {cpus: 1, mem: 3G, gpus: 2}
			Job name: waits, resources: {cpus: 1, mem: 2G}`, `
			0 start a n [0] []
			0 start b n [4] [2 3]`},
		{"a live node keeps its NUMA nodes, its faults and its flags", `Node name: n, status: {oversell: 2, numaPolicy: restricted, ` +
			`capacity: {cpus: 6, mem: 8G, gpus: 1}, numa: [{id: 0, cpus: 2, mem: 4G}, {id: 8, cpus: 4, mem: 4G}], gpus: [{numa: 0, fault: hot}, {numa: 8}]}
			Job name: gpu, resources: {cpus: 2, gpus: 1}
			Job name: waits, resources: {cpus: 3}, priority: -1
			Job name: shared, resources: {cpus: 2.5}, array: 1-2, sim: {submit: 1s}
			Policy backfill: greedy`, `
			0 start gpu n [2-3] [1]
			1 start shared n []
			1 start shared n []`},
		{"fractions oversell", `Node name: n, resources: {cpus: 1}, oversell: 1.5
			Job name: a, resources: {cpus: 0.5}, array: 1-4`, `
			0 start a
			0 start a
			0 start a`},
		{"counted resources, and scratch with and without a limit", `Node name: a, resources: {cpus: 4, scratch: 1G, ip: 1}
			Node name: b, resources: {cpus: 4}
			Job name: ip, resources: {mem: 1M, ip: 1, scratch: 1M}, array: 1-2, sim: {runtime: 1s}
			Job name: disk, resources: {scratch: 2T}, sim: {submit: 5s}`, `
			0 start ip a [0] [] {"cpus":1,"mem":1048576,"gpus":0,"scratch":1048576,"ip":1}
			1 end ip
			1 start ip a
			2 end ip
			5 start disk b`},
		{"a scavenger has a size, and no CPUs", `Node name: n, resources: {cpus: 2, mem: 1G}
			Job name: idle, class: scavenger, resources: {cpus: 1, mem: 1M}`, `
			0 start idle n [] [] {"cpus":1,"mem":1048576,"gpus":0}`},
		{"replicas follow a balancer", `Node name: dear, resources: {cpus: 2}
			Node name: cheap, resources: {cpus: 1}, labels: {price: low}
			Balancer name: thrift, tiers: [{selector: price=low, priority: 5}]
			Service name: web
			Service name: web, replicas: 2, sim: {submit: 1m}
			Service name: web, sim: {submit: 2m}`, `
			0 start web cheap
			60 start web dear
			120 end web dear`},
		{"an update makes its own room", `Node name: n, resources: {cpus: 1}
			Service name: web
			Service name: web, env: {V: "2"}, sim: {submit: 1m}`, `
			0 start web
			60 end web
			60 start web`},
	} {
		var got []string
		_, err := sim.Run(workload(t, tt.workload), sim.Options{
			Refused: func(_, _, name string, why error) { got = append(got, name+": "+why.Error()) },
			Event: func(e sim.Event) error {
				resources, err := json.Marshal(e.Resources)
				got = append(got, fmt.Sprintf("%v %s %s %s [%s] %v %s", e.T, e.Type, e.Job, e.Node, e.CPUSet, e.GPUs, resources))
				return err
			},
		})
		if err != nil || !slices.EqualFunc(got, lines(tt.want), strings.HasPrefix) {
			t.Errorf("%s: got %v and\n\t\t\t%s\nwant%s", tt.name, err, strings.Join(got, "\n\t\t\t"), tt.want)
		}
	}
}

// crowded is a random workload of jobs and services that use the rules of placement at once.
func crowded(t *testing.T, seed uint64) *sim.Workload {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	text := `Node name: a, count: 2, resources: {cpus: 8, mem: 8G, gpus: 4, ip: 3}, numa: 2, labels: {rack: a, billing: prepaid}
		Node name: b, count: 2, resources: {cpus: 8, mem: 8G, gpus: 2}, numa: 4, numaPolicy: restricted, oversell: 2, labels: {rack: b}
		Node name: c, resources: {cpus: 8, ip: 1}, labels: {rack: c}, sim: {fail: 20m}
		Node name: d, resources: {cpus: 4}, labels: {rack: c, role: burst}
		Policy preempt: true, reclaim: true, placement: ` + pick("pack", "balance") + `
		Queue name: q, weight: 2`
	for i := range 80 {
		fields := fmt.Sprintf("queue: %s, priority: %d, labels: {app: %s}, resources: {%s}, %s", pick("q", "default"), random.IntN(2), pick("x", "y"),
			pick("cpus: 0.5", "cpus: 1, mem: 3G", "cpus: 3", "cpus: 2, gpus: 2", "cpus: 1, gpus: 0.4", "cpus: 1, ip: 1"),
			pick("numa: best-effort", "numa: single-numa-node", "spread: [{key: rack, max: 2}]", "apart: [{selector: app=x}]", "near: [{selector: app=y, key: rack}]",
				"class: scavenger", "burst: true", "prefer: [{selector: rack=b}]"))
		if submit := 30 * random.IntN(80); i%8 == 0 {
			text += fmt.Sprintf("\nService name: s%d, replicas: %d, %s, sim: {submit: %ds}", random.IntN(2), random.IntN(4), fields, submit)
		} else {
			text += fmt.Sprintf("\nJob name: j%d, %s, %s, sim: {submit: %ds, runtime: %ds}",
				i, fields, pick("array: 1-4", "tasks: 3", "tasks: 4, minTasks: 2", "time: 5m"), submit, random.IntN(400))
		}
	}
	return workload(t, text)
}

func TestCrowdedReplaysEndAlike(t *testing.T) {
	for seed := range uint64(12) {
		w := crowded(t, seed)
		options := sim.Options{Until: new(api.Duration(24 * time.Hour))}
		first, result := story(t, w, options)
		if again, same := story(t, w, options); !slices.Equal(first, again) || !reflect.DeepEqual(result, same) {
			t.Errorf("seed %d: two replays differ", seed)
		}
		var last float64
		for _, line := range first {
			_, _ = fmt.Sscan(line, &last) // only events begin with a time
		}
		if result.Placements < 50 || last > 12*3600 {
			t.Errorf("seed %d: %d placements, and the last event is at %v s", seed, result.Placements, last)
		}
	}
}
