package ebpf

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	cilium "github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Version 3 of the instruction set has compare-and-swap.
//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -target bpfel -type account demand bpf/demand.c -- -O2 -mcpu=v3 -Wall -Werror

// A program is bpf/demand.c in the kernel.
type program struct {
	objects  demandObjects
	iterator *link.Iter
	links    []link.Link

	// One moment on our clock and on the kernel's, which differ in a time namespace.
	epoch       time.Time
	kernelEpoch uint64

	// Room for read.
	cgroups  []uint64
	accounts []demandAccount
}

// A tracedGroup is read through the program.
type tracedGroup struct {
	cgroup  uint64
	threads uint64 // its account's count at the last read
}

// load leaves RLIMIT_MEMLOCK alone: every kernel that can run the program charges it to the memory cgroup instead.
func load() (*program, error) {
	const needs = "eBPF needs root, and Linux 5.14 or later (5.18 on arm64) with BTF"
	p := &program{}
	switch err := loadDemandObjects(&p.objects, nil); {
	case errors.Is(err, unix.EPERM):
		// The library's own text blames RLIMIT_MEMLOCK.
		return nil, fmt.Errorf("%s: %w", needs, unix.EPERM)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", needs, err)
	}
	if err := p.attach(); err != nil {
		return nil, errors.Join(fmt.Errorf("attach the eBPF program: %w", err), p.close())
	}
	return p, nil
}

func (p *program) attach() (err error) {
	for _, hook := range []*cilium.Program{p.objects.ThreadExits, p.objects.ThreadIsFreed} {
		l, err := link.AttachTracing(link.TracingOptions{Program: hook})
		if err != nil {
			return err
		}
		p.links = append(p.links, l)
	}
	if p.iterator, err = link.AttachIter(link.IterOptions{Program: p.objects.EachThread}); err != nil {
		return err
	}
	p.links = append(p.links, p.iterator)
	if err := p.pass(); err != nil {
		return err
	}
	p.epoch = time.Now()
	return p.objects.PassEnd.Get(&p.kernelEpoch)
}

func (p *program) watch(cgroup uint64, id ID) error {
	account := demandAccount{Id: uint64(id), Since: p.kernelEpoch + uint64(time.Since(p.epoch))}
	return p.objects.Accounts.Update(&cgroup, &account, cilium.UpdateNoExist)
}

func (p *program) unwatch(cgroup uint64) {
	_ = p.objects.Accounts.Delete(&cgroup) // It fails only for a key that is not there.
}

// pass has the kernel visit every thread. The iterator prints nothing: it brings the accounts up to date.
func (p *program) pass() error {
	out, err := p.iterator.Open()
	if err != nil {
		return err
	}
	defer out.Close()
	_, err = io.Copy(io.Discard, out)
	return err
}

// read adds the counters of groups to all.
func (p *program) read(groups map[ID]*tracedGroup, all map[ID]Counters) error {
	if err := p.pass(); err != nil {
		return fmt.Errorf("run the eBPF iterator: %w", err)
	}
	// The margin is for groups watched meanwhile: a batch must have room for a whole bucket of the map.
	room := len(groups) + 64
	p.cgroups, p.accounts = slices.Grow(p.cgroups[:0], room)[:room], slices.Grow(p.accounts[:0], room)[:room]
	var cursor cilium.MapBatchCursor
	for last := false; !last; {
		n, err := p.objects.Accounts.BatchLookup(&cursor, p.cgroups, p.accounts, nil)
		if last = errors.Is(err, cilium.ErrKeyNotExist); err != nil && !last {
			return fmt.Errorf("read the eBPF accounts: %w", err)
		}
		for _, a := range p.accounts[:n] {
			if g := groups[ID(a.Id)]; g != nil {
				all[ID(a.Id)] = Counters{CPU: time.Duration(a.Cpu), Wait: time.Duration(a.Wait), Threads: int(a.Threads - g.threads), Source: SourceEBPF}
				g.threads = a.Threads
			}
		}
	}
	return nil
}

func (p *program) close() error {
	var errs []error
	for _, l := range p.links {
		errs = append(errs, l.Close())
	}
	return errors.Join(append(errs, p.objects.Close())...)
}
