package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
)

// tableInstances is how many instances a table shows unless more are asked for.
const tableInstances = 100

func (f *getFlags) instancesView(s subject) (view, error) {
	if slices.ContainsFunc(s.names, namesInstance) {
		return f.namedInstancesView(s)
	} else if len(s.names) > 1 {
		return nil, usagef("get instances takes one workflow, or instances as NAME@TIME")
	}
	names, errName := parseEach(s.names, parseWorkflowName)
	state, errState := stateFilter(f.state, api.InstanceStates()...)
	if err := cmp.Or(errName, errState); err != nil {
		return nil, err
	}
	q := api.InstanceQuery{Workflow: cmp.Or(names...), State: state, Brief: !f.format.forPrograms(), Limit: f.limit}
	few := f.limit == 0 && !f.all && !f.format.forPrograms()
	if few {
		q.Limit = tableInstances + 1 // one more tells whether any are left out
	}
	return func(ctx context.Context, a *app) error {
		if err := a.setPeriod(ctx, &q, f.from, f.to); err != nil {
			return err
		}
		instances, err := a.client().Instances(ctx, q)
		if err != nil {
			return err
		}
		if few && len(instances) > tableInstances {
			instances = instances[1:]
			defer a.noticef("these are the latest %d instances: --all shows every one, and --state, --from and --to narrow them", tableInstances)
		} else if f.limit == 0 && len(instances) == api.MaxInstancePage {
			defer a.noticef("these are the latest %d instances: --to shows earlier ones", api.MaxInstancePage)
		}
		l := listing[api.Instance]{items: all(instances), columns: instanceColumns(instances), none: "no instances"}
		if f.state+f.from+f.to != "" {
			l.none = "no instance matches"
		}
		return l.print(a, *f.format)
	}, nil
}

// setPeriod reads times in the zone of the query's workflow or, if it has none, in the caller's.
func (a *app) setPeriod(ctx context.Context, q *api.InstanceQuery, from, to string) error {
	parse := func(s string) (time.Time, error) { return manifest.ParseTime(s, time.Local) }
	if q.Workflow != "" && from+to != "" {
		w, err := a.client().Workflow(ctx, q.Workflow)
		if err != nil {
			return err
		}
		parse = func(s string) (time.Time, error) { return timeOf(w, s) }
	}
	var errFrom, errTo error
	if from != "" {
		q.From, errFrom = parse(from)
	}
	if to != "" {
		q.To, errTo = parse(to)
	}
	if err := cmp.Or(errFrom, errTo, q.Validate()); err != nil {
		return usageError{err}
	}
	return nil
}

func (f *getFlags) namedInstancesView(s subject) (view, error) {
	if f.all || f.limit != 0 || f.state+f.from+f.to != "" {
		return nil, usagef("--all, --limit, --state, --from and --to narrow a list: name a workflow, not an instance")
	}
	return func(ctx context.Context, a *app) error {
		refs, err := a.instanceRefs(ctx, s.names)
		if err != nil {
			return err
		}
		var instances []api.Instance
		for _, ref := range refs {
			i, err := a.client().Instance(ctx, ref)
			if err != nil {
				return err
			}
			instances = append(instances, *i)
		}
		if len(refs) == 1 && !f.format.forPrograms() {
			return a.printInstance(&instances[0], *f.format)
		}
		return listing[api.Instance]{items: all(instances), columns: instanceColumns(instances), single: len(refs) == 1}.print(a, *f.format)
	}, nil
}

func instanceColumns(instances []api.Instance) []column[api.Instance] {
	late := slices.ContainsFunc(instances, func(i api.Instance) bool { return i.Late })
	return []column[api.Instance]{
		{"INSTANCE", false, func(i api.Instance) string { return i.String() }},
		{"STATE", false, func(i api.Instance) string { return string(i.State) }},
		{"REASON", false, func(i api.Instance) string { return string(i.Reason) }},
		{"LATE", !late, func(i api.Instance) string { return ifKnown(i.Late, "late") }},
		{"ORIGIN", true, func(i api.Instance) string { return string(i.Origin) }},
		{"RERUNS", true, func(i api.Instance) string { return strconv.Itoa(i.Reruns) }},
		{"REVISION", true, func(i api.Instance) string { return unlessZero(i.Revision) }},
		{"STARTED", false, func(i api.Instance) string { return zoned(i.Started) }},
		{"TIME", false, instanceTime},
		{"STEPS", false, stepProgress},
		{"MESSAGE", true, func(i api.Instance) string { return i.Message }},
	}
}

func instanceTime(i api.Instance) string { return elapsed(i.Started, i.Ended) }

// stepProgress sums the steps up as those of a job's tasks.
func stepProgress(i api.Instance) string {
	var c api.Counts
	counts := map[api.State]*int{api.Running: &c.Running, api.Paused: &c.Paused, api.Succeeded: &c.Succeeded, api.Failed: &c.Failed, api.Cancelled: &c.Cancelled}
	for _, s := range i.Steps {
		*cmp.Or(counts[s.State], &c.Pending)++
	}
	return ifKnown(i.Revision != 0, progress(c))
}

// printInstance writes how it stands, what it waits for, and the job of each step.
func (a *app) printInstance(i *api.Instance, f format) error {
	lines := []string{describeInstance(i)}
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, fmt.Sprintf("%-10s %s", label+":", text))
		}
	}
	add("origin", string(i.Origin))
	add("revision", unlessZero(i.Revision))
	add("reruns", unlessZero(i.Reruns))
	add("started", zoned(i.Started))
	add("ended", zoned(i.Ended))
	add("late", ifKnown(i.Late, "it had not ended by its deadline"))
	if f != formatWide {
		add("waits for", briefUpstream(*i))
	} else {
		for _, ref := range i.WaitsFor {
			add("waits for", ref.String())
		}
	}
	if len(i.Steps) > 0 {
		lines = append(lines, "")
	}
	if err := a.resultLines(lines); err != nil {
		return err
	}
	_, err := printTable(a.stdout, f, []column[api.StepStatus]{
		{"STEP", false, func(s api.StepStatus) string { return s.Name }},
		{"STATE", false, func(s api.StepStatus) string { return string(s.State) }},
		{"JOB", false, func(s api.StepStatus) string { return ifKnown(s.Job != 0, s.Job.String()) }},
	}, all(i.Steps))
	return err
}
