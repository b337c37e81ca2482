package server

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// mapNode is as little as the map needs of a node, since there may be thousands.
type mapNode struct {
	Name string `json:"name"`
	Zone string `json:"zone,omitempty"`
	Rack string `json:"rack,omitempty"`
	// State is empty for a node that is ready.
	State    api.NodeState `json:"state,omitempty"`
	Capacity api.Amounts   `json:"capacity"`
	Booked   api.Amounts   `json:"booked"`
	Tasks    int           `json:"tasks"`
	// Yours is what the user whom the request names has booked, if they have a task there.
	Yours *api.Amounts `json:"yours,omitempty"`
}

func mapPool(c *call) error {
	user := c.query.text("user")
	if err := c.query.finish(); err != nil {
		return err
	}
	view, nodes := c.leader.Store.View(), []mapNode{}
	for n := range view.Nodes() {
		node := mapNode{n.Name, n.Labels["zone"], n.Labels["rack"], n.State(), n.Capacity().Amounts(), n.Booked.Amounts(), n.Tasks, nil}
		var own state.Resources
		for _, ref := range view.TasksOn(n.ID) {
			if j := view.Job(ref.Job); j.Owner.Name == user {
				t, _ := j.Task(ref.Position)
				own = own.Plus(t.Booked)
				node.Yours = new(own.Amounts())
			}
		}
		if node.State == api.NodeReady {
			node.State = ""
		}
		nodes = append(nodes, node)
	}
	slices.SortFunc(nodes, func(a, b mapNode) int { return cmp.Compare(a.Name, b.Name) })
	return reply(c, nodes)
}

type nodeDetail struct {
	*api.Node
	// CPUs lists those of each NUMA node, by its id.
	CPUs  map[int][]int `json:"cpus"`
	Tasks []nodeTask    `json:"tasks"`
}

type nodeTask struct {
	api.Task
	Name string `json:"name"`
	User string `json:"user"`
	// Indexed says that its job has more tasks than one.
	Indexed bool  `json:"indexed"`
	CPUs    []int `json:"cpus"`
}

func (p *pages) showNode(c *call) error {
	const mostTasks, keepUse = 1000, 4 * time.Second
	n, err := c.namedNode()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	view, id := c.leader.Store.View(), state.NodeID(n.Status.ID)
	detail := nodeDetail{n, map[int][]int{}, []nodeTask{}}
	if view.Node(id) == nil {
		return reply(c, detail)
	}
	for _, cpu := range view.Node(id).CPUs {
		detail.CPUs[cpu.NUMA] = append(detail.CPUs[cpu.NUMA], cpu.ID)
	}
	refs := part(view.TasksOn(id), 0, mostTasks)
	if len(refs) == 0 {
		return reply(c, detail)
	}
	live := p.uses.get(n.Status.ID, keepUse, func() liveUse { return c.askUse(view, []state.NodeID{id}) })
	for _, ref := range refs {
		j := view.Job(ref.Job)
		t, _ := j.Task(ref.Position)
		task := latestAttempt(view, j, ref.Position, nil)
		task.Choice, task.Usage = nil, live.of(j, t)
		detail.Tasks = append(detail.Tasks, nodeTask{task, j.Spec.Name, j.Owner.Name, !j.Spec.Array.IsZero(), slices.AppendSeq([]int{}, t.CPUs.All())})
	}
	return reply(c, detail)
}
