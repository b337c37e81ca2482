package server

import (
	"cmp"
	"iter"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/workflow"
)

// listing is a part of a list, and the length of the whole.
type listing[Row any] struct {
	Rows  []Row `json:"rows"`
	Total int   `json:"total"`
}

// named reads all the parameters of a list that is searched by name.
func named[Item any](q *query, all iter.Seq[Item], nameOf func(Item) string) (chosen []Item, total int, err error) {
	wanted := strings.ToLower(q.text("name"))
	offset, limit := q.window()
	for item := range all {
		if hasPart(nameOf(item), wanted) {
			chosen = append(chosen, item)
		}
	}
	return part(chosen, offset, limit), len(chosen), q.finish()
}

type serviceRow struct {
	Name     string             `json:"name"`
	User     string             `json:"user"`
	Queue    string             `json:"queue"`
	Replicas *int               `json:"replicas"`
	Status   *api.ServiceStatus `json:"status"`
}

func showServices(c *call) error {
	view := c.leader.Store.View()
	chosen, total, err := named(&c.query, view.Services(), func(v *state.Service) string { return v.Name })
	if err != nil {
		return err
	}
	services, err := c.describeServices(view, chosen...)
	if err != nil {
		return err
	}
	list := listing[serviceRow]{[]serviceRow{}, total}
	for _, v := range services {
		list.Rows = append(list.Rows, serviceRow{v.Name, v.User, v.Queue, v.Replicas, v.Status})
	}
	return reply(c, list)
}

type workflowHead struct {
	Name      string              `json:"name"`
	User      string              `json:"user"`
	Schedule  *api.Schedule       `json:"schedule,omitempty"`
	DependsOn []api.Dependency    `json:"dependsOn,omitempty"`
	Status    *api.WorkflowStatus `json:"status"`
}

func headOf(view *workflow.View, w *state.Workflow) workflowHead {
	m := view.Manifest(w, false)
	return workflowHead{m.Name, m.User, m.Schedule, m.DependsOn, view.Status(w)}
}

type workflowRow struct {
	workflowHead
	// Instances are the latest, oldest first.
	Instances []api.InstanceSummary `json:"instances"`
}

func showWorkflows(c *call) error {
	const latest = 24
	s, view := c.workflows()
	chosen, total, err := named(&c.query, s.Workflows(), func(w *state.Workflow) string { return w.Name })
	if err != nil {
		return err
	}
	list := listing[workflowRow]{[]workflowRow{}, total}
	for _, w := range chosen {
		row := workflowRow{headOf(view, w), []api.InstanceSummary{}}
		for _, t := range view.Latest(w, state.Always, latest, true) {
			row.Instances = append(row.Instances, view.Summary(w, t))
		}
		list.Rows = append(list.Rows, row)
	}
	return reply(c, list)
}

type workflowDetail struct {
	workflowHead
	Dependants []string   `json:"dependants,omitempty"`
	Steps      []stepNode `json:"steps"`
	// Instances come oldest first. Earlier says that there are more before them.
	Instances []api.Instance `json:"instances"`
	Earlier   bool           `json:"earlier"`
}

type stepNode struct {
	Name  string   `json:"name"`
	Needs []string `json:"needs,omitempty"`
}

func showWorkflow(c *call) error {
	const mostInstances, mostCells = 36, 3000
	var before time.Time
	c.query.parse("before", &before)
	c.query.fail("before", api.InstanceQuery{To: before}.Validate())
	s, view := c.workflows()
	w, err := s.FindWorkflow(c.r.PathValue("workflow"))
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	detail := workflowDetail{workflowHead: headOf(view, w), Dependants: part(s.Dependants(w.Name), 0, mostRows), Instances: []api.Instance{}}
	for _, step := range view.Manifest(w, false).Steps {
		detail.Steps = append(detail.Steps, stepNode{step.Name, step.Needs})
	}
	n := min(mostInstances, mostCells/max(len(detail.Steps), 1))
	times := view.Latest(w, state.Span{First: state.Always.First, Last: cmp.Or(state.At(before), state.Always.Last) - 1}, n+1, true)
	if detail.Earlier = len(times) > n; detail.Earlier {
		times = times[1:]
	}
	for _, t := range times {
		detail.Instances = append(detail.Instances, view.Instance(w, t))
	}
	return reply(c, detail)
}
