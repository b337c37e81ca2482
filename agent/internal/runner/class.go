package runner

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

func isScavenger(room wire.Room) bool { return room.Class == string(api.ClassScavenger) }
func isLatency(room wire.Room) bool   { return room.Class == string(api.ClassLatency) }

// oomScore says who goes first when the host runs out of memory: the kernel adds it to a process's thousandths of all memory.
// A task that has no limit may be the cause, so whatever its class it goes before those that have one, and before the host's daemons.
func oomScore(room wire.Room) int {
	switch {
	case isScavenger(room):
		return 1000
	case isLatency(room) && room.Limited:
		return -800 // The agent's unit has -900.
	case isLatency(room):
		return 250
	case room.Limited:
		return 0
	}
	return 500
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
