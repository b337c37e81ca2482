//go:build chaos

package chaos

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Each of these breaks muster by one replacement in its source, and has a schedule under which that shows.
var planted = []struct {
	name             string
	file, old, wrong string
	work             string
	fault            fault
	want             string
}{
	{
		name: "ignored-lease", file: "internal/keeper/lease.go",
		old: "k.lease = until", wrong: "k.lease = until + time.Hour",
		work: "fenced", fault: fault{Kind: isolate, Aim: atBusiest, For: outlast + 3*time.Second}, want: "fenced twice",
	},
	{
		name: "restart-kills-tasks", file: "agent/agent.go",
		old: "errors.Is(err, consensus.ErrRemoved)", wrong: "errors.Is(err, consensus.ErrRemoved) || ctx.Err() != nil",
		work: "long", fault: fault{Kind: restart, Aim: atBusiest}, want: "needless kill",
	},
	{
		name: "retry-of-lost-task", file: "internal/state/attempt.go",
		old: "t.RetriesUsed < j.Spec.Retries", wrong: "(t.RetriesUsed < j.Spec.Retries || how.Reason == api.ReasonLost)",
		work: "long", fault: fault{Kind: killKeeper, Aim: atBusiest}, want: "too many runs",
	},
}

func TestPlantedFaults(t *testing.T) {
	t.Parallel()
	for _, plant := range planted {
		t.Run(plant.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join(sourceRoot, plant.file))
			must(t, err)
			source, err := os.ReadFile(path)
			must(t, err)
			if n := strings.Count(string(source), plant.old); n != 1 {
				t.Fatalf("%s has %q %d times, not once: plant this fault anew", plant.file, plant.old, n)
			}
			binary := binaryPath(plant.name)
			overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{path: binary + ".go"}})
			must(t, errors.Join(err,
				os.WriteFile(binary+".go", []byte(strings.Replace(string(source), plant.old, plant.wrong, 1)), 0o644),
				os.WriteFile(binary+".json", overlay, 0o644)))
			must(t, build(t.Context(), binary, "-overlay", binary+".json"))

			began := time.Now()
			_, found := trial{name: plant.name, binary: binary, schedule: []fault{plant.fault}, only: plant.work}.run(t)
			caught := func(v violation) bool { return v.Rule == plant.want }
			i := slices.IndexFunc(found, caught)
			if i < 0 {
				t.Fatalf("the checker found no %q, only %q", plant.want, found)
			}
			t.Logf("caught %d times in %s, first as %s: %s", count(found, caught), time.Since(began).Round(time.Second), plant.want, found[i].Detail)
		})
	}
}
