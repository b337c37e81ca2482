package state

import (
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// fenceMargin is the time that a keeper gets to kill, and covers clocks that run at different rates.
const fenceMargin = 2 * time.Second

// loseTasks gives up every attempt on a node. leaseEnd is the latest that the
// node's lease can run out, or 0 where its processes are known to be gone.
func (s *State) loseTasks(id NodeID, message string, leaseEnd Time) {
	for _, ref := range s.TasksOn(id) {
		j := s.editJob(ref.Job)
		t, _ := j.Task(ref.Position)
		if j.Spec.Fence && leaseEnd != 0 {
			t.LeaseEnd = max(t.LeaseEnd, leaseEnd).Add(fenceMargin)
		} else {
			t.LeaseEnd = 0
		}
		if v := s.Service(j.Spec.Service); v != nil && t.LeaseEnd != 0 { // any replica that waits could take its place
			for _, r := range v.Revisions {
				other := s.editJob(r.Job)
				other.FencedUntil = max(other.FencedUntil, t.LeaseEnd)
			}
		}
		s.loseLane(j, t, message, func(t Task) {
			s.endAttempt(j, &t, Outcome{Reason: api.ReasonLost, Message: message}, false, s.Now, nil)
		})
	}
}

// leaseEnd is the latest that a lease granted up to now can run out.
func (s *State) leaseEnd() Time { return s.Now.Add(s.Policy.LostAfter) }

// honourLeases comes before leases are shortened, of which a node that is cut off will not hear.
func (s *State) honourLeases() {
	for _, j := range slices.Collect(s.Unfinished()) {
		if !j.Spec.Fence {
			continue
		}
		for _, t := range slices.Collect(j.Tasks(api.Running)) {
			t.LeaseEnd = max(t.LeaseEnd, s.leaseEnd())
			s.setTask(s.editJob(j.ID), &t)
		}
	}
}
