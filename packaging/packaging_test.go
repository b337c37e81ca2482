// Package packaging tests the parts of the packages that need no package tool.
// The packages themselves are tested in internal/e2e/vm.
package packaging

import (
	"os/exec"
	"strings"
	"testing"
)

// output runs a command in dir and returns what it printed, trimmed.
func output(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
