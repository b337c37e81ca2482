package keeper

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// endOfText is Ctrl-D, which is how input ends on a terminal.
const endOfText = "\x04"

// input is the standard input of an attached process.
type input struct {
	file     *os.File
	terminal bool

	turn    gate // guards the rest; unlike a mutex, the wait for it can be given up
	taken   int64
	midLine bool
	ended   bool
}

func newInput(file *os.File, terminal bool) *input {
	return &input{file: file, terminal: terminal, turn: make(gate, 1)}
}

func (k *keeper) feed(ctx context.Context, call *Input) *Refusal {
	p := k.find(call.Name)
	if p == nil {
		return refuse(Unknown, "there is no such process")
	}
	<-p.launched
	switch {
	case p.streams == nil || k.statusOf(p).End != nil:
		return errOver
	case p.streams.input == nil:
		return refuse(Unfit, "the process takes no input: start it with `muster run` or `muster exec`")
	}
	if call.Resize != nil && p.streams.terminal != nil {
		_ = p.streams.resize(*call.Resize) // It may have been hung up.
	}
	if call.Signal != 0 {
		p.mu.Lock()
		if !p.exited {
			p.signalGroup(unix.Signal(call.Signal))
		}
		p.mu.Unlock()
	}
	if len(call.Data) == 0 && !call.EOF {
		return nil
	}
	return p.streams.input.feed(ctx, call)
}

// feed returns when the process has taken the data, or ctx ends.
func (in *input) feed(ctx context.Context, call *Input) *Refusal {
	select {
	case in.turn <- struct{}{}:
		defer in.turn.leave()
	case <-ctx.Done():
		return refuse(Failed, "%v", ctx.Err())
	}
	if call.Offset < 0 || call.Offset > in.taken {
		return refuse(Unfit, "input at offset %d does not follow the %d bytes so far: send it in order", call.Offset, in.taken)
	}
	data := call.Data[min(in.taken-call.Offset, int64(len(call.Data))):]
	if len(data) > 0 {
		if in.ended {
			return errInputClosed
		}
		n, refusal := in.write(ctx, data)
		in.taken += int64(n)
		if refusal != nil {
			return refusal
		}
		in.midLine = data[n-1] != '\n'
	}
	if !call.EOF || in.ended {
		return nil
	}
	if in.terminal {
		keys := endOfText
		if in.midLine {
			keys += endOfText // The first only ends the line.
		}
		if _, refusal := in.write(ctx, []byte(keys)); refusal != nil {
			return refusal
		}
	} else {
		in.file.Close()
	}
	in.ended = true
	return nil
}

var errInputClosed = refuse(Over, "the process's input is closed")

func (in *input) write(ctx context.Context, data []byte) (int, *Refusal) {
	// Setting a deadline fails only on a closed file, as the write then does.
	_ = in.file.SetWriteDeadline(time.Time{})
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = in.file.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	n, err := in.file.Write(data)
	if !stop() {
		<-interrupted // Or it could hit the next writer.
	}
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, refuse(Failed, "%v", ctx.Err())
	}
	return n, errInputClosed
}
