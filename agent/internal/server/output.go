package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

// readOutput relays a process's output from its node, as a line of JSON for each piece.
func readOutput(c *call) error {
	p, err := c.process()
	mode, offset := cmp.Or(api.ReadMode(c.query.text("mode")), api.ReadKept), int64(c.query.number("offset", 63))
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if mode != api.ReadKept && mode != api.ReadFollow && mode != api.ReadAttached {
		return api.Invalid.Errorf("mode is %q; it must be kept, follow or attached", mode)
	}
	follow := mode != api.ReadKept
	at, err := c.locate(p, follow)
	if err != nil {
		return err
	}
	out := &outputStream{call: c, at: at, offset: offset, control: http.NewResponseController(c.w)}
	// A stream of a link is not told that its reader has left, so a write could wait for long.
	defer context.AfterFunc(c.ctx, func() { _ = out.control.SetWriteDeadline(time.Now()) })()

	call := &wire.OutputCall{Process: at.process, Offset: offset, Follow: follow, Attached: mode == api.ReadAttached}
	err = c.reach(at, wire.Call{Output: call}, out.relay)
	switch {
	case err == nil || out.begun: // a stream that lacks its last line is asked for again
		return nil
	case follow && at.lost, errors.Is(err, errUnknown) && at.node != nil && p.Exec == "":
		// Nothing more will come, and a reader of every attempt must get on to the next.
		out.write(api.Output{Offset: offset, Last: true, End: &api.End{Message: "its output was lost"}})
		return nil
	case errors.Is(err, errUnknown):
		return api.NotFound.Errorf("no node of the pool has that output of %s", at.name())
	}
	return err
}

type outputStream struct {
	call    *call
	at      place
	offset  int64
	control *http.ResponseController
	begun   bool
}

func (s *outputStream) relay(r wire.Reply) (more bool) {
	o := r.Output
	if o == nil {
		return false
	}
	line := api.Output{Stdout: o.Stdout, Stderr: o.Stderr, Dropped: o.Dropped, Offset: max(o.Offset, s.offset), Last: o.Last}
	if o.End != nil {
		how := leader.Outcome(*o.End, s.at.job.Spec)
		if line.End = (&api.End{ExitCode: how.ExitCode}); how.Reason == api.ReasonLost || how.Reason == api.ReasonStartFailed {
			line.End.Message = how.Message
		}
	}
	return s.write(line) && !o.Last
}

func (s *outputStream) write(line api.Output) (ok bool) {
	lines := json.NewEncoder(s.call.w)
	if !s.begun {
		s.begun = true
		s.call.w.Header().Set("Content-Type", "application/x-ndjson")
		if lines.Encode(api.Output{Process: s.at.public(), Offset: s.offset}) != nil {
			return false
		}
	}
	// The handler's return flushes the last line together with the end of the body.
	return lines.Encode(line) == nil && (line.Last || s.control.Flush() == nil)
}
