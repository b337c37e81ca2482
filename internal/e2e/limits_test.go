package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/envelope"
	"github.com/muster/muster/internal/limit"
)

// request speaks HTTP on the socket, as a program without the Go client does.
func (c client) request(method, path, id, body string) (status int, answer string) {
	c.t.Helper()
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", c.socket)
	}}
	defer transport.CloseIdleConnections()
	req, err := http.NewRequest(method, "http://muster"+path, strings.NewReader(body))
	must(c.t, err)
	req.Header.Set(envelope.RequestIDHeader, id)
	if len(body) > limit.Request { // so that the refusal is read, not raced by the body
		req.Header.Set("Expect", "100-continue")
		transport.ExpectContinueTimeout = patience
	}
	resp, err := transport.RoundTrip(req)
	must(c.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(c.t, err)
	return resp.StatusCode, strings.TrimSpace(string(data))
}

func TestTheSocketRefusesBadRequests(t *testing.T) {
	t.Parallel()
	leader := startNode(t, "a", rehearsal...)
	member := startNode(t, "b", append([]string{"--join", leader.ok("token")}, rehearsal...)...)
	leader.submit("true", "--hold", "--array", "1-10")
	for _, tt := range []struct {
		path, body string
		status     int
		message    string
	}{
		{"/v1/jobs", `{"script": "` + strings.Repeat("x", limit.Request) + `"}`, 413, "limit of 8M"},
		{"/v1/jobs", `{"script": "` + strings.Repeat("x", limit.Script+1) + `"}`, 400, "the limit is"},
		{"/v1/jobs", `{"command": ["x"], "array": "0-4000000"}`, 400, "the limit is"},
		{"/v1/jobs", `{"command": ["x"], "gpu": 1}`, 400, "unknown field"},
		{"/v1/jobs", `{"command": ["x"]} {}`, 400, "more follows"},
		{"/v1/jobs", `{"command": ["x"], "queue": "other"}`, 400, "does not exist"},
		{"/v1/jobs?hold=true", `{"command": ["x"]}`, 400, "not known"},
		{"/v1/join?force=true", `{}`, 400, "not known"},
		{"/v1/jobs", `{"command": ["x"], "retryDelay": "1m"}`, 400, "retries must be"},
		{"/v1/apply", `[null]`, 400, "kind"},
		{"/v1/actions/cancel", `{}`, 400, "needs jobs"},
		{"/v1/actions/cancel", `{"jobs": [` + strings.Repeat("1,", limit.Targets) + `1]}`, 413, "up to 10000"},
		// These two could be written to the log, but not read back.
		{"/v1/actions/update", `{"jobs": [1], "change": {"arrayLimit": 3000000000}}`, 200, "from 1 to"},
		{"/v1/jobs", `{"command": ["x"], "require": "a in(` + strings.Repeat("x,", 32764) + `xx)"}`, 400, "the limit is"},
	} {
		for _, n := range []*node{leader, member} {
			if status, answer := n.request("POST", tt.path, "", tt.body); status != tt.status || !strings.Contains(answer, tt.message) {
				t.Errorf("%s %.60s at %s: got %d %.200s, want %d and %q", tt.path, tt.body, n.name, status, answer, tt.status, tt.message)
			}
		}
	}
	equal(t, "jobs", len(get[[]api.Job](member.client, "jobs", "--all")), 1)
}

func TestARepeatedRequestHasOneEffect(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	post := func(path, id, body string) string {
		_, answer := n.request("POST", path, id, body)
		return answer
	}
	const job = `{"command": ["sh", "-c", "trap 'echo usr1' USR1; trap 'echo usr2; exit' USR2; echo ready; while :; do sleep 0.01; done"]}`
	equal(t, "answer", post("/v1/jobs", "first", job), `{"id":1}`)
	n.stop(syscall.SIGKILL)
	n.start()
	equal(t, "answer after a restart", post("/v1/jobs", "first", job), `{"id":1}`)
	for _, want := range []string{"ready", "ready\nusr1"} {
		eventually(t, "the output is "+want, func() bool { return n.ok("logs", "1") == want })
		equal(t, "answer", post("/v1/actions/signal", "once", `{"jobs": [1], "signal": 10}`), `[{"job":1}]`)
	}
	n.ok("signal", "USR2", "1")
	equal(t, "output", n.ok("logs", "-f", "1"), "ready\nusr1\nusr2")
}

func TestPolicyLimits(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	n.apply("{kind: Policy, limits: {waitingJobs: 2, output: 1M}}")
	id := n.submit("seq 1000000")
	n.ok("wait", id)
	kept := n.try("logs", id)
	if size := api.Size(len(kept.stdout)); size > api.MiB || size < api.MiB/4 || !strings.HasSuffix(kept.stdout, "\n1000000\n") || kept.stderr == "" {
		t.Errorf("%d bytes were kept, with the notice %q", size, kept.stderr)
	}
	equal(t, "lines that run passes on", strings.Count(n.ok("run", "--", "seq", "3000000"), "\n")+1, 3_000_000)

	n.submit("true", "--hold")
	held := n.submit("true", "--hold", "--array", "1-1000000")
	n.refused("limits.waitingJobs", "submit", "--", "true")
	n.ok("cancel", held+".1-1000000:2")
	n.ok("cancel", held+".1-1000000")
	equal(t, "cancelled", n.status(held).Counts.Cancelled, 1_000_000)
	n.submit("true")
}
