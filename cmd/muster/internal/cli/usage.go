package cli

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
)

const formatCSV format = "csv"

func (a *app) usageCommand() *cobra.Command {
	var q api.UsageQuery
	f := formatTable
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Report the hours that users and queues have booked and used",
		Long: `Report the CPU, memory and GPU hours that tasks have booked, and what they used.

The pool keeps totals by day of UTC, so --from is rounded down and --to up to
midnight UTC. The day that begins at --to is left out. A time without a zone is UTC.

Booked includes running tasks. Use is known once a measured attempt has ended,
and the percentages compare it with what just those attempts booked. Used memory
is an attempt's mean times its duration. The use of GPUs is not measured.`,
		Example: `  muster usage --from -7d --by user
  muster usage --from 2027-01-01 --to 2027-02-01 -o csv`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := q.Validate(); err != nil {
				return usageError{err}
			}
			rows, err := a.client().Usage(cmd.Context(), q)
			if err != nil {
				return err
			}
			if start, end := q.Days(); !start.Equal(q.From) || !end.Equal(q.To) {
				a.noticef("usage is kept by day of UTC, so this is from %s to %s", timeOr(start, "the beginning"), timeOr(end, "now"))
			}
			if f == formatCSV {
				return printUsageCSV(a.stdout, q.By, rows)
			}
			return listing[api.UsageRow]{items: all(rows), columns: usageColumns(q.By), none: "no task ran in that period"}.print(a, f)
		},
	}
	cmd.Flags().Func("from", "the `time` at which the period starts: 2027-01-01, or -7d (default: the beginning)", into(&q.From, parsePast))
	cmd.Flags().Func("to", "the `time` at which it ends (default: now)", into(&q.To, parsePast))
	choiceFlag(cmd, &q.By, "by", "", "a row for each of one `kind`, in place of each user in each queue", api.ByUser, api.ByQueue)
	choiceFlag(cmd, &f, "output", "o", "the `format`", formatTable, formatWide, formatCSV, formatJSON, formatYAML)
	return cmd
}

// parsePast reads a time in UTC, or one before now: "now", "-7d", "now-7d".
func parsePast(s string) (time.Time, error) {
	rest, now := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), "now")
	if now && rest == "" {
		return time.Now(), nil
	}
	if ago, ok := strings.CutPrefix(strings.TrimSpace(rest), "-"); ok {
		d, err := api.ParseDuration(ago)
		return time.Now().Add(-time.Duration(d)), err
	}
	return manifest.ParseTime(s, time.UTC)
}

func timeOr(t time.Time, unbounded string) string {
	if t.IsZero() {
		return unbounded
	}
	return t.Format(time.RFC3339)
}

// whoseColumns are those that say whose a row is.
func whoseColumns(by api.UsageBy) []column[api.UsageRow] {
	return slices.DeleteFunc([]column[api.UsageRow]{
		{"USER", false, func(r api.UsageRow) string { return r.User }},
		{"QUEUE", false, func(r api.UsageRow) string { return r.Queue }},
	}, func(c column[api.UsageRow]) bool { return by != "" && !strings.EqualFold(c.title, string(by)) })
}

func usageColumns(by api.UsageBy) []column[api.UsageRow] {
	used := func(used, measured float64) string {
		if measured == 0 {
			return ""
		}
		return hours(used)
	}
	percent := func(used, measured float64) string {
		if measured == 0 {
			return ""
		}
		return fmt.Sprintf("%.0f%%", 100*used/measured)
	}
	return append(whoseColumns(by), []column[api.UsageRow]{
		{"BOOKED-CPU-H", false, func(r api.UsageRow) string { return hours(r.Booked.CPUs) }},
		{"MEASURED-CPU-H", true, func(r api.UsageRow) string { return hours(r.Measured.CPUs) }},
		{"USED-CPU-H", false, func(r api.UsageRow) string { return used(r.Used.CPUs, r.Measured.CPUs) }},
		{"CPU%", false, func(r api.UsageRow) string { return percent(r.Used.CPUs, r.Measured.CPUs) }},
		{"BOOKED-GIB-H", false, func(r api.UsageRow) string { return hours(r.Booked.Mem) }},
		{"MEASURED-GIB-H", true, func(r api.UsageRow) string { return hours(r.Measured.Mem) }},
		{"USED-GIB-H", false, func(r api.UsageRow) string { return used(r.Used.Mem, r.Measured.Mem) }},
		{"MEM%", false, func(r api.UsageRow) string { return percent(r.Used.Mem, r.Measured.Mem) }},
		{"BOOKED-GPU-H", false, func(r api.UsageRow) string { return hours(gpuHours(r)) }},
	}...)
}

func gpuHours(r api.UsageRow) float64 { return *cmp.Or(r.Booked.GPUs, new(0.0)) }

func hours(n float64) string {
	if n > 0 && n < 0.01 {
		return "<0.01"
	}
	return fmt.Sprintf("%.2f", n)
}

func printUsageCSV(w io.Writer, by api.UsageBy, rows []api.UsageRow) error {
	whose := whoseColumns(by)
	var titles []string
	for _, c := range whose {
		titles = append(titles, strings.ToLower(c.title))
	}
	records := [][]string{append(titles, "booked_cpu_hours", "measured_cpu_hours", "used_cpu_hours",
		"booked_mem_gib_hours", "measured_mem_gib_hours", "used_mem_gib_hours", "booked_gpu_hours")}
	for _, r := range rows {
		var record []string
		for _, c := range whose {
			record = append(record, spreadsheetText(c.cell(r)))
		}
		for _, n := range []float64{r.Booked.CPUs, r.Measured.CPUs, r.Used.CPUs, r.Booked.Mem, r.Measured.Mem, r.Used.Mem, gpuHours(r)} {
			record = append(record, decimal(n))
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}

// spreadsheetText puts an apostrophe before text that a spreadsheet would take for a formula.
func spreadsheetText(s string) string {
	if s = printable(s); strings.IndexAny(strings.TrimSpace(s), "=+-@") == 0 {
		return "'" + s
	}
	return s
}
