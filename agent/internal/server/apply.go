package server

import (
	"cmp"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func applyObjects(c *call) error {
	dryRun := c.query.flag("dryRun")
	objects, err := readBody[[]api.AnyObject](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if len(objects) > api.MaxObjects {
		return api.TooLarge.Errorf("%d objects are too many to apply together; the limit is %d", len(objects), api.MaxObjects)
	}
	failed := func(i int, err error) error {
		if len(objects) == 1 {
			return err
		}
		return &api.Error{Code: cmp.Or(api.CodeOf(err), api.Internal), Message: err.Error() + "; nothing was applied", Object: i + 1}
	}
	owners := make([]state.User, len(objects))
	for i, o := range objects {
		if owners[i], err = c.prepareObject(o.Object); err != nil {
			return failed(i, err)
		}
	}
	return change(c, func(tx *leader.Tx) ([]api.Applied, error) {
		results, earlier := make([]api.Applied, len(objects)), map[string]api.JobID{}
		for i, o := range objects {
			result, err := c.applyObject(tx, o.Object, owners[i], earlier, dryRun)
			if err != nil {
				return nil, failed(i, err)
			}
			// The answer is stored for a while, and jobs have secrets.
			if results[i] = result; !dryRun {
				results[i].Before, results[i].After = nil, nil
			}
		}
		if dryRun {
			tx.Discard()
		}
		return results, nil
	})
}

func (c *call) prepareObject(o api.Object) (state.User, error) {
	if job, ok := o.(*api.Job); ok {
		return c.prepare(job)
	}
	if o == nil {
		return state.User{}, api.Invalid.Errorf("an object is null")
	}
	if err := o.Validate(); err != nil {
		return state.User{}, api.Invalid.Errorf("%v", err)
	}
	return state.User{}, c.caller.needAdmin("change nodes and the policy")
}

func (c *call) applyObject(tx *leader.Tx, o api.Object, owner state.User, earlier map[string]api.JobID, dryRun bool) (api.Applied, error) {
	switch o := o.(type) {
	case *api.Job:
		if err := c.submit(tx, o, owner, nil, earlier); err != nil {
			return api.Applied{}, err
		}
		_, id := tx.State.UserJobs(owner.UID)
		if _, twice := earlier[o.Name]; twice {
			earlier[o.Name] = 0
		} else {
			earlier[o.Name] = id
		}
		if !dryRun {
			return api.Applied{Kind: "job", Name: id.String()}, nil
		}
		after := tx.State.Manifest(tx.State.Job(id), true)
		after.ID = 0
		return api.Applied{Kind: "job", After: &api.AnyObject{Object: after}}, nil
	case *api.Node:
		n, err := tx.State.NodeNamed(o.Name)
		if err != nil {
			return api.Applied{}, err
		}
		before := nodeManifest(n)
		err = tx.Apply(&state.LabelNode{ID: n.ID, Labels: o.Labels})
		return applied("node", o.Name, before, nodeManifest(tx.State.Node(n.ID))), err
	case *api.Policy:
		before, policy := tx.State.Policy.Manifest(), state.NewPolicy(o)
		return applied("policy", "default", before, policy.Manifest()), tx.Apply(&policy)
	}
	return api.Applied{}, api.Internal.Errorf("%T cannot be applied", o)
}

func applied(kind, name string, before, after api.Object) api.Applied {
	return api.Applied{Kind: kind, Name: name, Before: &api.AnyObject{Object: before}, After: &api.AnyObject{Object: after}}
}

func getPolicy(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	return reply(c, c.leader.Store.View().Policy.Manifest())
}
