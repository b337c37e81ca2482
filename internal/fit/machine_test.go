package fit

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// even is NUMA nodes with the same memory each. Neighbours in a pair are close, and those in a four less so.
func even(n int, mem int64) []Node {
	nodes := make([]Node, n)
	for a := range nodes {
		nodes[a] = Node{ID: a, Mem: mem}
		for b := range n {
			nodes[a].Distances = append(nodes[a].Distances, 10+5*min(bits.Len(uint(a^b)), 3))
		}
	}
	return nodes
}

// linked is n GPUs, so many to a NUMA node.
func linked(n, perNode int, link func(a, b int) int) []GPU {
	gpus := make([]GPU, n)
	for a := range gpus {
		gpus[a].NUMA = a / perNode
		for b := range n {
			gpus[a].Links = append(gpus[a].Links, link(a, b))
		}
	}
	return gpus
}

// tree links pairs best, then fours, and so on.
func tree(a, b int) int { return 8 - bits.Len(uint(a^b)) }

// leaving takes all but some CPUs of each NUMA node, where they are numbered node by node.
func leaving(size int, free ...int) Taken {
	var taken []int
	for node, n := range free {
		for i := n; i < size; i++ {
			taken = append(taken, node*size+i)
		}
	}
	return Taken{CPUs: NewCPUSet(taken...)}
}

func TestPolicies(t *testing.T) {
	for _, tt := range []struct {
		size    int
		free    []int
		request int
		widths  [3]int // under best-effort, restricted and single-numa-node; 0 where it does not fit
	}{
		{16, []int{7, 10}, 9, [3]int{1, 1, 1}},
		{16, []int{8, 8}, 9, [3]int{2, 0, 0}},
		{16, []int{8, 10}, 17, [3]int{2, 2, 0}},
		{16, []int{7, 7}, 17, [3]int{0, 0, 0}},
		{8, []int{4, 4, 4, 4}, 10, [3]int{3, 0, 0}},
	} {
		for i, want := range tt.widths {
			// The stricter policy holds, whether it is the task's or the machine's.
			for _, p := range [][2]Policy{{Policy(i + 1), None}, {BestEffort, Policy(i + 1)}} {
				m := NewMachine(machine(len(tt.free), 1, tt.size, 1), even(len(tt.free), 100), nil, p[0])
				width, o := m.Check(leaving(tt.size, tt.free...), Request{CPUs: tt.request, Policy: p[1]})
				if width != want || (o == Fits) != (want > 0) {
					t.Errorf("%d CPUs of %v under %v: width %d and obstacle %d, want width %d", tt.request, tt.free, p, width, o, want)
				}
			}
		}
	}
}

func describe(g Grant, o Obstacle) string {
	if o != Fits {
		return [...]string{NoCPUs: "no CPUs", NoGPUs: "no GPUs", NoNUMA: "no NUMA"}[o]
	}
	s := "cpus " + g.CPUs.String()
	for _, p := range g.Bound {
		s += fmt.Sprintf(" %d:%d", p.NUMA, p.Mem)
	}
	if len(g.GPUs) > 0 {
		s += " gpus " + g.GPUs.String()
	}
	return s
}

func TestPlace(t *testing.T) {
	// Node n has the CPUs 4n to 4n+3, the GPUs 2n and 2n+1, and 100 of memory.
	cpus := machine(4, 1, 4, 1)
	four := NewMachine(cpus, even(4, 100), linked(8, 2, tree), None)
	// NVLink joins GPUs of different NUMA nodes here: 0 with 4, 1 with 5, and so on.
	across := NewMachine(cpus, even(4, 100), linked(8, 2, func(a, b int) int {
		if a%4 == b%4 {
			return 100
		}
		return tree(a, b)
	}), None)
	faulty := linked(4, 2, tree)
	faulty[0].Fault = "fell off the bus"
	expander := NewMachine(machine(2, 1, 4, 1), []Node{{0, 100, []int{10, 30, 12}}, {1, 100, []int{30, 10, 40}}, {2, 500, []int{12, 40, 10}}}, []GPU{{NUMA: 2}}, None)
	bound := func(mem ...int64) (t Taken) {
		for id, n := range mem {
			t = t.With(Grant{Bound: []Portion{{NUMA: id, Mem: n}}})
		}
		return t
	}
	shares := func(t Taken, gpus ...int64) Taken { t.GPUs = gpus; return t }
	for _, tt := range []struct {
		name  string
		m     *Machine
		taken Taken
		r     Request
		want  string
	}{
		{"unlimited memory is not bound", four, Taken{}, Request{CPUs: 2, Mem: 50}, "cpus 0-1"},
		{"limited memory is", four, Taken{}, Request{CPUs: 2, Mem: 50, Limited: true}, "cpus 0-1 0:50"},
		{"in proportion to the CPUs", four, Taken{}, Request{CPUs: 6, Mem: 90, Limited: true}, "cpus 0-5 0:60 1:30"},
		{"as far as it fits", four, bound(100), Request{CPUs: 16, Mem: 90, Limited: true}, "cpus 0-15 0:0 1:30 2:30 3:30"},
		{"CPUs go where the memory is", four, bound(80, 80), Request{CPUs: 2, Mem: 50, Limited: true}, "cpus 8-9 2:50"},
		{"memory widens to the nearest node", four, leaving(4, 0, 0, 0, 4), Request{CPUs: 2, Mem: 150, Limited: true}, "cpus 12-13 2:50 3:100"},
		{"and last to one without CPUs", expander, Taken{}, Request{CPUs: 2, Mem: 250, Limited: true}, "cpus 0-1 0:100 1:100 2:50"},
		{"a fraction has no policy", four, leaving(4, 0, 0, 0, 0), Request{Mem: 300, Limited: true, Policy: SingleNode}, "cpus "},
		{"one node never binds", NewMachine(cpus[:4], even(1, 10), nil, SingleNode), Taken{}, Request{CPUs: 1, Mem: 50, Limited: true}, "cpus 0"},
		{"nor do nodes of unknown memory", NewMachine(cpus, nil, nil, SingleNode), Taken{}, Request{CPUs: 1, Mem: 50, Limited: true}, "cpus 0"},
		{"memory counts under a policy", four, Taken{}, Request{CPUs: 2, Mem: 150, Policy: Restricted}, "no NUMA"},
		{"best-effort widens for it", four, Taken{}, Request{CPUs: 2, Mem: 150, Policy: BestEffort}, "cpus 0-1 0:100 1:50"},
		{"or leaves it unbound", four, Taken{}, Request{CPUs: 2, Mem: 500, Policy: BestEffort}, "cpus 0-1"},
		{"the tightest node", four, leaving(4, 4, 2, 3, 4), Request{CPUs: 3, Mem: 1, Policy: SingleNode}, "cpus 8-10 2:1"},
		{"near nodes before tight ones", four, leaving(4, 3, 1, 4, 3), Request{CPUs: 6, Mem: 6, Policy: Restricted}, "cpus 8-13 2:4 3:2"},
		{"whole cores before tight nodes", NewMachine(machine(2, 1, 2, 2), nil, nil, SingleNode), Taken{CPUs: NewCPUSet(0, 1)}, Request{CPUs: 2}, "cpus 2,6"},
		{"a whole pair of GPUs, and CPUs beside it", four, shares(Taken{}, Whole), Request{CPUs: 2, GPUs: 2 * Whole}, "cpus 4-5 gpus 2-3"},
		{"the pair that leaves a four whole", four, shares(Taken{}, 0, 0, 0, 0, Whole, Whole), Request{GPUs: 2 * Whole}, "cpus  gpus 6-7"},
		{"one GPU of a broken pair", four, shares(Taken{}, 0, 0, 0, 0, Whole), Request{CPUs: 1, GPUs: Whole}, "cpus 8 gpus 5"},
		{"a GPU that has CPUs beside it", four, leaving(4, 0, 0, 0, 4), Request{CPUs: 1, GPUs: Whole}, "cpus 12 gpus 6"},
		{"more CPUs from the nearest node", four, shares(Taken{}, Whole, Whole, Whole, Whole, Whole, Whole), Request{CPUs: 5, GPUs: Whole}, "cpus 8,12-15 gpus 6"},
		{"NVLink before NUMA", across, Taken{}, Request{CPUs: 1, GPUs: 2 * Whole}, "cpus 0 gpus 0,4"},
		{"unless a policy forbids it", across, Taken{}, Request{CPUs: 1, Mem: 1, GPUs: 2 * Whole, Policy: BestEffort}, "cpus 0 0:1 gpus 0-1"},
		{"close GPUs before near nodes", across, Taken{}, Request{CPUs: 8, Mem: 2, GPUs: 2 * Whole, Policy: Restricted}, "cpus 0-3,8-11 0:1 2:1 gpus 0,4"},
		{"GPUs count under a policy", four, Taken{}, Request{CPUs: 1, GPUs: 3 * Whole, Policy: SingleNode}, "no NUMA"},
		{"a GPU without CPUs goes with any", expander, leaving(4, 0, 4), Request{CPUs: 1, Mem: 1, GPUs: Whole, Policy: SingleNode}, "cpus 4 1:1 gpus 0"},
		{"the fullest GPU that has room", four, shares(Taken{}, 200, 800, 600), Request{GPUs: 300}, "cpus  gpus 2"},
		{"the GPU that was named", four, shares(Taken{}, 200, 800, 600), Request{GPUs: 300, OnGPU: 1}, "cpus  gpus 0"},
		{"unless it is full", four, shares(Taken{}, 200, 800, 600), Request{GPUs: 300, OnGPU: 2}, "cpus  gpus 2"},
		{"or the policy forbids it", four, shares(leaving(4, 0, 4, 4, 4), 200, 800, 600), Request{CPUs: 1, Mem: 1, GPUs: 300, OnGPU: 1, Policy: SingleNode}, "cpus 4 1:1 gpus 2"},
		{"no faulty GPU", NewMachine(cpus, nil, faulty, None), Taken{}, Request{GPUs: 4 * Whole}, "no GPUs"},
		{"too many CPUs", four, Taken{}, Request{CPUs: 17}, "no CPUs"},
		{"a machine with nothing", NewMachine(nil, nil, nil, SingleNode), shares(bound(5), Whole), Request{}, "cpus "},
	} {
		if got := describe(tt.m.Place(tt.taken, tt.r)); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

// A world is a machine as it was described, for the slow and plain answers below.
type world struct {
	cpus  []CPU
	nodes []Node
	gpus  []GPU
	numa  int
	*Machine
}

func drawWorld(t *rapid.T, numa int) world {
	w := world{numa: numa}
	small := rapid.IntRange(0, 4)
	// Node 0 has CPUs and memory. Others may lack either, and the last has memory so that there are so many.
	w.cpus = slices.DeleteFunc(machine(numa, 1, 3, rapid.IntRange(1, 2).Draw(t, "threads")), func(c CPU) bool { return c.ID > 0 && small.Draw(t, "drop") < 2 })
	for id := range numa {
		if mem := int64(small.Draw(t, "mem")); mem > 0 || id == 0 || id == numa-1 {
			w.nodes = append(w.nodes, Node{ID: id, Mem: mem * 25})
		}
	}
	for i := range w.nodes {
		w.nodes[i].Distances = rapid.SliceOfN(rapid.IntRange(10, 13), len(w.nodes), len(w.nodes)).Draw(t, "distances")
	}
	links := map[[2]int]int{}
	w.gpus = linked(rapid.IntRange(0, 7).Draw(t, "gpus"), 1, func(a, b int) int {
		if a < b {
			links[[2]int{a, b}] = small.Draw(t, "link")
		}
		return links[[2]int{min(a, b), max(a, b)}]
	})
	for i := range w.gpus {
		if w.gpus[i].NUMA = rapid.IntRange(-1, numa).Draw(t, "home"); rapid.IntRange(0, 9).Draw(t, "fault") == 9 {
			w.gpus[i].Fault = "broken"
		}
	}
	w.Machine = NewMachine(w.cpus, w.nodes, w.gpus, None)
	return w
}

func (w world) drawRequest(t *rapid.T) Request {
	return Request{
		CPUs: rapid.IntRange(0, len(w.cpus)*2/3+1).Draw(t, "cpus"), Mem: rapid.Int64Range(0, int64(w.numa)*30).Draw(t, "mem"), Limited: rapid.Bool().Draw(t, "limited"),
		GPUs:   rapid.SampledFrom([]int64{0, 0, 0, 300, 600, Whole, 2 * Whole, 3 * Whole}).Draw(t, "gpus"),
		Policy: Policy(rapid.IntRange(0, 3).Draw(t, "policy")), OnGPU: rapid.IntRange(0, 9).Draw(t, "on"),
	}
}

// holds says what a set of NUMA nodes, given as bits, has: CPUs, free CPUs, free memory, and the GPUs with room for a share.
func (w world) holds(set uint, taken Taken, share int64) (total, cpus int, mem int64, gpus []int) {
	withCPUs := uint(0)
	for _, c := range w.cpus {
		if withCPUs |= 1 << c.NUMA; set>>c.NUMA&1 == 1 {
			if total++; !taken.CPUs.Has(c.ID) {
				cpus++
			}
		}
	}
	for _, n := range w.nodes {
		mem += int64(set>>n.ID&1) * (n.Mem - taken.BoundOn(n.ID))
	}
	for i, g := range w.gpus {
		if w.FreeOf(taken, i) >= share && (g.NUMA < 0 || (set|^withCPUs)>>g.NUMA&1 == 1) {
			gpus = append(gpus, i)
		}
	}
	return total, cpus, mem, gpus
}

// linksOf is the weakest link among some GPUs, and the sum.
func (w world) linksOf(gpus []int) []int {
	weakest, sum := 100, 0
	for i, a := range gpus {
		for _, b := range gpus[:i] {
			weakest, sum = min(weakest, w.gpus[a].Links[b]), sum+w.gpus[a].Links[b]
		}
	}
	return []int{weakest, sum}
}

// bruteForce tries every set of NUMA nodes, and every choice of GPUs in the narrowest.
func (w world) bruteForce(taken Taken, r Request) (width int, o Obstacle, links []int) {
	count, share := r.gpus()
	all := uint(1)<<w.numa - 1
	_, cpus, mem, gpus := w.holds(all, taken, share)
	switch {
	case cpus < r.CPUs:
		return 0, NoCPUs, nil
	case len(gpus) < count:
		return 0, NoGPUs, nil
	case w.numa == 1 || mem < r.Mem && r.Policy == BestEffort:
		r.Mem = 0
	}
	m, k, choices := 99, 99, [][]int{gpus}
	for set := uint(1); set <= all && r.Policy != None && r.CPUs > 0; set++ {
		n := bits.OnesCount(set)
		total, cpus, mem, gpus := w.holds(set, taken, share)
		if total >= r.CPUs {
			m = min(m, n)
		}
		if cpus >= r.CPUs && mem >= r.Mem && len(gpus) >= count && n <= k {
			if n < k {
				k, choices = n, nil
			}
			choices = append(choices, gpus)
		}
	}
	if r.Policy == None || r.CPUs == 0 {
		k = 0
	} else if r.Policy == Restricted && k != m || r.Policy == SingleNode && k != 1 {
		return 0, NoNUMA, nil
	}
	for _, gpus := range choices {
		for set := range uint(1) << len(gpus) {
			if bits.OnesCount(set) == count {
				chosen := slices.DeleteFunc(slices.Clone(gpus), func(gpu int) bool { return set>>slices.Index(gpus, gpu)&1 == 0 })
				links = slices.MaxFunc([][]int{links, w.linksOf(chosen)}, slices.Compare)
			}
		}
	}
	return k, Fits, links
}

// verify checks that a grant is all that was asked for, is free, and is on no more NUMA nodes than were promised.
func (w world) verify(t rapid.TB, taken Taken, r Request, g Grant, width int) {
	if g.CPUs.Len() != r.CPUs || g.CPUs.Common(w.CPUs().Without(taken.CPUs)) != r.CPUs || int64(g.GPUs.Len())*g.Share != r.GPUs {
		t.Fatalf("%+v got %+v", r, g)
	}
	used, sum := map[int]bool{}, int64(0)
	for i, p := range g.Bound {
		used[p.NUMA], sum = true, sum+p.Mem
		n := slices.IndexFunc(w.nodes, func(n Node) bool { return n.ID == p.NUMA })
		if i > 0 && g.Bound[i-1].NUMA >= p.NUMA || p.Mem < 0 || p.Mem > 0 && p.Mem+taken.BoundOn(p.NUMA) > w.nodes[n].Mem {
			t.Fatalf("bound %v beside %v", g.Bound, taken.Bound)
		}
	}
	var free int64
	for _, n := range w.nodes {
		free += n.Mem - taken.BoundOn(n.ID)
	}
	if binds := w.numa > 1 && r.CPUs > 0 && (r.Limited || r.Policy != None) && free >= r.Mem; binds != (len(g.Bound) > 0) || binds && sum != r.Mem {
		t.Fatalf("%+v is bound to %v, with %d free", r, g.Bound, free)
	}
	for _, c := range w.cpus {
		if g.CPUs.Has(c.ID) && len(g.Bound) > 0 && !used[c.NUMA] {
			t.Fatalf("CPU %d is not on %v", c.ID, g.Bound)
		}
		if g.CPUs.Has(c.ID) || slices.ContainsFunc(slices.Collect(g.GPUs.All()), func(gpu int) bool { return w.gpus[gpu].NUMA == c.NUMA }) {
			used[c.NUMA] = true
		}
	}
	for gpu := range g.GPUs.All() {
		if w.FreeOf(taken, gpu) < g.Share {
			t.Fatalf("GPU %d has no room", gpu)
		}
	}
	if width > 0 && len(used) > width {
		t.Fatalf("%+v is on %d NUMA nodes, not %d", g, len(used), width)
	}
}

func TestAgainstBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, rapid.IntRange(1, 8).Draw(t, "numa"))
		// It also names a CPU, a NUMA node and a GPU that are gone.
		taken := Taken{}.With(Grant{NewCPUSet(200), []Portion{{NUMA: 50, Mem: 7}}, NewCPUSet(9), Whole})
		var grants []Grant
		for range 12 {
			r := w.drawRequest(t)
			width, o := w.Check(taken, r)
			g, placed := w.Place(taken, r)
			k, want, links := w.bruteForce(taken, r)
			if width != k || o != want || placed != want {
				t.Fatalf("%+v: width %d and obstacles %d and %d, want %d and %d", r, width, o, placed, k, want)
			}
			if o != Fits {
				if len(grants) > 0 {
					taken, grants = taken.Without(grants[0]), grants[1:]
				}
				continue
			}
			w.verify(t, taken, r, g, width)
			if got := w.linksOf(slices.Collect(g.GPUs.All())); !slices.Equal(got, links) {
				t.Fatalf("GPUs %s have the links %v, want %v", g.GPUs, got, links)
			}
			if again, _ := w.Place(taken, r); !reflect.DeepEqual(g, again) {
				t.Fatalf("first %+v, then %+v", g, again)
			}
			for _, other := range grants {
				if _, o := w.Check(taken.Without(other), r); o != Fits {
					t.Fatalf("%+v no longer fits once %+v has gone", r, other)
				}
			}
			taken, grants = taken.With(g), append(grants, g)
		}
	})
}

func TestTheNearestAndTightestSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		free := rapid.SliceOfN(rapid.IntRange(0, 4), 2, 10).Draw(t, "free")
		nodes := even(len(free), 100)
		cost := func(set uint) []int {
			c := []int{bits.OnesCount(set), 0, 0}
			for a := range free {
				for b := range a {
					c[1] += int(set>>a&(set>>b)&1) * nodes[a].Distances[b]
				}
				c[2] += int(set>>a&1) * free[a]
			}
			return c
		}
		r := Request{CPUs: rapid.IntRange(1, 2*len(free)).Draw(t, "cpus"), Policy: BestEffort}
		g, o := NewMachine(machine(len(free), 1, 4, 1), nodes, nil, None).Place(leaving(4, free...), r)
		var got uint
		for cpu := range g.CPUs.All() {
			got |= 1 << (cpu / 4)
		}
		for set := range uint(1) << len(free) {
			if c := cost(set); c[2] >= r.CPUs && (o != Fits || slices.Compare(c, cost(got)) < 0) {
				t.Fatalf("the nodes %b cost %v, but %b only %v", got, cost(got), set, c)
			}
		}
	})
}

// A trial is a request on a machine that is partly taken.
type trial struct {
	taken Taken
	r     Request
}

// busy is a machine of 16 CPUs to a NUMA node, and requests for up to half of what is free. Nodes that have
// many CPUs free have little memory, which is the hard case.
func busy(numa, gpus int, policy Policy) (world, []trial) {
	w := world{cpus: machine(numa, 2, 4, 2), nodes: even(numa, 1600), gpus: linked(gpus, max(gpus/numa, 1), tree), numa: numa}
	w.Machine = NewMachine(w.cpus, w.nodes, w.gpus, None)
	random, trials := rand.New(rand.NewPCG(1, 2)), make([]trial, 64)
	for i := range trials {
		var taken Taken
		for id := range numa {
			n := random.IntN(9)
			g := Grant{Bound: []Portion{{NUMA: id, Mem: int64(8-n)*180 + random.Int64N(100)}}}
			for core := id * 8; core < id*8+n; core++ {
				g.CPUs = g.CPUs.Union(NewCPUSet(core, core+numa*8))
			}
			taken = taken.With(g)
		}
		size := 1 + random.IntN(4*numa)
		trials[i] = trial{taken, Request{CPUs: size, Mem: int64(size) * 100, GPUs: int64(gpus*size/(8*numa)) * Whole, Policy: policy}}
	}
	return w, trials
}

func TestCheckAndPlaceAgreeWhereTheSearchGivesUp(t *testing.T) {
	w, trials := busy(80, 40, BestEffort)
	for i, tt := range trials[:24] {
		tt.r.Policy = Policy(i % 4)
		width, o := w.Check(tt.taken, tt.r)
		g, placed := w.Place(tt.taken, tt.r)
		if placed != o || o != Fits && tt.r.Policy <= BestEffort {
			t.Fatalf("%+v: obstacles %d and %d", tt.r, o, placed)
		}
		if o == Fits {
			w.verify(t, tt.taken, tt.r, g, width)
		}
	}
}

func TestCheckDoesNotAllocate(t *testing.T) {
	for _, policy := range []Policy{None, BestEffort, Restricted} {
		w, trials := busy(16, 16, policy)
		if n := testing.AllocsPerRun(1, func() {
			for _, tt := range trials {
				w.Check(tt.taken, tt.r)
			}
		}); n > 0 {
			t.Errorf("policy %d: %v allocations", policy, n)
		}
	}
}

func BenchmarkMachine(b *testing.B) {
	for _, numa := range []int{2, 16, 64} {
		for _, gpus := range []int{0, 16} {
			for policy, name := range []string{"none", "best-effort"} {
				w, trials := busy(numa, gpus, Policy(policy))
				run := func(op string, do func(trial)) {
					b.Run(fmt.Sprintf("numa=%d/gpus=%d/%s/%s", numa, gpus, name, op), func(b *testing.B) {
						for i := 0; b.Loop(); i++ {
							do(trials[i%len(trials)])
						}
					})
				}
				run("check", func(t trial) { w.Check(t.taken, t.r) })
				run("place", func(t trial) { w.Place(t.taken, t.r) })
				if gpus == 0 && policy == 0 {
					run("place-limited", func(t trial) { t.r.Limited = true; w.Place(t.taken, t.r) })
					run("pick", func(t trial) { w.Pick(t.taken.CPUs, t.r.CPUs) })
				}
			}
		}
	}
}
