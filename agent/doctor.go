package agent

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/agent/internal/doctor"
	"github.com/muster/muster/agent/internal/runner"
	"github.com/muster/muster/agent/internal/server"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

// checkupPatience is how long a checkup waits for a disk, the kernel or a voter. The leader waits longer for the checkup.
const checkupPatience = 2 * time.Second

// checkup examines the host, and calls the voters if the node has no leader.
func (a *agent) checkup(ctx context.Context) wire.Checkup {
	ctx, cancel := context.WithTimeout(ctx, checkupPatience)
	defer cancel()
	m := a.member.Load()
	if m == nil { // the agent's other parts may be in the making
		return wire.Checkup{Disks: examineDisks(ctx, a.cfg.DataDir, "")}
	}
	c, v := wire.Checkup{Began: time.Now().UnixNano(), HTTP: a.host.HTTP, HTTPChosen: a.cfg.HTTP != ""}, m.node.Validity()
	c.Certificate = &wire.Certificate{Issued: v.Issued.Unix(), Due: v.Due.Unix(), Expires: v.Expires.Unix(), AuthorityExpires: v.AuthorityExpires.Unix()}
	var parts sync.WaitGroup
	var scratchDir string
	if !a.cfg.SubmitOnly {
		scratchDir = a.runner.ScratchDir()
		parts.Go(func() { c.Confinement = asThisUser(a.runner.Confinement(ctx)) })
	}
	if m.leader.Load() == nil {
		parts.Go(func() { c.Voters = doctor.Voters(m.node.CallVoters(ctx)) })
	}
	c.Disks = examineDisks(ctx, a.cfg.DataDir, scratchDir)
	a.runner.Examine(&c, a.host.GPUs)
	parts.Wait()
	c.Ended = time.Now().UnixNano()
	return c
}

// Examine makes those of the doctor's checks that need no agent, for a node with these settings. It changes nothing.
func Examine(ctx context.Context, cfg Config) ([]api.Diagnosis, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkupPatience)
	defer cancel()
	c := wire.Checkup{Disks: examineDisks(ctx, cfg.DataDir, cfg.ScratchDir)}
	if !cfg.SubmitOnly {
		c.Confinement = asThisUser(runner.HostConfinement(ctx, runner.Enforce(cfg.Enforce)))
	}
	return doctor.Stopped(doctor.Host{Name: cfg.Name, Checkup: c}), nil
}

func asThisUser(c *wire.Confinement) *wire.Confinement {
	if uid := os.Geteuid(); uid != 0 {
		name, _ := server.UserName(uint32(uid)) // the number will do
		c.OnlyUser = cmp.Or(name, strconv.Itoa(uid))
	}
	return c
}

// looksAtDisks keeps a hung mount from taking a thread for each checkup.
var looksAtDisks singleflight.Group

// examineDisks leaves out a scratchDir that is empty, or that has only the data directory's figures to tell.
func examineDisks(ctx context.Context, dataDir, scratchDir string) (disks []wire.Disk) {
	var dataDevice uint64
	for i, dir := range []string{dataDir, scratchDir} {
		if dir == "" {
			continue
		}
		var found mount
		select {
		case look := <-looksAtDisks.DoChan(dir, func() (any, error) { return examineDisk(dir), nil }):
			found = look.Val.(mount)
		case <-ctx.Done():
			found.Fault = "its file system does not answer"
		}
		found.Path, found.Scratch = dir, i > 0
		if !found.Scratch || found.device != dataDevice || found.Fault != disks[0].Fault {
			disks, dataDevice = append(disks, found.Disk), found.device
		}
		if ctx.Err() != nil {
			break // the next would have no time to answer
		}
	}
	return disks
}

type mount struct {
	wire.Disk
	device uint64
}

// examineDisk writes nothing, since anybody may ask.
func examineDisk(dir string) (m mount) {
	dir = nearestExisting(dir)
	var folder unix.Stat_t
	var fs unix.Statfs_t
	err := cmp.Or(unix.Stat(dir, &folder), unix.Statfs(dir, &fs))
	if err == nil && folder.Mode&unix.S_IFMT != unix.S_IFDIR {
		err = errors.New(filepath.Base(dir) + " is not a folder")
	}
	if err = cmp.Or(err, unix.Access(dir, unix.W_OK|unix.X_OK)); err != nil {
		m.Fault = err.Error()
	}
	m.device = folder.Dev
	m.Bytes = wire.Supply{Free: fs.Bavail * uint64(fs.Frsize), Total: fs.Blocks * uint64(fs.Frsize)}
	m.Inodes = wire.Supply{Free: fs.Ffree, Total: fs.Files}
	return m
}
