//go:build chaos

package chaos

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/api"
)

// An injector carries out a schedule.
type injector struct {
	*pool
	// warn is called just before each fault.
	warn func()

	choosing sync.Mutex
	troubles [poolSize]int  // the faults in force on each node
	down     [poolSize]bool // its agent is dead or stopped
	// noQuorumSince is 0 while a majority of the voters can talk.
	noQuorumSince instant
}

// play returns once every fault has been healed. A fault that has to wait puts off all later ones.
func (in *injector) play(schedule []fault) {
	var faults sync.WaitGroup
	var last time.Duration
	for i, f := range schedule {
		time.Sleep(f.At - last)
		last = f.At
		if f.needsCalm() {
			faults.Wait()
			if healed := now(); !eventually(in.led) {
				in.note(func(e *evidence) { e.Stalls = append(e.Stalls, span{healed, now()}) })
			}
		}
		// Without this wait most faults would fall on a pool that has no leader, and so does nothing.
		for latest := time.Now().Add(3 * time.Second); f.Aim == atLeader && !in.led() && time.Now().Before(latest); {
			time.Sleep(10 * time.Millisecond)
		}
		faults.Go(func() { in.inject(f) })
		if (i+1)%50 == 0 {
			in.t.Logf("%d of %d faults", i+1, len(schedule))
		}
	}
	faults.Wait()
}

func (in *injector) inject(f fault) {
	dice := rand.New(rand.NewPCG(f.Dice, 0))
	partition := slices.Contains([]faultKind{isolate, split, sever, mute, deafen}, f.Kind)
	order, n := dice.Perm(poolSize), (*node)(nil)
	for n = in.choose(f.Aim, order, !partition); n == nil; n = in.choose(f.Aim, order, !partition) {
		time.Sleep(20 * time.Millisecond)
	}
	in.warn()
	time.Sleep(between(dice, 0, 15*time.Millisecond))

	done := injection{span: span{From: now()}, Kind: f.Kind, Node: n.name}
	for _, other := range in.latestView() {
		if other.Status.Role == api.RoleLeader && in.led() {
			done.Leader = other.Name
		}
	}
	if partition {
		routes, others := routesOf(f, n.number, dice)
		for _, other := range others {
			done.Others = append(done.Others, in.nodes[other].name)
		}
		in.expect(in.net.cut(routes))
		in.update(func() {})
		time.Sleep(f.For)
		in.expect(in.net.mend(routes))
	} else {
		in.expect(in.strike(n, f))
		n.busy.Unlock()
	}
	done.Until = now()
	in.update(func() { in.troubles[n.number]-- })
	in.note(func(e *evidence) { e.Faults = append(e.Faults, done) })
}

var roleOf = map[aim]api.NodeRole{atLeader: api.RoleLeader, atFollower: api.RoleVoter, atBystander: api.RoleMember}

// choose returns the node that fits an aim best, or nil if the fault must wait. If exclusive, the node's busy is then held.
func (in *injector) choose(at aim, order []int, exclusive bool) *node {
	in.choosing.Lock()
	defer in.choosing.Unlock()
	view := in.latestView()
	fit := func(i int) int {
		switch status := view[i].Status; {
		case at == atBusiest:
			return status.Tasks
		case status.Role != roleOf[at]:
			return 0
		case in.troubles[i] > 0:
			return 1
		}
		return 2
	}
	for _, i := range slices.SortedStableFunc(slices.Values(order), func(a, b int) int { return cmp.Compare(fit(b), fit(a)) }) {
		if at == atBystander && votes(view[i]) {
			continue // A siege needs the quorum left alone.
		}
		if !exclusive || in.nodes[i].busy.TryLock() {
			in.troubles[i]++
			return in.nodes[i]
		}
	}
	return nil
}

// routesOf returns what a partition cuts, and the nodes on its far side.
func routesOf(f fault, target int, dice *rand.Rand) (routes []route, far []int) {
	near := []int{target}
	far = slices.DeleteFunc(dice.Perm(poolSize), func(i int) bool { return i == target })
	switch {
	case f.Kind == split:
		near, far = append(near, far[0]), far[1:]
	case f.Kind == sever, f.Kind != isolate && f.For < outlast && dice.IntN(3) == 0:
		far = far[:1+dice.IntN(len(far)-1)]
	}
	for _, a := range near {
		for _, b := range far {
			if f.Kind != deafen {
				routes = append(routes, route{a, b})
			}
			if f.Kind != mute {
				routes = append(routes, route{b, a})
			}
		}
	}
	return routes, far
}

// strike does something to a node's processes, and returns once its agent runs again.
func (in *injector) strike(n *node, f fault) (err error) {
	resume := n.start
	switch f.Kind {
	case killKeeper:
		n.killKeeper()
		return nil
	case stopAgent:
		n.agent.signal(syscall.SIGSTOP)
		resume = func() error { n.agent.signal(syscall.SIGCONT); return nil }
	case killAgent:
		n.end(syscall.SIGKILL)
	case restart:
		n.end(syscall.SIGTERM)
	case upgrade:
		n.end(syscall.SIGTERM)
		slices.Reverse(n.binaries[:])
	case killNode:
		err = n.killAll()
	case reboot:
		err = errors.Join(n.killAll(), n.boot())
	}
	in.update(func() { in.down[n.number] = true })
	defer in.update(func() { in.down[n.number] = false })
	time.Sleep(f.For)
	return errors.Join(err, resume())
}

// update makes a change, and notes whether the faults now in force leave a quorum.
func (in *injector) update(change func()) {
	in.choosing.Lock()
	defer in.choosing.Unlock()
	change()
	voters := in.voters()
	quorum := slices.ContainsFunc(voters, func(a int) bool {
		reached := slices.DeleteFunc(slices.Clone(voters), func(b int) bool { return in.down[a] || in.down[b] || !in.net.connects(a, b) })
		return len(reached) > len(voters)/2
	})
	if !quorum {
		in.noQuorumSince = cmp.Or(in.noQuorumSince, now())
	} else if in.noQuorumSince != 0 {
		in.note(func(e *evidence) { e.NoQuorum = append(e.NoQuorum, span{in.noQuorumSince, now()}) })
		in.noQuorumSince = 0
	}
}
