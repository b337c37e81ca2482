package runner

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/keeper"
)

const (
	// The node is short of memory when its tasks leave less than one part in nodeMargin of what it offers,
	// or the host has less available than one part in hostMargin of all that it has, or than leastAvailable.
	nodeMargin     = 20
	hostMargin     = 50
	leastAvailable = 64 << 20

	// The next look comes before tasks that take fillRate bytes a second could make it short, within these bounds.
	fillRate    = 4 << 30
	soonestLook = 50 * time.Millisecond
	latestLook  = time.Second
	// lookRest is how many times longer than a look the rest after it is, at least.
	lookRest = 20
)

// An eviction is the node's decision to stop an attempt for want of memory.
type eviction struct {
	Message string `cbor:"1,keyasint"`
	// Used is what all tasks used at the time.
	Used int64 `cbor:"2,keyasint"`
	Kill bool  `cbor:"3,keyasint,omitempty"`
	// Need is what the attempt used. Its next one books that, so it must outlast the agent even if no sample has seen it.
	Need int64 `cbor:"4,keyasint,omitempty"`
}

// A level is how full the node's memory is: what its tasks use of what it offers, and what the host has available above its floor.
type level struct{ used, offered, available, floor int64 }

func (l level) nodeSlack() int64 {
	if l.offered == 0 {
		return math.MaxInt64
	}
	return l.offered - l.offered/nodeMargin - l.used
}

// slack is how much more the tasks can take before the node is short.
func (l level) slack() int64 { return min(l.nodeSlack(), l.available-l.floor) }

// worse says whether half of either margin has gone too, in spite of an eviction.
func (l level) worse(e *eviction) bool {
	return l.nodeSlack() < 0 && l.used > e.Used+l.offered/nodeMargin/2 || l.available < l.floor/2
}

func (l level) String() string {
	if l.nodeSlack() < 0 {
		return fmt.Sprintf("tasks used %s of %s", rounded(l.used), rounded(l.offered))
	}
	return "the host had " + rounded(l.available) + " available"
}

func rounded(bytes int64) string { return api.Size(bytes).Rounded() }

func hostMemory() (total, available int64, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0, err
	}
	info, err := proc.Meminfo()
	if err == nil && (info.MemTotalBytes == nil || info.MemAvailableBytes == nil || *info.MemTotalBytes < 1<<20) {
		err = errors.New("MemTotal or MemAvailable is missing")
	}
	if err != nil {
		return 0, 0, fmt.Errorf("read /proc/meminfo: %w", err)
	}
	return int64(*info.MemTotalBytes), int64(*info.MemAvailableBytes), nil //nolint:gosec // far from overflow
}

// mayOutgrow says whether the pool has let an attempt use more memory than it books.
func (a *attempt) mayOutgrow() bool {
	return !a.ended() && (a.terms.Resize != nil || a.record.Room.Limit > a.record.Room.Mem)
}

// watchMemory makes sure that a look is on its way, if a calls for one. It needs r.mu.
func (r *Runner) watchMemory(a *attempt) {
	if r.guard == nil && a.mayOutgrow() {
		r.guard = r.later(soonestLook, r.guardMemory)
	}
}

// guardMemory evicts a task before the kernel has to kill one. It comes again only while a task may outgrow its booking.
func (r *Runner) guardMemory() {
	began := time.Now()
	var running []reading
	r.mu.Lock()
	tree, needed := r.enforcement.tree, false
	for _, a := range r.attempts {
		if needed = needed || a.mayOutgrow(); a.running() {
			running = append(running, reading{attempt: a, family: a.family()})
		}
	}
	if !needed {
		r.guard = nil
		r.mu.Unlock()
		return
	}
	r.mu.Unlock()

	now := level{offered: r.cfg.Mem, floor: max(r.hostMem/hostMargin, leastAvailable)}
	_, available, err := hostMemory()
	now.available = available
	// While there is room, the total of the tree saves reading each task's.
	counted := tree != nil && tree.Root().Memory != ""
	if err == nil && counted {
		_, now.used, err = cgroupfs.Group(tree.Root()).Taken()
	}
	if err == nil && len(running) > 1 && (!counted || now.slack() < 0) {
		var host census
		now.used = 0
		for i := range running {
			_, running[i].mem, _ = running[i].taken(&host) // One that cannot be read is left alone.
			now.used += running[i].mem
		}
		if now.slack() < 0 {
			r.relieve(now, running)
		}
	}
	r.complainOnce("watch the node's memory", err)

	wait := time.Duration(float64(time.Second) * min(float64(now.slack())/fillRate, 1))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.guard = r.later(min(max(wait, soonestLook, lookRest*time.Since(began)), latestLook), r.guardMemory)
}

// relieve answers a shortage, with one eviction at a time.
func (r *Runner) relieve(now level, running []reading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(running, func(t reading) bool { return t.attempt.ended() }) {
		return // The figures are out of date.
	}
	for _, t := range running {
		a := t.attempt
		if a.evicted == nil || a.stuck != "" {
			continue
		}
		if !a.evicted.Kill && now.worse(a.evicted) {
			a.evicted.Kill, a.evicted.Need = true, max(a.evicted.Need, t.mem)
			r.log.Warn("killing an evicted task, since memory has got shorter still", append(keyAttrs(a.key), "why", now.String())...)
			r.relabel(a)
			r.repeatEviction(a)
		}
		return
	}
	victim := r.chooseVictim(running)
	if victim == nil {
		return
	}
	a := victim.attempt
	why := fmt.Sprintf("it was furthest above its booking: it used %s and booked %s", rounded(victim.mem), rounded(a.record.Room.Mem))
	if isScavenger(a.record.Room) {
		why = "scavengers go first: it used " + rounded(victim.mem)
	}
	a.evicted = &eviction{Message: fmt.Sprintf("its node ran short of memory (%s), and %s", now, why), Used: now.used, Need: victim.mem}
	r.log.Warn("evicting a task", append(keyAttrs(a.key), "why", a.evicted.Message)...)
	r.relabel(a)
	r.repeatEviction(a)
	r.refit(a)
}

// chooseVictim returns nil if no task deserves it. It needs r.mu.
func (r *Runner) chooseVictim(running []reading) (victim *reading) {
	var worst [2]int64
	for i, t := range running {
		a := t.attempt
		room := a.record.Room
		rank := [2]int64{0, t.mem - room.Mem}
		if isScavenger(room) { // It books nothing.
			rank = [2]int64{1, t.mem}
		} else if r.cfg.Mem > 0 && room.Mem >= r.cfg.Mem {
			continue
		}
		if !a.terms.Protected && a.evicted == nil && a.stuck == "" && rank[1] > 0 && cmp.Or(cmp.Compare(rank[0], worst[0]), cmp.Compare(rank[1], worst[1])) > 0 {
			victim, worst = &running[i], rank
		}
	}
	return victim
}

// repeatEviction tells the keeper, which may or may not have heard of it. It needs r.mu.
func (r *Runner) repeatEviction(a *attempt) {
	if e := a.evicted; e != nil {
		r.keeper.Evict(keeper.Eviction{Name: a.name, Message: e.Message, Kill: e.Kill})
	}
}
