package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func nodeManifest(n *state.Node) *api.Node {
	return &api.Node{Kind: api.KindNode, Name: n.Name, Labels: n.Labels}
}

// nodes lists every member by name, one that has joined and never connected included.
func (c *call) nodes() []*api.Node {
	view, members := c.leader.Store.View(), c.leader.Pool.Members()
	nodes := make([]*api.Node, len(members))
	for i, m := range members {
		status := &api.NodeStatus{State: api.NodeUnreachable, Message: "it has joined, but not connected yet", Role: api.RoleMember, ID: m.ID, Address: m.Addr}
		switch {
		case m.ID == c.leader.Self:
			status.Role = api.RoleLeader
		case m.Voter:
			status.Role = api.RoleVoter
		case m.Worker:
			status.Role = api.RoleWorker
		}
		nodes[i] = &api.Node{Kind: api.KindNode, Name: m.Name, Labels: api.Labels{api.NameLabel: m.Name}, Status: status}
		if n := view.Node(state.NodeID(m.ID)); n != nil {
			nodes[i].Labels = n.Labels
			describeNode(status, n, c.leader.Connected(n.ID))
			status.StuckTasks, status.UnknownTasks = taskNames(stuckOn(view, n.ID)), taskNames(c.leader.Unknown(n.ID))
		}
	}
	return nodes
}

func describeNode(status *api.NodeStatus, n *state.Node, connected bool) {
	status.State, status.Message, status.Version, status.Unenforced = n.State(), "", n.Release, n.Unenforced
	status.HTTP = n.HTTP
	describeRoom(status, n)
	if status.SubmitOnly = n.SubmitOnly; n.OnlyUser != nil {
		status.OnlyUser = n.OnlyUser.Name
	}
	switch {
	case n.Unreachable != 0:
		status.Message = "since " + n.Unreachable.String()
	case !connected:
		status.Message = "not connected, so it gets no work"
	case n.Drain != nil:
		status.Message = n.Drain.Reason
	}
}

func stuckOn(view *state.State, id state.NodeID) (keys []wire.Key) {
	for _, ref := range view.TasksOn(id) {
		j := view.Job(ref.Job)
		if t, _ := j.Task(ref.Position); t.Stuck != "" {
			keys = append(keys, leader.Key(j, t))
		}
	}
	return keys
}

// taskNames names the first few of some attempts as users name tasks.
func taskNames(keys []wire.Key) (names []string) {
	const most = 100
	slices.SortFunc(keys, func(a, b wire.Key) int { return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Index, b.Index)) })
	for _, key := range keys[:min(len(keys), most)] {
		names = append(names, fmt.Sprintf("%d.%d", key.Job, key.Index))
	}
	return names
}

func listNodes(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	return reply(c, c.nodes())
}

func (c *call) namedNode() (*api.Node, error) {
	name, nodes := c.r.PathValue("name"), c.nodes()
	i := slices.IndexFunc(nodes, func(n *api.Node) bool { return n.Name == name })
	if i < 0 {
		return nil, api.NotFound.Errorf("there is no node %q: `muster get nodes` lists them", name)
	}
	return nodes[i], nil
}

func getNode(c *call) error {
	n, err := c.namedNode()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	return reply(c, n)
}

// changeNode commits one command, made from the request's body, for the node in the path.
func changeNode[Body any](c *call, action string, command func(Body, *state.Node, state.Time) (state.Command, error)) error {
	body, err := readBody[Body](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	return change(c, func(tx *leader.Tx) (done, error) {
		n, err := tx.State.NodeNamed(c.r.PathValue("name"))
		if err != nil {
			return done{}, err
		}
		cmd, err := command(body, n, tx.Now)
		if err != nil {
			return done{}, api.Invalid.Errorf("%v", err)
		}
		before := nodeManifest(n)
		if err := tx.Apply(cmd); err != nil {
			return done{}, err
		}
		c.note(tx, action, "node", n.Name, cmp.Or(compareFields(before, nodeManifest(tx.State.Node(n.ID))), listFields(body)))
		return done{}, nil
	})
}

func drainNode(c *call) error {
	return changeNode(c, "drain", func(req api.Drain, n *state.Node, now state.Time) (state.Command, error) {
		drain := &state.Drain{Reason: req.Reason}
		if req.Deadline != nil {
			drain.Deadline = now.Add(time.Duration(*req.Deadline))
		}
		return &state.DrainNode{ID: n.ID, Drain: drain}, req.Validate()
	})
}

func undrainNode(c *call) error {
	return changeNode(c, "undrain", func(_ struct{}, n *state.Node, _ state.Time) (state.Command, error) {
		return &state.DrainNode{ID: n.ID}, nil
	})
}

func labelNode(c *call) error {
	return changeNode(c, "label", func(req api.Relabel, n *state.Node, _ state.Time) (state.Command, error) {
		labels := maps.Clone(n.Labels)
		for _, key := range req.Remove {
			if _, has := labels[key]; !has || key == api.NameLabel {
				return nil, fmt.Errorf("node %s has no label %q that can be removed", n.Name, key)
			}
			delete(labels, key)
		}
		maps.Copy(labels, req.Set)
		return &state.LabelNode{ID: n.ID, Labels: labels}, (&api.Node{Name: n.Name, Labels: labels}).Validate()
	})
}

func removeNode(c *call) error {
	force := c.query.flag("force")
	if answer, known := c.leader.Store.View().Answer(c.requestKey()); known {
		return c.replyJSON(answer, nil)
	}
	n, err := c.namedNode()
	switch err = cmp.Or(err, c.query.finish()); {
	case err != nil:
		return err
	case n.Status.ID == c.node:
		return api.Conflict.Errorf("node %s cannot remove itself, since it would be locked out before it heard the answer: run this on another full member", n.Name)
	case n.Status.Tasks > 0 && !force:
		return api.Conflict.Errorf("node %s still has tasks (%d): drain it first, or give them up as lost with --force", n.Name, n.Status.Tasks)
	}
	// Locked out first. Should this leader fall in between, the next finishes the removal.
	if err := poolError(c.leader.Pool.Remove(n.Status.ID)); err != nil {
		return err
	}
	return change(c, func(tx *leader.Tx) (done, error) {
		c.note(tx, "remove", "node", n.Name, fmt.Sprintf("tasks given up: %d", n.Status.Tasks))
		if id := state.NodeID(n.Status.ID); tx.State.Node(id) != nil {
			return done{}, tx.Apply(&state.RemoveNode{ID: id})
		}
		return done{}, nil
	})
}

func poolError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, consensus.ErrNotLeader):
		return leader.ErrOver
	}
	return api.Conflict.Errorf("%v", err)
}

// makeToken stores no answer, which would hold the secret. A repeated request merely makes a second token.
func makeToken(c *call) error {
	req, err := readBody[api.TokenRequest](c)
	switch err = cmp.Or(err, c.query.finish()); {
	case err != nil:
		return err
	case len(req.Users) > 0 && !req.Worker:
		return api.Invalid.Errorf("users go with a worker's token; a full member speaks for everybody")
	case slices.Contains(req.Users, "root") || slices.Contains(req.Users, ""):
		return api.Invalid.Errorf("a worker speaks for no admin, so its users must be names other than root")
	}
	ttl := cmp.Or(req.TTL, api.Duration(time.Hour))
	token, err := c.leader.Pool.NewToken(consensus.TokenOptions{Worker: req.Worker, Users: req.Users, TTL: time.Duration(ttl)})
	if err != nil {
		return poolError(err)
	}
	// Nobody gets it unless this works.
	if req.TTL = ttl; c.noteFirst("create", "token", "", listFields(req)) != nil {
		return leader.ErrOver
	}
	return reply(c, api.Token{Token: token, TTL: ttl})
}
