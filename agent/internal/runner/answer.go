package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/agent/internal/logs"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

// ordersWait is how long a call waits for the orders that it has overtaken, which spares the leader a retry.
const ordersWait = 200 * time.Millisecond

// Answer serves one call, and closes conn.
func (r *Runner) Answer(ctx context.Context, conn *wire.Conn) {
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	context.AfterFunc(ctx, func() { conn.Close() })
	call, err := wire.Receive[wire.Call](conn)
	if err != nil {
		return
	}
	go func() {
		// Nothing follows a call, so this returns when the leader gives it up.
		_, _ = wire.Receive[wire.Call](conn)
		cancel()
	}()

	var reply wire.Reply
	switch {
	case call.Attempts != nil:
		reply.Attempts, err = r.listAttempts(*call.Attempts)
	case call.Output != nil:
		reply.Output, err = r.sendOutput(ctx, conn, *call.Output)
	case call.Input != nil:
		err = r.input(ctx, *call.Input)
	case call.Exec != nil:
		err = r.exec(ctx, *call.Exec)
	case call.Signal != nil:
		err = r.signal(ctx, *call.Signal)
	case call.Trace != nil:
		reply.Trace, err = r.traceOf(ctx, *call.Trace)
	case call.Checkup:
		reply.Checkup = new(r.cfg.Checkup(ctx))
	default:
		err = errors.New("this node does not know the call: upgrade its muster")
	}
	if err != nil {
		reply = wire.Reply{Fault: toFault(err)}
	}
	if ctx.Err() == nil {
		_ = wire.Send(conn, reply) // The leader may have given up just now.
	}
}

var faultKinds = map[keeper.RefusalKind]wire.FaultKind{
	keeper.Failed: wire.Failed, keeper.Unknown: wire.Unknown, keeper.Over: wire.Over, keeper.Unfit: wire.Refused,
}

func toFault(err error) *wire.Fault {
	fault := &wire.Fault{Kind: wire.Failed, Message: err.Error()}
	if refusal, ok := errors.AsType[*keeper.Refusal](err); ok {
		fault.Kind = faultKinds[refusal.Kind]
	}
	return fault
}

func isUnknown(err error) bool { return err != nil && toFault(err).Kind == wire.Unknown }

func refusal(kind keeper.RefusalKind, key wire.Key, what string) error {
	return &keeper.Refusal{Kind: kind, Message: fmt.Sprintf("attempt %d of task %d.%d %s", key.Attempt, key.Job, key.Index, what)}
}

func (r *Runner) listAttempts(call wire.AttemptsCall) ([]wire.Attempt, error) {
	type held struct {
		logs.Entry
		running *attempt
	}
	var inMemory []held
	r.mu.Lock()
	pool := r.stamp.Pool
	for _, a := range r.attempts {
		if a.stamp.Pool == pool && (a.key.Job == call.Job || call.Job == 0 && call.Live) && call.From <= a.key.Index && a.key.Index <= call.To {
			h := held{Entry: a.entry()}
			if a.running() {
				h.running = a
			} else if a.abort != nil {
				h.Pulling = r.images.Progress(a.name)
			}
			inMemory = append(inMemory, h)
		}
	}
	r.mu.Unlock()
	history := logs.History{Entries: map[wire.Key]logs.Entry{}}
	if !call.Live {
		var err error
		if history, err = r.history(pool, call.Job, call.From, call.To); err != nil {
			return nil, err
		}
	}
	var host census
	for _, h := range inMemory {
		if h.running != nil {
			h.Usage = r.liveUsage(h.running, &host)
		}
		history.Entries[h.Key] = h.Entry
	}
	return history.Current(), nil
}

// find returns an attempt, whether from memory or from its job's history. With wait, it allows for orders on their way.
func (r *Runner) find(ctx context.Context, key wire.Key, wait bool) (a *attempt, pool string, err error) {
	ctx, cancel := context.WithTimeout(ctx, ordersWait)
	defer cancel()
	for {
		r.mu.Lock()
		pool, epoch, ordered := r.stamp.Pool, r.stamp.Epoch, r.ordered
		a := r.attempts[attemptName(pool, key)]
		r.mu.Unlock()
		if a != nil {
			return a, pool, nil
		}
		history, err := r.history(pool, key.Job, key.Index, key.Index)
		if err != nil {
			return nil, "", err
		}
		// A restored pool may be about to use the key of an earlier epoch again.
		past, ok := history.Entries[key]
		if wait && (!ok || past.Epoch < epoch) && await(ctx, ordered) == nil {
			continue
		}
		if !ok {
			what := "is not known on node " + r.cfg.Node
			if history.Damage != nil {
				what += ", where " + history.Damage.Error()
			}
			return nil, "", refusal(keeper.Unknown, key, what)
		}
		a = newAttempt(wire.Stamp{Pool: pool}, key, past.Room)
		a.record, a.written = past.Attempt, past.Written
		a.markBegun()
		close(a.done)
		return a, pool, nil
	}
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Runner) recordOf(a *attempt) wire.Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return a.record
}

// findRunning waits for an attempt that is about to start.
func (r *Runner) findRunning(ctx context.Context, key wire.Key) (*attempt, error) {
	a, _, err := r.find(ctx, key, true)
	if err == nil {
		err = await(ctx, a.begun)
	}
	if err == nil && r.recordOf(a).Ended != 0 {
		err = refusal(keeper.Over, key, "has ended")
	}
	return a, err
}

// processName names to the keeper an attempt's own process, or one beside it.
func (a *attempt) processName(exec string) string {
	if exec == "" {
		return a.name
	}
	return a.name + "-" + digest(exec)
}

func (r *Runner) input(ctx context.Context, call wire.InputCall) error {
	a, err := r.findRunning(ctx, call.Process.Key)
	if err != nil {
		return err
	}
	err = r.folder.Input(ctx, keeper.Input{
		Name: a.processName(call.Process.Exec), Offset: call.Offset, Data: call.Data, EOF: call.EOF,
		Resize: terminal(call.Resize), Signal: call.Signal,
	})
	if isUnknown(err) && call.Process.Exec == "" {
		return refusal(keeper.Over, a.key, "has ended")
	}
	return err
}

func (r *Runner) exec(ctx context.Context, call wire.ExecCall) error {
	a, err := r.findRunning(ctx, call.Process.Key)
	if err != nil {
		return err
	}
	return r.folder.Exec(ctx, keeper.Exec{
		Name: a.processName(call.Process.Exec), Parent: a.name, Args: ownBinary(call.Command), Env: call.Env,
		Attach: *attachOf(call.Attach),
	})
}

func (r *Runner) signal(ctx context.Context, call wire.SignalCall) error {
	var attempts []*attempt
	r.mu.Lock()
	for _, key := range call.Keys {
		if a := r.attempts[attemptName(r.stamp.Pool, key)]; a != nil {
			attempts = append(attempts, a)
		}
	}
	r.mu.Unlock()
	// One that is about to start is waited for, but not one that waits for its CPUs.
	starting, cancel := context.WithTimeout(ctx, ordersWait)
	defer cancel()
	signal := keeper.Signal{Signal: call.Signal, All: call.AllProcesses, Execs: call.Execs}
	for _, a := range attempts {
		_ = await(starting, a.begun)
		signal.Names = append(signal.Names, a.name)
	}
	return r.folder.Signal(ctx, signal)
}
