package scheduler_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/transcript"
)

// A transcript is a command to a line, with what the pool did about it indented beneath.
func TestTranscripts(t *testing.T) {
	transcript.Check(t, func(t *testing.T, text string) string {
		s := &story{pool: newPool(t), states: map[api.JobID]api.State{}}
		s.logged = s.narrate
		for line := range strings.Lines(text) {
			s.read(line)
		}
		return s.out.String()
	})
}

type story struct {
	*pool
	out    strings.Builder
	states map[api.JobID]api.State
	quiet  bool
}

func (s *story) say(format string, args ...any) { fmt.Fprintf(&s.out, "  "+format+"\n", args...) }

// read plays one line. After the word quietly, only a refusal is told.
func (s *story) read(line string) {
	if strings.HasPrefix(line, " ") {
		return
	}
	s.out.WriteString(line)
	line, s.quiet = strings.CutPrefix(line, "quietly ")
	if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
		if err := s.do(words[0], append(words[1:], "", "", "", "", "")); err != nil {
			s.say("refused: %v", err)
		}
		s.settle()
	}
}

func parse[T any](s *story, read func(string) (T, error), text string) T {
	value, err := read(text)
	s.must(err)
	return value
}

// fields reads words such as "queue: a, cpus: 2" into a manifest. Resources may stand at the top.
func fields[T any](s *story, words []string, into *T) *T {
	text, all := strings.TrimSpace(strings.Join(words, " ")), map[string]any{}
	if !strings.HasPrefix(text, "{") {
		text = "{" + text + "}"
	}
	s.must(yaml.Unmarshal([]byte(text), &all))
	resources, _ := all["resources"].(map[string]any)
	if resources == nil {
		resources = map[string]any{}
	}
	for _, name := range []string{"cpus", "mem", "gpus"} {
		if amount, given := all[name]; given {
			resources[name], all["resources"] = amount, resources
			delete(all, name)
		}
	}
	data, err := json.Marshal(all)
	s.must(err)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	s.must(decoder.Decode(into))
	return into
}

func labels(text string) api.Labels {
	all := api.Labels{}
	for label := range strings.SplitSeq(text, ",") {
		if key, value, ok := strings.Cut(label, "="); ok {
			all[key] = value
		}
	}
	return all
}

func (s *story) do(verb string, args []string) error {
	name, id := args[0], state.NodeID(args[0])
	switch verb {
	case "new-pool":
		s.now, s.next, s.states = epoch, 0, map[api.JobID]api.State{}
		clear(s.away)
		s.lead(state.New())
	case "new-leader":
		s.lead(s.restored(s.state))
	case "submit":
		return s.submit(fields(s, args, &api.Job{}))
	case "policy":
		return s.apply(new(state.NewPolicy(fields(s, args, &api.Policy{}))))
	case "queue":
		return s.setQueue(fields(s, args[1:], &api.Queue{Name: name}))
	case "close", "open":
		return s.apply(&state.CloseQueue{Name: name, Closed: verb == "close"})
	case "delete-queue":
		return s.apply(&state.DeleteQueue{Name: name})
	case "reserve":
		return s.reserve(fields(s, args[1:], &api.Reservation{Name: name}))
	case "unreserve":
		return s.apply(&state.DeleteReservation{Name: name})
	case "tick":
		s.tick(time.Duration(parse(s, api.ParseDuration, args[0])))
	case "reap":
		s.reap()
	case "queues":
		s.showQueues(name)
	case "reservations":
		s.showReservations()
	case "usage":
		s.showUsage()
	case "why-queue":
		return s.showWhyQueue(name, args[1] == "shares")
	case "node": // CPUs, memory, labels or -, GPUs, and what equip reads
		register := node(name, parse(s, strconv.Atoi, args[1]), parse(s, api.ParseSize, args[2]), labels(args[3]))
		register.Host.GPUs = make([]fit.GPU, parse(s, strconv.Atoi, cmp.Or(args[4], "0")))
		s.equip(&register.Host, args[5:])
		return s.apply(register)
	case "label":
		return s.apply(&state.LabelNode{ID: id, Labels: labels(args[1])})
	case "drain":
		return s.apply(&state.DrainNode{ID: id, Drain: &state.Drain{Deadline: s.now.Add(time.Duration(parse(s, api.ParseDuration, args[1])))}})
	case "undrain":
		return s.apply(&state.DrainNode{ID: id})
	case "disconnect", "connect":
		s.setAway(id, verb == "disconnect")
	case "own-host": // whose agent is the submitter's
		register := node(name, 1, api.GiB, nil)
		register.Host.OnlyUser = &state.User{Name: "ann", UID: 1}
		return s.apply(register)
	case "login-host":
		return s.apply(&state.RegisterNode{ID: id, Host: state.Host{Name: name, SubmitOnly: true}})
	case "remove-node":
		return s.apply(&state.RemoveNode{ID: id})
	case "restore": // from a backup of that age
		return s.apply(&state.NewEpoch{Epoch: s.state.Epoch + 1, Age: time.Duration(parse(s, api.ParseDuration, args[0]))})
	case "silent-node", "lose-node":
		return s.apply(&state.MarkSilent{ID: id, Lost: verb == "lose-node"})
	default:
		if known, err := s.doToService(verb, args); known {
			return err
		}
		return s.doToJob(verb, parse(s, api.ParseTarget, args[0]), args[1:])
	}
	return nil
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
	case "finish": // every task that runs succeeds
		for _, t := range slices.Collect(j.Tasks(api.Running)) {
			s.must(s.end(s.state.Job(j.ID), t.Position, "", 0))
		}
	case "measured": // it succeeds, with a CPU time and a peak of memory
		t, _ := j.Task(0)
		used := &state.Measurement{CPUTime: time.Duration(parse(s, api.ParseDuration, args[0])), PeakMem: parse(s, api.ParseSize, args[1])}
		return s.apply(&state.End{Job: j.ID, Attempt: t.Attempt, Node: t.Node, Used: used})
	case "want", "asks": // CPUs and memory, by hand or by its node; 0 stays
		position, _ := j.Spec.Array.Position(target.Tasks.Index(0))
		t, _ := j.Task(position)
		return s.want(j, t, parse(s, api.ParseCPUs, args[0]), parse(s, api.ParseSize, cmp.Or(args[1], "0")), verb == "asks")
	case "resize": // the memory of a whole job
		return s.resizeJob(j, parse(s, api.ParseSize, args[0]))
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
		return s.pause(j, verb == "pause")
	case "requeue":
		return s.apply(&state.Requeue{Job: j.ID, Tasks: state.Array{Array: target.Tasks}, Ended: true, By: "ann"})
	case "retry":
		return s.apply(&state.Retry{Job: j.ID})
	case "update":
		return s.update(j, func(job *api.Job) { fields(s, args, job) })
	case "why":
		s.showWhy(j)
	case "choice":
		s.showChoice(j)
	case "ruled-out":
		s.say("%v", s.why(j).RuledOut)
	case "show":
		s.showJob(j)
	case "env":
		s.say("%s runs %s with %s", j.Spec.Name, j.Spec.Program.Command, s.state.Env(j.Spec))
	default:
		s.t.Fatal("unknown command ", verb)
	}
	return nil
}
