package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
)

func (a *app) reportLeft(r *sim.Result) {
	for _, l := range r.Left {
		a.noticef("%s left waiting (%s), such as %s: %s", counted(l.Jobs, "job"), l.Reason, l.Job, l.Message)
	}
}

func (a *app) printReplay(f format, r *sim.Result) error {
	if f.forPrograms() {
		return printObject(a.stdout, f, r)
	}
	percent := func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
	seconds := func(s float64) string { return fmt.Sprintf("%.0fs", s) }
	long := func(s float64) string {
		if s < 60 {
			return seconds(s)
		}
		return fmt.Sprintf("%s (%s)", seconds(s), api.Duration(time.Duration(s*1e9).Round(time.Second)))
	}
	slowdown := func(s float64) string { return fmt.Sprintf("%.2f", s) }
	shares := func(s sim.Shares) string {
		return fmt.Sprintf("cpus %s, mem %s, gpus %s", percent(s.CPUs), percent(s.Mem), percent(s.GPUs))
	}
	var b strings.Builder
	line := func(name string, value any) { fmt.Fprintf(&b, "%-20s %v\n", name, value) }
	line("jobs", r.Jobs)
	line("refused", r.Refused)
	line("waiting", r.Waiting)
	line("placements", r.Placements)
	line("evictions", r.Evictions)
	if r.Resizes > 0 {
		line("resizes", r.Resizes)
	}
	line("meanWait", long(r.MeanWait))
	line("maxWait", long(r.MaxWait))
	line("meanBoundedSlowdown", slowdown(r.MeanBoundedSlowdown))
	line("utilisation", percent(r.Utilisation))
	line("allocated", shares(r.Allocated))
	line("duration", long(r.Duration))
	if len(r.Queues) > 0 {
		b.WriteString("\n")
	}
	if _, err := io.WriteString(a.stdout, b.String()); err != nil {
		return err
	}
	type row = sim.QueueResult
	_, err := printTable(a.stdout, f, []column[row]{
		{title: "QUEUE", cell: func(q row) string { return q.Name }},
		{title: "JOBS", cell: func(q row) string { return strconv.Itoa(q.Jobs) }},
		{title: "WAITING", cell: func(q row) string { return strconv.Itoa(q.Waiting) }},
		{title: "PLACEMENTS", wide: true, cell: func(q row) string { return strconv.Itoa(q.Placements) }},
		{title: "EVICTIONS", cell: func(q row) string { return strconv.Itoa(q.Evictions) }},
		{title: "MEAN-WAIT", cell: func(q row) string { return seconds(q.MeanWait) }},
		{title: "MAX-WAIT", cell: func(q row) string { return seconds(q.MaxWait) }},
		{title: "SLOWDOWN", cell: func(q row) string { return slowdown(q.MeanBoundedSlowdown) }},
		{title: "UTILISATION", cell: func(q row) string { return percent(q.Utilisation) }},
		{title: "ALLOCATED", wide: true, cell: func(q row) string { return shares(q.Allocated) }},
	}, all(r.Queues))
	return err
}

// longReplay is how long a replay runs before it shows a bar.
const longReplay = time.Second

// replayBar shows a replay's progress on a terminal.
type replayBar struct {
	out     io.Writer
	columns func() int
	// next is when it is to be drawn.
	next  time.Time
	shown bool
}

func (b *replayBar) draw(done, total int, clock time.Duration) {
	const width, refresh = 20, 250 * time.Millisecond
	now := time.Now()
	if now.Before(b.next) {
		return
	}
	b.clear()
	b.next, b.shown = now.Add(refresh), true
	text := fmt.Sprintf("replay [%-*s] %d of %s, at %s",
		width, strings.Repeat("#", min(width*done/max(total, 1), width)), done, counted(total, "task"), api.Duration(clock.Round(time.Second)))
	// A line that wrapped could not be drawn over.
	fmt.Fprint(b.out, shorten(text, max(b.columns()-1, 1)))
}

func (b *replayBar) clear() {
	if b.shown {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
	b.shown = false
}
