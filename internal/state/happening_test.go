package state

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

func second(n int) Time { return Time(n) * Time(time.Second) }

func TestAWaitCountsFromWhenOnlyThePoolIsInTheWay(t *testing.T) {
	start := func(job api.JobID, position int) *Start { return &Start{Job: job, Position: position, Node: "n"} }
	end := func(why api.Reason) *End { return &End{Job: 1, Attempt: 1, Node: "n", Outcome: Outcome{Reason: why}} }
	limited, err := api.ParseArray("0-1%1")
	if err != nil {
		t.Fatal(err)
	}
	// The jobs are submitted at 10s, the steps taken at 20s and 30s, and the last job starts at 100s.
	for name, c := range map[string]struct {
		jobs     []api.Job
		steps    []Command
		position int
		want     int
	}{
		"plain":       {jobs: []api.Job{{}}, want: 90},
		"begin":       {jobs: []api.Job{{Begin: second(60).Time()}}, want: 40},
		"held":        {jobs: []api.Job{{}}, steps: []Command{&Hold{Job: 1, On: true}, &Hold{Job: 1}}, want: 70},
		"dependency":  {jobs: []api.Job{{}, {After: []api.After{{Job: api.JobRef{ID: 1}, When: api.AfterSuccess}}}}, steps: []Command{start(1, 0), end("")}, want: 70},
		"retry":       {jobs: []api.Job{{Retries: 1}}, steps: []Command{start(1, 0), end(api.ReasonExit)}, want: 60},
		"array limit": {jobs: []api.Job{{Array: limited}}, steps: []Command{start(1, 0), end("")}, position: 1, want: 70},
	} {
		t.Run(name, func(t *testing.T) {
			s := New()
			s.Now = second(10)
			mustApply(t, s, twoCPUs())
			for _, job := range c.jobs {
				job.Resources = api.Resources{CPUs: api.CPU / 2, Mem: api.MiB}
				mustApply(t, s, submit(s, job))
			}
			for _, step := range c.steps {
				if j := s.Job(s.LastJob); j.Obstacle(s.Now) != "" && j.LongestWait(s.Now+second(5)) != 0 {
					t.Errorf("a job that waits for %s counts as waiting for the pool", j.Obstacle(s.Now))
				}
				s.Now += second(10)
				mustApply(t, s, step)
			}
			s.Now = second(100)
			want := time.Duration(second(c.want))
			if got := s.Job(s.LastJob).LongestWait(s.Now); got != want {
				t.Errorf("it has waited for %s, want %s", got, want)
			}
			got := s.Changing(func() { mustApply(t, s, start(s.LastJob, c.position)) }).Happenings
			if !slices.Equal(got, []Happening{{Kind: AttemptStarted, Queue: api.DefaultQueue, Waited: want}}) {
				t.Errorf("got %+v, want one start after %s", got, want)
			}
		})
	}
}

func TestEvictionsAndEndsHappenOnce(t *testing.T) {
	s, half := New(), api.Job{Resources: api.Resources{CPUs: api.CPU / 2, Mem: api.MiB}}
	mustApply(t, s, twoCPUs())
	for id := range api.JobID(3) {
		mustApply(t, s, submit(s, half), &Start{Job: id + 1, Node: "n"})
	}
	s.TakeChanges()
	mustApply(t, s, &Evict{Job: 1, Cause: ForShare}, &Evict{Job: 1, Cause: ForDrain},
		&End{Job: 1, Attempt: 1, Node: "n", Outcome: Outcome{Reason: api.ReasonSignal}, Stopped: true},
		&End{Job: 2, Attempt: 1, Node: "n", Outcome: Outcome{Reason: api.ReasonEvicted}},
		&MarkSilent{ID: "n", Lost: true})
	want := []Happening{
		{Kind: AttemptEvicted, Cause: ForShare}, {Kind: AttemptEnded, Reason: api.ReasonEvicted},
		{Kind: AttemptEvicted, Cause: ForMemory}, {Kind: AttemptEnded, Reason: api.ReasonEvicted},
		{Kind: AttemptEnded, Reason: api.ReasonLost},
	}
	for i := range want {
		want[i].Queue = api.DefaultQueue
	}
	if got := s.TakeChanges().Happenings; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
