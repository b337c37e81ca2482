package slurm

import (
	"strings"
)

func setDistribution(r *request, long, value string) error {
	nodes := value[:strings.IndexAny(value+":", ":,=")]
	switch r.distribution = strings.ToLower(nodes); r.distribution {
	case "block", "cyclic", "*":
	case "arbitrary", "plane":
		return rejectf("--%s=%s is not supported: use block or cyclic", long, nodes)
	case "pack", "nopack":
		nodes, r.distribution = "", ""
	default:
		return invalidValue(long)
	}
	if nodes != value {
		r.warnf("--%s=%s orders only the nodes, by block or cyclic; the rest is ignored", long, value)
	}
	return nil
}

func setCPUBind(r *request, long, value string) error {
	for word := range strings.SplitSeq(strings.ToLower(value), ",") {
		switch word {
		case "q", "quiet":
		case "no", "none":
			r.bindCPUs, r.noCPUBind = false, true
		case "core", "cores", "thread", "threads", "rank":
			r.bindCPUs, r.noCPUBind = true, false
		default:
			r.warnf("--%s=%s is ignored in part: it takes none, cores, threads and rank", long, value)
		}
	}
	return nil
}

func setGPUBind(r *request, long, value string) error {
	kind, number, _ := strings.Cut(strings.TrimPrefix(value, "verbose,"), ":")
	switch r.noGPUBind = kind == "none"; kind {
	case "none":
	case "closest", "verbose":
		r.warnf("--%s=%s is ignored: use --gpus-per-task to give each task GPUs of its own", long, value)
	case "single":
		return setsCount(func(r *request) *int { return &r.gpus.tasksPerGPU })(r, long, number)
	case "per_task":
		return setsCount(func(r *request) *int { return &r.gpus.perTask })(r, long, number)
	default:
		return rejectf("--%s=%s is not supported: it takes none, single:N and per_task:N", long, kind)
	}
	return nil
}
