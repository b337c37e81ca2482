//go:build vm

package guest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const (
	oldVersion = "1.0.0~rc.1"
	newVersion = "1.0.0+1.gabc"
	configPath = "/etc/muster/agent.yaml"
	// patience suits an emulated CPU on a busy host.
	patience = 2 * time.Minute
)

var (
	deb    = os.Getenv("MUSTER_GUEST_FORMAT") == "deb"
	hybrid = os.Getenv("MUSTER_GUEST_HYBRID") != ""
)

func TestMain(m *testing.M) {
	if commandLine, _ := os.ReadFile("/proc/cmdline"); !bytes.Contains(commandLine, []byte("MUSTER_GUEST_FORMAT=")) {
		fmt.Println("this is not the guest: run make test-packages")
		return
	}
	m.Run()
}

// step runs a subtest on which those after it build.
func step(t *testing.T, name string, test func(*testing.T)) {
	if !t.Run(name, test) {
		journal, _ := try("journalctl", "--no-pager", "--lines=60", "--unit=muster*")
		log, _ := os.ReadFile("/var/lib/muster/keeper/log")
		t.Fatalf("the journal:\n%s\nthe keeper's log:\n%s", journal, log)
	}
}

func install(t *testing.T, version string) {
	if deb {
		run(t, "dpkg", "--install", "/packages/"+version+".deb")
	} else {
		run(t, "rpm", "--upgrade", "--nodeps", "/packages/"+version+".rpm")
	}
}

func remove(t *testing.T) {
	if deb {
		run(t, "dpkg", "--remove", "muster")
	} else {
		run(t, "rpm", "--erase", "muster")
	}
}

// service returns a property of muster.service.
func service(t *testing.T, property string) string {
	return run(t, "systemctl", "show", "--value", "--property", property, "muster")
}

func journal(t *testing.T, args ...string) string {
	return run(t, append([]string{"journalctl", "--quiet", "--boot", "--output=cat", "--unit=muster*"}, args...)...)
}

// as prefixes a command so that it runs as a user.
func as(user string, args ...string) []string {
	return append([]string{"setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"}, args...)
}

// try returns stdout, trimmed. The error includes stderr.
func try(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := try(args...)
	must(t, err)
	return out
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return strings.TrimSpace(string(content))
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o755))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from:\n%s", part, text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
