package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
)

func (a *app) applyCommand() *cobra.Command {
	var files []string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Add or replace the objects of manifests",
		Long: `Add or replace the objects of YAML or JSON manifests: all of them, or none.

Jobs, services and the steps of workflows run in the caller's folder unless they
name another or an image, and get no environment from the caller.

A job is always added as a new one. A service's replicas are replaced a few at a
time if what they run changes. A workflow's instances that have begun go on as
they were, and stderr says what its next one will wait for.

Volcano's manifests are taken too, as "muster convert" shows them.`,
		Example: `  muster apply -f pipeline.yaml
  muster apply -f policy.yaml --dry-run
  muster get job 12 -o yaml | muster apply -f -`,
		Args: needs(0, 0, "files only after -f"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(files) == 0 {
				return usagef("apply needs a manifest: -f FILE, or -f - for stdin")
			}
			return a.apply(cmd.Context(), files, dryRun)
		},
	}
	cmd.Flags().StringArrayVarP(&files, "file", "f", nil, "a manifest `file`, or - for stdin (repeatable)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the difference, and change nothing")
	return cmd
}

func (a *app) apply(ctx context.Context, files []string, dryRun bool) error {
	sources, err := a.readManifests(ctx, files, a.client())
	if err != nil {
		return err
	} else if len(sources) == 0 {
		return noneIn("object", files)
	}
	var objects []api.Object
	for _, doc := range sources {
		if objects = append(objects, doc.Object); doc.ID != 0 {
			a.noticef("%s: applying makes a new job; to change job %d, use `muster edit job %[2]d`", doc.Position, doc.ID)
		}
	}
	results, err := a.client().Apply(ctx, objects, dryRun)
	if e, ok := errors.AsType[*api.Error](err); ok && e.Object > 0 && e.Object <= len(sources) {
		return sources[e.Object-1].Errorf("%w", err)
	} else if err != nil {
		return err
	}
	for _, r := range results {
		a.warn(r)
		if dryRun {
			err = a.printDifference(r)
		} else {
			err = a.resultf("%s", appliedName(r))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// warn tells what the pool has to say of an object.
func (a *app) warn(r api.Applied) {
	for _, note := range r.Notes {
		a.noticef("%s: %s", appliedName(r), note)
	}
	for _, warning := range r.Warnings {
		a.noticef("warning: %s: %s", appliedName(r), warning)
	}
}

func appliedName(r api.Applied) string {
	if r.Name == "" {
		return r.Kind
	} else if kind(r.Kind) == kindDocument {
		return documentName(r.Name)
	}
	return r.Kind + "/" + r.Name
}

func (a *app) printDifference(r api.Applied) error {
	before, errBefore := manifestText(r.Before)
	after, errAfter := manifestText(r.After)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return err
	}
	from, to := appliedName(r), appliedName(r)
	if before == after {
		a.noticef("%s would not change", to)
		return nil
	}
	if r.Before == nil {
		from = "/dev/null"
	}
	_, err := fmt.Fprint(a.stdout, udiff.Unified(from, to, before, after))
	return err
}

func manifestText(o *api.AnyObject) (string, error) {
	if o == nil {
		return "", nil
	}
	data, err := manifest.Marshal(o.Object)
	return string(data), err
}
