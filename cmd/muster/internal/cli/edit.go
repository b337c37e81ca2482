package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
)

func (a *app) editCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "edit KIND [NAME]",
		Short: "Change a job, a service or another object in an editor",
		Long: `Change a job, service, workflow, queue, reservation, balancer, node or the policy
in $VISUAL, else $EDITOR, else vi. If the result is refused, the edited file is kept.`,
		Example: `  muster edit job 12
  muster edit service web
  muster edit workflow report
  muster edit queue research/vision
  muster edit node n1
  EDITOR=nano muster edit policy`,
		Args:              needs(1, 2, "a kind and a name, as in: muster edit job 12"),
		ValidArgsFunction: a.completeSubject("job", "service", "workflow", "queue", "reservation", "balancer", "node", "policy"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := parseSubject(args, kindJob, kindService, kindWorkflow, kindQueue, kindReservation, kindBalancer, kindNode, kindPolicy)
			if err != nil {
				return err
			}
			if s.kind != kindPolicy && len(s.names) != 1 {
				return usagef("edit needs one %s to edit", s.kind)
			}
			object, err := a.editable(cmd.Context(), s)
			if err != nil {
				return err
			}
			return a.edit(cmd.Context(), object)
		},
	}
}

// editable fetches an object without its status.
func (a *app) editable(ctx context.Context, s subject) (api.Object, error) {
	switch s.kind {
	case kindJob:
		id, err := a.wholeJob(ctx, s.names[0])
		if err != nil {
			return nil, err
		}
		job, err := a.client().Job(ctx, id)
		if err != nil {
			return nil, err
		}
		if name := job.Status.Service; name != "" {
			return nil, fmt.Errorf("job %d runs the replicas of service %s: use `muster edit service %[2]s`", id, name)
		} else if job.Status.State.Ended() {
			return nil, fmt.Errorf("job %d has ended, and cannot change: make a new one with `muster get job %[1]d -o yaml` and `muster apply`", id)
		}
		job.Status = nil
		return job, nil
	case kindService:
		service, err := a.client().Service(ctx, s.names[0])
		if err != nil {
			return nil, err
		}
		service.Status = nil
		return service, nil
	case kindWorkflow:
		workflow, err := a.client().Workflow(ctx, s.names[0])
		if err != nil {
			return nil, err
		}
		workflow.Status = nil
		return workflow, nil
	case kindBalancer:
		balancer, err := a.client().Balancer(ctx, s.names[0])
		if err != nil {
			return nil, err
		}
		balancer.Status = nil
		return balancer, nil
	case kindQueue:
		queue, err := a.client().Queue(ctx, s.names[0])
		if err != nil {
			return nil, err
		}
		queue.Status = nil
		return queue, nil
	case kindReservation:
		reservation, err := a.client().Reservation(ctx, s.names[0])
		if err != nil {
			return nil, err
		}
		reservation.Status = nil
		return reservation, nil
	case kindNode:
		nodes, err := a.nodesNamed(ctx, s.names)
		if err != nil {
			return nil, err
		}
		nodes[0].Status = nil
		return &nodes[0], nil
	}
	return a.client().Policy(ctx)
}

func (a *app) edit(ctx context.Context, original api.Object) error {
	before, err := manifest.Marshal(original)
	if err != nil {
		return err
	}
	// Only the caller can read it, which matters for a job's environment.
	file, err := os.CreateTemp("", "muster-*.yaml")
	if err != nil {
		return fmt.Errorf("cannot make a file to edit: %w", err)
	}
	path := file.Name()
	_, err = file.Write(before)
	if err = errors.Join(err, file.Close()); err == nil {
		err = a.runEditor(path)
	}
	after, errRead := os.ReadFile(path)
	if errRead != nil {
		return cmp.Or(err, errRead)
	}
	switch changed := !bytes.Equal(before, after); {
	case !changed && err == nil:
		a.noticef("nothing was changed")
	case changed:
		if err == nil {
			err = a.saveEdit(ctx, original, path)
		}
		if err != nil {
			return fmt.Errorf("%w; your changes are kept in %s", err, path)
		}
	}
	os.Remove(path)
	return err
}

func (a *app) runEditor(path string) error {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	// The variable may hold arguments, as in "code --wait".
	cmd := exec.Command("/bin/sh", "-c", editor+` "$1"`, "sh", path)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout, a.stderr
	interrupts := make(chan os.Signal, 1) // Ctrl-C is the editor's to handle
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the editor %q failed (%w): set VISUAL or EDITOR to one that works", editor, err)
	}
	return nil
}

func (a *app) saveEdit(ctx context.Context, original api.Object, path string) error {
	docs, err := a.readManifests(ctx, []string{path}, a.client())
	if err != nil {
		return err
	}
	if len(docs) != 1 {
		return fmt.Errorf("the file must hold one object, not %d", len(docs))
	}
	doc := docs[0]
	job, isJob := doc.Object.(*api.Job)
	if was, ok := original.(*api.Job); ok && isJob {
		job.ID = cmp.Or(doc.ID, was.ID)
	}
	if was, now := objectName(original), objectName(doc.Object); was != now {
		return doc.Errorf("this is an edit of %s, which cannot become %s", was, now)
	}
	var results []api.Applied
	if isJob {
		err = a.client().ReplaceJob(ctx, job)
	} else {
		results, err = a.client().Apply(ctx, []api.Object{doc.Object}, false)
	}
	if err != nil {
		return err
	}
	for _, r := range results {
		a.warn(r)
	}
	return a.resultf("%s", objectName(original))
}

func objectName(o api.Object) string {
	switch o := o.(type) {
	case *api.Job:
		return "job/" + o.ID.String()
	case *api.Service:
		return "service/" + o.Name
	case *api.Workflow:
		return "workflow/" + o.Name
	case *api.Document:
		return "document/" + o.Name
	case *api.Balancer:
		return "balancer/" + o.Name
	case *api.Queue:
		return "queue/" + o.Name
	case *api.Reservation:
		return "reservation/" + o.Name
	case *api.Node:
		return "node/" + o.Name
	}
	return string(kindPolicy)
}
