package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
)

func (a *app) whyInstance(ctx context.Context, arg string, f format) error {
	refs, err := a.instanceRefs(ctx, []string{arg})
	if err != nil {
		return err
	}
	why, err := a.client().WhyInstance(ctx, refs[0])
	if err != nil {
		return err
	} else if f.forPrograms() {
		return printObject(a.stdout, f, why)
	}
	lines := []string{"instance " + describeHoldup(api.Holdup{InstanceSummary: why.InstanceSummary, Reason: why.Reason, Message: why.Message})}
	if len(why.Chain) > 1 { // the message has told of the last
		lines = append(append(lines, "the chain, in which each waits for the next:"), chainLines(why, f == formatWide)...)
	}
	if step := why.Step; step != nil {
		step.Usage, step.Choice = nil, nil
		for at, line := range whyLines("job "+step.Job.String(), *step) {
			lines = append(lines, ifKnown(at > 0, "  ")+line)
		}
	}
	if why.Remedy != "" {
		lines = append(lines, "remedy: "+why.Remedy)
	}
	return a.resultLines(lines)
}

// chainLines leaves out the middle of a long chain, unless it is to be whole.
func chainLines(why api.InstanceWhy, whole bool) (lines []string) {
	const ends = 3
	for _, h := range why.Chain {
		h.Message = "" // it names the next
		lines = append(lines, "  "+describeHoldup(h))
	}
	if n := len(lines); n > 2*ends+1 && !whole {
		lines = slices.Replace(lines, ends, n-ends, fmt.Sprintf("  … %d more, which -o wide shows", n-2*ends))
	}
	return lines
}

func describeInstance(i *api.Instance) string {
	return "instance " + describeHoldup(api.Holdup{InstanceSummary: api.InstanceSummary{InstanceRef: i.InstanceRef, State: i.State}, Reason: i.Reason, Message: i.Message})
}

// describeHoldup names the state once, though the reason and the message may repeat it.
func describeHoldup(h api.Holdup) string {
	name := h.String()
	if h.Message == "it has "+string(h.State) {
		h.Message = ""
	}
	if h.State.Succeeded() || h.State == api.InstanceFailed || h.State == api.InstanceCancelled {
		return name + " " + withCause(api.State(h.State), h.Reason, h.Message)
	}
	return name + " is " + withCause(api.State(h.State), h.Reason, h.Message)
}
