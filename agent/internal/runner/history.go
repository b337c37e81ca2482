package runner

import (
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/logs"
	"github.com/muster/muster/internal/wire"
)

const (
	// mostUnsaved bounds the ends that wait in memory for room on the disk.
	mostUnsaved = 100_000
	saveRetry   = 2 * time.Second
	// replicaAttempts is how many ends of each replica are kept, with their output.
	replicaAttempts = 10
)

// A backlog holds the acknowledged ends that could not be added to their jobs' histories.
type backlog struct {
	// mu is held while a history is written. It is taken before Runner.mu.
	mu      sync.Mutex
	entries map[jobOfPool][]logs.Entry
	count   int
	retry   *time.Timer
}

type jobOfPool struct {
	pool string
	job  uint64
}

func (a *attempt) entry() logs.Entry {
	return logs.Entry{Attempt: a.record, Epoch: a.stamp.Epoch, Written: a.written}
}

// history returns the acknowledged ends of a job's indexes from and to, both included.
func (r *Runner) history(pool string, job uint64, from, to int) (logs.History, error) {
	r.unsaved.mu.Lock()
	unsaved := r.unsaved.entries[jobOfPool{pool, job}]
	r.unsaved.mu.Unlock()
	history, err := r.store(pool).Attempts(job, from, to)
	if err != nil {
		return history, err
	}
	if history.Damage != nil {
		r.log.Warn("a job's history is incomplete", "job", job, "error", history.Damage)
	}
	for _, e := range unsaved {
		if from <= e.Key.Index && e.Key.Index <= to {
			history.Add(e)
		}
	}
	return history, nil
}

// save adds to a job's history, now or once there is room.
func (r *Runner) save(pool string, job uint64, entries []logs.Entry) {
	b := &r.unsaved
	b.mu.Lock()
	defer b.mu.Unlock()
	key := jobOfPool{pool, job}
	if len(b.entries[key]) == 0 {
		err := r.store(pool).Append(job, entries)
		if err == nil {
			return
		}
		if b.count == 0 {
			r.log.Warn("cannot add to a job's history; ends are kept in memory until that works again", "error", err)
		}
	}
	if b.count >= mostUnsaved {
		return
	}
	if b.count += len(entries); b.count >= mostUnsaved {
		r.log.Warn("too many ends wait for room on the disk; further ones are left out of their jobs' histories", "waiting", b.count)
	}
	b.entries[key] = append(b.entries[key], entries...)
	if b.retry == nil {
		b.retry = r.later(saveRetry, r.saveBacklog)
	}
}

func (r *Runner) saveBacklog() {
	b := &r.unsaved
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, entries := range b.entries {
		if r.store(key.pool).Append(key.job, entries) == nil {
			b.drop(key)
		}
	}
	if b.count == 0 {
		b.retry = nil
	} else if r.ctx.Err() == nil {
		b.retry.Reset(saveRetry)
	}
}

// drop needs b.mu.
func (b *backlog) drop(key jobOfPool) {
	b.count -= len(b.entries[key])
	delete(b.entries, key)
}

// acknowledge moves ends to their jobs' histories. They are written before they
// are dropped, so whoever looks in memory first and on disk second misses none.
func (r *Runner) acknowledge(pool string, keys []wire.Key) {
	var names []string
	var traced []*attempt
	ended, forgotten, services := map[uint64][]logs.Entry{}, []uint64{}, map[uint64]bool{}
	r.mu.Lock()
	for _, key := range keys {
		a := r.attempts[attemptName(pool, key)]
		if a == nil || !a.ended() {
			continue
		}
		if names = append(names, a.name); a.gauge.trace.unsaved > 0 {
			traced = append(traced, a)
		}
		if a.forgotten {
			forgotten = append(forgotten, key.Job)
		} else {
			ended[key.Job] = append(ended[key.Job], a.entry())
			if a.replica {
				services[key.Job] = true
			}
		}
	}
	r.mu.Unlock()
	if len(names) == 0 {
		return
	}
	r.saveTraces(traced)
	for job, entries := range ended {
		r.save(pool, job, entries)
	}
	r.mu.Lock()
	for _, name := range names {
		delete(r.attempts, name)
	}
	r.keeper.Forget(names)
	for job := range services {
		r.tidy(func() error {
			r.unsaved.mu.Lock()
			defer r.unsaved.mu.Unlock()
			return r.store(pool).Trim(job, replicaAttempts)
		})
	}
	r.mu.Unlock()
	r.forget(pool, forgotten)
}

// forget deletes what is kept of jobs. One that still runs here, as it may after a restore, goes when its end is acknowledged.
func (r *Runner) forget(pool string, jobs []uint64) {
	if len(jobs) == 0 {
		return
	}
	slices.Sort(jobs)
	r.unsaved.mu.Lock()
	defer r.unsaved.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	running := map[uint64]bool{}
	for _, a := range r.attempts {
		if _, found := slices.BinarySearch(jobs, a.key.Job); found && a.stamp.Pool == pool {
			a.forgotten = true
			running[a.key.Job] = running[a.key.Job] || !a.ended()
		}
	}
	for _, job := range slices.Compact(jobs) {
		r.unsaved.drop(jobOfPool{pool, job})
		if !running[job] {
			r.tidy(func() error { return r.store(pool).Forget(job) })
		}
	}
}
