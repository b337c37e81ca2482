package leader

import (
	"context"
	"errors"
	"time"

	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// ErrAway means that a node has no session, or lost it during a call.
var ErrAway = errors.New("the node cannot be reached")

// Call asks a node something over its link, and hands its replies to each until that wants no more.
func (l *Leader) Call(ctx context.Context, id state.NodeID, call wire.Call, each func(wire.Reply) (more bool)) error {
	s := l.session(id)
	if s == nil {
		return ErrAway
	}
	stream, err := s.link.Open()
	if err != nil {
		return ErrAway
	}
	defer stream.Close()
	// Closing only ends this side's half of a stream; a deadline also ends a read.
	defer context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })()
	conn := wire.NewConn(stream)
	if wire.Send(conn, call) != nil {
		return ErrAway
	}
	for {
		reply, err := wire.Receive[wire.Reply](conn)
		if err != nil {
			return ErrAway
		}
		if !each(reply) {
			return nil
		}
	}
}

// Ask is Call for a call that has one reply.
func (l *Leader) Ask(ctx context.Context, id state.NodeID, call wire.Call) (reply wire.Reply, err error) {
	err = l.Call(ctx, id, call, func(r wire.Reply) bool {
		reply = r
		return false
	})
	return reply, err
}
