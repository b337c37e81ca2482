package keeper

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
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
		if r.Version == 0 && r.damage == nil { // Its start was never made, or the host has lost power since.
			os.Remove(k.folder.record(name))
			continue
		}
		k.complain("read all of a record", r.damage)
		if r.damage != nil && r.Version != 0 {
			// The damage would swallow the entry that follows.
			k.complain("repair a record", os.Truncate(k.folder.record(name), r.intact))
		}
		k.recoverProcess(name, r)
	}
	return nil
}

// An orphan is a task of a keeper that has died.
type orphan struct {
	// Leader is its process group, if that is known to be still the task's.
	Leader  int          `cbor:"1,keyasint,omitempty"`
	Message string       `cbor:"2,keyasint"`
	Lane    wire.LaneEnd `cbor:"3,keyasint,omitempty"`
}

func (k *keeper) recoverProcess(name string, r record) {
	if r.BootID != k.bootID {
		r.Group = cgroup.Group{} // Whatever has its name now is not the same.
	}
	p := k.newProcess(Spec{Name: name, Label: r.Label, Group: r.Group, Files: r.Files})
	p.isExec, p.status.PID, p.status.Started = r.Exec, r.PID, r.Started
	close(p.launched)
	k.admit(p)
	var damage string
	if r.damage != nil {
		damage = fmt.Sprintf(", and %v", r.damage)
	}
	// What is missing from a record may have been the handing on of a lane.
	switch {
	case r.End != nil:
		k.announce(p, func(s *Status) { s.End = r.End })
		if r.Exec {
			k.forget(name)
		}
	case r.Version == 0:
		k.announce(p, func(s *Status) {
			s.End = &End{Time: time.Now().UnixNano(), Cause: Lost, Message: "the node's keeper has restarted" + damage, Lane: wire.LaneUnknown}
		})
	case r.BootID != k.bootID:
		p.finish(End{Cause: Lost, Message: "the node restarted while it ran" + damage, Lane: wire.LaneUnknown})
	default:
		p.orphan = &orphan{Message: "the node's keeper died while it ran" + damage}
		if r.damage != nil {
			p.orphan.Lane = wire.LaneUnknown
		}
		// To kill, 1 would stand for every process there is.
		if r.PID > 1 && r.Ticks != 0 && startTicks(r.PID) == r.Ticks {
			p.orphan.Leader = r.PID
			_ = unix.Kill(-r.PID, unix.SIGKILL) // It may have ended just now.
		}
		go p.killOrphans()
	}
}

// killOrphans ends a dead keeper's task once no process of it is left. They are
// not this keeper's children, so nothing tells it when they die.
func (p *process) killOrphans() {
	k, group, leader := p.keeper, p.spec.Group, p.orphan.Leader
	gone := func() bool {
		k.ending.enter()
		defer k.ending.leave()
		if group == (cgroup.Group{}) {
			return leader == 0 || errors.Is(unix.Kill(-leader, 0), unix.ESRCH) || !groupLives(leader)
		}
		k.complain("kill a lost task", group.Kill())
		empty, _ := group.Empty() // After an error it is asked again.
		return empty
	}
	killed, stuck := time.Now(), k.statusOf(p).Stuck != ""
	for recheck := firstRecheck; !gone(); recheck = min(2*recheck, stuckRecheck) {
		if !stuck && time.Since(killed) >= StuckAfter {
			stuck = true
			go p.reportStuck(killed, group, []int{leader})
		}
		time.Sleep(recheck)
	}
	k.steps.RLock()
	defer k.steps.RUnlock()
	p.finish(End{Cause: Lost, Message: p.orphan.Message, Lane: p.orphan.Lane})
}
