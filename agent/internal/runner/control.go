package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

// Control serves the control stream to the leader that link describes, until the
// stream or ctx ends, and closes conn. If the pool is not that of the call
// before, the tasks of that one are killed.
func (r *Runner) Control(ctx context.Context, conn *wire.Conn, link wire.Stamp, host wire.Host) error {
	defer conn.Close()
	if err := r.controlling.enter(ctx); err != nil {
		return err
	}
	defer r.controlling.leave()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(errClosed) })()
	context.AfterFunc(ctx, func() { conn.Close() })

	if err := r.closeLanes(ctx); err != nil {
		return err
	}
	hello, err := r.hello(link, host)
	if err != nil {
		return err
	}
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		cancel(r.sendReports(ctx, conn, hello))
	}()
	cancel(r.receiveOrders(conn, link.Pool))
	<-reported
	return context.Cause(ctx)
}

var errClosed = errors.New("the node's agent is shutting down")

func (r *Runner) hello(link wire.Stamp, host wire.Host) (wire.Hello, error) {
	jobs, err := r.store(link.Pool).Jobs()
	r.complain("list the jobs whose output is kept", err)
	hello := wire.Hello{Version: wire.Version, Host: host, BootID: r.bootID}

	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.advance(link); err != nil {
		return hello, err
	}
	if r.gpus != nil && !host.SubmitOnly {
		hello.Host.GPUs = r.gpus
	}
	r.discardOtherPools()
	r.lease.asked = nil
	r.report = wire.Report{AskLease: r.lease.ask(), Used: r.usedForHello(host)}
	for _, a := range r.attempts {
		if a.stamp.Pool == link.Pool {
			jobs = append(jobs, a.key.Job)
			r.reportOn(a, a.record.Started != 0 && !a.over())
			r.reportStuck(a)
			r.repeatWant(a)
		}
	}
	hello.Report, r.report = r.report, wire.Report{}
	slices.SortFunc(hello.Report.Ended, func(a, b wire.Attempt) int { return a.Key.Index - b.Key.Index }) // the order of any lane
	slices.Sort(jobs)
	hello.Jobs = slices.Compact(jobs)
	return hello, nil
}

// ReportGPUs tells the leader, now and in every later Hello, of the node's GPUs. The caller must not change them afterwards.
func (r *Runner) ReportGPUs(gpus []wire.GPU) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gpus, r.report.GPUs = gpus, gpus
	r.announce()
}

// sendReports batches: what happens during one send goes in the next.
func (r *Runner) sendReports(ctx context.Context, conn *wire.Conn, hello wire.Hello) error {
	err := wire.Send(conn, hello)
	ask := time.NewTimer(0)
	defer ask.Stop()
	for err == nil {
		select {
		case <-r.news:
		case <-ask.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		r.mu.Lock()
		report := r.report
		r.report = wire.Report{}
		if r.lease.untilNextAsk() <= 0 {
			report.AskLease = r.lease.ask()
		}
		ask.Reset(r.lease.untilNextAsk())
		r.mu.Unlock()
		if len(report.Started)+len(report.Ended)+len(report.Stuck)+len(report.GPUs)+len(report.Wants) > 0 || report.AskLease != 0 || report.Used != nil {
			err = wire.Send(conn, report)
		}
	}
	return err
}

func (r *Runner) receiveOrders(conn *wire.Conn, pool string) error {
	// listed gathers the answer to Hello, and is nil once that is complete.
	listed := map[wire.Key]bool{}
	defer r.standing.attended.Store(false)
	for {
		orders, err := wire.Receive[wire.Orders](conn)
		if err != nil {
			return err
		}
		if orders.Stamp.Pool != pool {
			return fmt.Errorf("refused orders from pool %q: this node is in %q", orders.Stamp.Pool, pool)
		}
		if err := r.apply(orders, listed); err != nil {
			return err
		}
		if orders.Complete {
			listed = nil
			r.standing.attended.Store(true)
		}
		r.acknowledge(pool, orders.Acknowledge)
		r.forget(pool, orders.Forget)
	}
}

func (r *Runner) apply(orders wire.Orders, listed map[wire.Key]bool) error {
	programs := map[uint64]*wire.Program{}
	for i, program := range orders.Programs {
		programs[program.Job] = &orders.Programs[i]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errClosed
	}
	if err := r.advance(orders.Stamp); err != nil {
		return err
	}
	if orders.Lease != nil {
		r.grant(*orders.Lease)
	}
	for _, assignment := range orders.Run {
		var roster *wire.Roster
		if i := assignment.Roster - 1; i >= 0 && i < len(orders.Rosters) {
			roster = &orders.Rosters[i]
		}
		if listed != nil { // A task that a lane had started by the end of the list would be killed for not being in it.
			listed[assignment.Key], assignment.Lane = true, nil
		}
		r.assign(assignment, programs[assignment.Key.Job], roster)
	}
	if orders.Complete && listed != nil {
		r.killUnlisted(listed)
	}
	close(r.ordered)
	r.ordered = make(chan struct{})
	return nil
}

func (r *Runner) assign(assignment wire.Assignment, program *wire.Program, roster *wire.Roster) {
	want := keeper.Want{
		TimeLimit: time.Duration(assignment.TimeLimit), Grace: time.Duration(assignment.Grace),
		Paused: assignment.Paused, Stop: assignment.Stop, StopReason: assignment.StopReason, Fenced: assignment.Fenced,
		Warn: keeper.Warn{Signal: assignment.Warn.Signal, Before: time.Duration(assignment.Warn.Before), Execs: assignment.Warn.Execs},
	}
	if a := r.attempts[attemptName(r.stamp.Pool, assignment.Key)]; a != nil {
		if a.fenced = assignment.Fenced; a.stamp.Epoch < r.stamp.Epoch {
			r.adopt(a, assignment.Inherited)
		}
		r.closeLane(a)
		r.steer(a, want)
		r.amend(a, assignment)
		return
	}
	if program == nil && want.Stop == 0 && !assignment.Inherited {
		r.log.Warn("ignored an order for an attempt that has no program here", keyAttrs(assignment.Key)...)
		return
	}
	a := newAttempt(r.stamp, assignment.Key, assignment.Room)
	a.want, a.program, a.roster, a.fenced = &want, program, roster, assignment.Fenced
	a.terms = termsOf(assignment)
	a.replica = program != nil && program.Service != ""
	if a.suitsLane = suitsLane(a, program); a.suitsLane {
		a.lane = r.followers(a, assignment.Lane)
	}
	r.attempts[a.name] = a
	if assignment.Inherited {
		r.recall(a)
	} else {
		r.start(a)
	}
}

func (r *Runner) killUnlisted(listed map[wire.Key]bool) {
	for _, a := range r.attempts {
		switch {
		case a.ended() || a.stamp.Pool != r.stamp.Pool || listed[a.key]:
		case a.stamp.Epoch < r.stamp.Epoch && a.abort == nil:
			r.disown(a)
		default:
			r.log.Info("killing an attempt that the pool has given up", keyAttrs(a.key)...)
			r.kill(a)
		}
	}
}

func keyAttrs(key wire.Key) []any {
	return []any{"job", key.Job, "index", key.Index, "attempt", key.Attempt}
}
