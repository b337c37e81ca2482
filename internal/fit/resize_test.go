package fit

import (
	"math/bits"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestResize(t *testing.T) {
	// Node n has the CPUs 4n to 4n+3, the GPU n, and 100 of memory. Nodes 0 and 1 are close, and so are 2 and 3.
	four := NewMachine(machine(4, 1, 4, 1), even(4, 100), linked(4, 1, tree), None)
	single := NewMachine(machine(4, 1, 4, 1), even(4, 100), nil, SingleNode)
	// Node 0 is cores 0-3 and node 1 cores 4-7, two cores to a cache; core c has the threads c and c+8.
	smt := NewMachine(machine(2, 2, 2, 2), even(2, 100), nil, None)
	on := func(cpus ...int) Grant { return Grant{CPUs: NewCPUSet(cpus...)} }
	bound := func(g Grant, mem ...int64) Grant {
		for id, n := range mem {
			if n >= 0 {
				g.Bound = append(g.Bound, Portion{NUMA: id, Mem: n})
			}
		}
		return g
	}
	withGPUs := func(g Grant, gpus ...int) Grant {
		g.GPUs, g.Share = NewCPUSet(gpus...), Whole
		return g
	}
	wide := bound(on(0, 1, 2, 4, 5, 6), 20, 40)
	for _, tt := range []struct {
		name        string
		m           *Machine
		has, others Grant
		r           Request
		want        string
	}{
		{"a sibling first", smt, on(3), on(0), Request{CPUs: 2}, "cpus 3,11"},
		{"then its cache", smt, on(3), on(), Request{CPUs: 4}, "cpus 2-3,10-11"},
		{"then whole cores of its node", smt, on(7, 15), on(6, 14, 4), Request{CPUs: 4}, "cpus 5,7,13,15"},
		{"then the nearest node", four, on(12, 13), on(), Request{CPUs: 5}, "cpus 8,12-15"},
		{"even if that is too small", four, on(12, 13, 14, 15), on(8, 9, 10), Request{CPUs: 6}, "cpus 0,11-15"},
		{"but under a policy the fewest", four, on(12, 13, 14, 15), on(8, 9, 10), Request{CPUs: 6, Policy: BestEffort}, "cpus 0-1,12-15"},
		{"too few are free", smt, on(0), on(1), Request{CPUs: 16}, ""},
		{"a node that gives CPUs is bound", four, bound(on(0), 50), on(), Request{CPUs: 5, Mem: 50}, "cpus 0-4 0:50 1:0"},
		{"single stays", four, bound(on(0), 50), on(1), Request{CPUs: 4, Mem: 50, Policy: SingleNode}, ""},
		{"by the machine's policy too", single, bound(on(0), 50), on(), Request{CPUs: 5, Mem: 50}, ""},
		{"restricted does not spill", four, bound(on(0), 50), on(1), Request{CPUs: 4, Mem: 50, Policy: Restricted}, ""},
		{"until it needs two nodes", four, bound(on(0), 50), on(1), Request{CPUs: 5, Mem: 50, Policy: Restricted}, "cpus 0,2-5 0:50 1:0"},

		{"whole cores are kept", smt, on(0, 1, 2, 9), on(), Request{CPUs: 2}, "cpus 1,9"},
		{"beside its memory", four, wide, on(), Request{CPUs: 2, Mem: 60}, "cpus 4-5 0:20 1:40"},
		{"beside its GPU", four, withGPUs(wide, 0), on(), Request{CPUs: 2, Mem: 60}, "cpus 0-1 0:20 1:40 gpus 0"},
		{"on the fewest nodes", four, bound(on(0, 1, 2, 4), 10, 50), on(), Request{CPUs: 2, Mem: 60}, "cpus 0-1 0:10 1:50"},
		{"restricted narrows", four, wide, on(), Request{CPUs: 3, Mem: 60, Policy: Restricted}, "cpus 4-6 0:0 1:60"},
		{"not if its CPUs lie apart", four, wide, on(), Request{CPUs: 4, Mem: 60, Policy: Restricted}, ""},
		{"nor its GPUs", four, withGPUs(wide, 0, 1), on(), Request{CPUs: 3, Mem: 60, Policy: Restricted}, ""},
		{"nor without the memory", four, wide, bound(on(), 70, 50), Request{CPUs: 3, Mem: 60, Policy: Restricted}, ""},

		{"less memory", four, wide, on(), Request{CPUs: 6, Mem: 30, Policy: SingleNode}, "cpus 0-2,4-6 0:10 1:20"},
		{"more memory", four, wide, bound(on(), -1, 55), Request{CPUs: 6, Mem: 100}, "cpus 0-2,4-6 0:55 1:45"},
		{"memory spills", four, bound(on(8), -1, -1, 50), on(), Request{CPUs: 1, Mem: 120}, "cpus 8 2:100 3:20"},
		{"but not from a single node", single, bound(on(0), 50), on(), Request{CPUs: 1, Mem: 120}, ""},
		{"unbound stays so", four, on(0), on(), Request{CPUs: 2, Mem: 500}, "cpus 0-1"},
		{"shared", single, withGPUs(on(), 1), on(), Request{Mem: 500}, "cpus  gpus 1"},
		{"shared for life", four, on(), on(), Request{CPUs: 1}, ""},
		{"pinned for life", four, on(0), on(), Request{}, ""},
	} {
		got := ""
		tt.r.Limited = len(tt.has.Bound) > 0
		if g, ok := tt.m.Resize(Taken{}.With(tt.has).With(tt.others), tt.has, tt.r); ok {
			got = describe(g, Fits)
		}
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

// setOf is the NUMA nodes, as bits, on which a grant has CPUs, memory, or GPUs that have CPUs beside them.
func (w world) setOf(g Grant) (set uint) {
	for _, c := range w.cpus {
		if g.CPUs.Has(c.ID) || slices.ContainsFunc(slices.Collect(g.GPUs.All()), func(gpu int) bool { return w.gpus[gpu].NUMA == c.NUMA }) {
			set |= 1 << c.NUMA
		}
	}
	for _, p := range g.Bound {
		set |= uint(min(p.Mem, 1)) << p.NUMA
	}
	return set
}

// verifyResize checks all that holds of any resize that succeeds.
func (w world) verifyResize(t *rapid.T, others Taken, has, g Grant, r Request) {
	if g.CPUs.Len() != r.CPUs || g.CPUs.Common(w.CPUs().Without(others.CPUs)) != r.CPUs || g.CPUs.Common(has.CPUs) != min(r.CPUs, has.CPUs.Len()) {
		t.Fatal("its CPUs are not its own and free ones")
	}
	if !slices.Equal(g.GPUs, has.GPUs) || g.Share != has.Share || (len(g.Bound) > 0) != (len(has.Bound) > 0) {
		t.Fatal("its GPUs have changed, or whether it is bound")
	}
	isBound := func(id int) bool { return slices.ContainsFunc(g.Bound, func(p Portion) bool { return p.NUMA == id }) }
	var sum int64
	for i, p := range g.Bound {
		_, _, free, _ := w.holds(1<<p.NUMA, others, 0)
		if sum += p.Mem; p.Mem < 0 || p.Mem > free || i > 0 && g.Bound[i-1].NUMA >= p.NUMA {
			t.Fatalf("%v is out of order, or not free", p)
		}
	}
	if len(g.Bound) > 0 && (sum != r.Mem || slices.ContainsFunc(has.Bound, func(p Portion) bool { return !isBound(p.NUMA) }) ||
		slices.ContainsFunc(w.cpus, func(c CPU) bool { return g.CPUs.Has(c.ID) && !isBound(c.NUMA) })) {
		t.Fatal("its memory does not add up, or a node is missing")
	}
	if width := bits.OnesCount(w.setOf(g)); r.CPUs > 0 && width > w.widthFor(r) {
		t.Fatalf("it is on %d NUMA nodes", width)
	}
}

// widthFor is the most NUMA nodes that a request's policy allows.
func (w world) widthFor(r Request) int {
	width := w.numa
	for set := uint(1); set < 1<<w.numa && r.Policy >= Restricted; set++ {
		if total, _, _, _ := w.holds(set, Taken{}, 0); total >= r.CPUs || r.Policy == SingleNode {
			width = min(width, bits.OnesCount(set))
		}
	}
	return width
}

// mustResize reports whether there is no excuse for a failure: only one resource moves, and some set that the policy allows has it.
func (w world) mustResize(others Taken, has Grant, was, r Request) bool {
	if r.CPUs < was.CPUs || r.CPUs == was.CPUs && (r.Mem <= was.Mem || len(has.Bound) == 0) {
		return r.Mem <= was.Mem && (r.CPUs == was.CPUs || r.Policy != Restricted)
	}
	own := w.setOf(has)
	for set := own; set < 1<<w.numa; set = (set + 1) | own {
		_, cpus, mem, _ := w.holds(set, others, 0)
		if bits.OnesCount(set) <= w.widthFor(r) && cpus >= r.CPUs && (r.Mem <= was.Mem || r.CPUs == was.CPUs && mem >= r.Mem) {
			return true
		}
	}
	return false
}

func TestResizingBreaksNoPolicyAndOverbooksNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, rapid.IntRange(1, 6).Draw(t, "numa"))
		var taken Taken
		var grants []Grant
		var requests []Request
		for range 4 {
			r := w.drawRequest(t)
			if g, o := w.Place(taken, r); o == Fits {
				r.Limited = len(g.Bound) > 0
				taken, grants, requests = taken.With(g), append(grants, g), append(requests, r)
			}
		}
		for step := range 10 * len(grants) {
			i, next := step%len(grants), w.drawRequest(t)
			has, r, others := grants[i], requests[i], taken.Without(grants[i])
			what := rapid.IntRange(0, 2).Draw(t, "what")
			if what != 0 && r.CPUs > 0 {
				r.CPUs = max(next.CPUs, 1)
			}
			if what != 1 {
				r.Mem = next.Mem
			}
			before := describe(has, Fits)
			g, ok := w.Resize(taken, has, r)
			t.Logf("%s to %+v beside %+v: %s, %v", before, r, others, describe(g, Fits), ok)
			if again, _ := w.Resize(taken, has, r); !reflect.DeepEqual(g, again) || describe(has, Fits) != before {
				t.Fatal("it has changed what it was given")
			}
			if ok {
				w.verifyResize(t, others, has, g, r)
				taken, grants[i], requests[i] = others.With(g), g, r
			} else if w.mustResize(others, has, requests[i], r) {
				t.Fatal("there was room")
			}
		}
	})
}
