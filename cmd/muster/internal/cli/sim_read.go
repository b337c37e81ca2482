package cli

import (
	"bufio"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/cmd/muster/internal/volcano"
	"github.com/muster/muster/internal/sim"
	"github.com/muster/muster/internal/sim/swf"
)

// A workloadFile is what one file holds.
type workloadFile struct {
	*manifest.Workload
	// dropped counts the jobs of a trace that are left out.
	dropped int
	err     error
}

// readWorkload reads several files at a time, and puts them together in their order.
func (a *app) readWorkload(ctx context.Context, paths []string) (*sim.Workload, error) {
	const mostAtOnce = 4
	files, turns := make([]workloadFile, len(paths)), make(chan struct{}, min(runtime.GOMAXPROCS(0), mostAtOnce))
	var readers sync.WaitGroup
	for i, path := range paths {
		if slices.Contains(paths[:i], path) { // it may be a pipe
			readers.Wait()
		}
		turns <- struct{}{}
		readers.Go(func() {
			files[i].err = a.readWorkloadFile(path, &files[i])
			<-turns
		})
	}
	readers.Wait()

	w := &sim.Workload{}
	var foreign []manifest.Document
	for _, f := range files {
		switch {
		case f.err != nil:
			return nil, f.err
		case f.Trace != nil && w.Trace != nil:
			return nil, fmt.Errorf("%s and %s are both traces, each of a machine of its own: replay one at a time", w.Trace.Source, f.Trace.Source)
		case f.Trace != nil:
			w.Trace = f.Trace
		}
		if f.dropped > 0 {
			a.noticef("%s: dropped %s with no size, run time or estimate, a negative submit time, or more than %s",
				w.Trace.Source, counted(f.dropped, "job"), counted(w.Trace.CPUs, "CPU"))
		}
		w.Add(&f.Workload.Workload)
		foreign = append(foreign, f.Foreign...)
	}
	return w, a.addForeign(ctx, foreign, w)
}

func (a *app) readWorkloadFile(path string, into *workloadFile) error {
	file, name, err := a.open(path)
	if err != nil {
		return fmt.Errorf("cannot read the workload: %w", err)
	}
	defer file.Close()
	r := bufio.NewReader(file)
	if start, _ := r.Peek(r.Size()); swf.Is(name, start) { // an error comes again with the next read
		into.Workload = &manifest.Workload{}
		into.Trace, into.dropped, err = swf.Read(name, r)
	} else {
		into.Workload, err = manifest.ReadWorkload(name, r)
	}
	return err
}

// addForeign translates documents, which may name the workload's queues and change its policy.
func (a *app) addForeign(ctx context.Context, foreign []manifest.Document, w *sim.Workload) error {
	known := []manifest.Document{{Object: &w.Policy.Object}}
	for i := range w.Queues {
		known = append(known, manifest.Document{Object: &w.Queues[i].Object})
	}
	docs, err := a.translate(ctx, append(known, foreign...), volcano.Translate, nil)
	if err != nil {
		return err
	}
	for _, doc := range docs[len(known):] {
		if err := manifest.AddToWorkload(doc, w); err != nil {
			return err
		}
	}
	return nil
}
