package runner

import (
	"time"

	"github.com/muster/muster/internal/keeper"
)

// The wait before another try at starting a keeper doubles between these.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// connect finds or starts a keeper, and takes over what it has.
func (r *Runner) connect() (*keeper.Client, error) {
	client, err := r.folder.Connect(r.ctx)
	if err != nil {
		return nil, err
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
	known := map[string]*attempt{}
	for _, status := range client.Known {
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
	for name, a := range r.attempts {
		switch {
		case a.ended() || a.abort != nil:
		case known[name] != nil:
			if a.want != nil {
				client.Steer(name, *a.want)
			}
		case a.program != nil:
			// The keeper records a start before it makes it, so this one never was.
			r.start(a)
		default:
			r.endHere(a, keeper.End{Cause: keeper.Lost, Message: "the node's keeper died, and its record of the task is gone"})
		}
	}
	for _, status := range client.Known {
		a := r.attempts[status.Name]
		if a == nil {
			a = known[status.Name]
			r.attempts[a.name] = a
			if status.End == nil {
				r.cpus.adopt(a, a.record.Room.CPUs, a.group)
			}
		}
		r.update(a, status)
	}
	r.complain("set the CPUs of shared tasks", r.cpus.repair())
	if enforcement.tree != nil {
		r.removeStale(enforcement.tree)
	}
	return nil
}

// watch passes on the keeper's news, and replaces a keeper that dies.
func (r *Runner) watch(client *keeper.Client) {
	defer close(r.watched)
	for client != nil {
		status, err := client.Next()
		if err != nil {
			client = r.reconnect(err)
			continue
		}
		r.mu.Lock()
		if a := r.attempts[status.Name]; a != nil {
			r.update(a, status)
		}
		r.mu.Unlock()
	}
}

// reconnect returns nil once the runner is closed.
func (r *Runner) reconnect(cause error) *keeper.Client {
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
