package doctor

import (
	"fmt"
	"math"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

// A gauge judges a supply by share and by amount together, since a tenth of a large disk is plenty, and so is most of a small one.
type gauge struct {
	name       string
	low, spent uint64
	format     func(uint64) string
	command    string
}

var (
	space  = gauge{"space", uint64(20 * api.GiB), uint64(100 * api.MiB), formatSize, "du -xh -d 2 "}
	inodes = gauge{"inodes", 100_000, 1000, func(n uint64) string { return strconv.FormatUint(n, 10) + " inodes" }, "du -x --inodes -d 2 "}
)

func formatSize(n uint64) string { return api.Size(min(n, math.MaxInt64)).Rounded() }

func (g gauge) judge(s wire.Supply) api.Severity {
	switch {
	case s.Free < min(g.spent, s.Total/20):
		return fault
	case s.Free < min(g.low, s.Total/10):
		return warning
	}
	return api.SeverityOK
}

func (r *report) disks(hosts []Host) {
	least := uint64(math.MaxUint64)
	for _, h := range hosts {
		for _, d := range h.Disks {
			if r.disk(h.Name, d); d.Bytes.Total > 0 && d.Bytes.Free <= least {
				least = d.Bytes.Free
				r.ok(api.CheckDisk, fmt.Sprintf("at least %s is free, for %s on %s", formatSize(least), d.Path, h.Name))
			}
		}
	}
}

func (r *report) disk(node string, d wire.Disk) {
	what, flag, harm := "the data directory", "--data-dir", "tasks cannot start, output is dropped and a voter stops"
	if d.Scratch {
		what, flag, harm = "the scratch directory", "--scratch-dir", "tasks cannot start"
	}
	if d.Fault != "" {
		r.add(api.CheckDisk, fault, what, node, fmt.Sprintf("cannot write in %s, %s: %s", what, d.Path, d.Fault),
			"mend its mount or its mode (dmesg tells of a failing disk), or move it with "+flag)
		return
	}
	for i, g := range []gauge{space, inodes} {
		s := []wire.Supply{d.Bytes, d.Inodes}[i]
		if severity := g.judge(s); severity != api.SeverityOK {
			r.add(api.CheckDisk, severity, what+g.name, node,
				fmt.Sprintf("%s, %s, has %s free of %s; without %s, %s", what, d.Path, g.format(s.Free), g.format(s.Total), g.name, harm),
				"make room on that file system; muster's own part shows with "+g.command+word(d.Path))
		}
	}
}
