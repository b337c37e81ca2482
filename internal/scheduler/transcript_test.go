package scheduler_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

var rewrite = flag.Bool("rewrite", false, "write what happens into the transcripts")

// A transcript is a command to a line, with what the pool did about it indented beneath.
func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			s := &story{pool: newPool(t), states: map[api.JobID]api.State{}}
			s.must(err)
			s.logged = s.narrate
			for line := range strings.Lines(string(want)) {
				s.read(line)
			}
			if *rewrite {
				s.must(os.WriteFile(file, []byte(s.out.String()), 0o644))
			} else if diff := gocmp.Diff(string(want), s.out.String()); diff != "" {
				t.Errorf("-want +got (run with -rewrite to accept):\n%s", diff)
			}
		})
	}
}

type story struct {
	*pool
	out    strings.Builder
	states map[api.JobID]api.State
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(&s.out, "  "+format+"\n", args...) }

func (s *story) read(line string) {
	if strings.HasPrefix(line, " ") {
		return
	}
	s.out.WriteString(line)
	if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
		if err := s.do(words[0], append(words[1:], "", "", "", "")); err != nil {
			s.say("refused: %v", err)
		}
		s.settle()
	}
}

func (s *story) narrate(c state.Command) {
	switch c := c.(type) {
	case *state.Start:
		j := s.state.Job(c.Job)
		t, _ := j.Task(c.Position)
		s.say("start %d.%d attempt %d on %s: CPUs %s, %s", j.ID, j.Spec.Array.Index(c.Position), t.Attempt, c.Node,
			cmp.Or(c.CPUs.String(), t.Booked.CPUs.String()+" shared"), t.Booked.Mem.Rounded())
	case *state.Evict:
		s.say("evict %d.%d", c.Job, s.state.Job(c.Job).Spec.Array.Index(c.Position))
	case *state.Delete:
		s.say("delete %d", c.Job)
	}
	for j := range s.state.EveryJob() {
		if now := j.State(); now.Ended() && now != s.states[j.ID] {
			s.say("%s", strings.TrimSuffix(fmt.Sprintf("job %d %s: %s", j.ID, now, j.Outcome().Message), ": "))
		}
		s.states[j.ID] = j.State()
	}
}

func parse[T any](s *story, read func(string) (T, error), text string) T {
	value, err := read(text)
	s.must(err)
	return value
}

func labels(text string) api.Labels {
	if key, value, ok := strings.Cut(text, "="); ok {
		return api.Labels{key: value}
	}
	return nil
}

func (s *story) do(verb string, args []string) error {
	rest, id := []byte(strings.Join(args, " ")), state.NodeID(args[0])
	switch verb {
	case "submit":
		var job api.Job
		s.must(json.Unmarshal(rest, &job))
		return s.submit(&job)
	case "policy":
		var policy api.Policy
		s.must(json.Unmarshal(rest, &policy))
		return s.apply(new(state.NewPolicy(&policy)))
	case "tick":
		s.tick(time.Duration(parse(s, api.ParseDuration, args[0])))
		return nil
	case "node":
		return s.apply(node(args[0], parse(s, strconv.Atoi, args[1]), parse(s, api.ParseSize, args[2]), labels(args[3])))
	case "label":
		return s.apply(&state.LabelNode{ID: id, Labels: labels(args[1])})
	case "drain":
		return s.apply(&state.DrainNode{ID: id, Drain: &state.Drain{Deadline: s.now.Add(time.Duration(parse(s, api.ParseDuration, args[1])))}})
	case "undrain":
		return s.apply(&state.DrainNode{ID: id})
	case "disconnect", "connect":
		s.setAway(id, verb == "disconnect")
		return nil
	case "login-host":
		return s.apply(&state.RegisterNode{ID: id, Host: state.Host{Name: args[0], SubmitOnly: true}})
	case "remove-node":
		return s.apply(&state.RemoveNode{ID: id})
	case "restore": // from a backup of that age
		return s.apply(&state.NewEpoch{Epoch: s.state.Epoch + 1, Age: time.Duration(parse(s, api.ParseDuration, args[0]))})
	case "silent-node", "lose-node":
		return s.apply(&state.MarkSilent{ID: id, Lost: verb == "lose-node"})
	}
	return s.doToJob(verb, parse(s, api.ParseTarget, args[0]), args[1:])
}

func (s *story) doToJob(verb string, target api.Target, args []string) error {
	j, err := s.state.FindJob(target.From)
	if err != nil {
		return err
	}
	switch verb {
	case "end": // with a reason and an exit code, unless it succeeded
		position, _ := j.Spec.Array.Position(target.Tasks.Index(0))
		return s.end(j, position, api.Reason(args[0]), parse(s, strconv.Atoi, cmp.Or(args[1], "0")))
	case "stuck":
		t, _ := j.Task(0)
		return s.apply(&state.MarkStuck{Job: j.ID, Attempt: t.Attempt, Node: t.Node, Message: "pid 7 waits in the kernel"})
	case "began":
		return s.apply(&state.Began{Job: j.ID})
	case "cancel":
		return s.apply(&state.Cancel{Job: j.ID, Tasks: state.Array{Array: target.Tasks}, By: "ann"})
	case "hold", "release":
		return s.apply(&state.Hold{Job: j.ID, On: verb == "hold"})
	case "pause", "resume":
		return s.apply(&state.Pause{Job: j.ID, On: verb == "pause"})
	case "retry":
		return s.apply(&state.Retry{Job: j.ID})
	case "update":
		job := s.state.Manifest(j, true)
		s.must(json.Unmarshal([]byte(strings.Join(args, " ")), job))
		spec, _ := state.NewSpec(job)
		return s.apply(&state.Update{Job: j.ID, Spec: spec})
	case "why":
		why := s.why(j)
		s.say("%s (%s): %s", why.State, why.Reason, why.Message)
	case "env":
		s.say("%s runs %s with %s", j.Spec.Name, j.Spec.Program.Command, s.state.Env(j.Spec))
	default:
		s.t.Fatal("unknown command ", verb)
	}
	return nil
}
