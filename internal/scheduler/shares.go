package scheduler

import "github.com/muster/muster/internal/state"

// Share is the numbers of a queue's status, which cost no look at any job. Each includes the queues beneath it.
type Share struct {
	Queue                               string
	Leaf                                bool
	Demand, Deserved, Booked, Guarantee state.Resources
	// Waiting counts the tasks that could start now.
	Waiting int
}

// Shares returns that of every queue, in no order.
func (sch *Scheduler) Shares() []Share {
	sch.divide()
	shares := make([]Share, 0, len(sch.queues))
	for _, q := range sch.queues {
		shares = append(shares, Share{q.name, len(q.children) == 0, q.demand, q.deserved, q.booked, q.guarantee, q.waiting})
	}
	return shares
}
