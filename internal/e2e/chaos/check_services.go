package chaos

import (
	"slices"

	"github.com/muster/muster/api"
)

// A serviceChange is a service as a client applied it.
type serviceChange struct {
	request
	Name     string
	Replicas int
}

// A service is what the pool says of one, and how many of its processes the kernel has.
type service struct {
	Name      string
	Replicas  int
	Status    api.ServiceStatus
	Processes int
}

func (v service) isAmiss() bool {
	settled := v.Status.State == api.ServiceRunning && v.Status.Ready == v.Replicas
	return !settled || v.Processes != v.Replicas
}

func (d *dossier) servicesReturn(complain complain) {
	for _, c := range d.ServiceChanges {
		if c.Answer == refused {
			complain("service %s was refused through %s: %s", c.Name, c.Via, c.Error)
		} else if c.Answer == acknowledged && !slices.ContainsFunc(d.Services, func(v service) bool { return v.Name == c.Name }) {
			complain("service %s was acknowledged, and the pool does not have it", c.Name)
		}
	}
	for _, v := range d.Services {
		// An unanswered change may take effect at any later time.
		mayHold := func(c serviceChange) bool {
			overtakes := func(o serviceChange) bool { return o.Name == c.Name && o.Answer == acknowledged && o.From > c.Until }
			return c.Name == v.Name && c.Replicas == v.Replicas && (c.Answer == unanswered || !slices.ContainsFunc(d.ServiceChanges, overtakes))
		}
		if !slices.ContainsFunc(d.ServiceChanges, mayHold) {
			complain("service %s wants %d replicas, which is not what was last applied", v.Name, v.Replicas)
		}
		if v.isAmiss() {
			complain("service %s wants %d replicas, and has %d processes and the status %+v", v.Name, v.Replicas, v.Processes, v.Status)
		}
	}
}
