package agent

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/agent/internal/metrics"
)

func (a *agent) newMeters() *metrics.Metrics {
	return metrics.New(metrics.Source{Node: a.nodeFigures, Pool: a.poolFigures}, a.cfg.Logger)
}

func (a *agent) nodeFigures() metrics.Node {
	n := metrics.Node{Host: a.host, Loads: a.runner.Loads(), Healthy: a.health() == nil}
	if gpus := a.runner.ReportedGPUs(); gpus != nil {
		n.Host.GPUs = gpus
	}
	if m := a.member.Load(); m != nil {
		n.Term, n.CertificateExpiry = m.term.Load(), m.node.Validity().Expires
	}
	if disk := new(unix.Statfs_t); unix.Statfs(a.cfg.DataDir, disk) == nil {
		n.Disk = &metrics.Disk{Free: disk.Bavail * uint64(disk.Bsize), Size: disk.Blocks * uint64(disk.Bsize)}
	}
	return n
}

func (a *agent) poolFigures(ctx context.Context) (figures *leader.Figures) {
	if m := a.member.Load(); m != nil {
		if l := m.leading.Load(); l != nil {
			figures, _ = l.Figures(ctx) // muster_raft_leader tells of a failure
		}
	}
	return figures
}

// health says why the node cannot do its work, or is nil. It takes no lock, and asks no other node.
func (a *agent) health() error {
	if err := a.checkDataDir(); err != nil {
		return err
	}
	switch m := a.member.Load(); {
	case m == nil:
		return errors.New("the agent is still starting, or joining its pool")
	case m.leader.Load() == nil:
		return errors.New("this node cannot reach a leader: a majority of the pool's voters must be up and in touch")
	}
	return a.runner.Unfit()
}
