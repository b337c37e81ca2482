package scheduler_test

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// narrate tells what a command has done.
func (s *story) narrate(c state.Command) {
	if !s.quiet {
		s.tell(c)
	}
	for j := range s.state.JobsAfter(0, true) {
		if now := j.State(); now.Ended() && now != s.states[j.ID] && !s.quiet {
			s.say("%s", strings.TrimSuffix(fmt.Sprintf("job %d %s: %s", j.ID, now, j.Outcome().Message), ": "))
		}
		s.states[j.ID] = j.State()
	}
}

func (s *story) tell(c state.Command) {
	switch c := c.(type) {
	case *state.Start:
		j := s.state.Job(c.Job)
		t, _ := j.Task(c.Position)
		gpus := ""
		if len(c.Grant.GPUs) > 0 {
			gpus = ", GPUs " + c.Grant.GPUs.String()
		}
		if t.Share%1000 != 0 {
			gpus += " at " + t.Booked.GPUs.String()
		}
		for _, p := range t.Bound {
			gpus += fmt.Sprintf(", %s on NUMA %d", api.Size(p.Mem).Rounded(), p.NUMA)
		}
		s.say("start %d.%d attempt %d on %s: CPUs %s, %s%s", j.ID, j.Spec.Array.Index(c.Position), t.Attempt, c.Node,
			cmp.Or(c.Grant.CPUs.String(), t.Size().CPUs.String()+" shared"), t.Size().Mem.Rounded(), gpus)
	case *state.Resize:
		s.tellResize(c)
	case *state.StartGang:
		var members []string
		for _, m := range c.Members {
			members = append(members, fmt.Sprintf("%d.%d on %s", c.Job, m.Position, m.Node))
		}
		s.say("start members %s", strings.Join(members, ", "))
	case *state.Evict:
		j, whole := s.state.Job(c.Job), ""
		if j.Gang.Phase != state.GangRuns {
			whole = " and its whole gang"
		}
		s.say("evict %d.%d%s: %s", c.Job, j.Spec.Array.Index(c.Position), whole, c.Message)
	case *state.Reservation:
		var rooms []string
		for _, room := range c.Rooms {
			rooms = append(rooms, fmt.Sprintf("%s on %s", room.Amount, room.Node))
		}
		s.say("%s has %s", c.Name, strings.Join(rooms, "; "))
	case *state.DeleteReservation:
		s.say("%s is over", c.Name)
	case *state.StopReplica:
		s.say("stop %d.%d: %s", c.Job, c.Index, c.Message)
	case *state.Delete:
		s.say("delete %d", c.Job)
	}
}

func (s *story) showWhy(j *state.Job) {
	why := s.why(j)
	s.say("%s (%s): %s", why.State, why.Reason, why.Message)
	if !why.ExpectedStart.IsZero() {
		s.say("  expected: %s", why.ExpectedStart.Format(time.TimeOnly))
	}
	if why.Remedy != "" {
		s.say("  remedy: %s", why.Remedy)
	}
}

func (s *story) showJob(j *state.Job) {
	var states []string
	for position := range j.Spec.Array.Len() {
		text := string(j.TaskState(position))
		if t, _ := j.Task(position); t.Stop != 0 {
			text = "stopping"
		}
		states = append(states, text)
	}
	s.say("in %s, %s for %s: %s", j.Spec.Queue, j.RequestOf(0), cmp.Or(strings.TrimPrefix(api.Duration(j.Spec.Time).String(), "0s"), "ever"), strings.Join(states, " "))
}

// showQueues tells of one resource, or of CPUs. It leaves out the default queue while nothing is to be said of it.
func (s *story) showQueues(resource string) {
	k := map[string]state.Resource{"mem": state.Mem, "gpus": state.GPUs}[resource]
	amount := func(a api.Amounts) string {
		return strings.Fields(k.Format(state.ResourcesOf(api.Resources(a)).Of(k)))[0]
	}
	for _, q := range s.scheduler.Queues() {
		st := q.Status
		if q.Name == api.DefaultQueue && st.Jobs == 0 && st.State == api.QueueOpen {
			continue
		}
		text := fmt.Sprintf("%s: demand %s, ceiling %s, deserved %s, booked %s", q.Name, amount(st.Demand), amount(st.Ceiling), amount(st.Deserved), amount(st.Booked))
		if st.Overused {
			text += ", overused"
		}
		if st.State != api.QueueOpen {
			text += strings.TrimSuffix(fmt.Sprintf(", %s: %s", st.State, st.Message), ": ")
		}
		s.say("%s", text)
	}
}

func (s *story) showWhyQueue(name string, shares bool) error {
	why, err := s.scheduler.Explainer().WhyQueue(name)
	for _, f := range why.Findings {
		if s.say("%s: %s", f.Reason, f.Message); f.Remedy != "" {
			s.say("  remedy: %s", f.Remedy)
		}
	}
	for _, share := range why.Shares {
		if shares && share.Resource == "cpus" {
			s.say("%s gets %g of %g by %s: %s", share.Queue, share.Deserved, share.Of, share.SetBy, share.Message)
		}
	}
	return err
}

func (s *story) showReservations() {
	for r := range s.state.Reservations() {
		st := s.scheduler.Reservation(r.Name)
		text := fmt.Sprintf("%s is %s on %s: %s CPUs, %s booked, %s free; %s", r.Name, st.State, strings.Join(st.Nodes, ","), st.Reserved.CPUs, st.Booked.CPUs, st.Free.CPUs, st.Message)
		s.say("%s", strings.TrimSuffix(text, "; "))
	}
}

func (s *story) showUsage() {
	hour := state.UseOf(state.Resources{CPUs: api.CPU, Mem: api.GiB, GPUs: api.GPU}, time.Hour)
	hours := func(u state.Use) string {
		in := func(k state.Resource) float64 { return float64(u[k]) / float64(hour[k]) }
		return fmt.Sprintf("%g CPU, %g G and %g GPU hours", in(state.CPUs), in(state.Mem), in(state.GPUs))
	}
	for t := range s.state.Totals(0, s.now) {
		text := fmt.Sprintf("%s %s in %s: booked %s", t.Day.Time().Format(time.DateOnly), t.User, t.Queue, hours(t.Booked))
		if t.Measured != (state.Use{}) {
			text += "; used " + hours(t.Used)
		}
		s.say("%s", text)
	}
}
