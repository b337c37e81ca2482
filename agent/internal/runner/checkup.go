package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/ebpf"
	"github.com/muster/muster/internal/wire"
)

// Examine fills in what the runner knows of a checkup. gpus are the node's as of its start.
func (r *Runner) Examine(c *wire.Checkup, gpus []wire.GPU) {
	const mostStuck = 3
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gpus != nil {
		gpus = r.gpus
	}
	for _, gpu := range gpus {
		c.GPUFaults = append(c.GPUFaults, gpu.Fault)
	}
	for _, a := range r.attempts {
		if a.stuck != "" && !a.ended() {
			c.Stuck = append(c.Stuck, wire.Stuck{Key: a.key, Message: a.stuck})
		}
	}
	slices.SortFunc(c.Stuck, func(a, b wire.Stuck) int {
		return cmp.Or(cmp.Compare(a.Key.Job, b.Key.Job), cmp.Compare(a.Key.Index, b.Key.Index))
	})
	c.StuckCount, c.Stuck = len(c.Stuck), c.Stuck[:min(len(c.Stuck), mostStuck)]
}

// ScratchDir is where the tasks' scratch folders go.
func (r *Runner) ScratchDir() string { return filepath.Dir(string(r.scratch)) }

// Confinement says what the node can enforce and measure. It waits for the kernel's word on eBPF until ctx ends.
func (r *Runner) Confinement(ctx context.Context) *wire.Confinement {
	r.mu.Lock()
	e := r.enforcement
	r.mu.Unlock()
	c := &wire.Confinement{Off: r.cfg.Enforce == EnforceNone, Unenforced: e.names(), Why: e.why, ReadOnly: cgroupsReadOnly()}
	var root cgroup.Group
	if e.tree != nil {
		root = e.tree.Root()
	}
	if err := checkTree(root); err != nil {
		c.Broken = err.Error()
	}
	tryEBPF(ctx, c, root.Unified != "", r.sampling.sampler.Load())
	return c
}

const cgroupTop = "/sys/fs/cgroup"

// cgroupsReadOnly looks where v2 is mounted, and where a controller of v1 is.
func cgroupsReadOnly() bool {
	return slices.ContainsFunc([]string{"", string(cgroup.Memory)}, func(dir string) bool {
		return errors.Is(unix.Access(filepath.Join(cgroupTop, dir, "cgroup.procs"), unix.W_OK), unix.EROFS)
	})
}

// checkTree finds a hierarchy that has been unmounted or made read-only. The tree itself is made again when needed.
func checkTree(root cgroup.Group) error {
	for _, dir := range []string{root.Unified, root.CPUSet, root.CPU, root.Memory, root.Pids, root.Freezer} {
		if dir == "" {
			continue
		}
		err := unix.Access(dir, unix.W_OK)
		if errors.Is(err, unix.ENOENT) {
			dir = filepath.Dir(dir)
			err = cmp.Or(unix.Access(filepath.Join(dir, "cgroup.procs"), unix.F_OK), unix.Access(dir, unix.W_OK))
		}
		if err != nil {
			return fmt.Errorf("cannot write in %s: %w", dir, err)
		}
	}
	return nil
}

// HostConfinement foretells [Runner.Confinement] from the mounts, for a host without an agent. It makes no cgroup.
func HostConfinement(ctx context.Context, enforce Enforce) *wire.Confinement {
	c := &wire.Confinement{Off: enforce == EnforceNone, ReadOnly: cgroupsReadOnly()}
	isHierarchy := func(dir string) bool {
		return unix.Access(filepath.Join(cgroupTop, dir, "cgroup.procs"), unix.F_OK) == nil
	}
	listed, _ := os.ReadFile(filepath.Join(cgroupTop, "cgroup.controllers")) // only v2 has it
	for _, feature := range []cgroup.Feature{cgroup.CPUSet, cgroup.CPUQuota, cgroup.Memory, cgroup.Pids} {
		dir, why := string(feature), ""
		if slices.Contains(strings.Fields(string(listed)), dir) {
			dir = ""
		}
		switch err := unix.Access(filepath.Join(cgroupTop, dir, "cgroup.procs"), unix.W_OK); {
		case c.Off:
			why = `enforce is "none"`
		case errors.Is(err, unix.ENOENT):
			why = "these cgroup controllers are not mounted under " + cgroupTop
		case errors.Is(err, unix.EACCES) && dir == "": // systemd may delegate some to the user
		case err != nil:
			why = fmt.Sprintf("cannot write in %s: %v", filepath.Join(cgroupTop, dir), err)
		}
		if why != "" {
			c.Unenforced, c.Why = append(c.Unenforced, string(feature)), cmp.Or(c.Why, why)
		}
	}
	tryEBPF(ctx, c, !c.Off && (isHierarchy("") || isHierarchy("unified")), nil)
	return c
}

// tryEBPF goes by the sampler in use, if there is one yet.
func tryEBPF(ctx context.Context, c *wire.Confinement, unified bool, inUse *ebpf.Sampler) {
	_, err := os.Stat("/sys/kernel/btf/vmlinux")
	switch c.NoBTF = err != nil; {
	case inUse != nil && inUse.Source() == ebpf.SourceEBPF:
	case !unified:
		c.NoEBPF = "it needs the tasks to be in cgroups of the v2 tree"
	case inUse != nil && inUse.Fallback() != nil:
		c.NoEBPF = inUse.Fallback().Error()
	default:
		select {
		case <-probeEBPF().done:
			c.NoEBPF = probeEBPF().refusal
		case <-ctx.Done():
			c.Probing = true
		}
	}
}

type probe struct {
	done    chan struct{}
	refusal string
}

// probeEBPF loads the program and takes it out again, so that an idle host bears no hooks. Once is enough, as it is
// for the sampler, and anybody may ask.
var probeEBPF = sync.OnceValue(func() *probe {
	p := &probe{done: make(chan struct{})}
	go func() {
		sampler, err := ebpf.Open()
		if err == nil {
			err = sampler.Fallback()
			defer sampler.Close()
		}
		if err != nil {
			p.refusal = err.Error()
		}
		close(p.done)
	}()
	return p
})
