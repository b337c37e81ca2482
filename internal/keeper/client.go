package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

const (
	// answerWait bounds the wait for a keeper to greet, or to say goodbye.
	answerWait = 30 * time.Second
	// handoverPause is the wait for a keeper on its way out to free the folder.
	handoverPause = 10 * time.Millisecond
)

// A Client is the agent's connection to its keeper, of which there is one at a
// time. Commands never block; if one is lost with the connection, [Client.Next] fails.
type Client struct {
	// PID is the keeper's.
	PID int
	// Known lists the processes that the keeper had when the connection began.
	Known []Status

	conn     *wire.Conn
	commands outbox[command]
}

// Connect finds the folder's keeper, or starts one. The folder must exist.
func (f Folder) Connect(ctx context.Context) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	for {
		conn, welcome, err := f.ask(ctx, request{Agent: true})
		if err == nil {
			return &Client{PID: welcome.PID, Known: welcome.Known, conn: conn, commands: outbox[command]{conn: conn}}, nil
		}
		if _, refused := errors.AsType[*Refusal](err); refused {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("the keeper in %s does not answer: %w; see its log there", f, err)
		}
		if err := f.spawn(); errors.Is(err, errTaken) {
			time.Sleep(handoverPause)
		} else if err != nil {
			return nil, fmt.Errorf("start the keeper: %w", explain(err))
		}
	}
}

// spawn returns once the new keeper listens.
func (f Folder) spawn() error {
	log, err := os.OpenFile(f.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	ready, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := &exec.Cmd{
		Path: ownBinary, Args: []string{os.Args[0], Command, string(f)}, Dir: "/",
		Stdout: theirs, Stderr: log, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return err
	}
	complaint, _ := io.ReadAll(ready) // Whether it listens shows when it is called.
	if len(complaint) == 0 {
		go cmd.Wait() //nolint:errcheck // Its death shows on the connection.
		return nil
	}
	if cmd.Wait() != nil && cmd.ProcessState.ExitCode() == exitTaken {
		return errTaken
	}
	return errors.New(string(bytes.TrimSpace(complaint)))
}

// Start starts a process, unless the keeper has one of that name.
func (c *Client) Start(spec Spec) { c.commands.put(command{Start: &spec}) }

// Steer changes what is wanted of a process.
func (c *Client) Steer(name string, want Want) { c.commands.put(command{Steer: &steer{name, want}}) }

// CloseLane drops the turns that are left in a process's lane.
func (c *Client) CloseLane(name string) { c.commands.put(command{CloseLane: name}) }

// Evict stops a process for want of memory. It may be repeated.
func (c *Client) Evict(e Eviction) { c.commands.put(command{Evict: &e}) }

// Renew replaces the lease of the fenced processes by one that lasts until an instant of [SinceBoot].
func (c *Client) Renew(until time.Duration) { c.commands.put(command{Lease: &until}) }

// Relabel replaces a process's [Spec.Label].
func (c *Client) Relabel(name string, label []byte) {
	c.commands.put(command{Relabel: &relabel{name, label}})
}

// Forget drops the records of processes that have ended.
func (c *Client) Forget(names []string) { c.commands.put(command{Forget: names}) }

// Entrust names the cgroup subtree that the keeper removes when it exits.
func (c *Client) Entrust(root cgroup.Group) { c.commands.put(command{Root: &root}) }

// Leave asks the keeper to end the connection, after which [Client.Next] fails.
// If it has no running process, it tidies up and exits first.
func (c *Client) Leave() {
	c.commands.put(command{Leave: true})
	time.AfterFunc(answerWait, func() { c.conn.Close() })
}

// Next waits until a process starts, gets stuck or ends, or until a lane is closed. That gives the
// statuses of its processes in order. None has a label or a group. After an error the client is closed.
func (c *Client) Next() ([]Status, error) {
	e, err := wire.Receive[event](c.conn)
	if err != nil {
		c.conn.Close()
	}
	return e.Statuses, err
}
