package runner

import (
	"context"
	"math"
	"time"

	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/keeper/output"
	"github.com/muster/muster/internal/wire"
)

// unknown stands for an end of the output that the keeper cannot be asked for.
const unknown = math.MaxInt64

// A tail serves one OutputCall. It reads the files itself, and asks the keeper only when to.
type tail struct {
	runner   *Runner
	conn     *wire.Conn
	call     wire.OutputCall
	attempt  *attempt
	reader   *output.Reader
	follower *keeper.Follower
	replied  bool
	inGap    bool // the last piece had only Dropped
	// written is where the output ended when the keeper was last asked, and end is set if it will not grow.
	written int64
	end     *wire.Attempt
}

// sendOutput sends every piece but the last, which it returns.
func (r *Runner) sendOutput(ctx context.Context, conn *wire.Conn, call wire.OutputCall) (*wire.Output, error) {
	a, pool, err := r.find(ctx, call.Process.Key, call.Follow)
	if err != nil {
		return nil, err
	}
	base, look := r.store(pool).Output(a.key), (*tail).lookAtTask
	if call.Process.Exec != "" {
		base, look = r.folder.ExecOutput(a.processName(call.Process.Exec)), (*tail).ask
	}
	t := &tail{runner: r, conn: conn, call: call, attempt: a, reader: output.NewReader(base, call.Offset)}
	defer t.reader.Close()
	defer t.hangUp()
	for {
		if err := look(t, ctx); err != nil {
			return nil, err
		}
		if err := t.sendWritten(); err != nil {
			return nil, err
		}
		if t.end != nil || !call.Follow {
			return &wire.Output{Offset: t.reader.Offset(), Last: true, End: t.end}, nil
		}
		if !t.replied {
			if err := t.send(wire.Output{}); err != nil {
				return nil, err
			}
		}
	}
}

// lookAtTask learns how far the attempt has come. After the first reply it waits for news.
func (t *tail) lookAtTask(ctx context.Context) error {
	a := t.attempt
	if t.replied {
		if err := await(ctx, a.begun); err != nil {
			return err
		}
	}
	t.runner.mu.Lock()
	record, written := a.record, a.written
	t.runner.mu.Unlock()
	if record.Ended != 0 {
		t.end, t.written = &record, written
	}
	if record.Ended != 0 || record.Started == 0 || t.ask(ctx) == nil {
		return nil
	}
	// The keeper has forgotten the attempt since, or has died. Either way its end is near.
	t.written = unknown
	if !t.replied {
		return nil
	}
	select {
	case <-a.done:
	case <-time.After(firstRetry):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// ask learns from the keeper how far the process has come. From the second time on it waits for news.
func (t *tail) ask(ctx context.Context) (err error) {
	var progress keeper.Progress
	if t.follower == nil {
		follow := keeper.Follow{Name: t.attempt.processName(t.call.Process.Exec), Offset: t.reader.Offset(), Attached: t.call.Attached}
		t.follower, progress, err = t.runner.folder.Follow(ctx, follow)
	} else {
		// Going by the reader alone would spin on output that somebody has deleted.
		progress, err = t.follower.Await(ctx, max(t.reader.Offset(), t.written))
	}
	if err != nil {
		t.hangUp()
		return err
	}
	t.written = progress.Written
	if progress.Status.End != nil {
		end := withStatus(wire.Attempt{Key: t.attempt.key, Room: t.runner.recordOf(t.attempt).Room}, progress.Status)
		t.end = &end
	}
	return nil
}

func (t *tail) hangUp() {
	if t.follower != nil {
		t.follower.Close()
		t.follower = nil
	}
}

// sendWritten stops at t.written, or a process that writes faster than the user reads would never let it return.
func (t *tail) sendWritten() error {
	if t.end != nil && t.end.Started == 0 {
		return nil // Any output is that of a run under the same key, before the pool was restored.
	}
	if from := t.written - t.call.Newest; t.call.Newest > 0 && t.written != unknown && from > t.reader.Offset() {
		if err := t.send(wire.Output{Dropped: t.reader.SkipTo(from)}); err != nil {
			return err
		}
	}
	for t.end != nil || t.reader.Offset() < t.written {
		piece, err := t.reader.Next()
		if err != nil {
			return err
		} else if len(piece.Data) == 0 {
			return t.sendMissing()
		}
		out := wire.Output{Stdout: piece.Data, Dropped: piece.Dropped}
		if piece.Stream == output.Stderr {
			out.Stdout, out.Stderr = nil, piece.Data
		}
		if err := t.send(out); err != nil {
			return err
		}
	}
	return nil
}

// sendMissing owns up to the newest output where that could not be kept, as on a full disk.
// A follower hears of such a gap when it opens, and of the rest when it closes.
func (t *tail) sendMissing() error {
	if t.written == unknown || t.written <= t.reader.Offset() || t.inGap && t.end == nil {
		return nil
	}
	return t.send(wire.Output{Dropped: t.reader.SkipTo(t.written)})
}

func (t *tail) send(out wire.Output) error {
	t.replied, out.Offset = true, t.reader.Offset()
	t.inGap = out.Dropped > 0 && len(out.Stdout)+len(out.Stderr) == 0
	return wire.Send(t.conn, wire.Reply{Output: &out})
}
