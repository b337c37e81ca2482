package server

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The manual lists every route, with who may call it, and no other.
func TestManualListsTheRoutes(t *testing.T) {
	page, err := os.ReadFile("../../../docs/api.md")
	if err != nil {
		t.Fatal(err)
	}
	var listed, want []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+ /v1/[^`]+)` \\| (\\w+) \\|").FindAllStringSubmatch(string(page), -1) {
		listed = append(listed, row[1]+" "+row[2])
	}
	names := map[access]string{anyone: "anyone", users: "user", owners: "owner", admins: "admin"}
	for _, r := range append(poolRoutes(), new(Server).localRoutes()...) {
		want = append(want, r.pattern+" "+names[r.access])
	}
	slices.Sort(listed)
	slices.Sort(want)
	if diff := cmp.Diff(want, listed); diff != "" {
		t.Errorf("-served +listed:\n%s", diff)
	}
}
