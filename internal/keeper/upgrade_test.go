package keeper

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/wire"
)

func leave(c *Client) {
	c.Leave()
	for gone := error(nil); gone == nil; {
		_, gone = c.Next()
	}
}

func TestKeeperCarriesOnIfItCannotUpgrade(t *testing.T) {
	f := newFolder(t)
	c, err := f.Connect(t.Context())
	must(t, err)
	spec := shell(f, "cat; exit 7")
	spec.Attach = &Attach{}
	c.Start(spec)
	leave(c)
	state := func() string {
		limits, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", c.PID))
		must(t, err)
		return string(limits)
	}
	before := state()

	for want, content := range map[string]string{
		"exec format error":      "\x7fELF and no more",
		`it said "too new"`:      "#!/bin/sh\necho too new; exit 1",
		`it said ""`:             "#!/bin/sh\n",
		"execute the new binary": "#!/bin/sh\nchmod -x $0; echo " + canTake,
	} {
		path := filepath.Join(t.TempDir(), "muster")
		must(t, os.WriteFile(path, []byte(content), 0o700))
		_, err := f.Upgrade(t.Context(), path)
		wantError(t, err, want)
	}
	if upgraded, err := f.Upgrade(t.Context(), ownBinary); upgraded || err != nil {
		t.Fatalf("to the same binary: got %v, %v", upgraded, err)
	}
	if after := state(); after != before {
		t.Errorf("its limits were\n%s\nand are\n%s", before, after)
	}
	must(t, unix.Kill(c.PID, unix.SIGTERM))
	next := connect(t, f)
	must(t, f.Input(t.Context(), Input{Name: "task", Data: []byte("abc"), EOF: true}))
	if end := awaitEnd(t, next); end.Code != 7 || end.Written != 3 || next.PID != c.PID {
		t.Fatalf("under keeper %d, which was %d, the task ended as %+v", next.PID, c.PID, end)
	}
}

func TestUpgradeKeepsTheLock(t *testing.T) {
	f := newFolder(t)
	other := filepath.Join(t.TempDir(), "muster")
	must(t, exec.Command("cp", fmt.Sprintf("/proc/%d/exe", os.Getpid()), other).Run())
	must(t, f.spawn())
	if upgraded, err := f.Upgrade(t.Context(), other); !upgraded || err != nil {
		t.Fatalf("got %v, %v", upgraded, err)
	}
	connect(t, f)
	if err := f.spawn(); !errors.Is(err, errTaken) {
		t.Fatalf("a second keeper gave %v", err)
	}
}

// These bytes and words are how every release asks and answers every other.
func TestUpgradeProtocolIsFixed(t *testing.T) {
	for want, message := range map[string]any{
		"\xa1\x07\xf5":                   upgradeRequest{true},
		"\xa1\x05\xf5":                   upgradeReply{Upgraded: true},
		"\xa1\x01\xa2\x01\x00\x02\x62no": upgradeReply{Refusal: refuse(Failed, "no")},
	} {
		if got, _ := cbor.Marshal(message); string(got) != want {
			t.Errorf("%+v is %q, want %q", message, got, want)
		}
	}
	for version, want := range map[string]string{
		"1":  "muster takes this handover\n",
		"99": "the keeper hands over in format 99, and this release knows 1\n",
	} {
		if got, _ := exec.Command(ownBinary, "keeper", "takes-handover", version).Output(); string(got) != want {
			t.Errorf("for version %s the answer is %q, want %q", version, got, want)
		}
	}

	f := newFolder(t)
	connect(t, f)
	stream, err := f.dial(t.Context())
	must(t, err)
	defer stream.Close()
	_, err = exchange(t.Context(), wire.NewConn(stream), request{Version: protocolVersion + 1, Upgrade: true})
	must(t, err)
}
