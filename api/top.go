package api

import (
	"context"
	"net/url"
)

// Top is what the running tasks book and use now, summed up in three ways. Each list starts with the busiest.
type Top struct {
	// Nodes has every node that can run tasks, and Queues the leaves in which any run.
	Nodes  []NodeLoad  `json:"nodes"`
	Queues []QueueLoad `json:"queues"`
	Jobs   []JobLoad   `json:"jobs"`
	// MoreJobs counts those that the limit has left out.
	MoreJobs int `json:"moreJobs,omitempty"`
	// Silent names the nodes that have tasks and did not answer. Those tasks count as booked, and as not measured.
	Silent []string `json:"silent,omitempty"`
}

// Load sums up some running tasks.
type Load struct {
	Tasks int `json:"tasks"`
	// HeldBack counts those that have less than the booking that they should.
	HeldBack int     `json:"heldBack"`
	Booked   Amounts `json:"booked"`
	// Usage is the sum over the Measured tasks, and nil if there are none.
	Measured int        `json:"measured"`
	Usage    *LoadUsage `json:"usage,omitempty"`
}

// LoadUsage is the part of [Usage] that is of now, and can be added up.
type LoadUsage struct {
	CPUs      CPUs `json:"cpus"`
	CPUDemand CPUs `json:"cpuDemand"`
	Mem       Size `json:"mem"`
}

// NodeLoad is the load of one node.
type NodeLoad struct {
	Name     string    `json:"name"`
	State    NodeState `json:"state"`
	Capacity Amounts   `json:"capacity"`
	Load
}

// QueueLoad is the load of one queue.
type QueueLoad struct {
	Name string `json:"name"`
	Load
}

// JobLoad is the load of one job, or of one revision of a Service.
type JobLoad struct {
	ID      JobID  `json:"id"`
	Name    string `json:"name"`
	Service string `json:"service,omitempty"`
	User    string `json:"user"`
	Queue   string `json:"queue"`
	Load
}

// Top asks every node what its tasks use. Unless limit is 0, it keeps only so many of the busiest jobs.
func (c *Client) Top(ctx context.Context, limit int) (*Top, error) {
	query := url.Values{}
	setNumber(query, "limit", limit)
	return call[*Top](ctx, c, get("/top", query))
}
