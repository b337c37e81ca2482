package state

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/api"
)

// However an elastic gang shrinks and grows, a member's roster is those who ran when it started.
func TestRosterNeverChanges(t *testing.T) {
	const size = 6
	rapid.Check(t, func(r *rapid.T) {
		s := New()
		mustApply(t, s, twoCPUs(), submit(s, api.Job{Tasks: size, MinTasks: 1, Resources: api.Resources{CPUs: api.CPU / 10}}))
		told := map[int][]Seat{}
		start := func(positions ...int) {
			wave := &StartGang{Job: 1}
			for _, p := range positions {
				wave.Members = append(wave.Members, Start{Position: p, Node: "n"})
			}
			mustApply(t, s, wave)
			var roster []Seat
			for _, m := range s.Job(1).active() {
				roster = append(roster, Seat{Position: m.Position, Attempt: m.Attempt, Node: "n", Name: "n"})
			}
			for _, p := range positions {
				told[p] = roster
			}
		}
		start(0, 1)
		for _, p := range rapid.SliceOf(rapid.IntRange(1, size-1)).Draw(r, "steps") {
			switch m, _ := s.Job(1).Task(p); {
			case m.State != api.Running:
				start(p)
			case m.Stop == 0:
				mustApply(t, s, &Evict{Job: 1, Position: p})
			default:
				mustApply(t, s, &End{Job: 1, Position: p, Attempt: m.Attempt, Node: "n", Stopped: true})
			}
			j := s.Job(1)
			for _, m := range j.active() {
				got := j.Roster(j.WaveOf(m))
				for i := range got {
					got[i].Wave, got[i].Left = 0, 0
				}
				if !reflect.DeepEqual(got, told[m.Position]) {
					r.Fatalf("member %d has the roster %v, and had %v", m.Position, got, told[m.Position])
				}
			}
			if len(j.Seats) > size*size || !slices.IsSortedFunc(j.Seats, compareSeats) {
				r.Fatalf("the seats are %v", j.Seats)
			}
		}
	})
}
