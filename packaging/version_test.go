package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestVersionsRiseWithHistory(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	repo := t.TempDir()
	must(t, os.Mkdir(filepath.Join(repo, "packaging"), 0o755))
	output(t, "", "cp", "version", ".gitattributes", filepath.Join(repo, "packaging"))

	const commit = "git add . && git -c user.name=t -c user.email=t@localhost commit -q --allow-empty -m t"
	previous := ""
	for _, step := range []struct{ do, want string }{
		{"true", "0.0.0"},
		{"git init -q && " + commit, "0.0.0+1.gHASH"},
		{"git tag not-a-version && touch a", "0.0.0+1.gHASH.dirty"},
		{commit, "0.0.0+2.gHASH"},
		{"git tag v1.2.3-rc.1", "1.2.3~rc.1"},
		{commit, "1.2.3~rc.1+1.gHASH"},
		{"git tag v1.2.3", "1.2.3"},
		{"echo >a", "1.2.3+0.gHASH.dirty"},
		{"for i in 1 2 3 4 5 6 7 8 9; do " + commit + "; done", "1.2.3+9.gHASH"},
		{commit, "1.2.3+10.gHASH"},
		{"git tag v1.2.4", "1.2.4"},
	} {
		output(t, repo, "sh", "-ec", step.do)
		got := output(t, "", filepath.Join(repo, "packaging/version"))
		if regexp.MustCompile(`g[0-9a-f]{7,}`).ReplaceAllString(got, "gHASH") != step.want {
			t.Fatalf("after %q: got %s, want %s", step.do, got, step.want)
		}
		if previous != "" {
			checkOrder(t, previous, got)
		}
		previous = got

		if strings.HasPrefix(got, "1.") && !strings.HasSuffix(got, ".dirty") {
			// Unpacked inside a repository, the copy must not take that for its own.
			archived := output(t, repo, "sh", "-ec", "git archive --prefix=copy/ HEAD | tar -x; copy/packaging/version; rm -r copy")
			if archived != got {
				t.Errorf("the archive of %s says %s", got, archived)
			}
		}
	}
}

// checkOrder asks whichever of the package tools this host has.
func checkOrder(t *testing.T, older, newer string) {
	t.Helper()
	if _, err := exec.LookPath("dpkg"); err == nil {
		output(t, "", "dpkg", "--compare-versions", older, "lt", newer)
	}
	if _, err := exec.LookPath("rpm"); err == nil {
		if got := output(t, "", "rpm", "--eval", "%{lua:print(rpm.vercmp('"+older+"', '"+newer+"'))}"); got != "-1" {
			t.Errorf("rpm compares %s to %s as %s", older, newer, got)
		}
	}
}
