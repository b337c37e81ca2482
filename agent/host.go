package agent

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/agent/internal/server"
	"github.com/muster/muster/api"
	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/topology"
)

// A survey is what the settings and the kernel's files say that this node offers. Making one changes nothing.
type survey struct {
	// host lacks the GPUs, their labels and the default scratch, which take longer to find.
	host      wire.Host
	found     []topology.GPU
	resources resources
}

func surveyHost(cfg Config) (s survey, err error) {
	if s.resources, err = parseResources(cfg); err != nil {
		return s, err
	}
	if cfg.ScratchDir != "" {
		if err := checkScratchDir(cfg.ScratchDir); err != nil {
			return s, fmt.Errorf("--scratch-dir %s will not do: %w", cfg.ScratchDir, err)
		}
	}
	machine, err := topology.Discover("")
	if err != nil {
		return s, err
	}
	cpus, err := cgroup.AllowedCPUs()
	if err != nil {
		return s, err
	}
	if s.host, err = describeHost(cfg, machine, cpus, allowedMems()); err != nil {
		return s, err
	}
	s.found, s.host.Counted = machine.GPUs, s.resources.counted
	if uid := uint32(os.Geteuid()); uid != 0 {
		s.host.OnlyUser = &wire.User{UID: uid}
		s.host.OnlyUser.Name, err = server.UserName(uid)
	}
	return s, err
}

// describeHost works out the CPUs and the memory that the node offers, of those that the agent is allowed.
func describeHost(cfg Config, machine *topology.Machine, cpus []int, mems cpuset.CPUSet) (host wire.Host, err error) {
	nodes, usable := usableMemory(machine, mems)
	host = wire.Host{
		Release: Version(), Mem: cmp.Or(int64(cfg.Mem), usable), Labels: cfg.Labels,
		NUMAPolicy: string(cfg.NUMA), Oversell: int64(math.Round(cfg.Oversell * fit.Whole)),
	}
	if host.Mem > usable && cfg.Enforce != "none" {
		return host, fmt.Errorf("--mem is %s, but this host has %s; only --enforce none may offer more", cfg.Mem, api.Size(usable).Rounded())
	}
	if host.CPUs, err = offeredCPUs(cfg, machine.CPUs, cpus); err != nil {
		return host, err
	}
	host.NUMA = offeredNUMA(nodes, host.CPUs, host.Mem)
	return host, nil
}

// offeredCPUs is the allowed CPUs that are not reserved, cut or padded to cfg.CPUs, by id.
func offeredCPUs(cfg Config, online []topology.CPU, allowed []int) ([]wire.CPU, error) {
	reserved, err := parseReserved(cfg.ReservedCPUs, online)
	if err != nil {
		return nil, err
	}
	var cpus []fit.CPU
	for _, c := range online {
		if slices.Contains(allowed, c.ID) && !reserved.Contains(c.ID) {
			cpus = append(cpus, fit.CPU{ID: c.ID, Core: c.Core, Cache: c.Cache, NUMA: c.NUMA})
		}
	}
	want := cmp.Or(cfg.CPUs, len(cpus))
	switch {
	case want == 0:
		return nil, fmt.Errorf("--reserved-cpus %s leaves no CPU for tasks", cfg.ReservedCPUs)
	case want > leader.MaxCPUs/2:
		return nil, fmt.Errorf("--cpus is %d; the limit is %d", want, leader.MaxCPUs/2)
	case want > len(cpus) && cfg.Enforce != "none":
		return nil, fmt.Errorf("--cpus is %d, but this host can give tasks %d; only --enforce none may offer more", want, len(cpus))
	}
	// A rehearsal's extra CPUs exist only in the books.
	for id := online[len(online)-1].ID + 1; len(cpus) < want; id++ {
		cpus = append(cpus, fit.CPU{ID: id, Core: id, NUMA: online[0].NUMA})
	}
	chosen := fit.NewLayout(cpus).Pick(nil, want)
	var offered []wire.CPU
	for _, c := range cpus {
		if chosen.Has(c.ID) {
			offered = append(offered, wire.CPU(c))
		}
	}
	return offered, nil
}

func parseReserved(list string, online []topology.CPU) (cpuset.CPUSet, error) {
	// The library makes every number of a range, so a huge one is refused before it sees it.
	for _, number := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '-' }) {
		if id, err := strconv.Atoi(strings.TrimSpace(number)); err != nil || id > online[len(online)-1].ID {
			return cpuset.New(), fmt.Errorf("--reserved-cpus %q must list CPUs of this host, from 0 to %d, as in 0-1,8", list, online[len(online)-1].ID)
		}
	}
	reserved, err := cpuset.Parse(strings.ReplaceAll(list, " ", ""))
	if err != nil {
		return reserved, fmt.Errorf("--reserved-cpus %q is not a list such as 0-1,8: %w", list, err)
	}
	return reserved, nil
}
