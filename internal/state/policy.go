package state

import (
	"cmp"
	"slices"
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

	Preempt      bool             `cbor:"7,keyasint,omitempty"`
	Reclaim      bool             `cbor:"8,keyasint,omitempty"`
	Backfill     api.BackfillMode `cbor:"9,keyasint"`
	DefaultQueue string           `cbor:"10,keyasint"`
	Routes       []Route          `cbor:"11,keyasint,omitempty"`

	Placement  api.Placement `cbor:"12,keyasint"`
	NUMAWeight int           `cbor:"13,keyasint,omitempty"`
	Prefer     []Preference  `cbor:"14,keyasint,omitempty"`
	Counted    Counts        `cbor:"15,keyasint,omitempty"`

	HistoryInstances int `cbor:"16,keyasint"`
	HistoryEvents    int `cbor:"17,keyasint"`
}

// Route sends the jobs that match all of its other fields to Queue.
type Route struct {
	User     string   `cbor:"1,keyasint,omitempty"`
	Group    string   `cbor:"2,keyasint,omitempty"`
	Selector Selector `cbor:"3,keyasint,omitzero"`
	Queue    string   `cbor:"4,keyasint"`
}

// NewPolicy fills in the defaults of a valid policy.
func NewPolicy(p *api.Policy) Policy {
	var routes []Route
	for _, r := range p.Routes {
		routes = append(routes, Route{r.User, r.Group, Selector{r.Selector}, r.Queue})
	}
	return Policy{
		Preempt: p.Preempt, Reclaim: p.Reclaim, Backfill: cmp.Or(p.Backfill, api.BackfillSafe),
		DefaultQueue: cmp.Or(p.DefaultQueue, api.DefaultQueue), Routes: routes,
		Placement: cmp.Or(p.Placement, api.PlacePack), NUMAWeight: *cmp.Or(p.NUMAWeight, new(1)),
		Prefer: mapped(p.Prefer, newPreference), Counted: NewCounts(p.Resources, 0),

		Grace:       time.Duration(*cmp.Or(p.Grace, new(api.Duration(30*time.Second)))),
		LostAfter:   cmp.Or(time.Duration(p.LostAfter), 10*time.Minute),
		HistoryAge:  cmp.Or(time.Duration(p.History.Age), 30*24*time.Hour),
		HistoryJobs: cmp.Or(p.History.Jobs, 100_000),
		WaitingJobs: cmp.Or(p.Limits.WaitingJobs, 250_000),
		Output:      cmp.Or(p.Limits.Output, 64*api.MiB),

		HistoryInstances: cmp.Or(p.History.Instances, 200),
		HistoryEvents:    cmp.Or(p.History.Events, 20_000),
	}
}

// Manifest is the inverse of [NewPolicy].
func (p *Policy) Manifest() *api.Policy {
	var routes []api.Route
	for _, r := range p.Routes {
		routes = append(routes, api.Route{User: r.User, Group: r.Group, Selector: r.Selector.Selector, Queue: r.Queue})
	}
	return &api.Policy{
		Preempt: p.Preempt, Reclaim: p.Reclaim, Backfill: p.Backfill, DefaultQueue: p.DefaultQueue, Routes: routes,
		Placement: p.Placement, NUMAWeight: new(p.NUMAWeight), Prefer: mapped(p.Prefer, Preference.manifest), Resources: Resources{}.Amounts(p.Counted...).Counted,
		Kind: api.KindPolicy, Grace: new(api.Duration(p.Grace)), LostAfter: api.Duration(p.LostAfter),
		History: api.History{Age: api.Duration(p.HistoryAge), Jobs: p.HistoryJobs, Instances: p.HistoryInstances, Events: p.HistoryEvents},
		Limits:  api.Limits{WaitingJobs: p.WaitingJobs, Output: p.Output},
	}
}

func (p *Policy) apply(s *State) error {
	for _, name := range p.queues() {
		if _, err := s.FindLeaf(name); err != nil && !slices.Contains(s.Policy.queues(), name) {
			return api.Invalid.Errorf("the policy would send jobs astray: %v", err)
		}
	}
	s.changes.Settings = true
	if p.LostAfter < s.Policy.LostAfter {
		s.honourLeases()
	}
	s.Policy = *p
	return nil
}

// queues lists those to which it sends jobs.
func (p *Policy) queues() []string {
	names := []string{p.DefaultQueue}
	for _, r := range p.Routes {
		names = append(names, r.Queue)
	}
	return names
}
