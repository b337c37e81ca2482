package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A rule bounds a crowd in the domain of a task's node: spread and apart from above, near from below.
type rule struct {
	crowdOf
	// most is the number of its members beside which a task may start.
	most int64
}

func rulesOf(s *state.State, w who) (rules []rule) {
	placing := w.spec.Placing
	for _, spread := range placing.Spread {
		own := crowdKey{kind: ownTasks, key: spread.Key, name: w.spec.Service}
		if own.name == "" {
			own.job = w.job
		}
		rules = append(rules, rule{crowdOf{crowdKey: own}, int64(spread.Cap().Of(s.TaskCount(w.spec))) - 1})
	}
	for _, a := range placing.Near {
		rules = append(rules, rule{crowdOf: affinityCrowd(sought, a, 0)})
	}
	for _, a := range placing.Apart {
		rules = append(rules, rule{crowdOf: affinityCrowd(shunned, a, 0)})
	}
	if w.spec.Fence && w.spec.Service != "" { // a successor waits until the replica that it replaces has gone
		rules = append(rules, rule{crowdOf{crowdKey: crowdKey{kind: ownTasks, name: w.spec.Service}}, int64(s.TaskCount(w.spec)) - 1})
	}
	for i := range rules {
		rules[i].scavengers = w.spec.Scavenges()
	}
	return rules
}

func affinityCrowd(kind crowdKind, a state.Affinity, uid uint32) crowdOf {
	return crowdOf{crowdKey{kind: kind, key: a.Key, name: a.Selector.String(), uid: uid}, a.Selector.Selector}
}

// missingLabel is the key of one of its own rules that a node lacks, or "".
func (nd *need) missingLabel(n *state.Node) string {
	for _, r := range nd.rules {
		if _, has := r.domainOf(n); !has && r.kind != shunning {
			return r.key
		}
	}
	return ""
}

// minds reports whether a task counts against any of its rules or counted resources.
func (nd *need) minds(w who, counted state.Counts) bool {
	return nd.counted && len(counted) > 0 || slices.ContainsFunc(nd.rules, func(r rule) bool { return r.kind != sought && r.weigh(w, nil) > 0 })
}

// A job's apart also binds the other jobs of its user, so that it holds whichever starts first.
// It binds only the scavengers of other users, or anybody could keep the whole pool to themselves.
type shunIndex struct {
	// shuns has the crowds that shun others of each unfinished job, and byUser the number of jobs that make up each.
	shuns  map[api.JobID][]crowdOf
	byUser map[uint32]map[crowdKey]*shun
}

type shun struct {
	crowdOf
	jobs int
}

func newShunIndex() shunIndex {
	return shunIndex{map[api.JobID][]crowdOf{}, map[uint32]map[crowdKey]*shun{}}
}

// noteShuns returns the crowds that a job has brought about, or has been the last of.
func (sch *Scheduler) noteShuns(id api.JobID, j *state.Job) (changed []crowdOf) {
	var now []crowdOf
	if j != nil && j.Ended == 0 {
		for _, a := range j.Spec.Placing.Apart {
			now = append(now, affinityCrowd(shunning, a, j.Owner.UID))
		}
	}
	before := sch.shuns[id]
	if sch.shuns[id] = now; now == nil {
		delete(sch.shuns, id)
	}
	for _, c := range now {
		if sch.byUser[c.uid] == nil {
			sch.byUser[c.uid] = map[crowdKey]*shun{}
		}
		if sch.byUser[c.uid][c.crowdKey] == nil {
			sch.byUser[c.uid][c.crowdKey], changed = &shun{crowdOf: c}, append(changed, c)
		}
		sch.byUser[c.uid][c.crowdKey].jobs++
	}
	for _, c := range before {
		s := sch.byUser[c.uid][c.crowdKey]
		if s.jobs--; s.jobs == 0 {
			delete(sch.byUser[c.uid], c.crowdKey)
			changed = append(changed, c)
		}
	}
	return changed
}

// refreshShuns files anew the waiting jobs whose rules a job has changed.
func (sch *Scheduler) refreshShuns(id api.JobID, j *state.Job) {
	if len(sch.shuns) == 0 && (j == nil || len(j.Spec.Placing.Apart) == 0) {
		return
	}
	for _, c := range sch.noteShuns(id, j) {
		var concerned []api.JobID
		for other, b := range sch.jobs.All() {
			if len(b.queued) > 0 && other != id && c.binds(who{other, b.queued[0].class.user.uid, b.queued[0].spec}) {
				concerned = append(concerned, other)
			}
		}
		slices.Sort(concerned)
		for _, other := range concerned {
			sch.fileJob(other, sch.state.Job(other))
		}
	}
}

// binds reports whether a crowd that shuns others keeps a task away.
func (c *crowdOf) binds(w who) bool {
	return (w.uid == c.uid || w.spec.Scavenges()) && c.selector.Matches(w.spec.Labels)
}

// shunsOf lists the rules that other jobs lay on a task.
func (sch *Scheduler) shunsOf(w who) (rules []rule) {
	for uid, shuns := range sch.byUser {
		if uid != w.uid && !w.spec.Scavenges() {
			continue
		}
		for _, s := range shuns {
			if r := (rule{crowdOf: s.crowdOf}); s.binds(w) {
				r.scavengers = uid == w.uid && w.spec.Scavenges()
				rules = append(rules, r)
			}
		}
	}
	slices.SortFunc(rules, func(a, b rule) int {
		return cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(a.key, b.key), cmp.Compare(a.name, b.name))
	})
	return rules
}

// placingKey is equal for the needs that the same nodes suit and score alike.
func (nd *need) placingKey() string {
	spec := nd.spec
	if !nd.ruled() && spec.Placing.IsZero() && spec.Service == "" && !spec.Isolated() {
		return ""
	}
	key := fmt.Sprint(spec.Placing.Key(), spec.Counted, spec.Service, spec.Isolated())
	for _, r := range nd.rules {
		key += fmt.Sprint(r.crowdKey, r.most, r.weigh(nd.who, nil))
	}
	return key
}
