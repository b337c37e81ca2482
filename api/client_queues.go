package api

import (
	"context"
	"net/http"
	"net/url"
)

// Queues lists the pool's queues by name.
func (c *Client) Queues(ctx context.Context) ([]Queue, error) {
	return call[[]Queue](ctx, c, get("/queues", nil))
}

// Queue returns one queue.
func (c *Client) Queue(ctx context.Context, name string) (*Queue, error) {
	return getOfQueue[*Queue](ctx, c, "/queues/", name)
}

// WhyQueue explains a queue's state and its share.
func (c *Client) WhyQueue(ctx context.Context, name string) (QueueWhy, error) {
	return getOfQueue[QueueWhy](ctx, c, "/why/queues/", name)
}

// OpenQueue undoes [Client.CloseQueue].
func (c *Client) OpenQueue(ctx context.Context, name string) error {
	return c.changeQueue(ctx, http.MethodPost, "/open/queues/", name)
}

// CloseQueue makes a queue, and all beneath it, refuse new jobs. Those that they have run on.
func (c *Client) CloseQueue(ctx context.Context, name string) error {
	return c.changeQueue(ctx, http.MethodPost, "/close/queues/", name)
}

// DeleteQueue removes a queue that has neither jobs nor children, and that the policy does not name.
func (c *Client) DeleteQueue(ctx context.Context, name string) error {
	return c.changeQueue(ctx, http.MethodDelete, "/queues/", name)
}

// The name is checked here, since one such as a/../b would be another queue's path.
func getOfQueue[Answer any](ctx context.Context, c *Client, prefix, name string) (none Answer, _ error) {
	if err := checkQueueName("queue", name); err != nil {
		return none, Invalid.Errorf("%v", err)
	}
	return call[Answer](ctx, c, get(prefix+name, nil))
}

func (c *Client) changeQueue(ctx context.Context, method, prefix, name string) error {
	if err := checkQueueName("queue", name); err != nil {
		return Invalid.Errorf("%v", err)
	}
	_, err := change[struct{}](ctx, c, method, prefix+name, nil, struct{}{})
	return err
}

// Reservations lists those that have not ended, by name.
func (c *Client) Reservations(ctx context.Context) ([]Reservation, error) {
	return call[[]Reservation](ctx, c, get("/reservations", nil))
}

// Reservation returns one reservation.
func (c *Client) Reservation(ctx context.Context, name string) (*Reservation, error) {
	if err := checkName(name); err != nil {
		return nil, Invalid.Errorf("%v", err)
	}
	return call[*Reservation](ctx, c, get("/reservations/"+name, nil))
}

// DeleteReservation ends a reservation. Its tasks run on.
func (c *Client) DeleteReservation(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return Invalid.Errorf("%v", err)
	}
	_, err := change[struct{}](ctx, c, http.MethodDelete, "/reservations/"+name, nil, struct{}{})
	return err
}

// Usage reports what tasks have booked and used, by user and then queue. Running tasks count with what they have booked so far.
func (c *Client) Usage(ctx context.Context, q UsageQuery) ([]UsageRow, error) {
	query := url.Values{}
	setText(query, "by", string(q.By))
	setTime(query, "from", q.From)
	setTime(query, "to", q.To)
	return call[[]UsageRow](ctx, c, get("/usage", query))
}
