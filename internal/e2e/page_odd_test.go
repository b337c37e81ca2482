package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/muster/muster/api"
)

// longName is legal for a node, a queue and a step.
const longName = "a-name-that-goes-on-and-on-for-longer-than-any-column-is-wide"

func TestPageOfOddWork(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	a := startNode(t, "a", append([]string{"--resource", "fpga=2", "--mem", "8G"}, rehearsal...)...)
	for _, part := range []struct {
		name string
		test func(*tab, client)
	}{
		{"bookings", pageBookings}, {"plans", pagePlans}, {"arrays", pageArrays}, {"dates", pageDates}, {"idle", pageIdle}, {"sizes", pageSizes}, {"a dead node", pageDeadNode},
	} {
		t.Run(part.name, func(t *testing.T) {
			c := a.client
			c.t = t
			part.test(openTab(t, browser, c.ok("dashboard")), c)
		})
	}
}

func pageBookings(b *tab, a client) {
	a.apply(`{kind: Job, name: unlike, hold: true, roles: [{name: ps, resources: {cpus: 0.25, mem: 1G}, command: [serve]}, {name: worker, tasks: 2, resources: {mem: 2G}, command: [learn]}]}`)
	gang := get[api.Job](a, "job", "last").ID.String()
	small := a.submit("true", "--hold", "--cpus", "0.125", "--mem", "32M", "--resource", "fpga=2")
	b.show("jobs")
	b.shows(jobRow(gang), "2.25 CPUs in all")
	b.shows(jobRow(small), "0.125 CPUs · 2 fpga")
	b.show("job?id=" + gang)
	b.shows(".facts", "Role ps 1 × 0.25 CPUs · 1G", "Role worker 2 × 1 CPU · 2G", "ps runs serve", "worker runs learn")
}

func pagePlans(b *tab, a client) {
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kathmandu"})
	must(b.t, err)
	const begin = "2100-01-05T09:00:00Z"
	b.show("job?id=" + a.submit("true", "--begin", begin))
	b.shows(".facts", "Planned start 5 Jan 2100 14:45:00")
	b.shows(".finding", "5 Jan 2100 14:45:00")
	b.show("job?id=" + a.submit("true", "--begin", begin, "--hold"))
	b.shows(".facts", "Planned start not known yet")

	again := a.submit("exit 1", "--retries", "1", "--retry-delay", "1h")
	b.show("jobs?group=waiting")
	b.shows(jobRow(again), "retry delay")
	equal(b.t, "the bars of a job that has run, and waits again", evaluate[string](b,
		`[...document.querySelectorAll(%s)].map(e => e.classList[1]).join(' ')`, jobRow(again)+" .bar:not(.plan)"), "waited ran waited")
}

func pageArrays(b *tab, a client) {
	a.apply(`{kind: Queue, name: narrow, capability: {cpus: 0.2}}`)
	// Of its tasks 0 to 25 succeed, 26 waits to be tried again, 27 and 28 run, 29 is cancelled, and the others wait. The fence keeps them out of lanes, and so in order.
	id := a.submit(`echo "output of $MUSTER_TASK_INDEX"; case $MUSTER_TASK_INDEX in 26) exit 1;; 2[78]) exec sleep 1000; esac`,
		"--queue", "narrow", "--cpus", "0.1", "--array", "0-999999", "--fence", "--retries", "1", "--retry-delay", "1h")
	eventually(b.t, "the array has come to rest", func() bool {
		counts := a.status(id).Counts
		return counts.Succeeded == 26 && counts.Running == 2 && a.try("logs", id+".28").stdout != ""
	})
	a.ok("cancel", id+".29")
	l := a.link()
	for query, want := range map[string]string{
		"state=pending": "[26 30 31]", "state=running": "[27 28]", "state=cancelled": "[29]", "state=failed": "[]", "state=paused": "[]",
		"state=succeeded&offset=24": "[24 25]", "from=28": "[28 29 30]", "offset=999999": "[999999]",
	} {
		var tasks []api.Task
		must(b.t, json.Unmarshal([]byte(l.answers(200, "/page/jobs/"+id+"/tasks?limit=3&"+query)), &tasks))
		indexes := []int{}
		for _, task := range tasks {
			indexes = append(indexes, task.Index)
		}
		equal(b.t, "the tasks of "+query, fmt.Sprint(indexes), want)
	}
	b.show("job?id=" + id)
	b.shows(".output", "output of 27")

	b.show("queues")
	b.click(`[data-queue=narrow] td:nth-child(4) a`) // those that wait
	b.lists("job", id)
	a.ok("cancel", "--now", id)

	failed := a.submit(`echo "output of $MUSTER_TASK_INDEX"; test $MUSTER_TASK_INDEX != 27`, "--cpus", "0.1", "--array", "0-27")
	a.try("wait", failed)
	b.show("job?id=" + failed)
	b.shows("main", "How it ended", "output of 27")
}

func pageDates(b *tab, a client) {
	id := a.submit("true", "--hold", "--name", "dated")
	b.show("jobs?name=dated&last=between&from=2020-01-01T00:00")
	for _, halfTyped := range []string{"0002-01-01T00:00", "2019-01-01T00:00"} {
		b.choose("to", "2020-02-01T00:00")
		b.shows("main", "No job matches")
		b.choose("to", halfTyped)
		b.shows("[name=to][aria-invalid]")
		b.lists("job", id)
	}
}

func pageIdle(b *tab, a client) {
	id := a.submit("exec sleep 1000", "--cpus", "0.1")
	a.started(id)
	a.ok("pause", id)
	b.show("job?id=" + id)
	b.shows(".finding", "muster resume "+id)
	a.ok("cancel", "--now", id)

	a.apply(`{kind: Service, name: none, replicas: 0, command: ["true"]}`)
	b.show("job?id=" + get[api.Service](a, "service", "none").Status.Job.String())
	b.shows("main", "Replicas")
	equal(b.t, "states, causes and plans of a service with no replicas", b.count(".badge, .finding")+strings.Count(b.text(".facts"), "Planned"), 0)
}

func pageSizes(b *tab, a client) {
	steps := "{name: " + longName + ", command: [a]}"
	for i := range 300 {
		steps += fmt.Sprintf(", {name: s%d, needs: [%s], command: [a]}", i, longName)
	}
	a.apply(`{kind: Workflow, name: large, steps: [` + steps + `]}
---
{kind: Queue, name: a/b/c/d/e/` + longName + `}
---
{kind: Reservation, name: far, start: ` + time.Now().AddDate(2, 0, 0).UTC().Format(time.RFC3339) + `, duration: 1h, resources: {cpus: 0.1}}`)
	a.ok("workflow", "trigger", "large")
	holds := func(view, selector, what, script string) {
		b.t.Helper()
		b.show(view)
		b.shows(selector)
		equal(b.t, what, evaluate[bool](b, "(e => "+script+")(document.querySelector(%s))", selector), true)
	}
	holds("workflow?workflow=large", ".box[data-step="+longName+"] b", "a name stays in its box", "e.offsetWidth < e.parentElement.offsetWidth")
	holds("workflow?workflow=large", ".scroll:has(.grid)", "the grid leaves room for the graph", "e.offsetHeight < innerHeight")
	holds("workflow?workflow=large", ".box[data-step="+longName+"]", "the graph opens at its first step", "e.offsetTop < 100")
	holds("reservations", ".reserved .ticks", "the dates keep apart",
		"[...e.children].every(t => !t.nextSibling || t.getBoundingClientRect().right < t.nextSibling.getBoundingClientRect().left)")
	b.do(chromedp.EmulateViewport(390, 800))
	holds("queues", "[data-resource=cpus]", "a phone shows the shares", "e.getBoundingClientRect().right < innerWidth")
}

func pageDeadNode(b *tab, a client) {
	w := startNode(b.t, "w", append([]string{"--join", a.ok("token", "--worker")}, rehearsal...)...)
	id := a.submit("exec sleep 1000", "--require", "node=w")
	a.started(id)
	w.stop(syscall.SIGKILL)
	b.show("jobs?group=running")
	b.shows(jobRow(id)+" .bad", "node unreachable")
	w.start()
	a.ok("cancel", "--now", id)
}
