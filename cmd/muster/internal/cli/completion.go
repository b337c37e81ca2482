package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

// completionPatience bounds how long a press of Tab waits for the pool.
const completionPatience = time.Second

// plainBash replaces the one function of cobra's script that needs the package bash-completion.
// Bash itself splits words at = and :, so the line is split afresh.
const plainBash = `
__muster_init_completion()
{
    declare -F _get_comp_words_by_ref >/dev/null && { _get_comp_words_by_ref "$@" cur prev words cword; return; }
    local line=${COMP_LINE:0:COMP_POINT}
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    cword=$((${#words[@]} - 1))
    cur=${words[cword]} prev=${words[cword-1]}
}
`

func (a *app) completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script with which bash, zsh or fish completes commands",
		Example: `  source <(muster completion bash)
  muster completion zsh > "${fpath[1]}/_muster"
  muster completion fish > ~/.config/fish/completions/muster.fish`,
		Args:      needs(1, 1, "one shell: bash, zsh or fish"),
		ValidArgs: shells,
		RunE: func(cmd *cobra.Command, args []string) error {
			shell, err := oneOf(shells...)(args[0])
			switch shell {
			case "bash":
				if err := cmd.Root().GenBashCompletionV2(a.stdout, true); err != nil {
					return err
				}
				_, err = io.WriteString(a.stdout, plainBash)
				return err
			case "zsh":
				return cmd.Root().GenZshCompletion(a.stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(a.stdout, true)
			}
			return usageError{err}
		},
	}
}

// completeJobs offers the newest jobs, with or without those that have ended.
func (a *app) completeJobs(ended bool) cobra.CompletionFunc {
	const newest = 200
	return func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		// A pool that does not answer has nothing to offer.
		jobs, _ := a.client().Jobs(ctx, api.JobQuery{All: ended, Brief: true, Quick: true, Limit: newest})
		var words []cobra.Completion
		for _, job := range jobs {
			if id := job.ID.String(); !slices.Contains(args, id) {
				words = append(words, cobra.CompletionWithDesc(id, printable(job.Name+", "+string(job.Status.State))))
			}
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) completeNodes(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeNames(cmd, args, a.client().Nodes, func(n api.Node) (string, string) { return n.Name, string(n.Status.State) })
}

func (a *app) completeQueues(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeNames(cmd, args, a.client().Queues, func(q api.Queue) (string, string) { return q.Name, string(q.Status.State) })
}

func (a *app) completeReservations(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeNames(cmd, args, a.client().Reservations, func(r api.Reservation) (string, string) { return r.Name, string(r.Status.State) })
}

func (a *app) completeServices(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeNames(cmd, args, a.client().Services, func(v api.Service) (string, string) { return v.Name, string(v.Status.State) })
}

func (a *app) completeBalancers(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeNames(cmd, args, a.client().Balancers, func(b api.Balancer) (string, string) { return b.Name, "weight " + optional(b.Weight) })
}

func (a *app) completeWorkflows(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeNames(cmd, args, a.listWorkflows(true), func(w api.Workflow) (string, string) { return w.Name, string(w.Status.State) })
}

// completeInstances offers NAME@ for each workflow, and after that its latest instances.
func (a *app) completeInstances(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	const latest = 50
	name, _, named := strings.Cut(typed, "@")
	if !named {
		words, directive := completeNames(cmd, nil, a.listWorkflows(true), func(w api.Workflow) (string, string) { return w.Name + "@", string(w.Status.State) })
		return words, directive | cobra.ShellCompDirectiveNoSpace
	}
	words, directive := completeNames(cmd, args, func(ctx context.Context) ([]api.Instance, error) {
		return a.client().Instances(ctx, api.InstanceQuery{Workflow: name, Brief: true, Limit: latest})
	}, func(i api.Instance) (string, string) { return i.String(), string(i.State) })
	return append(words, name+"@last", name+"@next"), directive
}

// withInstances has a completion give way to instances once a workflow and an @ have been typed.
func (a *app) withInstances(others cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if namesInstance(typed) {
			return a.completeInstances(cmd, args, typed)
		}
		return others(cmd, args, typed)
	}
}

func completeStates(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		if _, err := parseSubject(args, kindInstance); err == nil {
			return texts(api.InstanceStates()), cobra.ShellCompDirectiveNoFileComp
		}
	}
	return texts(taskStates), cobra.ShellCompDirectiveNoFileComp
}

// withServices adds the names of services to a completion of jobs.
func (a *app) withServices(jobs cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		words, directive := jobs(cmd, args, typed)
		services, _ := a.completeServices(cmd, args, typed)
		return append(words, services...), directive
	}
}

// completeNames offers the objects that args does not name yet.
func completeNames[T any](cmd *cobra.Command, args []string, list func(context.Context) ([]T, error), describe func(T) (name, state string)) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	objects, _ := list(ctx) // as for jobs
	var words []cobra.Completion
	for _, object := range objects {
		if name, state := describe(object); !slices.Contains(args, name) {
			words = append(words, cobra.CompletionWithDesc(name, state))
		}
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

// completeFlags offers names to every command's flags that take a queue or a reservation.
func (a *app) completeFlags(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		for flag, complete := range map[string]cobra.CompletionFunc{"queue": a.completeQueues, "to-queue": a.completeQueues, "reservation": a.completeReservations} {
			if cmd.Flags().Lookup(flag) != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag, complete) // it fails only for a flag that has one already
			}
		}
	}
}

// completeSubject offers kinds, and then the names of that kind.
func (a *app) completeSubject(kinds ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return kinds, cobra.ShellCompDirectiveNoFileComp
		}
		switch s, _ := parseSubject(args, kindJob, kindTask, kindService, kindWorkflow, kindInstance, kindQueue, kindReservation, kindBalancer, kindNode); s.kind {
		case kindJob:
			return a.completeJobs(true)(cmd, s.names, typed)
		case kindTask:
			return a.withServices(a.completeJobs(true))(cmd, s.names, typed)
		case kindService:
			return a.completeServices(cmd, s.names, typed)
		case kindWorkflow:
			return a.completeWorkflows(cmd, s.names, typed)
		case kindInstance:
			if s.plural {
				return a.withInstances(a.completeWorkflows)(cmd, s.names, typed)
			}
			return a.completeInstances(cmd, s.names, typed)
		case kindBalancer:
			return a.completeBalancers(cmd, s.names, typed)
		case kindQueue:
			return a.completeQueues(cmd, s.names, typed)
		case kindReservation:
			return a.completeReservations(cmd, s.names, typed)
		case kindNode:
			return a.completeNodes(cmd, s.names, typed)
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// firstArgument limits a completion to the first argument.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}
