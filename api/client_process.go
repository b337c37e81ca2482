package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

func (p Process) path(last string) string {
	return fmt.Sprintf("/jobs/%d/tasks/%d/%s", p.Job, p.Index, last)
}

func (p Process) query() url.Values {
	query := url.Values{}
	setNumber(query, "attempt", p.Attempt)
	setText(query, "exec", p.Exec)
	return query
}

// ReadMode says how far [Client.ReadOutput] reads.
type ReadMode string

// The ways of reading output.
const (
	// ReadKept reads what has been written so far.
	ReadKept ReadMode = "kept"
	// ReadFollow waits for the attempt to start, and reads until it ends.
	ReadFollow ReadMode = "follow"
	// ReadAttached is ReadFollow for the reader that an [Attach] promised.
	ReadAttached ReadMode = "attached"
)

// ReadOutput hands each line of a process's output stream to each, once and in
// order, and stops at the first error that it returns. The error is [NotFound]
// if the attempt has not started or, when following, never will.
func (c *Client) ReadOutput(ctx context.Context, p Process, mode ReadMode, each func(Output) error) error {
	patience := followPatience
	if mode == ReadKept {
		patience = callPatience
	}
	var offset int64
	named := false
	return c.persist(ctx, patience, func(progress func()) error {
		r := get(p.path("output"), p.query())
		r.query.Set("mode", string(mode))
		setNumber(r.query, "offset", offset)
		resp, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		for lines := json.NewDecoder(resp.Body); ; {
			var out Output
			if err := lines.Decode(&out); err != nil {
				return fmt.Errorf("the output of job %d broke off: %w", p.Job, err)
			}
			progress()
			if out.Process != nil {
				if named {
					continue
				}
				p, named = *out.Process, true // go on with this attempt, even if a later one starts
			}
			if err := each(out); err != nil {
				return final{err}
			}
			if offset = out.Offset; out.Last {
				return nil
			}
		}
	})
}

// SendInput feeds an attached process, and returns once it has taken the data.
// The error is [NotFound] if the process has ended.
func (c *Client) SendInput(ctx context.Context, p Process, in Input) error {
	data, err := json.Marshal(in)
	if err != nil {
		return err
	}
	_, err = call[struct{}](ctx, c, request{method: http.MethodPost, path: p.path("input"), query: p.query(), body: data, patience: followPatience})
	return err
}

// Exec starts another process inside a running task. Read its output with [ReadAttached].
func (c *Client) Exec(ctx context.Context, id JobID, index int, exec Exec) (Process, error) {
	if err := exec.Validate(); err != nil {
		return Process{}, Invalid.Errorf("%v", err)
	}
	return change[Process](ctx, c, http.MethodPost, Process{Job: id, Index: index}.path("exec"), nil, exec)
}
