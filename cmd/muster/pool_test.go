package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/muster/muster/api"
)

// patience bounds every wait of these tests, and is long enough for a busy machine.
const patience = time.Minute

// await polls a condition, and returns its last error if it never holds.
func await(condition func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := condition(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// testPool is a pool of one real agent, named n1, that confines nothing.
type testPool struct {
	dir, socket string
	client      *api.Client
	agent       *exec.Cmd
}

func startPool() (*testPool, error) {
	// A test's own folder may have too long a path for a socket.
	dir, err := os.MkdirTemp("", "muster")
	if err != nil {
		return nil, err
	}
	p := &testPool{dir: dir, socket: filepath.Join(dir, "socket")}
	p.client = api.NewClient(p.socket)
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.agent = exec.Command("muster", "agent", "--name", "n1", "--data-dir", filepath.Join(dir, "data"), "--socket", p.socket,
		"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--enforce", "none", "--cpus", "8", "--mem", "16G")
	p.agent.Stderr = log
	p.agent.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := p.agent.Start(); err != nil {
		return nil, err
	}
	if err := await(p.ready); err != nil {
		return nil, errors.Join(fmt.Errorf("the agent is not ready: %w\n%s", err, p.log()), p.stop())
	}
	return p, nil
}

func (p *testPool) ready() error {
	node, err := p.client.Node(context.Background(), "n1")
	if err == nil && node.Status.State != api.NodeReady {
		err = fmt.Errorf("it is %s", node.Status.State)
	}
	return err
}

func (p *testPool) idle() error {
	nodes, err := p.client.Nodes(context.Background())
	if err == nil && len(nodes) > 0 && nodes[0].Status.Tasks > 0 {
		err = fmt.Errorf("%d tasks are left", nodes[0].Status.Tasks)
	}
	return err
}

func (p *testPool) log() string {
	data, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(data)
}

// stop ends every task first, since they would outlive the agent.
func (p *testPool) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	every := api.Selection{Jobs: []api.Target{{From: 1, To: math.MaxInt32}}}
	services, err := p.client.Services(ctx)
	for _, v := range services {
		err = errors.Join(err, p.client.DeleteService(ctx, v.Name))
	}
	var left []api.Job
	for first := true; err == nil && (first || len(left) > 0); first = false {
		if _, err = p.client.ActOnJobs(ctx, api.Cancel, api.Action{Selection: every, Signal: int(syscall.SIGKILL)}); err == nil {
			left, err = p.client.Jobs(ctx, api.JobQuery{Brief: true})
		}
		if len(left) > 0 {
			_, _ = p.client.Wait(ctx, left[0].ID, api.Duration(100*time.Millisecond)) // the next round tells
		}
	}
	if err == nil {
		err = await(p.idle) // replicas are not among the jobs
	}
	p.client.Close()
	kill := context.AfterFunc(ctx, func() { _ = p.agent.Process.Kill() })
	defer kill()
	err = errors.Join(err, p.agent.Process.Signal(syscall.SIGTERM), p.agent.Wait())
	// The keeper leaves a moment after the agent, and may write until then.
	return errors.Join(err, await(func() error { return os.RemoveAll(p.dir) }))
}
