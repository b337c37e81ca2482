package scheduler

import (
	"maps"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A crowd is some of the running tasks, counted by domain: the value of one label of their nodes.
// It is made when a rule first asks for it, and kept up to date until none has for a while.
type crowd struct {
	crowdOf
	domains map[string]*domain
	members map[*run]*domain
	asked   bool
}

type domain struct {
	weights map[*run]int64
	sum     int64
}

type crowdKind uint8

const (
	ownTasks crowdKind = iota // of one job, or of the service named
	sought                    // of the jobs that match, for near
	shunned                   // likewise, for apart
	shunning                  // of one user's jobs that are apart from what matches
	counting                  // those that have the resource named, by how much
)

type crowdKey struct {
	kind crowdKind
	// key is the label. Without one, the pool is one domain.
	key, name string
	job       api.JobID
	uid       uint32
	// scavengers count in it only if this is set: they hold up no other work, and none can rely on them.
	scavengers bool
}

// crowdOf says who is in a crowd.
type crowdOf struct {
	crowdKey
	selector api.Selector
}

func countingCrowd(name, key string) crowdOf {
	return crowdOf{crowdKey: crowdKey{kind: counting, key: key, name: name}}
}

// weigh is what a task counts for in it.
func (c *crowdOf) weigh(w who, counted state.Counts) int64 {
	if w.spec.Scavenges() && !c.scavengers {
		return 0
	}
	var is bool
	switch c.kind {
	case counting:
		n, _ := counted.Of(c.name)
		return n
	case ownTasks:
		is = w.spec.Service == c.name && (c.name != "" || w.job == c.job)
	case sought, shunned:
		is = c.selector.Matches(w.spec.Labels)
	case shunning:
		is = w.uid == c.uid && slices.ContainsFunc(w.spec.Placing.Apart, func(a state.Affinity) bool { return a.Key == c.key && a.Selector.String() == c.name })
	}
	if is {
		return 1
	}
	return 0
}

// domainOf is that of a node, if it is in one.
func (c *crowdOf) domainOf(n *state.Node) (string, bool) {
	value, has := n.Labels[c.key]
	return value, has || c.key == ""
}

func (c *crowd) add(r *run) {
	weight := c.weigh(r.who, r.counted)
	if weight == 0 || c.kind == sought && r.leaving {
		return
	}
	value, in := c.domainOf(&r.host.node)
	if !in {
		return
	}
	d := c.domains[value]
	if d == nil {
		d = &domain{weights: map[*run]int64{}}
		c.domains[value] = d
	}
	c.members[r], d.weights[r], d.sum = d, weight, d.sum+weight
}

func (c *crowd) remove(r *run) {
	if d := c.members[r]; d != nil {
		d.sum -= d.weights[r]
		delete(d.weights, r)
		delete(c.members, r)
	}
}

type crowdIndex struct {
	tracked map[crowdKey]*crowd
	passes  int
}

func (sch *Scheduler) crowd(of *crowdOf) *crowd {
	c := sch.tracked[of.crowdKey]
	if c == nil {
		c = &crowd{crowdOf: *of, domains: map[string]*domain{}, members: map[*run]*domain{}}
		sch.tracked[of.crowdKey] = c
		for r := range sch.runs.All() {
			c.add(r)
		}
	}
	c.asked = true
	return c
}

func (sch *Scheduler) enterCrowds(r *run) {
	for _, c := range sch.tracked {
		c.add(r)
	}
	sch.alertSeekers(r)
}

func (sch *Scheduler) leaveCrowds(r *run) {
	for _, c := range sch.tracked {
		c.remove(r)
	}
	sch.alertSeekers(r)
}

// alertSeekers follows a run that has come or gone: a class that is to be near it may have gained, or lost, the right to a promise.
func (sch *Scheduler) alertSeekers(r *run) {
	for _, c := range sch.seekers {
		if !c.queue().unsure && slices.ContainsFunc(c.need.rules, func(by rule) bool { return by.kind == sought && by.weigh(r.who, nil) > 0 }) {
			sch.shuffle(c.queue())
		}
	}
}

func withSeeker(seekers []*class, c *class) []*class {
	if c.seekers() == 0 {
		return seekers
	}
	return append(seekers, c)
}

func withoutSeeker(seekers []*class, c *class) []*class {
	if c.seekers() == 0 {
		return seekers
	}
	return slices.DeleteFunc(seekers, func(o *class) bool { return o == c })
}

// forgetCrowds drops, now and then, those that nobody has asked for since.
func (x *crowdIndex) forgetCrowds() {
	const keptPasses = 64
	if x.passes++; x.passes%keptPasses == 0 {
		maps.DeleteFunc(x.tracked, func(_ crowdKey, c *crowd) bool {
			asked := c.asked
			c.asked = false
			return !asked
		})
	}
}
