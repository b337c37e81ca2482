//go:build vm

package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

// submit runs a shell script as the ordinary user, and returns the job's id once it runs.
func submit(t *testing.T, script string, flags ...string) string {
	id := run(t, as("ada", append(append([]string{"muster", "submit"}, flags...), "--", "sh", "-c", script)...)...)
	eventually(t, "job "+id+" runs", func() bool {
		all := attempts(t, id)
		return len(all) > 0 && all[0].PID != 0
	})
	return id
}

func attempts(t *testing.T, id string) (all []api.Task) {
	t.Helper()
	must(t, json.Unmarshal([]byte(run(t, "muster", "get", "tasks", id, "--attempts", "-o", "json")), &all))
	return all
}

func node(t *testing.T) (n api.Node) {
	t.Helper()
	must(t, json.Unmarshal([]byte(run(t, "muster", "get", "node", "guest", "-o", "json")), &n))
	return n
}

// confinement is what the kernel says of a process.
type confinement struct {
	keeper, cgroups, cpus, memory string
}

func confinementOf(t *testing.T, pid int) confinement {
	t.Helper()
	cgroups := read(t, fmt.Sprintf("/proc/%d/cgroup", pid))
	mount, controller, file := "/sys/fs/cgroup", "", "memory.max"
	if hybrid {
		mount, controller, file = "/sys/fs/cgroup/memory", "memory", "memory.limit_in_bytes"
	}
	memory := regexp.MustCompile(`(?m)^\d+:` + controller + `:(.*)`).FindStringSubmatch(cgroups)
	if memory == nil {
		t.Fatalf("the guest has the wrong kind of cgroups:\n%s", cgroups)
	}
	return confinement{
		keeper: status(t, pid, "PPid"), cgroups: cgroups, cpus: status(t, pid, "Cpus_allowed_list"),
		memory: read(t, filepath.Join(mount, memory[1], file)),
	}
}

func status(t *testing.T, pid int, field string) string {
	t.Helper()
	_, rest, _ := strings.Cut(read(t, fmt.Sprintf("/proc/%d/status", pid)), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// A witness is a pinned task that prints what it is told, until it is told to end.
type witness struct {
	id      string
	pid     int
	at      confinement
	pipe    *os.File
	printed []string
}

const witnessExit = 42

func startWitness(t *testing.T) *witness {
	run(t, "mkfifo", "/run/witness")
	pipe, err := os.OpenFile("/run/witness", os.O_RDWR, 0)
	must(t, err)
	w := &witness{pipe: pipe}
	w.id = submit(t, `while read -r line; do echo "$line"; done </run/witness; exit `+strconv.Itoa(witnessExit),
		"--name", "witness", "--cpus", "1", "--mem", "64M")
	task := attempts(t, w.id)[0]
	w.pid = task.PID
	w.say(t)
	w.checkOutput(t)
	w.at = confinementOf(t, w.pid)
	equal(t, "the task's CPUs", w.at.cpus, task.CPUSet)
	equal(t, "the task has one CPU", len(w.at.cpus), 1)
	equal(t, "the task's memory limit", w.at.memory, strconv.Itoa(64<<20))
	return w
}

func (w *witness) say(t *testing.T) {
	_, err := fmt.Fprintln(w.pipe, t.Name())
	must(t, err)
	w.printed = append(w.printed, t.Name())
}

func (w *witness) checkOutput(t *testing.T) {
	t.Helper()
	eventually(t, "the task's output is whole", func() bool { return run(t, "muster", "logs", w.id) == strings.Join(w.printed, "\n") })
}

// check fails unless the task is as it began, for the kernel and for the pool.
func (w *witness) check(t *testing.T) {
	t.Helper()
	w.say(t)
	w.checkOutput(t)
	equal(t, "the task's confinement", confinementOf(t, w.pid), w.at)
	all := attempts(t, w.id)
	equal(t, "attempts", len(all), 1)
	equal(t, "the task's state", all[0].State, api.Running)
	equal(t, "the task's pid", all[0].PID, w.pid)
}
