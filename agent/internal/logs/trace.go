package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"

	"github.com/fxamacker/cbor/v2"

	"github.com/muster/muster/internal/wire"
)

// A Trace is an attempt's use over its whole run, in bounded room: when it is full, its points join in pairs.
type Trace struct {
	// Started tells the attempt from one of a restored pool that has its key.
	Started int64 `cbor:"1,keyasint"`
	// Halvings counts those joins. Every point but the last stands for 2^Halvings samples.
	Halvings uint   `cbor:"2,keyasint,omitempty"`
	Spans    []span `cbor:"3,keyasint"`
}

// A span keeps sums of CPUs, since a mean that is rounded at every sample would stop moving.
type span struct {
	_                        struct{} `cbor:",toarray"`
	Start, End, Samples      int64
	CPUs, Demand, BookedCPUs int64
	Mem, BookedMem           int64
}

func (s span) join(next span) span {
	return span{
		Start: s.Start, End: next.End, Samples: s.Samples + next.Samples,
		CPUs: s.CPUs + next.CPUs, Demand: s.Demand + next.Demand, BookedCPUs: s.BookedCPUs + next.BookedCPUs,
		Mem: max(s.Mem, next.Mem), BookedMem: max(s.BookedMem, next.BookedMem),
	}
}

// Add takes in a sample, and reports whether that has begun a point.
func (t *Trace) Add(p wire.Point) (begun bool) {
	sample := span{Start: p.Start, End: p.End, Samples: 1, CPUs: p.CPUs, Demand: p.Demand, BookedCPUs: p.BookedCPUs, Mem: p.Mem, BookedMem: p.BookedMem}
	if last := len(t.Spans) - 1; last >= 0 && t.Spans[last].Samples < 1<<t.Halvings {
		t.Spans[last] = t.Spans[last].join(sample)
		return false
	}
	if half := len(t.Spans) / 2; len(t.Spans) >= wire.MaxTrace {
		for i := range half {
			t.Spans[i] = t.Spans[2*i].join(t.Spans[2*i+1])
		}
		t.Spans, t.Halvings = t.Spans[:half], t.Halvings+1
	}
	t.Spans = append(t.Spans, sample)
	return true
}

// Points returns a copy of the trace, oldest first.
func (t *Trace) Points() []wire.Point {
	points := make([]wire.Point, len(t.Spans))
	for i, s := range t.Spans {
		mean := func(sum int64) int64 { return int64(math.Round(float64(sum) / float64(max(s.Samples, 1)))) }
		points[i] = wire.Point{Start: s.Start, End: s.End, CPUs: mean(s.CPUs), Demand: mean(s.Demand), Mem: s.Mem, BookedCPUs: mean(s.BookedCPUs), BookedMem: s.BookedMem}
	}
	return points
}

// The name has the number of the format.
func (s Store) traceFile(key wire.Key) string { return s.Output(key) + ".trace1" }

// SaveTrace replaces an attempt's trace. It does not sync: a chart is not worth a wait for the disk.
func (s Store) SaveTrace(key wire.Key, t Trace) error {
	data, err := cbor.Marshal(t)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.job(key.Job), 0o700); err != nil {
		return err
	}
	path := s.traceFile(key)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return errors.Join(err, os.Remove(path+".new"))
	}
	return os.Rename(path+".new", path)
}

// Trace returns what was saved of the attempt that started at a time. It has no points if nothing was.
func (s Store) Trace(key wire.Key, started int64) (Trace, error) {
	none := Trace{Started: started}
	data, err := os.ReadFile(s.traceFile(key))
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	} else if err != nil {
		return none, err
	}
	var t Trace
	if err := cbor.Unmarshal(data, &t); err != nil {
		return none, fmt.Errorf("%s is damaged: %w", s.traceFile(key), err)
	} else if t.Started != started {
		return none, nil
	}
	return t, nil
}

func (s Store) removeTrace(key wire.Key) error {
	if err := os.Remove(s.traceFile(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
