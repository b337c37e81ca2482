package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/doctor"
	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

const (
	// askPatience is longer than a node waits for its own disks.
	askPatience = 3 * time.Second
	// returnPatience is for a node that is just finding a new leader, and for a voter that is catching up.
	returnPatience = 1500 * time.Millisecond
)

// gatherFacts also returns for how long it has held up the leader's loop.
func gatherFacts(l *leader.Leader) (p doctor.Pool, inLoop time.Duration, err error) {
	ctx := l.Pool.Context()
	var calls sync.WaitGroup
	calls.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, returnPatience)
		defer cancel()
		p.Voters = doctor.Voters(l.Pool.CallVoters(ctx))
	})
	p.Members = l.Pool.Members()
	p.Hosts, p.Mute = askCheckups(ctx, l, p.Members)
	// Only now, when the nodes that were on their way are back.
	p.Backlog, inLoop, err = askBacklog(ctx, l)
	calls.Wait()
	p.State, p.Now, p.Level = l.Store.View(), time.Now(), l.Pool.Level()
	for _, m := range p.Members {
		if m.ID == l.Self {
			p.Leader = m.Name
		}
	}
	return p, inLoop, err
}

// askCheckups has few calls in hand at once, but a slow node gives up its place, so that silent ones cannot use up the others' time.
func askCheckups(ctx context.Context, l *leader.Leader, members []consensus.Member) (hosts []doctor.Host, mute map[state.NodeID]string) {
	const atOnce, slow = 256, 25 * time.Millisecond
	var asking sync.WaitGroup
	var mu sync.Mutex
	view, places, mute := l.Store.View(), make(chan struct{}, atOnce), map[state.NodeID]string{}
	for _, m := range members {
		id := state.NodeID(m.ID)
		if n := view.Node(id); n != nil && n.Unreachable != 0 {
			continue
		}
		places <- struct{}{}
		leave := sync.OnceFunc(func() { <-places })
		timer := time.AfterFunc(slow, leave)
		asking.Go(func() {
			defer timer.Stop()
			defer leave()
			host, excuse := askCheckup(ctx, l, id)
			mu.Lock()
			defer mu.Unlock()
			if host.Name = m.Name; excuse == "" {
				hosts = append(hosts, host)
			} else if l.Connected(id) {
				mute[id] = excuse
			}
		})
	}
	asking.Wait()
	slices.SortFunc(hosts, func(a, b doctor.Host) int { return strings.Compare(a.Name, b.Name) })
	return hosts, mute
}

// askCheckup returns an excuse if there is no checkup.
func askCheckup(ctx context.Context, l *leader.Leader, id state.NodeID) (h doctor.Host, excuse string) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	for began := time.Now(); !l.Connected(id) && time.Since(began) < returnPatience; {
		time.Sleep(returnPatience / 15) // nothing signals a session
	}
	h.Asked = time.Now()
	answer, err := l.Ask(ctx, id, wire.Call{Checkup: true})
	switch h.Answered = time.Now(); {
	case err == nil && answer.Checkup != nil:
		h.Checkup = doctor.Bound(*answer.Checkup)
		return h, ""
	case err == nil && answer.Fault != nil:
		return h, fmt.Sprintf("it says %.200q", answer.Fault.Message)
	}
	return h, "it has not answered within " + askPatience.String()
}

// askBacklog asks the scheduler about each line of waiting tasks, in short turns of the leader's loop, until its time is up.
func askBacklog(ctx context.Context, l *leader.Leader) (doctor.Backlog, time.Duration, error) {
	const turn, inAll = 10 * time.Millisecond, time.Second
	var b doctor.Backlog
	var inLoop time.Duration
	var lines []scheduler.Line
	stuckAt := map[string]int{}
	for began, first := time.Now(), true; first || len(lines) > 0 && time.Since(began) < inAll; first = false {
		err := l.Inspect(ctx, func(s *state.State, sch *scheduler.Scheduler) {
			since, explainer := time.Now(), sch.Explainer()
			if first {
				lines = sch.Lines()
				b.Tasks = tasksIn(lines)
			}
			for ; len(lines) > 0 && time.Since(since) < turn; lines = lines[1:] {
				line := lines[0]
				if !explainer.Stuck(line.First) {
					continue
				}
				if _, known := stuckAt[line.Queue]; !known {
					why, _ := explainer.Why(line.First, false) // a job that is stuck exists
					stuckAt[line.Queue] = len(b.Stuck)
					b.Stuck = append(b.Stuck, doctor.StuckQueue{Name: line.Queue, Title: s.Job(line.First).Title(), Why: why})
				}
				b.Stuck[stuckAt[line.Queue]].Tasks += line.Tasks
			}
			inLoop += time.Since(since)
		})
		if err != nil {
			return doctor.Backlog{}, 0, err
		}
	}
	b.Unasked = tasksIn(lines)
	return b, inLoop, nil
}

func tasksIn(lines []scheduler.Line) (tasks int) {
	for _, line := range lines {
		tasks += line.Tasks
	}
	return tasks
}
