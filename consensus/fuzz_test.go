package consensus

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// FuzzFrames covers every message and small file, which share one decoder.
func FuzzFrames(f *testing.F) {
	ca, key := must(newAuthority(newID(), time.Now())), newKey()
	self := record{ID: newID(), Key: publicKey(key), Profile: profile{Name: "n0", Level: 1}}
	told := news{Version: 1, Voters: []voter{{self.ID, "n0:1"}}, Skipped: 1, Removed: []string{"x"}, Names: map[string]string{self.ID: "n0"}}
	samples := []any{
		hello{Version: 1, Profile: self.Profile}, confirmation{Version: 1}, joinRequest{Version: 1, Applicant: self},
		renewal{Version: 1}, standing{Version: 1, Try: []string{"n0:1"}}, told, backupHead{Version: 1},
		answer{Version: 1, Refusal: refuse(refusedToken, "no"), Leader: &self.Profile, Grant: &grant{News: told}},
		peers{Version: 1, Voters: told.Voters}, applicant{Version: 1, Key: key},
		identity{Version: 1, ID: self.ID, Key: key, CA: ca.cert.Raw, Cert: must(ca.issue(self, time.Now(), time.Hour))},
	}
	for _, sample := range samples {
		var frame bytes.Buffer
		_ = writeFrame(&frame, sample) // a buffer takes everything
		f.Add(frame.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, sample := range samples {
			v := reflect.New(reflect.TypeOf(sample)).Interface()
			if readFrame(bytes.NewReader(data), maxAnswer, formatVersion, v) != nil {
				continue
			}
			check(t, decode(encode(v), formatVersion, reflect.New(reflect.TypeOf(sample)).Interface()))
			switch v := v.(type) {
			case *identity:
				if _, err := v.credentials(); err == nil && filepath.Dir(v.folder("dir")) != "dir" {
					t.Errorf("the folder is %s", v.folder("dir"))
				}
			case *news:
				new(peers).hear(reign{}, *v)
			}
		}
	})
}

// FuzzEntries applies two entries, and passes the result through a snapshot.
func FuzzEntries(f *testing.F) {
	member := record{ID: "a", Profile: profile{Name: "a", Level: 1}}
	enrolled := encode(entry{Level: 1, Enrol: &member})
	for _, e := range []entry{
		{Piece: &piece{Data: []byte("x"), More: true}}, {Found: &founding{Epoch: 1, Founder: member}}, {Update: &update{"a", member.Profile}},
		{Remove: "a"}, {Token: &tokenRecord{Hash: "h"}}, {Prune: 1}, {Seats: 3}, {Raise: true},
	} {
		e.Level = 1
		f.Add(enrolled, encode(e))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		source, copied := newTestFSM(func(error) {}), newTestFSM(func(error) {})
		if source.replay(&raft.Log{Data: first}) != nil || source.replay(&raft.Log{Data: second}) != nil {
			return
		}
		var sink memorySink
		check(t, must(source.Snapshot()).Persist(&sink))
		check(t, copied.Restore(io.NopCloser(&sink.data)))
		if len(copied.state.Members) != len(source.state.Members) || len(copied.state.Staged) != len(source.state.Staged) {
			t.Errorf("%+v came back as %+v", source.state, copied.state)
		}
	})
}

func FuzzLog(f *testing.F) {
	folder := f.TempDir()
	if err := createLog(folder); err != nil {
		f.Fatal(err)
	}
	path := filepath.Join(folder, logFile)
	f.Add(must(os.ReadFile(path)))
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(path, data, 0o600))
		if scanLog(folder, 0, func(*raft.Log) error { return nil }) == nil && len(data) < headSize {
			t.Errorf("%d bytes pass for a log", len(data))
		}
	})
}

func FuzzAddresses(f *testing.F) {
	f.Add("[::1]:7411")
	f.Add("0123456789abcdef@n0.example")
	f.Add("eth0 00000000 0100000A 0003 0 0 100 00000000 0 0 0\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, table := range routeTables {
			if device := table.defaultDevice(text); !strings.Contains(text, device) {
				t.Errorf("found device %q", device)
			}
		}
		addr, err := advertised(text, "127.0.0.1:7411")
		if err != nil {
			return
		}
		if host, _, err := net.SplitHostPort(addr); err != nil || isWildcard(host) {
			t.Errorf("advertised %q, error %v", addr, err)
		}
		if id, back := splitRaftAddress(raftAddress("id", addr)); id != "id" || back != addr {
			t.Errorf("%q came back as %q of %q", addr, back, id)
		}
	})
}
