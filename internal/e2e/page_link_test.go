package e2e

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// A pageLink asks the HTTP port as the page does.
type pageLink struct {
	t             testing.TB
	origin, token string
}

func (c client) link(flags ...string) pageLink {
	c.t.Helper()
	address, err := url.Parse(c.ok(append([]string{"dashboard"}, flags...)...))
	must(c.t, err)
	return pageLink{c.t, "http://" + address.Host, address.Query().Get("token")}
}

func (l pageLink) send(method, path string) (status int, body string, header http.Header) {
	l.t.Helper()
	req, err := http.NewRequest(method, l.origin+path, nil)
	must(l.t, err)
	req.Header.Set("Authorization", "Bearer "+l.token)
	req.Header.Set("Muster-Caller", `{"name": "root", "admin": true}`)
	resp, err := http.DefaultClient.Do(req)
	must(l.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(l.t, err)
	return resp.StatusCode, string(data), resp.Header
}

func (l pageLink) answers(status int, path string) string {
	l.t.Helper()
	got, body, _ := l.send("GET", path)
	if got != status {
		l.t.Errorf("GET %s: got %d, want %d: %.200s", path, got, status, body)
	}
	return body
}

func TestLinkOnlyReadsThePage(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	id := n.submit("true", "--hold")
	r := n.try("dashboard")
	hasLine(t, r.stdout, `http://127\.0\.0\.1:\d+/\?token=[A-Z2-7]{26}`)
	hasLine(t, r.stderr, `muster: this link expires at 20.*`)
	hasLine(t, r.stderr, `.* ssh -N -L 127\.0\.0\.1:\d+:127\.0\.0\.1:\d+ \S+`)
	n.refused("a link may last up to 7d", "dashboard", "--ttl", "7d1s")
	equal(t, "exit status for no time at all", n.try("dashboard", "--ttl", "0s").code, 2)

	l := n.link("--ttl", "7d")
	contains(t, l.answers(200, "/page/jobs"), `"reason":"held"`)
	for _, path := range []string{"/v1/jobs", "/v1/jobs/1", "/v1/backup", "/v1/agent", "/v1/agent/replica", "/page/../v1/backup", "/page/nodes/..%2F..%2Fv1%2Fbackup", "/static/", "/static/none.js"} {
		l.answers(404, path)
	}
	for _, request := range []string{"POST /v1/jobs", "POST /v1/tokens", "POST /v1/agent/dashboard", "POST /v1/actions/cancel", "DELETE /page/jobs/1", "PUT /page/jobs/1", "POST /page/jobs"} {
		method, path, _ := strings.Cut(request, " ")
		status, _, _ := l.send(method, path)
		equal(t, request, status, http.StatusMethodNotAllowed)
	}
	for _, path := range []string{"/page/jobs?group=x", "/page/jobs?from=9999-01-01T00:00:00Z", "/page/jobs?offset=-1", "/page/jobs/x", "/page/pool?colour=red"} {
		l.answers(400, path)
	}
	equal(t, "the job", n.status(id).Reason, "held")
	for _, path := range []string{"/?token=" + l.token, "/?token=x", "/static/main.js", "/page/jobs"} {
		_, _, header := l.send("GET", path)
		contains(t, header.Get("Content-Security-Policy"), "default-src 'self'")
		contains(t, header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
		equal(t, "headers of "+path, header.Get("X-Content-Type-Options")+" "+header.Get("Referrer-Policy")+" "+header.Get("Set-Cookie"), "nosniff no-referrer ")
	}

	expired := n.link("--ttl", "1s")
	eventually(t, "the link expires", func() bool {
		status, _, _ := expired.send("GET", "/page/link")
		return status == http.StatusUnauthorized
	})
	for _, token := range []string{expired.token, "", l.token[1:]} {
		wrong := pageLink{t, l.origin, token}
		wrong.answers(401, "/page/jobs?token="+l.token)
		contains(t, wrong.answers(403, "/?token="+token), "muster dashboard")
	}
}

func TestLinkNamesThePort(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", append([]string{"--http", "Off"}, rehearsal...)...)
	n.refused("--http off: give it --http 127.0.0.1:7412", "dashboard")
	for name, token := range map[string]string{"member": n.ok("token"), "worker": n.ok("token", "--worker")} {
		open := startNode(t, name, append([]string{"--http", ":0", "--listen", "127.0.0.2:0", "--join", token}, rehearsal...)...)
		hasLine(t, open.ok("dashboard"), `http://127\.0\.0\.2:\d+/\?token=\w+`)
	}
}

func TestLinkOutlastsAReload(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n", append([]string{"--config", "agent.yaml"}, rehearsal...)...)
	settings := filepath.Join(n.dir, "agent.yaml")
	must(t, os.WriteFile(settings, []byte("label: [rack=old]"), 0o600))
	n.start()
	l := n.link()
	must(t, os.WriteFile(settings, []byte("label: [rack=new]"), 0o600))
	must(t, n.agent.Process.Signal(syscall.SIGHUP))
	eventually(t, "the node has reloaded", func() bool { return n.nodes()[0].Labels["rack"] == "new" })
	contains(t, l.answers(200, "/page/pool"), `"rack":"new"`)
}

func TestLinkHasItsUsersRights(t *testing.T) {
	needRoot(t)
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	w := startNode(t, "w", append([]string{"--join", a.ok("token", "--worker", "--users", "61001")}, rehearsal...)...)
	script := filepath.Join(a.dir, "job.sh")
	must(t, os.WriteFile(script, []byte("seq 100000 # alices\n"), 0o644))
	id := a.as(alice).ok("submit", "--env", "KEY="+hidden, script)
	a.ok("wait", id)
	for _, c := range []struct {
		reader client
		status int
	}{{a.as(alice), 200}, {a.as(bob), 403}, {a.client, 200}, {w.as(alice), 200}, {w.as(bob), 403}, {w.client, 403}} {
		l := c.reader.link()
		equal(t, "the script is shown", strings.Contains(l.answers(c.status, "/page/jobs/"+id+"/script"), "alices"), c.status == 200)
		if tail := l.answers(c.status, "/page/jobs/"+id+"/tasks/0/tail"); c.status == 200 {
			contains(t, tail, `"cut":true,"offset":588895,"ended":true`)
			equal(t, "the tail is short", len(tail) < 32<<10, true)
		}
		job := l.answers(200, "/page/jobs/"+id)
		equal(t, "the job has a secret", strings.Contains(job, hidden) || strings.Contains(job, "alices"), false)
	}
}

func TestPageOutlastsTheLeaderButNotItsLink(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	a := startNode(t, "a", rehearsal...)
	w := startNode(t, "w", append([]string{"--join", a.ok("token", "--worker")}, rehearsal...)...)
	b := openTab(t, browser, w.ok("dashboard"))
	for _, view := range [][2]string{
		{"jobs", "muster submit"}, {"nodes", "muster node label a"}, {"queues", "kind: Queue"}, {"workflows", "kind: Workflow"}, {"services", "kind: Service"}, {"reservations", "kind: Reservation"},
	} {
		b.show(view[0])
		b.shows("main."+view[0]+" .empty code", view[1])
		if typed := b.text(".empty code"); strings.HasPrefix(typed, "echo") {
			a.ok("run", "--require", "node=a", "--", "sh", "-c", typed+" --dry-run") // the worker would speak for no admin
		}
	}

	b.expectOutage()
	id := a.submit("true", "--hold")
	b.show("jobs?group=waiting")
	b.lists("job", id)
	a.stop(syscall.SIGKILL)
	b.shows(".banner", "Out of date", "leader", "What you see is from")
	b.lists("job", id)
	a.start()
	b.shows(".who", "live")
	equal(t, "banners", b.count(".banner"), 0)

	w.stop(syscall.SIGTERM)
	b.shows(".banner", "Out of date", "the agent does not answer")

	brief := a.link()
	b = openTab(t, browser, brief.origin+"/")
	b.shows(".banner", "This tab has no link", "muster dashboard")
	b.expectOutage()
	// On a busy host a link may expire before the page has shown anything.
	for ttl := time.Second; !strings.Contains(b.text(".banner"), "What you see is from"); ttl *= 2 {
		brief = a.link("--ttl", ttl.String())
		evaluate[string](b, `sessionStorage.token = %s`, brief.token)
		b.do(chromedp.Reload())
		b.shows(".banner", "This link has expired", "muster dashboard")
	}
	equal(t, "requests once it has expired", 0, evaluate[int](b, `(async () => {
		let asked = 0;
		window.fetch = () => asked++;
		await new Promise(changed => { onhashchange = changed; location.hash = '#/nodes' });
		return asked;
	})()`))
	b.do(chromedp.Navigate(brief.origin + "/?token=" + brief.token))
	b.shows("main", "This link does not work", "muster dashboard")
}
