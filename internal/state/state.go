// Package state is the pool's replicated state machine. It records decisions
// and rechecks their invariants; it makes none by policy, does no I/O and reads
// no clock, so that the same commands give the same state everywhere.
//
// The cbor keys of its types are the stored format. A key keeps its meaning for good.
package state

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
)

// Time is Unix nanoseconds by the leader's clock. 0 is "not set".
type Time int64

// At converts a time; the zero time gives 0.
func At(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixNano())
}

// Time is the inverse of [At], in UTC.
func (t Time) Time() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(t)).UTC()
}

// Add is t plus d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub is the time from o to t.
func (t Time) Sub(o Time) time.Duration { return time.Duration(t - o) }

// String is RFC 3339, to the second.
func (t Time) String() string { return t.Time().Format(time.RFC3339) }

// Sooner is the earlier of two times, where 0 means never.
func Sooner(a, b Time) Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// State is everything that the pool agrees on. What its methods return must
// not be changed, and is valid until the next command.
type State struct {
	counters
	jobs     btree.Map[api.JobID, *Job]
	nodes    btree.Map[NodeID, *Node]
	envs     btree.Map[string, sharedEnv]
	users    btree.Map[uint32, userRecord]
	edges    *btree.BTreeG[edge]
	receipts receipts

	queues       btree.Map[string, *Queue]
	reservations btree.Map[string, *Reservation]
	services     btree.Map[string, *Service]
	documents    *btree.BTreeG[Document]
	accounts     table[accountKey, Account]
	ledger       table[totalKey, Total]

	workflows btree.Map[string, *Workflow]
	instances *btree.BTreeG[keyed]
	past      *btree.BTreeG[Past]

	events eventTrails

	// Indexes, which a snapshot leaves out.
	unfinished btree.Set[api.JobID]
	finished   *btree.BTreeG[ending]
	open       *btree.BTreeG[phased] // the instances that are not over
	reliances  *btree.BTreeG[reliance]

	// writer marks the records and the tally that no clone shares, which may be changed in place.
	writer, tallyWriter *byte
	recentJobs          recent[api.JobID, Job]
	recentNodes         recent[NodeID, Node]
	recentQueues        recent[string, Queue]
	// editedJob and editedNode are the latest of those, which a command and its observers ask for many times.
	editedJob  *Job
	editedNode *Node
	// arranged is that of the latest node to register. The next is mostly alike.
	arranged arrangement
	changes  Changes
}

type counters struct {
	Now     Time      `cbor:"1,keyasint"`
	LastJob api.JobID `cbor:"2,keyasint"`
	Policy  Policy    `cbor:"3,keyasint"`
	Epoch   uint64    `cbor:"4,keyasint"`
	Gaps    []Gap     `cbor:"5,keyasint,omitempty"`
	// Level is the highest format level of any command so far, and so that of a snapshot.
	Level int `cbor:"6,keyasint"`
	// Balancers are in the order in which they were made. The list is never changed in place.
	Balancers []*Balancer `cbor:"7,keyasint,omitempty"`
	// BookedCounts is what all tasks have of counted resources.
	BookedCounts Counts   `cbor:"8,keyasint,omitempty"`
	Requests     Requests `cbor:"9,keyasint"`
	LastEvent    uint64   `cbor:"10,keyasint,omitempty"`
}

type userRecord struct {
	Unfinished int       `cbor:"1,keyasint"`
	LastJob    api.JobID `cbor:"2,keyasint"`
	Runs       []PastRun `cbor:"3,keyasint,omitempty"`
	writer     *byte
}

type ending struct {
	at  Time
	job api.JobID
}

// TaskRef names a task, and the node that it runs or ran on.
type TaskRef struct {
	Node     NodeID
	Job      api.JobID
	Position int
}

// New returns the state of a pool that has just been founded.
func New() *State {
	s := &State{
		accounts: newTable[accountKey, Account](), ledger: newTable[totalKey, Total](),
		counters: counters{Policy: NewPolicy(&api.Policy{}), Epoch: firstEpoch, Level: 1, Balancers: []*Balancer{builtInBalancer()}},
		edges: newTree(func(a, b edge) int {
			return cmp.Or(cmp.Compare(a.Up, b.Up), cmp.Compare(a.When, b.When), cmp.Compare(a.Task, b.Task), cmp.Compare(a.Down, b.Down))
		}),
		receipts:  newReceipts(),
		finished:  newTree(func(a, b ending) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job)) }),
		instances: newTree(func(a, b keyed) int { return a.key.Compare(b.key) }),
		past:      newTree(func(a, b Past) int { return InstanceKey{a.Workflow, a.Last}.Compare(InstanceKey{b.Workflow, b.Last}) }),
		open:      newTree(func(a, b phased) int { return cmp.Or(cmp.Compare(a.phase, b.phase), a.key.Compare(b.key)) }),
		reliances: newTree(func(a, b reliance) int { return cmp.Or(cmp.Compare(a.on, b.on), cmp.Compare(a.of, b.of)) }),
		documents: newTree(func(a, b Document) int { return a.compare(b.DocumentKey) }),
		writer:    new(byte),
	}
	s.queues.Set(api.DefaultQueue, &Queue{Name: api.DefaultQueue, Rules: NewRules(&api.Queue{})})
	return s
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(func(a, b T) bool { return compare(a, b) < 0 }, btree.Options{NoLocks: true})
}

// Clone returns an independent state in constant time: the two share
// everything until one of them changes it. It counts as a change of s.
func (s *State) Clone() *State {
	s.writer = new(byte)
	return &State{
		counters: s.counters, jobs: *s.jobs.Copy(), nodes: *s.nodes.Copy(), envs: *s.envs.Copy(), users: *s.users.Copy(),
		edges: s.edges.Copy(), receipts: s.receipts.clone(), unfinished: *s.unfinished.Copy(), finished: s.finished.Copy(),
		queues: *s.queues.Copy(), reservations: *s.reservations.Copy(), accounts: s.accounts.clone(), ledger: s.ledger.clone(),
		services: *s.services.Copy(), workflows: *s.workflows.Copy(), instances: s.instances.Copy(), past: s.past.Copy(), open: s.open.Copy(),
		reliances: s.reliances.Copy(), documents: s.documents.Copy(), events: s.events.clone(), writer: new(byte), changes: s.changes.clipped(),
	}
}

// Job returns a job, or nil.
func (s *State) Job(id api.JobID) *Job {
	if j := s.editedJob; j != nil && j.ID == id {
		return j
	}
	return s.otherJob(id)
}

func (s *State) otherJob(id api.JobID) *Job {
	if j := s.recentJobs.get(uint64(id), id); j != nil {
		return j
	}
	j, _ := s.jobs.Get(id)
	return j
}

// Jobs yields the jobs whose ids are from one to another, both included.
func (s *State) Jobs(from, to api.JobID) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		s.jobs.Ascend(from, func(id api.JobID, j *Job) bool { return id <= to && yield(j) })
	}
}

// Unfinished yields the jobs that have not ended, by id.
func (s *State) Unfinished() iter.Seq[*Job] { return s.JobsAfter(0, false) }

// JobsAfter yields the jobs with higher ids than one, by id. It passes over those that have ended, unless told.
func (s *State) JobsAfter(id api.JobID, ended bool) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		if ended {
			s.jobs.Ascend(id, func(_ api.JobID, j *Job) bool { return j.ID == id || yield(j) })
		} else {
			s.unfinished.Ascend(id, func(next api.JobID) bool { return next == id || yield(s.Job(next)) })
		}
	}
}

// LatestJobs is [State.JobsAfter] from the other end.
func (s *State) LatestJobs(ended bool) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		if ended {
			s.jobs.Reverse(func(_ api.JobID, j *Job) bool { return yield(j) })
		} else {
			s.unfinished.Reverse(func(id api.JobID) bool { return yield(s.Job(id)) })
		}
	}
}

// Finished yields the jobs that have ended, in the order in which they did.
func (s *State) Finished() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		s.finished.Scan(func(e ending) bool { return yield(s.Job(e.job)) })
	}
}

// FinishedSince yields those of them that ended at a time or later.
func (s *State) FinishedSince(at Time) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		s.finished.Ascend(ending{at: at}, func(e ending) bool { return yield(s.Job(e.job)) })
	}
}

// JobCounts is the number of jobs that have not ended, and that have.
func (s *State) JobCounts() (unfinished, finished int) { return s.unfinished.Len(), s.finished.Len() }

// UserJobs is the number of a user's jobs that have not ended, and the id of the newest that they submitted.
func (s *State) UserJobs(uid uint32) (unfinished int, last api.JobID) {
	u, _ := s.users.Get(uid)
	return u.Unfinished, u.LastJob
}

// Node returns a node, or nil.
func (s *State) Node(id NodeID) *Node {
	if n := s.editedNode; n != nil && n.ID == id {
		return n
	} else if n := s.recentNodes.get(hashOf(id), id); n != nil {
		return n
	}
	n, _ := s.nodes.Get(id)
	return n
}

// Nodes yields every node, by id.
func (s *State) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		s.nodes.Scan(func(_ NodeID, n *Node) bool { return yield(n) })
	}
}

// SomeNodes yields up to so many nodes, each far by id from those before it.
func (s *State) SomeNodes(most int) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		// A power of two, or some would come twice.
		for i := range uint32(1) << bits.Len(uint(min(most, s.nodes.Len()))) / 2 {
			_, n, _ := s.nodes.GetAt(int(uint64(bits.Reverse32(i)) * uint64(s.nodes.Len()) >> 32))
			if !yield(n) {
				return
			}
		}
	}
}

// TasksOn lists the tasks that hold room on a node.
func (s *State) TasksOn(id NodeID) (refs []TaskRef) {
	if n := s.Node(id); n != nil {
		for _, t := range n.running {
			refs = append(refs, TaskRef{id, t.job, t.position})
		}
	}
	return refs
}

// editJob returns a job that exists, to be changed.
func (s *State) editJob(id api.JobID) *Job {
	j := s.Job(id)
	if j.writer != s.writer {
		j = j.clone()
		j.writer = s.writer
		s.jobs.Set(id, j)
	}
	if j != s.editedJob {
		s.editedJob = j
		s.recentJobs.put(uint64(id), id, j, s.jobs.Len())
	}
	s.changes.Jobs = append(s.changes.Jobs, id)
	return j
}

// editNode returns a node that exists, to be changed. Its exported maps and slices are replaced, never changed in place.
func (s *State) editNode(id NodeID) *Node {
	n := s.Node(id)
	if n.writer != s.writer {
		n = new(*n)
		n.writer, n.running = s.writer, slices.Clone(n.running)
		s.nodes.Set(id, n)
	}
	if n != s.editedNode {
		s.editedNode = n
		s.recentNodes.put(hashOf(id), id, n, spread*s.nodes.Len())
	}
	s.changes.Nodes = append(s.changes.Nodes, id)
	return n
}
