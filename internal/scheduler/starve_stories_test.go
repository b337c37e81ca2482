package scheduler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// bothWays plays a story with whole passes, and with resumed ones.
func bothWays(t *testing.T, play func(*story)) {
	for _, name := range []string{"whole", "resumed"} {
		t.Run(name, func(t *testing.T) {
			s := &story{pool: newPool(t), states: map[api.JobID]api.State{}}
			s.thrifty = name == "resumed"
			play(s)
		})
	}
}

// play reads lines that are set apart by semicolons.
func (s *story) play(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), ";") {
		s.read(strings.TrimSpace(line) + "\n")
	}
	if told := s.out.String(); strings.Contains(told, "refused:") {
		s.t.Fatal(told)
	}
}

// In each story a large job waits, while the oldest task on node n ends over and over.
func TestNoLargeJobStarvesOnOneNode(t *testing.T) {
	// Queue q is the needier once it is down to one task.
	const needier = "node m 8 8G; queue p order: fifo; submit queue: p, cpus: 2, require: node=m; submit queue: q, array: 1-1000, require: node=n;"
	for name, c := range map[string]struct {
		first, eachRound string
		large            api.JobID
	}{
		"beside-an-older-array":        {large: 2, first: "submit queue: q, array: 1-1000; submit queue: p, cpus: 4"},
		"behind-a-job-that-cannot-run": {large: 4, first: needier + "submit queue: p, require: node=none; submit queue: p, cpus: 4, require: node=n"},
		"behind-urgent-jobs": {
			large: 3, first: needier + "submit queue: p, cpus: 4, require: node=n",
			eachRound: "submit queue: p, priority: 1, require: node=m, time: 1s",
		},
		"once-within-its-limit": {large: 2, first: "queue p perUser: {cpus: 6}; submit queue: p, cpus: 4; submit queue: p, cpus: 4; submit queue: q, array: 1-1000"},
		"beyond-its-limit-in-a-full-pool": {
			large: 3, first: "queue p order: fifo, perUser: {cpus: 4}; submit queue: p, array: 1-2; submit queue: p, array: 1-2, user: bob; submit queue: p, cpus: 4",
			eachRound: "submit queue: p; submit queue: p, user: bob",
		},
		"once-its-neighbour-runs": {large: 1, first: `node m 1 8G zone=x; submit queue: p, cpus: 4, near: [{selector: app=db, key: zone}];
			submit queue: q, array: 1-1000, require: node=n; submit queue: q, require: node=m, labels: {app: db}`},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(s *story) {
				s.play("node n 4 8G zone=x; queue p; queue q; %s", c.first)
				for round := 0; s.state.Job(c.large).Started == 0; round++ {
					s.play("%s", c.eachRound)
					s.elapse(time.Second)
					var oldest task
					for _, task := range s.running() {
						if task.Node == "n" && (oldest.Job == nil || task.Task.Started < oldest.Task.Started) {
							oldest = task
						}
					}
					if oldest.Job == nil || round == 12 {
						s.t.Fatal("it starves, with ", len(s.running()), " tasks running: ", s.why(s.state.Job(c.large)).Message)
					}
					s.must(s.end(oldest.Job, oldest.Position, "", 0))
					s.settle()
				}
			})
		})
	}
}

// A pool has more nodes than a resumed pass looks at for a promise, which stays where it is all the same.
func TestAnUrgentJobDoesNotMoveAPromise(t *testing.T) {
	for name, c := range map[string]struct {
		urgent   string
		promised time.Duration
	}{"elsewhere": {"require: node=debug", time.Hour}, "in-its-room": {"require: kind=batch, time: 2h", 2 * time.Hour}} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(s *story) {
				thrifty := s.thrifty
				s.thrifty = false
				s.play("queue default order: fifo; node debug 1 8G")
				for i := range 40 {
					s.play("node n%02d 3 8G kind=batch; submit require: kind=batch, time: 30m; submit require: kind=batch, cpus: 2, time: 10h", i)
				}
				s.play("node soon 3 8G kind=batch; submit require: kind=batch, array: 1-3, time: 1h; submit cpus: 3, require: kind=batch")
				large := s.state.Job(s.state.LastJob)
				s.play("submit require: kind=batch, time: 10h; end %d.1; end %[1]d.2", large.ID-1)
				s.thrifty = thrifty
				s.play("submit priority: 1, %s", c.urgent)
				if s.state.Job(s.state.LastJob).Started == 0 {
					s.t.Fatal("the urgent job waits")
				}
				if in := s.why(large).ExpectedStart.Sub(epoch.Time()); in != c.promised {
					s.t.Fatal("it is to start in ", in, ", not ", c.promised)
				}
			})
		})
	}
}

func TestShorterLimitFreesTheRoomBesideAPromise(t *testing.T) {
	bothWays(t, func(s *story) {
		s.play("queue default order: fifo; node n 4 8G; submit time: 20m; submit cpus: 2, time: 5m; submit cpus: 3, time: 5m; submit time: 1h")
		if s.state.Job(4).Started != 0 {
			s.t.Fatal("job 4 has taken room that is promised")
		}
		if s.play("update 1 time: 2m"); s.state.Job(4).Started == 0 {
			s.t.Fatal("job 4 waits, though the promise no longer needs its CPU")
		}
	})
}
