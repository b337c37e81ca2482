package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/muster/muster/internal/envelope"
)

// Services lists the pool's services by name. Callers who neither own one nor are admins are not shown its Env and Script.
func (c *Client) Services(ctx context.Context) ([]Service, error) {
	return call[[]Service](ctx, c, get("/services", nil))
}

// Service returns one service.
func (c *Client) Service(ctx context.Context, name string) (*Service, error) {
	return getOfService[*Service](ctx, c, name, "", nil)
}

// WhyService explains a service's state.
func (c *Client) WhyService(ctx context.Context, name string) (ServiceWhy, error) {
	return getOfService[ServiceWhy](ctx, c, name, "/why", nil)
}

// Replicas lists the tasks of a service that wait or run, of all revisions, by rising index.
// A task's Job and Index name it to the calls that take those, such as [Client.ReadOutput].
func (c *Client) Replicas(ctx context.Context, name string, q TaskQuery) ([]Task, error) {
	return getOfService[[]Task](ctx, c, name, "/tasks", q.values())
}

// ScaleService sets the number of a service's replicas.
func (c *Client) ScaleService(ctx context.Context, name string, replicas int) error {
	return changeService(ctx, c, http.MethodPost, name, "/scale", envelope.Scale{Replicas: &replicas})
}

// RankReplica sets a replica's deletion cost: of those that run, the lowest is removed first.
func (c *Client) RankReplica(ctx context.Context, name string, index, deletionCost int) error {
	return changeService(ctx, c, http.MethodPost, name, "/tasks/"+strconv.Itoa(index)+"/rank", envelope.Rank{DeletionCost: &deletionCost})
}

// DeleteService removes a service, and tells its replicas to stop.
func (c *Client) DeleteService(ctx context.Context, name string) error {
	return changeService(ctx, c, http.MethodDelete, name, "", struct{}{})
}

func getOfService[Answer any](ctx context.Context, c *Client, name, suffix string, query url.Values) (none Answer, _ error) {
	if err := ValidateServiceName(name); err != nil {
		return none, Invalid.Errorf("%v", err)
	}
	return call[Answer](ctx, c, get("/services/"+name+suffix, query))
}

func changeService[Body any](ctx context.Context, c *Client, method, name, suffix string, body Body) error {
	if err := ValidateServiceName(name); err != nil {
		return Invalid.Errorf("%v", err)
	}
	_, err := change[struct{}](ctx, c, method, "/services/"+name+suffix, nil, body)
	return err
}

// Balancers lists the pool's balancers, the oldest first.
func (c *Client) Balancers(ctx context.Context) ([]Balancer, error) {
	return call[[]Balancer](ctx, c, get("/balancers", nil))
}

// Balancer returns one balancer.
func (c *Client) Balancer(ctx context.Context, name string) (*Balancer, error) {
	if err := checkName(name); err != nil {
		return nil, Invalid.Errorf("%v", err)
	}
	return call[*Balancer](ctx, c, get("/balancers/"+name, nil))
}

// DeleteBalancer removes a balancer. Replicas stay where they are.
func (c *Client) DeleteBalancer(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return Invalid.Errorf("%v", err)
	}
	_, err := change[struct{}](ctx, c, http.MethodDelete, "/balancers/"+name, nil, struct{}{})
	return err
}
