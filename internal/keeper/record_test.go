package keeper

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestGarbledRecordsAreLostAndSaySo(t *testing.T) {
	f := newFolder(t)
	for i := range len(firstFormat) {
		garbled := []byte(firstFormat)
		garbled[i] ^= 2
		must(t, os.WriteFile(f.record(strconv.Itoa(i)), garbled, 0o600))
	}
	must(t, os.Mkdir(f.record("folder"), 0o700))
	must(t, os.WriteFile(f.record("whole"), []byte(firstFormat), 0o600))
	known := connect(t, f).Known
	if len(known) != len(firstFormat)+2 {
		t.Fatalf("the keeper knows %+v", known)
	}
	for _, s := range known {
		if s.Name == "whole" && s.End.Code == 3 {
			continue
		}
		if s.PID != 0 && s.PID != 7 || s.End.Cause != Lost || !strings.Contains(s.End.Message, f.record(s.Name)) {
			t.Errorf("record %s has pid %d and the end %+v", s.Name, s.PID, s.End)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte("\xa2\x01\x01\x03\x61b"), []byte("\xa1\x07\x07"), []byte{})
	f.Add([]byte("\xa1\x01\x01"), []byte("\xa1\x01\x00"), []byte(firstFormat))
	path := filepath.Join(f.TempDir(), "record")
	f.Fuzz(func(t *testing.T, first, second, tail []byte) {
		data := append(append(seal(first), seal(second)...), tail...)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		r, err := readRecord(path)
		if err != nil {
			wantError(t, err, "has format")
			return
		}
		if (r.damage == nil) != (r.intact == int64(len(data))) {
			t.Fatalf("%d of %d bytes are intact, and the damage is %v", r.intact, len(data), r.damage)
		}
		if r.Version == 0 {
			return
		}
		// The next keeper must be able to add the end.
		must(t, os.Truncate(path, r.intact))
		must(t, appendRecord(path, record{End: &End{Time: 9}}))
		if r, err = readRecord(path); err != nil || r.damage != nil || r.End.Time != 9 {
			t.Fatalf("after a repair it reads %+v, %v", r, err)
		}
	})
}

func TestLongRecordIsCompacted(t *testing.T) {
	path, spare := filepath.Join(t.TempDir(), "record"), filepath.Join(t.TempDir(), "spare")
	must(t, os.WriteFile(spare, []byte(firstFormat), 0o600)) // left by a keeper that died
	must(t, appendRecord(path, record{Version: recordVersion, Started: 5}))
	var label string
	for i := range 200 {
		label = strings.Repeat(strconv.Itoa(i%10), 1000)
		must(t, appendRecord(path, record{Label: []byte(label)}))
		must(t, compactRecord(path, spare))
	}
	r, err := readRecord(path)
	if err != nil || r.damage != nil || r.intact >= longRecord || r.Started != 5 || r.End != nil || string(r.Label) != label {
		t.Errorf("it reads %+v, %v", r, err)
	}
}
