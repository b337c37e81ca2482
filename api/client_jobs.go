package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/muster/muster/internal/envelope"
)

// Submit adds a job. When it returns, a majority of the voters have stored the job.
func (c *Client) Submit(ctx context.Context, job *Job) (JobID, error) {
	return c.submit(ctx, job, nil)
}

// SubmitAttached adds a job of one task whose input and output the caller will
// handle, with [Client.SendInput] and [Client.ReadOutput].
func (c *Client) SubmitAttached(ctx context.Context, job *Job, attach Attach) (JobID, error) {
	query := url.Values{"attach": {"true"}}
	if t := attach.Terminal; t != nil {
		query.Set("rows", strconv.Itoa(int(t.Rows)))
		query.Set("cols", strconv.Itoa(int(t.Cols)))
	}
	if attach.EOF {
		query.Set("eof", "true")
	}
	return c.submit(ctx, job, query)
}

func (c *Client) submit(ctx context.Context, job *Job, query url.Values) (JobID, error) {
	// Encoding would repair text that is not UTF-8 before the agent could refuse it.
	if err := job.Validate(); err != nil {
		return 0, Invalid.Errorf("%v", err)
	}
	answer, err := change[envelope.Submitted](ctx, c, http.MethodPost, "/jobs", query, job)
	return JobID(answer.ID), err
}

// JobQuery chooses the jobs to list.
type JobQuery struct {
	Selection
	// All adds the jobs that have ended.
	All bool
	// Since adds only those that have ended at that time or later.
	Since time.Time
	// Services adds the jobs whose tasks are the replicas of services.
	Services bool
	// Tasks fills in [JobStatus.Tasks].
	Tasks bool
	// Brief leaves out environments and scripts, which may be large.
	Brief bool
	// Quick leaves out why jobs wait for room, for which the scheduler has to be interrupted.
	Quick bool
	// After, unless nil, keeps only jobs with a higher ID, and makes Limit keep the oldest. So a long list can be read in pages.
	After *JobID
	// Limit keeps only the newest so many; 0 keeps all.
	Limit int
}

// Jobs lists jobs by rising id. A single id that does not exist is an error. The job of a service is listed only if named so, or with Services.
func (c *Client) Jobs(ctx context.Context, q JobQuery) ([]Job, error) {
	query := url.Values{}
	for _, t := range q.Jobs {
		query.Add("job", t.String())
	}
	setText(query, "user", q.User)
	setText(query, "queue", q.Queue)
	setText(query, "name", q.Name)
	setText(query, "selector", q.Selector.String())
	setFlag(query, "all", q.All)
	setTime(query, "since", q.Since)
	setFlag(query, "services", q.Services)
	setFlag(query, "tasks", q.Tasks)
	setFlag(query, "brief", q.Brief)
	setFlag(query, "quick", q.Quick)
	setNumber(query, "limit", q.Limit)
	if q.After != nil {
		query.Set("after", q.After.String())
	}
	return call[[]Job](ctx, c, get("/jobs", query))
}

// Job returns one job.
func (c *Client) Job(ctx context.Context, id JobID) (*Job, error) {
	return call[*Job](ctx, c, get("/jobs/"+id.String(), nil))
}

// ReplaceJob changes a job that has not ended to match job, whose ID names it.
func (c *Client) ReplaceJob(ctx context.Context, job *Job) error {
	_, err := change[struct{}](ctx, c, http.MethodPut, "/jobs/"+job.ID.String(), nil, job)
	return err
}

// Wait returns a job's status once it has ended. If timeout is not 0, it
// returns the status as it is after that long at the latest, less why the job waits for room.
func (c *Client) Wait(ctx context.Context, id JobID, timeout Duration) (*JobStatus, error) {
	r := get("/jobs/"+id.String()+"/wait", url.Values{})
	if r.patience = followPatience; timeout > 0 {
		r.query.Set("timeout", timeout.String())
	}
	return call[*JobStatus](ctx, c, r)
}

// Why explains a job's state.
func (c *Client) Why(ctx context.Context, id JobID) (Why, error) {
	return call[Why](ctx, c, get("/jobs/"+id.String()+"/why", nil))
}

// WhyTask explains the state of one of a job's tasks, with what chose its node if it runs.
func (c *Client) WhyTask(ctx context.Context, id JobID, index int) (Why, error) {
	return call[Why](ctx, c, get(Process{Job: id, Index: index}.path("why"), nil))
}

// TaskQuery chooses the tasks of a job to list.
type TaskQuery struct {
	// State keeps only tasks in that state.
	State State
	// Started keeps only tasks that have had an attempt.
	Started bool
	// From is the lowest index to list.
	From int
	// Attempts adds each task's earlier attempts, before its latest.
	Attempts bool
	// Quick is as in [JobQuery].
	Quick bool
	// Limit bounds the tasks in the answer, at most to [MaxTaskPage], which is the default.
	Limit int
}

// MaxTaskPage bounds the tasks of one answer. Ask again from the next index for more.
const MaxTaskPage = 10_000

// Tasks lists a job's tasks by rising index.
func (c *Client) Tasks(ctx context.Context, id JobID, q TaskQuery) ([]Task, error) {
	return call[[]Task](ctx, c, get("/jobs/"+id.String()+"/tasks", q.values()))
}

func (q TaskQuery) values() url.Values {
	query := url.Values{}
	setText(query, "state", string(q.State))
	setFlag(query, "started", q.Started)
	setNumber(query, "from", q.From)
	setFlag(query, "attempts", q.Attempts)
	setFlag(query, "quick", q.Quick)
	setNumber(query, "limit", q.Limit)
	return query
}

// ActOnJobs does something to a selection of jobs, and reports on each.
func (c *Client) ActOnJobs(ctx context.Context, verb JobVerb, action Action) ([]Outcome, error) {
	return change[[]Outcome](ctx, c, http.MethodPost, "/actions/"+string(verb), nil, action)
}

func setText(query url.Values, key, value string) {
	if value != "" {
		query.Set(key, value)
	}
}

func setTime(query url.Values, key string, t time.Time) {
	if !t.IsZero() {
		query.Set(key, t.UTC().Format(time.RFC3339Nano))
	}
}

func setFlag(query url.Values, key string, on bool) {
	if on {
		query.Set(key, "true")
	}
}

func setNumber[N int | int64](query url.Values, key string, n N) {
	if n != 0 {
		query.Set(key, strconv.FormatInt(int64(n), 10))
	}
}
