package state

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

// A Seat is where one attempt of a gang's member was placed. Members that start together are a wave, and are told
// of the seats that were taken then. Their orders may be sent much later, so nothing here follows the task or the node.
type Seat struct {
	Position int        `cbor:"1,keyasint,omitempty"`
	Attempt  int        `cbor:"2,keyasint"`
	Node     NodeID     `cbor:"3,keyasint"`
	Name     string     `cbor:"4,keyasint"`
	Address  string     `cbor:"5,keyasint,omitempty"`
	GPUs     fit.CPUSet `cbor:"6,keyasint,omitempty"`
	// Wave is that in which it started, from 0. Left is the first that found it vacant, or 0.
	Wave int `cbor:"7,keyasint,omitempty"`
	Left int `cbor:"8,keyasint,omitempty"`
}

func compareSeats(a, b Seat) int {
	return cmp.Or(cmp.Compare(a.Position, b.Position), cmp.Compare(a.Attempt, b.Attempt))
}

// WaveOf is the wave of a gang's running member.
func (j *Job) WaveOf(t Task) int {
	if i, found := slices.BinarySearchFunc(j.Seats, Seat{Position: t.Position, Attempt: t.Attempt}, compareSeats); found {
		return j.Seats[i].Wave
	}
	return 0
}

// Roster lists, by position, the members that a running member's wave had or found.
func (j *Job) Roster(wave int) []Seat {
	return slices.DeleteFunc(slices.Clone(j.Seats), func(s Seat) bool { return s.Wave > wave || s.Left != 0 && s.Left <= wave })
}

// seat adds a wave that is about to begin, and drops the seats of which no running member is to be told.
func (s *State) seat(j *Job, members []Task) {
	var seats []Seat
	var running []int // waves
	wave := 0
	if j.Running > 0 {
		seats = slices.Clone(j.Seats)
	}
	for _, seat := range seats {
		wave = max(wave, seat.Wave+1, seat.Left+1)
	}
	for i, seat := range seats {
		if t, _ := j.Task(seat.Position); t.State == api.Running && t.Attempt == seat.Attempt && t.Stop == 0 {
			running = append(running, seat.Wave)
		} else {
			seats[i].Left = cmp.Or(seat.Left, wave)
		}
	}
	slices.Sort(running)
	seats = slices.DeleteFunc(seats, func(seat Seat) bool {
		i, _ := slices.BinarySearch(running, seat.Wave)
		return seat.Left != 0 && (i == len(running) || running[i] >= seat.Left)
	})
	for _, t := range members {
		n := s.Node(t.Node)
		seats = append(seats, Seat{Position: t.Position, Attempt: t.Attempt, Node: n.ID, Name: n.Name, Address: n.Address, GPUs: t.GPUs, Wave: wave})
	}
	slices.SortFunc(seats, compareSeats)
	j.Seats = seats
}
