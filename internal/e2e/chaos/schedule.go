package chaos

import (
	"math/rand/v2"
	"slices"
	"time"
)

type faultKind string

const (
	killAgent  faultKind = "kill agent"
	restart    faultKind = "restart" // SIGTERM
	upgrade    faultKind = "upgrade" // a restart from another copy of the binary
	stopAgent  faultKind = "stop agent"
	killKeeper faultKind = "kill keeper"
	killNode   faultKind = "kill node" // agent, keeper and tasks
	reboot     faultKind = "reboot"    // as killNode, and the cgroups and the boot id go too
	isolate    faultKind = "isolate"   // one node from all
	split      faultKind = "split"     // two nodes from three
	sever      faultKind = "sever"     // one node from some
	mute       faultKind = "mute"      // what a node sends is dropped
	deafen     faultKind = "deafen"    // what it is sent is dropped
)

var faultKinds = []faultKind{killAgent, restart, upgrade, stopAgent, killKeeper, killNode, reboot, isolate, split, sever, mute, deafen}

func (k faultKind) killsKeeper() bool { return k == killKeeper || k == killNode || k == reboot }

// An aim picks a fault's node when its time comes, since no seed decides who leads.
type aim string

const (
	atLeader    aim = "leader"
	atFollower  aim = "follower"  // a voter that does not lead
	atBystander aim = "bystander" // a node that does not vote
	atBusiest   aim = "busiest"
	atAny       aim = "any"
)

// A fault is an entry of a schedule.
type fault struct {
	At, For time.Duration
	Kind    faultKind
	Aim     aim
	// Dice seeds the choices that are left.
	Dice uint64
}

const (
	lostAfter = 10 * time.Second
	// outlast is long enough for an election and for lostAfter to run out under the new leader.
	outlast = lostAfter + 9*time.Second
	// fullRun is the fewest faults with which a schedule holds every kind of fault and of episode.
	fullRun = 40
)

// needsCalm reports whether a fault has its whole effect only on a pool that is in order.
func (f fault) needsCalm() bool {
	return f.For >= outlast || f.Kind == stopAgent && f.Aim == atLeader && f.For > lostAfter
}

// newSchedule draws n faults, in order of time. They come in episodes, because a new leader restarts
// every clock of silence: under evenly spread faults, no node would ever be lost.
func newSchedule(seed uint64, n int) []fault {
	p := &planner{dice: rand.New(rand.NewPCG(seed, 0))}
	for round := 0; len(p.faults) < n; round++ {
		p.siege(round)
		p.burst()
		p.blackout(round)
		p.burst()
	}
	return p.faults[:n]
}

type planner struct {
	dice   *rand.Rand
	now    time.Duration
	deck   []faultKind
	faults []fault
}

func pick[T any](dice *rand.Rand, among ...T) T { return among[dice.IntN(len(among))] }

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(dice.Int64N(int64(most-least)))).Round(time.Millisecond)
}

func (p *planner) add(kind faultKind, aim aim, lasts time.Duration) {
	p.faults = append(p.faults, fault{p.now, lasts, kind, aim, p.dice.Uint64()})
}

// deal returns every kind once before it repeats any.
func (p *planner) deal() (kind faultKind) {
	if len(p.deck) == 0 {
		p.deck = slices.Clone(faultKinds)
		p.dice.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	kind, p.deck = p.deck[0], p.deck[1:]
	return kind
}

func (p *planner) brief() time.Duration {
	return between(p.dice, 50*time.Millisecond, pick(p.dice, time.Second, 3*time.Second))
}

// burst is short faults in quick succession, so that they meet elections and recoveries half done.
func (p *planner) burst() {
	for range 11 {
		lasts := p.brief()
		if p.dice.IntN(8) == 0 {
			lasts = between(p.dice, 3*time.Second, 7*time.Second) // about as long as a link bears silence
		}
		p.add(p.deal(), pick(p.dice, atLeader, atLeader, atLeader, atFollower, atBusiest, atAny), lasts)
		p.now += between(p.dice, 0, time.Second)
	}
}

// siege is one long fault, with short ones around it. The first two of a schedule, and every other one
// after, leave a voter's tasks running and the quorum in peace, so that the pool must lose, fence and
// replace. The rest end at about lostAfter, with other faults landing on whatever the pool does then.
func (p *planner) siege(round int) {
	kind, target, others := pick(p.dice, isolate, stopAgent, killAgent), []aim{atFollower, atLeader}[round/2%2], []aim{atBystander}
	began, lasts, quiet := p.now, outlast, time.Duration(0)
	switch {
	case round == 1:
		kind, target = pick(p.dice, isolate, mute, deafen), atLeader
	case round%2 == 1:
		kind = pick(p.dice, isolate, split, sever, mute, deafen, stopAgent, killAgent, killNode, reboot)
		target, others = pick(p.dice, atLeader, atFollower, atBusiest), []aim{atLeader, atFollower, atAny}
		lasts, quiet = between(p.dice, lostAfter-time.Second, outlast), lostAfter-2*time.Second
	}
	p.add(kind, target, lasts)
	sides := 6
	if round == 0 { // One upgrade is sure to find tasks, and to be left in peace.
		p.add(upgrade, atBystander, 0)
		sides, quiet = sides-1, 4*time.Second
	}
	p.now += quiet
	for range sides {
		p.now += between(p.dice, 0, (lasts-quiet)/time.Duration(sides))
		p.add(pick(p.dice, killAgent, restart, upgrade, stopAgent, killKeeper, killNode, sever, mute), pick(p.dice, others...), p.brief())
	}
	p.now = began + lasts
}

// blackout takes a majority of the voters away, and troubles the other nodes meanwhile.
func (p *planner) blackout(round int) {
	kinds, lasts := []faultKind{killAgent, stopAgent, killNode, isolate}, between(p.dice, 5*time.Second, lostAfter+2*time.Second)
	if round%3 == 1 { // The leader may wake still leading, having heard nobody for lostAfter.
		kinds, lasts = []faultKind{stopAgent}, lostAfter+time.Second
	}
	for _, aim := range []aim{atLeader, atFollower} {
		p.add(pick(p.dice, kinds...), aim, lasts)
		p.now += between(p.dice, 0, 500*time.Millisecond)
	}
	for range 2 {
		p.add(p.deal(), atBystander, p.brief())
		p.now += lasts / 2
	}
}
