package logs

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withHistory(t *testing.T, text string) Store {
	s := Store(t.TempDir())
	must(t, s.Append(7, nil))
	must(t, os.WriteFile(s.history(7), []byte(text), 0o600))
	return s
}

func wantAttempts(t *testing.T, s Store, from, to int, want ...wire.Attempt) {
	t.Helper()
	got, err := s.Attempts(7, from, to)
	must(t, err)
	if len(got) != len(want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	for _, a := range want {
		if !reflect.DeepEqual(got[a.Key], a) {
			t.Errorf("got %+v, want %+v", got[a.Key], a)
		}
	}
}

func attempt(index int) wire.Attempt {
	return wire.Attempt{
		Key: wire.Key{Job: 7, Index: index, Attempt: 2}, PID: 3, Started: 4, Ended: 5,
		Cause: wire.StartFailed, ExitCode: 125, Message: "a\nb", Stopped: true,
		Room:  wire.Room{MilliCPUs: 1000, CPUs: []int{6}, Mem: 8, Limited: true},
		Usage: &wire.Usage{CPUTime: 9, PeakMem: 10},
	}
}

const firstFormat = "\n" + `1 0 {"attempt":2,"pid":3,"started":4,"ended":5,"cause":5,"exitCode":125,"message":"a\nb","stopped":true,` +
	`"milliCPUs":1000,"cpus":[6],"mem":8,"limited":true,"usage":{"cpuTime":9,"peakMem":10}}`

func TestDamagedTailSpoilsNothingElse(t *testing.T) {
	for _, tail := range []string{"", "\n1", "\n1 5 {\"attem", strings.Repeat("\x00", 100_000)} {
		s := withHistory(t, firstFormat+tail)
		must(t, s.Append(7, []wire.Attempt{attempt(1), attempt(2)}))
		wantAttempts(t, s, 0, 9, attempt(0), attempt(1), attempt(2))
		wantAttempts(t, s, 1, 1, attempt(1))
	}
}

func TestKnownEndOutlivesALaterLoss(t *testing.T) {
	s := withHistory(t, firstFormat)
	lost := attempt(0)
	lost.Cause = wire.Lost
	must(t, s.Append(7, []wire.Attempt{lost}))
	wantAttempts(t, s, 0, 0, attempt(0))
}

func TestNewerHistoryIsRefused(t *testing.T) {
	if _, err := withHistory(t, "\n2 0 {}").Attempts(7, 0, 0); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatalf("got error %v, want one that names the format", err)
	}
}
