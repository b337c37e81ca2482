package packaging

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/agent"
)

// example matches the mark before a line of an example. Prose has one space after it.
var example = regexp.MustCompile(`(?m)^#(\w|  )`)

func keys(t *testing.T, text []byte) map[string]any {
	var settings map[string]any
	must(t, yaml.Unmarshal(text, &settings))
	return settings
}

func TestConfigNamesEveryKeyAndSetsNone(t *testing.T) {
	text, err := os.ReadFile("agent.yaml")
	must(t, err)
	if set := keys(t, text); len(set) > 0 {
		t.Errorf("agent.yaml sets %v", set)
	}
	examples := keys(t, example.ReplaceAll(text, []byte("$1")))
	for field := range reflect.TypeFor[agent.Config]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if _, ok := examples[key]; !ok && key != "-" && field.IsExported() {
			t.Errorf("agent.yaml has no example of %q", key)
		}
	}
}

func TestConfigIsValid(t *testing.T) {
	dir := t.TempDir()
	muster := filepath.Join(dir, "muster")
	output(t, "..", "go", "build", "-buildvcs=false", "-o", muster, "./cmd/muster")
	output(t, "", muster, "agent", "--config", "agent.yaml", "--check")

	text, err := os.ReadFile("agent.yaml")
	must(t, err)
	all := strings.Replace(example.ReplaceAllString(string(text), "$1"), "TOKEN", token(t, muster), 1)
	if os.Geteuid() != 0 {
		all = strings.Replace(all, "scratchDir: /var/lib/muster", "scratchDir: "+dir, 1) // Only root may write there.
	}
	if runtime.NumCPU() == 1 {
		all = strings.Replace(all, "\nreservedCpus:", "\n#", 1) // It would leave none.
	}
	must(t, os.WriteFile(filepath.Join(dir, "all.yaml"), []byte(all), 0o600))
	output(t, dir, muster, "agent", "--config", "all.yaml", "--check")
}

// token asks an agent for one, since the check refuses a made-up token.
func token(t *testing.T, muster string) string {
	dir := filepath.Dir(muster)
	socket := filepath.Join(dir, "socket")
	node := exec.Command(muster, "agent", "--data-dir", dir, "--socket", socket, "--listen", "127.0.0.1:0", "--enforce", "none")
	must(t, node.Start())
	defer func() { must(t, errors.Join(node.Process.Signal(syscall.SIGTERM), node.Wait())) }()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		out, err := exec.Command(muster, "token", "--socket", socket).Output()
		if err == nil || time.Now().After(deadline) {
			must(t, err)
			return string(out)
		}
	}
}
