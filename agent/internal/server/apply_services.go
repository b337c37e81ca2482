package server

import (
	"fmt"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

func (f *file) applyBalancers(tx *leader.Tx) error {
	for _, e := range f.balancers {
		var before api.Object
		if old, err := tx.State.FindBalancer(e.object.Name); err == nil {
			before = old.Manifest()
		}
		b := state.NewBalancer(e.object)
		if err := tx.Apply(b); err != nil {
			return f.failed(e.at, err)
		}
		f.record(tx, e.at, "balancer", b.Name, before, b.Manifest())
	}
	return nil
}

func (f *file) addService(at int, m *api.Service) error {
	if err := m.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	named, err := f.call.caller.ownerOf(m.User)
	if err != nil {
		return err
	}
	// Only for its groups: who may replace it is decided in the request's turn.
	owner, _ := f.call.serviceOwner(f.call.leader.Store.View(), m, named)
	f.services, f.owners = append(f.services, owned[*api.Service]{entry[*api.Service]{at, m}, named}), append(f.owners, owner)
	return nil
}

// serviceOwner is who a service is to run as. named is who a job with its fields would. One that
// exists is replaced only by its owner or an admin.
func (c *call) serviceOwner(s *state.State, m *api.Service, named state.User) (state.User, error) {
	v := s.Service(m.Name)
	if v == nil {
		return named, nil
	}
	j := wantedJob(s, v)
	return c.caller.successor(j.Owner, m.User, named), c.caller.needOwner(j)
}

func (f *file) applyServices(tx *leader.Tx) error {
	for _, e := range f.services {
		if err := f.applyService(tx, e); err != nil {
			return f.failed(e.at, err)
		}
	}
	return nil
}

func (f *file) applyService(tx *leader.Tx, e owned[*api.Service]) error {
	s, m := tx.State, e.object
	owner, err := f.call.serviceOwner(s, m, e.owner)
	if err != nil {
		return err
	}
	var before api.Object
	if old := s.Service(m.Name); old != nil {
		before = s.ServiceManifest(old, true)
	} else if err := scheduler.CheckJobCount(s, owner); err != nil {
		return err
	}
	who := f.call.submitter(owner)
	command, err := scheduler.AdmitService(s, m, who)
	if err != nil {
		return err
	}
	if err := tx.Apply(command); err != nil {
		return err
	}
	f.record(tx, e.at, "service", m.Name, before, s.ServiceManifest(s.Service(m.Name), true))
	f.results[e.at].Warnings = serviceWarnings(s, m, command.Spec, who)
	return nil
}

// serviceWarnings says why no replica could run as the pool is. That is not refused, as it is of a job, since nodes may yet join.
func serviceWarnings(s *state.State, m *api.Service, spec *state.Spec, who scheduler.Submitter) []string {
	if _, _, err := scheduler.Admit(s, &m.Job, who, nil); api.CodeOf(err) == api.Invalid {
		return []string{fmt.Sprintf("its replicas will wait: %v", err)}
	}
	allowed := func(n *state.Node) bool {
		return spec.Require.Matches(n.Labels) && (spec.Placing.Burst || n.Labels[api.RoleLabel] != api.BurstRole)
	}
	if !hasNode(s, spec.Queue, allowed) {
		return []string{"its replicas will wait: every node that runs tasks is ruled out by its require, by its queue's, or for want of burst: true"}
	}
	return nil
}
