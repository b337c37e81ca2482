package server

import (
	"cmp"
	"context"
	"io"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

// Agent is what the server needs of the agent around it.
type Agent struct {
	Describe func() api.Agent
	Replica  func() (api.AgentReplica, error)
	// Join moves the node to the pool of a token.
	Join func(ctx context.Context, token string) error
	// Restore and Recover make the node the one voter of a new epoch.
	Restore func(ctx context.Context, backup io.Reader, force bool) (api.Revival, error)
	Recover func(ctx context.Context, force bool) (api.Revival, error)
	// Checkup examines this host. It needs no leader.
	Checkup func(ctx context.Context) wire.Checkup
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

func (s *Server) restore(c *call) error {
	return s.revive(c, "restore", func(force bool) (api.Revival, error) { return s.agent.Restore(c.ctx, c.r.Body, force) })
}

func (s *Server) recover(c *call) error {
	if _, err := readBody[struct{}](c); err != nil {
		return err
	}
	return s.revive(c, "recover", func(force bool) (api.Revival, error) { return s.agent.Recover(c.ctx, force) })
}

func (s *Server) revive(c *call, action string, revive func(force bool) (api.Revival, error)) error {
	force := c.query.flag("force")
	if err := c.query.finish(); err != nil {
		return err
	}
	revival, err := revive(force)
	if err != nil {
		return cmp.Or(api.CodeOf(err), api.Conflict).Errorf("%v", err)
	}
	// It is done whether or not the node leads by now, and an error would have the caller do it again.
	_ = s.AwaitRegistered(c.ctx)
	if up, own, _ := s.awaitUplink(c.ctx); own != nil {
		c.node, c.leader = up.self, own
		_ = c.noteFirst(action, "pool", "", "")
	}
	return reply(c, revival)
}
