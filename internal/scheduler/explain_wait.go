package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Explainer says why jobs wait for room, from the holds and promises of the latest pass and by the
// tests that it made. It may be used only between passes, and remembers what it has said of each class.
type Explainer struct {
	sch    *Scheduler
	causes map[*class]counted
	// reasons holds those of the classes for which no more has been asked.
	reasons map[*class]api.Reason
}

// counted is a cause, and the nodes that each rule has ruled out.
type counted struct {
	cause
	ruledOut []api.RuledOut
}

// Explainer returns a new one.
func (sch *Scheduler) Explainer() *Explainer {
	return &Explainer{sch, map[*class]counted{}, map[*class]api.Reason{}}
}

// Reason is that of [Explainer.Why], mostly without a look at every node.
func (e *Explainer) Reason(j *state.Job) api.Reason {
	p := e.sch.last
	if why, known := Why(p.state, j, p.now); known {
		return why.Reason
	}
	b := p.jobs.Get(j.ID)
	if !j.HasPending() || len(j.Claims) > 0 || b == nil || len(b.queued) == 0 {
		why, _ := e.Why(j.ID, false) // it fails only for a job that does not exist
		return why.Reason
	}
	c := b.queued[0].class
	if _, known := e.reasons[c]; !known {
		p.settlePromises()
		e.reasons[c] = p.blocked(j, c, p.briefCensus(c)).reason
	}
	return e.reasons[c]
}

// Why explains any job. With inDepth it also says what evictions would do for it, which takes a search.
func (e *Explainer) Why(id api.JobID, inDepth bool) (api.Why, error) {
	p := e.sch.last
	j, err := p.state.FindJob(id)
	if err != nil {
		return api.Why{}, err
	}
	if why, known := Why(p.state, j, p.now); known {
		return why, nil
	}
	if !j.HasPending() {
		return e.heldBack(j), nil
	}
	b := p.jobs.Get(id)
	switch {
	case len(j.Claims) > 0:
		return p.evicting(j).why(j), nil
	case b == nil || len(b.queued) == 0:
		return cause{reason: api.ReasonResources, message: "it is about to be scheduled"}.why(j), nil
	}
	p.settlePromises()
	c := b.queued[0].class
	if _, known := e.causes[c]; !known {
		census := p.census(c.need)
		e.causes[c] = counted{p.withGap(p.blocked(j, c, census), c), census.ruledOut()}
	}
	found := e.causes[c].cause
	if pr := c.queue().promise; pr != nil && pr.job == id && slices.Contains(p.promises, pr) {
		found = p.promised(found, pr)
	}
	found = p.keptFor(found, c, id)
	if c.need.joins {
		found.message = fmt.Sprintf("it runs with %d of %d tasks; for one more, %s", j.Running, j.Spec.Array.Len(), found.message)
	}
	if inDepth && !c.scavenges {
		asked := *c
		asked.first = b.queued[0].entry
		found = p.withEvictions(found, &asked)
	}
	why := found.why(j)
	why.RuledOut = e.causes[c].ruledOut
	return why, nil
}

func (p *pass) nodeNames(ids []state.NodeID) string {
	var names []string
	for _, id := range ids {
		if n := p.state.Node(id); n != nil {
			names = append(names, n.Name)
		}
	}
	slices.Sort(names)
	return state.FirstFew(slices.Compact(names), " and ")
}

// blocked repeats the tests of a start, and tells of the first that fails. Its remedies name no job, since a class shares them.
func (p *pass) blocked(j *state.Job, c *class, census census) cause {
	nd, inside := c.need, p.state.Booking(c.reservation)
	if f := beyondLimits(p.state, j.Spec, nd); f != nil && !c.scavenges {
		return cause{reason: f.Reason, message: f.Message, remedy: f.Remedy}
	}
	if found := noNode(p.state, nd, census); found.message != "" {
		return found
	}
	if c.scavenges {
		return cmp.Or(p.ruledOut(nd, census), p.scavengerWaits(nd, census))
	}
	if l, _ := c.user.limit(nd.total); l.reason != "" {
		return p.limited(l, c.user, nd)
	}
	if taker := p.yielded[c]; taker != 0 {
		return cause{
			reason: api.ReasonOrder, message: fmt.Sprintf("there is room, but if it started, job %d would at once evict it or another task", taker),
			remedy: fmt.Sprintf("muster why %d", taker),
		}
	}
	if h := p.encroaches(c, nd); h != nil {
		return p.behindHeadroom(h)
	}
	if found := p.ruledOut(nd, census); found.message != "" && (inside == nil || inside.Start <= p.now) {
		return found
	}
	if inside != nil {
		return p.insideReservation(inside, c)
	}
	if !p.fitsEmptyPool(c) {
		return p.impossible(nd, census)
	}
	if k := p.beyondReach(c); k != state.Kinds {
		return p.outOfReach(c, k)
	}
	if !p.hasRoom(c.shape) || p.placeIgnoringHolds(c) == nil {
		return p.busy(c, census)
	}
	l := p.fullLimit(c.user, nd.total)
	if l.reason != "" && len(p.root.idleGuarantees(l.resource, c.queue())) > 0 {
		return p.limited(l, c.user, nd)
	}
	if l.reason != "" || p.place(nd, c, view{}) == nil || p.harmed(c.user, nd) != nil {
		return p.heldBack(c)
	}
	if r := p.crowded(c.user, nd); r != nil {
		return cause{
			reason: api.ReasonReservation, remedy: "let it be evicted, or give it a time limit that ends before then",
			message: fmt.Sprintf("from %s reservation %s and the queues' guarantees need what is free, and this job may not be evicted and need not have ended", r.Start, r.Name),
		}
	}
	if q := c.queue(); (q.promise != nil || q.capped != nil) && p.state.Policy.Backfill == api.BackfillNone {
		var ahead api.JobID
		if q.promise != nil {
			ahead = q.promise.job
		} else {
			ahead = q.capped.job
		}
		return cause{
			reason: api.ReasonOrder, message: fmt.Sprintf("there is room, but job %d is ahead of it in queue %s and the policy has backfill: none", ahead, q.name),
			remedy: fmt.Sprintf("muster why %d; or set backfill: safe with muster edit policy", ahead),
		}
	}
	if pl := p.harmful[c]; pl != nil {
		return behindPledge(pl)
	}
	return cause{reason: api.ReasonResources, message: "there is room for it; it is about to start"}
}

// noNode explains a need that no node would take even if idle. Its message is empty otherwise.
func noNode(s *state.State, nd *need, c census) cause {
	found, n := cause{reason: api.ReasonNoNode}, c.example
	switch {
	case n == nil:
		found.message = "no node has joined the pool yet"
	case c.best == submitOnly:
		found.message, found.remedy = "every node is submit-only", "join a node that runs tasks: see muster token"
	case c.best == otherUser:
		found.message, found.remedy = nd.notRoot(n), "add a node whose agent runs as root"
	case c.best == unmatched && nd.require == "":
		found.message = "every node has its part of the gang already"
	case c.best == unmatched:
		found.message, found.remedy = "no node matches "+nd.require, "label one with muster node label, or change the job with "+nd.changedBy("--require")
		if nd.require != nd.spec.Require.String() {
			found.message += ", which includes what queue " + nd.spec.Queue + " requires"
		}
	case c.best == unlabelled:
		found.message = fmt.Sprintf("its spread, near or apart goes by the label %s, which no node that suits it has", nd.missingLabel(n))
		found.remedy = "label them with muster node label"
	case c.best == burstOnly:
		found.message, found.remedy = "every node that suits it is a burst node", "set burst: true, with "+nd.changedBy("")
	case c.best == otherSize, c.count[otherSize] > 0 && c.best == tooSmall:
		found.message = fmt.Sprintf("it is exclusive, and the pool has no node that suits it of just its size (cpus: %s)", nd.spec.CPUs)
		found.remedy = "have it fitted to today's nodes, with " + nd.changedBy("--cpus")
	case c.best < takesNoWork:
		found = nd.neverFits(s, c)
	case c.best == takesNoWork:
		is := n.State()
		if found.remedy = "muster node undrain " + n.Name; is == api.NodeUnreachable || is == api.NodeReady {
			is, found.remedy = api.NodeUnreachable, "bring node "+n.Name+" back"
		}
		found.message = fmt.Sprintf("no node that could run it takes work (%s); %s is %s", c, n.Name, is)
	}
	return found
}

func (p *pass) limited(l barrier, u *user, nd *need) cause {
	q, k := l.queue, l.resource
	amount := func(r state.Resources) string { return k.Format(r.Of(k)) }
	found := cause{reason: l.reason, remedy: "wait for those tasks to end, or raise the limit with muster edit queue " + q.name}
	switch l.reason {
	case api.ReasonUserLimit:
		found.message = fmt.Sprintf("its user holds %s in queue %s, whose perUser limit is %s, and %s needs %s",
			amount(q.user(u.uid).taken), q.name, amount(q.rules.PerUser), nd.subject(), amount(nd.total))
	case api.ReasonCapability:
		found.message = fmt.Sprintf("queue %s holds %s of its capability of %s, and %s needs %s", q.name, amount(q.taken), amount(q.rules.Capability), nd.subject(), amount(nd.total))
	default:
		idle := q.idleGuarantees(k, u.queue)
		found.message = fmt.Sprintf("%s needs %s, and what is free is kept for the guarantee of %s", nd.subject(), amount(nd.total), state.FirstFew(idle, " and "))
		found.remedy = "wait for running tasks to end, or lower that guarantee with muster edit queue"
	}
	return found
}

// idleGuarantees describes the queues beneath one, off the way to a leaf, that have not used all of their guarantee.
func (q *queue) idleGuarantees(k state.Resource, leaf *queue) (idle []string) {
	for _, child := range q.children {
		if kept := child.kept.Max(child.guarantee); leaf.within(child) {
			idle = append(idle, child.idleGuarantees(k, leaf)...)
		} else if kept.Of(k) > child.taken.Of(k) {
			idle = append(idle, fmt.Sprintf("%s (%s unused)", child.name, k.Format(kept.Of(k)-child.taken.Of(k))))
		}
	}
	return idle
}

func (p *pass) insideReservation(r *state.Reservation, c *class) cause {
	found, nd, g := cause{reason: api.ReasonReservation}, c.need, p.viewInside(r, c).behind
	switch offers, sk := allOffers(p.state, nd, r), idleSketch(p.state); {
	case nd.arrange(offers, sk) == nil:
		found.message, found.remedy = nd.beyond(offers, r, sk), "ask for less, or enlarge it with muster edit reservation "+r.Name
	case r.Start > p.now:
		found.message, found.start = fmt.Sprintf("its reservation, %s, starts at %s", r.Name, r.Start), r.Start
	case g != nil && p.place(nd, c, view{inside: r}) != nil:
		return p.behindKept("the free room of reservation "+r.Name, g.job, g.at)
	default:
		status := p.Reservation(r.Name)
		free, all := state.ResourcesOf(api.Resources(status.Free)), state.ResourcesOf(api.Resources(status.Reserved))
		found.message = fmt.Sprintf("%s needs %s, and reservation %s has", nd.subject(), nd.total, r.Name)
		switch k := free.Short(nd.total.Min(wherever(all))); {
		case k == state.Kinds:
			found.message += " enough free, but not where it can use it"
		case free.Of(k) == 0:
			found.message += " nothing free of its " + k.Format(all.Of(k))
		default:
			found.message += fmt.Sprintf(" only %s free of its %s", k.Format(free.Of(k)), k.Format(all.Of(k)))
		}
		found.remedy = "wait for its other tasks to end; see muster get reservation " + r.Name
	}
	return found
}

// impossible explains a need that would not fit even once all had ended that ever does.
func (p *pass) impossible(nd *need, c census) cause {
	var whole, besideServices []offer
	var standing []string
	p.openHosts(nd, func(h *host) bool {
		whole = append(whole, offer{node: &h.node, room: h.size})
		besideServices = append(besideServices, offer{node: &h.node, room: h.size.Minus(h.endless.costOn(&h.node))})
		for _, held := range h.holds {
			if held.reservation != nil && held.until == never && !slices.Contains(standing, held.reservation.Name) {
				standing = append(standing, held.reservation.Name)
			}
		}
		return true
	})
	if sk := idleSketch(p.state); nd.arrange(whole, sk) == nil {
		return cause{
			reason: api.ReasonNoNode, message: nd.beyond(whole, nil, sk) + ", with the nodes and GPUs that take work now",
			remedy: "add nodes, or bring back those that muster get nodes shows as away",
		}
	}
	sk := p.sketch(mayEnd)
	switch fitsBeside := nd.arrange(besideServices, sk) != nil; {
	case fitsBeside && len(standing) == 0:
		return cause{
			reason: api.ReasonAffinity, remedy: "ask for less, or be near by a wider key",
			message: fmt.Sprintf("%s needs %s, which does not fit beside the task that it must be near", nd.subject(), nd.total),
		}
	case fitsBeside:
	case sk.refuser != nil && nd.holds(besideServices) >= len(nd.parts):
		return sk.refusal(nd)
	default:
		return cause{
			reason: api.ReasonResources, remedy: "add nodes, or scale a service down",
			message: fmt.Sprintf("%s needs %s, which does not fit beside the replicas of services, and those do not end (nodes: %s)", nd.subject(), nd.total, c),
		}
	}
	return cause{
		reason: api.ReasonReservation, remedy: "ask for less, or see muster get reservations",
		message: fmt.Sprintf("%s needs %s, which does not fit beside the standing reservation %s", nd.subject(), nd.total, state.FirstFew(standing, " and ")),
	}
}

func (p *pass) outOfReach(c *class, k state.Resource) cause {
	q, beside := c.queue(), "the guarantees of other queues"
	if q.ceiling.Covers(c.need.total) {
		beside += ", services and standing reservations"
	}
	return cause{
		reason: api.ReasonGuarantee, remedy: "ask for less, add nodes, or lower a guarantee with muster edit queue",
		message: fmt.Sprintf("%s needs %s, and queue %s can have at most %s beside %s", c.need.subject(), k.Format(c.need.total.Of(k)), q.name, k.Format(p.reach(q).Of(k)), beside),
	}
}

func (p *pass) freeOffers(c *class) (offers []offer) {
	p.candidates(c.shape, false, func(h *host) bool {
		if c.need.suits(&h.node) == fits {
			offers = append(offers, offer{node: &h.node, room: h.free})
		}
		return true
	})
	return offers
}

func (p *pass) placeIgnoringHolds(c *class) []state.NodeID {
	return c.need.arrange(p.freeOffers(c), p.sketch(nil))
}

func (p *pass) busy(c *class, census census) cause {
	nd := c.need
	found := cause{reason: api.ReasonResources, remedy: "wait for running tasks to end; a higher --priority goes first within its queue"}
	switch room := nd.holds(p.freeOffers(c)); {
	case len(nd.parts) == 1:
		found.message = fmt.Sprintf("%s needs %s, and no node has that free (%s); the nearest is %s, with %s", nd.subject(), nd.total, census, census.example.Name, census.example.Free())
	case nd.apart:
		found.message = fmt.Sprintf("%s needs %d nodes at once, with up to %s each; there is room on %d (%s)", nd.subject(), len(nd.parts), nd.largest().amount, room, census)
	default:
		found.message = fmt.Sprintf("%s needs %s at once; there is room for %d of its tasks of %s (nodes: %s)", nd.subject(), nd.total, room, nd.largest().amount, census)
	}
	return found
}

func (p *pass) promised(found cause, pr *promise) cause {
	var nodes []state.NodeID
	for _, room := range pr.rooms {
		nodes = append(nodes, room.Node)
	}
	if pr.at == never {
		found.message += "; it is next, and room is gathered for it on " + p.nodeNames(nodes) + ", but no time limits tell by when"
	} else {
		found.message, found.start = found.message+"; it is next, and is promised room on "+p.nodeNames(nodes), pr.at
		if pr.at <= p.now+1 { // those in its way have been told to stop, or are about to be
			found.start = p.now.Add(p.state.Policy.Grace)
		}
	}
	if found.reason == api.ReasonResources {
		found.remedy = "wait: no job behind it may delay it"
	}
	return found
}
