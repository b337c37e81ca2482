package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/internal/calendar"
)

// instanceNaming is for the help of every command that takes an instance.
const instanceNaming = `An instance is NAME@TIME: its workflow and its planned time, which without an
offset is in the workflow's zone. A date will do where the day has only one.
NAME@last is the latest that has begun or ended, and NAME@next the next planned.`

// instanceName is NAME@TIME as it was written. What time that is depends on the workflow.
type instanceName struct{ workflow, time string }

func namesInstance(arg string) bool { return strings.Contains(arg, "@") }

// parseWorkflowName also takes "workflow/NAME", as commands print it.
func parseWorkflowName(arg string) (string, error) {
	name := strings.TrimPrefix(arg, "workflow/")
	if namesInstance(name) {
		return "", usagef("%q is an instance, and this takes a workflow: leave out the time, or see `muster instance --help`", arg)
	} else if err := api.ValidateWorkflowName(name); err != nil {
		return "", usageError{err}
	}
	return name, nil
}

// parseInstanceName also takes "instance/NAME@TIME", as commands print it.
func parseInstanceName(arg string) (n instanceName, err error) {
	name, when, _ := strings.Cut(strings.TrimPrefix(arg, "instance/"), "@")
	n = instanceName{name, strings.ToLower(strings.TrimSpace(when))}
	switch {
	case !namesInstance(arg) && strings.Contains(arg, ":"):
		return n, usagef("%q is not an instance: put a T between the date and the time, as in report@2027-01-05T17:00, or quote the whole", arg)
	case n.time == "":
		return n, usagef("%q is not an instance: write NAME@TIME, as in report@2027-01-05T17:00 or report@last; `muster get instances` lists them", arg)
	case n.time != "last" && n.time != "next":
		_, err = spelledTime(when)
	}
	if err = cmp.Or(api.ValidateWorkflowName(name), err); err != nil {
		return n, usageError{err}
	}
	return n, nil
}

// parseEach reads all of some arguments, so that a command does nothing where one is wrong.
func parseEach[T any](args []string, parse parser[T]) (values []T, err error) {
	for _, arg := range args {
		if err := intoEach(&values, parse)(arg); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// spelledTime checks a time whose zone is not known yet.
func spelledTime(s string) (string, error) {
	t, err := manifest.ParseTime(s, time.UTC)
	if err == nil && t.Year() == 1 { // which would pass for no time at all
		err = errors.New("the year must be from 1971 to 2200")
	}
	return s, err
}

// timeOf reads a time in a workflow's zone, which is UTC for one without a schedule.
func timeOf(w *api.Workflow, s string) (time.Time, error) {
	return manifest.ParseTimeIn(s, cmp.Or(w.Schedule, &api.Schedule{}).TimeZone)
}

// instanceRef asks the pool for the workflow, to tell which instance is meant.
func (a *app) instanceRef(ctx context.Context, n instanceName) (ref api.InstanceRef, err error) {
	w, err := a.client().Workflow(ctx, n.workflow)
	if err != nil {
		return ref, err
	}
	switch ref.Workflow = w.Name; {
	case n.time == "last" && w.Status.Last != nil:
		return w.Status.Last.InstanceRef, nil
	case n.time == "last":
		return ref, fmt.Errorf("workflow %s remembers no instance that has begun: `muster get instances %[1]s` lists those that wait", w.Name)
	case n.time == "next" && w.Status.Next.IsZero():
		return ref, fmt.Errorf("workflow %s plans no next instance: see `muster get workflow %[1]s`", w.Name)
	case n.time == "next":
		ref.Planned = w.Status.Next
	default:
		if ref.Planned, err = timeOf(w, n.time); err == nil && w.Schedule != nil && !strings.Contains(n.time, ":") {
			ref.Planned, err = onlyTimeOfDay(w, ref.Planned)
		}
	}
	return ref, err
}

// onlyTimeOfDay is what a date alone stands for. Where the day has no time it is left as it is, and the pool names the nearest.
func onlyTimeOfDay(w *api.Workflow, midnight time.Time) (time.Time, error) {
	schedule, err := calendar.New(*w.Schedule)
	if err != nil {
		return midnight, err
	}
	date := midnight.Format(time.DateOnly)
	times := slices.Collect(schedule.Unbounded().In(calendar.Span{First: midnight, Last: midnight.Add(26 * time.Hour)}))
	switch times = slices.DeleteFunc(times, func(t time.Time) bool { return t.Format(time.DateOnly) != date }); len(times) {
	case 0:
		return midnight, nil
	case 1:
		return times[0], nil
	}
	return midnight, fmt.Errorf("workflow %s plans %d instances on %s: add the time, as in %[1]s@%[4]s", w.Name, len(times), date, times[0].Format("2006-01-02T15:04"))
}
