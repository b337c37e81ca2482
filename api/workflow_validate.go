package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/limit"
)

// maxPart lets the name of a workflow and that of a step make a job's together.
const maxPart = 99

var partName = lazyRegexp(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// ValidateWorkflowName accepts the name of a workflow.
func ValidateWorkflowName(name string) error { return checkPart("workflow", name) }

func checkPart(kind, name string) error {
	if len(name) > maxPart || !partName().MatchString(name) {
		return fmt.Errorf("%s name %s must have 1 to %d letters, digits, _, . and -, and start with a letter or a digit", kind, quote(name), maxPart)
	}
	return nil
}

// Validate checks what can be checked without a pool, but for the cron line and the zone.
func (w *Workflow) Validate() error {
	switch {
	case w.MaxActive < 0 || w.MaxActive > limit.Instances:
		return fmt.Errorf("maxActive is %d; it must be from 1 to %d", w.MaxActive, limit.Instances)
	case w.MaxActive > 1 && w.Overlap != OverlapAllow:
		return errors.New("maxActive goes with overlap: allow; otherwise one instance runs at a time")
	case w.Deadline < 0:
		return errors.New("deadline must not be negative")
	case w.Deadline == 0 && w.Notify != nil && slices.Contains(w.Notify.When, Late):
		return errors.New("notify tells of late, so the workflow needs a deadline")
	case w.Schedule == nil && w.Stopped != nil:
		return errors.New("stopped applies to a schedule, and the workflow has none")
	case w.Schedule == nil && (len(w.DependsOn) > 0 || w.CatchUp != "" || w.Overlap == OverlapSkip):
		return errors.New("dependsOn, catchUp and overlap: skip apply to planned times, so the workflow needs a schedule")
	}
	return cmp.Or(
		checkKind(w.Kind, KindWorkflow), ValidateWorkflowName(w.Name), checkLine("user", w.User),
		checkChoice("overlap", w.Overlap, OverlapWait, OverlapAllow, OverlapSkip), checkChoice("catchUp", w.CatchUp, CatchUpAll, CatchUpLast, CatchUpNone),
		within("schedule", w.Schedule.validate()), w.Notify.validate("a workflow", Failed, Succeeded, Late), w.validateDependencies(), w.validateSteps(),
	)
}

func (s *Schedule) validate() error {
	switch {
	case s == nil:
		return nil
	case strings.TrimSpace(s.Cron) == "":
		return errors.New(`it needs a cron line, such as "0 17 * * *"`)
	case !s.End.IsZero() && s.End.Before(s.Start):
		return fmt.Errorf("end, %s, is before start, %s", s.End.Format(time.RFC3339), s.Start.Format(time.RFC3339))
	}
	return cmp.Or(checkText("cron", s.Cron, 1000), checkLine("timeZone", s.TimeZone), checkYear("start", s.Start), checkYear("end", s.End))
}

func (w *Workflow) validateDependencies() error {
	if len(w.DependsOn) > limit.Dependencies {
		return fmt.Errorf("dependsOn has %d entries; the limit is %d", len(w.DependsOn), limit.Dependencies)
	}
	for _, d := range w.DependsOn {
		if err := within("dependsOn", cmp.Or(ValidateWorkflowName(d.Workflow), within(d.Workflow, d.validate()))); err != nil {
			return err
		}
	}
	return nil
}

func (d Dependency) validate() error {
	const reach = Offset(3660 * day)
	switch w := d.Window; {
	case w == nil:
	case w.From >= w.To:
		return fmt.Errorf("the window is from %s to %s; from must be the earlier, as in {from: -24h, to: 0}", w.From, w.To)
	case w.From < -reach || w.To > reach:
		return fmt.Errorf("the window is from %s to %s; neither may be further off than %s", w.From, w.To, reach)
	}
	return cmp.Or(checkChoice("cycle", d.Cycle, CycleSame, CyclePrevious), checkChoice("onFailure", d.OnFailure, UpstreamWait, UpstreamContinue, UpstreamCancel))
}

func (w *Workflow) validateSteps() error {
	if len(w.Steps) == 0 || len(w.Steps) > limit.Steps {
		return fmt.Errorf("the workflow has %d steps; it must have from 1 to %d", len(w.Steps), limit.Steps)
	}
	needs := map[string][]string{}
	for _, s := range w.Steps {
		if err := cmp.Or(checkPart("step", s.Name), within("step "+s.Name, s.Validate())); err != nil {
			return err
		}
		if _, twice := needs[s.Name]; twice {
			return fmt.Errorf("two steps are named %s", s.Name)
		}
		needs[s.Name] = s.Needs
	}
	cleared := map[string]bool{}
	for _, s := range w.Steps {
		if err := followNeeds(needs, cleared, []string{s.Name}); err != nil {
			return err
		}
	}
	return nil
}

// followNeeds walks from the last step of a path, and refuses a step that is unknown or on the path.
func followNeeds(needs map[string][]string, cleared map[string]bool, path []string) error {
	from := path[len(path)-1]
	for _, to := range needs[from] {
		if _, known := needs[to]; !known {
			return fmt.Errorf("step %s needs %s, and the workflow has no such step", from, quote(to))
		} else if cleared[to] {
			continue
		}
		if i := slices.Index(path, to); i >= 0 {
			return fmt.Errorf("the steps form a cycle: %s needs %s", strings.Join(path[i:], " needs "), to)
		}
		if err := followNeeds(needs, cleared, append(path, to)); err != nil {
			return err
		}
	}
	cleared[from] = true
	return nil
}

// Validate checks what can be checked without the other steps.
func (s *Step) Validate() error {
	switch {
	case s.ID != 0 || s.Status != nil:
		return errors.New("a step is known by its name, and has neither an id nor a status")
	case s.User != "":
		return errors.New("all steps run as one user: name that on the workflow")
	case len(s.After) > 0 || !s.Begin.IsZero() || s.Hold:
		return errors.New("a step is submitted when those that it needs have ended, so after, begin and hold do not apply: use needs, a schedule, or muster workflow pause")
	case len(s.Needs) > limit.Steps:
		return fmt.Errorf("needs has %d entries; the limit is %d", len(s.Needs), limit.Steps)
	}
	return cmp.Or(checkChoice("onFailure", s.OnFailure, StepFail, StepContinue, StepSuspend), s.Job.Validate())
}

// Validate checks the times.
func (r BackfillRequest) Validate() error {
	if r.From.IsZero() || r.To.IsZero() {
		return errors.New("a backfill needs both from and to")
	} else if !r.From.Before(r.To) {
		return fmt.Errorf("from, %s, must be before to, %s, which is not included", r.From.Format(time.RFC3339), r.To.Format(time.RFC3339))
	}
	return cmp.Or(checkYear("from", r.From), checkYear("to", r.To))
}

// Validate checks the name, and that the time is one that can be planned.
func (r InstanceRef) Validate() error {
	if r.Planned.IsZero() {
		return errors.New("an instance needs its planned time")
	}
	return cmp.Or(ValidateWorkflowName(r.Workflow), checkYear("the planned time", r.Planned))
}
