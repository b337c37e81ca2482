package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// A need is what must be found for one start: of a task, or of the members of a gang.
type need struct {
	// parts each go on one node; if apart is set, each on a node of its own.
	parts []part
	apart bool
	total state.Resources
	// widest is the largest fraction of CPUs that one task asks for. Even an oversold node must really have so many.
	widest api.CPUs
	// each has the amounts of a gang's members, by position.
	each []state.Resources

	// who is the job that it is for; in a class, the first. Its id is 0 before it is submitted.
	who
	// selectors are the job's and its queues'; require is their text.
	selectors []api.Selector
	require   string
	rules     []rule
	// counted is set if any task asks for counted resources.
	counted bool
	// memMayGrow keeps its memory from being bound without a policy, since it would outgrow the NUMA node.
	memMayGrow bool
	limit      time.Duration
	evictable  bool
	// joins is set for a member that would join a running gang. It goes on only, or else on none of avoid.
	joins bool
	only  state.NodeID
	avoid []state.NodeID
}

// who is what other jobs' rules can tell a task by.
type who struct {
	job  api.JobID
	uid  uint32
	spec *state.Spec
}

// A part is the tasks from first on that go to one node. They own so many of their CPUs.
type part struct {
	first, count int
	amount       state.Resources
	owned        int
}

// costOn is what a part takes of a node. All room on nodes is reckoned in cost, and all that queues hold in amounts.
func (p part) costOn(n *state.Node) state.Resources { return n.Cost(p.amount, p.owned) }

func baseNeed(s *state.State, w who) *need {
	spec := w.spec
	nd := &need{who: w, limit: spec.Time, evictable: spec.Evictable(), rules: rulesOf(s, w), counted: len(spec.Counted) > 0, memMayGrow: s.MemMayGrow(spec)}
	if spec.Gang != nil {
		nd.counted = nd.counted || slices.ContainsFunc(spec.Gang.Roles, func(r state.Role) bool { return len(r.Counted) > 0 })
	}
	var texts []string
	add := func(selector api.Selector) {
		if !selector.IsZero() {
			nd.selectors, texts = append(nd.selectors, selector), append(texts, selector.String())
		}
	}
	add(spec.Require.Selector)
	for q := range s.Path(spec.Queue) {
		add(q.Rules.Require.Selector)
	}
	nd.require = strings.Join(texts, ",")
	return nd
}

func whoIs(j *state.Job) who { return who{j.ID, j.Owner.UID, j.Spec} }

// single makes it the need of one task.
func (nd *need) single(position int, amount state.Resources) *need {
	nd.parts, nd.total = []part{{position, 1, amount, amount.Owned()}}, amount
	nd.widen(amount)
	return nd
}

func (nd *need) widen(amount state.Resources) {
	if !amount.CPUs.Whole() {
		nd.widest = max(nd.widest, amount.CPUs)
	}
}

// members is the need of the first count members of a gang.
func (nd *need) members(count int, request func(position int) state.Resources) *need {
	gang := *nd
	gang.parts, gang.total, gang.each, gang.apart = nil, state.Resources{}, make([]state.Resources, count), nd.spec.Gang.Nodes > 0
	for position := range count {
		amount := request(position)
		gang.each[position] = amount
		gang.widen(amount)
		if gang.total = gang.total.Plus(amount); gang.apart && nd.spec.Part(position) < len(gang.parts) {
			last := &gang.parts[len(gang.parts)-1]
			last.count, last.amount, last.owned = last.count+1, last.amount.Plus(amount), last.owned+amount.Owned()
		} else {
			gang.parts = append(gang.parts, part{position, 1, amount, amount.Owned()})
		}
	}
	return &gang
}

// ofGang makes it the need of a gang's minimum or, once that has started, of its next member.
func (nd *need) ofGang(j *state.Job) *need {
	if !j.Underway() {
		return nd.members(j.Spec.Gang.Min, j.RequestOf)
	}
	position := j.Spec.Array.Len() - 1
	if len(j.Waiting) > 0 {
		position = j.Waiting[0].From
	}
	for t := range j.Tasks(api.Pending) {
		position = min(position, t.Position)
	}
	for t := range j.Tasks(api.Running) {
		switch {
		case j.Spec.Gang.Nodes == 0:
		case j.Spec.Part(t.Position) == j.Spec.Part(position):
			nd.only = t.Node
		default:
			nd.avoid = append(nd.avoid, t.Node)
		}
	}
	nd.joins = j.Running > 0 // else it waits, is promised room and evicts as any task does
	return nd.single(position, j.RequestOf(position))
}

// amountAt is that of one of its tasks.
func (nd *need) amountAt(position int) state.Resources {
	if nd.each == nil {
		return nd.total
	}
	return nd.each[position]
}

// requestAt is what one of its tasks asks of a node's hardware.
func (nd *need) requestAt(position int) fit.Request {
	amount := nd.amountAt(position)
	if nd.spec.Scavenges() {
		return fit.Request{}
	}
	return fit.Request{CPUs: amount.Owned(), Mem: int64(amount.Mem), Limited: nd.spec.Limited(position) && !nd.memMayGrow, GPUs: int64(amount.GPUs), Policy: nd.spec.Placing.NUMA}
}

// whole is all of its parts as one.
func (nd *need) whole() part {
	all := part{first: nd.parts[0].first, amount: nd.total}
	for _, p := range nd.parts {
		all.count, all.owned = all.count+p.count, all.owned+p.owned
	}
	return all
}

// smallest is what a node must have for any part.
func (nd *need) smallest() state.Resources {
	least := nd.total
	for _, p := range nd.parts {
		least = least.Min(p.amount)
	}
	return least
}

func (nd *need) largest() part {
	return slices.MaxFunc(nd.parts, func(a, b part) int { return compareAmounts(a.amount, b.amount) })
}

// compareAmounts puts GPUs first, as the scarcest.
func compareAmounts(a, b state.Resources) int {
	switch {
	case a.GPUs != b.GPUs:
		return cmp.Compare(a.GPUs, b.GPUs)
	case a.CPUs != b.CPUs:
		return cmp.Compare(a.CPUs, b.CPUs)
	}
	return cmp.Compare(a.Mem, b.Mem)
}

// until is when it would end if it started at a time.
func (nd *need) until(start state.Time) state.Time {
	if nd.limit == 0 || start > never-state.Time(nd.limit) {
		return never
	}
	return start.Add(nd.limit)
}

// ruled reports whether what runs on one node can keep it off another.
func (nd *need) ruled() bool { return len(nd.rules) > 0 || nd.counted }

// intricate reports whether it could fail to fit on a node that has its amounts free.
func (nd *need) intricate(n *state.Node) bool {
	return nd.ruled() || nd.total.GPUs > 0 || max(nd.spec.Placing.NUMA, n.NUMAPolicy) > fit.BestEffort
}

// A verdict is the first rule that keeps a task off a node. Later ones are nearer to a fit.
type verdict int

const (
	submitOnly verdict = iota
	otherUser
	unmatched
	unlabelled
	burstOnly
	otherSize
	tooSmall
	lacksCounted
	lacksNUMA
	takesNoWork
	busy
	countedTaken
	gpusSplit
	numaSplit
	spreadFull
	notNear
	notApart
	pledged
	fits
)

// suits is the one place that says whether a node is of a kind for a need: it returns fits, or what is wrong.
func (nd *need) suits(n *state.Node) verdict {
	switch {
	case n.SubmitOnly:
		return submitOnly
	case n.OnlyUser != nil && (n.OnlyUser.UID != nd.uid || nd.spec.Isolated()):
		return otherUser
	case !matchesAll(nd.selectors, n), nd.only != "" && nd.only != n.ID, nd.only == "" && slices.Contains(nd.avoid, n.ID):
		return unmatched
	case len(nd.rules) > 0 && nd.missingLabel(n) != "":
		return unlabelled
	case n.Bursts() && !nd.spec.Placing.Burst:
		return burstOnly
	case nd.spec.Placing.Exclusive && n.Capacity().CPUs > nd.spec.CPUs:
		return otherSize
	case n.Oversell > api.CPU && nd.widest > n.Capacity().CPUs:
		return tooSmall
	}
	return fits
}

func matchesAll(selectors []api.Selector, n *state.Node) bool {
	for _, selector := range selectors {
		if !selector.Matches(n.Labels) {
			return false
		}
	}
	return true
}
