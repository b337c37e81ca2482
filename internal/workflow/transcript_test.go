package workflow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/transcript"
)

// A transcript is a command to a line, with what the pool did about it indented beneath. It begins
// on Monday 1 March 2027 at 0:00:30 UTC. Times leave out that year and, on the hour or minute, their seconds.
// A step takes a second. Its command is ok, fail, or hold, which runs until the transcript ends it.
func TestTranscripts(t *testing.T) {
	transcript.Check(t, func(t *testing.T, text string) string {
		s := &story{}
		s.begin(t)
		for line := range strings.Lines(text) {
			s.read(line)
		}
		s.restart()
		return s.out.String()
	})
}

type story struct {
	*pool
	out   strings.Builder
	told  map[state.InstanceKey]api.InstanceState
	quiet bool
	who   scheduler.Submitter
}

func (s *story) begin(t testing.TB) {
	s.pool, s.told = newPool(t, monday, 16), map[state.InstanceKey]api.InstanceState{}
	s.committed = s.narrate
	s.fate = func(j *state.Job) (time.Duration, bool) {
		if slices.Equal(j.Spec.Program.Command, []string{"hold"}) {
			return 0, false
		}
		return time.Second, slices.Equal(j.Spec.Program.Command, []string{"fail"})
	}
}

var shorter = strings.NewReplacer("2027-", "", ":00Z", "Z", ":00-0", "-0", ":00+0", "+0")

func (s *story) say(format string, args ...any) {
	fmt.Fprintln(&s.out, "  "+strings.TrimRight(shorter.Replace(fmt.Sprintf(format, args...)), " :"))
}

func (s *story) narrate(c state.Command, changes state.Changes) {
	v, clock := NewView(s.follower, s.now), s.now.Time().Format(time.TimeOnly)
	for _, key := range changes.Instances {
		i := s.follower.Instance(key)
		if i == nil || i.State == s.told[key] {
			continue
		}
		// One that begins as it is made is told of once.
		if now := s.state.Instance(key); !s.quiet && (i.State != api.InstanceWaiting || now != nil && now.State == i.State) {
			s.say("%s %s %s: %s", clock, v.Ref(key), i.State, i.Message)
		}
		s.told[key] = i.State
	}
	if s.quiet {
		return
	}
	switch c := c.(type) {
	case *state.StartStep:
		if len(s.follower.Instance(c.InstanceKey).Steps) > 1 {
			s.say("%s job %d is %s", clock, s.follower.LastJob, c.Spec.Name)
		}
	case *state.Tell:
		s.say("%s notice in queue %s: %s", clock, c.Queue, strings.ReplaceAll(strings.Join(c.Env[3:], " "), "MUSTER_NOTIFY_", ""))
	case *state.MarkLate:
		s.say("%s %s is late", clock, v.Ref(c.InstanceKey))
	}
}

// read plays one line. After the word quietly, what the pool does by itself is not told; after bob, he asks, and not ann.
func (s *story) read(line string) {
	if strings.HasPrefix(line, " ") {
		return
	}
	s.out.WriteString(line)
	line, s.quiet = strings.CutPrefix(line, "quietly ")
	s.who = ann
	if rest, other := strings.CutPrefix(line, "bob "); other {
		line, s.who = rest, bob
	}
	if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
		if err := s.do(words[0], append(words[1:], "", "", "")); err != nil {
			s.say("refused: %v", err)
		}
		s.settle()
	}
}

// fields reads words such as "a: 1, b: [2]" into a manifest.
func fields[T any](s *story, words []string, into *T) *T {
	var all map[string]any
	s.must(yaml.Unmarshal([]byte("{"+strings.Join(words, " ")+"}"), &all))
	data, err := json.Marshal(all)
	s.must(err)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	s.must(decoder.Decode(into))
	return into
}

// time reads what [story.say] writes, or a time of the present day.
func (s *story) time(text string) time.Time {
	if !strings.Contains(text, "T") {
		text = s.now.Time().Format("01-02T") + text + "Z"
	}
	t, err := time.Parse("2006-01-02T15:04Z07:00", "2027-"+text)
	if err != nil {
		t, err = time.Parse(time.RFC3339, "2027-"+text)
	}
	s.must(err)
	return t
}

func (s *story) duration(text string) time.Duration {
	d, err := api.ParseDuration(text)
	s.must(err)
	return time.Duration(d)
}

func (s *story) do(verb string, args []string) error {
	name := args[0]
	if workflow, at, instance := strings.Cut(name, "@"); instance {
		return s.doToInstance(verb, state.InstanceKey{Workflow: workflow, Planned: state.At(s.time(at))}, args[1:])
	}
	switch verb {
	case "new-pool":
		s.restart()
		s.begin(s.t)
	case "new-leader":
		s.restart()
	case "tick":
		s.tick(s.duration(name))
	case "until":
		s.tick(state.At(s.time(name)).Sub(s.now))
	case "down":
		s.down(s.duration(name))
	case "restore":
		return s.apply(&state.NewEpoch{Epoch: s.state.Epoch + 1})
	case "policy":
		return s.apply(new(state.NewPolicy(fields(s, args, &api.Policy{}))))
	case "queue":
		return s.apply(&state.SetQueue{Name: name, Rules: state.NewRules(fields(s, args[1:], &api.Queue{}))})
	case "close", "open":
		return s.apply(&state.CloseQueue{Name: name, Closed: verb == "close"})
	case "delete-queue":
		return s.apply(&state.DeleteQueue{Name: name})
	case "end", "cancel", "retry", "job":
		return s.doToJob(verb, name, args[1] == "badly")
	case "workflow":
		return s.setWorkflow(fields(s, args[1:], &api.Workflow{Name: name}))
	case "delete":
		return s.request(s.who, func(e *Editor) error { return e.Delete(name) })
	case "trigger":
		return s.change(func(e *Editor) (api.InstanceChanges, error) { return e.Trigger(name) })
	case "backfill":
		r := api.BackfillRequest{From: s.time(args[1]), To: s.time(args[2]), Rerun: args[3] == "rerun"}
		return s.change(func(e *Editor) (api.InstanceChanges, error) { return e.Backfill(name, r) })
	case "status", "instances", "history":
		s.show(verb, s.state.Workflow(name))
	default:
		return s.change(func(e *Editor) (api.InstanceChanges, error) { return e.Steer(name, api.WorkflowVerb(verb)) })
	}
	return nil
}

func (s *story) setWorkflow(m *api.Workflow) error {
	if err := s.set(s.who, m); err != nil || s.quiet {
		return err
	}
	notes, warnings := s.view().Outlook(s.state.Workflow(m.Name))
	for _, line := range slices.Concat(notes, warnings) {
		s.say("%s", line)
	}
	return nil
}

func (s *story) change(edit func(*Editor) (api.InstanceChanges, error)) error {
	return s.request(s.who, func(e *Editor) error {
		changes, err := edit(e)
		for _, left := range changes.Left {
			s.say("left: %s, %s", left.InstanceRef, left.State)
		}
		for _, line := range changes.Warnings {
			s.say("warning: %s", line)
		}
		return err
	})
}

func (s *story) doToJob(verb, id string, badly bool) error {
	target, err := api.ParseTarget(id)
	s.must(err)
	j := s.state.Job(target.From)
	switch task, _ := j.Task(0); verb {
	case "end":
		s.end(exit{task: state.TaskRef{Job: j.ID}, try: task.Attempt, fails: badly})
	case "cancel":
		return s.apply(&state.Cancel{Job: j.ID, By: "ann"})
	case "retry":
		return s.apply(&state.Retry{Job: j.ID})
	default:
		s.say("%s of %s in %s with %s CPUs is %s: %s", j.Spec.Name, j.Owner.Name, j.Spec.Queue, j.Spec.CPUs, j.State(), cmp.Or(j.Cancellation, &state.Outcome{}).Message)
		s.say("it runs %s%s with %s", j.Spec.Program.Script, j.Spec.Program.Command, s.state.Env(j.Spec))
	}
	return nil
}

func (s *story) doToInstance(verb string, key state.InstanceKey, args []string) error {
	if verb != "why" && verb != "show" {
		o := api.InstanceOptions{Downstream: slices.Contains(args, "downstream"), Failed: slices.Contains(args, "failed"), Skip: slices.Contains(args, "skip")}
		return s.change(func(e *Editor) (api.InstanceChanges, error) { return e.Act(key, api.InstanceVerb(verb), o) })
	}
	v := s.view()
	w, err := v.Find(key)
	if err != nil {
		return err
	}
	if verb == "show" {
		m := v.Instance(w, key.Planned)
		s.say("%s (%s), from %q, revision %d, reruns %d: %s", m.State, m.Reason, m.Origin, m.Revision, m.Reruns, m.Message)
		s.say("steps %v, waits for %v", m.Steps, v.WaitsFor(w, key.Planned))
		return nil
	}
	why, job := v.Why(w, key.Planned)
	s.say("%s (%s): %s", why.State, why.Reason, why.Message)
	for _, h := range why.Chain {
		s.say("- %s is %s (%s): %s", h.InstanceRef, h.State, h.Reason, h.Message)
	}
	if job != 0 {
		s.say("- job %d", job)
	}
	if why.Remedy != "" {
		s.say("remedy: %s", why.Remedy)
	}
	return nil
}

// show lists instances as runs of those in one state. A history has the pruned ones too.
func (s *story) show(what string, w *state.Workflow) {
	v := s.view()
	if what == "status" {
		status, _ := json.Marshal(v.Status(w))
		s.say("%s, with %d revisions kept", status, len(w.Forms))
		return
	}
	var run []api.Instance
	kind := func(m api.Instance) string {
		return strings.TrimSpace(fmt.Sprint(m.State, " ", m.Reason)) + map[bool]string{true: " (pruned)"}[m.Pruned]
	}
	flush := func() {
		if len(run) > 0 {
			s.say("%d from %s: %s", len(run), run[0].InstanceRef, kind(run[0]))
		}
		run = nil
	}
	for _, t := range v.Latest(w, state.Always, 1<<20, what == "history") {
		m := v.Instance(w, t)
		if len(run) > 0 && kind(m) != kind(run[0]) {
			flush()
		}
		run = append(run, m)
	}
	flush()
}
