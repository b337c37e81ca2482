package state

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/api"
)

const (
	defaultMinReady = 5 * time.Second
	defaultBackOff  = time.Second
)

// Service is replicas that are kept running. Each revision is a job that does not end by itself, whose tasks
// are its replicas; package controller adds and stops them. A Service is never changed in place.
type Service struct {
	Name     string        `cbor:"1,keyasint"`
	Replicas int           `cbor:"2,keyasint,omitempty"`
	MinReady time.Duration `cbor:"3,keyasint,omitempty"`
	// Revisions are those whose jobs have not been retired, the wanted one last.
	Revisions []Revision `cbor:"4,keyasint"`
	// Proven is the job of the last revision of which all replicas were ready at once, or 0.
	Proven api.JobID `cbor:"5,keyasint,omitempty"`
}

// Revision is one form of a service.
type Revision struct {
	_      struct{} `cbor:",toarray"`
	Number int
	Job    api.JobID
}

// Wanted is the latest revision.
func (v *Service) Wanted() Revision { return v.Revisions[len(v.Revisions)-1] }

// Service returns a service, or nil.
func (s *State) Service(name string) *Service {
	v, _ := s.services.Get(name)
	return v
}

// FindService returns a service, or an error that says that there is none.
func (s *State) FindService(name string) (*Service, error) {
	if v := s.Service(name); v != nil {
		return v, nil
	}
	return nil, api.NotFound.Errorf("service %q does not exist: `muster get services` lists them", name)
}

// Services yields all of them by name.
func (s *State) Services() iter.Seq[*Service] {
	return func(yield func(*Service) bool) {
		s.services.Scan(func(_ string, v *Service) bool { return yield(v) })
	}
}

// putService counts as a change of its jobs, whose spread may be a share of its replicas.
func (s *State) putService(v *Service) {
	s.services.Set(v.Name, v)
	for _, r := range v.Revisions {
		s.changes.Jobs = append(s.changes.Jobs, r.Job)
	}
}

// TaskCount is the number of a job's tasks, or of the replicas that its service wants.
func (s *State) TaskCount(spec *Spec) int {
	if spec.Service == "" {
		return spec.Array.Len()
	} else if v := s.Service(spec.Service); v != nil {
		return v.Replicas
	}
	return 0
}

// SetService makes a service, or replaces it. A spec or an owner that none of its revisions has begins a new one.
type SetService struct {
	Spec *Spec `cbor:"1,keyasint"`
	// Env is what [State.NewEnv] returned.
	Env      []string      `cbor:"2,keyasint,omitempty"`
	Owner    User          `cbor:"3,keyasint"`
	Replicas int           `cbor:"4,keyasint,omitempty"`
	MinReady time.Duration `cbor:"5,keyasint,omitempty"`
}

// NewSetService fills in the defaults of a valid service. spec is that of its job's fields, and env what that refers to.
func (s *State) NewSetService(m *api.Service, spec *Spec, env []string, owner User) *SetService {
	spec = new(*spec)
	if spec.Service = m.Name; m.RetryDelay == nil {
		spec.RetryDelay = defaultBackOff
	}
	spec.Placing.BurstLast, spec.Placing.DeletionCost = m.BurstLast, m.DeletionCost
	// An index is then its own position.
	spec.Array.Array, _ = api.ParseArray("0-" + strconv.Itoa(maxReplicaIndex))
	return &SetService{
		Spec: spec, Env: s.NewEnv(spec, env), Owner: owner,
		Replicas: *cmp.Or(m.Replicas, new(1)), MinReady: time.Duration(*cmp.Or(m.MinReady, new(api.Duration(defaultMinReady)))),
	}
}

// ServiceManifest is the inverse of [State.NewSetService]. With secrets it includes the environment and the script.
func (s *State) ServiceManifest(v *Service, secrets bool) *api.Service {
	j := s.Job(v.Wanted().Job)
	m := &api.Service{Job: *s.Manifest(j, secrets), Replicas: new(v.Replicas), MinReady: new(api.Duration(v.MinReady))}
	m.BurstLast, m.DeletionCost = j.Spec.Placing.BurstLast, j.Spec.Placing.DeletionCost
	if m.Kind, m.ID, m.Array = api.KindService, 0, (api.Array{}); j.Spec.RetryDelay != defaultBackOff {
		m.RetryDelay = new(api.Duration(j.Spec.RetryDelay))
	}
	return m
}

func (c *SetService) apply(s *State) error {
	v := *cmp.Or(s.Service(c.Spec.Service), &Service{Name: c.Spec.Service})
	wanted := stored(*c.Spec)
	same := slices.IndexFunc(v.Revisions, func(r Revision) bool {
		j := s.Job(r.Job)
		return j.Owner.Is(c.Owner) && stored(*j.Spec) == wanted
	})
	unchanged := same >= 0 && same == len(v.Revisions)-1
	if err := s.TakesJobs(c.Spec.Queue); err != nil && (!unchanged || c.Replicas > v.Replicas) {
		return err
	}
	next := Revision{Number: 1}
	if len(v.Revisions) > 0 {
		next.Number += v.Wanted().Number
	}
	switch {
	case unchanged:
	case same >= 0: // going back keeps the replicas that are left
		next.Job = v.Revisions[same].Job
		v.Revisions = slices.Concat(v.Revisions[:same], v.Revisions[same+1:], []Revision{next})
	default:
		if err := s.holdEnv(c.Spec.Program.Env, c.Env); err != nil {
			return err
		}
		j := s.addJob(c.Spec, c.Owner)
		if j.Waiting, next.Job = nil, j.ID; len(v.Revisions) > 0 {
			j.FencedUntil = s.Job(v.Wanted().Job).FencedUntil
		}
		v.Revisions = append(slices.Clip(v.Revisions), next)
		s.noteRequest(c.Spec, c.Replicas)
	}
	v.Replicas, v.MinReady = c.Replicas, c.MinReady
	s.putService(&v)
	return nil
}

// ScaleService sets the number of replicas.
type ScaleService struct {
	Name     string `cbor:"1,keyasint"`
	Replicas int    `cbor:"2,keyasint,omitempty"`
}

func (c *ScaleService) apply(s *State) error {
	v, err := s.FindService(c.Name)
	if err != nil {
		return err
	}
	if err := s.TakesJobs(s.Job(v.Wanted().Job).Spec.Queue); err != nil && c.Replicas > v.Replicas {
		return err
	}
	v = new(*v)
	v.Replicas = c.Replicas
	s.putService(v)
	return nil
}

// DeleteService removes a service, and stops its replicas.
type DeleteService struct {
	Name string `cbor:"1,keyasint"`
	By   string `cbor:"2,keyasint"`
}

func (c *DeleteService) apply(s *State) error {
	v, err := s.FindService(c.Name)
	if err != nil {
		return err
	}
	s.services.Delete(v.Name)
	for _, r := range v.Revisions {
		s.cancelWhole(s.editJob(r.Job), Outcome{Reason: api.ReasonCancelled, Message: "its service was deleted by " + c.By}, 0)
	}
	return nil
}

// SettleService retires the jobs of some earlier revisions. With Proven it records that the wanted one works.
type SettleService struct {
	Name   string      `cbor:"1,keyasint"`
	Retire []api.JobID `cbor:"2,keyasint,omitempty"`
	Proven bool        `cbor:"3,keyasint,omitempty"`
}

func (c *SettleService) apply(s *State) error {
	old, err := s.FindService(c.Name)
	if err != nil {
		return err
	}
	v := *old
	v.Revisions = nil
	for _, r := range old.Revisions {
		if r == old.Wanted() || !slices.Contains(c.Retire, r.Job) {
			v.Revisions = append(v.Revisions, r)
		} else if s.cancelWhole(s.editJob(r.Job), Outcome{Reason: api.ReasonCancelled, Message: "its revision was replaced"}, 0); r.Job == v.Proven {
			v.Proven = 0
		}
	}
	if c.Proven {
		v.Proven = v.Wanted().Job
	}
	s.putService(&v)
	return nil
}

// plainJob returns a job that has not ended, and that users steer as a job.
func (s *State) plainJob(id api.JobID) (*Job, error) {
	j, err := s.openJob(id)
	if err == nil && j.Spec.Service != "" {
		return nil, api.Conflict.Errorf("job %d runs the replicas of service %s: use muster scale, apply or delete service", id, j.Spec.Service)
	}
	return j, err
}
