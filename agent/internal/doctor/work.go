package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Backlog is what the scheduler has said of the work that waits for room.
type Backlog struct {
	// Tasks counts all that wait, and Unasked those about which there was no time to ask.
	Tasks, Unasked int
	// Stuck has the queues in which some never will start, that with the oldest job first.
	Stuck []StuckQueue
}

// StuckQueue is a queue's tasks that will not start as things stand.
type StuckQueue struct {
	Name  string
	Tasks int
	// Title and Why are of the oldest job.
	Title string
	Why   api.Why
}

func (r *report) stuckQueues(s *state.State, b Backlog) {
	for _, q := range b.Stuck {
		r.add(api.CheckStuckQueues, fault, "never", "",
			fmt.Sprintf("queue %s has %s that cannot start as things stand; %s is the oldest: %s", q.Name, count(q.Tasks, "task"), q.Title, clip(q.Why.Message, mostText)),
			strings.TrimPrefix(fmt.Sprintf("%s; see muster why %d", clip(q.Why.Remedy, mostText), q.Why.Job), "; "))
	}
	r.closingQueues(s)
	switch {
	case b.Unasked > 0:
		r.ok(api.CheckStuckQueues, fmt.Sprintf("the oldest %d of %s that wait can start in their turn; there was no time for the rest", b.Tasks-b.Unasked, count(b.Tasks, "task")))
	case b.Tasks > 0:
		r.ok(api.CheckStuckQueues, count(b.Tasks, "waiting task")+" can start once there is room")
	default:
		r.ok(api.CheckStuckQueues, "no task waits for room")
	}
}

func (r *report) closingQueues(s *state.State) {
	closedBy := map[string]string{}
	for q := range s.Queues() {
		if by := s.ClosedBy(q.Name); by != nil && q.Jobs > 0 {
			closedBy[q.Name] = by.Name
		}
	}
	for j := range s.Unfinished() {
		if len(closedBy) == 0 {
			break
		}
		how, verb := "held", "release"
		if j.Paused {
			how, verb = "paused", "resume"
		}
		if _, closing := closedBy[j.Spec.Queue]; closing && (j.Paused || j.Held && j.HasPending()) {
			r.add(api.CheckStuckQueues, fault, "closing", "", fmt.Sprintf("queue %s is closing, and cannot close while %s is %s", j.Spec.Queue, j.Title(), how),
				fmt.Sprintf("muster %s %d, or muster cancel %[2]d; or muster queue open %s", verb, j.ID, closedBy[j.Spec.Queue]))
			delete(closedBy, j.Spec.Queue)
		}
	}
}

// guarantees holds those of the top queues against the pool. A queue asks for its own or its children's sum, whichever is more.
func (r *report) guarantees(s *state.State) {
	var installed, ready state.Resources
	for n := range s.Nodes() {
		if installed = installed.Plus(n.Installed()); n.State() == api.NodeReady {
			ready = ready.Plus(n.Capacity())
		}
	}
	queues, below := slices.Collect(s.Queues()), map[string]state.Resources{}
	for _, q := range slices.Backward(queues) {
		parent := state.ParentOf(q.Name)
		below[parent] = below[parent].Plus(q.Rules.Guarantee.Max(below[q.Name]))
	}
	asked := below[""]
	for k := range state.Kinds {
		if asked.Of(k) <= ready.Of(k) {
			continue
		}
		// Those that set the sum, the largest first.
		setters := slices.DeleteFunc(slices.Clone(queues), func(q *state.Queue) bool { return q.Rules.Guarantee.Of(k) <= below[q.Name].Of(k) })
		slices.SortStableFunc(setters, func(a, b *state.Queue) int { return cmp.Compare(b.Rules.Guarantee.Of(k), a.Rules.Guarantee.Of(k)) })
		var parts []string
		for _, q := range setters {
			parts = append(parts, fmt.Sprintf("%s has %s", q.Name, k.Format(q.Rules.Guarantee.Of(k))))
		}
		severity, has, remedy := fault, "the pool has "+k.Format(installed.Of(k)), "add nodes"
		if asked.Of(k) <= installed.Of(k) {
			severity, has, remedy = warning, k.Format(ready.Of(k))+" of the pool's "+k.Format(installed.Of(k))+" take work now", "bring back what muster get nodes shows as away"
		}
		r.add(api.CheckGuarantees, severity, "", "", fmt.Sprintf("queues are guaranteed %s, and %s, so each guarantee shrinks in proportion: %s", k.Format(asked.Of(k)), has, list(parts)),
			remedy+", or lower a guarantee: muster edit queue "+setters[0].Name)
	}
	if asked == (state.Resources{}) {
		r.ok(api.CheckGuarantees, "no queue has one")
	} else {
		r.ok(api.CheckGuarantees, fmt.Sprintf("%s, of %s", asked, ready))
	}
}

// workflows names the earliest instance of each workflow that is late or suspended.
func (r *report) workflows(s *state.State) {
	workflows := 0
	for w := range s.Workflows() {
		workflows++
		var late, suspended []*state.Instance
		for _, phase := range []state.Phase{state.Active, state.Waiting} {
			for i := range s.InstancesIn(w.Name, phase) {
				if i.State == api.InstanceSuspended {
					suspended = append(suspended, i)
				} else if i.Late && !i.State.Ended() {
					late = append(late, i)
				}
			}
		}
		if len(suspended) > 0 {
			i := suspended[0]
			r.add(api.CheckWorkflows, warning, "suspended", "", fmt.Sprintf("%s is suspended%s: %s", i.InstanceKey, withOthers(suspended), clip(i.Message, mostText)),
				fmt.Sprintf("see muster why %s; then muster instance resume %[1]s", i.InstanceKey))
		}
		if len(late) > 0 {
			i := late[0]
			r.add(api.CheckWorkflows, warning, "late", "", fmt.Sprintf("%s is past its deadline%s, and still %s", i.InstanceKey, withOthers(late), i.State),
				"muster why "+i.String())
		}
	}
	r.ok(api.CheckWorkflows, noneOf(workflows, "workflow", "late or suspended"))
}

func withOthers(all []*state.Instance) string {
	if len(all) == 1 {
		return ""
	}
	return ", with " + count(len(all)-1, "other instance")
}
