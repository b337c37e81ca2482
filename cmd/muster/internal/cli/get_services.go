package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

func (f *getFlags) servicesView(s subject) (view, error) {
	sel := f.selection
	return func(ctx context.Context, a *app) error {
		services, err := fetchNamed(ctx, s.names, a.client().Services, a.client().Service)
		if err != nil {
			return err
		}
		services = slices.DeleteFunc(services, func(v api.Service) bool {
			inQueue := sel.Queue == "" || strings.HasPrefix(v.Queue+"/", sel.Queue+"/")
			return !inQueue || cmp.Or(sel.User, v.User) != v.User || !sel.Selector.Matches(v.Labels)
		})
		l := listing[api.Service]{items: all(services), columns: serviceColumns(), single: len(s.names) == 1, none: "no services"}
		if !sel.IsZero() {
			l.none = "no service matches"
		}
		return l.print(a, *f.format)
	}, nil
}

func serviceColumns() []column[api.Service] {
	return []column[api.Service]{
		{"NAME", false, func(v api.Service) string { return v.Name }},
		{"USER", false, func(v api.Service) string { return v.User }},
		{"QUEUE", false, func(v api.Service) string { return v.Queue }},
		{"STATE", false, func(v api.Service) string { return string(v.Status.State) }},
		{"REASON", false, func(v api.Service) string { return string(v.Status.Reason) }},
		{"REPLICAS", false, func(v api.Service) string { return optional(v.Replicas) }},
		{"RUNNING", false, func(v api.Service) string { return strconv.Itoa(v.Status.Running) }},
		{"READY", false, func(v api.Service) string { return strconv.Itoa(v.Status.Ready) }},
		{"UPDATED", true, func(v api.Service) string { return strconv.Itoa(v.Status.Updated) }},
		{"REVISION", false, func(v api.Service) string { return strconv.Itoa(v.Status.Revision) }},
		{"EACH", false, func(v api.Service) string { return amounts(v.Status.Resources) }},
		{"BALANCER", false, func(v api.Service) string { return v.Status.Balancer }},
		{"JOB", true, func(v api.Service) string { return v.Status.Job.String() }},
		{"MESSAGE", true, func(v api.Service) string { return v.Status.Message }},
	}
}

func (f *getFlags) replicasView(s subject, state api.State) (view, error) {
	set, err := parseReplicas(s.names[0])
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, a *app) error {
		tasks, err := a.replicas(ctx, set, api.TaskQuery{State: state, Attempts: f.attempts})
		if err != nil {
			return err
		}
		gpus := slices.ContainsFunc(tasks, func(t api.Task) bool { return len(t.GPUs) > 0 })
		return f.printTasks(a, listing[api.Task]{
			items: all(tasks), columns: replicaColumns(set.service, gpus), single: !s.plural && set.single() && !f.attempts,
			none: fmt.Sprintf("no replica of service %s matches", set.service),
		})
	}, nil
}

// replicaColumns is those of any task, and what only a replica has. An earlier attempt has none of that.
func replicaColumns(service string, gpus bool) []column[api.Task] {
	of := func(cell func(*api.ServiceReplica) string) func(api.Task) string {
		return func(t api.Task) string {
			if t.Replica == nil {
				return ""
			}
			return cell(t.Replica)
		}
	}
	var columns []column[api.Task]
	for _, c := range taskColumns(gpus, false) {
		switch c.title {
		case "TASK":
			c.cell = func(t api.Task) string { return fmt.Sprintf("%s.%d", service, t.Index) }
		case "ROLE":
			continue
		case "PID":
			c.wide = false
		case "CPUSET":
			columns = append(columns, []column[api.Task]{
				{"REVISION", false, of(func(r *api.ServiceReplica) string { return strconv.Itoa(r.Revision) })},
				{"READY", false, of(func(r *api.ServiceReplica) string { return strconv.FormatBool(r.Ready) })},
				{"DELETION-COST", false, of(func(r *api.ServiceReplica) string { return strconv.Itoa(r.DeletionCost) })},
				{"BALANCER", false, of(func(r *api.ServiceReplica) string { return r.Balancer })},
				{"TIER", false, of(func(r *api.ServiceReplica) string { return strconv.Itoa(r.Tier) })},
			}...)
		}
		columns = append(columns, c)
	}
	return columns
}

func (f *getFlags) balancersView(s subject) (view, error) {
	return func(ctx context.Context, a *app) error {
		balancers, err := fetchNamed(ctx, s.names, a.client().Balancers, a.client().Balancer)
		if err != nil {
			return err
		}
		return listing[api.Balancer]{items: all(balancers), columns: balancerColumns(), single: len(s.names) == 1, none: "no balancers"}.print(a, *f.format)
	}, nil
}

func balancerColumns() []column[api.Balancer] {
	return []column[api.Balancer]{
		{"NAME", false, func(b api.Balancer) string { return b.Name }},
		{"WEIGHT", false, func(b api.Balancer) string { return optional(b.Weight) }},
		{"TARGETS", false, func(b api.Balancer) string { return cmp.Or(unlessZero(len(b.Targets)), "all") }},
		{"SERVICES", false, func(b api.Balancer) string { return firstFew(b.Status.Services) }},
		{"TIERS", false, func(b api.Balancer) string {
			var tiers []string
			for _, t := range b.Tiers {
				tiers = append(tiers, fmt.Sprintf("%s:%d", t.Selector, t.Priority))
			}
			return strings.Join(tiers, " ")
		}},
	}
}
