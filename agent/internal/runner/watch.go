package runner

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

// The wait before another try at starting a keeper doubles between these.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// connect finds or starts a keeper, and takes over what it has.
func (r *Runner) connect() (*keeper.Client, error) {
	// Any other error means that no keeper runs, or shows again in Connect.
	upgraded, err := r.folder.Upgrade(r.ctx, "/proc/self/exe")
	if refusal, ok := errors.AsType[*keeper.Refusal](err); ok {
		r.log.Warn("the keeper goes on with another binary than the agent's", "error", refusal)
	}
	client, err := r.folder.Connect(r.ctx)
	if err != nil {
		return nil, err
	}
	if upgraded {
		r.log.Info("upgraded the keeper to the agent's binary", "pid", client.PID, "tasks", len(client.Known))
	}
	enforcement, err := r.openCgroups(client.PID)
	if enforcement.tree != nil {
		client.Entrust(enforcement.tree.Root())
	}
	if err == nil {
		err = r.takeOver(client, enforcement)
	}
	if err != nil {
		client.Leave()
		for gone := error(nil); gone == nil; {
			_, gone = client.Next()
		}
		return nil, err
	}
	return client, nil
}

func (r *Runner) takeOver(client *keeper.Client, enforcement enforcement) error {
	// The keeper could not read the records of those without a label.
	known, damaged := map[string]*attempt{}, map[string]keeper.End{}
	for _, status := range client.Known {
		if len(status.Label) == 0 && status.End != nil {
			damaged[status.Name] = *status.End
			continue
		}
		a, err := attemptOf(status)
		if err != nil {
			return err
		}
		known[a.name] = a
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.ctx.Err(); err != nil {
		return err
	}
	r.keeper, r.enforcement = client, enforcement
	if r.lease.until != 0 { // Otherwise the keeper's own is the newest.
		client.Renew(r.lease.until)
	}
	// The ends of a lane are reported in its order.
	statuses := slices.DeleteFunc(slices.Clone(client.Known), func(s keeper.Status) bool { return known[s.Name] == nil })
	slices.SortFunc(statuses, func(a, b keeper.Status) int { return known[a.Name].key.Index - known[b.Name].key.Index })
	for _, status := range statuses {
		r.resume(known[status.Name], status)
	}
	for name, end := range damaged {
		r.log.Warn("the keeper found a damaged record", "name", name, "error", end.Message)
		if a := cmp.Or(r.attempts[name], r.attemptNamed(name)); a != nil {
			r.attempts[name] = a
		} else {
			client.Forget([]string{name})
		}
	}
	if enforcement.tree != nil {
		r.sweepStrays(enforcement.tree, known, damaged)
	}
	for name, a := range r.attempts {
		switch end, isDamaged := damaged[name]; {
		case a.ended() || a.abort != nil || known[name] != nil:
		case isDamaged:
			r.endHere(a, end)
		case a.program != nil:
			// The keeper records a start before it makes it, so this one never was.
			a.lane = nil
			r.start(a)
		default:
			r.endHere(a, recordGone)
		}
	}
	r.complain("set the CPUs of shared tasks", r.cpus.repair())
	r.sampling.saved = nil
	return nil
}

// resume takes over an attempt that the keeper has. It needs r.mu.
func (r *Runner) resume(found *attempt, status keeper.Status) {
	a := r.attempts[found.name]
	switch {
	case a == nil:
		a, r.attempts[found.name] = found, found
		if status.End == nil && !isScavenger(a.record.Room) {
			r.cpus.adopt(a, a.record.Room.CPUs, a.group)
		}
		a.oomScore, a.gauge.interrupted = r.oomScore(a), a.terms.Paused
		if saved := r.sampling.saved[a.name]; saved.Started == status.Started {
			a.gauge.tally = saved
		}
		if status.End == nil {
			r.resumeTrace(a, status.Started)
		}
		if a.image != "" {
			r.images.Hold(a.name, a.image)
		}
		r.watchMemory(a)
		r.repeatEviction(a)
	case a.want != nil && !a.ended():
		r.keeper.Steer(a.name, *a.want)
	}
	if status.End != nil && status.End.Lane == wire.LanePassed { // The next, if it has started, is taken over in its own right.
		r.complain("give back a task's CPUs", r.cpus.release(a))
	}
	r.update(a, status)
}

// watch passes on the keeper's news, and replaces a keeper that dies.
func (r *Runner) watch(client *keeper.Client) {
	defer close(r.watched)
	for client != nil {
		news, err := client.Next()
		if err != nil {
			client = r.reconnect(err)
			continue
		}
		r.mu.Lock()
		r.hear(news)
		r.mu.Unlock()
	}
}

// reconnect returns nil once the runner is closed.
func (r *Runner) reconnect(cause error) *keeper.Client {
	r.standing.keeperGone.Store(true)
	defer r.standing.keeperGone.Store(false)
	for wait := firstRetry; r.ctx.Err() == nil; wait = min(2*wait, lastRetry) {
		r.log.Warn("the keeper is gone; starting another", "error", cause)
		var client *keeper.Client
		if client, cause = r.connect(); cause == nil {
			return client
		}
		select {
		case <-time.After(wait):
		case <-r.ctx.Done():
		}
	}
	return nil
}
