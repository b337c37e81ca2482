package keeper

import (
	"context"

	"github.com/muster/muster/internal/wire"
)

// ask opens a connection with a request. Where the keeper refuses, the error is a [*Refusal].
func (f Folder) ask(ctx context.Context, call request) (*wire.Conn, reply, error) {
	stream, err := f.dial(ctx)
	if err != nil {
		return nil, reply{}, err
	}
	conn := wire.NewConn(stream)
	call.Version = protocolVersion
	answer, err := exchange(ctx, conn, call)
	if err != nil {
		conn.Close()
		return nil, reply{}, err
	}
	return conn, answer, nil
}

func exchange[M any](ctx context.Context, conn *wire.Conn, message M) (reply, error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := wire.Send(conn, message); err != nil {
		return reply{}, err
	}
	answer, err := wire.Receive[reply](conn)
	if err == nil && answer.Refusal != nil {
		err = answer.Refusal
	}
	return answer, err
}

func (f Folder) call(ctx context.Context, call request) error {
	conn, _, err := f.ask(ctx, call)
	if err == nil {
		conn.Close()
	}
	return err
}

// Input returns when the process has taken the input.
func (f Folder) Input(ctx context.Context, in Input) error { return f.call(ctx, request{Input: &in}) }

// Exec starts a process beside another. Whether its program could be run shows in its end.
func (f Folder) Exec(ctx context.Context, e Exec) error { return f.call(ctx, request{Exec: &e}) }

// Signal signals processes.
func (f Folder) Signal(ctx context.Context, s Signal) error { return f.call(ctx, request{Signal: &s}) }

// A Follower watches the output of a process.
type Follower struct{ conn *wire.Conn }

// Follow starts to watch a process, and returns at once how far it has come.
func (f Folder) Follow(ctx context.Context, follow Follow) (*Follower, Progress, error) {
	conn, answer, err := f.ask(ctx, request{Follow: &follow})
	if err != nil {
		return nil, Progress{}, err
	}
	return &Follower{conn}, answer.Progress, nil
}

// Await says that all before offset has been read, and waits until there is more or the process has ended.
func (f *Follower) Await(ctx context.Context, offset int64) (Progress, error) {
	answer, err := exchange(ctx, f.conn, offset)
	return answer.Progress, err
}

// Close ends the watch.
func (f *Follower) Close() { f.conn.Close() }
