package logs

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/internal/keeper/output"
)

// Trim deletes the records and output of all but the last attempts of each of a job's tasks.
// Nothing may be appended to its history meanwhile.
func (s Store) Trim(job uint64, last int) error {
	history, err := s.Attempts(job, 0, math.MaxInt)
	if err != nil {
		return err
	}
	all := slices.SortedFunc(maps.Values(history.Entries), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Key.Index, b.Key.Index), cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Key.Attempt, b.Key.Attempt))
	})
	var kept []Entry
	for i, e := range all {
		if i+last >= len(all) || all[i+last].Key.Index != e.Key.Index {
			kept = append(kept, e)
		} else if err := cmp.Or(output.Remove(s.Output(e.Key)), s.removeTrace(e.Key)); err != nil { // first, since only the record leads to it
			return err
		}
	}
	if len(kept) == len(all) {
		return nil
	}
	lines, err := encode(kept)
	if err != nil {
		return err
	}
	return renameio.WriteFile(s.history(job), lines, 0o600, renameio.WithTempDir(s.job(job)))
}
