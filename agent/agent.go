// Package agent runs one node of a muster pool.
//
// A node runs its own binary again for its keeper and other children, so a program that calls [Run] must begin with [ServeAsChild].
package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/agent/internal/image"
	"github.com/muster/muster/agent/internal/metrics"
	"github.com/muster/muster/agent/internal/runner"
	"github.com/muster/muster/agent/internal/server"
	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/wire"
)

// agent is the parts of a node that outlast a change of pool.
type agent struct {
	cfg    Config
	host   wire.Host
	runner *runner.Runner
	server *server.Server
	meters *metrics.Metrics
	moves  chan move
	// member is the latest membership, which may have ended.
	member atomic.Pointer[membership]
}

// runAs runs the node with one set of settings.
func runAs(ctx context.Context, cfg Config, socket *server.Socket, port *server.Port) error {
	cfg, err := cfg.complete()
	if err != nil {
		return err
	}
	a := &agent{cfg: cfg, moves: make(chan move)}
	s, err := surveyHost(cfg)
	if err != nil {
		return err
	}
	unlock, err := lockDir(cfg.DataDir)
	if err != nil {
		return err
	}
	defer unlock()
	local := server.Agent{Describe: a.describe, Replica: a.replica, Join: a.join, Restore: a.restore, Recover: a.recover, Checkup: a.checkup}
	if a.server, err = server.Listen(socket, cfg.Socket, local, cfg.Logger); err != nil {
		return err
	}
	defer a.server.Close()
	a.host = s.host
	if a.host.HTTP, err = port.Open(cfg.HTTP, cfg.Logger); err != nil {
		return err
	}
	cards, scratchDir := a.offerGPUs(ctx, s), a.offerScratch(s.resources.scratch)
	if err := a.openRunner(cards.devices(), scratchDir); err != nil {
		return err
	}
	a.meters = a.newMeters()
	if err := a.server.ServePort(port, a.meters, a.health); err != nil {
		return errors.Join(err, a.runner.Close())
	}
	serving, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { a.watchGPUs(serving, cards, func() { stop(errNewHardware) }) })
	err = a.serve(serving)
	stop(nil)
	watching.Wait()
	if errors.Is(err, consensus.ErrRemoved) {
		a.runner.Abandon() // the pool has given its tasks up, and may be running them elsewhere
	}
	if err = errors.Join(err, a.runner.Close()); err == nil && errors.Is(context.Cause(serving), errNewHardware) {
		return errNewHardware
	}
	return err
}

func (a *agent) openRunner(gpuDevices [][]string, scratchDir string) (err error) {
	cpus := make([]int, len(a.host.CPUs))
	for i, c := range a.host.CPUs {
		cpus[i] = c.ID
	}
	a.runner, err = runner.Open(runner.Config{
		Dir: a.cfg.DataDir, Node: a.cfg.Name, Socket: a.cfg.Socket, CPUs: cpus, Mem: a.host.Mem, GPUDevices: gpuDevices, ScratchDir: scratchDir,
		Enforce: runner.Enforce(a.cfg.Enforce), Logger: a.cfg.Logger, Checkup: a.checkup,
		Images: image.Settings{Limit: a.cfg.ImageCache, PlainHTTP: a.cfg.PlainHTTP},
	})
	if err != nil {
		return err
	}
	// The runner stays, for any tasks from before the node became submit-only.
	if a.cfg.SubmitOnly {
		a.host.SubmitOnly, a.host.CPUs, a.host.Mem, a.host.NUMA = true, nil, 0, nil
		return nil
	}
	var why string
	if a.host.Unenforced, why = a.runner.Unenforced(); len(a.host.Unenforced) > 0 {
		a.cfg.Logger.Warn("this node cannot enforce some limits; tasks are booked but not held to them",
			"unenforced", strings.Join(a.host.Unenforced, ","), "why", why)
	}
	if u := a.host.OnlyUser; u != nil {
		a.cfg.Logger.Warn("the agent is not root, so this node runs only its own user's jobs", "user", u.Name)
	}
	return nil
}

func (a *agent) describe() api.Agent {
	description := api.Agent{Version: Version(), Node: a.cfg.Name}
	if m := a.member.Load(); m != nil {
		description.Pool = m.node.Pool()
	}
	return description
}

func (a *agent) replica() (api.AgentReplica, error) {
	m := a.member.Load()
	if m == nil {
		return api.AgentReplica{}, api.Unavailable.Errorf("the agent is still starting")
	}
	view, digest := m.store.View(), sha256.New()
	_, err := view.WriteTo(digest)
	return api.AgentReplica{Voter: m.node.Self().Voter, Time: view.Now.Time(), Digest: hex.EncodeToString(digest.Sum(nil))}, err
}
