package agent

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/cpuset"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/topology"
)

func TestOfferedNUMA(t *testing.T) {
	// Node 8 has no memory, and node 250 no CPUs.
	machine := &topology.Machine{
		Mem:  400,
		CPUs: []topology.CPU{{ID: 0}, {ID: 1, Core: 1, NUMA: 8}},
		NUMA: []topology.NUMANode{
			{ID: 0, Mem: 300, Distances: []int{10, 40, 80}}, {ID: 8, Distances: []int{40, 10, 90}}, {ID: 250, Mem: 100, Distances: []int{80, 90, 10}},
		},
	}
	all := func(first, last int64) []wire.NUMANode {
		return []wire.NUMANode{{ID: 0, Mem: first, Distances: []int{10, 40, 80}}, {ID: 8, Distances: []int{40, 10, 90}}, {ID: 250, Mem: last, Distances: []int{80, 90, 10}}}
	}
	for name, c := range map[string]struct {
		cfg  Config
		mems cpuset.CPUSet
		mem  int64
		want []wire.NUMANode
	}{
		"all":         {Config{}, cpuset.New(0, 250), 400, all(300, 100)},
		"no cpusets":  {Config{}, cpuset.New(), 400, all(300, 100)},
		"less":        {Config{Mem: 200}, cpuset.New(), 200, all(200, 100)},
		"a rehearsal": {Config{Mem: 1 << 60, Enforce: "none"}, cpuset.New(), 1 << 60, all(3<<58, 1<<58)},
		"confined":    {Config{}, cpuset.New(0), 300, []wire.NUMANode{{ID: 0, Mem: 300, Distances: []int{10, 40}}, {ID: 8, Distances: []int{40, 10}}}},
		"reserved": {
			Config{ReservedCPUs: "1"}, cpuset.New(), 400,
			[]wire.NUMANode{{ID: 0, Mem: 300, Distances: []int{10, 80}}, {ID: 250, Mem: 100, Distances: []int{80, 10}}},
		},
	} {
		host, err := describeHost(c.cfg, machine, []int{0, 1}, c.mems)
		if diff := cmp.Diff(c.want, host.NUMA); err != nil || diff != "" || host.Mem != c.mem {
			t.Errorf("%s: %v, %d bytes\n%s", name, err, host.Mem, diff)
		}
	}
	if _, err := describeHost(Config{Mem: 400}, machine, []int{0, 1}, cpuset.New(0)); err == nil {
		t.Error("memory that the agent may not use was offered")
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	with := func(name, amount string) map[string]string { return map[string]string{name: amount} }
	for want, cfg := range map[string]Config{
		"from 1 to 100":             {Oversell: 100.5},
		"oversell is 0.5":           {Oversell: 0.5},
		"oversell is NaN":           {Oversell: math.NaN()},
		"single-numa-node":          {NUMA: "strict"},
		"whole number":              {Resources: with("ip", "1.5")},
		"ip is -1":                  {Resources: with("ip", "-1")},
		"letters and digits":        {Resources: with("a b", "1")},
		"give --mem":                {Resources: with("mem", "1G")},
		"give a unit":               {Resources: with("scratch", "20")},
		"only --enforce none":       {Resources: with("gpus", "2")},
		"from 0 to 1024":            {Resources: with("gpus", "2000"), Enforce: "none"},
		"is not a folder":           {ScratchDir: "/dev/null/scratch"},
		"leave out numa, resources": {SubmitOnly: true, NUMA: api.NUMANone, Resources: with("ip", "1")},
	} {
		if err := cfg.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestDefaultScratch(t *testing.T) {
	const gib = int64(api.GiB)
	for room, want := range map[int64]int64{0: 0, 1 << 20: 0, 100 * gib: 88 * gib, 106 * gib: 88 * gib, math.MaxInt64: limit.Count} {
		if got := defaultScratch(room); got != want {
			t.Errorf("room of %s gives %s, want %s", api.Size(room), api.Size(got), api.Size(want))
		}
	}
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"muster-agent": 0o711, "muster-other": 0o755} {
		task := filepath.Join(dir, name, "1.0.1")
		for _, err := range []error{
			os.MkdirAll(task, 0o700), os.Chmod(filepath.Dir(task), mode),
			os.WriteFile(filepath.Join(task, "data"), make([]byte, 4<<20), 0o600), os.Symlink("/usr", filepath.Join(task, "link")),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	if got := held(dir) >> 20; got != 4 {
		t.Errorf("the scratch folders hold %dM, want 4M", got)
	}
}
