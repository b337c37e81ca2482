package cli

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why {ID[.TASK] | SERVICE[.TASK] | NAME@TIME | queue NAME}",
		Short: "Explain why a job, a service or an instance waits, how it ended, or a queue's share",
		Long: `Explain why a job or a service waits, where a task runs, how it ended, or a queue's
share. For an instance of a workflow, it follows what that waits for to the cause.

` + instanceNaming,
		Example: `  muster why 12
  muster why 12.3
  muster why web
  muster why last -o json
  muster why report@2027-01-05T17:00
  muster why queue research/vision`,
		Args: needs(1, 2, "one job, task, service or instance; or queue and its name"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 && args[0] == string(kindQueue) {
				return firstArgument(a.completeQueues)(cmd, args[1:], typed)
			}
			words, directive := firstArgument(a.withInstances(a.withServices(a.completeJobs(true))))(cmd, args, typed)
			if len(args) == 0 {
				words = append(words, string(kindQueue))
			}
			return words, directive
		},
	}
	f := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := parseSubject(args, kindJob, kindService, kindInstance, kindWorkflow, kindQueue)
		if err != nil { // only a queue needs a word for its kind
			if s = (subject{kind: kindJob, names: args}); namesInstance(args[0]) {
				s.kind = kindInstance
			} else if namesService(args[0]) && len(args) == 1 {
				s.kind = kindService
			}
		}
		switch {
		case len(s.names) != 1:
			return usagef("why takes one %s, as in: muster why 12, muster why web, muster why report@2027-01-05T17:00, or muster why queue default", s.kind)
		case s.kind == kindQueue:
			return a.whyQueue(cmd.Context(), s.names[0], *f)
		case s.kind == kindInstance:
			return a.whyInstance(cmd.Context(), s.names[0], *f)
		case s.kind == kindWorkflow:
			return errWhyWorkflow(s.names[0])
		case s.kind == kindService:
			err := a.whyService(cmd.Context(), s.names[0], *f)
			if api.CodeOf(err) == api.NotFound {
				if w, errWorkflow := a.client().Workflow(cmd.Context(), s.names[0]); errWorkflow == nil {
					return errWhyWorkflow(w.Name)
				}
			}
			return err
		}
		return a.whyJob(cmd.Context(), s.names[0], *f)
	}
	return cmd
}

func errWhyWorkflow(name string) error {
	return usagef("why explains one instance of a workflow, such as %s@last or %[1]s@next: `muster get workflow %[1]s` shows the latest", name)
}

func (a *app) whyJob(ctx context.Context, arg string, f format) error {
	t, err := parseOne(arg)
	if err != nil {
		return err
	}
	if t.Tasks.Len() > 1 {
		return usagef("%s names %d tasks, but why takes one", t, t.Tasks.Len())
	}
	ids, err := a.jobIDs(ctx, t)
	if err != nil {
		return err
	}
	if !t.Tasks.IsZero() {
		return a.whyTask(ctx, fmt.Sprintf("task %d.%s", ids[0], t.Tasks), ids[0], t.Tasks.Index(0), f)
	}
	why, err := a.client().Why(ctx, ids[0])
	if err != nil {
		return err
	}
	return a.printWhy("job "+ids[0].String(), why, f)
}

func (a *app) whyTask(ctx context.Context, name string, job api.JobID, index int, f format) error {
	why, err := a.client().WhyTask(ctx, job, index)
	if err != nil {
		return err
	}
	return a.printWhy(name, why, f)
}

func (a *app) whyService(ctx context.Context, arg string, f format) error {
	set, err := parseReplicas(arg)
	switch {
	case err != nil:
		return err
	case set.indexes.Len() > 1:
		return usagef("%s names %d replicas, but why takes one", set, set.indexes.Len())
	case set.single():
		tasks, err := a.replicas(ctx, set, api.TaskQuery{Quick: true})
		if err != nil {
			return err
		}
		return a.whyTask(ctx, "replica "+set.String(), tasks[0].Job, tasks[0].Index, f)
	}
	why, err := a.client().WhyService(ctx, set.service)
	if err != nil {
		return err
	}
	if f.forPrograms() {
		return printObject(a.stdout, f, why)
	}
	why.Why.State = api.State(why.State)
	return a.printWhy("service "+set.service, why.Why, f)
}

func (a *app) printWhy(name string, why api.Why, f format) error {
	if f.forPrograms() {
		return printObject(a.stdout, f, why)
	}
	return a.resultLines(whyLines(name, why))
}

func whyLines(name string, why api.Why) []string {
	lines := []string{describeState(name, why.State, why.Reason, why.Message)}
	if len(why.RuledOut) > 0 && !countsNodes(why.Message) {
		lines = append(lines, describeRuledOut(why.RuledOut))
	}
	if why.Choice != nil {
		lines = append(lines, describeChoice(why.Choice)...)
	}
	if !why.ExpectedStart.IsZero() {
		lines = append(lines, describeStart(why.ExpectedStart))
	}
	if why.Remedy != "" {
		lines = append(lines, "remedy: "+why.Remedy)
	}
	if why.Usage != nil {
		lines = append(lines, describeUsage(why.Usage)...)
	}
	return lines
}

// countsNodes reports whether a message says itself what ruled nodes out, as in "(2 busy, 1 too small)".
func countsNodes(message string) bool {
	return regexp.MustCompile(`\((nodes: )?\d+ [a-z]`).MatchString(message)
}

func describeRuledOut(rules []api.RuledOut) string {
	var parts []string
	for _, r := range rules {
		parts = append(parts, fmt.Sprintf("%d by %s", r.Nodes, r.Rule))
	}
	return "nodes ruled out: " + strings.Join(parts, ", ")
}

func describeChoice(c *api.Choice) []string {
	rank := func(tier int, total float64) string {
		if c.Balancer == "" {
			return "score " + decimal(total)
		}
		return fmt.Sprintf("tier %d, score %s", tier, decimal(total))
	}
	line := fmt.Sprintf("its node: %s (prefer %s + numa %s + %s %s)", rank(c.Tier, c.Total), decimal(c.Prefer), decimal(c.NUMA), c.Placement, decimal(c.Fit))
	if c.Compared > 1 {
		line += fmt.Sprintf(", the best of %d", c.Compared)
	}
	if c.Balancer != "" {
		line += ", with the tiers of balancer " + c.Balancer
	}
	if second := c.RunnerUp; second != nil {
		return []string{line, fmt.Sprintf("runner-up: %s, %s", second.Node, rank(second.Tier, second.Total))}
	}
	return []string{line}
}

func describeStart(at time.Time) string {
	return fmt.Sprintf("expected start: %s, in %s", at.Local().Format(time.RFC3339), elapsed(time.Now(), at))
}

func (a *app) resultLines(lines []string) error {
	for _, line := range lines {
		if err := a.resultf("%s", line); err != nil {
			return err
		}
	}
	return nil
}

// describeUsage sets what a finished job used beside what it booked.
func describeUsage(u *api.JobUsage) []string {
	return []string{
		fmt.Sprintf("CPUs: booked %s; used %s on average and %s at the peak; demanded up to %s",
			roundedCPUs(u.Booked.CPUs), roundedCPUs(u.MeanCPUs), roundedCPUs(u.PeakCPUs), roundedCPUs(u.PeakCPUDemand)),
		fmt.Sprintf("memory: booked %s; used %s on average and %s at the peak", u.Booked.Mem.Rounded(), u.MeanMem.Rounded(), u.PeakMem.Rounded()),
		fmt.Sprintf("next time: --cpus %s --mem %s", u.Next.CPUs, u.Next.Mem),
	}
}
