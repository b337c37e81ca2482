package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

type jobDetail struct {
	jobRow
	// Manifest has neither environment nor script, whoever asks.
	Manifest *api.Job `json:"manifest"`
	Why      api.Why  `json:"why"`
	// Owned says that the caller may ask for its output and, if Scripted, its script.
	Owned    bool `json:"owned"`
	Scripted bool `json:"scripted"`
}

func (p *pages) showJob(c *call) error {
	view, j, err := c.job()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	causes := newCauses(view)
	whys, err := p.explain(c, causes, true, j)
	if err != nil {
		return err
	}
	return reply(c, jobDetail{newJobRow(causes, j, whys[j.ID]), describeJob(causes, j, false), whys[j.ID], c.caller.owns(j), j.Spec.Program.Script != ""})
}

func showScript(c *call) error {
	_, j, err := c.job()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	return reply(c, j.Spec.Program.Script)
}

func showTasks(c *call) error {
	// Beyond these, the page does without what only the nodes know: it must not call on them all, nor have one read a long history.
	const fewNodes, fewTasks = 16, 1000
	view, j, err := c.job()
	offset, limit := c.query.window()
	wanted, from := api.State(c.query.text("state")), c.query.number("from", 31)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	array, tasks := j.Spec.Array, []api.Task{}
	positions := partOfRuns(runsIn(j, wanted), sort.Search(array.Len(), func(p int) bool { return array.Index(p) >= from }), offset, limit)
	var records map[int][]record
	if len(positions) > 0 && len(j.Nodes) <= fewNodes && j.Counts().Ended() <= fewTasks {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, 2*time.Second)
		defer cancel()
		records, _ = c.gather(view, j, array.Index(positions[0]), array.Index(positions[len(positions)-1]))
	}
	for _, p := range positions {
		task := latestAttempt(view, j, p, records[array.Index(p)])
		task.Choice = nil
		tasks = append(tasks, task)
	}
	return reply(c, tasks)
}

// runsIn finds a job's tasks in one state, or all for "", in order. An open page asks again and again, so it does not look at each of a million.
func runsIn(j *state.Job, wanted api.State) (runs []state.Run) {
	var recorded []api.State
	switch {
	case j.Spec.Service != "": // it has only those indexes that a replica has had
		recorded = []api.State{api.Pending, api.Running, api.Cancelled}
	case wanted == "":
		return []state.Run{{To: j.Spec.Array.Len()}}
	case wanted.Ended():
		return map[api.State]state.Positions{api.Succeeded: j.Succeeded, api.Failed: j.Failed, api.Cancelled: j.Cancelled}[wanted]
	case wanted == api.Pending:
		runs, recorded = slices.Concat(j.Waiting, j.Gated, j.Lanes.Tasks), []api.State{api.Pending}
	default:
		recorded = []api.State{api.Running}
	}
	for _, in := range recorded {
		for t := range j.Tasks(in) {
			if wanted == "" || j.TaskState(t.Position) == wanted {
				runs = append(runs, state.Run{From: t.Position, To: t.Position + 1})
			}
		}
	}
	slices.SortFunc(runs, func(a, b state.Run) int { return cmp.Compare(a.From, b.From) })
	return runs
}

// partOfRuns is part for the positions in runs, from the first on.
func partOfRuns(runs []state.Run, first, offset, limit int) (positions []int) {
	for _, run := range runs {
		from := min(max(run.From, first), run.To)
		skipped := min(offset, run.To-from)
		offset -= skipped
		for p := from + skipped; p < run.To && len(positions) < limit; p++ {
			positions = append(positions, p)
		}
	}
	return positions
}

// tail is the last of what an attempt has written beyond an offset, both streams in one.
type tail struct {
	Data []byte `json:"data"`
	// Cut says that more came before Data.
	Cut    bool  `json:"cut"`
	Offset int64 `json:"offset"`
	Ended  bool  `json:"ended"`
}

func showTail(c *call) error {
	const most, patience = 16 << 10, 5 * time.Second
	p, err := c.process()
	out := tail{Data: []byte{}, Offset: int64(c.query.number("offset", 63))}
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	at, err := c.locate(p, false)
	if err != nil {
		return err
	}
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithTimeout(c.ctx, patience)
	defer cancel()
	err = c.reach(at, wire.Call{Output: &wire.OutputCall{Process: at.process, Offset: out.Offset, Newest: most}}, func(r wire.Reply) bool {
		o := r.Output
		if o == nil {
			return false
		}
		if o.Dropped > 0 {
			out.Data, out.Cut = out.Data[:0], true
		}
		out.Data, out.Offset, out.Ended = append(append(out.Data, o.Stdout...), o.Stderr...), max(out.Offset, o.Offset), o.End != nil
		if extra := len(out.Data) - most; extra > 0 {
			out.Data, out.Cut = out.Data[extra:], true
		}
		return !o.Last
	})
	if errors.Is(err, errUnknown) {
		out.Ended = true
	} else if err != nil && len(out.Data) == 0 { // or else the page goes on from how far this came
		return err
	}
	return reply(c, out)
}
