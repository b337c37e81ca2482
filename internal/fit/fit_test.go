package fit

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// machine numbers threads as Linux does on x86: the first of every core, then the second.
func machine(numa, cachesPerNUMA, coresPerCache, threads int) []CPU {
	cores := numa * cachesPerNUMA * coresPerCache
	cpus := make([]CPU, cores*threads)
	for id := range cpus {
		core := id % cores
		cpus[id] = CPU{id, core, core / coresPerCache, core / coresPerCache / cachesPerNUMA}
	}
	return cpus
}

func TestPick(t *testing.T) {
	// NUMA node 0 is cores 0-3 and node 1 cores 4-7, two cores to a cache; core c has the threads c and c+8.
	layout := NewLayout(machine(2, 2, 2, 2))
	for _, tt := range []struct {
		name  string
		taken []int
		n     int
		want  string
	}{
		{"a whole core", nil, 2, "0,8"},
		{"one cache", nil, 4, "0-1,8-9"},
		{"one NUMA node", nil, 8, "0-3,8-11"},
		{"a single thread fills a split core", []int{5}, 1, "13"},
		{"a pair passes split cores by", []int{0, 1}, 2, "2,10"},
		{"the NUMA node that holds it all", []int{0, 8}, 8, "4-7,12-15"},
		{"the tightest cache", []int{2, 10}, 2, "3,11"},
		{"split cores last", []int{0, 1, 2, 3, 4, 5, 6}, 3, "7,14-15"},
		{"too many", []int{0}, 16, ""},
	} {
		if got := layout.Pick(NewCPUSet(tt.taken...), tt.n).String(); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestPickTakesExactlyWhatIsFree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 4)
		// Dropping some makes gaps, as offline and reserved CPUs do.
		cpus := slices.DeleteFunc(machine(size.Draw(t, "numa"), size.Draw(t, "caches"), size.Draw(t, "cores"), size.Draw(t, "threads")),
			func(c CPU) bool { return c.ID > 0 && rapid.IntRange(0, 9).Draw(t, "drop") == 9 })
		layout := NewLayout(cpus)
		var taken CPUSet
		for left := len(cpus); left > 0; {
			n := rapid.IntRange(1, left).Draw(t, "n")
			got := layout.Pick(taken, n)
			if got.Len() != n || got.Common(taken) != 0 || got.Common(layout.CPUs()) != n {
				t.Fatalf("%d CPUs of %s beside %s: got %s", n, layout.CPUs(), taken, got)
			}
			taken, left = taken.Union(got), left-n
		}
	})
}

func TestCPUSetAcrossWords(t *testing.T) {
	s := NewCPUSet(0, 2, 3, 63, 64, 65, 200)
	if got, want := s.String(), "0,2-3,63-65,200"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := s.Without(NewCPUSet(64, 65, 200)); !slices.Equal(got, NewCPUSet(0, 2, 3, 63)) {
		t.Errorf("got the words %v", []uint64(got))
	}
}
