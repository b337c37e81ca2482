package workflow

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

var seeds = flag.Uint64("seeds", 30, "the number of random histories")

func pick[T any](dice *rand.Rand, among ...T) T { return among[dice.IntN(len(among))] }

// fault has the leader change, restart from a snapshot, or die in the middle of a round.
func (p *pool) fault(dice *rand.Rand) {
	switch dice.IntN(3) {
	case 0:
		p.elect()
	case 1:
		p.restart()
	default:
		p.now = p.now.Add(time.Duration(dice.Int64N(int64(20 * time.Second))))
		p.decide()
		p.elect()
	}
	p.settle()
}

func TestOneInstanceForEachPlannedTime(t *testing.T) {
	// The third day has 23 hours in New York.
	start := time.Date(2027, 3, 12, 5, 0, 0, 0, time.UTC)
	p, dice, ran := newPool(t, start, 16), rand.New(rand.NewPCG(1, 2)), map[string]int{}
	p.must(p.apply(new(state.NewPolicy(&api.Policy{History: api.History{Instances: 20, Jobs: 100}}))))
	p.committed = func(c state.Command, _ state.Changes) {
		if c, started := c.(*state.StartStep); started {
			ran[c.String()]++
		}
	}
	end := start.Add(95*time.Hour - time.Second)
	on := func(name, cron string, upstream ...api.Dependency) *api.Workflow {
		return &api.Workflow{Name: name, DependsOn: upstream, Schedule: &api.Schedule{Cron: cron, TimeZone: "America/New_York", End: end}}
	}
	p.must(p.set(ann, on("minute", "* * * * *"), on("hour", "0 * * * *", api.Dependency{Workflow: "minute"}), on("day", "30 2 * * *", api.Dependency{Workflow: "hour"})))
	p.settle()
	for wasDown := false; p.now < state.At(end.Add(time.Hour)); {
		p.tick(time.Duration(dice.Int64N(int64(time.Hour))))
		if p.fault(dice); !wasDown && p.now > state.At(start.Add(40*time.Hour)) {
			wasDown = true
			p.down(24 * time.Hour)
		}
	}
	want := map[string]bool{"day@2027-03-12T07:30:00Z": true, "day@2027-03-13T07:30:00Z": true, "day@2027-03-14T07:00:00Z": true, "day@2027-03-15T06:30:00Z": true}
	for at := start; at.Before(end); at = at.Add(time.Minute) {
		if want["minute@"+at.Format(time.RFC3339)] = true; at.Minute() == 0 {
			want["hour@"+at.Format(time.RFC3339)] = true
		}
	}
	for name := range want {
		if ran[name] != 1 {
			t.Fatalf("%s ran %d times", name, ran[name])
		}
	}
	if len(ran) != len(want) {
		t.Errorf("%d instances ran, and %d were planned", len(ran), len(want))
	}
	if past := slices.Collect(p.state.LatestPast("minute", state.Always)); len(past) != 1 || p.state.Workflow("minute").Records != [...]int{0, 0, 20} {
		t.Errorf("of the minutes there remain %v records and the pasts %v", p.state.Workflow("minute").Records, past)
	}
}

// history is random workflows under random commands and faults, with a ledger that forgets nothing.
type history struct {
	*pool
	dice   *rand.Rand
	ledger map[state.InstanceKey]state.Standing
	// seen counts the states that instances have had.
	seen map[api.InstanceState]int
}

func TestRandomHistoriesKeepTheRules(t *testing.T) {
	seen := map[api.InstanceState]int{}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := &history{newPool(t, time.Date(2027, 3, 13, 20, 0, 7, 0, time.UTC), 4), rand.New(rand.NewPCG(seed, 7)), map[state.InstanceKey]state.Standing{}, seen}
			h.play()
		})
	}
	if len(seen) != 9 { // paused is never stored
		t.Errorf("the histories reach only %v", seen)
	}
}

func (h *history) play() {
	h.must(h.apply(new(state.NewPolicy(&api.Policy{History: api.History{Instances: pick(h.dice, 1, 5, 200), Jobs: 20}}))))
	h.committed = h.referee
	h.fate = func(*state.Job) (time.Duration, bool) {
		return pick(h.dice, time.Second, time.Minute, 8*time.Minute), h.dice.IntN(15) == 0
	}
	for n := range 4 {
		_ = h.set(ann, h.randomWorkflow(fmt.Sprint("w", n))) // some are cycles
	}
	h.settle()
	for range 150 {
		h.step()
		h.settle()
		h.checkNothingIsDue()
	}
	h.checkMemory()
	h.checkAllGoes()
}

func (h *history) randomWorkflow(name string) *api.Workflow {
	d := h.dice
	m := &api.Workflow{
		Name: name, Overlap: pick(d, api.OverlapWait, api.OverlapAllow, api.OverlapSkip), CatchUp: pick(d, api.CatchUpAll, api.CatchUpLast, api.CatchUpNone),
		Deadline: api.Duration(40 * time.Minute), Notify: &api.Notify{When: []api.State{api.Failed, api.Late}, Command: []string{"page"}},
		Schedule: &api.Schedule{
			Cron: pick(d, "*/20 * * * *", "*/30 * * * *", "5 * * * *", "0 */2 * * *", "0 2,5,15 * * *", "30 2 * * *"), TimeZone: pick(d, "", "America/New_York"),
			Start: pick(d, time.Time{}, time.Date(2027, 3, 13, 15, 0, 0, 0, time.UTC)),
		},
	}
	for range d.IntN(3) {
		window := &api.Window{From: api.Offset(-3 * time.Hour), To: api.Offset(pick(d, 0, time.Hour))}
		m.DependsOn = append(m.DependsOn, api.Dependency{
			Workflow: fmt.Sprint("w", d.IntN(int(name[1]-'0')+1)), Cycle: pick(d, api.CycleSame, api.CyclePrevious), Recent: d.IntN(4) == 0,
			Window: pick(d, nil, nil, nil, window), OnFailure: pick(d, api.UpstreamWait, api.UpstreamContinue, api.UpstreamCancel),
		})
	}
	for n := range 1 + d.IntN(3) {
		step := api.Step{Job: api.Job{Name: fmt.Sprint("s", n), Env: map[string]string{"K": pick(d, "needle1", "needle2")}}, OnFailure: pick(d, api.StepFail, api.StepFail, api.StepContinue, api.StepSuspend)}
		if n > 0 && d.IntN(2) == 0 {
			step.Needs = []string{fmt.Sprint("s", d.IntN(n))}
		}
		m.Steps = append(m.Steps, step)
	}
	return m
}

func (h *history) step() {
	d, name := h.dice, fmt.Sprint("w", h.dice.IntN(4))
	var err error
	edit := func(change func(*Editor) (api.InstanceChanges, error)) {
		err = h.request(ann, func(e *Editor) error { _, err := change(e); return err })
	}
	switch roll := d.IntN(100); {
	case roll < 35:
		h.tick(time.Duration(d.Int64N(int64(time.Hour))))
	case roll < 42:
		h.fault(d)
	case roll < 44:
		h.down(time.Duration(d.Int64N(int64(6 * time.Hour))))
	case roll < 50 || h.state.Workflow(name) == nil:
		err = h.set(ann, h.randomWorkflow(name))
	case roll < 60:
		verb := pick(d, api.StopWorkflow, api.StartWorkflow, api.StartWorkflow, api.PauseWorkflow, api.ResumeWorkflow, api.ResumeWorkflow)
		edit(func(e *Editor) (api.InstanceChanges, error) { return e.Steer(name, verb) })
	case roll < 62:
		edit(func(e *Editor) (api.InstanceChanges, error) { return e.Trigger(name) })
	case roll < 66:
		from := h.now.Add(-time.Duration(d.Int64N(int64(12 * time.Hour)))).Time()
		edit(func(e *Editor) (api.InstanceChanges, error) {
			return e.Backfill(name, api.BackfillRequest{From: from, To: from.Add(2 * time.Hour), Rerun: d.IntN(2) == 0})
		})
	case roll < 68:
		err = h.apply(pick[state.Command](d, &state.Retry{Job: h.state.LastJob}, &state.Cancel{Job: h.state.LastJob}))
	default:
		w := h.state.Workflow(name)
		key := keyOf(w, h.view().previous(w, h.now.Add(time.Duration(d.Int64N(int64(6*time.Hour)))-4*time.Hour)))
		if active, found := first(h.state.InstancesIn(name, state.Active)); found && d.IntN(3) == 0 {
			key = active.InstanceKey
		}
		if why, _ := h.view().Why(w, key.Planned); why.Message == "" {
			h.t.Fatalf("nothing is said of %s", key)
		}
		verb := pick(d, api.FreezeInstance, api.UnfreezeInstance, api.ForceInstance, api.ForceInstance, api.RerunInstance, api.CancelInstance, api.ResumeInstance)
		rerun := verb == api.RerunInstance
		o := api.InstanceOptions{Downstream: rerun && d.IntN(2) == 0, Failed: rerun && d.IntN(2) == 0, Skip: verb == api.ResumeInstance && d.IntN(2) == 0}
		edit(func(e *Editor) (api.InstanceChanges, error) { return e.Act(key, verb, o) })
	}
	if api.CodeOf(err) == api.Internal {
		h.t.Fatal(err)
	}
}

func (h *history) referee(c state.Command, changes state.Changes) {
	s := h.follower
	switch c := c.(type) {
	case *state.AddInstances:
		for _, t := range c.Times {
			if was, known := h.ledger[state.InstanceKey{Workflow: c.Workflow, Planned: t}]; known && c.Through != 0 {
				h.t.Fatalf("the schedule of %s makes %s again, which was %s", c.Workflow, t, was.State)
			}
		}
	case *state.PruneInstances:
		for _, span := range c.Spans {
			if span.First == 0 {
				delete(h.ledger, state.InstanceKey{Workflow: c.Workflow, Planned: span.Last})
			}
		}
	case *state.BeginInstance:
		h.checkBegin(s.Workflow(c.Workflow), s.Instance(c.InstanceKey))
	case *state.StartStep:
		w, i := s.Workflow(c.Workflow), s.Instance(c.InstanceKey)
		f := w.FormOf(i)
		for at, r := range i.Steps {
			if needed := slices.Contains(f.Steps[c.Step].Needs, at); needed && r.State == "" || r.Failed() && !r.Excused && f.Steps[at].OnFailure != api.StepContinue {
				h.t.Fatalf("step %d of %s starts beside %+v", c.Step, c.InstanceKey, r)
			}
		}
		if w.Paused || i.State != api.InstanceRunning || f.Revision != i.Revision {
			h.t.Fatalf("a step of %+v starts, by revision %d", i, f.Revision)
		}
	}
	for _, key := range changes.Instances {
		if i := s.Instance(key); i != nil {
			h.ledger[key] = i.Standing
			h.seen[i.State]++
		}
	}
}

func (h *history) checkBegin(w *state.Workflow, i *state.Instance) {
	if w.Records[state.Active] > w.Wanted().MaxActive || w.Paused {
		h.t.Fatalf("%s begins in %+v", i.InstanceKey, w)
	}
	if i.Origin == api.OriginTrigger {
		return
	} else if i.Planned > h.now {
		h.t.Fatalf("%s begins at %s", i.InstanceKey, h.now)
	}
	v := NewView(h.follower, h.now)
	for _, d := range w.Wanted().DependsOn {
		up := v.schedule(h.follower.Workflow(d.Workflow))
		for t := range up.In(v.schedule(w).Select(i.Planned.Time(), d.Manifest(), up)) {
			key := state.InstanceKey{Workflow: d.Workflow, Planned: state.At(t)}
			s, made := h.ledger[key]
			if !made { // only skipping in bulk ends an instance without a record
				s, _ = v.known(key)
			}
			done := s.State.Succeeded() || s.Reason == api.ReasonOverlap || s.Reason == api.ReasonCatchUp
			if !done && (!s.State.Ended() || d.OnFailure != api.UpstreamContinue || s.Reason == api.ReasonStopped) {
				h.t.Fatalf("%s begins, though %s is %+v", i.InstanceKey, key, s)
			}
		}
	}
}

// checkNothingIsDue has a new engine look at everything. Whatever it does, the leader's has slept through.
func (h *history) checkNothingIsDue() {
	fresh := NewEngine(h.state, func(c state.Command) error { return fmt.Errorf("at %s the engine has missed %T %+v", h.now, c, c) })
	for fresh.Next() != 0 && fresh.Next() <= h.now {
		h.must(fresh.Pass(h.now))
	}
	if next := fresh.Next(); next != 0 && (h.next == 0 || h.next > next) {
		h.t.Fatalf("the leader sleeps until %s, and %v is due at %s", h.next, fresh.alarms.first().key, next)
	}
}

// checkMemory compares what the state remembers with the ledger.
func (h *history) checkMemory() {
	h.restart()
	v, records := h.view(), map[string][3]int{}
	for key, want := range h.ledger {
		if got, _ := v.known(key); got.State != want.State || got.Reason != want.Reason {
			h.t.Fatalf("%s is remembered as %+v, and was %+v", key, got, want)
		}
		if i := h.state.Instance(key); i != nil {
			counts := records[key.Workflow]
			counts[i.Phase()]++
			records[key.Workflow] = counts
		}
	}
	for w := range h.state.Workflows() {
		if w.Records != records[w.Name] {
			h.t.Fatalf("%s counts %v records, and has %v", w.Name, w.Records, records[w.Name])
		}
	}
}

// checkAllGoes deletes the workflows, which must leave nothing in the state or the engine.
func (h *history) checkAllGoes() {
	h.settle()
	for _, w := range slices.Backward(slices.Collect(h.state.Workflows())) {
		h.must(h.request(ann, func(e *Editor) error { return e.Delete(w.Name) }))
	}
	h.settle()
	h.tick(40 * 24 * time.Hour)
	e := h.engine
	if left := len(e.alarms.at) + len(e.tracks) + len(e.parked) + len(e.parkedOn) + len(e.calendars); left > 0 {
		h.t.Errorf("the engine keeps %+v", e)
	}
	if stored := h.snapshot(h.state); bytes.Contains(stored, []byte("needle")) || bytes.Contains(stored, []byte("\x62w0")) || h.state.OpenInstances() > 0 {
		h.t.Errorf("the state keeps %q", stored)
	}
}
