package server

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A jobIndex lays out what filters look at. To walk the state's own jobs takes far longer, so all pages share one walk.
type jobIndex struct {
	view *state.State
	// These are in the order in which they are shown.
	running, waiting, finished []indexed
	users, queues              numbering
	userNames                  []string
}

type indexed struct {
	job              *state.Job
	submitted, ended state.Time
	user, queue      int32
	// state is a position in jobStates.
	state int8
}

var jobStates = [...]api.State{api.Succeeded, api.Pending, api.Running, api.Failed, api.Cancelled, api.Paused}

// numbering gives names numbers from 1.
type numbering map[string]int32

func (n numbering) of(name string) int32 {
	number := n[name]
	if number == 0 {
		number = int32(len(n) + 1)
		n[name] = number
	}
	return number
}

// jobIndex is kept the longer the more jobs there are, so that making it takes only a small part of the leader's time.
func (p *pages) jobIndex(l *leader.Leader) *jobIndex {
	const perJob = 10 * time.Microsecond
	view := l.Store.View()
	unfinished, finished := view.JobCounts()
	return p.indexes.get(l, time.Second/2+time.Duration(unfinished+finished)*perJob, func() *jobIndex { return newJobIndex(view) })
}

func newJobIndex(view *state.State) *jobIndex {
	_, finished := view.JobCounts()
	x := &jobIndex{view: view, finished: make([]indexed, 0, finished), users: numbering{}, queues: numbering{}}
	add := func(to *[]indexed, j *state.Job) {
		if j.Spec.Service == "" {
			*to = append(*to, indexed{j, j.Submitted, j.Ended, x.users.of(j.Owner.Name), x.queues.of(j.Spec.Queue), int8(slices.Index(jobStates[:], j.State()))})
		}
	}
	for j := range view.Unfinished() {
		if j.State() == api.Pending {
			add(&x.waiting, j)
		} else {
			add(&x.running, j)
		}
	}
	for j := range view.Finished() {
		add(&x.finished, j)
	}
	slices.Reverse(x.running)
	slices.Reverse(x.finished)
	x.userNames = slices.Sorted(maps.Keys(x.users))
	return x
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

// search adds all that pass a filter to counts, and returns some of those: of one state only, unless that is empty.
func (x *jobIndex) search(among []indexed, f jobFilter, counts map[api.State]int, only api.State, offset, limit int) (found []*state.Job) {
	user, within := x.users[f.user], make([]bool, len(x.queues)+1)
	for name, number := range x.queues {
		within[number] = f.queue == "" || state.Within(name, f.queue)
	}
	id, _ := strconv.ParseUint(f.name, 10, 64) // no job has the id 0
	var passed [len(jobStates)]int
	for _, e := range among {
		if f.user != "" && e.user != user || !within[e.queue] || e.ended != 0 && e.ended < f.from || f.to != 0 && e.submitted >= f.to ||
			f.name != "" && !hasPart(e.job.Spec.Name, f.name) && e.job.ID != api.JobID(id) {
			continue
		}
		if passed[e.state]++; len(found) < limit && (only == "" || jobStates[e.state] == only) {
			if offset--; offset < 0 {
				found = append(found, e.job)
			}
		}
	}
	for at, n := range passed {
		if n > 0 {
			counts[jobStates[at]] += n
		}
	}
	return found
}
