package api

import (
	"context"
	"net/url"
	"strconv"
	"time"
)

const (
	// MaxEventPage is the most events in one answer.
	MaxEventPage = 10_000
	// maxEvents bounds [History.Events], since every voter keeps them in memory.
	maxEvents = 1_000_000
)

// Event is a change that a user, or the pool itself, has made.
type Event struct {
	// ID rises with each event.
	ID   uint64    `json:"id"`
	Time time.Time `json:"time"`
	// User made the change, through the socket of Node. Both are empty where the pool did.
	User string `json:"user,omitempty"`
	Node string `json:"node,omitempty"`
	// Action is one word, mostly that of the command.
	Action string `json:"action"`
	// Kind, in lower case, and Name say what was changed. The name of a job is a [Target].
	Kind    string `json:"kind"`
	Name    string `json:"name,omitempty"`
	Message string `json:"message,omitempty"`
}

// EventQuery chooses the events that match all of its fields that are set.
type EventQuery struct {
	User, Action, Kind string
	// Name needs Kind. It also matches a job's tasks, the queues beneath a queue, and a workflow's instances.
	Name string
	// To is not included.
	From, To time.Time
	// After, unless nil, asks for the earliest events with a higher ID. Otherwise the answer has the latest.
	After *uint64
	// Limit is [MaxEventPage] if zero, and at most that.
	Limit int
}

// Events lists events, oldest first.
func (c *Client) Events(ctx context.Context, q EventQuery) ([]Event, error) {
	query := url.Values{}
	setText(query, "user", q.User)
	setText(query, "action", q.Action)
	setText(query, "kind", q.Kind)
	setText(query, "name", q.Name)
	setTime(query, "from", q.From)
	setTime(query, "to", q.To)
	setNumber(query, "limit", q.Limit)
	if q.After != nil {
		query.Set("after", strconv.FormatUint(*q.After, 10))
	}
	return call[[]Event](ctx, c, get("/events", query))
}
