// Package probe is the process that calls NVIDIA's management library, NVML, on behalf of package gpus.
package probe

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster/muster/internal/gpus"
)

// Main runs a probe with the arguments that follow [gpus.Command], and returns its exit status.
func Main(args []string) int {
	var err error
	switch lib := nvml.New(); {
	case len(args) > 1 && args[0] == gpus.ModeRead:
		err = json.NewEncoder(os.Stdout).Encode(read(lib, args[1:]))
	case len(args) > 1 && args[0] == gpus.ModeListen:
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, nobody listens any more
			os.Exit(0)
		}()
		err = listen(lib, args[1:], os.Stdout)
	default:
		fmt.Fprintln(os.Stderr, "muster: only muster itself runs", gpus.Command+"; `muster topology` shows what it finds")
		return 2
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func read(lib nvml.Interface, addresses []string) map[string]gpus.Reading {
	readings := map[string]gpus.Reading{}
	started := lib.Init()
	switch started {
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return readings
	case nvml.SUCCESS:
		defer func() { _ = lib.Shutdown() }() // the readings stand
	}
	for _, address := range addresses {
		if started != nvml.SUCCESS {
			readings[address] = gpus.Reading{Fault: "the nvidia driver cannot be used: " + started.Error()}
		} else if d, ret := lib.DeviceGetHandleByPciBusId(address); ret != nvml.SUCCESS {
			readings[address] = gpus.Reading{Fault: unreachable(ret)}
		} else {
			readings[address] = device{d, lib.Extensions()}.read()
		}
	}
	return readings
}

func unreachable(ret nvml.Return) string {
	switch ret {
	case nvml.ERROR_GPU_IS_LOST:
		return "it has fallen off the bus"
	case nvml.ERROR_RESET_REQUIRED:
		return "it needs a reset"
	case nvml.ERROR_NOT_FOUND, nvml.ERROR_GPU_NOT_FOUND:
		return "the nvidia driver does not serve it"
	}
	return "the nvidia driver cannot open it: " + ret.Error()
}

type device struct {
	nvml.Device
	library nvml.ExtendedInterface
}

// has guards the call of a function that an old driver may lack.
func (d device) has(function string) bool { return d.library.LookupSymbol(function) == nil }

func (d device) read() (r gpus.Reading) {
	// Most GPUs support only some of the questions, so no other failure counts against one.
	ok := func(ret nvml.Return) bool {
		if ret == nvml.ERROR_GPU_IS_LOST || ret == nvml.ERROR_RESET_REQUIRED {
			r.Fault = unreachable(ret)
		}
		return ret == nvml.SUCCESS
	}
	if name, ret := d.GetName(); ok(ret) {
		r.Model = name
	}
	if memory, ret := d.GetMemoryInfo(); ok(ret) {
		r.Mem = int64(memory.Total)
	}
	if minor, ret := d.GetMinorNumber(); ok(ret) {
		r.Minor = &minor
	}
	if fault := d.memoryFault(ok); r.Fault == "" {
		r.Fault = fault
	}
	r.Peers, r.Switched = d.nvLinks()
	return r
}

func (d device) memoryFault(ok func(nvml.Return) bool) string {
	if d.has("nvmlDeviceGetRemappedRows") {
		switch _, _, pending, failed, ret := d.GetRemappedRows(); {
		case !ok(ret):
		case failed:
			return "a row of its memory could not be remapped"
		case pending:
			return "it needs a reset to remap a row of its memory"
		}
	}
	if d.has("nvmlDeviceGetRetiredPagesPendingStatus") {
		if pending, ret := d.GetRetiredPagesPendingStatus(); ok(ret) && pending == nvml.FEATURE_ENABLED {
			return "it needs a reset to retire a page of its memory"
		}
	}
	// The volatile count starts again at a reset. It stays out of the text, or each further error would be news.
	if n, ret := d.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC); ok(ret) && n > 0 {
		return "it has had uncorrectable ECC errors since its last reset"
	}
	return ""
}

func (d device) nvLinks() (peers map[string]int, switched int) {
	if !d.has("nvmlDeviceGetNvLinkState") {
		return nil, 0
	}
	peers = map[string]int{}
	for link := range nvml.NVLINK_MAX_LINKS {
		if state, ret := d.GetNvLinkState(link); ret != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		if d.has("nvmlDeviceGetNvLinkRemoteDeviceType") {
			if kind, ret := d.GetNvLinkRemoteDeviceType(link); ret == nvml.SUCCESS && kind == nvml.NVLINK_DEVICE_TYPE_SWITCH {
				switched++
				continue
			}
		}
		if peer, ret := d.GetNvLinkRemotePciInfo(link); ret == nvml.SUCCESS {
			peers[fmt.Sprintf("%04x:%02x:%02x.0", peer.Domain, peer.Bus, peer.Device)]++
		}
	}
	return peers, switched
}

// harmless are the Xids that a program causes, and that NVIDIA's own device plugin for Kubernetes therefore passes over:
// an engine's exception (13, 68), a page fault (31), a stopped or cleared channel (43, 45), and a slow context switch (109).
var harmless = []uint64{13, 31, 43, 45, 68, 109}

// listen returns at once where there is nothing to hear, and else only when the driver fails.
func listen(lib nvml.Interface, addresses []string, out io.Writer) error {
	if lib.Init() != nvml.SUCCESS {
		return nil //nolint:nilerr // a reading says why
	}
	set, ret := lib.EventSetCreate()
	if ret != nvml.SUCCESS {
		return fmt.Errorf("make a set of events: %w", ret)
	}
	heard := map[nvml.Device]string{}
	for _, address := range addresses {
		if d, ret := lib.DeviceGetHandleByPciBusId(address); ret == nvml.SUCCESS && d.RegisterEvents(nvml.EventTypeXidCriticalError, set) == nvml.SUCCESS {
			heard[d] = address
		}
	}
	for len(heard) > 0 {
		switch e, ret := set.Wait(uint32(time.Minute.Milliseconds())); {
		case ret == nvml.ERROR_TIMEOUT:
		case ret != nvml.SUCCESS:
			return fmt.Errorf("wait for events: %w", ret)
		case e.EventType == nvml.EventTypeXidCriticalError && !slices.Contains(harmless, e.EventData):
			if err := json.NewEncoder(out).Encode(gpus.Event{PCI: heard[e.Device], Xid: e.EventData}); err != nil {
				return err
			}
		}
	}
	return nil
}
