package agent

import (
	"cmp"
	"fmt"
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

// describeHost works out what this node offers the pool.
func describeHost(cfg Config) (wire.Host, error) {
	machine, err := topology.Discover("")
	if err != nil {
		return wire.Host{}, err
	}
	allowed, err := cgroup.AllowedCPUs()
	if err != nil {
		return wire.Host{}, err
	}
	host := wire.Host{Release: Version(), Mem: cmp.Or(int64(cfg.Mem), machine.Mem), Labels: cfg.Labels, GPUs: make([]wire.GPU, len(machine.GPUs))}
	if host.Mem > machine.Mem && cfg.Enforce != "none" {
		return host, fmt.Errorf("--mem is %s, but this host has %s; only --enforce none may offer more", cfg.Mem, api.Size(machine.Mem).Rounded())
	}
	if host.CPUs, err = offeredCPUs(cfg, machine.CPUs, allowed); err != nil {
		return host, err
	}
	if uid := uint32(os.Geteuid()); uid != 0 {
		host.OnlyUser = &wire.User{UID: uid}
		host.OnlyUser.Name, err = server.UserName(uid)
	}
	return host, err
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
