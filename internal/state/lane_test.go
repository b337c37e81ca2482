package state

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

const laneTasks = 24

// withLane has position 0 of an array running, with 1 to 3 behind it.
func withLane(t *testing.T) *State {
	array, err := api.ParseArray("0-23")
	if err != nil {
		t.Fatal(err)
	}
	s := New()
	mustApply(t, s, twoCPUs(), submit(s, api.Job{Array: array}),
		&Start{Job: 1, Node: "n", Grant: fit.Grant{CPUs: fit.NewCPUSet(0)}}, &OpenLane{Job: 1, Lane: Run{From: 1, To: 4}})
	return s
}

func TestWhatBecomesOfALane(t *testing.T) {
	end := func(position int, lane LaneEnd) *End {
		return &End{Job: 1, Position: position, Attempt: 1, Node: "n", Lane: lane}
	}
	two, _ := api.ParseArray("2")
	cancelTwo := &Cancel{Job: 1, Tasks: Array{Array: two}}
	for name, c := range map[string]struct {
		commands []Command
		want     api.Counts
		stopping bool
	}{
		"open":                    {nil, api.Counts{Running: 1, Pending: 23}, false},
		"passed":                  {[]Command{end(0, LanePassed), end(1, LanePassed)}, api.Counts{Succeeded: 2, Running: 1, Pending: 21}, false},
		"back":                    {[]Command{end(0, LaneBack)}, api.Counts{Succeeded: 1, Pending: 23}, false},
		"lost with its node":      {[]Command{&MarkSilent{ID: "n", Lost: true}}, api.Counts{Failed: 4, Pending: 20}, false},
		"lost with its record":    {[]Command{end(0, LaneLost)}, api.Counts{Succeeded: 1, Failed: 3, Pending: 20}, false},
		"closed, and then lost":   {[]Command{&CloseLane{Job: 1, Node: "n"}, &MarkSilent{ID: "n", Lost: true}}, api.Counts{Failed: 1, Pending: 23}, false},
		"cancelled in time":       {[]Command{cancelTwo, end(0, LaneBack)}, api.Counts{Succeeded: 1, Cancelled: 1, Pending: 22}, false},
		"cancelled once it ran":   {[]Command{cancelTwo, end(0, LanePassed), end(1, LanePassed)}, api.Counts{Succeeded: 2, Running: 1, Pending: 21}, true},
		"the whole job cancelled": {[]Command{&Cancel{Job: 1}, end(0, LanePassed)}, api.Counts{Succeeded: 1, Cancelled: 20, Running: 1, Pending: 2}, true},
		"requeued too late":       {[]Command{&Requeue{Job: 1}, end(0, LanePassed)}, api.Counts{Succeeded: 1, Running: 1, Pending: 22}, false},
		"its room is wanted":      {[]Command{&Evict{Job: 1}, end(0, LanePassed)}, api.Counts{Succeeded: 1, Running: 1, Pending: 22}, true},
		"restored":                {[]Command{&NewEpoch{Epoch: 2}, end(0, LanePassed)}, api.Counts{Succeeded: 1, Pending: 23}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := withLane(t)
			mustApply(t, s, c.commands...)
			stopping := slices.ContainsFunc(slices.Collect(s.Job(1).Tasks(api.Running)), func(t Task) bool { return t.Stop != 0 })
			if got := s.Job(1).Counts(); got != c.want || stopping != c.stopping {
				t.Errorf("got %+v and stopping %v, want %+v and %v", got, stopping, c.want, c.stopping)
			}
		})
	}
}

func TestWhatStopsStartsRecallsALane(t *testing.T) {
	two, _ := api.ParseArray("2")
	for _, c := range []Command{
		&Hold{Job: 1, On: true}, &Pause{Job: 1, On: true}, &Cancel{Job: 1}, &Cancel{Job: 1, Tasks: Array{Array: two}},
		&Evict{Job: 1}, &DrainNode{ID: "n", Drain: &Drain{}},
	} {
		s := withLane(t)
		s.TakeChanges()
		mustApply(t, s, c)
		first, _ := s.Job(1).Task(0)
		if told := slices.Contains(s.TakeChanges().Tasks, TaskRef{Node: "n", Job: 1}); !told || s.LaneIsWanted(s.Job(1), first) {
			t.Errorf("after %T the node is not told, or is told to go on", c)
		}
	}
}

func TestLanesLoseNoTask(t *testing.T) {
	fresh := withLane(t)
	rapid.Check(t, func(r *rapid.T) {
		s := fresh.Clone()
		position := rapid.IntRange(0, laneTasks-1)
		for s.Job(1).Ended == 0 && rapid.IntRange(0, 60).Draw(r, "go on") > 0 {
			p := position.Draw(r, "position")
			if running := slices.Collect(s.Job(1).Tasks(api.Running)); len(running) > 0 && rapid.Bool().Draw(r, "a running one") {
				p = running[p%len(running)].Position
			}
			one, _ := api.ParseArray(api.JobID(position.Draw(r, "index")).String())
			from := position.Draw(r, "from")
			_ = s.Apply(s.Now+1, rapid.SampledFrom([]Command{ // Most do not fit, and must then change nothing.
				&Start{Job: 1, Position: p, Node: "n", Grant: fit.Grant{CPUs: fit.NewCPUSet(p % 2)}},
				&OpenLane{Job: 1, Position: p, Lane: Run{From: from, To: from + p%4}},
				&End{Job: 1, Position: p, Attempt: 1, Node: "n", Lane: LanePassed},
				&End{Job: 1, Position: p, Attempt: 1, Node: "n", Lane: LaneEnd(from % 3)},
				&CloseLane{Job: 1, Position: p, Node: "n"}, &Cancel{Job: 1, Tasks: Array{Array: one}}, &Evict{Job: 1, Position: p},
			}).Draw(r, "command"))

			j, inLanes := s.Job(1), Positions(nil)
			for task := range j.Tasks(api.Running) {
				if task.Lane.Len() > 0 {
					inLanes = union(inLanes, Positions{task.Lane})
				}
			}
			c := j.Counts()
			if c.Pending+c.Running+c.Succeeded+c.Failed+c.Cancelled != laneTasks || !slices.Equal(inLanes, j.Lanes.Tasks) ||
				s.Node("n").Booked.CPUs != api.CPUs(c.Running)*api.CPU || len(s.TasksOn("n")) != c.Running {
				r.Fatalf("the tasks are %+v, with %v in lanes of %v, and the node has booked %v", c, j.Lanes.Tasks, inLanes, s.Node("n").Booked)
			}
		}
		read, err := Read(bytes.NewReader(snapshot(t, s)))
		if err != nil || !bytes.Equal(snapshot(t, read), snapshot(t, s)) {
			r.Fatalf("its snapshot reads differently: %v", err)
		}
		mustApply(t, s, &MarkSilent{ID: "n", Lost: true})
		if _ = s.Apply(s.Now, &Cancel{Job: 1}); s.Job(1).Ended == 0 {
			r.Fatalf("the job does not end: %+v", s.Job(1).Counts())
		}
	})
}
