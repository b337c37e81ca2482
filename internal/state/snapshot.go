package state

import (
	"errors"
	"io"
	"math"

	"github.com/muster/muster/api"
)

// A snapshot is a stream of records, so that neither end holds it whole: a
// header, then one record for each item, then a last one that tells a whole stream from a cut one.
type record struct {
	Format   int         `cbor:"1,keyasint,omitempty"`
	Counters *counters   `cbor:"2,keyasint,omitempty"`
	Node     *Node       `cbor:"3,keyasint,omitempty"`
	Job      *Job        `cbor:"4,keyasint,omitempty"`
	Task     *Task       `cbor:"5,keyasint,omitempty"` // of the job before it
	Digest   string      `cbor:"6,keyasint,omitempty"`
	Env      *sharedEnv  `cbor:"7,keyasint,omitempty"`
	UID      uint32      `cbor:"8,keyasint,omitempty"`
	User     *userRecord `cbor:"9,keyasint,omitempty"`
	Edge     *edge       `cbor:"10,keyasint,omitempty"`
	Receipt  *Receipt    `cbor:"11,keyasint,omitempty"`
	Last     bool        `cbor:"12,keyasint,omitempty"`

	Queue       *Queue       `cbor:"13,keyasint,omitempty"`
	Reservation *Reservation `cbor:"14,keyasint,omitempty"`
	Account     *Account     `cbor:"15,keyasint,omitempty"`
	Total       *Total       `cbor:"16,keyasint,omitempty"`
	Service     *Service     `cbor:"17,keyasint,omitempty"`
	Workflow    *Workflow    `cbor:"18,keyasint,omitempty"`
	Instance    *Instance    `cbor:"19,keyasint,omitempty"`
	Past        *Past        `cbor:"20,keyasint,omitempty"`
	Event       *Event       `cbor:"21,keyasint,omitempty"`
	Document    *Document    `cbor:"22,keyasint,omitempty"`
}

// WriteTo writes a snapshot. Equal states give equal bytes. Call it on a clone, and commands can go on meanwhile.
func (s *State) WriteTo(w io.Writer) (written int64, err error) {
	put := func(r record) bool {
		var data []byte
		if err == nil {
			data, err = codec().enc.Marshal(r)
		}
		if err == nil {
			var n int
			n, err = w.Write(data)
			written += int64(n)
		}
		return err == nil
	}
	put(record{Format: s.Level, Counters: &s.counters})
	s.nodes.Scan(func(_ NodeID, n *Node) bool { return put(record{Node: n}) })
	s.jobs.Scan(func(_ api.JobID, j *Job) bool {
		put(record{Job: j})
		j.tasks.Scan(func(_ int, t *Task) bool { return put(record{Task: t}) })
		return err == nil
	})
	s.envs.Scan(func(digest string, env sharedEnv) bool { return put(record{Digest: digest, Env: &env}) })
	s.users.Scan(func(uid uint32, user userRecord) bool { return put(record{UID: uid, User: &user}) })
	s.edges.Scan(func(e edge) bool { return put(record{Edge: &e}) })
	s.receipts.inOrder.Scan(func(_ uint64, r Receipt) bool { return put(record{Receipt: &r}) })
	s.queues.Scan(func(_ string, q *Queue) bool { return put(record{Queue: q}) })
	s.reservations.Scan(func(_ string, r *Reservation) bool { return put(record{Reservation: r}) })
	s.accounts.ascend(accountKey{}, func(a Account) bool { return put(record{Account: &a}) })
	s.ledger.ascend(totalKey{day: math.MinInt64}, func(t Total) bool { return put(record{Total: &t}) })
	s.services.Scan(func(_ string, v *Service) bool { return put(record{Service: v}) })
	s.workflows.Scan(func(_ string, w *Workflow) bool { return put(record{Workflow: w}) })
	s.instances.Scan(func(i keyed) bool { return put(record{Instance: i.Instance}) })
	s.past.Scan(func(p Past) bool { return put(record{Past: &p}) })
	s.documents.Scan(func(d Document) bool { return put(record{Document: &d}) })
	for e := range s.EventsAfter(0) {
		put(record{Event: e})
	}
	put(record{Last: true})
	return written, err
}

// Read reads a snapshot. It refuses one that holds anything it does not know.
func Read(from io.Reader) (*State, error) {
	s, dec := New(), codec().dec.NewDecoder(from)
	var header record
	err := dec.Decode(&header)
	if err == nil && header.Counters == nil {
		err = errors.New("it has no header")
	}
	if err != nil || header.Format > Format {
		return nil, unreadable("the snapshot", header.Format, err)
	}
	s.counters = *header.Counters
	var job *Job
	for {
		var r record
		if err := dec.Decode(&r); err != nil {
			return nil, unreadable("the snapshot", header.Format, err)
		}
		switch {
		case r.Last:
			return s, nil
		case r.Node != nil:
			s.arrange(r.Node)
			r.Node.setLabels(r.Node.Labels)
			s.nodes.Set(r.Node.ID, r.Node)
		case r.Job != nil:
			job = r.Job
			s.restoreJob(job)
		case r.Task != nil && job != nil:
			job.store(r.Task)
			if n := s.Node(r.Task.Node); n != nil && r.Task.State == api.Running { // they come in order
				n.running = append(n.running, placed{job.ID, r.Task.Position})
			}
		case r.Env != nil:
			s.envs.Set(r.Digest, *r.Env)
		case r.User != nil:
			s.users.Set(r.UID, *r.User)
		case r.Edge != nil:
			s.edges.Set(*r.Edge)
		case r.Receipt != nil:
			s.receipts.add(*r.Receipt)
		case r.Queue != nil:
			s.queues.Set(r.Queue.Name, r.Queue)
		case r.Reservation != nil:
			s.reservations.Set(r.Reservation.Name, r.Reservation)
		case r.Account != nil:
			*s.editAccount(r.Account.UID, r.Account.Queue) = *r.Account
		case r.Total != nil:
			*s.editTotal(r.Total.Day, r.Total.User, r.Total.Queue) = *r.Total
		case r.Service != nil:
			s.services.Set(r.Service.Name, r.Service)
		case r.Workflow != nil:
			s.workflows.Set(r.Workflow.Name, r.Workflow)
			s.relink(r.Workflow.Name, nil, r.Workflow.Wanted().DependsOn)
		case r.Instance != nil:
			s.indexInstance(r.Instance)
		case r.Past != nil:
			s.past.Set(*r.Past)
		case r.Document != nil:
			s.documents.Set(*r.Document)
		case r.Event != nil && r.Event.Trail < trails:
			s.events[r.Event.Trail].Load(r.Event.ID, r.Event)
		default:
			return nil, unreadable("the snapshot", header.Format, errors.New("a record is out of place"))
		}
	}
}

func (s *State) restoreJob(j *Job) {
	if s.jobs.Set(j.ID, j); j.Ended == 0 {
		s.unfinished.Insert(j.ID)
	} else {
		s.finished.Set(ending{j.Ended, j.ID})
	}
}
