package server

import (
	"cmp"
	"slices"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

func listQueues(c *call) error {
	return replyInspected(c, func(_ *state.State, sch *scheduler.Scheduler) ([]*api.Queue, error) { return sch.Queues(), nil })
}

func getQueue(c *call) error {
	name := c.r.PathValue("name")
	return replyInspected(c, func(s *state.State, sch *scheduler.Scheduler) (*api.Queue, error) {
		if _, err := s.FindQueue(name); err != nil {
			return nil, err
		}
		queues := sch.Queues()
		return queues[slices.IndexFunc(queues, func(q *api.Queue) bool { return q.Name == name })], nil
	})
}

func openQueue(c *call) error {
	return commit(c, "open", "queue", &state.CloseQueue{Name: c.r.PathValue("name")})
}

func closeQueue(c *call) error {
	return commit(c, "close", "queue", &state.CloseQueue{Name: c.r.PathValue("name"), Closed: true})
}

func deleteQueue(c *call) error {
	return commit(c, "delete", "queue", &state.DeleteQueue{Name: c.r.PathValue("name")})
}

func listReservations(c *call) error {
	return replyInspected(c, func(s *state.State, sch *scheduler.Scheduler) ([]*api.Reservation, error) {
		all := []*api.Reservation{}
		for r := range s.Reservations() {
			all = append(all, describeReservation(r, sch))
		}
		return all, nil
	})
}

func getReservation(c *call) error {
	name := c.r.PathValue("name")
	return replyInspected(c, func(s *state.State, sch *scheduler.Scheduler) (*api.Reservation, error) {
		r, err := s.FindReservation(name)
		if err != nil {
			return nil, err
		}
		return describeReservation(r, sch), nil
	})
}

func describeReservation(r *state.Reservation, sch *scheduler.Scheduler) *api.Reservation {
	manifest := r.Manifest()
	manifest.Status = sch.Reservation(r.Name)
	return manifest
}

func deleteReservation(c *call) error {
	return commit(c, "delete", "reservation", &state.DeleteReservation{Name: c.r.PathValue("name")})
}

// commit answers a request whose path alone makes its one command.
func commit(c *call, action, kind string, command state.Command) error {
	_, err := readBody[struct{}](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	return change(c, func(tx *leader.Tx) (done, error) {
		c.note(tx, action, kind, c.r.PathValue("name"), "")
		return done{}, tx.Apply(command)
	})
}
