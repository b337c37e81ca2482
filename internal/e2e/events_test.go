package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

func TestTheAuditTrailNamesWhoActedAndOutlivesTheLeader(t *testing.T) {
	needRoot(t)
	t.Parallel()
	leader, others := startPool(t, rehearsal...).split()
	near, watched := others[0], filepath.Join(sharedDir(t), "watched")
	out, err := os.Create(watched)
	must(t, err)
	defer out.Close()
	watch := near.command(t.Context(), "get", "events", "--watch")
	watch.Stdout = out
	must(t, watch.Start())
	t.Cleanup(func() { _ = watch.Wait() }) // the test's context has killed it
	eventually(t, "the watch has begun", func() bool { return strings.Contains(readFile(watched), "join") })

	user := near.as(65534)
	id := user.submit("true", "--hold")
	user.refused("only admins", "queue", "close", "default")
	leader.ok("cancel", id)
	leader.stop(syscall.SIGKILL)
	near.ok("node", "remove", leader.name, "--force")

	var lines []string
	for _, e := range get[[]api.Event](user, "events") {
		if e.User != "" {
			lines = append(lines, fmt.Sprintf("%s on %s: %s %s/%s", e.User, e.Node, e.Action, e.Kind, e.Name))
		}
	}
	equal(t, "the last events", strings.Join(lines[len(lines)-3:], "\n"), fmt.Sprintf(
		"nobody on %s: submit job/%s\nroot on %s: cancel job/%[2]s\nroot on %[1]s: remove node/%[3]s", near.name, id, leader.name))
	elected := get[[]api.Event](user, "events", "--action", "lead", "--limit", "1")[0].Name
	equal(t, "whether a survivor was elected", slices.ContainsFunc(others, func(n *node) bool { return n.name == elected }), true)

	eventually(t, "the watch has ridden out the election", func() bool { return strings.Contains(readFile(watched), " remove ") })
	equal(t, "the times that it has printed the submission", strings.Count(readFile(watched), " submit "), 1)
}

func TestTraceFollowsAResize(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	id := n.submit("exec sleep 1000", "--cpus", "0.5", "--mem", "64M")
	booked := func(cpus api.CPUs) func() bool {
		return func() bool {
			points, err := api.NewClient(n.socket).Trace(t.Context(), api.JobID(atoi(t, id)), 0, 0)
			must(t, err)
			return slices.ContainsFunc(points, func(p api.TracePoint) bool {
				return p.Booked == api.Booking{CPUs: cpus, Mem: 64 * api.MiB} && p.Usage.Mem > 0 && p.End.After(p.Start)
			})
		}
	}
	n.started(id)
	eventually(t, "the first booking is traced", booked(api.CPU/2))
	n.ok("resize", id, "--cpus", "0.25")
	eventually(t, "the second is", booked(api.CPU/4))
	n.ok("cancel", id)
	n.try("wait", id)
	equal(t, "whether the trace outlasts the job", booked(api.CPU/2)(), true)
}
