//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/api"
)

// changeService makes one of a few services, or scales or updates it. Its replicas are told by their arguments.
func (c *client) changeService() {
	self, err := os.Executable()
	c.expect(err)
	name := pick(c.dice, "web", "cache", "single")
	service := &api.Service{
		Job: api.Job{
			Kind: api.KindService, Name: name, Command: []string{self, lingerCommand, c.dir, name}, Fence: name == "single",
			Env: map[string]string{"VERSION": fmt.Sprint(c.dice.IntN(2))}, Resources: api.Resources{CPUs: taskCPUs},
			RetryDelay: new(api.Duration(100 * time.Millisecond)),
		},
		Replicas: new(1 + c.dice.IntN(4)), MinReady: new(api.Duration(500 * time.Millisecond)),
	}
	if name == "web" { // else the pool packs them all on one node
		service.Spread = []api.Spread{{Key: api.NameLabel, Max: api.Cap{N: 1}}}
	}
	r := ask(c.via, func(ctx context.Context) error {
		_, err := c.via.Apply(ctx, []api.Object{service}, false)
		return err
	})
	c.note(func(e *evidence) {
		e.ServiceChanges = append(e.ServiceChanges, serviceChange{r, name, *service.Replicas})
	})
}

// retireServices lets the services of a healed pool return to their numbers, notes how they stand, and deletes them.
func (p *pool) retireServices(via *node) {
	var services []service
	eventually(func() bool {
		listed, err := via.Services(p.t.Context())
		services = nil
		for _, v := range listed {
			services = append(services, service{v.Name, *v.Replicas, *v.Status, p.replicaProcesses(v.Name)})
		}
		return err == nil && !slices.ContainsFunc(services, service.isAmiss)
	})
	p.note(func(e *evidence) { e.Services = services })
	for _, v := range services {
		p.expect(via.DeleteService(p.t.Context(), v.Name))
	}
}

func (p *pool) replicaProcesses(name string) int {
	procs, err := procfs.AllProcs()
	p.expect(err)
	return count(procs, func(proc procfs.Proc) bool {
		args, _ := proc.CmdLine() // it may have exited
		return len(args) == 4 && slices.Equal(args[1:], []string{lingerCommand, p.dir, name})
	})
}
