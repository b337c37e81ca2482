package workflow

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// behind is a workflow of every minute that has missed some.
func behind(name string, missed int) *api.Workflow {
	return &api.Workflow{Name: name, Schedule: &api.Schedule{Cron: "* * * * *", Start: monday.Add(-time.Duration(missed) * minute)}}
}

func failAll(*state.Job) (time.Duration, bool) { return time.Second, true }

func holdAll(*state.Job) (time.Duration, bool) { return 0, false }

func TestLargeStepsAreSpreadOverEntries(t *testing.T) {
	p, m := newPool(t, monday, 1), behind("w", 200)
	m.Overlap, m.MaxActive = api.OverlapAllow, 200
	m.Steps = []api.Step{{Job: api.Job{Name: "s", Notify: &api.Notify{Command: []string{strings.Repeat("x", 100_000)}}}}}
	p.must(p.set(ann, m))
	for rounds := 0; p.state.LastJob < 200; rounds++ {
		p.decide()
		entry, err := state.Batch{Now: p.now, Commands: p.round}.Encode()
		if p.must(err); len(entry) > 5<<20 || rounds > 100 {
			t.Fatalf("round %d has an entry of %d bytes", rounds, len(entry))
		}
		p.commit()
	}
}

func TestRefusedStepsAreSpreadOverPasses(t *testing.T) {
	p, m := newPool(t, monday, 1), behind("w", 20)
	m.Overlap, m.MaxActive = api.OverlapAllow, 20
	for at := range limit.Steps {
		m.Steps = append(m.Steps, api.Step{Job: api.Job{Name: fmt.Sprint("s", at)}})
	}
	p.must(p.set(ann, m))
	p.must(p.apply(&state.CloseQueue{Name: api.DefaultQueue, Closed: true}))
	p.settle()
	p.now = p.now.Add(refusedPause)
	if p.decide(); p.engine.Next() > p.now {
		t.Error("one pass has tried 20,000 steps")
	}
}

func TestAFloodOfCancellationsIsPrunedAsItComes(t *testing.T) {
	const missed = 25_000
	p, m := newPool(t, monday, 1), behind("w", missed)
	m.DependsOn, p.fate = []api.Dependency{{Workflow: "w", Recent: true, OnFailure: api.UpstreamCancel}}, failAll
	p.must(p.set(ann, m))
	p.settle()
	p.tick(5 * time.Second)
	w := p.state.Workflow("w")
	if w.Records[state.Over] > glut+p.state.Policy.HistoryInstances || w.Records[state.Waiting] > 0 {
		t.Errorf("the records are %v", w.Records)
	}
	if all := p.view().Latest(w, state.Always, 2*missed, true); len(all) != missed || p.view().Summary(w, all[0]).State != api.InstanceFailed {
		t.Errorf("%d instances are remembered, the first as %v", len(all), p.view().Summary(w, all[0]))
	}
}

func TestFrozenAheadIsNoHistory(t *testing.T) {
	p := newPool(t, monday, 1)
	p.must(p.apply(new(state.NewPolicy(&api.Policy{History: api.History{Instances: 3}}))))
	p.must(p.set(ann, &api.Workflow{Name: "w", Schedule: &api.Schedule{Cron: "@daily", Start: monday.AddDate(0, 0, -3)}}))
	for day := range 5 {
		p.act("w", monday.Truncate(time.Hour).AddDate(0, 0, day+1), api.FreezeInstance, api.InstanceOptions{})
	}
	p.settle()
	if p.tick(time.Hour); p.state.Workflow("w").Records[state.Over] != 3+5 {
		t.Errorf("the records are %v", p.state.Workflow("w").Records)
	}
}

func (p *pool) act(name string, at time.Time, verb api.InstanceVerb, o api.InstanceOptions) (changes api.InstanceChanges) {
	p.must(p.request(ann, func(e *Editor) (err error) {
		changes, err = e.Act(state.InstanceKey{Workflow: name, Planned: state.At(at)}, verb, o)
		return err
	}))
	return changes
}

func TestNoticesDoNotPileUpForEver(t *testing.T) {
	p, m := newPool(t, monday, 1), behind("w", 0)
	m.Deadline, m.Notify, p.fate = api.Duration(time.Second), &api.Notify{When: []api.State{api.Late}, Command: []string{"page"}}, holdAll
	p.must(p.apply(new(state.NewPolicy(&api.Policy{Limits: api.Limits{WaitingJobs: 5}}))))
	p.must(p.set(ann, m))
	p.must(p.apply(&state.RemoveNode{ID: "n"}))
	p.settle()
	p.tick(1100 * minute)
	if jobs, _ := p.state.UserJobs(ann.User.UID); jobs != 5+spareNotices {
		t.Errorf("there are %d unfinished jobs", jobs)
	}
}

func TestLateNoticesShareOneSearch(t *testing.T) {
	p, up := newPool(t, monday, 1), behind("up", 2000)
	up.DependsOn, p.fate = []api.Dependency{{Workflow: "up", Recent: true}}, holdAll
	all := []*api.Workflow{up}
	for at := range 100 {
		m := behind(fmt.Sprint("w", at), 1)
		m.DependsOn, m.Deadline = []api.Dependency{{Workflow: "up"}}, api.Duration(45*time.Second)
		m.Notify = &api.Notify{When: []api.State{api.Late}, Command: []string{"page"}}
		all = append(all, m)
	}
	p.must(p.set(ann, all...))
	p.settle()
	p.tick(time.Second)
	p.now = p.now.Add(15 * time.Second)
	if p.decide(); p.state.LastJob != 1+100 || p.engine.work > maxSearch+maxWork {
		t.Errorf("%d jobs, for work of %d", p.state.LastJob, p.engine.work)
	}
}

func TestOutlookCountsOnlySoFar(t *testing.T) {
	p, m := newPool(t, monday, 1), behind("w", 0)
	m.DependsOn = []api.Dependency{{Workflow: "up", Window: &api.Window{From: api.Offset(-50_000 * minute)}}}
	p.must(p.set(ann, behind("up", 60_000), m))
	v := p.view()
	for at := range 30 {
		notes, _ := v.Outlook(p.state.Workflow("w"))
		if want := map[int]string{0: "wait for 50000 instances of up from", 29: "wait for more than 10 instances of up from"}[at]; !strings.Contains(notes[0], want) {
			t.Errorf("note %d is %q", at, notes[0])
		}
	}
}

// yearly has run on 1 January, and each minute since depends on it. Of those only the last has not been skipped.
func yearly(t *testing.T) (p *pool, newYear time.Time) {
	p, newYear = newPool(t, monday, 1), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	m := behind("w", 50_000)
	m.CatchUp, m.DependsOn = api.CatchUpLast, []api.Dependency{{Workflow: "up", Recent: true, OnFailure: api.UpstreamCancel}}
	p.must(p.set(ann, m, &api.Workflow{Name: "up", Schedule: &api.Schedule{Cron: "@yearly", Start: newYear}}))
	p.settle()
	return p, newYear
}

func TestDownstreamReachesPastManySkipped(t *testing.T) {
	p, newYear := yearly(t)
	p.tick(5 * time.Second)
	if changes := p.act("up", newYear, api.RerunInstance, api.InstanceOptions{Downstream: true}); len(changes.Changed) != 2 {
		t.Errorf("it takes along %v", changes.Changed[1:])
	}
}

func TestAFailureCostsNoMoreThanWakingAllThatWait(t *testing.T) {
	p, newYear := yearly(t)
	p.act("up", newYear, api.CancelInstance, api.InstanceOptions{})
	p.engine.work = 0
	if p.observe(); p.engine.work > 10 {
		t.Errorf("the work is %d", p.engine.work)
	}
	p.settle()
	if last := p.view().Instance(p.state.Workflow("w"), state.At(monday.Truncate(minute))); last.Reason != api.ReasonUpstreamFailed {
		t.Errorf("the one that waited is %+v", last)
	}
}
