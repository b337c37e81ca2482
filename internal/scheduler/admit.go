package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// Submitter is whom a job is to run as, and the rights of whoever asks for that.
type Submitter struct {
	User state.User
	// Groups names the user's groups.
	Groups []string
	Admin  bool
}

func (who Submitter) among(users []string) bool {
	return slices.ContainsFunc(users, func(name string) bool {
		group, isGroup := strings.CutPrefix(name, "@")
		return name == who.User.Name || isGroup && slices.Contains(who.Groups, group)
	})
}

// Admit turns a valid job into a spec, with its queue and that queue's defaults, or says why the pool refuses
// it. It also returns the environment. For a change of a job, old is its spec, and what stays as it was is not checked again.
func Admit(s *state.State, job *api.Job, who Submitter, old *state.Spec) (*state.Spec, []string, error) {
	spec, env := state.NewSpec(job)
	leaf, err := s.FindLeaf(cmp.Or(job.Queue, route(s, job, who)))
	if err != nil {
		return nil, nil, err
	}
	spec.Queue = leaf.Name // which all its jobs then share
	if fillDefaults(s, spec, job); spec.Placing.NUMA != fit.None && !spec.CPUs.Whole() {
		return nil, nil, api.Invalid.Errorf("numa needs CPUs of the task's own, and the default of queue %q is %s: ask for a whole number", spec.Queue, spec.CPUs)
	}
	old = cmp.Or(old, &state.Spec{})
	if old.Queue == spec.Queue { // defaults that have come since do not reach it
		if spec.DefaultMem = old.DefaultMem; job.Time == 0 && old.Time == 0 {
			spec.Time = 0
		}
	}
	if spec.Placing.Exclusive {
		fillNodes(s, spec, who.User)
	}
	err = cmp.Or(checkQueues(s, spec, old, who), checkReservation(s, spec, old, who))
	if err == nil && !job.Hold && !sameRoom(old, spec) {
		err = checkSize(s, spec, who.User)
	}
	return spec, env, err
}

// AdmitService is [Admit] for a valid service. One that no node could run is let in, to wait for such a node.
func AdmitService(s *state.State, m *api.Service, who Submitter) (*state.SetService, error) {
	job := m.Job
	job.Hold = true
	var old *state.Spec
	if v := s.Service(m.Name); v != nil {
		old = s.Job(v.Wanted().Job).Spec
	}
	spec, env, err := Admit(s, &job, who, old)
	if err != nil {
		return nil, err
	}
	if job.Time == 0 { // a queue's default time is for work that is meant to end
		spec.Time = 0
		capTime(s, spec)
	}
	return s.NewSetService(m, spec, env, who.User), nil
}

// CheckJobCount refuses a user one more job than the policy allows.
func CheckJobCount(s *state.State, owner state.User) error {
	if n, _ := s.UserJobs(owner.UID); n >= s.Policy.WaitingJobs {
		return api.TooLarge.Errorf("%s has %d unfinished jobs, which is the limit (limits.waitingJobs in the policy); an array counts as one job", owner.Name, n)
	}
	return nil
}

func sameRoom(a, b *state.Spec) bool {
	return a.Queue == b.Queue && a.SameRoom(b) && a.Reservation == b.Reservation
}

func route(s *state.State, job *api.Job, who Submitter) string {
	for _, r := range s.Policy.Routes {
		if (r.User == "" || r.User == who.User.Name) && (r.Group == "" || slices.Contains(who.Groups, r.Group)) && r.Selector.Matches(job.Labels) {
			return r.Queue
		}
	}
	return s.Policy.DefaultQueue
}

func fillDefaults(s *state.State, spec *state.Spec, job *api.Job) {
	cpus := job.Resources.CPUs
	for q := range s.Path(spec.Queue) {
		cpus, spec.DefaultMem, spec.Time = cmp.Or(cpus, q.Rules.DefaultCPUs), cmp.Or(spec.DefaultMem, q.Rules.DefaultMem), cmp.Or(spec.Time, q.Rules.DefaultTime)
	}
	spec.CPUs = cmp.Or(cpus, api.CPU)
	if job.Time == 0 {
		capTime(s, spec)
	}
}

func capTime(s *state.State, spec *state.Spec) {
	for q := range s.Path(spec.Queue) {
		if most := q.Rules.MaxTime; most > 0 && (spec.Time == 0 || spec.Time > most) {
			spec.Time = most
		}
	}
}

func checkQueues(s *state.State, spec, old *state.Spec, who Submitter) error {
	var maxPriority *int
	setBy := spec.Queue
	for q := range s.Path(spec.Queue) {
		r, enters := q.Rules, !state.Within(old.Queue, q.Name)
		if r.MaxPriority != nil && (maxPriority == nil || *r.MaxPriority < *maxPriority) {
			maxPriority, setBy = r.MaxPriority, q.Name
		}
		switch {
		case enters && len(r.Users) > 0 && !who.among(r.Users) && !who.Admin:
			return api.Forbidden.Errorf("permission denied: queue %q is for %s, and not for %s", q.Name, state.FirstFew(r.Users, " and "), who.User.Name)
		case enters && r.JobsPerUser > 0 && s.UserJobsIn(who.User.UID, q.Name) >= r.JobsPerUser:
			return api.TooLarge.Errorf("%s has %d unfinished jobs in queue %q, which is its limit (perUser.jobs); an array counts as one job", who.User.Name, r.JobsPerUser, q.Name)
		case (enters || spec.Time != old.Time) && r.MaxTime > 0 && spec.Time > r.MaxTime:
			return api.Invalid.Errorf("time is %s, and the maxTime of queue %q is %s", api.Duration(spec.Time), q.Name, api.Duration(r.MaxTime))
		case r.PreemptibleOnly && !spec.Evictable() && (enters || old.Evictable()):
			return api.Invalid.Errorf("queue %q takes only jobs that may be evicted: leave out preemptible: false and class: critical, or use another queue", q.Name)
		}
	}
	// Even what the job has already: else a notify job, or one that an admin has raised, could be turned into any work.
	switch most := *cmp.Or(maxPriority, new(api.DefaultMaxPriority)); {
	case who.Admin:
	case spec.Priority > most:
		return api.Forbidden.Errorf("permission denied: only admins may submit or change a job with a priority above %d, the maxPriority of queue %q", most, setBy)
	case spec.Class == api.ClassCritical:
		return api.Forbidden.Errorf("permission denied: only admins may submit or change a job of the class %s", spec.Class)
	}
	return nil
}

func checkReservation(s *state.State, spec, old *state.Spec, who Submitter) error {
	if spec.Reservation == "" || spec.Reservation == old.Reservation && spec.Queue == old.Queue {
		return nil
	}
	switch r, err := s.FindReservation(spec.Reservation); {
	case err != nil:
		return api.Invalid.Errorf("%v", err)
	case r.Buffer:
		return api.Invalid.Errorf("reservation %s is a buffer, which only displaced tasks use, and those without asking", r.Name)
	case len(r.Users)+len(r.Queues) > 0 && !who.among(r.Users) && !r.ForQueue(spec.Queue):
		audience := slices.Clone(r.Users)
		for _, name := range r.Queues {
			audience = append(audience, "queue "+name)
		}
		return api.Forbidden.Errorf("permission denied: reservation %s is for %s", r.Name, state.FirstFew(audience, " and "))
	}
	return nil
}

// leastNeed is what a job needs to run at all.
func leastNeed(s *state.State, spec *state.Spec, uid uint32) *need {
	nd := baseNeed(s, who{uid: uid, spec: spec})
	if spec.Gang == nil {
		return nd.single(0, spec.Request(0, 0))
	}
	return nd.members(spec.Gang.Min, func(position int) state.Resources { return spec.Request(position, 0) })
}

// checkSize refuses a job that could never run. One whose selector matches no node yet is let in, to wait for such a node.
func checkSize(s *state.State, spec *state.Spec, owner state.User) error {
	if spec.Placing.Exclusive { // what no node of any size could hold is refused in those words
		loose := *spec
		loose.Placing.Exclusive = false
		if err := checkSize(s, &loose, owner); err != nil {
			return err
		}
	}
	nd := leastNeed(s, spec, owner.UID)
	if c := beyondLimits(s, spec, nd); c != nil {
		return api.Invalid.Errorf("%s", c.Message)
	}
	if message := nd.beyondPool(s); message != "" {
		return api.Invalid.Errorf("%s", message)
	}
	if nd.fitsOnSample(s) {
		return nil
	}
	switch c := takeCensus(s, nd, s.Nodes(), nil); {
	case c.best == otherUser:
		return api.Invalid.Errorf("no node can run a job of %s: %s", owner.Name, nd.notRoot(c.example))
	case c.best < tooSmall:
		return nil
	case c.best != fits:
		return api.Invalid.Errorf("%s", nd.neverFits(s, c).message)
	}
	r := s.Booking(spec.Reservation)
	if nd.tasks() == 1 && r == nil {
		return nil
	}
	if offers, sk := allOffers(s, nd, r), idleSketch(s); nd.arrange(offers, sk) == nil {
		return api.Invalid.Errorf("%s", nd.beyond(offers, r, sk))
	}
	return nil
}

// fitsOnSample is a quick test that a job outside reservations is not too large. It spares most a look at every node of a large pool.
func (nd *need) fitsOnSample(s *state.State) bool {
	const sampled = 64
	var offers []offer
	largest, idle := nd.largest(), idleSketch(s)
	for n := range s.SomeNodes(sampled) {
		if nd.spec.Reservation != "" || nd.everFits(idle, largest, n) != fits {
			continue
		}
		if offers = append(offers, offer{node: n, room: n.Room()}); len(offers) == len(nd.parts) {
			break
		}
	}
	return len(offers) > 0 && (nd.tasks() == 1 || nd.arrange(offers, idle) != nil)
}

// beyondLimits says so if a need alone is more than a queue allows.
func beyondLimits(s *state.State, spec *state.Spec, nd *need) *api.Finding {
	for q := range s.Path(spec.Queue) {
		for _, l := range []struct {
			reason api.Reason
			field  string
			most   state.Resources
		}{{api.ReasonCapability, "capability", q.Rules.Capability}, {api.ReasonUserLimit, "perUser limit", q.Rules.PerUser}} {
			if k := l.most.Short(nd.total); k != state.Kinds {
				return &api.Finding{
					Reason: l.reason, Remedy: "ask for less, use another queue, or raise the limit with muster edit queue " + q.Name,
					Message: fmt.Sprintf("%s asks for %s, and the %s of queue %q is %s: that is the largest that would fit",
						nd.subject(), k.Format(nd.total.Of(k)), l.field, q.Name, k.Format(l.most.Of(k))),
				}
			}
		}
	}
	return nil
}

// allOffers is the whole of every node that suits a need or, inside a reservation, its part of each.
func allOffers(s *state.State, nd *need, r *state.Reservation) (offers []offer) {
	var rooms map[state.NodeID]state.Resources
	if r != nil {
		rooms = roomsByNode(r.Rooms)
	}
	for n := range s.Nodes() {
		room := n.Room()
		if r != nil {
			if room = n.Reserved(rooms[n.ID]); r.Slot.Mem == 0 && room.CPUs > 0 {
				room.Mem = n.Mem
			}
		}
		if nd.suits(n) == fits && room.CPUs > 0 {
			offers = append(offers, offer{node: n, room: room})
		}
	}
	return offers
}
