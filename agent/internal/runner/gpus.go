package runner

import (
	"slices"
	"strconv"
	"strings"
)

// gpus lists, once each, the GPUs that a task may use. A gang's are in the order of its members.
func (l launch) gpus() (gpus []int) {
	all := l.room.GPUs
	if l.roster != nil {
		all = slices.Concat(l.roster.GPUs, all)
	}
	for _, gpu := range all {
		if !slices.Contains(gpus, gpu) {
			gpus = append(gpus, gpu)
		}
	}
	return gpus
}

// hiddenDevices lists the device nodes of the other GPUs, but for any that one of the task's own needs too.
func (r *Runner) hiddenDevices(l launch) []string {
	if !l.enforcement.hidesGPUs {
		return nil
	}
	hidden, own := slices.Concat(r.cfg.GPUDevices...), l.gpus()
	for gpu, paths := range r.cfg.GPUDevices {
		if slices.Contains(own, gpu) {
			hidden = slices.DeleteFunc(hidden, func(path string) bool { return slices.Contains(paths, path) })
		}
	}
	return hidden
}

func (v variables) showGPUs(l launch) {
	gpus := l.gpus()
	rising := slices.Sorted(slices.Values(gpus))
	var onNode, toCUDA []string
	for _, gpu := range gpus {
		onNode = append(onNode, strconv.Itoa(gpu))
		// CUDA counts only the GPUs that it can open.
		if l.enforcement.hidesGPUs {
			gpu = slices.Index(rising, gpu)
		}
		toCUDA = append(toCUDA, strconv.Itoa(gpu))
	}
	// Left to itself CUDA numbers the fastest first.
	v["CUDA_VISIBLE_DEVICES"], v["CUDA_DEVICE_ORDER"] = strings.Join(toCUDA, ","), "PCI_BUS_ID"
	v["MUSTER_GPUS"] = strings.Join(onNode, ",")
	if l.room.GPUShare != 0 {
		v["MUSTER_GPU_SHARE"] = thousandths(l.room.GPUShare)
	}
}
