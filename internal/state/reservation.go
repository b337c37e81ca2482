package state

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// Reservation is room on some nodes for a span of time. As a command, it is made or replaced. It is never changed in place.
type Reservation struct {
	Name  string `cbor:"1,keyasint"`
	Start Time   `cbor:"2,keyasint"`
	// End is 0 for a standing one.
	End Time `cbor:"3,keyasint,omitempty"`
	// Slot is what was asked for, Count times; it is zero where whole Nodes were.
	Slot   Resources `cbor:"4,keyasint,omitzero"`
	Count  int       `cbor:"5,keyasint,omitempty"`
	Nodes  Selector  `cbor:"6,keyasint,omitzero"`
	Users  []string  `cbor:"7,keyasint,omitempty"`
	Queues []string  `cbor:"8,keyasint,omitempty"`
	Buffer bool      `cbor:"9,keyasint,omitempty"`
	// Rooms is where it lies, by node.
	Rooms []Room `cbor:"10,keyasint,omitempty"`
}

// NewReservation turns a valid manifest into a reservation that has no room yet. start stands in for a missing one.
func NewReservation(m *api.Reservation, start Time) *Reservation {
	r := &Reservation{
		Name: m.Name, Start: cmp.Or(At(m.Start), start), Slot: ResourcesOf(m.Resources), Count: m.Count, Nodes: Selector{m.Nodes},
		Users: m.For.Users, Queues: m.For.Queues, Buffer: m.Buffer,
	}
	if m.Duration != 0 {
		r.End = r.Start.Add(time.Duration(m.Duration))
	}
	if m.Nodes.IsZero() {
		r.Count = max(r.Count, 1)
	}
	return r
}

// Manifest is the inverse of [NewReservation].
func (r *Reservation) Manifest() *api.Reservation {
	return &api.Reservation{
		Kind: api.KindReservation, Name: r.Name, Start: r.Start.Time(), Duration: api.Duration(max(0, r.End-r.Start)),
		Resources: api.Resources(r.Slot.Amounts()), Count: r.Count, Nodes: r.Nodes.Selector, For: api.Audience{Users: r.Users, Queues: r.Queues}, Buffer: r.Buffer,
	}
}

// WholeNodes reports whether it reserves nodes and not slots.
func (r *Reservation) WholeNodes() bool { return r.Slot == Resources{} }

// SlotRequest is what one slot books: as much as a task that asked for the same.
func (r *Reservation) SlotRequest() Resources {
	return (&Spec{CPUs: cmp.Or(r.Slot.CPUs, api.CPU), Mem: r.Slot.Mem, GPUs: r.Slot.GPUs}).Request(0, 0)
}

// ForQueue reports whether it lists a queue, or one above it.
func (r *Reservation) ForQueue(name string) bool {
	return slices.ContainsFunc(r.Queues, func(listed string) bool { return Within(name, listed) })
}

func (r *Reservation) apply(s *State) error {
	if n := s.reservations.Len(); n >= limit.Reservations && s.Reservation(r.Name) == nil {
		return api.TooLarge.Errorf("the pool has %d reservations, which is the limit", n)
	}
	s.reservations.Set(r.Name, r)
	s.changes.Reservations = true
	return nil
}

// DeleteReservation ends a reservation. Its tasks run on.
type DeleteReservation struct {
	Name string `cbor:"1,keyasint"`
}

func (c *DeleteReservation) apply(s *State) error {
	if _, err := s.FindReservation(c.Name); err != nil {
		return err
	}
	s.reservations.Delete(c.Name)
	s.changes.Reservations = true
	return nil
}

// Reservation returns a reservation, or nil.
func (s *State) Reservation(name string) *Reservation {
	r, _ := s.reservations.Get(name)
	return r
}

// Booking returns the reservation that a job which names it may use, or nil. One that has been made a buffer since is none.
func (s *State) Booking(name string) *Reservation {
	if r := s.Reservation(name); r != nil && !r.Buffer {
		return r
	}
	return nil
}

// FindReservation returns a reservation, or an error that says that there is none.
func (s *State) FindReservation(name string) (*Reservation, error) {
	if r := s.Reservation(name); r != nil {
		return r, nil
	}
	return nil, api.NotFound.Errorf("reservation %q does not exist, or has ended: `muster get reservations` lists them", name)
}

// Reservations yields all of them by name.
func (s *State) Reservations() iter.Seq[*Reservation] {
	return func(yield func(*Reservation) bool) {
		s.reservations.Scan(func(_ string, r *Reservation) bool { return yield(r) })
	}
}
