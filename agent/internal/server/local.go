package server

import (
	"cmp"
	"context"

	"github.com/muster/muster/api"
)

// Agent is what the server needs of the agent around it.
type Agent struct {
	Describe func() api.Agent
	Replica  func() (api.Replica, error)
	// Join moves the node to the pool of a token.
	Join func(ctx context.Context, token string) error
}

func (s *Server) describeAgent(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	return reply(c, s.agent.Describe())
}

func (s *Server) describeReplica(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	replica, err := s.agent.Replica()
	if err != nil {
		return err
	}
	return reply(c, replica)
}

func (s *Server) join(c *call) error {
	token, err := readBody[api.Token](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if err := s.agent.Join(c.ctx, token.Token); err != nil {
		return api.Conflict.Errorf("%v", err)
	}
	// Answer only once the new pool knows the node, so that the caller's next command sees it.
	if err := s.AwaitRegistered(c.ctx); err != nil {
		return err
	}
	return s.describeAgent(c)
}
