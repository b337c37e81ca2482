package server

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// mostRows bounds each list that a page gets.
const mostRows = 100

// window reads which part of a list is wanted.
func (q *query) window() (offset, limit int) {
	return q.number("offset", 31), min(cmp.Or(q.number("limit", 31), mostRows), mostRows)
}

func part[Row any](rows []Row, offset, limit int) []Row {
	rows = rows[min(offset, len(rows)):]
	return rows[:min(limit, len(rows))]
}

// hasPart ignores letter case. part must be in lower case.
func hasPart(name, part string) bool {
	return part == "" || strings.Contains(strings.ToLower(name), part)
}

// jobList has some jobs of each group, or of the one that was asked for, and counts them all.
type jobList struct {
	Counts map[api.State]int `json:"counts"`
	// Running includes the paused, and comes newest first. Waiting comes oldest first, and Finished by the latest end.
	Running  []jobRow `json:"running"`
	Waiting  []jobRow `json:"waiting"`
	Finished []jobRow `json:"finished"`
	// Users and Queues are what the filters offer.
	Users  []string `json:"users"`
	Queues []string `json:"queues"`
}

type jobRow struct {
	ID       api.JobID  `json:"id"`
	Name     string     `json:"name"`
	User     string     `json:"user"`
	Queue    string     `json:"queue"`
	Priority int        `json:"priority"`
	State    api.State  `json:"state"`
	Reason   api.Reason `json:"reason,omitempty"`
	Message  string     `json:"message,omitempty"`
	ExitCode *int       `json:"exitCode,omitempty"`
	Counts   api.Counts `json:"counts"`
	// Resources is of one task, and says nothing of the others if there are Roles.
	Resources api.Amounts `json:"resources"`
	Roles     []roleRow   `json:"roles,omitempty"`
	Nodes     []string    `json:"nodes,omitempty"`
	Submitted time.Time   `json:"submitted"`
	Started   time.Time   `json:"started,omitzero"`
	Ended     time.Time   `json:"ended,omitzero"`
	// LastExit is set for one that has run, and waits again.
	LastExit time.Time `json:"lastExit,omitzero"`
	// PlannedStart is set while it waits, and PlannedEnd until it ends, where the scheduler and the time limit tell.
	PlannedStart time.Time    `json:"plannedStart,omitzero"`
	PlannedEnd   time.Time    `json:"plannedEnd,omitzero"`
	Limit        api.Duration `json:"limit,omitzero"`
}

type roleRow struct {
	Name      string      `json:"name"`
	Tasks     int         `json:"tasks"`
	Resources api.Amounts `json:"resources"`
}

func rolesOf(spec *state.Spec) (roles []roleRow) {
	if spec.Gang == nil {
		return nil
	}
	position := 0
	for _, role := range spec.Gang.Roles {
		roles = append(roles, roleRow{role.Name, role.Tasks, spec.Request(position, 0).Amounts(spec.CountedAt(position)...)})
		position += role.Tasks
	}
	return roles
}

func (p *pages) listJobs(c *call) error {
	q := &c.query
	filter, group := q.jobFilter(time.Now()), q.text("group")
	offset, most := q.window()
	if err := q.finish(); err != nil {
		return err
	} else if !slices.Contains([]string{"", "running", "waiting", "finished", "failed"}, group) {
		return api.Invalid.Errorf("group is %.100q; it must be running, waiting, finished or failed", group)
	}
	index := p.jobIndex(c.leader)
	view, list := index.view, jobList{Counts: map[api.State]int{}, Users: part(index.userNames, 0, limit.Listed)}
	find := func(name string, among []indexed) []*state.Job {
		var only api.State
		shown := most
		if group == "failed" && name == "finished" {
			only = api.Failed
		} else if group != "" && group != name {
			shown = 0
		}
		return index.search(among, filter, list.Counts, only, offset, shown)
	}
	running, waiting, finished := find("running", index.running), find("waiting", index.waiting), find("finished", index.finished)
	causes := newCauses(view)
	whys, err := p.explain(c, causes, false, waiting...)
	if err != nil {
		return err
	}
	rows := func(jobs []*state.Job) []jobRow {
		made := []jobRow{}
		for _, j := range jobs {
			made = append(made, newJobRow(causes, j, whys[j.ID]))
		}
		return made
	}
	list.Running, list.Waiting, list.Finished = rows(running), rows(waiting), rows(finished)
	for queue := range view.Queues() {
		list.Queues = append(list.Queues, queue.Name)
	}
	list.Queues = part(list.Queues, 0, limit.Listed)
	return reply(c, list)
}

func newJobRow(cs causes, j *state.Job, why api.Why) jobRow {
	status := jobStatus(cs, j)
	row := jobRow{
		ID: j.ID, Name: j.Spec.Name, User: j.Owner.Name, Queue: j.Spec.Queue, Priority: j.Spec.Priority, State: status.State,
		Reason: status.Reason, Message: status.Message, ExitCode: status.ExitCode, Counts: status.Counts, Resources: status.Resources, Nodes: status.Nodes,
		Submitted: status.Submitted, Started: status.Started, Ended: status.Ended, Limit: api.Duration(j.Spec.Time), Roles: rolesOf(j.Spec),
	}
	var end state.Time
	switch {
	case row.State == api.Pending:
		row.LastExit = j.LastExit.Time()
		start := state.At(why.ExpectedStart)
		if start == 0 && !j.Held && j.Spec.Begin > cs.now {
			start = j.Spec.Begin
		}
		// The limit is of each task, so it tells the end only where all start together.
		if row.PlannedStart = start.Time(); start != 0 && j.Spec.Time > 0 && (j.Spec.Gang != nil || row.Counts.Pending == 1) {
			end = start.Add(j.Spec.Time)
		}
	case j.Spec.Service == "" && (j.Spec.Gang != nil || !j.HasPending()):
		for t := range j.Tasks(api.Running) {
			end = max(end, j.Deadline(&t))
		}
	}
	row.PlannedEnd = end.Time()
	return row
}

// waiter is a job that the scheduler is asked about. What it says holds only while the job's state does.
type waiter struct {
	job     api.JobID
	state   api.State
	inDepth bool
}

// explain tells cs, and returns, why jobs are as they are. However many pages show one, the scheduler is seldom asked about it.
func (p *pages) explain(c *call, cs causes, inDepth bool, jobs ...*state.Job) (map[api.JobID]api.Why, error) {
	const keep = 5 * time.Second
	whys := map[api.JobID]api.Why{}
	var open []waiter
	for _, j := range jobs {
		why, known := scheduler.Why(cs.view, j, cs.now)
		if w := (waiter{j.ID, j.State(), inDepth}); !known {
			if why, known = p.whys.peek(w); !known {
				open = append(open, w)
			}
		}
		whys[j.ID] = why
	}
	if len(open) > 0 {
		err := c.leader.Inspect(c.ctx, func(_ *state.State, sch *scheduler.Scheduler) {
			explainer := sch.Explainer()
			for _, w := range open {
				if why, err := explainer.Why(w.job, inDepth); err == nil && why.State == w.state {
					whys[w.job] = p.whys.get(w, keep, func() api.Why { return why })
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for id, why := range whys {
		cs.asked[id] = cause{why.Reason, why.Message}
	}
	return whys, nil
}
