package cli

import (
	"cmp"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/sim"
)

var gpuSeeds = flag.Int("gpu-seeds", 1, "replay the GPU trace with this many seeds")

// traceRow is a node or a pod of the GPU trace, in thousandths of CPUs and GPUs, and in MiB.
type traceRow struct{ cpus, mem, gpus int }

func (r traceRow) String() string {
	fields := fmt.Sprintf("cpus: %g, gpus: %g", float64(r.cpus)/1000, float64(r.gpus)/1000)
	if r.mem > 0 {
		fields += fmt.Sprintf(", mem: %dM", r.mem)
	}
	return "resources: {" + fields + "}"
}

func readGPUTrace(t *testing.T, file string) (rows []traceRow) {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	data := cmp.Or(os.Getenv("MUSTER_TESTDATA"), "../shared/data")
	if !filepath.IsAbs(data) {
		data = filepath.Join("../../../..", data) // from the repository's root
	}
	if _, err := os.Stat(data); err != nil {
		t.Skipf("skipped for want of test data (%v): set MUSTER_TESTDATA", err)
	}
	f, err := os.Open(filepath.Join(data, "gpu-trace", file))
	must(err)
	defer f.Close()
	text, err := gzip.NewReader(f)
	must(err)
	records, err := csv.NewReader(text).ReadAll()
	must(err)
	for _, record := range records[1:] {
		column := func(name string, absent int) int {
			i := slices.Index(records[0], name)
			if i < 0 {
				return absent
			}
			n, err := strconv.Atoi(record[i])
			must(err)
			return n
		}
		rows = append(rows, traceRow{column("cpu_milli", 0), column("memory_mib", 0), column("num_gpu", column("gpu", 0)) * column("gpu_milli", 1000)})
	}
	return rows
}

// overfill is the experiment of Weng et al., "Beware of Fragmentation" (ATC'23): the pods in a random order, and then more
// drawn from them until they ask for 130% of the GPUs. They come one at a time, and none ends.
func overfill(nodes, pods []traceRow, seed uint64) (workload string, jobs int) {
	var b strings.Builder
	b.WriteString("- {kind: Policy, backfill: greedy}\n")
	gpus := 0
	for i, n := range nodes {
		fmt.Fprintf(&b, "- {kind: Node, name: n%d, %s}\n", i, n)
		gpus += n.gpus
	}
	random := rand.New(rand.NewPCG(seed, 0))
	order := random.Perm(len(pods))
	for asked := 0; jobs < len(pods) || asked < gpus*13/10; jobs++ {
		if jobs == len(order) {
			order = append(order, random.IntN(len(pods)))
		}
		pod := pods[order[jobs]]
		fmt.Fprintf(&b, "- {kind: Job, name: p%d, %s, sim: {submit: %ds}}\n", jobs, pod, jobs)
		asked += pod.gpus
	}
	return b.String(), jobs
}

func TestGPUTrace(t *testing.T) {
	const published = 0.9539 // the mean of the paper's own policy, FGD
	nodes, pods := readGPUTrace(t, "openb_node_list_gpu_node.csv.gz"), readGPUTrace(t, "openb_pod_list_default.csv.gz")
	mean := 0.0
	for seed := 1; seed <= *gpuSeeds; seed++ {
		workload, jobs := overfill(nodes, pods, uint64(seed))
		file := filepath.Join(t.TempDir(), "workload.yaml")
		if err := os.WriteFile(file, []byte(workload), 0o600); err != nil {
			t.Fatal(err)
		}
		var out, notices strings.Builder
		start := time.Now()
		if status := newApp(nil, &out, &notices).main([]string{"sim", file, "-o", "json"}); status != 0 {
			t.Fatalf("muster sim exits %d: %s", status, notices.String())
		}
		var got sim.Result
		if err := json.Unmarshal([]byte(out.String()), &got); err != nil || got.Jobs != jobs {
			t.Fatalf("the pool took %d of %d jobs (%v): %s", got.Jobs, jobs, err, notices.String())
		}
		t.Logf("seed %d: %.2f%% of the GPUs are allocated, to %d of %d jobs, in %.1f s", seed, 100*got.Allocated.GPUs, got.Placements, jobs, time.Since(start).Seconds())
		mean += got.Allocated.GPUs / float64(*gpuSeeds)
	}
	if t.Logf("mean: %.2f%%", 100*mean); mean <= published {
		t.Errorf("want more than the published %.2f%%", 100*published)
	}
}
