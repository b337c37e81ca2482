package pack

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const (
	gib       = 1 << 30
	unlimited = 1 << 59
)

var (
	gpuPool = Shape{1000_000, 4000 * gib, 100 * whole}
	cpuPool = Shape{1000_000, 4000 * gib, 0}
)

func shape(cpus, gibs, gpus int64) Shape { return Shape{cpus * 1000, gibs * gib, gpus} }

// node has 64 CPUs and 256 GiB, of which so much is free.
func node(cpus, gibs int64, gpus ...int64) Node {
	return Node{shape(64, 256, int64(len(gpus))*whole), cpus * 1000, gibs * gib, gpus}
}

func TestOrder(t *testing.T) {
	for _, tt := range []struct {
		name      string
		asked     []Asked
		task      Shape
		bestFirst []Node
	}{
		{
			"work without GPUs keeps away from them, and most of all from free ones", nil, shape(4, 16, 0),
			[]Node{node(8, 32), node(64, 256), node(4, 16, 0, 0), node(60, 240, 0, 0), node(4, 16, 0, whole), node(4, 16, whole, whole)},
		},
		{
			"if it must go beside free GPUs, it leaves them CPUs", []Asked{{shape(8, 16, whole), 9}}, shape(8, 16, 0),
			[]Node{node(32, 256, whole, whole), node(8, 256, 0, whole)},
		},
		{
			"and memory", []Asked{{shape(1, 64, whole), 9}}, shape(8, 64, 0),
			[]Node{node(64, 256, whole, whole), node(64, 64, 0, whole)},
		},
		{
			"with no history a GPU goes where fewest are free, then fewest CPUs", nil, shape(4, 16, whole),
			[]Node{node(8, 32, 0, whole), node(64, 256, 0, whole), node(8, 32, whole, whole)},
		},
		{
			"with no history a fraction shares a GPU, even on an emptier node", nil, shape(1, 1, 250),
			[]Node{node(8, 32, 300), node(8, 32, 600), node(64, 256, 600, whole, whole, whole), node(1, 1, whole)},
		},
		{
			"a fraction leaves a rest that the usual fraction fills", []Asked{{shape(1, 1, 500), 9}}, shape(1, 1, 200),
			[]Node{node(64, 256, 700), node(64, 256, 600)},
		},
		{
			"and so chooses otherwise where another is usual", []Asked{{shape(1, 1, 400), 9}}, shape(1, 1, 200),
			[]Node{node(64, 256, 600), node(64, 256, 700)},
		},
		{
			"a hungry task does not take the CPUs that the other GPU needs", []Asked{{shape(8, 16, whole), 9}}, shape(16, 16, whole),
			[]Node{node(64, 256, whole, whole, whole), node(16, 256, whole, whole)},
		},
		{
			"a frugal task goes where CPUs are short", []Asked{{shape(16, 16, whole), 9}}, shape(1, 16, whole),
			[]Node{node(17, 256, whole, whole), node(64, 256, 0, whole)},
		},
		{
			"an empty node stays whole", []Asked{{shape(8, 32, whole), 9}}, shape(8, 32, whole),
			[]Node{node(56, 224, 0, whole, whole, whole), node(64, 256, whole, whole, whole, whole)},
		},
		{
			"a shape that asks for no memory does not miss it", []Asked{{shape(8, 0, whole), 9}}, shape(1, 16, 0),
			[]Node{node(64, 16, 0, whole), node(64, 256, whole, whole)},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			judge, last := New(tt.asked, gpuPool), 101.0
			for _, n := range tt.bestFirst {
				score, _ := judge.Score(&n, tt.task)
				if score >= last {
					t.Errorf("%v scores %v, and the node before it %v", n, score, last)
				}
				last = score
			}
		})
	}
}

func TestChoiceOfGPU(t *testing.T) {
	n := node(64, 256, whole, 0, 700, 100, 600)
	for _, tt := range []struct {
		name       string
		asked      []Asked
		gpus, want int64
	}{
		{"the fullest that fits", nil, 200, 4},
		{"an exact fit", nil, 100, 3},
		{"a new one if none fits", nil, 800, 0},
		{"the one that keeps room for a half", []Asked{{shape(1, 1, 500), 9}}, 200, 2},
		{"none for a whole GPU", nil, whole, -1},
		{"none for no GPU", nil, 0, -1},
	} {
		if _, got := New(tt.asked, gpuPool).Score(&n, shape(1, 1, tt.gpus)); int64(got) != tt.want {
			t.Errorf("%s: GPU %d, want %d", tt.name, got, tt.want)
		}
	}
}

func TestWithoutGPUsTheScoreIsHowFullTheNodeGets(t *testing.T) {
	judge := New([]Asked{{shape(16, 64, 0), 9}}, cpuPool)
	for _, tt := range []struct {
		name string
		node Node
		task Shape
		want float64
	}{
		{"an exact fit", node(16, 64), shape(16, 64, 0), 100},
		{"an empty node", node(64, 256), shape(16, 64, 0), 25},
		{"all the CPUs and half the memory", node(16, 192), shape(16, 64, 0), 75},
		{"a task that asks for no memory", node(32, 256), shape(16, 0, 0), 75},
		{"a task that asks for no CPU", node(64, 128), shape(0, 64, 0), 75},
		{"unlimited memory", Node{Shape{64_000, unlimited, 0}, 32_000, unlimited, nil}, shape(16, 64, 0), 75},
	} {
		var got float64
		allocs := testing.AllocsPerRun(1, func() { got, _ = judge.Score(&tt.node, tt.task) })
		if got < tt.want-0.01 || got > tt.want+0.01 || allocs > 0 {
			t.Errorf("%s: score %v with %v allocations, want %v with none", tt.name, got, allocs, tt.want)
		}
	}
}

func TestAnyTaskThatFitsGetsASoundScore(t *testing.T) {
	amount := rapid.OneOf(rapid.Int64Range(0, 100_000), rapid.Int64Range(0, unlimited), rapid.Just[int64](unlimited))
	gpus := rapid.OneOf(rapid.Int64Range(0, whole), rapid.SampledFrom([]int64{0, whole, 2 * whole, 64 * whole}))
	shapes := rapid.Custom(func(t *rapid.T) Shape {
		return Shape{amount.Draw(t, "CPUs"), amount.Draw(t, "memory"), gpus.Draw(t, "GPUs")}
	})
	history := rapid.SliceOf(rapid.Custom(func(t *rapid.T) Asked {
		return Asked{shapes.Draw(t, "shape"), rapid.Int64Range(0, 1<<36).Draw(t, "tasks")}
	}))
	rapid.Check(t, func(t *rapid.T) {
		asked, task := history.Draw(t, "asked"), shapes.Draw(t, "task")
		n := Node{
			CPUs: max(task.CPUs, amount.Draw(t, "free CPUs")), Mem: max(task.Mem, amount.Draw(t, "free memory")),
			GPUs: rapid.SliceOfN(rapid.Int64Range(0, whole), 0, 16).Draw(t, "free GPUs"),
		}
		for left := task.GPUs; left > 0; left -= whole {
			n.GPUs = append(n.GPUs, whole)
		}
		n.Size = Shape{max(n.CPUs, amount.Draw(t, "CPUs")), max(n.Mem, amount.Draw(t, "memory")), int64(len(n.GPUs)) * whole}

		score, gpu := New(asked, n.Size).Score(&n, task)
		if !(score > 0 && score <= 100) {
			t.Fatalf("score %v", score)
		}
		if fraction := task.GPUs > 0 && task.GPUs < whole; fraction != (gpu >= 0) || fraction && n.GPUs[gpu] < task.GPUs {
			t.Fatalf("GPU %d", gpu)
		}
		slices.Reverse(asked)
		if again, _ := New(asked, n.Size).Score(&n, task); again != score {
			t.Fatalf("score %v, but %v with the shapes in reverse", score, again)
		}
	})
}

func BenchmarkScore(b *testing.B) {
	var asked []Asked
	for i := range int64(128) {
		asked = append(asked, Asked{shape(1+i%16, 1+i, min(whole, 10+10*i)), 1 + i})
	}
	eight := node(40, 200, 0, 0, 190, 530, whole, whole, whole, whole)
	for _, bb := range []struct {
		name       string
		pool, task Shape
		node       Node
	}{
		{"no GPUs", cpuPool, shape(4, 16, 0), node(40, 200)},
		{"whole GPU", gpuPool, shape(4, 16, whole), eight},
		{"fraction", gpuPool, shape(4, 16, 320), eight},
	} {
		b.Run(bb.name, func(b *testing.B) {
			judge := New(asked, bb.pool)
			b.ReportAllocs()
			for b.Loop() {
				judge.Score(&bb.node, bb.task)
			}
		})
	}
	b.Run("new judge", func(b *testing.B) {
		for b.Loop() {
			New(asked, gpuPool)
		}
	})
}
