package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/envelope"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func listReplicas(c *call) error {
	view, v, err := c.service()
	q, errQuery := c.taskQuery()
	if err = cmp.Or(err, errQuery); err != nil {
		return err
	}
	return c.replyReplicas(view, controller.Replicas(view, v, newCauses(view).now), q)
}

// replicasOf lists every index that the job of a revision has used, also those that have been stopped.
func replicasOf(view *state.State, j *state.Job) (replicas []*controller.Replica) {
	live := map[int]*controller.Replica{}
	if v := view.Service(j.Spec.Service); v != nil {
		for _, r := range controller.Replicas(view, v, newCauses(view).now) {
			if r.Job == j {
				live[r.Position] = r
			}
		}
	}
	for _, in := range []api.State{api.Pending, api.Running, api.Cancelled} {
		for t := range j.Tasks(in) {
			replicas = append(replicas, cmp.Or(live[t.Position], &controller.Replica{Task: t, Job: j}))
		}
	}
	slices.SortFunc(replicas, func(a, b *controller.Replica) int { return cmp.Compare(a.Position, b.Position) })
	return replicas
}

func (c *call) replyReplicas(view *state.State, replicas []*controller.Replica, q api.TaskQuery) error {
	replicas = slices.DeleteFunc(replicas, func(r *controller.Replica) bool {
		return r.Position < q.From || q.Started && r.Node == "" || q.State != "" && r.State != q.State
	})
	replicas = replicas[:min(len(replicas), q.Limit)]
	causes := newCauses(view)
	var waiting []*state.Job
	for _, r := range replicas {
		if r.State == api.Pending && !q.Quick && !slices.Contains(waiting, r.Job) {
			waiting = append(waiting, r.Job)
		}
	}
	if err := causes.ask(c, waiting...); err != nil {
		return err
	}
	waits := map[api.JobID]cause{}
	for _, j := range waiting {
		waits[j.ID] = causes.of(j)
	}
	records, tasks := c.replicaRecords(view, replicas, q.Attempts), []api.Task{}
	for _, r := range replicas {
		history := records[replicaKey{r.Job.ID, r.Position}]
		latest := latestAttempt(view, r.Job, r.Position, history)
		if r.State == api.Pending {
			why := cmp.Or(delayOf(r.Task, causes.now), waits[r.Job.ID])
			latest.Reason, latest.Message = why.reason, why.message
		}
		if r.Revision != 0 { // else it has left its service
			latest.Replica = r.Shown(view)
		}
		tasks = append(tasks, withEarlier(view, r.Job, latest, history, q.Attempts)...)
	}
	return c.replyTasks(view, tasks, q)
}

// delayOf is why a task that waits may not start yet, if time is what it waits for.
func delayOf(t state.Task, now state.Time) cause {
	switch {
	case t.NotBefore <= now:
		return cause{}
	case t.NotBefore == t.LeaseEnd:
		return cause{api.ReasonFenced, fmt.Sprintf("attempt %d may be alive until its lease has run out at %s", t.Attempt, t.LeaseEnd)}
	}
	return cause{api.ReasonRetryDelay, fmt.Sprintf("attempt %d ended (%s), and the next starts at %s", t.Attempt, cmp.Or(t.Outcome.Message, "exit code 0"), t.NotBefore)}
}

type replicaKey struct {
	job   api.JobID
	index int
}

// replicaRecords asks only the nodes on which replicas run, and only about those attempts, unless earlier
// ones are wanted: a service may have been on every node, and have started again thousands of times.
func (c *call) replicaRecords(view *state.State, replicas []*controller.Replica, earlier bool) map[replicaKey][]record {
	records := map[replicaKey][]record{}
	jobs, jobsOn := map[*state.Job]bool{}, map[state.NodeID][]api.JobID{}
	for _, r := range replicas {
		jobs[r.Job] = true
		if r.State == api.Running && view.Node(r.Node).Unreachable == 0 && !slices.Contains(jobsOn[r.Node], r.Job.ID) {
			jobsOn[r.Node] = append(jobsOn[r.Node], r.Job.ID)
		}
	}
	if len(replicas) == 0 {
		return records
	}
	from, to := replicas[0].Position, replicas[len(replicas)-1].Position
	if earlier {
		for j := range jobs {
			byIndex, _ := c.gather(view, j, from, to)
			for index, attempts := range byIndex {
				records[replicaKey{j.ID, index}] = attempts
			}
		}
		return records
	}
	var mu sync.Mutex
	eachNode(c.ctx, slices.Collect(maps.Keys(jobsOn)), func(ctx context.Context, node state.NodeID) {
		for _, id := range jobsOn[node] {
			// The tasks of a node that does not answer are shown without their details.
			answer, _ := c.leader.Ask(ctx, node, wire.Call{Attempts: &wire.AttemptsCall{Job: uint64(id), From: from, To: to, Live: true}})
			mu.Lock()
			for _, a := range answer.Attempts {
				key := replicaKey{id, a.Key.Index}
				records[key] = append(records[key], record{a, node})
			}
			mu.Unlock()
		}
	})
	return records
}

func rankReplica(c *call) error {
	index, errIndex := c.index()
	rank, err := readBody[envelope.Rank](c)
	if err = cmp.Or(errIndex, err, c.query.finish()); err != nil {
		return err
	}
	if cost := rank.DeletionCost; cost == nil || *cost < -limit.DeletionCost || *cost > limit.DeletionCost {
		return api.Invalid.Errorf("deletionCost must be a number from %d to %d", -limit.DeletionCost, limit.DeletionCost)
	}
	return c.changeService(func(tx *leader.Tx, v *state.Service) (state.Command, error) {
		for _, revision := range v.Revisions {
			if t, _ := tx.State.Job(revision.Job).Task(index); t.State == api.Pending || t.State == api.Running {
				c.note(tx, "update", "service", v.Name, fmt.Sprintf("deletionCost of replica %d: %d", index, *rank.DeletionCost))
				return &state.RankReplica{Job: revision.Job, Index: index, Cost: *rank.DeletionCost}, nil
			}
		}
		return nil, api.NotFound.Errorf("service %s has no replica %d: `muster get tasks %[1]s` lists them", v.Name, index)
	})
}
