package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/muster/muster/internal/wire"
)

// A Store is the folder of one pool's jobs. It and the jobs' folders are made when first needed.
type Store string

func (s Store) job(id uint64) string { return filepath.Join(string(s), strconv.FormatUint(id, 10)) }

// Output returns the base of the files that keep an attempt's output.
func (s Store) Output(key wire.Key) string {
	return filepath.Join(s.job(key.Job), fmt.Sprintf("%d.%d", key.Index, key.Attempt))
}

// Jobs lists, in order, the jobs of which anything is kept.
func (s Store) Jobs() ([]uint64, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var jobs []uint64
	for _, entry := range entries {
		if id, err := strconv.ParseUint(entry.Name(), 10, 64); err == nil {
			jobs = append(jobs, id)
		}
	}
	slices.Sort(jobs)
	return jobs, nil
}

// Forget deletes all that is kept of a job.
func (s Store) Forget(job uint64) error { return os.RemoveAll(s.job(job)) }
