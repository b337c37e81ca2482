package runner

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

func isScavenger(room wire.Room) bool { return room.Class == string(api.ClassScavenger) }
func isLatency(room wire.Room) bool   { return room.Class == string(api.ClassLatency) }

// oomScore says who goes first when the host runs out of memory: the kernel adds it to a process's thousandths of all memory.
// A task that can use more than it books may be the cause, so whatever its class it goes before those that cannot, and before
// the host's daemons. Taking off its booking leaves the kernel to compare, as an eviction does, how far each is above that.
// It needs r.mu.
func (r *Runner) oomScore(a *attempt) int {
	room := a.record.Room
	held := room.Limit > 0 && room.Limit <= room.Mem
	switch {
	case isScavenger(room) || a.evicted != nil:
		return 1000
	case held && isLatency(room):
		return -800 // The agent's unit has -900.
	case held:
		return 0
	case a.terms.Protected:
		return 100
	case isLatency(room):
		return 250
	}
	return 800 - int(min(room.Mem/(r.hostMem/1000), 500))
}

// protectMemory follows the start and the end of a latency task.
func (r *Runner) protectMemory() {
	r.protecting.Lock()
	defer r.protecting.Unlock()
	var bytes int64
	r.mu.Lock()
	tree := r.enforcement.tree
	for _, a := range r.attempts {
		if isLatency(a.record.Room) && !a.ended() {
			bytes += a.record.Room.Mem
		}
	}
	r.mu.Unlock()
	if tree != nil {
		r.complain("protect the memory of latency tasks", tree.Protect(bytes))
	}
}
