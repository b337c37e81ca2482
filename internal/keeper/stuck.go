package keeper

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/cgroup"
)

const (
	// StuckAfter is how long a process may take to die of SIGKILL before the agent is told.
	StuckAfter = 2 * time.Second
	// stuckRecheck is how often it is looked at from then on.
	stuckRecheck = time.Second
)

// reportStuck says which processes have outlived a SIGKILL, in the cgroup or else in the
// process groups. Call it in a goroutine of its own.
func (p *process) reportStuck(killed time.Time, group cgroup.Group, pgids []int) {
	pids, err := group.Processes()
	if group == (cgroup.Group{}) {
		pids, err = groupMembers(pgids...)
	}
	p.keeper.complain("list a task's processes", err)
	message := DescribeStuck(killed, pids)
	p.keeper.announce(p, func(s *Status) { s.Stuck = message })
}

// DescribeStuck words a [Status.Stuck]. It reads /proc, which may wait for such a process.
func DescribeStuck(killed time.Time, pids []int) string {
	count := "its processes have"
	if len(pids) == 1 {
		count = "1 process has"
	} else if len(pids) > 1 {
		count = fmt.Sprintf("%d processes have", len(pids))
	}
	message := fmt.Sprintf("%s not died since SIGKILL at %s", count, killed.UTC().Format("15:04:05Z"))
	for _, pid := range pids {
		if wait := describeWait(pid); wait != "" {
			return message + "; " + wait
		}
	}
	return message
}

// describeWait looks at threads, since the first may be dead while another holds the process up.
func describeWait(pid int) string {
	threads, _ := procfs.AllThreads(pid) // It may have died just now.
	for _, thread := range threads {
		stat, err := thread.Stat()
		if err != nil || stat.State == "Z" {
			continue
		}
		where := "state " + stat.State
		if function, _ := thread.Wchan(); function != "" {
			where += ", " + function
		}
		return fmt.Sprintf("pid %d (%s) waits in the kernel (%s)", pid, stat.Comm, where)
	}
	return ""
}

// groupMembers leaves out zombies, which the init of a container may never reap.
func groupMembers(pgids ...int) (pids []int, err error) {
	all, err := procfs.AllProcs()
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil && slices.Contains(pgids, stat.PGRP) && (stat.State != "Z" || stat.NumThreads > 1) {
			pids = append(pids, proc.PID)
		}
	}
	return pids, err
}

func groupLives(pgid int) bool {
	pids, err := groupMembers(pgid)
	return err != nil || len(pids) > 0
}
