package e2e

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestVisitorsCannotTakeTheAgentsDescriptors(t *testing.T) {
	t.Parallel()
	const descriptors = 700
	n := startNode(t, "n", rehearsal...)
	must(t, unix.Prlimit(n.agent.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: descriptors, Max: descriptors}, nil))
	port := n.link()
	var visitors []net.Conn
	for range descriptors + 50 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(port.origin, "http://"))
		must(t, err)
		defer conn.Close()
		visitors = append(visitors, conn)
	}
	equal(t, "a job's output", n.ok("run", "--", "echo", "ran"), "ran")
	for _, conn := range visitors {
		conn.Close()
	}
	port.answers(http.StatusOK, "/healthz")
	equal(t, "whether it has run out", strings.Contains(n.log(), "too many open files"), false)
}
