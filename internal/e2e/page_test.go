package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/muster/muster/api"
)

// A scene is a pool with something for every view. Its pages are read through b, which does not lead.
type scene struct {
	a, b                                    *node
	browser                                 browser
	user                                    string
	running, blocked, later, failed, marked string
	begin                                   time.Time
}

const (
	markup = `<img src=x onerror=alert(1)><b>bold</b>`
	// hidden is in every environment.
	hidden = "never-for-a-browser"
)

func newScene(t *testing.T) *scene {
	s := &scene{browser: startBrowser(t), begin: time.Now().UTC().Add(48 * time.Hour).Truncate(time.Hour)}
	s.a = startNode(t, "a", append([]string{"--label", "zone=east", "--label", "rack=e1", "--resource", "gpus=2", "--mem", "8G"}, rehearsal...)...)
	s.b = startNode(t, "b", append([]string{"--label", "zone=west", "--label", "rack=w1", "--mem", "8G", "--join", s.a.ok("token")}, rehearsal...)...)
	s.a.apply(`
{kind: Queue, name: research/vision}
---
{kind: Queue, name: builds, weight: 3}
---
{kind: Reservation, name: launch, start: ` + s.begin.Add(24*time.Hour).Format(time.RFC3339) + `, duration: 4h, resources: {cpus: 1, mem: 1G}, for: {queues: [research]}}
---
{kind: Service, name: front, resources: {cpus: 0.5}, require: node=b, minReady: 0s, env: {KEY: ` + hidden + `}, command: [sleep, "1000"]}
---
kind: Workflow
name: load
schedule: {cron: "0 0 * * *", start: 2020-01-01T00:00:00Z, end: 2020-01-02T00:00:00Z}
steps:
  - {name: fetch, resources: {cpus: 0.1}, env: {KEY: ` + hidden + `}, command: ["true"]}
  - {name: check, resources: {cpus: 0.1}, needs: [fetch], script: 'case $MUSTER_PLANNED_TIME in 2020-01-02*) exec "/` + markup + `"; esac'}
  - {name: store, resources: {cpus: 0.1}, needs: [fetch, check], command: ["true"]}
---
{kind: Workflow, name: report, schedule: {cron: "0 1 * * *", start: 2020-01-02T00:00:00Z, end: 2020-01-03T00:00:00Z}, dependsOn: [{workflow: load}], steps: [{name: sum, command: ["true"]}]}
---
{kind: Workflow, name: broken, steps: [{name: start, resources: {cpus: 0.1}, command: ['/` + markup + `']}]}`)
	script := filepath.Join(s.a.dir, "train.sh")
	must(t, os.WriteFile(script, []byte("# own-script\nprintf 'own-%s \\033[1m%s\\033[0m\\n' output '"+markup+"'; exec sleep 1000\n"), 0o644))
	s.running = s.a.ok("submit", "--name", "train", "--queue", "research/vision", "--cpus", "2", "--mem", "1G", "--gpus", "1", "--time", "1h", "--priority", "7", "--env", "KEY="+hidden, script)
	s.a.started(s.running)
	s.blocked = s.a.submit("true", "--name", "sweep", "--queue", "research/vision", "--gpus", "2", "--time", "30m")
	s.later = s.a.submit("true", "--name", "nightly", "--queue", "builds", "--time", "2h", "--begin", s.begin.Format(time.RFC3339))
	s.failed = s.a.submit("exit $MUSTER_TASK_INDEX", "--name", "lint", "--queue", "builds", "--cpus", "0.1", "--array", "0-2")
	s.marked = s.a.ok("submit", "--name", markup, "--queue", "builds", "--cpus", "0.1", "--", "/"+markup)
	s.a.try("wait", s.failed, s.marked)
	s.a.ok("workflow", "trigger", "broken")
	eventually(t, "the workflows have gone as far as they can", func() bool {
		instances := get[[]api.Instance](s.a.client, "instances", "load")
		broken := get[[]api.Instance](s.a.client, "instances", "broken")
		return len(instances) == 2 && instances[1].State == api.InstanceFailed && broken[0].State == api.InstanceFailed
	})
	s.a.ok("node", "drain", "b", "--reason", markup)
	s.user = get[api.Job](s.a.client, "job", s.running).User
	return s
}

func (s *scene) open(t *testing.T, view string) *tab {
	c := s.b.client
	c.t = t
	return openTab(t, s.browser, c.ok("dashboard")+"#/"+view)
}

func jobRow(id string) string { return `[data-job="` + id + `"]` }

func TestPage(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// The last changes the pool.
	for _, part := range []struct {
		name string
		test func(*testing.T, *scene)
	}{
		{"overview", pageOverview}, {"jobs", pageJobs}, {"job", pageJob}, {"nodes", pageNodes}, {"queues", pageQueues}, {"workflows", pageWorkflows},
		{"the rest", pageRest}, {"every view", pageEveryView}, {"another user", pageOfAnotherUser}, {"live", pageIsLive},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, s) })
	}
}

func pageOverview(t *testing.T, s *scene) {
	b := s.open(t, "")
	b.shows(".figures", "running 1 waiting 2 failed in 24h 4", "CPUs 2.5 of 8", "GPUs 1 of 2")
	b.shows(jobRow(s.running), "train", "research/vision", "2 CPUs · 1 GPU")
	b.lists("node", "a", "b")
	equal(t, "the address", evaluate[string](b, `location.search + location.hash + document.cookie`), "#/")
	b.do(chromedp.Reload())
	b.shows(".who", "live", s.user)
}

func pageJobs(t *testing.T, s *scene) {
	b := s.open(t, "jobs")
	stamp := func(at time.Time) string { return at.UTC().Format(time.TimeOnly) }
	b.hover(jobRow(s.later))
	b.shows("#tip", "nightly", "State waiting", "Queue builds", "Priority 0",
		"Planned start "+s.begin.Format("2 Jan 15:04:05"), "Planned end "+s.begin.Add(2*time.Hour).Format("2 Jan 15:04:05"))
	started := s.a.status(s.running).Started
	b.hover(jobRow(s.running))
	b.shows("#tip", "train", "State running", "Queue research/vision", "Priority 7", stamp(started), stamp(started.Add(time.Hour)))
	b.hover(jobRow(s.blocked))
	var why api.Why
	must(t, json.Unmarshal([]byte(s.a.ok("why", s.blocked, "-o", "json")), &why))
	b.shows("#tip", "sweep", stamp(why.ExpectedStart)+" Planned end", stamp(why.ExpectedStart.Add(30*time.Minute))+" Time limit 30m")

	b.choose("queue", "research")
	b.lists("job", s.running, s.blocked)
	b.click(`.choices a[href*="waiting"]`)
	b.lists("job", s.blocked)
	b.choose("queue", "")
	b.lists("job", s.blocked, s.later)
	b.show("jobs?group=failed&queue=builds&name=" + s.failed)
	b.lists("job", s.failed)
	b.show("jobs?user=somebody-else")
	b.shows("main", "No job matches")
	b.choose("user", s.user)
	b.click("[name=name]")
	b.do(chromedp.KeyEvent("LINT"))
	b.lists("job", s.failed)
	b.choose("last", "between")
	b.choose("from", s.begin.Format("2006-01-02T15:04"))
	b.shows("main", "No job matches")
	b.choose("last", "15m")
	b.lists("job", s.failed)
	b.show("jobs?last=between&to=2020-01-01T00:00")
	b.shows("main", "No job matches")
	b.show("jobs?group=waiting&offset=1")
	b.lists("job", s.later)
	b.shows(".pager", "2–2 of 2")

	evaluate[chromedp.Void](b, `document.querySelector('[data-job] a').focus()`)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.shows("h1", "nightly")
}

func pageJob(t *testing.T, s *scene) {
	b := s.open(t, "job?id="+s.blocked)
	b.shows(".stack", "Why it waits", "GPU")
	b.show("job?id=" + s.failed)
	b.shows(`[data-task="0"]`, "succeeded")
	b.shows(`[data-task="2"]`, "failed", "2")
	b.click(`.choices a[href*="failed"]`)
	b.lists("task", "1", "2")
	b.show("job?id=" + s.running)
	b.shows(".script", "# own-script")
	b.shows(".output", "own-output "+markup)
	b.hover("[data-chart=cpus] rect")
	b.shows("#tip", "Used", "Booked 2")
	b.hover("[data-chart=mem] rect")
	b.shows("#tip", "Used", "Booked 1G")
	b.expectOutage()
	b.show("job?id=999999")
	b.shows("main", "Nothing to show", "999999")
}

func pageNodes(t *testing.T, s *scene) {
	b := s.open(t, "nodes")
	b.shows(`[data-zone=east] [data-rack=e1] [data-node=a]`)
	b.hover(`[data-zone=west] [data-rack=w1] [data-node=b]`)
	b.shows("#tip", "State draining", "CPUs 0.5 of 4 booked")
	b.click("[data-node=a]")
	task := s.a.tasks(s.running)[0]
	b.shows(".panel", "leader", "zone=east", "NUMA 0", "2 CPUs · 1G · 1 GPU")
	b.shows("a.holder", s.running+" train")
	equal(t, "the task's GPU", b.text("a.holder .gpu"), fmt.Sprint("GPU ", task.GPUs[0]))
	equal(t, "the task's CPUs", b.text("a.holder .cell:not(.gpu)"), strings.NewReplacer("-", " ", ",", " ").Replace(task.CPUSet))
	equal(t, "free CPUs and GPUs", b.count(".free .cell"), 3)
	b.click("a.holder")
	b.shows("h1", "train")
	b.show("nodes?name=w1")
	b.lists("node", "b")
}

func pageQueues(t *testing.T, s *scene) {
	b := s.open(t, "queues")
	b.lists("queue", "builds", "default", "research", "research/vision")
	status := get[api.Queue](s.a.client, "queue", "research/vision").Status
	b.shows(`[data-queue="research/vision"] [data-resource=cpus]`, fmt.Sprint("2 / ", status.Deserved.CPUs))
	b.hover(`[data-queue="research/vision"] [data-resource=gpus]`)
	b.shows("#tip", "Booked 1", "Deserved 2", "Asked for 3")
	equal(t, "the bar of one GPU of two", evaluate[string](b, `document.querySelector('[data-queue=research] [data-resource=gpus] .booked').style.width`), "50%")
	b.click(`[data-queue="research/vision"] a`)
	b.shows(".finding", "GPU")
}

func pageWorkflows(t *testing.T, s *scene) {
	b := s.open(t, "workflows")
	b.lists("workflow", "broken", "load", "report")
	b.lists("edge", "load report")
	b.click("[data-workflow=report] .tile.waiting")
	b.shows(".finding", "load", "failed")
	b.click(".finding .chips a")
	b.lists("edge", "fetch check", "fetch store", "check store")
	b.lists("planned", "2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z")
	b.shows(".graph", "fetch succeeded check failed store not started")
	equal(t, "the grid", evaluate[string](b, `[...document.querySelectorAll('tr[data-step] .tile')].map(e => e.classList[1]).join(' ')`), "good good good bad good unborn")
	b.click("[data-planned]")
	b.shows(".graph", "fetch succeeded check succeeded store succeeded")
	b.click(".box[data-step=check]")
	b.shows(".facts", "Step of load")
}

func pageRest(t *testing.T, s *scene) {
	b := s.open(t, "reservations")
	b.hover("[data-reservation=launch] .bar")
	start := s.begin.Add(24 * time.Hour)
	b.shows("#tip", "From "+start.Format("2 Jan 15:04:05"), "To "+start.Add(4*time.Hour).Format("2 Jan 15:04:05"), "Keeps 1 CPU · 1G", "For research")
	b.click(`nav a[href$=services]`)
	b.shows("[data-service=front]", "running 1 of 1")
	b.click("[data-service=front] a")
	b.shows(".stack", "Replicas")
	b.shows("[data-task]", "running b")
	b.show("events?kind=node")
	b.shows("main", s.user+" drain")
}

// views lists each view with something that it shows once it has loaded.
func (s *scene) views() [][2]string {
	return [][2]string{
		{"overview", markup}, {"job?id=" + s.marked, markup}, {"jobs", markup}, {"nodes?node=b", markup}, {"queues?queue=builds", "vision"}, {"events", markup},
		{"workflows", "report"}, {"workflow?workflow=broken", markup}, {"services", "front"}, {"workflow?workflow=load", "store"}, {"reservations", "launch"},
		{"job?id=" + s.running, "train"}, {"jobs?user=" + markup, markup}, {"job?id=" + get[api.Service](s.a.client, "service", "front").Status.Job.String(), "Replicas"},
	}
}

func pageEveryView(t *testing.T, s *scene) {
	_, refusal := s.a.request("POST", "/v1/nodes/a/labels", "", `{"set": {"rack": "`+markup+`"}}`)
	contains(t, refusal, "letters and digits") // so no label can have any
	b := s.open(t, "")
	b.do(chromedp.EmulateViewport(390, 800))
	for _, view := range s.views() {
		b.show(view[0])
		kind, _, _ := strings.Cut(view[0], "?")
		b.shows("main."+kind, view[1])
		equal(t, "elements made of text in "+view[0], b.count("main img"), 0)
		equal(t, view[0]+" fits a phone", evaluate[bool](b, `document.documentElement.scrollWidth <= innerWidth`), true)
	}
	b.show("jobs")
	b.hover(jobRow(s.marked))
	b.shows("#tip strong", markup)
	b.shows("#tip p", markup)
	received := b.everythingReceived()
	contains(t, received, "own-script")
	equal(t, "an environment has reached its owner's browser", strings.Contains(received, hidden), false)
}

func pageOfAnotherUser(t *testing.T, s *scene) {
	needRoot(t)
	b := openTab(t, s.browser, s.b.as(bob).ok("dashboard"))
	b.shows("main", "You have had no job", "muster submit", "Everybody’s work")
	for _, view := range s.views() {
		b.show(view[0])
		kind, _, _ := strings.Cut(view[0], "?")
		b.shows("main."+kind, view[1])
	}
	b.show("job?id=" + s.running)
	b.shows("main", "train", "Only root and admins see its script and output")
	received := b.everythingReceived()
	contains(t, received, "research/vision")
	for _, secret := range []string{hidden, "own-script", "own-output", base64.StdEncoding.EncodeToString([]byte("own-outpu")), "MUSTER_PLANNED_TIME"} {
		equal(t, secret+" has reached another user's browser", strings.Contains(received, secret), false)
	}
}

func pageIsLive(t *testing.T, s *scene) {
	b := s.open(t, "jobs?queue=research")
	b.lists("job", s.running, s.blocked)
	b.do(chromedp.EmulateViewport(1280, 300))
	b.click("[name=name]")
	b.do(chromedp.KeyEvent("  ")) // which filters nothing
	evaluate[chromedp.Void](b, `scrollTo(0, 20); window.kept = document.querySelector(%s)`, jobRow(s.running))
	b.hover(jobRow(s.running))
	added := s.a.submit("true", "--queue", "research/vision", "--hold")
	b.lists("job", s.running, s.blocked, added)
	b.shows("#tip", "train")
	equal(t, "what an update has kept", evaluate[string](b, `[kept.isConnected, scrollY, document.activeElement.name, document.activeElement.value].join()`), "true,20,name,  ")

	evaluate[chromedp.Void](b, `getSelection().selectAllChildren(kept.querySelector('.name'))`)
	s.a.ok("cancel", added)
	b.shows("tbody.finished", "cancelled")
	equal(t, "the selection", evaluate[string](b, `String(getSelection())`), "train")

	// Time in the page passes at once from here on, so that any timer that is left fires.
	equal(t, "requests of a hidden tab", 0, evaluate[int](b, `(async () => {
		let asked = 0;
		const wait = setTimeout, ask = fetch;
		Object.defineProperty(document, 'hidden', {value: true, configurable: true});
		window.setTimeout = f => wait(f);
		window.fetch = (...args) => (asked++, ask(...args));
		location.hash = '#/events';
		while (!document.querySelector('main.events')) await new Promise(wait);
		asked = 0;
		for (let i = 0; i < 20; i++) await new Promise(wait);
		window.setTimeout = wait;
		return asked;
	})()`))
	s.a.ok("node", "undrain", "b")
	evaluate[chromedp.Void](b, `delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))`)
	b.shows("main", "undrain")
}
