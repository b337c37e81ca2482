package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/taskname"
)

func (a *app) serviceLogs(ctx context.Context, arg string, f logsFlags) error {
	set, err := parseReplicas(arg)
	if err != nil {
		return err
	}
	if f.attempt > 0 && !set.single() {
		return usagef("each replica counts its own attempts, so --attempt needs one, as in %s.0", set.service)
	}
	service, err := a.client().Service(ctx, set.service)
	if err != nil {
		return err
	}
	if service.Output != "" {
		names := taskname.Output{Job: service.Status.Job.String(), Name: service.Name, User: service.User, Index: "%a", Attempt: "%t", Node: "%N"}
		a.noticef("service %s writes its output to %s, on the node of each replica", service.Name, outputPath(&service.Job, names))
		return nil
	}
	tasks, err := a.replicas(ctx, set, api.TaskQuery{Quick: true})
	if err != nil {
		return err
	}
	out := &replicaOutput{to: &outputWriter{app: a}, labelled: !set.single()}
	switch {
	case f.attempt > 0:
		if ran, err := a.taskLogs(ctx, tasks[0], f, out.to); err != nil || ran {
			return err
		}
		return fmt.Errorf("replica %s has had no attempt %d: see `muster get tasks %[1]s`", set, f.attempt)
	case f.follow && set.single():
		_, err := a.followTask(ctx, tasks[0], firstAttempt(tasks[0]), out.to.write)
		return err
	case f.follow:
		return a.followReplicas(ctx, set, tasks, out)
	}
	return a.keptReplicaLogs(ctx, set, tasks, out)
}

// firstAttempt is a replica's latest attempt or, if it has yet to start, its next: earlier ones are of another that had its index.
func firstAttempt(t api.Task) int {
	if t.Node == "" {
		return t.Attempt + 1
	}
	return t.Attempt
}

func (a *app) keptReplicaLogs(ctx context.Context, set replicaSet, tasks []api.Task, out *replicaOutput) (failure error) {
	started := false
	for _, t := range tasks {
		if t.Node == "" {
			continue
		}
		started = true
		err := a.client().ReadOutput(ctx, api.Process{Job: t.Job, Index: t.Index, Attempt: t.Attempt}, api.ReadKept, out.of(t))
		if api.CodeOf(err) == "" && err != nil || api.CodeOf(err) == api.Forbidden {
			return err
		} else if err != nil { // one node that is away must not hide the output on the others
			a.noticef("%s: %v", replicaName(t), err)
			failure = exitStatus(exitFailed)
		}
	}
	if !started {
		a.noticef("no replica of %s has started: -f waits for one", set)
	}
	return failure
}

// followReplicas follows replicas side by side, those that are added later too, until their service is gone.
func (a *app) followReplicas(ctx context.Context, set replicaSet, tasks []api.Task, out *replicaOutput) (err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	type key struct {
		job   api.JobID
		index int
	}
	var (
		readers sync.WaitGroup
		mu      sync.Mutex
		reading = map[key]bool{}
		next    = map[key]int{} // the attempt after the last that was read, since an index may be used again
	)
	follow := func(t api.Task, k key, first int) {
		write := out.of(t)
		_, err := a.followTask(ctx, t, first, func(piece api.Output) error {
			if piece.Process != nil {
				first = piece.Process.Attempt + 1
			}
			return write(piece)
		})
		if code := api.CodeOf(err); err != nil && code != api.Unavailable && code != api.Conflict { // else its node is away
			abort(err)
		}
		mu.Lock()
		defer mu.Unlock()
		next[k] = first
		delete(reading, k)
	}
	for poll := time.Tick(watchInterval); api.CodeOf(err) != api.NotFound && ctx.Err() == nil; tasks, err = a.replicas(ctx, set, api.TaskQuery{Quick: true}) {
		if err != nil && api.CodeOf(err) != api.Unavailable {
			abort(err)
		}
		mu.Lock()
		for _, t := range tasks {
			if k := (key{t.Job, t.Index}); !reading[k] {
				first := cmp.Or(next[k], firstAttempt(t))
				reading[k] = true
				readers.Go(func() { follow(t, k, first) })
			}
		}
		mu.Unlock()
		select {
		case <-poll:
		case <-ctx.Done():
		}
	}
	readers.Wait()
	return context.Cause(ctx)
}

// replicaOutput puts the output of replicas together. If labelled, it does so by whole lines, each after its replica's name.
type replicaOutput struct {
	mu       sync.Mutex
	to       *outputWriter
	labelled bool
}

// of returns the reader of one replica.
func (o *replicaOutput) of(t api.Task) func(api.Output) error {
	if !o.labelled {
		return o.to.write
	}
	label := replicaName(t) + ": "
	stdout, stderr := lineLabeller{label: label}, lineLabeller{label: label}
	return func(piece api.Output) error {
		piece.Stdout, piece.Stderr = stdout.add(piece.Stdout, piece.Last), stderr.add(piece.Stderr, piece.Last)
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.to.write(piece)
	}
}

type lineLabeller struct {
	label string
	// open is the start of a line.
	open []byte
}

// add returns the lines that are whole. It ends one itself if nothing will follow, or if it has grown very long.
func (l *lineLabeller) add(data []byte, last bool) (lines []byte) {
	const longest = 64 << 10
	data, l.open = append(l.open, data...), nil
	for line := range bytes.Lines(data) {
		text, whole := bytes.CutSuffix(line, []byte("\n"))
		if !whole && !last && len(text) < longest {
			l.open = bytes.Clone(text)
			break
		}
		lines = fmt.Appendf(lines, "%s%s\n", l.label, text)
	}
	return lines
}
