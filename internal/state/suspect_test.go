package state

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

var (
	passed    = Outcome{ExitCode: new(0)}
	exited    = Outcome{api.ReasonExit, "exit code 1", new(1)}
	noCgroup  = Outcome{api.ReasonStartFailed, "cannot join cgroup x", new(api.ExitNeverRan)}
	noFolder  = Outcome{api.ReasonStartFailed, "cannot enter folder /x", new(api.ExitNeverRan)}
	noCommand = Outcome{api.ReasonStartFailed, "command not found", new(127)}
)

// A trial runs tasks on the nodes that it names.
type trial struct {
	*State
	t    *testing.T
	next map[api.JobID]int
}

func newTrial(t *testing.T) trial { return trial{New(), t, map[api.JobID]int{}} }

func (r trial) job(uid uint32, command string, tasks int) api.JobID {
	array, err := api.ParseArray(fmt.Sprint("1-", tasks))
	if err != nil {
		r.t.Fatal(err)
	}
	c := submit(r.State, api.Job{Array: array, Resources: api.Resources{CPUs: api.CPU / 100}})
	c.Spec.Program.Command, c.Owner.UID = []string{command}, uid
	mustApply(r.t, r.State, c)
	return r.LastJob
}

func (r trial) start(id api.JobID, node NodeID) *End {
	if r.Node(node) == nil {
		c := twoCPUs()
		c.ID, c.Host.Name = node, string(node)
		mustApply(r.t, r.State, c)
	}
	position := r.next[id]
	r.next[id]++
	mustApply(r.t, r.State, &Start{Job: id, Position: position, Node: node})
	return &End{Job: id, Position: position, Attempt: 1, Node: node}
}

func (r trial) run(id api.JobID, node NodeID, times int, how Outcome) {
	for range times {
		end := r.start(id, node)
		end.Outcome = how
		mustApply(r.t, r.State, end)
	}
}

// each runs so many jobs of one task. A # in the command makes them differ.
func (r trial) each(uid uint32, command string, node NodeID, jobs int, how Outcome) {
	for range jobs {
		r.run(r.job(uid, strings.ReplaceAll(command, "#", r.LastJob.String()), 1), node, 1, how)
	}
}

func (r trial) verdicts() string {
	verdicts := map[NodeID]Evidence{}
	for _, s := range r.Suspects(r.Now.Add(time.Minute)) {
		verdicts[s.Node.ID] = s.Evidence
	}
	return fmt.Sprint(verdicts)
}

func TestSuspects(t *testing.T) {
	type blamed = map[NodeID]Evidence
	for name, c := range map[string]struct {
		story func(trial)
		want  blamed
	}{
		"a broken array in a pool of one": {func(r trial) { r.run(r.job(1, "x", 50), "a", 50, exited) }, nil},
		"a missing command":               {func(r trial) { r.run(r.job(1, "x", 50), "a", 50, noCommand) }, nil},
		"a missing folder":                {func(r trial) { r.run(r.job(1, "x", 50), "a", 50, noFolder) }, nil},
		"a broken array everywhere": {func(r trial) {
			id := r.job(1, "x", 50)
			r.run(id, "a", 40, exited)
			r.run(id, "b", 10, exited)
			r.each(2, "y", "b", 1, passed)
			r.each(2, "z", "a", 1, exited)
		}, nil},
		"a user whom no node knows": {func(r trial) {
			id := r.job(1, "x", 50)
			r.run(id, "a", 25, noCgroup)
			r.run(id, "b", 25, noCgroup)
		}, nil},
		"a broken sweep everywhere": {func(r trial) {
			r.each(1, "x#", "a", 20, exited)
			r.each(1, "x#", "b", 20, exited)
		}, nil},
		"an array whose second half fails": {func(r trial) {
			id := r.job(1, "x", 100)
			for _, how := range []Outcome{passed, exited} {
				for _, node := range []NodeID{"a", "b", "c"} {
					r.run(id, node, 10, how)
				}
			}
		}, nil},
		"an array whose end fails, on one node only a few times": {func(r trial) {
			id := r.job(1, "x", 60)
			for _, node := range []NodeID{"a", "b", "c"} {
				r.run(id, node, 13, passed)
			}
			r.run(id, "a", 10, exited)
			r.run(id, "b", 4, exited)
			r.run(id, "c", 7, exited)
		}, nil},
		"an array whose end fails, mostly on a node that has just come to it": {func(r trial) {
			id := r.job(1, "x", 60)
			r.run(id, "a", 40, passed)
			r.run(id, "b", 18, exited)
			r.run(id, "a", 2, exited)
		}, nil},
		"an array whose end has all gone to one node": {func(r trial) {
			id := r.job(1, "x", 60)
			r.run(id, "a", 20, passed)
			r.start(id, "a")
			r.run(id, "b", 20, passed)
			r.run(id, "b", 10, exited)
		}, blamed{"b": Turned}},
		"a node that breaks under an array": {func(r trial) {
			id := r.job(1, "x", 60)
			r.run(id, "b", 20, passed)
			r.run(id, "b", 10, exited)
			r.run(id, "a", 1, passed)
		}, blamed{"b": SamePasses}},
		"a program that its user has just broken": {func(r trial) {
			r.each(1, "x", "a", 1, passed)
			r.each(1, "x", "b", 1, passed)
			r.Now = r.Now.Add(time.Minute)
			r.each(1, "x", "a", 5, exited)
		}, blamed{"a": Untried}},
		"one user's debugging, and a stray failure": {func(r trial) {
			r.each(1, "x#", "a", 5, exited)
			r.each(2, "y", "a", 1, exited)
		}, blamed{"a": Untried}},
		"an array that fails at random": {func(r trial) {
			id, random := r.job(1, "x", 4000), rand.New(rand.NewPCG(1, 2))
			for i := range 4000 {
				r.run(id, NodeID(fmt.Sprint(i%200)), 1, []Outcome{passed, exited}[random.IntN(2)])
			}
		}, nil},
		"too few to tell": {func(r trial) { r.each(1, "x#", "a", LongStreak-1, noCgroup) }, nil},
		"a node that starts nothing": {func(r trial) {
			r.run(r.job(1, "x", 50), "a", LongStreak, noCgroup)
		}, blamed{"a": CannotStart}},
		"an array that passes elsewhere": {func(r trial) {
			id := r.job(1, "x", 100)
			r.run(id, "a", 4, passed)
			r.run(id, "b", 50, exited)
			r.run(id, "c", 6, exited)
		}, blamed{"b": SamePasses, "c": SamePasses}},
		"an array that still runs elsewhere": {func(r trial) {
			id := r.job(1, "x", 100)
			r.start(id, "a")
			r.run(id, "b", 50, exited)
		}, blamed{"b": SamePasses}},
		"a command that passes elsewhere": {func(r trial) {
			r.each(1, "x", "a", 1, passed)
			r.each(1, "x", "b", 30, exited)
		}, blamed{"b": SamePasses}},
		"a command that passed an hour ago": {func(r trial) {
			r.each(1, "x", "a", 10, passed)
			r.Now = r.Now.Add(time.Hour)
			r.run(r.job(1, "x", 50), "b", 50, exited)
		}, nil},
		"several users": {func(r trial) {
			r.each(1, "x", "a", 3, exited)
			r.each(2, "y", "a", 2, exited)
		}, blamed{"a": ManyUsers}},
		"one user, whose other jobs pass": {func(r trial) {
			r.each(1, "x#", "b", 5, exited)
			r.each(1, "x#", "a", 1, passed)
		}, blamed{"b": OthersPass}},
		"one user, on one node": {func(r trial) { r.each(1, "x#", "a", 5, exited) }, blamed{"a": Untried}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTrial(t)
			c.story(r)
			if got, want := r.verdicts(), fmt.Sprint(c.want); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestWhatEndsAStreak(t *testing.T) {
	r := newTrial(t)
	count := func(after string, want int) {
		t.Helper()
		if got := r.Node("a").Streak.Count; got != want {
			t.Errorf("after %s the streak is %d, want %d", after, got, want)
		}
	}
	r.each(1, "x", "a", 20, exited)
	before := r.Clone()
	for _, reason := range []api.Reason{api.ReasonEvicted, api.ReasonLost} {
		r.each(1, "x", "a", 1, Outcome{Reason: reason})
		count(string(reason), 20)
	}
	for _, how := range []Outcome{exited, passed} {
		end := r.start(r.job(1, "x", 1), "a")
		end.Outcome, end.Stopped = how, true
		mustApply(t, r.State, &Cancel{Job: end.Job}, end)
		count("a cancellation", 20)
	}
	r.each(1, "x", "a", 1, exited)
	if k := before.Node("a").Streak; k.Count != 20 || len(k.Jobs) != streakJobs || k.Jobs[streakJobs-1].Job != 20 {
		t.Errorf("an earlier copy of the state has %+v", k)
	}
	var err error
	if r.State, err = Read(bytes.NewReader(snapshot(t, r.State))); err != nil {
		t.Fatal(err)
	}
	count("a snapshot", 21)
	mustApply(t, r.State, &DrainNode{ID: "a", Drain: &Drain{}})
	count("a drain", 21)
	mustApply(t, r.State, &DrainNode{ID: "a"})
	count("an undrain", 0)
	r.each(1, "x", "a", 3, exited)
	r.each(1, "x", "a", 1, passed)
	count("a success", 0)
}
