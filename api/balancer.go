package api

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/limit"
)

// DefaultBalancer is the balancer with which every pool begins.
const DefaultBalancer = "default"

// Balancer ranks nodes for services: replicas are added on the highest tier that has room, and removed from the
// lowest. Of the balancers that target a service the heaviest rules, and of equal ones the newest.
type Balancer struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Weight is 10 if nil, as is that of the built-in one, over which a newer one therefore rules.
	Weight *int `json:"weight,omitempty"`
	// Targets choose its services: those that match any. With none, it is for all.
	Targets []BalancerTarget `json:"targets,omitempty"`
	Tiers   []Tier           `json:"tiers"`

	Status *BalancerStatus `json:"status,omitempty"`
}

func (*Balancer) kind() string { return KindBalancer }

// BalancerTarget is the services that match every field that is set.
type BalancerTarget struct {
	// Queue takes in the queues beneath it.
	Queue string `json:"queue,omitempty"`
	Name  string `json:"name,omitempty"`
	// Selector is matched against the service's labels.
	Selector Selector `json:"selector,omitzero"`
}

// Tier scores the nodes that match. A node has the highest score of its tiers, or 0 if it is in none.
type Tier struct {
	Selector Selector `json:"selector"`
	Priority int      `json:"priority"`
}

// BalancerStatus is what the pool says of a balancer.
type BalancerStatus struct {
	// Services names those that it rules.
	Services []string `json:"services"`
}

// Validate checks what can be checked without a pool.
func (b *Balancer) Validate() error {
	switch weight := *cmp.Or(b.Weight, new(0)); {
	case weight < 0 || weight > limit.Weight:
		return fmt.Errorf("weight is %d; it must be from 0 to %d", weight, limit.Weight)
	case len(b.Tiers) == 0:
		return errors.New("a balancer needs tiers")
	case len(b.Tiers) > limit.Rules || len(b.Targets) > limit.Listed:
		return fmt.Errorf("a balancer has at most %d tiers and %d targets", limit.Rules, limit.Listed)
	}
	for i, t := range b.Tiers {
		if t.Selector.IsZero() {
			return fmt.Errorf("tier %d needs a selector", i+1)
		} else if t.Priority < -limit.Priority || t.Priority > limit.Priority {
			return fmt.Errorf("tier %d: priority %d is outside %d to %d", i+1, t.Priority, -limit.Priority, limit.Priority)
		}
	}
	for i, t := range b.Targets {
		if err := cmp.Or(checkQueueName("queue", cmp.Or(t.Queue, DefaultQueue)), ValidateServiceName(cmp.Or(t.Name, "any"))); err != nil {
			return fmt.Errorf("target %d: %w", i+1, err)
		}
	}
	return cmp.Or(checkKind(b.Kind, KindBalancer), checkName(b.Name))
}
