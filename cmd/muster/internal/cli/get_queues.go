package cli

import (
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

func (f *getFlags) queuesView(s subject) (view, error) {
	return func(ctx context.Context, a *app) error {
		queues, err := fetchNamed(ctx, s.names, a.client().Queues, a.client().Queue)
		if err != nil {
			return err
		}
		tree := len(s.names) == 0
		if tree { // by plain name, a-b would come between a and a/b
			slices.SortFunc(queues, func(a, b api.Queue) int {
				return slices.Compare(strings.Split(a.Name, "/"), strings.Split(b.Name, "/"))
			})
		}
		known := queues
		if !tree && *f.format == formatWide { // for what the named ones inherit
			if known, err = a.client().Queues(ctx); err != nil {
				return err
			}
		}
		return listing[api.Queue]{items: all(queues), columns: queueColumns(tree, known), single: len(s.names) == 1}.print(a, *f.format)
	}, nil
}

func queueColumns(tree bool, known []api.Queue) []column[api.Queue] {
	resizes := map[string]*api.ResizePolicy{}
	for _, q := range known {
		resizes[q.Name] = q.Resize
	}
	return []column[api.Queue]{
		{"NAME", false, func(q api.Queue) string {
			if tree {
				return strings.Repeat("  ", strings.Count(q.Name, "/")) + q.Name
			}
			return q.Name
		}},
		{"STATE", false, func(q api.Queue) string { return string(q.Status.State) }},
		{"WEIGHT", false, func(q api.Queue) string { return optional(q.Weight) }},
		{"BOOKED", false, func(q api.Queue) string { return amounts(q.Status.Booked) }},
		{"DESERVED", false, func(q api.Queue) string { return amounts(q.Status.Deserved) }},
		{"DEMAND", false, func(q api.Queue) string { return amounts(q.Status.Demand) }},
		{"GUARANTEE", true, func(q api.Queue) string { return amounts(q.Status.Guarantee) }},
		{"CEILING", true, func(q api.Queue) string { return amounts(q.Status.Ceiling) }},
		{"JOBS", true, func(q api.Queue) string { return strconv.Itoa(q.Status.Jobs) }},
		{"RUNNING", false, func(q api.Queue) string { return strconv.Itoa(q.Status.Running) }},
		{"WAITING", false, func(q api.Queue) string { return strconv.Itoa(q.Status.Waiting) }},
		{"RESIZE", true, func(q api.Queue) string { return resizeOf(q.Name, resizes) }},
		{"NOTES", false, func(q api.Queue) string {
			if q.Status.Overused {
				return strings.TrimSuffix("overused; "+q.Status.Message, "; ")
			}
			return q.Status.Message
		}},
	}
}

// resizeOf is one word, such as cpu=inc-dec,mem=inc,every=10m, for a queue's own settings or else those of the nearest above it.
func resizeOf(name string, resizes map[string]*api.ResizePolicy) string {
	for resizes[name] == nil && strings.Contains(name, "/") {
		name = path.Dir(name)
	}
	r := resizes[name]
	if r == nil {
		return ""
	}
	modes := ifKnown(r.CPU != api.ResizeNone, "cpu="+string(r.CPU)+",") + ifKnown(r.Mem != api.ResizeNone, "mem="+string(r.Mem)+",")
	return ifKnown(modes != "", modes+"every="+r.Interval.String())
}

func (f *getFlags) reservationsView(s subject) (view, error) {
	return func(ctx context.Context, a *app) error {
		reservations, err := fetchNamed(ctx, s.names, a.client().Reservations, a.client().Reservation)
		if err != nil {
			return err
		}
		return listing[api.Reservation]{items: all(reservations), columns: reservationColumns(), single: len(s.names) == 1, none: "no reservations"}.print(a, *f.format)
	}, nil
}

func reservationColumns() []column[api.Reservation] {
	return []column[api.Reservation]{
		{"NAME", false, func(r api.Reservation) string { return r.Name }},
		{"STATE", false, func(r api.Reservation) string { return string(r.Status.State) }},
		{"START", false, func(r api.Reservation) string { return timestamp(r.Start) }},
		{"END", false, func(r api.Reservation) string {
			if r.Duration == 0 {
				return "never"
			}
			return timestamp(r.Start.Add(time.Duration(r.Duration)))
		}},
		{"RESERVED", false, func(r api.Reservation) string { return amounts(r.Status.Reserved) }},
		{"BOOKED", false, func(r api.Reservation) string { return amounts(r.Status.Booked) }},
		{"FREE", true, func(r api.Reservation) string { return amounts(r.Status.Free) }},
		{"NODES", false, func(r api.Reservation) string { return firstFew(r.Status.Nodes) }},
		{"FOR", false, audience},
		{"NOTES", false, func(r api.Reservation) string { return r.Status.Message }},
	}
}

func audience(r api.Reservation) string {
	names := slices.Clone(r.For.Users)
	for _, name := range r.For.Queues {
		names = append(names, "queue/"+name)
	}
	switch {
	case r.Buffer:
		return strings.TrimSuffix("displaced:"+firstFew(names), ":")
	case len(names) == 0:
		return "everybody"
	}
	return firstFew(names)
}

// amounts is one word, such as 6cpu,1.5G,2gpu, that leaves out what is 0.
func amounts(a api.Amounts) string {
	var parts []string
	if a.CPUs != 0 {
		parts = append(parts, a.CPUs.String()+"cpu")
	}
	if a.Mem != 0 {
		parts = append(parts, a.Mem.Rounded())
	}
	if a.GPUs != 0 {
		parts = append(parts, a.GPUs.String()+"gpu")
	}
	if more := countedAmounts(a); more != "" {
		parts = append(parts, more)
	}
	return strings.Join(parts, ",")
}

// countedAmounts is one word, such as scratch=20G,licence=1, for what is neither CPUs, memory nor GPUs.
func countedAmounts(a api.Amounts) string {
	var parts []string
	if a.Scratch != 0 {
		parts = append(parts, "scratch="+a.Scratch.Rounded())
	}
	for _, name := range slices.Sorted(maps.Keys(a.Counted)) {
		parts = append(parts, name+"="+strconv.FormatInt(a.Counted[name], 10))
	}
	return strings.Join(parts, ",")
}
