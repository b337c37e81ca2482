package state

import (
	"cmp"
	"time"

	"github.com/muster/muster/api"
)

// Policy holds the pool's settings. As a command, it replaces them.
type Policy struct {
	Grace       time.Duration `cbor:"1,keyasint"`
	LostAfter   time.Duration `cbor:"2,keyasint"`
	HistoryAge  time.Duration `cbor:"3,keyasint"`
	HistoryJobs int           `cbor:"4,keyasint"`
	WaitingJobs int           `cbor:"5,keyasint"`
	Output      api.Size      `cbor:"6,keyasint"`
}

// NewPolicy fills in the defaults of a valid policy.
func NewPolicy(p *api.Policy) Policy {
	return Policy{
		Grace:       time.Duration(*cmp.Or(p.Grace, new(api.Duration(30*time.Second)))),
		LostAfter:   cmp.Or(time.Duration(p.LostAfter), 10*time.Minute),
		HistoryAge:  cmp.Or(time.Duration(p.History.Age), 30*24*time.Hour),
		HistoryJobs: cmp.Or(p.History.Jobs, 100_000),
		WaitingJobs: cmp.Or(p.Limits.WaitingJobs, 250_000),
		Output:      cmp.Or(p.Limits.Output, 64*api.MiB),
	}
}

// Manifest is the inverse of [NewPolicy].
func (p *Policy) Manifest() *api.Policy {
	return &api.Policy{
		Kind: api.KindPolicy, Grace: new(api.Duration(p.Grace)), LostAfter: api.Duration(p.LostAfter),
		History: api.History{Age: api.Duration(p.HistoryAge), Jobs: p.HistoryJobs},
		Limits:  api.Limits{WaitingJobs: p.WaitingJobs, Output: p.Output},
	}
}

func (p *Policy) apply(s *State) error { //nolint:unparam // the signature is that of Command
	if p.LostAfter < s.Policy.LostAfter {
		s.honourLeases()
	}
	s.Policy = *p
	return nil
}
