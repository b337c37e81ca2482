package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// crowdedPool has a real leader and stand-ins. For each of those, 8 jobs run, 12 wait, and so many more have finished.
func crowdedPool(t testing.TB, nodes, finished int) *node {
	n := startNode(t, "leader", "--submit-only")
	newStandIns(n.client).growTo(nodes)
	const queues, users = 8, 50
	for i := range queues {
		n.apply(fmt.Sprintf("{kind: Queue, name: team%d}", i))
	}
	l := n.link()
	submit := func(each int, limit time.Duration, until string, counts ...any) {
		var jobs []api.Job
		for i := range each * nodes {
			job := api.Job{
				Kind: api.KindJob, Name: fmt.Sprint("work-", i), Queue: fmt.Sprint("team", i%queues), Command: []string{"true"},
				Resources: api.Resources{CPUs: 8 * api.CPU, Mem: 32 * api.GiB, GPUs: api.GPU}, Time: api.Duration(limit),
			}
			if i%users > 0 {
				job.User = strconv.Itoa(alice + i%users)
			}
			if jobs = append(jobs, job); len(jobs) == 2000 || i == each*nodes-1 {
				body, err := json.Marshal(jobs)
				must(t, err)
				if status, answer := n.request("POST", "/v1/apply", "", string(body)); status != 200 {
					t.Fatal(answer)
				}
				jobs = nil
			}
		}
		eventually(t, "the jobs have settled", func() bool {
			return strings.Contains(l.answers(200, "/page/jobs?limit=1"), fmt.Sprintf(until, counts...))
		})
	}
	submit(finished, 0, `{"counts":{"succeeded":%d}`, finished*nodes)
	submit(20, 2*time.Hour, `{"counts":{"pending":%d,"running":%d,`, 12*nodes, 8*nodes)
	return n
}

// visit goes to a view from one that costs nothing, and returns once it is painted, with the bytes that it took.
func (b *tab) visit(view string) (received int) {
	b.t.Helper()
	return evaluate[int](b, `(async () => {
		performance.clearResourceTimings();
		await new Promise(drawn => {
			new MutationObserver((_, observer) => document.querySelector('main h1')?.textContent !== 'Nothing to show' && drawn(observer.disconnect()))
				.observe(document.body, {childList: true, subtree: true});
			location.hash = %s;
		});
		await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
		return performance.getEntriesByType('resource').reduce((sum, entry) => sum + entry.transferSize, 0);
	})()`, "#/"+view)
}

func (b *tab) leave() {
	b.t.Helper()
	b.show("nowhere")
	b.shows("main", "Nothing to show")
}

var crowdedViews = []struct{ name, view, shown string }{
	{"overview", "overview", "[data-job]"}, {"jobs", "jobs", "[data-job]"}, {"search", "jobs?name=WORK-7&queue=team7&last=1d", "[data-job]"},
	{"map", "nodes", "[data-node]"}, {"node", "nodes?node=n0003", ".holder"}, {"queues", "queues", "[data-queue]"},
}

func TestPageOfACrowdedPool(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	b := openTab(t, browser, crowdedPool(t, 160, 5).ok("dashboard")+"#/nowhere")
	for _, v := range crowdedViews {
		b.leave()
		if bytes, elements := b.visit(v.view), b.count("*"); bytes == 0 || bytes > 24<<10 || elements > 1500 || b.count(v.shown) == 0 {
			t.Errorf("%s takes %d bytes and %d elements, of which %d are %s", v.view, bytes, elements, b.count(v.shown), v.shown)
		}
	}
	b.show("jobs")
	b.shows(".choices", "All 4,000 Running 1,280 Waiting 1,920 Finished 800")
	b.click("tbody.waiting .group a")
	b.click(".pager a[href]")
	b.shows(".pager", "51–100 of 1,920")

	b.show("nodes")
	b.click("[data-rack=r7] [data-node=n0159]")
	equal(t, "squares", b.count(".dot"), 161)
	b.shows(".numa", "NUMA 0 32 CPUs · 256G · 4 GPUs", "NUMA 1 32 CPUs · 256G · 4 GPUs")
	b.shows(".numa + .numa", "32 33 34 35 36 37 38 39", "63", "GPU 4", "GPU 7")
	equal(t, "CPUs and GPUs of the second that have a task", b.count(".numa + .numa a.holder .cell"), 36)
}

// Each view is opened when nothing that the leader has told a page is still kept.
func BenchmarkPage(b *testing.B) {
	browser := startBrowser(b)
	large := openTab(b, browser, crowdedPool(b, 1000, 80).ok("dashboard")+"#/nowhere")
	small := openTab(b, browser, crowdedPool(b, 10, 80).ok("dashboard")+"#/nowhere")
	for _, v := range crowdedViews {
		b.Run(v.name, func(b *testing.B) {
			var bytes, floorBytes int
			pair(b, 5, "small", func() { bytes = large.visit(v.view) }, func() { floorBytes = small.visit(v.view) }, large.leave, small.leave, func() { time.Sleep(5500 * time.Millisecond) })
			b.ReportMetric(float64(bytes), "bytes")
			b.ReportMetric(float64(floorBytes), "bytes-small")
			b.ReportMetric(float64(large.count("*")), "elements")
		})
	}
}
