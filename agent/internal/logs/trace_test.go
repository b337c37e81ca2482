package logs

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/wire"
)

func TestATraceKeepsMeansAndPeaksInBoundedRoom(t *testing.T) {
	const samples, spike = 100_000, 77_777
	var trace Trace
	for i := range int64(samples) {
		p := wire.Point{Start: i, End: i + 1, CPUs: i % 2 * 1000, Demand: 3000, Mem: 10, BookedCPUs: 2000, BookedMem: 50}
		if i == spike {
			p.Mem = 40
		}
		if trace.Add(p); len(trace.Spans) > wire.MaxTrace {
			t.Fatalf("it has %d points after %d samples", len(trace.Spans), i)
		}
	}
	points, end := trace.Points(), int64(0)
	for _, p := range points {
		want := wire.Point{Start: end, End: p.End, CPUs: 500, Demand: 3000, Mem: 10, BookedCPUs: 2000, BookedMem: 50}
		if end = p.End; p.Start <= spike && spike < p.End {
			want.Mem = 40
		}
		if p != want {
			t.Errorf("got %+v, want %+v", p, want)
		}
	}
	if end != samples || len(points) < wire.MaxTrace/2 {
		t.Errorf("%d points reach to %d", len(points), end)
	}
}

func TestASavedTraceIsOnlyItsOwnAttempts(t *testing.T) {
	store, key, trace := Store(t.TempDir()), wire.Key{Job: 1, Attempt: 1}, Trace{Started: 5}
	trace.Add(wire.Point{Start: 5, End: 6, CPUs: 7})
	if err := store.SaveTrace(key, trace); err != nil {
		t.Fatal(err)
	}
	for started, want := range map[int64][]wire.Point{5: trace.Points(), 9: nil} {
		if got, err := store.Trace(key, started); err != nil || !slices.Equal(got.Points(), want) {
			t.Errorf("for a start at %d: got %+v, %v", started, got, err)
		}
	}
	if err := os.Truncate(store.traceFile(key), 9); err != nil {
		t.Fatal(err)
	}
	if got, err := store.Trace(key, 5); err == nil || !strings.Contains(err.Error(), "damaged") || len(got.Spans) > 0 {
		t.Errorf("of a cut file: got %+v, %v", got, err)
	}
}
