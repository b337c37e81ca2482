package api

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/limit"
)

// Reservation keeps room for the jobs that name it: from Start for Duration, or for good.
type Reservation struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Start is when it was first applied, if zero.
	Start time.Time `json:"start,omitzero"`
	// Duration is zero for a standing reservation.
	Duration Duration `json:"duration,omitzero"`
	// Resources is one slot, which lies on one node. Count is the number of slots: 1 if zero.
	Resources Resources `json:"resources,omitzero"`
	Count     int       `json:"count,omitempty"`
	// Nodes reserves whole nodes in place of slots: all that match when it is applied, or Count of them.
	Nodes Selector `json:"nodes,omitzero"`
	For   Audience `json:"for,omitzero"`
	// Buffer opens it only to tasks that a failed or drained node has displaced. It fills up again after use.
	Buffer bool `json:"buffer,omitempty"`

	Status *ReservationStatus `json:"status,omitempty"`
}

func (*Reservation) kind() string { return KindReservation }

// Audience is the jobs of any of some users, and those in or beneath any of some queues. The zero Audience is everybody.
type Audience struct {
	// Users holds names and @groups.
	Users  []string `json:"users,omitempty"`
	Queues []string `json:"queues,omitempty"`
}

// ReservationStatus is what the pool says of a reservation.
type ReservationStatus struct {
	// State is pending before its start, and then running.
	State State `json:"state"`
	// Message says what is missing from it, if anything.
	Message  string   `json:"message,omitempty"`
	Nodes    []string `json:"nodes"`
	Reserved Amounts  `json:"reserved"`
	// Booked is what its own jobs hold, and Free what they could have at once.
	Booked Amounts `json:"booked"`
	Free   Amounts `json:"free"`
}

func checkName(name string) error {
	if name == "" || len(name) > maxName || !validValue().MatchString(name) {
		return fmt.Errorf("name %s must be up to %d letters and digits, with . _ or - between them", quote(name), maxName)
	}
	return nil
}

// Validate checks what can be checked without a pool.
func (r *Reservation) Validate() error {
	switch {
	case checkName(r.Name) != nil:
		return checkName(r.Name)
	case r.Resources.IsZero() == r.Nodes.IsZero():
		return errors.New("a reservation has either resources, for slots, or nodes, for whole nodes")
	case r.Count < 0 || r.Count > limit.Slots:
		return fmt.Errorf("count is %d; it must be from 1 to %d", r.Count, limit.Slots)
	case r.Duration < 0:
		return errors.New("duration must not be negative")
	case !r.Start.IsZero() && (r.Start.Year() < 1971 || r.Start.Year() > 2150):
		return fmt.Errorf("start is in the year %d; it must be from 1971 to 2150", r.Start.Year())
	case r.Buffer && !r.Nodes.IsZero():
		return errors.New("a buffer moves to wherever there is room, so it has resources and not nodes")
	case r.Buffer && (len(r.For.Users) > 0):
		return errors.New("a buffer may be for queues, but not for users")
	case len(r.For.Queues) > limit.Listed:
		return fmt.Errorf("for.queues has %d entries; the limit is %d", len(r.For.Queues), limit.Listed)
	}
	for _, name := range r.For.Queues {
		if err := checkQueueName("for.queues:", name); err != nil {
			return err
		}
	}
	return cmp.Or(checkKind(r.Kind, KindReservation), r.Resources.validate(), r.Resources.onlyDivided(), checkUsers("for.users", r.For.Users))
}
