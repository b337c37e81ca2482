package probe

import (
	"errors"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/gpus"
)

const address = "0000:10:00.0"

// healthy is a library with one GPU, which has two links to a GPU, three to switches, and one that is down.
func healthy() (*mock.Interface, *mock.Device) {
	d := &mock.Device{
		GetNameFunc:        func() (string, nvml.Return) { return "NVIDIA A100", nvml.SUCCESS },
		GetMemoryInfoFunc:  func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: 40 << 30}, nvml.SUCCESS },
		GetMinorNumberFunc: func() (int, nvml.Return) { return 3, nvml.SUCCESS },
		// Rows that have been remapped are mended.
		GetRemappedRowsFunc:              func() (int, int, bool, bool, nvml.Return) { return 2, 1, false, false, nvml.SUCCESS },
		GetRetiredPagesPendingStatusFunc: func() (nvml.EnableState, nvml.Return) { return nvml.FEATURE_ENABLED, nvml.ERROR_NOT_SUPPORTED },
		GetTotalEccErrorsFunc:            eccErrors(nvml.MEMORY_ERROR_TYPE_CORRECTED),
		GetNvLinkStateFunc: func(link int) (nvml.EnableState, nvml.Return) {
			switch {
			case link == 5:
				return nvml.FEATURE_DISABLED, nvml.SUCCESS
			case link > 5:
				return nvml.FEATURE_ENABLED, nvml.ERROR_INVALID_ARGUMENT
			}
			return nvml.FEATURE_ENABLED, nvml.SUCCESS
		},
		GetNvLinkRemoteDeviceTypeFunc: func(link int) (nvml.IntNvLinkDeviceType, nvml.Return) {
			if link < 2 {
				return nvml.NVLINK_DEVICE_TYPE_GPU, nvml.SUCCESS
			}
			return nvml.NVLINK_DEVICE_TYPE_SWITCH, nvml.SUCCESS
		},
		GetNvLinkRemotePciInfoFunc: func(int) (nvml.PciInfo, nvml.Return) { return nvml.PciInfo{Domain: 0x35, Bus: 0xb1}, nvml.SUCCESS },
		RegisterEventsFunc:         func(uint64, nvml.EventSet) nvml.Return { return nvml.SUCCESS },
	}
	lib := &mock.Interface{
		InitFunc:     func() nvml.Return { return nvml.SUCCESS },
		ShutdownFunc: func() nvml.Return { return nvml.SUCCESS },
		ExtensionsFunc: func() nvml.ExtendedInterface {
			return &mock.ExtendedInterface{LookupSymbolFunc: func(string) error { return nil }}
		},
		DeviceGetHandleByPciBusIdFunc: func(pci string) (nvml.Device, nvml.Return) {
			if pci != address {
				return nil, nvml.ERROR_NOT_FOUND
			}
			return d, nvml.SUCCESS
		},
	}
	return lib, d
}

// eccErrors has errors of one kind since the last reset, and of any kind before it.
func eccErrors(recent nvml.MemoryErrorType) func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) {
	return func(kind nvml.MemoryErrorType, counter nvml.EccCounterType) (uint64, nvml.Return) {
		if counter == nvml.VOLATILE_ECC && kind != recent {
			return 0, nvml.SUCCESS
		}
		return 7, nvml.SUCCESS
	}
}

func TestRead(t *testing.T) {
	lib, d := healthy()
	want := map[string]gpus.Reading{
		address:        {Model: "NVIDIA A100", Mem: 40 << 30, Minor: new(3), Peers: map[string]int{"0035:b1:00.0": 2}, Switched: 3},
		"0000:11:00.0": {Fault: "the nvidia driver does not serve it"},
	}
	if diff := cmp.Diff(want, read(lib, []string{address, "0000:11:00.0"})); diff != "" {
		t.Error(diff)
	}

	// The mock panics where a real library would kill the process.
	d.GetRemappedRowsFunc, d.GetRetiredPagesPendingStatusFunc, d.GetNvLinkStateFunc = nil, nil, nil
	lib.ExtensionsFunc = func() nvml.ExtendedInterface {
		return &mock.ExtendedInterface{LookupSymbolFunc: func(string) error { return errors.ErrUnsupported }}
	}
	if diff := cmp.Diff(gpus.Reading{Model: "NVIDIA A100", Mem: 40 << 30, Minor: new(3)}, read(lib, []string{address})[address]); diff != "" {
		t.Errorf("with an old driver: %s", diff)
	}

	lib.InitFunc = func() nvml.Return { return nvml.ERROR_LIBRARY_NOT_FOUND }
	if got := read(lib, []string{address}); len(got) > 0 {
		t.Errorf("with no library: %+v", got)
	}
}

func TestFaults(t *testing.T) {
	rows := func(pending, failed bool, ret nvml.Return) func(*mock.Interface, *mock.Device) {
		return func(_ *mock.Interface, d *mock.Device) {
			d.GetRemappedRowsFunc = func() (int, int, bool, bool, nvml.Return) { return 0, 1, pending, failed, ret }
		}
	}
	for want, spoil := range map[string]func(*mock.Interface, *mock.Device){
		"to remap a row":        rows(true, false, nvml.SUCCESS),
		"could not be remapped": rows(true, true, nvml.SUCCESS),
		"fallen off the bus":    rows(false, false, nvml.ERROR_GPU_IS_LOST),
		"needs a reset":         rows(false, false, nvml.ERROR_RESET_REQUIRED),
		"to retire a page": func(_ *mock.Interface, d *mock.Device) {
			d.GetRetiredPagesPendingStatusFunc = func() (nvml.EnableState, nvml.Return) { return nvml.FEATURE_ENABLED, nvml.SUCCESS }
		},
		"uncorrectable ECC": func(_ *mock.Interface, d *mock.Device) {
			d.GetTotalEccErrorsFunc = eccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
		},
		"VERSION_MISMATCH": func(lib *mock.Interface, _ *mock.Device) {
			lib.InitFunc = func() nvml.Return { return nvml.ERROR_LIB_RM_VERSION_MISMATCH }
		},
	} {
		lib, d := healthy()
		spoil(lib, d)
		if got := read(lib, []string{address})[address].Fault; !strings.Contains(got, want) {
			t.Errorf("the fault is %q, want one that says %q", got, want)
		}
	}
}

func TestListenPassesOverTheErrorsOfPrograms(t *testing.T) {
	lib, d := healthy()
	xids := []uint64{13, 48, 0, 31, 43, 45, 68, 109, 79}
	set := &mock.EventSet{WaitFunc: func(uint32) (e nvml.EventData, _ nvml.Return) {
		if len(xids) == 0 {
			return e, nvml.ERROR_GPU_IS_LOST
		}
		if e, xids = (nvml.EventData{Device: d, EventType: nvml.EventTypeXidCriticalError, EventData: xids[0]}), xids[1:]; e.EventData == 0 {
			return e, nvml.ERROR_TIMEOUT
		}
		return e, nvml.SUCCESS
	}}
	lib.EventSetCreateFunc = func() (nvml.EventSet, nvml.Return) { return set, nvml.SUCCESS }
	var out strings.Builder
	err := listen(lib, []string{address}, &out)
	if want := `{"PCI":"0000:10:00.0","Xid":48}` + "\n" + `{"PCI":"0000:10:00.0","Xid":79}` + "\n"; out.String() != want || !errors.Is(err, nvml.ERROR_GPU_IS_LOST) {
		t.Errorf("it printed %q, and ended with %v", &out, err)
	}
}
