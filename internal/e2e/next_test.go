package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// buildNextRelease builds this source with a further format level, which adds the command and the route of testdata/next.
// Files in its working directory set its clock off, shorten the certificates that it issues, and make its log's disk hang.
// All tests share the one build, which takes a minute of CPU time.
func buildNextRelease(t *testing.T) string {
	program, err := nextRelease()
	must(t, err)
	return program
}

var nextRelease = sync.OnceValues(func() (string, error) {
	root, err := filepath.Abs("../..")
	if err != nil {
		return "", err
	}
	sources, err := nextSources(root)
	if err != nil {
		return "", err
	}
	dir, replace := filepath.Join(filepath.Dir(binary), "next"), map[string]string{}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	for file, source := range sources {
		edited := filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		if err := os.WriteFile(edited, []byte(source), 0o644); err != nil {
			return "", err
		}
		replace[filepath.Join(root, file)] = edited
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err == nil {
		err = os.WriteFile(dir+"/overlay.json", overlay, 0o644)
	}
	if err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-overlay", dir+"/overlay.json",
		"-ldflags", "-X "+module+"agent.version=next", "-o", dir+"/muster", "../../cmd/muster")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return dir + "/muster", nil
})

// nextSources has the files that differ, by their path from the root.
func nextSources(root string) (map[string]string, error) {
	sources := map[string]string{
		"internal/state/next.go":        readFile("testdata/next/state.go.txt"),
		"agent/internal/server/next.go": readFile("testdata/next/server.go.txt"),
	}
	for _, dir := range []string{"consensus", "agent", "agent/internal/server"} {
		sources[dir+"/odd.go"] = strings.Replace(readFile("testdata/next/odd.go.txt"), "PACKAGE", filepath.Base(dir), 1)
	}
	const clock, oddClock = `time\.(Now|Since|Until)\(`, "odd$1("
	for _, edit := range []struct{ file, from, to string }{
		{"internal/state/command.go", `(?m)^const Format = \d+`, "$0 + 1"},
		{"internal/wire/conn.go", `(?m)^const Version = \d+`, "$0 + 1"},
		{"agent/internal/server/routes.go", `\{"GET /v1/policy"`, `{"POST /v1/stamp", admins, stamp}, $0`},
		{"agent/doctor.go", clock, oddClock},
		{"agent/internal/server/doctor.go", clock, oddClock},
		{"agent/internal/server/doctor_facts.go", clock, oddClock},
		{"consensus/renew.go", clock, oddClock},
		{"consensus/certs.go", `x509\.VerifyOptions\{`, "${0}CurrentTime: oddNow(), "},
		{"consensus/certs.go", `time\.Date\(9999.*UTC\)`, `oddEnd("authority-life", $0)`},
		{"consensus/certs.go", `now\.Add\(life\)`, `oddEnd("certificate-life", $0)`},
		{"consensus/logstore.go", `func \(s \*logStore\) StoreLogs\(.*\{`, `$0 oddStall("stall");`},
	} {
		if sources[edit.file] == "" {
			sources[edit.file] = readFile(filepath.Join(root, edit.file))
		}
		from := regexp.MustCompile(edit.from)
		if !from.MatchString(sources[edit.file]) {
			return nil, fmt.Errorf("%s no longer has %s", edit.file, edit.from)
		}
		sources[edit.file] = from.ReplaceAllString(sources[edit.file], edit.to)
	}
	return sources, nil
}
