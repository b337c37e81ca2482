package server

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/envelope"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/workflow"
)

// workflows returns the committed state, and a reader of its workflows.
func (c *call) workflows() (*state.State, *workflow.View) {
	s := c.leader.Store.View()
	return s, workflow.NewView(s, state.At(time.Now()))
}

func (c *call) editor(tx *leader.Tx) *workflow.Editor {
	return workflow.NewEditor(tx.State, tx.Now, tx.Apply, c.caller.Name, c.caller.needWorkflow)
}

func listWorkflows(c *call) error {
	owned, brief := c.query.flag("owned"), c.query.flag("brief")
	if err := c.query.finish(); err != nil {
		return err
	}
	s, view := c.workflows()
	chosen := slices.DeleteFunc(slices.Collect(s.Workflows()), func(w *state.Workflow) bool { return owned && !c.caller.actsFor(w.Wanted().Owner) })
	replyEach(c, chosen, func(w *state.Workflow) *api.Workflow { return c.describeWorkflow(view, w, brief) })
	return nil
}

func getWorkflow(c *call) error {
	s, view := c.workflows()
	w, err := s.FindWorkflow(c.r.PathValue("workflow"))
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	return reply(c, c.describeWorkflow(view, w, false))
}

func (c *call) describeWorkflow(view *workflow.View, w *state.Workflow, brief bool) *api.Workflow {
	m := view.Manifest(w, !brief && c.caller.actsFor(w.Wanted().Owner))
	m.Status = view.Status(w)
	m.Status.Restored = w.PausedByRestore
	return m
}

func deleteWorkflow(c *call) error {
	deletion, err := readBody[envelope.WorkflowDeletion](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if len(deletion.With) > limit.Listed {
		return api.TooLarge.Errorf("%d workflows are too many to delete with another; the limit is %d", len(deletion.With), limit.Listed)
	}
	return change(c, func(tx *leader.Tx) (done, error) {
		names := slices.Compact(slices.Sorted(slices.Values(append(deletion.With, c.r.PathValue("workflow")))))
		for _, name := range names {
			c.note(tx, "delete", "workflow", name, "")
		}
		return done{}, c.editor(tx).Delete(append(deletion.With, c.r.PathValue("workflow"))...)
	})
}

// changeInstances commits what edit does to the workflow in the path, unless that is a trial. options describes the request.
func (c *call) changeInstances(action, options string, dryRun bool, edit func(e *workflow.Editor, name string) (api.InstanceChanges, error)) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	return change(c, func(tx *leader.Tx) (api.InstanceChanges, error) {
		if dryRun {
			tx.Discard()
		}
		kind, name := "workflow", c.r.PathValue("workflow")
		changes, err := edit(c.editor(tx), name)
		if key, notNamed := c.instanceKey(); notNamed == nil {
			kind, name = "instance", leader.InstanceName(key)
		}
		if n := len(changes.Changed); n == 1 && kind == "workflow" {
			options += ", instance: " + changes.Changed[0].String()
		} else if n > 1 {
			options += fmt.Sprintf(", instances: %d", n)
		}
		c.note(tx, action, kind, name, strings.TrimPrefix(options, ", "))
		return changes, err
	})
}

func steerWorkflow(c *call) error {
	if _, err := readBody[struct{}](c); err != nil {
		return err
	}
	return c.changeInstances(c.r.PathValue("verb"), "", false, func(e *workflow.Editor, name string) (api.InstanceChanges, error) {
		return e.Steer(name, api.WorkflowVerb(c.r.PathValue("verb")))
	})
}

func triggerWorkflow(c *call) error {
	if _, err := readBody[struct{}](c); err != nil {
		return err
	}
	return c.changeInstances("trigger", "", false, (*workflow.Editor).Trigger)
}

func backfillWorkflow(c *call) error {
	request, err := readBody[api.BackfillRequest](c)
	if err != nil {
		return err
	} else if err := request.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	return c.changeInstances("backfill", listFields(request), request.DryRun, func(e *workflow.Editor, name string) (api.InstanceChanges, error) { return e.Backfill(name, request) })
}
