package sim_test

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
	"github.com/muster/muster/internal/sim/swf"
)

// published has EASY's slowdowns from Gaussier, Glesser, Reis and Trystram (SC'15), and its longest waits.
var published = []struct {
	name, file             string
	jobs                   int
	slowdown, longestHours float64
}{
	{"KTH", "KTH-SP2-1996.swf.gz", 28_481, 92.58, 73},
	{"CTC", "CTC-SP2-1996-3.1-cln.swf.gz", 77_199, 49.57, 84},
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openData(t testing.TB, folder, file string) *os.File {
	data := cmp.Or(os.Getenv("MUSTER_TESTDATA"), "../shared/data")
	if !filepath.IsAbs(data) {
		data = filepath.Join("../..", data) // from the repository's root
	}
	if _, err := os.Stat(data); err != nil {
		t.Skipf("skipped for want of test data (%v): set MUSTER_TESTDATA", err)
	}
	f, err := os.Open(filepath.Join(data, folder, file))
	must(t, err)
	return f
}

func realTrace(t testing.TB, file string) *sim.Workload {
	f := openData(t, "traces", file)
	defer f.Close()
	trace, _, err := swf.Read(file, f)
	must(t, err)
	return &sim.Workload{Trace: trace}
}

func TestTraces(t *testing.T) {
	for _, easy := range published {
		for _, order := range []api.Order{api.OrderFIFO, api.OrderShortFirst} {
			t.Run(easy.name+"/"+string(order), func(t *testing.T) {
				t.Parallel()
				got, err := sim.Run(realTrace(t, easy.file), sim.Options{Order: order})
				must(t, err)
				ofEASY, longestHours := got.MeanBoundedSlowdown/easy.slowdown, got.MaxWait/3600
				t.Logf("slowdown %.2f (%.3f of EASY's), mean wait %.0f s, longest %.1f h", got.MeanBoundedSlowdown, ofEASY, got.MeanWait, longestHours)
				if got.Jobs != easy.jobs || got.Placements != easy.jobs {
					t.Errorf("%d jobs were taken and %d placed, want %d", got.Jobs, got.Placements, easy.jobs)
				}
				if order == api.OrderFIFO && math.Abs(ofEASY-1) > 0.03 {
					t.Errorf("the slowdown is not within 3%% of %.2f", easy.slowdown)
				}
				if order == api.OrderShortFirst && (ofEASY > 0.55 || longestHours > 1.5*easy.longestHours) {
					t.Errorf("want a slowdown of at most %.2f, and a longest wait of at most %.1f h", 0.55*easy.slowdown, 1.5*easy.longestHours)
				}
			})
		}
	}
}

func BenchmarkCTC(b *testing.B) {
	w := realTrace(b, published[1].file)
	for _, order := range []api.Order{api.OrderFIFO, api.OrderShortFirst, api.OrderFair} {
		b.Run(string(order), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := sim.Run(w, sim.Options{Order: order})
				must(b, err)
			}
		})
	}
}
