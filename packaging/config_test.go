package packaging

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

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
	must(t, os.WriteFile(filepath.Join(dir, "all.yaml"), example.ReplaceAll(text, []byte("$1")), 0o600))
	output(t, dir, muster, "agent", "--config", "all.yaml", "--check")
}
