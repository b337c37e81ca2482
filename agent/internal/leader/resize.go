package leader

import (
	"fmt"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// recordWant logs what a node asks for one of its attempts, as far as that attempt's queue allows it.
func (l *Leader) recordWant(s *session, w wire.Want) {
	j, t, current := l.attempt(s, w.Key)
	if !current || t.Stop != 0 {
		return
	}
	if c := l.head.WantWithin(j, t, resize.Booking{CPUs: w.MilliCPUs, Mem: w.Mem}); c != nil {
		l.applyChecked(c)
	}
}

// adjustment describes a resize that is about to be applied.
func (l *Leader) adjustment(c *state.Resize) string {
	j := l.head.Job(c.Job)
	t, _ := j.Task(c.Position)
	megabytes := func(size api.Size) int64 { return int64((size + api.MiB - 1) / api.MiB) }
	var changes []string
	if t.Booked.CPUs != c.Booked.CPUs {
		changes = append(changes, fmt.Sprintf("cpu=%s->%s", t.Booked.CPUs, c.Booked.CPUs))
	}
	if t.Booked.Mem != c.Booked.Mem {
		changes = append(changes, fmt.Sprintf("mem=%dMB->%dMB", megabytes(t.Booked.Mem), megabytes(c.Booked.Mem)))
	}
	return fmt.Sprintf("job %s (user: %s) resource adjusted: %s", l.taskName(c.Job, c.Position), j.Owner.Name, strings.Join(changes, ", "))
}
