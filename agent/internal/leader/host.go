package leader

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// Bounds on the hardware that a node, which may be a mere worker, can put in the state.
const (
	// MaxCPUs is above the number of every CPU.
	MaxCPUs = 1 << 16
	// MaxGPUs is above the number of every GPU.
	MaxGPUs = 1 << 10
	// MaxRelated is the most GPUs, or NUMA nodes, for which the state keeps how close each is to each.
	MaxRelated = 1 << 7
	// MaxOversell is the highest factor.
	MaxOversell = 100
	// maxNUMA is above the ID of every NUMA node, as it is in the kernel.
	maxNUMA      = 1 << 10
	maxCloseness = 1<<16 - 1
)

func within[T cmp.Ordered](n, least, most T) T { return min(max(n, least), most) }

// addressOf is the host of an advertised address, or "" if that is unfit for a line of a hostfile.
func addressOf(advertised string) string {
	host, _, _ := net.SplitHostPort(advertised)
	if strings.HasPrefix(host, "-") || strings.Trim(strings.ToLower(host), "abcdefghijklmnopqrstuvwxyz0123456789.-_:%") != "" {
		return ""
	}
	return host
}

func hostOf(peer consensus.Member, hello wire.Hello) (state.Host, error) {
	h := hello.Host
	host := state.Host{
		Name: peer.Name, Address: addressOf(peer.Addr), Release: clip(h.Release, maxWord), BootID: clip(hello.BootID, maxWord),
		Labels: h.Labels, SubmitOnly: h.SubmitOnly,
	}
	if bound, err := netip.ParseAddrPort(h.HTTP); err == nil {
		host.HTTP = netip.AddrPortFrom(bound.Addr().WithZone(""), bound.Port()).String()
	}
	for _, feature := range h.Unenforced[:min(len(h.Unenforced), maxWords)] {
		host.Unenforced = append(host.Unenforced, clip(feature, maxWord))
	}
	if u := h.OnlyUser; u != nil {
		host.OnlyUser = &state.User{Name: clip(u.Name, maxWord), UID: u.UID}
	}
	if err := (&api.Node{Name: peer.Name, Labels: h.Labels}).Validate(); err != nil || h.SubmitOnly {
		return host, err
	}
	if err := checkOffer(h); err != nil {
		return host, err
	}
	host.Mem, host.Counted = api.Size(h.Mem), state.NewCounts(h.Counted, api.Size(h.Scratch))
	host.Oversell, host.NUMAPolicy = api.CPUs(h.Oversell), state.NUMAPolicyOf(api.NUMAPolicy(h.NUMAPolicy))
	for _, c := range h.CPUs {
		host.CPUs = append(host.CPUs, state.CPU{ID: c.ID, Core: c.Core, Cache: c.Cache, NUMA: c.NUMA})
	}
	for _, n := range h.NUMA {
		host.NUMA = append(host.NUMA, fit.Node{ID: n.ID, Mem: within(n.Mem, 0, min(h.Mem, limit.Count)), Distances: rowOf(n.Distances, len(h.NUMA))})
	}
	host.GPUs = gpusOf(h.GPUs, &host)
	return host, nil
}

// checkOffer refuses what cannot be mended by leaving something out.
func checkOffer(h wire.Host) error {
	switch {
	case len(h.CPUs) == 0 || h.Mem <= 0:
		return errors.New("it offers no CPU or no memory")
	case len(h.GPUs) > MaxGPUs:
		return fmt.Errorf("it offers %d GPUs; the limit is %d", len(h.GPUs), MaxGPUs)
	case h.Oversell != 0 && h.Oversell != within(h.Oversell, fit.Whole, MaxOversell*fit.Whole):
		return fmt.Errorf("it oversells by %s; the factor must be from 1 to %d", api.CPUs(h.Oversell), MaxOversell)
	case h.Scratch < 0 || h.Scratch > limit.Count:
		return fmt.Errorf("it offers %d bytes of scratch; the limit is %s", h.Scratch, api.Size(limit.Count))
	}
	for i, c := range h.CPUs {
		if c.ID < 0 || c.ID >= MaxCPUs || i > 0 && c.ID <= h.CPUs[i-1].ID {
			return fmt.Errorf("its CPU %d is out of order, or not below %d", c.ID, MaxCPUs)
		} else if c.NUMA < 0 || c.NUMA >= maxNUMA {
			return fmt.Errorf("its CPU %d is on NUMA node %d, which is not from 0 to %d", c.ID, c.NUMA, maxNUMA-1)
		}
	}
	for i, n := range h.NUMA {
		if n.ID < 0 || n.ID >= maxNUMA || i > 0 && n.ID <= h.NUMA[i-1].ID {
			return fmt.Errorf("its NUMA node %d is out of order, or not below %d", n.ID, maxNUMA)
		}
	}
	return cmp.Or(api.NUMAPolicy(h.NUMAPolicy).Validate(), api.Counted(h.Counted).Validate())
}

// gpusOf bounds the GPUs of a host whose CPUs and NUMA nodes are known.
func gpusOf(reported []wire.GPU, host *state.Host) (gpus []fit.GPU) {
	const maxFault = 200
	known := map[int]bool{}
	for _, c := range host.CPUs {
		known[c.NUMA] = true
	}
	for _, n := range host.NUMA {
		known[n.ID] = true
	}
	for _, g := range reported {
		gpu := fit.GPU{NUMA: -1, Links: rowOf(g.Links, len(reported)), Model: clip(g.Model, maxWord), Mem: within(g.Mem, 0, limit.Count)}
		if known[g.NUMA] {
			gpu.NUMA = g.NUMA
		}
		if g.Fault != "" {
			gpu.Fault = cmp.Or(clip(g.Fault, maxFault), "?")
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}

// rowOf is a row of a square table of the given size, or nil if it is none.
func rowOf(row []int, size int) []int {
	if len(row) != size || size > MaxRelated || slices.ContainsFunc(row, func(n int) bool { return n < 0 || n > maxCloseness }) {
		return nil
	}
	return row
}
