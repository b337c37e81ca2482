package server

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/envelope"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// call is one request that is being answered.
type call struct {
	origin
	// ctx ends when the caller leaves or the leadership ends.
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	query query
	// groups names those of the owners of the jobs that the request submits or changes, by user name.
	groups map[string][]string
}

var errTooLarge = api.TooLarge.Errorf("the request is past the limit of %s", api.Size(limit.Request))

// readBody decodes the request, and refuses any field that it does not know.
func readBody[Body any](c *call) (body Body, err error) {
	dec := json.NewDecoder(http.MaxBytesReader(c.w, c.r.Body, limit.Request))
	dec.DisallowUnknownFields()
	if err = dec.Decode(&body); err == nil {
		// Reading to the end also lets net/http notice a caller who leaves.
		if _, err = dec.Token(); err == nil {
			err = errors.New("more follows the first JSON value")
		}
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return body, errTooLarge
	} else if !errors.Is(err, io.EOF) { // an empty body is an empty object
		return body, api.Invalid.Errorf("cannot read the request: %v", err)
	}
	return body, nil
}

func reply[Answer any](c *call, answer Answer) error {
	data, err := json.Marshal(answer)
	return c.replyJSON(data, err)
}

func (c *call) replyJSON(data []byte, err error) error {
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(data)+1))
	_, _ = fmt.Fprintf(c.w, "%s\n", data) // a caller who has left needs no answer
	return nil
}

// replyEach answers with an array whose elements are made one at a time, since all together may be huge.
func replyEach[Item, Element any](c *call, items []Item, element func(Item) Element) {
	c.w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(c.w, 64<<10)
	defer out.Flush()
	fmt.Fprint(out, "[")
	for i, item := range items {
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		if json.NewEncoder(out).Encode(element(item)) != nil {
			return // the caller has left
		}
	}
	fmt.Fprintln(out, "]")
}

// done is the answer of a change that has nothing to tell.
type done struct{}

// change runs a request in the leader's loop, at most once for its id, and answers when it is committed.
func change[Answer any](c *call, request func(*leader.Tx) (Answer, error)) error {
	return c.replyJSON(c.leader.Do(c.ctx, c.requestKey(), func(tx *leader.Tx) ([]byte, error) {
		answer, err := request(tx)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answer)
	}))
}

// requestKey binds a request's id to its caller and route, so that nobody gets another's answer. It is zero without an id.
func (c *call) requestKey() state.RequestKey {
	id := c.r.Header.Get(envelope.RequestIDHeader)
	if id == "" {
		return state.RequestKey{}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %s %q %q", c.caller.Name, c.caller.UID, c.r.Method, c.r.URL.RequestURI(), id))
	// Keys that begin alike lie together in the state's index, where a wholly random one costs every voter a walk through cold memory.
	stem := sha256.Sum256([]byte(id[:min(len(id), envelope.RequestIDStem)]))
	copy(sum[:3], stem[:])
	return state.RequestKey{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

// job returns the committed state, and the job in the path.
func (c *call) job() (*state.State, *state.Job, error) {
	id, err := strconv.ParseUint(c.r.PathValue("job"), 10, 64)
	if err != nil {
		return nil, nil, api.Invalid.Errorf("%q is not a job id", c.r.PathValue("job"))
	}
	view := c.leader.Store.View()
	j, err := view.FindJob(api.JobID(id))
	return view, j, err
}
