package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

// topFlags says what top shows.
type topFlags struct {
	format *format
	// by is empty for all three tables.
	by       kind
	limit    int
	interval api.Duration
}

func (a *app) topCommand() *cobra.Command {
	const shortest = api.Duration(100 * time.Millisecond)
	f := topFlags{interval: api.Duration(2 * time.Second)}
	var once bool
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show what nodes, queues and jobs use now, beside what they book",
		Long: `Show what nodes, queues and jobs use now, beside what they book, the busiest first.

CPUS and MEM are booked. DEMAND is time on a CPU plus time waiting for one.
MEM-USED leaves out the page cache. NOTES counts the tasks that are held back
from a larger booking; muster why says by what.

On a terminal the view is refreshed until q or Ctrl-C. Without one, or with
--once, -o json or -o yaml, it is printed once.`,
		Example: `  muster top
  muster top --by job --limit 10 --once
  muster top --by node -o json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			once = once || f.format.forPrograms()
			switch {
			case f.interval < shortest:
				return usagef("--interval is %s; the least is %s", f.interval, shortest)
			case once && cmd.Flags().Changed("interval"):
				return usagef("--interval does not apply to a view that is printed once")
			case f.limit > 0 && !f.shows(kindJob):
				return usagef("--limit applies to jobs, which --by %s leaves out", f.by)
			case !once && terminalWidth(a.stdout) > 0 && os.Getenv("TERM") != "dumb":
				return a.liveTop(cmd.Context(), f)
			}
			top, err := a.client().Top(cmd.Context(), f.jobs(0))
			if err != nil {
				return err
			}
			if len(top.Silent) > 0 {
				a.noticef("%s", describeSilent(top.Silent))
			}
			return f.print(a.stdout, top)
		},
	}
	f.format = formatFlag(cmd)
	choiceFlag(cmd, &f.by, "by", "", "only the rows of this `kind`", kindNode, kindQueue, kindJob)
	cmd.Flags().BoolVar(&once, "once", false, "print one view, even on a terminal")
	cmd.Flags().Func("limit", "only this `number` of the busiest jobs", into(&f.limit, positive(parseInt)))
	cmd.Flags().Func("interval", "the `duration` between two views on a terminal (default 2s)", into(&f.interval, api.ParseDuration))
	return cmd
}

func (f topFlags) shows(k kind) bool { return f.by == "" || f.by == k }

// jobs is how many to ask for, where room holds so many rows. Either is 0 for no limit.
func (f topFlags) jobs(room int) int {
	switch {
	case !f.shows(kindJob):
		return 1
	case f.limit > 0 && room > 0:
		return min(f.limit, room)
	}
	return max(f.limit, room)
}

func describeSilent(nodes []string) string {
	const most = 20
	names := strings.Join(nodes[:min(len(nodes), most)], ", ")
	if len(nodes) > most {
		names += fmt.Sprintf(" and %d more", len(nodes)-most)
	}
	return "no answer from " + names + ": the use of the tasks there is left out"
}

func (f topFlags) print(w io.Writer, top *api.Top) error {
	if f.format.forPrograms() {
		return printObject(w, *f.format, map[kind]any{"": top, kindNode: top.Nodes, kindQueue: top.Queues, kindJob: top.Jobs}[f.by])
	}
	_, err := fmt.Fprintln(w, strings.Join(f.lines(top, 0), "\n"))
	return err
}

// lines is the tables, cut so that each has a fair part of a height, unless that is 0.
func (f topFlags) lines(top *api.Top, height int) (lines []string) {
	type table struct {
		lines []string
		more  int
	}
	var tables []table
	if f.shows(kindNode) {
		tables = append(tables, table{lines: tableLines(*f.format, nodeLoadColumns(top.Silent), top.Nodes)})
	}
	if f.shows(kindQueue) {
		name := column[api.QueueLoad]{"QUEUE", false, func(q api.QueueLoad) string { return q.Name }}
		tables = append(tables, table{lines: tableLines(*f.format, loadColumns(func(q api.QueueLoad) (api.Load, string) { return q.Load, "" }, name), top.Queues)})
	}
	if f.shows(kindJob) {
		tables = append(tables, table{tableLines(*f.format, jobLoadColumns(top.Jobs), top.Jobs), top.MoreJobs})
	}
	for i, t := range tables {
		if len(t.lines) == 0 {
			continue
		}
		if len(lines) > 0 {
			lines = append(lines, "")
		}
		// The least is a heading, one row, and the count of the rest.
		if room := max((height-len(lines))/(len(tables)-i), 3); height > 0 && len(t.lines)+min(t.more, 1) > room {
			t.lines, t.more = t.lines[:room-1], t.more+len(t.lines)-(room-1)
		}
		if lines = append(lines, t.lines...); t.more > 0 {
			lines = append(lines, fmt.Sprintf("and %d more", t.more))
		}
	}
	if len(top.Queues) == 0 && f.by != kindNode {
		if len(lines) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, "no task is running")
	}
	return lines
}

func tableLines[T any](f format, columns []column[T], items []T) []string {
	var text strings.Builder
	_, _ = printTable(&text, f, columns, all(items)) // neither a slice nor a builder fails
	return strings.FieldsFunc(text.String(), func(r rune) bool { return r == '\n' })
}

func nodeLoadColumns(silent []string) []column[api.NodeLoad] {
	notes := map[string]string{}
	for _, name := range silent {
		notes[name] = "no answer"
	}
	columns := loadColumns(func(n api.NodeLoad) (api.Load, string) {
		return n.Load, cmp.Or(ifKnown(n.State != api.NodeReady, string(n.State)), notes[n.Name])
	}, column[api.NodeLoad]{"NODE", false, func(n api.NodeLoad) string { return n.Name }})
	for i, c := range columns {
		switch c.title {
		case "CPUS":
			columns[i].cell = func(n api.NodeLoad) string { return c.cell(n) + "/" + n.Capacity.CPUs.String() }
		case "MEM":
			columns[i].cell = func(n api.NodeLoad) string { return c.cell(n) + "/" + n.Capacity.Mem.Rounded() }
		}
	}
	return columns
}

// jobLoadColumns is sparing, so that the notes still show on 80 columns.
func jobLoadColumns(jobs []api.JobLoad) []column[api.JobLoad] {
	names := []column[api.JobLoad]{
		{"JOB", false, func(j api.JobLoad) string { return j.ID.String() }},
		{"NAME", false, func(j api.JobLoad) string { return shorten(j.Name, 16) }},
		{"USER", false, func(j api.JobLoad) string { return j.User }},
		{"QUEUE", true, func(j api.JobLoad) string { return j.Queue }},
	}
	columns := loadColumns(func(j api.JobLoad) (api.Load, string) { return j.Load, "" }, names...)
	columns[len(names)].wide = !slices.ContainsFunc(jobs, func(j api.JobLoad) bool { return j.Tasks > 1 }) // TASKS
	return columns
}

// loadColumns adds the figures to the columns that name a row. of also gives a note, if the row has one of its own.
func loadColumns[T any](of func(T) (api.Load, string), names ...column[T]) []column[T] {
	add := func(title string, wide bool, cell func(api.Load) string) {
		names = append(names, column[T]{title, wide, func(row T) string {
			load, _ := of(row)
			return cell(load)
		}})
	}
	used := func(cell func(*api.LoadUsage) string) func(api.Load) string {
		return func(l api.Load) string {
			if l.Usage == nil {
				return ""
			}
			return cell(l.Usage)
		}
	}
	add("TASKS", false, func(l api.Load) string { return strconv.Itoa(l.Tasks) })
	add("CPUS", false, func(l api.Load) string { return roundedCPUs(l.Booked.CPUs) })
	add("CPU-USED", false, used(func(u *api.LoadUsage) string { return roundedCPUs(u.CPUs) }))
	add("DEMAND", false, used(func(u *api.LoadUsage) string { return roundedCPUs(u.CPUDemand) }))
	add("MEM", false, func(l api.Load) string { return l.Booked.Mem.Rounded() })
	add("MEM-USED", false, used(func(u *api.LoadUsage) string { return u.Mem.Rounded() }))
	add("GPUS", true, func(l api.Load) string { return l.Booked.GPUs.String() })
	add("MEASURED", true, func(l api.Load) string { return strconv.Itoa(l.Measured) })
	return append(names, column[T]{"NOTES", false, func(row T) string {
		load, note := of(row)
		switch {
		case load.HeldBack == 0:
			return note
		case load.Tasks > 1:
			return strings.TrimPrefix(fmt.Sprintf("%s; %d %s", note, load.HeldBack, api.ReasonHeldBack), "; ")
		}
		return strings.TrimPrefix(note+"; "+string(api.ReasonHeldBack), "; ")
	}})
}
