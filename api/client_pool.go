package api

import (
	"context"
	"net/http"
	"net/url"
)

// Apply applies all of the objects or none. Each must have its Kind set. A dry
// run changes nothing, and reports what would change.
func (c *Client) Apply(ctx context.Context, objects []Object, dryRun bool) ([]Applied, error) {
	query := url.Values{}
	setFlag(query, "dryRun", dryRun)
	return change[[]Applied](ctx, c, http.MethodPost, "/apply", query, objects)
}

// Policy returns the pool's settings, with defaults filled in.
func (c *Client) Policy(ctx context.Context) (*Policy, error) {
	return call[*Policy](ctx, c, get("/policy", nil))
}

// Nodes lists the pool's nodes by name.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	return call[[]Node](ctx, c, get("/nodes", nil))
}

// Node returns one node.
func (c *Client) Node(ctx context.Context, name string) (*Node, error) {
	return call[*Node](ctx, c, get("/nodes/"+name, nil))
}

// DrainNode makes a node take no more work.
func (c *Client) DrainNode(ctx context.Context, name string, drain Drain) error {
	_, err := change[struct{}](ctx, c, http.MethodPost, "/nodes/"+name+"/drain", nil, drain)
	return err
}

// UndrainNode makes a node take work again.
func (c *Client) UndrainNode(ctx context.Context, name string) error {
	_, err := change[struct{}](ctx, c, http.MethodPost, "/nodes/"+name+"/undrain", nil, struct{}{})
	return err
}

// LabelNode changes some of a node's labels.
func (c *Client) LabelNode(ctx context.Context, name string, relabel Relabel) error {
	_, err := change[struct{}](ctx, c, http.MethodPost, "/nodes/"+name+"/labels", nil, relabel)
	return err
}

// RemoveNode locks a node out of the pool. One that has tasks is removed only
// with force, and they end as lost.
func (c *Client) RemoveNode(ctx context.Context, name string, force bool) error {
	query := url.Values{}
	setFlag(query, "force", force)
	_, err := change[struct{}](ctx, c, http.MethodDelete, "/nodes/"+name, query, struct{}{})
	return err
}

// NewToken makes a token with which nodes join the pool.
func (c *Client) NewToken(ctx context.Context, req TokenRequest) (Token, error) {
	return change[Token](ctx, c, http.MethodPost, "/tokens", nil, req)
}

// Join makes the local agent leave its pool of one for the pool of a token.
func (c *Client) Join(ctx context.Context, token string) (Agent, error) {
	return change[Agent](ctx, c, http.MethodPost, "/join", nil, Token{Token: token})
}

// AgentReplica describes the local agent's copy of the state. It needs no leader.
func (c *Client) AgentReplica(ctx context.Context) (AgentReplica, error) {
	return call[AgentReplica](ctx, c, get("/agent/replica", nil))
}

// Agent describes the local agent. It needs no leader.
func (c *Client) Agent(ctx context.Context) (Agent, error) {
	return call[Agent](ctx, c, get("/agent", nil))
}
