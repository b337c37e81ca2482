package cli

import (
	"encoding/csv"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestDependenciesPage saves each manifest of the page under the name in its first line, and runs each command.
func TestDependenciesPage(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/dependencies.md")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	ran := 0
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "yaml" {
			name, _, _ := strings.Cut(strings.TrimPrefix(block[2], "# "), "\n")
			if err := os.WriteFile(name, []byte(block[2]), 0o600); err != nil {
				t.Fatal(err)
			}
			continue
		}
		for _, example := range strings.Split(block[2], "$ muster ")[1:] {
			command, want, _ := strings.Cut(example, "\n")
			words := csv.NewReader(strings.NewReader(command))
			words.Comma = ' '
			args, err := words.Read()
			if err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			status := newApp(nil, &out, &out).main(args)
			if diff := cmp.Diff(want, out.String()); diff != "" || (status != 0) != strings.HasPrefix(want, "muster: ") {
				t.Errorf("%s exits %d:\n%s", command, status, diff)
			}
			ran++
		}
	}
	if shown := strings.Count(string(page), "\n$ "); ran == 0 || ran != shown {
		t.Errorf("ran %d of %d commands", ran, shown)
	}
}
