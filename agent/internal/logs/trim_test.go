package logs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/wire"
)

func TestTrim(t *testing.T) {
	s := Store(t.TempDir())
	room := wire.Room{MilliCPUs: 500, GPUs: []int{1}, GPUShare: 250, Mems: []int{1}, Class: "latency", Scratch: 9}
	add := func(index, attempt int, epoch uint64) Entry {
		e := Entry{Attempt: wire.Attempt{Key: wire.Key{Job: 7, Index: index, Attempt: attempt}, Ended: 1, Room: room}, Epoch: epoch}
		must(t, s.Append(7, []Entry{e}))
		must(t, os.WriteFile(s.Output(e.Key)+".out", nil, 0o600))
		return e
	}
	add(0, 9, 1)
	add(0, 10, 1)
	// A restored pool has gone back to an earlier attempt, which is the last now.
	kept := []Entry{add(0, 11, 1), add(1, 1, 1), add(0, 3, 2)}
	must(t, s.Trim(7, 2))
	wantAttempts(t, s, 0, 1, kept...)
	files, err := filepath.Glob(filepath.Join(s.job(7), "*"))
	must(t, err)
	if got := strings.ReplaceAll(strings.Join(files, " "), s.job(7)+"/", ""); got != "0.11.out 0.3.out 1.1.out history" {
		t.Errorf("the files are %s", got)
	}
	must(t, s.Trim(8, 2))
}
