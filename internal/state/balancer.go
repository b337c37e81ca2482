package state

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// Balancer ranks nodes for services. As a command it adds one, or replaces that of its name and keeps its age.
type Balancer struct {
	Name    string   `cbor:"1,keyasint"`
	Weight  int      `cbor:"2,keyasint,omitempty"`
	Targets []Target `cbor:"3,keyasint,omitempty"`
	Tiers   []Tier   `cbor:"4,keyasint"`
	// burstLast is set in the copy that a service with that wish gets.
	burstLast bool
}

// Target is the services that match every field that is set.
type Target struct {
	Queue    string   `cbor:"1,keyasint,omitempty"`
	Name     string   `cbor:"2,keyasint,omitempty"`
	Selector Selector `cbor:"3,keyasint,omitzero"`
}

// Tier scores the nodes that match.
type Tier struct {
	Selector Selector `cbor:"1,keyasint"`
	Priority int      `cbor:"2,keyasint,omitempty"`
}

const defaultBalancerWeight = 10

func builtInBalancer() *Balancer {
	tier := func(text string, priority int) Tier {
		selector, _ := api.ParseSelector(text) // a constant
		return Tier{Selector{selector}, priority}
	}
	return &Balancer{
		Name: api.DefaultBalancer, Weight: defaultBalancerWeight,
		Tiers: []Tier{tier("billing=prepaid", 100), tier("billing=on-demand", 10), tier(api.RoleLabel+"="+api.BurstRole, 1)},
	}
}

// NewBalancer fills in the defaults of a valid balancer.
func NewBalancer(m *api.Balancer) *Balancer {
	return &Balancer{
		Name: m.Name, Weight: *cmp.Or(m.Weight, new(defaultBalancerWeight)),
		Targets: mapped(m.Targets, func(t api.BalancerTarget) Target { return Target{t.Queue, t.Name, Selector{t.Selector}} }),
		Tiers:   mapped(m.Tiers, func(t api.Tier) Tier { return Tier{Selector{t.Selector}, t.Priority} }),
	}
}

// Manifest is the inverse of [NewBalancer].
func (b *Balancer) Manifest() *api.Balancer {
	return &api.Balancer{
		Kind: api.KindBalancer, Name: b.Name, Weight: new(b.Weight),
		Targets: mapped(b.Targets, func(t Target) api.BalancerTarget {
			return api.BalancerTarget{Queue: t.Queue, Name: t.Name, Selector: t.Selector.Selector}
		}),
		Tiers: mapped(b.Tiers, func(t Tier) api.Tier { return api.Tier{Selector: t.Selector.Selector, Priority: t.Priority} }),
	}
}

// TierOf scores a node. Every node scores 0 by a nil balancer.
func (b *Balancer) TierOf(n *Node) (score int) {
	if b == nil {
		return 0
	}
	if b.burstLast && n.Bursts() {
		for _, t := range b.Tiers {
			score = min(score, t.Priority)
		}
		return score - 1
	}
	inTier := false
	for _, t := range b.Tiers {
		if (!inTier || t.Priority > score) && t.Selector.Matches(n.Labels) {
			score, inTier = t.Priority, true
		}
	}
	return score
}

// BalancerFor returns the balancer that rules a job's tasks, or nil. Only services have one.
func (s *State) BalancerFor(spec *Spec) (ruling *Balancer) {
	if spec.Service == "" {
		return nil
	}
	matches := func(t Target) bool {
		return (t.Queue == "" || Within(spec.Queue, t.Queue)) && (t.Name == "" || t.Name == spec.Service) && t.Selector.Matches(spec.Labels)
	}
	for _, b := range s.Balancers {
		if (ruling == nil || b.Weight >= ruling.Weight) && (len(b.Targets) == 0 || slices.ContainsFunc(b.Targets, matches)) {
			ruling = b
		}
	}
	if spec.Placing.BurstLast {
		ruling = new(*cmp.Or(ruling, &Balancer{}))
		ruling.burstLast = true
	}
	return ruling
}

func (s *State) balancerIndex(name string) int {
	return slices.IndexFunc(s.Balancers, func(b *Balancer) bool { return b.Name == name })
}

// FindBalancer returns a balancer, or an error that says that there is none.
func (s *State) FindBalancer(name string) (*Balancer, error) {
	if i := s.balancerIndex(name); i >= 0 {
		return s.Balancers[i], nil
	}
	return nil, api.NotFound.Errorf("balancer %q does not exist: `muster get balancers` lists them", name)
}

func (b *Balancer) apply(s *State) error {
	switch i := s.balancerIndex(b.Name); {
	case i >= 0:
		s.Balancers = slices.Replace(slices.Clone(s.Balancers), i, i+1, b)
	case len(s.Balancers) >= limit.Balancers:
		return api.TooLarge.Errorf("the pool has %d balancers, which is the limit", len(s.Balancers))
	default:
		s.Balancers = append(slices.Clip(s.Balancers), b)
	}
	s.changes.Settings = true
	return nil
}

// DeleteBalancer removes a balancer. Replicas stay where they are.
type DeleteBalancer struct {
	Name string `cbor:"1,keyasint"`
}

func (c *DeleteBalancer) apply(s *State) error {
	if _, err := s.FindBalancer(c.Name); err != nil {
		return err
	}
	i := s.balancerIndex(c.Name)
	s.Balancers, s.changes.Settings = slices.Concat(s.Balancers[:i], s.Balancers[i+1:]), true
	return nil
}
