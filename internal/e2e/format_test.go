package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// Each testdata/format-N is what testdata/freeze has written with the first release of that format. None may ever change.
func TestFrozenFormats(t *testing.T) {
	t.Parallel()
	fixtures, err := filepath.Glob("testdata/format-*")
	must(t, err)
	equal(t, "there are fixtures", len(fixtures) > 0, true)
	for _, fixture := range fixtures {
		path, err := filepath.Abs(fixture)
		must(t, err)
		// One after the other, or the restored pool would call the other one away.
		t.Run(filepath.Base(fixture)+"/data", func(t *testing.T) { dataDirectoryOpensWhole(t, path) })
		t.Run(filepath.Base(fixture)+"/backup", func(t *testing.T) { backupRestores(t, path) })
	}
}

var frozenNode = []string{"--enforce", "none", "--cpus", "4", "--mem", "4G", "--label", "rack=r1"}

func dataDirectoryOpensWhole(t *testing.T, fixture string) {
	n := newNode(t, "old", frozenNode...)
	if out, err := exec.Command("tar", "-C", n.dir, "--no-same-owner", "-xzf", filepath.Join(fixture, "data.tar.gz")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	n.start()
	named := func(name string) string {
		return get[[]api.Job](n.client, "jobs", "--all", "--name", name)[0].ID.String()
	}
	equal(t, "the exit that only the keeper knew", n.try("wait", named("unreported")).code, 7)
	equal(t, "its output", n.ok("logs", named("unreported")), "begun")
	equal(t, "a label", get[api.Node](n.client, "node", "old").Labels["zone"], "a")
	n.answersAsBefore(fixture, "")

	// What this release has added opens too.
	n.stop(syscall.SIGKILL)
	n.start()
	n.answersAsBefore(fixture, "")
	if os.Geteuid() != 0 { // The jobs are root's.
		return
	}
	for _, place := range []string{"snapshot", "log"} {
		n.ok("release", named(place+"-held"))
		n.ok("wait", named(place+"-after"))
		equal(t, "the output of a held job", n.ok("logs", named(place+"-held")+".1"), place+" 1")
	}
}

func backupRestores(t *testing.T, fixture string) {
	n := startNode(t, "new", frozenNode...)
	n.ok("restore", filepath.Join(fixture, "backup"))
	n.awaitReady()
	// A restore holds the jobs that may have run, and brings no output.
	for _, question := range []string{"get policy", "get balancers", "get services", "get priorityclasses", "get instances", "get events", "usage"} {
		n.answersAsBefore(fixture, question)
	}
	equal(t, "the jobs that had succeeded", len(get[[]api.Job](n.client, "jobs", "--all", "--selector", "team=vision")), 2)
}

// answersAsBefore asks those of the fixture's questions that begin with prefix. JSON may have gained fields and elements.
func (n *node) answersAsBefore(fixture, prefix string) {
	n.t.Helper()
	asked := 0
	for _, entry := range strings.Split("\n"+readFile(filepath.Join(fixture, "answers")), "\n$ ")[1:] {
		question, old, _ := strings.Cut(entry, "\n")
		if !strings.HasPrefix(question, prefix) {
			continue
		}
		asked++
		r := n.try(strings.Fields(question)...)
		if !strings.HasSuffix(question, "-o json") {
			equal(n.t, question, sortedLines(r.stdout+r.stderr), sortedLines(old)) // stdout and stderr may interleave
			continue
		}
		var before, now any
		if json.Unmarshal([]byte(old), &before) != nil || json.Unmarshal([]byte(r.stdout), &now) != nil {
			n.t.Fatalf("%s: %+v", question, r)
		}
		if lost := missing(before, now); lost != "" {
			n.t.Errorf("%s: %s", question, lost)
		}
	}
	equal(n.t, "the fixture has asked "+prefix, asked > 0, true)
}

// missing names the first part of one decoded JSON value that another lacks, or returns "".
func missing(before, now any) string {
	switch before := before.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for key, value := range before {
			if lost := missing(value, now[key]); lost != "" {
				return "." + key + lost
			}
		}
		return ""
	case []any:
		if now, _ := now.([]any); len(now) >= len(before) {
			for i, value := range before {
				if lost := missing(value, now[i]); lost != "" {
					return fmt.Sprintf("[%d]%s", i, lost)
				}
			}
			return ""
		}
	}
	if reflect.DeepEqual(before, now) {
		return ""
	}
	return fmt.Sprintf(" was %v, and is %v", before, now)
}
