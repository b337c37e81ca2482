package wire

import (
	"bytes"
	"testing"
)

type buffer struct{ bytes.Buffer }

func (*buffer) Close() error { return nil }

func framed[M any](t testing.TB, message M) []byte {
	var b buffer
	if err := Send(NewConn(&b), message); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func unframed[M any](data []byte) (M, error) {
	return Receive[M](NewConn(&buffer{*bytes.NewBuffer(data)}))
}

// checkRelay checks that a message is refused, or else can be passed on.
func checkRelay[M any](t *testing.T, data []byte) {
	message, err := unframed[M](data)
	if err != nil {
		return
	}
	once := framed(t, message)
	if again, err := unframed[M](once); err != nil || len(framed(t, again)) != len(once) {
		t.Fatalf("%+v was passed on as %+v: %v", message, again, err)
	}
}

func FuzzReceive(f *testing.F) {
	key := Key{Job: 1, Attempt: 1}
	f.Add(framed(f, Hello{Version: Version, Host: Host{CPUs: []CPU{{}}}, Report: Report{Ended: []Attempt{{Key: key}}, AskLease: 1}}))
	f.Add(framed(f, Orders{Run: []Assignment{{Key: key}}, Programs: []Program{{Command: []string{"true"}}}, Lease: &Lease{1, 2}}))
	f.Add(framed(f, Reply{Output: &Output{Stdout: []byte("out")}}))
	f.Add(framed(f, Call{Exec: &ExecCall{Command: []string{"sh"}}}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		checkRelay[Hello](t, data)
		checkRelay[Report](t, data)
		checkRelay[Orders](t, data)
		checkRelay[Call](t, data)
		checkRelay[Reply](t, data)
	})
}
