package server

import (
	"cmp"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// file is objects that are applied together. They are taken by kind, each after
// those that it may name, so that their order matters only among jobs.
type file struct {
	call   *call
	dryRun bool
	// results has an entry for each object, in the order of the request.
	results []api.Applied

	nodes        []entry[*api.Node]
	queues       []entry[*api.Queue]
	policy       *entry[*api.Policy]
	reservations []entry[*api.Reservation]
	balancers    []entry[*api.Balancer]
	services     []owned[*api.Service]
	workflows    []owned[*api.Workflow]
	jobs         []owned[*api.Job]
	documents    []ownedDocument
	// owners has those whose groups may matter.
	owners []state.User
}

// entry is an object with its place in the request.
type entry[O api.Object] struct {
	at     int
	object O
}

// owned is an entry with the user that it names, or else the caller.
type owned[O api.Object] struct {
	entry[O]
	owner state.User
}

func applyObjects(c *call) error {
	f := &file{call: c, dryRun: c.query.flag("dryRun")}
	objects, err := readBody[[]api.AnyObject](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if len(objects) > limit.Objects {
		return api.TooLarge.Errorf("%d objects are too many to apply together; the limit is %d", len(objects), limit.Objects)
	}
	f.results = make([]api.Applied, len(objects))
	seen := map[string]bool{}
	for i, o := range objects {
		name, err := f.add(i, o.Object)
		if err == nil && name != "" && seen[name] {
			err = api.Invalid.Errorf("%s is given twice: remove one", name)
		}
		if seen[name] = true; err != nil {
			return f.failed(i, err)
		}
	}
	if err := c.learnGroups(objects, f.owners...); err != nil {
		return err
	}
	return change(c, f.apply)
}

// add does the checks that need no state, outside the leader's loop. It returns the object's name, if no other may have that.
func (f *file) add(at int, o api.Object) (name string, err error) {
	switch o := o.(type) {
	case nil:
		return "", api.Invalid.Errorf("an object is null")
	case *api.Job:
		owner, err := f.call.prepare(o)
		f.jobs, f.owners = append(f.jobs, owned[*api.Job]{entry[*api.Job]{at, o}, owner}), append(f.owners, owner)
		return "", err
	case *api.Service:
		return "service " + o.Name, f.addService(at, o)
	case *api.Workflow:
		return "workflow " + o.Name, f.addWorkflow(at, o)
	case *api.Document:
		return f.addDocument(at, o)
	case *api.Balancer:
		f.balancers, name = append(f.balancers, entry[*api.Balancer]{at, o}), "balancer "+o.Name
	case *api.Node:
		f.nodes, name = append(f.nodes, entry[*api.Node]{at, o}), "node "+o.Name
	case *api.Queue:
		f.queues, name = append(f.queues, entry[*api.Queue]{at, o}), "queue "+o.Name
	case *api.Policy:
		f.policy, name = &entry[*api.Policy]{at, o}, "the policy"
	case *api.Reservation:
		f.reservations, name = append(f.reservations, entry[*api.Reservation]{at, o}), "reservation "+o.Name
	}
	if err := o.Validate(); err != nil {
		return "", api.Invalid.Errorf("%v", err)
	}
	return name, f.call.caller.needAdmin("change nodes, queues, reservations, balancers and the policy")
}

func (f *file) failed(at int, err error) error {
	if len(f.results) == 1 {
		return err
	}
	return &api.Error{Code: cmp.Or(api.CodeOf(err), api.Internal), Message: err.Error() + "; nothing was applied", Object: at + 1}
}

func (f *file) apply(tx *leader.Tx) ([]api.Applied, error) {
	for _, step := range []func(*leader.Tx) error{
		f.applyDocuments, f.applyNodes, f.applyTree, f.applyReservations, f.applyBalancers, f.applyServices, f.applyWorkflows, f.applyJobs,
	} {
		if err := step(tx); err != nil {
			return nil, err
		}
	}
	if f.dryRun {
		tx.Discard()
	}
	return f.results, nil
}

// record notes what became of an object. before is nil for a new one.
func (f *file) record(tx *leader.Tx, at int, kind, name string, before, after api.Object) {
	f.results[at] = api.Applied{Kind: kind, Name: name}
	if !f.dryRun { // the answer is stored for a while
		f.call.noteChange(tx, kind, name, before, after)
		return
	}
	if f.results[at].After = (&api.AnyObject{Object: after}); before != nil {
		f.results[at].Before = &api.AnyObject{Object: before}
	}
}

// recordVerb notes what else is done to an object that has been recorded.
func (f *file) recordVerb(tx *leader.Tx, at int, verb, message string) {
	r := &f.results[at]
	if f.dryRun {
		r.Notes = append(r.Notes, "applying would "+verb+" it")
	} else {
		f.call.note(tx, verb, r.Kind, r.Name, message)
	}
}

func (f *file) applyNodes(tx *leader.Tx) error {
	for _, e := range f.nodes {
		n, err := tx.State.NodeNamed(e.object.Name)
		if err != nil {
			return f.failed(e.at, err)
		}
		before := nodeManifest(n)
		if err := tx.Apply(&state.LabelNode{ID: n.ID, Labels: e.object.Labels}); err != nil {
			return f.failed(e.at, err)
		}
		f.record(tx, e.at, "node", n.Name, before, nodeManifest(tx.State.Node(n.ID)))
	}
	return nil
}

func (f *file) applyJobs(tx *leader.Tx) error {
	earlier := map[string]api.JobID{}
	for _, e := range f.jobs {
		if err := f.call.submit(tx, e.object, e.owner, nil, earlier); err != nil {
			return f.failed(e.at, err)
		}
		_, id := tx.State.UserJobs(e.owner.UID)
		if _, twice := earlier[e.object.Name]; twice {
			earlier[e.object.Name] = 0
		} else {
			earlier[e.object.Name] = id
		}
		if !f.dryRun {
			f.results[e.at] = api.Applied{Kind: "job", Name: id.String()}
			continue
		}
		after := tx.State.Manifest(tx.State.Job(id), true)
		after.ID = 0
		f.record(tx, e.at, "job", "", nil, after)
	}
	return nil
}

func getPolicy(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	return reply(c, c.leader.Store.View().Policy.Manifest())
}
