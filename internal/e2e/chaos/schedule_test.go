package chaos

import (
	"cmp"
	"slices"
	"testing"
	"time"
)

func TestSeedFixesSchedule(t *testing.T) {
	if !slices.Equal(newSchedule(1, 50), newSchedule(1, 500)[:50]) {
		t.Error("a longer schedule of the same seed starts otherwise")
	}
	if slices.Equal(newSchedule(1, 50), newSchedule(2, 50)) {
		t.Error("two seeds give one schedule")
	}
}

func TestFullRunHasEverything(t *testing.T) {
	for seed := range uint64(100) {
		schedule := newSchedule(seed, fullRun)
		for _, kind := range faultKinds {
			if !slices.ContainsFunc(schedule, func(f fault) bool { return f.Kind == kind }) {
				t.Errorf("seed %d has no fault %q", seed, kind)
			}
		}
		if n := count(schedule, func(f fault) bool { return f.For >= outlast }); n != 2 {
			t.Errorf("seed %d has %d faults that outlast lostAfter, want 2", seed, n)
		}
	}
}

func TestLongSchedule(t *testing.T) {
	for seed := range uint64(100) {
		schedule := newSchedule(seed, 500)
		if !slices.IsSortedFunc(schedule, func(a, b fault) int { return cmp.Compare(a.At, b.At) }) {
			t.Errorf("seed %d is out of order", seed)
		}
		if last := schedule[499].At; last > 11*time.Minute { // Waits for a leader add about a third.
			t.Errorf("seed %d takes %s", seed, last)
		}
		if n := count(schedule, func(f fault) bool { return f.Aim == atLeader }); n < 500*3/2/poolSize {
			t.Errorf("seed %d aims only %d faults at the leader", seed, n)
		}
	}
}
