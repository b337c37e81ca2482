package server

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// eventFilter matches the events that have all of its fields that are set.
type eventFilter struct {
	user, action, kind, name string
	// job is name, where that is of jobs.
	job      api.Target
	from, to time.Time
}

func listEvents(c *call) error {
	q := &c.query
	f := eventFilter{user: q.text("user"), action: strings.ToLower(q.text("action")), kind: strings.ToLower(q.text("kind")), name: q.text("name")}
	q.parse("from", &f.from)
	q.parse("to", &f.to)
	onwards, after := q.values.Has("after"), uint64(q.number("after", 63))
	limit := min(cmp.Or(q.number("limit", 31), api.MaxEventPage), api.MaxEventPage)
	view := c.leader.Store.View()
	if err := cmp.Or(q.finish(), f.prepare(view, c.caller)); err != nil {
		return err
	}
	all, events := view.LatestEvents(), []api.Event{}
	if onwards {
		all = view.EventsAfter(after)
	}
	for e := range all {
		if f.matches(e) {
			if events = append(events, e.Shown()); len(events) == limit {
				break
			}
		}
	}
	if !onwards {
		slices.Reverse(events)
	}
	return reply(c, events)
}

func (f *eventFilter) prepare(view *state.State, who caller) (err error) {
	switch {
	case !f.to.IsZero() && !f.to.After(f.from):
		return api.Invalid.Errorf("to (%s) must be after from (%s)", f.to.Format(time.RFC3339), f.from.Format(time.RFC3339))
	case f.name != "" && f.kind == "":
		return api.Invalid.Errorf("a name needs a kind")
	case f.name == "" || f.kind != "job":
		return nil
	}
	if f.job, err = api.ParseTarget(f.name); err != nil {
		return api.Invalid.Errorf("%v", err)
	} else if !f.job.Tasks.IsZero() {
		return api.Invalid.Errorf("events are chosen by job, not by task: leave out .%s", f.job.Tasks)
	} else if f.job.Last {
		_, f.job.From = view.UserJobs(who.UID)
		f.job.To = f.job.From
	}
	return nil
}

func (f *eventFilter) matches(e *state.Event) bool {
	at := e.At.Time()
	switch {
	case f.user != "" && e.User != f.user, f.action != "" && e.Action != f.action, at.Before(f.from), !f.to.IsZero() && !at.Before(f.to):
		return false
	case f.kind == "workflow" && e.Kind == "instance":
		return f.name == "" || strings.HasPrefix(e.Name, f.name+"@")
	case f.kind != "" && e.Kind != f.kind:
		return false
	case f.name == "":
		return true
	case f.kind == "job":
		jobs, err := api.ParseTarget(e.Name)
		return err == nil && jobs.From <= f.job.To && f.job.From <= jobs.To
	}
	return e.Name == f.name || f.kind == "queue" && strings.HasPrefix(e.Name, f.name+"/")
}
