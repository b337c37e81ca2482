package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/muster/muster/internal/envelope"
)

// WorkflowQuery chooses the workflows to list.
type WorkflowQuery struct {
	// Owned keeps those that the caller may change: all, for an admin.
	Owned bool
	// Brief leaves out environments and scripts, which may be large.
	Brief bool
}

// Workflows lists the pool's workflows by name. Callers who neither own one nor are admins are not shown its steps' Env and Script.
func (c *Client) Workflows(ctx context.Context, q WorkflowQuery) ([]Workflow, error) {
	query := url.Values{}
	setFlag(query, "owned", q.Owned)
	setFlag(query, "brief", q.Brief)
	return call[[]Workflow](ctx, c, get("/workflows", query))
}

// Workflow returns one workflow.
func (c *Client) Workflow(ctx context.Context, name string) (*Workflow, error) {
	if err := ValidateWorkflowName(name); err != nil {
		return nil, Invalid.Errorf("%v", err)
	}
	return call[*Workflow](ctx, c, get("/workflows/"+name, nil))
}

// DeleteWorkflow removes a workflow with its instances, and cancels their steps. No other may depend
// on it, but for those named by with, which go in the same step, as workflows must that depend on each other.
func (c *Client) DeleteWorkflow(ctx context.Context, name string, with ...string) error {
	_, err := changeWorkflow[struct{}](ctx, c, http.MethodDelete, name, "", envelope.WorkflowDeletion{With: with})
	return err
}

// ActOnWorkflow starts, stops, pauses or resumes a workflow. It returns the instances that a stop has cancelled.
func (c *Client) ActOnWorkflow(ctx context.Context, name string, verb WorkflowVerb) (InstanceChanges, error) {
	return changeWorkflow[InstanceChanges](ctx, c, http.MethodPost, name, "/"+string(verb), struct{}{})
}

// TriggerWorkflow makes an instance now, which is the one that it returns as changed.
func (c *Client) TriggerWorkflow(ctx context.Context, name string) (InstanceChanges, error) {
	return changeWorkflow[InstanceChanges](ctx, c, http.MethodPost, name, "/trigger", struct{}{})
}

// BackfillWorkflow has instances run whose planned time has passed.
func (c *Client) BackfillWorkflow(ctx context.Context, name string, r BackfillRequest) (InstanceChanges, error) {
	return changeWorkflow[InstanceChanges](ctx, c, http.MethodPost, name, "/backfill", r)
}

func changeWorkflow[Answer, Body any](ctx context.Context, c *Client, method, name, suffix string, body Body) (none Answer, _ error) {
	if err := ValidateWorkflowName(name); err != nil {
		return none, Invalid.Errorf("%v", err)
	}
	return change[Answer](ctx, c, method, "/workflows/"+name+suffix, nil, body)
}

// MaxInstancePage bounds the instances of one answer.
const MaxInstancePage = 50_000

// InstanceQuery chooses the instances to list.
type InstanceQuery struct {
	// Workflow is "" for all of them.
	Workflow string
	// From and To keep those planned from one, up to but without the other. With either, pruned instances are listed too.
	From, To time.Time
	// State keeps only those in that state.
	State InstanceState
	// Brief leaves WaitsFor empty, which may be long.
	Brief bool
	// Limit keeps only the latest so many, at most [MaxInstancePage], which is the default.
	Limit int
}

// Validate checks the times, the state and the limit.
func (q InstanceQuery) Validate() error {
	if !q.To.IsZero() && !q.From.Before(q.To) {
		return fmt.Errorf("from, %s, must be before to, %s, which is not included", q.From.Format(time.RFC3339), q.To.Format(time.RFC3339))
	} else if q.Limit < 0 || q.Limit > MaxInstancePage {
		return fmt.Errorf("limit is %d; it must be from 1 to %d", q.Limit, MaxInstancePage)
	}
	return cmp.Or(checkYear("from", q.From), checkYear("to", q.To), checkChoice("state", q.State, InstanceStates()...))
}

// Instances lists those that have been made, by planned time and then by workflow.
func (c *Client) Instances(ctx context.Context, q InstanceQuery) ([]Instance, error) {
	query := url.Values{}
	setText(query, "workflow", q.Workflow)
	setTime(query, "from", q.From)
	setTime(query, "to", q.To)
	setText(query, "state", string(q.State))
	setNumber(query, "limit", q.Limit)
	setFlag(query, "brief", q.Brief)
	return call[[]Instance](ctx, c, get("/instances", query))
}

// Instance returns one instance. That of any planned time is there, even before it is made and after it is pruned.
func (c *Client) Instance(ctx context.Context, ref InstanceRef) (*Instance, error) {
	path, err := ref.path()
	if err != nil {
		return nil, err
	}
	return call[*Instance](ctx, c, get(path, nil))
}

// WaitInstance asks for an instance, without its WaitsFor, until it has ended. meanwhile, if set, is told each earlier answer.
func (c *Client) WaitInstance(ctx context.Context, ref InstanceRef, meanwhile func(*Instance)) (*Instance, error) {
	const firstPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
	path, err := ref.path()
	if err != nil {
		return nil, err
	}
	r := get(path, url.Values{"brief": {"true"}})
	r.patience = followPatience
	for pause := firstPause; ; pause = min(pause*3/2, longestPause) {
		i, err := call[*Instance](ctx, c, r)
		if err != nil || i.State.Ended() {
			return i, err
		} else if meanwhile != nil {
			meanwhile(i)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// WhyInstance explains an instance's state, and follows what it waits for to the cause.
func (c *Client) WhyInstance(ctx context.Context, ref InstanceRef) (InstanceWhy, error) {
	path, err := ref.path()
	if err != nil {
		return InstanceWhy{}, err
	}
	return call[InstanceWhy](ctx, c, get(path+"/why", nil))
}

// ActOnInstance does something to an instance.
func (c *Client) ActOnInstance(ctx context.Context, ref InstanceRef, verb InstanceVerb, o InstanceOptions) (InstanceChanges, error) {
	path, err := ref.path()
	if err != nil {
		return InstanceChanges{}, err
	}
	return change[InstanceChanges](ctx, c, http.MethodPost, path+"/"+string(verb), nil, o)
}

func (r InstanceRef) path() (string, error) {
	if err := r.Validate(); err != nil {
		return "", Invalid.Errorf("%v", err)
	}
	return "/instances/" + r.Workflow + "/" + r.Planned.UTC().Format(time.RFC3339Nano), nil
}
