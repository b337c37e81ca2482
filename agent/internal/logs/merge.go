package logs

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/internal/wire"
)

// A History is what is known of some of a job's attempts.
type History struct {
	Entries map[wire.Key]Entry
	// Damage describes the first line that could not be read, if there is any.
	Damage error
}

// Add enters an attempt that ended after those that are there.
func (h History) Add(e Entry) {
	// A power failure can bring back the keeper's record of an attempt without its end.
	earlier, ok := h.Entries[e.Key]
	if !ok || e.Cause != wire.Lost || e.Started > earlier.Started || e.Epoch > earlier.Epoch {
		h.Entries[e.Key] = e
	}
}

// Current lists the attempts by index and number. Once a restored pool has gone
// back to an attempt of a task, the later ones of earlier epochs are left out.
func (h History) Current() []wire.Attempt {
	var current []wire.Attempt
	var last Entry
	for _, e := range slices.SortedFunc(maps.Values(h.Entries), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Key.Job, b.Key.Job), cmp.Compare(a.Key.Index, b.Key.Index), cmp.Compare(a.Key.Attempt, b.Key.Attempt))
	}) {
		if e.Key.Job != last.Key.Job || e.Key.Index != last.Key.Index || e.Epoch >= last.Epoch {
			current, last = append(current, e.Attempt), e
		}
	}
	return current
}
