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

func wantAttempts(t *testing.T, s Store, from, to int, want ...Entry) {
	t.Helper()
	history, err := s.Attempts(7, from, to)
	must(t, err)
	got := history.Entries
	if len(got) != len(want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	for _, a := range want {
		if !reflect.DeepEqual(got[a.Key], a) {
			t.Errorf("got %+v, want %+v", got[a.Key], a)
		}
	}
}

func attempt(index int) Entry {
	return Entry{Epoch: 11, Written: 12, Attempt: wire.Attempt{
		Key: wire.Key{Job: 7, Index: index, Attempt: 2}, PID: 3, Started: 4, Ended: 5,
		Cause: wire.StartFailed, ExitCode: 125, Message: "a\nb", Stopped: true,
		Room:  wire.Room{MilliCPUs: 1000, CPUs: []int{6}, Mem: 8, Limited: true},
		Usage: &wire.Usage{CPUTime: 9, PeakMem: 10},
	}}
}

const firstFormat = "\n" + `71d89e7e 1 0 {"epoch":11,"written":12,"attempt":2,"pid":3,"started":4,"ended":5,"cause":5,"exitCode":125,"message":"a\nb","stopped":true,` +
	`"milliCPUs":1000,"cpus":[6],"mem":8,"limited":true,"usage":{"cpuTime":9,"peakMem":10}}`

func TestLimitAndUsageAreKept(t *testing.T) {
	s, a := Store(t.TempDir()), attempt(0)
	a.Room.Limit = 13
	a.Usage = &wire.Usage{
		CPUTime: 1, PeakMem: 2, MeanMem: 3, PeakCPUs: 4, PeakDemand: 5, Source: "ebpf", Read: 6, Written: 7, Pressure: &wire.Pressure{CPU: 8, Mem: 9, IO: 10},
	}
	must(t, s.Append(7, []Entry{a}))
	wantAttempts(t, s, 0, 0, a)
}

func TestDamagedTailSpoilsNothingElse(t *testing.T) {
	for _, tail := range []string{"", "\n1", "\n1 5 {\"attem", strings.Repeat("\x00", 100_000)} {
		s := withHistory(t, firstFormat+tail)
		must(t, s.Append(7, []Entry{attempt(1), attempt(2)}))
		wantAttempts(t, s, 0, 9, attempt(0), attempt(1), attempt(2))
		wantAttempts(t, s, 1, 1, attempt(1))
	}
}

func TestGPUsAreKept(t *testing.T) {
	s, a := Store(t.TempDir()), attempt(0)
	a.Room.GPUs = []int{1, 3}
	must(t, s.Append(7, []Entry{a}))
	wantAttempts(t, s, 0, 0, a)
}

func TestKnownEndOutlivesALaterLoss(t *testing.T) {
	s := withHistory(t, firstFormat)
	lost := attempt(0)
	lost.Cause = wire.Lost
	must(t, s.Append(7, []Entry{lost}))
	wantAttempts(t, s, 0, 0, attempt(0))
}

func TestNewerHistoryIsRefused(t *testing.T) {
	if _, err := withHistory(t, string(appendLine(nil, []byte("2 0 {}")))).Attempts(7, 0, 0); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatalf("got error %v, want one that names the format", err)
	}
}

func TestGarbledByteLosesOnlyItsLine(t *testing.T) {
	for i := 1; i < len(firstFormat); i++ {
		text := []byte(firstFormat)
		text[i] ^= 2
		s := withHistory(t, string(text))
		must(t, s.Append(7, []Entry{attempt(1)}))
		wantAttempts(t, s, 0, 9, attempt(1))
		if history, _ := s.Attempts(7, 1, 1); history.Damage == nil || !strings.Contains(history.Damage.Error(), "line 2 of "+s.history(7)) {
			t.Fatalf("with byte %d changed the damage is %v", i, history.Damage)
		}
	}
}

func FuzzHistory(f *testing.F) {
	f.Add([]byte(firstFormat), []byte(firstFormat[10:]))
	f.Add([]byte("\n0 \x00"), []byte(`1 -1 {"cpus":[-1],"usage":null}`))
	s := Store(f.TempDir())
	f.Fuzz(func(t *testing.T, raw, summed []byte) {
		must(t, s.Append(7, nil))
		must(t, os.WriteFile(s.history(7), appendLine(raw, summed), 0o600))
		must(t, s.Append(7, []Entry{attempt(1)}))
		history, err := s.Attempts(7, 0, 9)
		if err != nil {
			if !strings.Contains(err.Error(), "has format") {
				t.Fatal(err)
			}
			return
		}
		if got := history.Entries[attempt(1).Key]; !reflect.DeepEqual(got, attempt(1)) {
			t.Fatalf("the line that follows reads %+v", got)
		}
	})
}
