package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why {ID | queue NAME}",
		Short: "Explain why a job waits or how it ended, or a queue's share",
		Example: `  muster why 12
  muster why last -o json
  muster why queue research/vision`,
		Args: needs(1, 2, "one job, by its id or as last; or queue and its name"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 && args[0] == string(kindQueue) {
				return firstArgument(a.completeQueues)(cmd, args[1:], typed)
			}
			words, directive := firstArgument(a.completeJobs(true))(cmd, args, typed)
			if len(args) == 0 {
				words = append(words, string(kindQueue))
			}
			return words, directive
		},
	}
	f := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := parseSubject(args, kindJob, kindQueue)
		if err != nil { // a job needs no word for its kind
			s = subject{kind: kindJob, names: args}
		}
		switch {
		case len(s.names) != 1:
			return usagef("why takes one %s, as in: muster why 12, or muster why queue default", s.kind)
		case s.kind == kindQueue:
			return a.whyQueue(cmd.Context(), s.names[0], *f)
		}
		return a.whyJob(cmd.Context(), s.names[0], *f)
	}
	return cmd
}

func (a *app) whyJob(ctx context.Context, arg string, f format) error {
	id, err := a.wholeJob(ctx, arg)
	if err != nil {
		return err
	}
	why, err := a.client().Why(ctx, id)
	if err != nil {
		return err
	}
	if f.forPrograms() {
		return printObject(a.stdout, f, why)
	}
	lines := []string{describeState(id, why.State, why.Reason, why.Message)}
	if !why.ExpectedStart.IsZero() {
		lines = append(lines, describeStart(why.ExpectedStart))
	}
	if why.Remedy != "" {
		lines = append(lines, "remedy: "+why.Remedy)
	}
	return a.resultLines(lines)
}

func describeStart(at time.Time) string {
	return fmt.Sprintf("expected start: %s, in %s", at.Local().Format(time.RFC3339), elapsed(time.Now(), at))
}

func (a *app) whyQueue(ctx context.Context, name string, f format) error {
	why, err := a.client().WhyQueue(ctx, name)
	if err != nil {
		return err
	}
	if f.forPrograms() {
		return printObject(a.stdout, f, why)
	}
	lines := []string{fmt.Sprintf("queue %s is %s", why.Queue, why.Status.State)}
	for _, found := range why.Findings {
		if lines = append(lines, fmt.Sprintf("%s: %s", found.Reason, found.Message)); found.Remedy != "" {
			lines = append(lines, "  remedy: "+found.Remedy)
		}
	}
	if err := a.resultLines(append(lines, "", "how its share was reached:")); err != nil {
		return err
	}
	_, err = printTable(a.stdout, f, shareColumns(), all(why.Shares))
	return err
}

func shareColumns() []column[api.Share] {
	amount := func(field func(api.Share) float64) func(api.Share) string {
		return func(s api.Share) string {
			if s.Resource == "mem" {
				return api.Size(field(s)).Rounded()
			}
			return decimal(field(s))
		}
	}
	return []column[api.Share]{
		{"RESOURCE", false, func(s api.Share) string { return s.Resource }},
		{"QUEUE", false, func(s api.Share) string { return strings.Repeat("  ", strings.Count(s.Queue, "/")) + s.Queue }},
		{"OF", false, amount(func(s api.Share) float64 { return s.Of })},
		{"WEIGHT", false, func(s api.Share) string { return fmt.Sprint(s.Weight) }},
		{"GUARANTEE", false, amount(func(s api.Share) float64 { return s.Guarantee })},
		{"CEILING", false, amount(func(s api.Share) float64 { return s.Ceiling })},
		{"DEMAND", false, amount(func(s api.Share) float64 { return s.Demand })},
		{"DESERVED", false, amount(func(s api.Share) float64 { return s.Deserved })},
		{"SET-BY", false, func(s api.Share) string { return s.SetBy }},
		{"MESSAGE", true, func(s api.Share) string { return s.Message }},
	}
}

func (a *app) resultLines(lines []string) error {
	for _, line := range lines {
		if err := a.resultf("%s", line); err != nil {
			return err
		}
	}
	return nil
}
