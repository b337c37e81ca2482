package server

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/envelope"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// service returns the committed state, and the service in the path.
func (c *call) service() (*state.State, *state.Service, error) {
	view := c.leader.Store.View()
	v, err := view.FindService(c.r.PathValue("service"))
	return view, v, err
}

// wantedJob is that of a service's latest revision, whose owner is the service's.
func wantedJob(s *state.State, v *state.Service) *state.Job { return s.Job(v.Wanted().Job) }

// refuseReplicas is the error for treating the replicas of a service as a job. It is nil for any other job.
func refuseReplicas(j *state.Job, advice string) error {
	if j.Spec.Service == "" {
		return nil
	}
	return api.Conflict.Errorf("job %d runs the replicas of service %s: %s", j.ID, j.Spec.Service, advice)
}

const steerService = "use muster scale, edit service or delete service"

func listServices(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	view := c.leader.Store.View()
	services, err := c.describeServices(view, slices.Collect(view.Services())...)
	if err != nil {
		return err
	}
	return reply(c, services)
}

func getService(c *call) error {
	view, v, err := c.service()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	services, err := c.describeServices(view, v)
	if err != nil {
		return err
	}
	return reply(c, services[0])
}

func (c *call) describeServices(view *state.State, services ...*state.Service) ([]*api.Service, error) {
	causes, described := newCauses(view), []*api.Service{}
	var waiting []*state.Job
	var blocked []*api.ServiceStatus
	for _, v := range services {
		j := wantedJob(view, v)
		m := view.ServiceManifest(v, c.caller.owns(j))
		status, waits := controller.Describe(view, v, causes.now)
		m.Status, status.Resources = status, booking(j.Spec, 0)
		if described = append(described, m); waits != 0 {
			waiting, blocked = append(waiting, view.Job(waits)), append(blocked, status)
		}
	}
	if err := causes.ask(c, waiting...); err != nil {
		return nil, err
	}
	for i, status := range blocked {
		why := causes.of(waiting[i])
		status.Reason, status.Message = why.reason, why.message
	}
	return described, nil
}

func whyService(c *call) error {
	view, v, err := c.service()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	why, err := c.explainService(view, v)
	if err != nil {
		return err
	}
	return reply(c, why)
}

func (c *call) explainService(view *state.State, v *state.Service) (api.ServiceWhy, error) {
	status, waiting := controller.Describe(view, v, newCauses(view).now)
	why := api.Why{Reason: status.Reason, Message: status.Message}
	if waiting != 0 {
		var err error
		if why, err = c.explain(view, view.Job(waiting)); err != nil {
			return api.ServiceWhy{}, err
		}
	}
	switch {
	case status.State == api.ServiceHalted && waiting == 0:
		why.Remedy = fmt.Sprintf("muster logs %s shows what the new replica wrote; apply a manifest that works, or the earlier one", v.Name)
	case status.Reason == api.ReasonRetryDelay:
		why.Remedy = fmt.Sprintf("muster logs %s shows what its replicas wrote", v.Name)
	}
	count := fmt.Sprintf("%d of %d replicas run", status.Running, v.Replicas)
	if status.State == api.ServiceUpdating {
		count += fmt.Sprintf("; those of revision %d, running or not, number %d", status.Revision, status.Updated)
	}
	if why.Message != "" {
		count += "; "
	}
	why.Job, why.Choice = status.Job, nil
	why.Reason, why.Message = cmp.Or(why.Reason, api.Reason(status.State)), count+why.Message
	return api.ServiceWhy{Service: v.Name, State: status.State, Why: why}, nil
}

// changeService commits the command that is made of the service in the path.
func (c *call) changeService(command func(*leader.Tx, *state.Service) (state.Command, error)) error {
	return change(c, func(tx *leader.Tx) (done, error) {
		v, err := tx.State.FindService(c.r.PathValue("service"))
		if err != nil {
			return done{}, err
		}
		if err := c.caller.needOwner(wantedJob(tx.State, v)); err != nil {
			return done{}, err
		}
		made, err := command(tx, v)
		if err != nil {
			return done{}, err
		}
		return done{}, tx.Apply(made)
	})
}

func scaleService(c *call) error {
	scale, err := readBody[envelope.Scale](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if scale.Replicas == nil {
		return api.Invalid.Errorf("scale needs replicas, a number")
	} else if err := limit.CheckReplicas(*scale.Replicas); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	return c.changeService(func(tx *leader.Tx, v *state.Service) (state.Command, error) {
		c.note(tx, "scale", "service", v.Name, fmt.Sprintf("replicas: %d -> %d", v.Replicas, *scale.Replicas))
		return &state.ScaleService{Name: v.Name, Replicas: *scale.Replicas}, nil
	})
}

func deleteService(c *call) error {
	_, err := readBody[struct{}](c)
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	return c.changeService(func(tx *leader.Tx, v *state.Service) (state.Command, error) {
		c.note(tx, "delete", "service", v.Name, "")
		return &state.DeleteService{Name: v.Name, By: c.caller.Name}, nil
	})
}
