package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/volcano"
	"github.com/muster/muster/internal/limit"
)

func (a *app) deleteCommand() *cobra.Command {
	var action api.Action
	var files []string
	cmd := &cobra.Command{
		Use:   "delete {KIND NAME... | -f FILE}",
		Short: "Forget jobs and their output, or remove other objects",
		Long: `Forget jobs and their output, or remove services, workflows, queues, reservations,
balancers, nodes or stored documents, such as a jobtemplate or a priorityclass.

A job that has not ended is cancelled first, and a service's replicas are
stopped. A workflow takes its instances along, and their steps are cancelled; no
workflow that stays may depend on it. A queue must have neither jobs nor children.
The tasks in a reservation run on. A node must have no tasks; see "muster node
remove --force" for one that has.

With -f it removes what manifests name, each object before those that it depends
on. Jobs, nodes and the policy in them are left alone.`,
		Example: `  muster delete job 12 14-20
  muster delete jobs --name scratch
  muster delete service web
  muster delete workflow report
  muster delete queue research/vision
  muster delete priorityclass high
  muster delete node n3
  muster delete -f workflows.yaml`,
		ValidArgsFunction: a.completeSubject("job", "service", "workflow", "queue", "reservation", "balancer", "node", "document", "jobtemplate", "priorityclass", "balancerpolicytemplate"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(files) > 0 && len(args) == 0 && action.IsZero():
				return a.deleteFiles(cmd.Context(), files)
			case len(files) > 0:
				return usagef("with -f, the manifests alone say what to delete")
			case len(args) == 0:
				return usagef("delete needs a kind and a name, as in: muster delete job 12; or -f FILE")
			}
			s, err := parseSubject(args, append([]kind{kindJob, kindService, kindWorkflow, kindQueue, kindReservation, kindBalancer, kindNode}, documentKinds()...)...)
			user := ""
			if s.kind.isDocument() {
				user, action.User = action.User, ""
			}
			switch {
			case err != nil:
				return err
			case s.kind == kindJob:
				return a.act(cmd.Context(), verb{name: api.Delete}, action, s.names)
			case len(s.names) == 0 || !action.IsZero():
				return usagef("%s are deleted by name alone: muster delete %s NAME", s.kind.plural(), s.kind)
			case s.kind.isDocument():
				return a.deleteDocuments(cmd.Context(), s, user)
			}
			return a.deleteNamed(cmd.Context(), s.kind, s.names)
		},
	}
	selectionFlags(cmd.Flags(), &action.Selection)
	cmd.Flags().StringArrayVarP(&files, "file", "f", nil, "a manifest `file`, or - for stdin (repeatable)")
	return cmd
}

func (a *app) deleteNamed(ctx context.Context, k kind, names []string) error {
	switch k {
	case kindQueue:
		slices.Sort(names)
		slices.Reverse(names) // children first
		return a.eachNamed(k, names, "", func(name string) error { return a.client().DeleteQueue(ctx, name) })
	case kindService:
		return a.eachNamed(k, names, "", func(name string) error { return a.client().DeleteService(ctx, name) })
	case kindWorkflow:
		return a.deleteWorkflows(ctx, names)
	case kindBalancer:
		return a.eachNamed(k, names, "", func(name string) error { return a.client().DeleteBalancer(ctx, name) })
	case kindReservation:
		return a.eachNamed(k, names, "", func(name string) error { return a.client().DeleteReservation(ctx, name) })
	}
	return a.eachNode(names, "", func(name string) error { return a.client().RemoveNode(ctx, name, false) })
}

func (a *app) deleteFiles(ctx context.Context, files []string) (failure error) {
	order, names := []kind{kindWorkflow, kindService, kindBalancer, kindReservation, kindQueue}, map[kind][]string{}
	docs, err := a.parseManifests(files...)
	if err == nil {
		err = complete(docs)
	}
	if err == nil {
		docs, err = a.translate(ctx, docs, volcano.Named, a.client())
	}
	if err != nil {
		return err
	}
	var stored []api.Document
	for _, doc := range docs {
		word, name, _ := strings.Cut(objectName(doc.Object), "/")
		if d, ok := doc.Object.(*api.Document); ok {
			stored = append(stored, *d)
		} else if k := kind(word); !slices.Contains(order, k) {
			a.noticef("%s: this %s is left alone", doc.Position, k)
		} else if !slices.Contains(names[k], name) {
			names[k] = append(names[k], name)
		}
	}
	if len(names)+len(stored) == 0 {
		return fmt.Errorf("there is nothing to delete: -f takes the kinds %s", strings.Join(texts(append(order, kindDocument)), ", "))
	}
	for _, k := range order {
		if len(names[k]) > 0 {
			failure = cmp.Or(a.deleteNamed(ctx, k, names[k]), failure)
		}
	}
	if failure != nil && len(stored) > 0 {
		a.noticef("the stored documents are kept, since what is left may need them")
		return failure
	}
	for _, d := range stored {
		word, name, _ := strings.Cut(documentName(d.Name), "/")
		failure = cmp.Or(a.eachNamed(kind(word), []string{name}, "", func(string) error { return a.client().DeleteDocument(ctx, d) }), failure)
	}
	return failure
}

// deleteWorkflows takes dependants first, by what the pool says that they depend on.
func (a *app) deleteWorkflows(ctx context.Context, args []string) error {
	names, err := parseEach(args, parseWorkflowName)
	if err != nil {
		return err
	}
	var known []api.Workflow
	if len(names) > 1 {
		if known, err = a.listWorkflows(true)(ctx); err != nil {
			return err
		}
	}
	order, knot := dependantsFirst(names, known)
	var failure error
	for some := range slices.Chunk(order, limit.Listed) {
		// Together they cost one commit. If that is refused, each is tried alone, so that all go that can.
		gone := len(some) > 1 && a.client().DeleteWorkflow(ctx, some[0], some[1:]...) == nil
		failure = cmp.Or(a.eachNamed(kindWorkflow, some, "", func(name string) error {
			if gone {
				return nil
			}
			return a.client().DeleteWorkflow(ctx, name)
		}), failure)
	}
	if len(knot) == 0 {
		return failure
	}
	if err := a.client().DeleteWorkflow(ctx, knot[0], knot[1:]...); err != nil {
		return err
	}
	return cmp.Or(a.eachNamed(kindWorkflow, knot, "", func(string) error { return nil }), failure)
}

// dependantsFirst orders workflows so that none is depended on by a later one. knot has the
// rest: those that depend on each other, as two may across cycles, and what they depend on.
func dependantsFirst(names []string, known []api.Workflow) (order, knot []string) {
	upstream, dependants := map[string][]string{}, map[string]int{}
	for _, w := range known {
		upstream[w.Name] = slices.DeleteFunc(upstreamOf(&w), func(name string) bool { return name == w.Name })
	}
	for _, name := range names {
		dependants[name] = 0
	}
	count := func(dependant string, change int) {
		for _, name := range upstream[dependant] {
			if n, named := dependants[name]; named {
				if dependants[name] = n + change; n+change == 0 {
					order = append(order, name)
				}
			}
		}
	}
	names = slices.Sorted(maps.Keys(dependants))
	for _, name := range names {
		count(name, 1)
	}
	order = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return dependants[name] > 0 })
	for at := 0; at < len(order); at++ {
		count(order[at], -1)
	}
	return order, slices.DeleteFunc(names, func(name string) bool { return dependants[name] == 0 })
}
