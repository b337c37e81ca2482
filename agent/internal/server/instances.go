package server

import (
	"cmp"
	"slices"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/workflow"
)

// instanceKey reads the instance in the path.
func (c *call) instanceKey() (state.InstanceKey, error) {
	ref, planned := api.InstanceRef{Workflow: c.r.PathValue("workflow")}, c.r.PathValue("planned")
	if ref.Planned.UnmarshalText([]byte(planned)) != nil {
		return state.InstanceKey{}, api.Invalid.Errorf("%.100q is not a planned time: write it as in 2027-01-05T09:00:00Z", planned)
	} else if err := ref.Validate(); err != nil {
		return state.InstanceKey{}, api.Invalid.Errorf("%v", err)
	}
	return state.InstanceKey{Workflow: ref.Workflow, Planned: state.At(ref.Planned)}, nil
}

// instance finds the one in the path, once the parameters have been read.
func (c *call) instance(view *workflow.View) (*state.Workflow, state.Time, error) {
	key, err := c.instanceKey()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return nil, 0, err
	}
	w, err := view.Find(key)
	return w, key.Planned, err
}

func describeInstance(view *workflow.View, w *state.Workflow, t state.Time, brief bool) api.Instance {
	i := view.Instance(w, t)
	if !brief {
		i.WaitsFor = view.WaitsFor(w, t)
	}
	return i
}

func getInstance(c *call) error {
	_, view := c.workflows()
	brief := c.query.flag("brief")
	w, t, err := c.instance(view)
	if err != nil {
		return err
	}
	return reply(c, describeInstance(view, w, t, brief))
}

func whyInstance(c *call) error {
	s, view := c.workflows()
	w, t, err := c.instance(view)
	if err != nil {
		return err
	}
	why, id := view.Why(w, t)
	why.Reason = cmp.Or(why.Reason, api.Reason(why.State))
	// An instance outlives the jobs of its steps, and one may be forgotten even as the scheduler is asked.
	if j := s.Job(id); j != nil {
		if step, err := c.explainJob(s, j); err == nil {
			why.Step = &step
		} else if api.CodeOf(err) != api.NotFound {
			return err
		}
	}
	return reply(c, why)
}

func actOnInstance(c *call) error {
	key, errKey := c.instanceKey()
	options, err := readBody[api.InstanceOptions](c)
	if err = cmp.Or(errKey, err); err != nil {
		return err
	}
	return c.changeInstances(c.r.PathValue("verb"), listFields(options), options.DryRun, func(e *workflow.Editor, _ string) (api.InstanceChanges, error) {
		return e.Act(key, api.InstanceVerb(c.r.PathValue("verb")), options)
	})
}

func listInstances(c *call) error {
	q := api.InstanceQuery{
		Workflow: c.query.text("workflow"), State: api.InstanceState(c.query.text("state")), Brief: c.query.flag("brief"), Limit: c.query.number("limit", 31),
	}
	c.query.parse("from", &q.From)
	c.query.parse("to", &q.To)
	if err := c.query.finish(); err != nil {
		return err
	} else if err := q.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	s, view := c.workflows()
	keys, err := chooseInstances(s, view, q)
	if err != nil {
		return err
	}
	instances, parts := make([]api.Instance, len(keys)), 0
	for at, key := range keys {
		i := describeInstance(view, s.Workflow(key.Workflow), key.Planned, q.Brief)
		if instances[at], parts = i, parts+len(i.Steps)+len(i.WaitsFor); parts > limit.InstanceParts {
			return api.TooLarge.Errorf("these %d instances have more than %d steps and upstream instances together: ask for fewer, by a limit or a period", len(keys), limit.InstanceParts)
		} else if c.ctx.Err() != nil {
			return leader.ErrOver
		}
	}
	replyEach(c, instances, func(i api.Instance) api.Instance { return i })
	return nil
}

// maxPrunedLooks bounds a search by state, since a few bytes remember years of a workflow that runs every minute.
const maxPrunedLooks = 1_000_000

// chooseInstances finds the latest that a valid query asks for, and returns them by time and workflow.
func chooseInstances(s *state.State, view *workflow.View, q api.InstanceQuery) ([]state.InstanceKey, error) {
	workflows := s.Workflows()
	if q.Workflow != "" {
		w, err := s.FindWorkflow(q.Workflow)
		if err != nil {
			return nil, err
		}
		workflows = slices.Values([]*state.Workflow{w})
	}
	limit, pruned := cmp.Or(q.Limit, api.MaxInstancePage), !q.From.IsZero() || !q.To.IsZero()
	period := state.Span{First: state.At(q.From), Last: cmp.Or(state.At(q.To), state.Always.Last) - 1}
	var keys []state.InstanceKey
	keepLatest := func() {
		slices.SortFunc(keys, func(a, b state.InstanceKey) int { return cmp.Or(cmp.Compare(a.Planned, b.Planned), a.Compare(b)) })
		if len(keys) >= limit { // nothing earlier can be among them any more
			keys = keys[len(keys)-limit:]
			period.First = keys[0].Planned
		}
	}
	looks := 0
	for w := range workflows {
		for left, enough := period, len(keys)+limit; len(keys) < enough; {
			page := view.Latest(w, left, limit, pruned)
			for _, t := range page {
				key := state.InstanceKey{Workflow: w.Name, Planned: t}
				if q.State == "" || view.Summary(w, t).State == q.State {
					keys = append(keys, key)
				} else if s.Instance(key) == nil {
					looks++
				}
			}
			if looks > maxPrunedLooks {
				return nil, api.TooLarge.Errorf("that period has more than %d pruned instances to search: ask for a shorter one", maxPrunedLooks)
			} else if len(page) < limit {
				break
			}
			left.Last = page[0] - 1
		}
		if len(keys) >= 2*limit {
			keepLatest()
		}
	}
	keepLatest()
	return keys, nil
}
