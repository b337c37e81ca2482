package server

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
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

type jobFilter struct {
	user, queue, name string
	// A job passes if it was waiting or running at some time between these. Either may be 0.
	from, to state.Time
}

func (q *query) jobFilter(now time.Time) jobFilter {
	var from, to time.Time
	var last api.Duration
	q.parse("from", &from)
	q.parse("to", &to)
	if q.parse("last", &last); last > 0 {
		from = now.Add(-time.Duration(last))
	}
	q.fail("from or to", api.UsageQuery{From: from, To: to}.Validate())
	return jobFilter{q.text("user"), q.text("queue"), strings.ToLower(q.text("name")), state.At(from), state.At(to)}
}

func (f jobFilter) passes(j *state.Job) bool {
	return j.Spec.Service == "" && (j.Ended == 0 || j.Ended >= f.from) && (f.to == 0 || j.Submitted < f.to) &&
		matches(api.Selection{User: f.user, Queue: f.queue}, j) && (hasPart(j.Spec.Name, f.name) || f.name == j.ID.String())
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
	Counts   api.Counts `json:"counts"`
	// Resources is of one task.
	Resources api.Amounts `json:"resources"`
	Nodes     []string    `json:"nodes,omitempty"`
	Submitted time.Time   `json:"submitted"`
	Started   time.Time   `json:"started,omitzero"`
	Ended     time.Time   `json:"ended,omitzero"`
	// PlannedStart is set while it waits, and PlannedEnd until it ends, where the scheduler and the time limit tell.
	PlannedStart time.Time    `json:"plannedStart,omitzero"`
	PlannedEnd   time.Time    `json:"plannedEnd,omitzero"`
	Limit        api.Duration `json:"limit,omitzero"`
}

func (p *pages) listJobs(c *call) error {
	q := &c.query
	filter, group := q.jobFilter(time.Now()), q.text("group")
	offset, limit := q.window()
	if err := q.finish(); err != nil {
		return err
	} else if !slices.Contains([]string{"", "running", "waiting", "finished", "failed"}, group) {
		return api.Invalid.Errorf("group is %.100q; it must be running, waiting, finished or failed", group)
	}
	view, list := c.leader.Store.View(), jobList{Counts: map[api.State]int{}}
	groups, users := map[string][]*state.Job{}, map[string]bool{}
	add := func(j *state.Job, to string) {
		if len(users) < api.MaxListed {
			users[j.Owner.Name] = true
		}
		if !filter.passes(j) {
			return
		}
		if list.Counts[j.State()]++; group == "" || group == to || group == string(j.State()) {
			groups[to] = append(groups[to], j)
		}
	}
	for j := range view.Unfinished() {
		if j.State() == api.Pending {
			add(j, "waiting")
		} else {
			add(j, "running")
		}
	}
	for j := range view.Finished() {
		add(j, "finished")
	}
	slices.Reverse(groups["running"])
	slices.Reverse(groups["finished"])
	for name, jobs := range groups {
		groups[name] = part(jobs, offset, limit)
	}
	causes := newCauses(view)
	whys, err := p.explain(c, causes, false, groups["waiting"]...)
	if err != nil {
		return err
	}
	for name, rows := range map[string]*[]jobRow{"running": &list.Running, "waiting": &list.Waiting, "finished": &list.Finished} {
		*rows = []jobRow{}
		for _, j := range groups[name] {
			*rows = append(*rows, newJobRow(causes, j, whys[j.ID]))
		}
	}
	for queue := range view.Queues() {
		list.Queues = append(list.Queues, queue.Name)
	}
	list.Users, list.Queues = slices.Sorted(maps.Keys(users)), part(list.Queues, 0, api.MaxListed)
	return reply(c, list)
}

func newJobRow(cs causes, j *state.Job, why api.Why) jobRow {
	status := jobStatus(cs, j)
	row := jobRow{
		ID: j.ID, Name: j.Spec.Name, User: j.Owner.Name, Queue: j.Spec.Queue, Priority: j.Spec.Priority, State: status.State,
		Reason: status.Reason, Message: status.Message, Counts: status.Counts, Resources: status.Resources, Nodes: status.Nodes,
		Submitted: status.Submitted, Started: status.Started, Ended: status.Ended, Limit: api.Duration(j.Spec.Time),
	}
	var end state.Time
	switch {
	case row.State == api.Pending:
		start := state.At(why.ExpectedStart)
		if start == 0 && j.Spec.Begin > cs.now {
			start = j.Spec.Begin
		}
		// The limit is of each task, so it tells the end only where all start together.
		if row.PlannedStart = start.Time(); start != 0 && j.Spec.Time > 0 && (j.Spec.Gang != nil || row.Counts.Pending == 1) {
			end = start.Add(j.Spec.Time)
		}
	case j.Spec.Service == "" && (j.Spec.Gang != nil || !j.HasPending()):
		for t := range j.Tasks(api.Running) {
			end = max(end, j.Deadline(t))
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
