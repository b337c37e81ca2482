package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/muster/muster/api"
)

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
