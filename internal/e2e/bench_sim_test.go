package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// These are the rows of the table that the simulator serves. The time is that of the whole command, which reads the workload too.

// A simWorkload writes one for so many nodes, and returns the number of its tasks.
type simWorkload func(to io.Writer, nodes int, random *rand.Rand) (tasks int)

// writeSimJob draws one of 1,000 shapes, and a run time of up to an hour.
func writeSimJob(to io.Writer, random *rand.Rand, field string) {
	fmt.Fprintf(to, "---\nkind: Job\n%s\nresources: {cpus: %d, mem: %dM}\nsim: {runtime: %ds}\n",
		field, 1+random.IntN(8), 512+128*random.IntN(125), 60+random.IntN(3540))
}

// BenchmarkSimArrays asks for about seven times what the pool holds, all at once.
func BenchmarkSimArrays(b *testing.B) {
	rowSimArrays.simulate(b, "sim of arrays", func(to io.Writer, nodes int, random *rand.Rand) int {
		fmt.Fprintf(to, "{kind: Node, name: n, count: %d, resources: {cpus: 64, mem: 256G}}\n", nodes)
		for range nodes / 10 {
			writeSimJob(to, random, "array: 1-1000")
		}
		return 100 * nodes
	})
}

// BenchmarkSimJobs asks for about six times what the pool holds, all at once.
func BenchmarkSimJobs(b *testing.B) {
	rowSimJobs.simulate(b, "sim of separate jobs", func(to io.Writer, nodes int, random *rand.Rand) int {
		const queues = 100
		fmt.Fprintf(to, "{kind: Node, name: n, count: %d, resources: {cpus: 16, mem: 64G}}\n", nodes)
		for i := range queues {
			fmt.Fprintf(to, "---\n{kind: Queue, name: q%d, weight: %d}\n", i, 1+i%4)
		}
		for range 20 * nodes {
			writeSimJob(to, random, fmt.Sprint("queue: q", random.IntN(queues)))
		}
		return 20 * nodes
	})
}

// simulate fills a row, and remarks on how time and memory grow from a tenth of its size.
func (r row) simulate(b *testing.B, name string, workload simWorkload) {
	const nodes = 10_000
	tenth, full := replay(b, workload, nodes/10), replay(b, workload, nodes)
	r.report(b, measured{muster: figures{full.rate, full.memory}})
	remark(name+": time at ten times the size", figures{tenth.rate.over(full.rate).scaled(10)}, times(10))
	remark(name+": memory at ten times the size", figures{full.memory.over(tenth.memory)}, times(10))
}

type replayed struct{ rate, memory figure }

func replay(b *testing.B, workload simWorkload, nodes int) replayed {
	var text, out bytes.Buffer
	tasks, path := workload(&text, nodes, rand.New(rand.NewPCG(1, 0))), filepath.Join(b.TempDir(), "workload.yaml")
	must(b, os.WriteFile(path, text.Bytes(), 0o600))
	cmd := exec.Command(binary, "sim", path, "-o", "json")
	cmd.Stdout = &out
	d, err := timeCommand(cmd)
	must(b, err)
	var result struct{ Placements int }
	must(b, json.Unmarshal(out.Bytes(), &result))
	equal(b, "placements", result.Placements, tasks)
	return replayed{rate(tasks, d), memory(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10)}
}
