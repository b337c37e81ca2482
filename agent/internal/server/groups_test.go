package server

import (
	"os/user"
	"slices"
	"testing"

	"github.com/muster/muster/internal/state"
)

func TestGroupNames(t *testing.T) {
	root, err := user.LookupGroupId("0")
	if err != nil {
		t.Fatal(err)
	}
	const unnamed = 4_000_000_123
	if got, err := groupNames(state.User{Name: "ada", Groups: []uint32{0, unnamed}}); err != nil || !slices.Equal(got, []string{root.Name, "4000000123"}) {
		t.Errorf("a caller's own groups are %q, %v", got, err)
	}
	if got, err := groupNames(state.User{Name: "root"}); err != nil || !slices.Contains(got, root.Name) {
		t.Errorf("an account's groups are %q, %v", got, err)
	}
	// A worker chooses the uid, and its token only the name.
	if got, err := groupNames(state.User{Name: "no-such-account", UID: 0}); err != nil || len(got) > 0 {
		t.Errorf("a name without an account has the groups %q, %v", got, err)
	}
}
