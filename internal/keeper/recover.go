package keeper

import (
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/cgroup"
)

// recoverRecords takes over what earlier keepers left. It changes nothing if any record is too new.
func (k *keeper) recoverRecords() error {
	if err := os.MkdirAll(k.folder.records(), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(k.folder.records())
	if err != nil {
		return err
	}
	records := map[string]record{}
	for _, entry := range entries {
		if records[entry.Name()], err = readRecord(k.folder.record(entry.Name())); err != nil {
			return err
		}
	}
	k.complain("discard the output of exec", os.RemoveAll(k.folder.execs()))
	for name, r := range records {
		if r.Version == 0 {
			os.Remove(k.folder.record(name))
			continue
		}
		if r.End == nil {
			// An entry that was cut off would swallow the one that follows.
			k.complain("repair a record", os.Truncate(k.folder.record(name), r.intact))
		}
		k.recoverProcess(name, r)
	}
	return nil
}

func (k *keeper) recoverProcess(name string, r record) {
	if r.BootID != k.bootID {
		r.Group = cgroup.Group{} // Whatever has its name now is not the same.
	}
	p := k.newProcess(Spec{Name: name, Label: r.Label, Group: r.Group, ScriptPath: r.ScriptPath})
	p.isExec, p.status.PID, p.status.Started = r.Exec, r.PID, r.Started
	close(p.launched)
	k.admit(p)
	switch {
	case r.End != nil && r.Exec:
		k.announce(p, func(s *Status) { s.End = r.End })
		k.forget(name)
	case r.End != nil:
		k.announce(p, func(s *Status) { s.End = r.End })
	case r.BootID != k.bootID:
		p.finish(End{Cause: Lost, Message: "the node restarted while it ran"})
	default:
		go func() {
			k.killOrphans(r)
			p.finish(End{Cause: Lost, Message: "the node's keeper died while it ran"})
		}()
	}
}

// killOrphans returns when no process of a dead keeper's task is left. They are
// not this keeper's children, so nothing tells it when they die.
func (k *keeper) killOrphans(r record) {
	sameLeader := r.Ticks != 0 && startTicks(r.PID) == r.Ticks
	if sameLeader {
		_ = unix.Kill(-r.PID, unix.SIGKILL) // It may have ended just now.
	}
	gone := func() bool {
		k.ending.enter()
		defer k.ending.leave()
		if r.Group == (cgroup.Group{}) {
			return !sameLeader || !groupLives(r.PID)
		}
		k.complain("kill a lost task", r.Group.Kill())
		empty, _ := r.Group.Empty() // After an error it is asked again.
		return empty
	}
	for recheck := firstRecheck; !gone(); recheck = min(2*recheck, lastRecheck) {
		time.Sleep(recheck)
	}
}

// groupLives leaves out zombies, which the init of a container may never reap.
func groupLives(pgid int) bool {
	all, err := procfs.AllProcs()
	return err != nil || slices.ContainsFunc(all, func(proc procfs.Proc) bool {
		stat, err := proc.Stat()
		return err == nil && stat.PGRP == pgid && stat.State != "Z"
	})
}
