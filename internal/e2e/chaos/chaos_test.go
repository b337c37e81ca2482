//go:build chaos

package chaos

import (
	"context"
	"flag"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

var (
	faults = flag.Int("faults", fullRun, "how many faults to inject")
	seed   = flag.Uint64("seed", 1, "the seed of the schedule and of the clients")
)

func TestChaos(t *testing.T) {
	t.Parallel()
	if *faults < 1 {
		t.Fatalf("-faults is %d; give at least 1", *faults)
	}
	began := time.Now()
	e, found := trial{name: "run", binary: binaryPath("muster"), schedule: newSchedule(*seed, *faults)}.run(t)
	t.Logf("seed %d\n%s", *seed, summary(e, found, time.Since(began)))
	const shown = 5
	seen := map[string]int{}
	for _, v := range found {
		if seen[v.Rule]++; seen[v.Rule] <= shown {
			t.Errorf("%s: %s", v.Rule, v.Detail)
		}
	}
	if names := missed(e); len(names) > 0 && *faults >= fullRun {
		t.Errorf("the run proves too little, since it had no %s", strings.Join(names, ", no "))
	} else if len(names) > 0 {
		t.Logf("it had no %s; a run of %d faults or more must", strings.Join(names, ", no "), fullRun)
	}
}

// A trial is one pool under one schedule.
type trial struct {
	name, binary string
	schedule     []fault
	// only, if set, names the one kind of work, which is then left to pile up on one node.
	only string
}

func (tr trial) run(t *testing.T) (*evidence, []violation) {
	p := startPool(t, tr.name, tr.binary)
	p.save("schedule.json", tr.schedule)
	ctx, stop := context.WithCancel(t.Context())
	var watchers sync.WaitGroup
	for _, n := range p.nodes {
		watchers.Go(func() { p.watch(ctx, n) })
	}
	w := &workload{pool: p, spread: tr.only == "", nudges: make(chan struct{}), names: map[api.JobID]string{}}
	for _, kind := range workKinds {
		if tr.only == "" || tr.only == kind.name {
			w.kinds = append(w.kinds, slices.Repeat([]workKind{kind}, kind.weight)...)
		}
	}
	if w.spread {
		p.startWorkflows(p.nodes[0])
		w.prime(*seed)
	}
	w.start(ctx, *seed)

	// The first fault should find tasks to harm.
	const warm = 10
	if !eventually(func() bool {
		attempts, _ := readAttempts(p.dir)
		return count(attempts, func(a attempt) bool { return a.Seen-a.Started > time.Second }) >= warm
	}) {
		t.Errorf("fewer than %d tasks ran before any fault", warm)
	}
	(&injector{pool: p, warn: w.nudge}).play(tr.schedule)
	stop()
	watchers.Wait()
	journal := w.wait()

	e := p.gather()
	e.Submissions = journal
	found := check(e)
	p.save("evidence.json", e)
	p.save("violations.json", found)
	return e, found
}
