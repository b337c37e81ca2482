package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// minutes is a schedule of the first n minutes of a day that has passed, so that no test waits for the clock.
func minutes(n int) string {
	return fmt.Sprintf(`schedule: {cron: "* * * * *", timeZone: Asia/Tokyo, start: 2024-03-01, end: 2024-03-01 00:%02d}`, n-1)
}

// minute is one of those, as the pool writes it.
func minute(i int) string { return fmt.Sprintf("2024-03-01T00:%02d:00+09:00", i) }

// step is one that runs a line of shell.
func step(name, script string, fields ...string) string {
	return fmt.Sprintf("{name: %s, command: [sh, -c, %q], %s}", name, script, strings.Join(fields, ", "))
}

// flow is a workflow, as an item of a manifest.
func flow(name, fields string, steps ...string) string {
	return fmt.Sprintf("- {kind: Workflow, name: %s, steps: [%s], %s}\n", name, strings.Join(steps, ", "), fields)
}

func (c client) instance(name string) api.Instance { return get[api.Instance](c, "instance", name) }

func (c client) awaitInstance(name string, state api.InstanceState) {
	c.t.Helper()
	eventually(c.t, name+" is "+string(state), func() bool { return c.instance(name).State == state })
}

func (c client) manifest(text string) string {
	path := filepath.Join(sharedDir(c.t), "flows.yaml")
	must(c.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestWorkflowDiamond(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	// Each side waits for the other to have started, so they end only if they run at once.
	left, right := newGate(t), newGate(t)
	n.apply(flow("diamond", minutes(1),
		step("join", "echo join $MUSTER_PLANNED_TIME $MUSTER_PREVIOUS_PLANNED_TIME >> order", "needs: [left, right]"),
		step("left", fmt.Sprintf("touch %s; %s; echo left >> order", right, left.wait()), "needs: [top]"),
		step("right", fmt.Sprintf("%s; echo right $MUSTER_ATTEMPT >> order; [ $MUSTER_ATTEMPT = 2 ] && touch %s", right.wait(), left),
			"needs: [top], retries: 1, retryDelay: 10ms"),
		step("top", "echo top >> order"),
	))
	n.ok("wait", "diamond@"+minute(0))
	equal(t, "order", readFile(filepath.Join(n.dir, "order")), "top\nright 1\nright 2\nleft\njoin "+minute(0)+" 2024-02-29T23:59:00+09:00\n")
	i := n.instance("diamond@last")
	equal(t, "state", i.State, api.InstanceSucceeded)
	for _, s := range i.Steps {
		of := n.status(s.Job.String()).Step
		equal(t, "the step that the job is", of.String()+" "+of.Step, "diamond@"+minute(0)+" "+s.Name)
	}

	n.apply(flow("diamond", "", step("top", "exit 3")))
	r := n.try("workflow", "trigger", "diamond", "--wait")
	equal(t, "exit status", r.code, 1)
	contains(t, r.stderr, "exit code 3")
	equal(t, "state", n.instance(strings.TrimSpace(r.stdout)).State, api.InstanceFailed)
}

func TestForcedSuccessReleasesTheDependant(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	n.apply(flow("down", minutes(1)+", dependsOn: [{workflow: up}]", step("a", "true")) + flow("up", minutes(1), step("a", "false")))
	up, down := "up@"+minute(0), "down@"+minute(0)
	n.awaitInstance(up, api.InstanceFailed)
	var why api.InstanceWhy
	must(t, json.Unmarshal([]byte(n.ok("why", down, "-o", "json")), &why))
	equal(t, "state", why.State, api.InstanceWaiting)
	equal(t, "reason", why.Reason, api.ReasonUpstreamFailed)
	equal(t, "cause", why.Chain[0].String(), up)
	equal(t, "the step's reason", why.Step.Reason, api.ReasonExit)
	equal(t, "jobs of the instance that waits", len(get[[]api.Job](n.client, "jobs", "--all", "--name", "down.a")), 0)

	equal(t, "answer", n.ok("instance", "force", "up@2024-03-01T00:00"), "instance/"+up+" force-succeeded")
	n.ok("wait", down)
}

func TestEveryMinuteWorkflowsRunInOrder(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	start, g := time.Now().UTC().Truncate(time.Minute).Add(-2*time.Minute), newGate(t)
	schedule, record := fmt.Sprintf(`schedule: {cron: "* * * * *", start: %q}`, start.Format(time.RFC3339)), "echo $MUSTER_WORKFLOW@$MUSTER_PLANNED_TIME >> order"
	r := n.try("apply", "-f", n.manifest(flow("second", schedule+", dependsOn: [{workflow: first}]", step("a", record))+flow("first", schedule, step("a", g.wait()+"; "+record))))
	contains(t, r.stderr, "which will wait for first@")
	at := func(name string, i int) string {
		return name + "@" + start.Add(time.Duration(i)*time.Minute).Format(time.RFC3339)
	}
	eventually(t, "the second waits for the first", func() bool { return n.instance(at("second", 2)).Reason == api.ReasonUpstream })
	g.open(t)
	n.ok("wait", at("second", 2))
	order := strings.Fields(readFile(filepath.Join(n.dir, "order")))
	for i := range 3 {
		equal(t, "what it waits for", fmt.Sprint(n.instance(at("second", i)).WaitsFor), "["+at("first", i)+"]")
		for _, pair := range [][2]string{{at("first", i), at("second", i)}, {at("first", 0), at("first", i)}, {at("second", i), at("second", 2)}} {
			if before := slices.Index(order, pair[0]); before < 0 || before > slices.Index(order, pair[1]) {
				t.Errorf("%s must run before %s: %q", pair[0], pair[1], order)
			}
		}
	}
}

func TestWorkflowTellsOfLateAndFailed(t *testing.T) {
	t.Parallel()
	n, g := startNode(t, "n", rehearsal...), newGate(t)
	const notify = `, deadline: 1h, notify: {when: [failed, late], command: [sh, -c, "echo $MUSTER_NOTIFY_INSTANCE $MUSTER_NOTIFY_MESSAGE >> $MUSTER_NOTIFY_STATE"]}`
	n.apply(flow("slow", minutes(1)+notify, step("a", g.wait()+"; exit 7")))
	contains(t, awaitLine(t, filepath.Join(n.dir, "late")), "slow@"+minute(0))
	equal(t, "late", n.instance("slow@"+minute(0)).Late, true)
	g.open(t)
	equal(t, "what it was told", awaitLine(t, filepath.Join(n.dir, "failed")), "slow@"+minute(0)+" step a (job 1) failed: exit code 7")
}

func TestWorkflowsAreRefusedByName(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	one := step("a", "true")
	on := func(name, upstream string) string {
		return flow(name, `schedule: {cron: "0 0 * * *"}, dependsOn: [{workflow: `+upstream+"}]", one)
	}
	for _, c := range [][2]string{
		{on("x", "y") + on("y", "x"), "x@"},
		{on("x", "ghost"), "flows.yaml:2: workflow x: it depends on ghost, and there is no such workflow; nothing was applied"},
		{flow("x", "", step("a", "true", "needs: [b]"), step("b", "true", "needs: [a]")), "a needs b needs a"},
		{flow("x", "", step("a", "true", "needs: [ghost]")), `step a needs "ghost"`},
		{flow("x", "", step("a", "true", "queue: ghost")), `flows.yaml:2: step a: queue "ghost"`},
		{flow("x", `schedule: {cron: "0 0 * * *", timeZone: Mars/Olympus}`, one), "Mars/Olympus"},
		{flow("x", `schedule: {cron: "0 0 30 2 *"}`, one), "0 0 30 2 *"},
		{flow("fine", "", one), "workflow fine is given twice"},
	} {
		n.refused(c[1], "apply", "-f", n.manifest(flow("fine", "", one)+c[0]))
	}
	equal(t, "workflows", n.ok("get", "workflows", "-o", "json"), "[]")
	n.apply(on("down", "up") + flow("up", minutes(1), one))
	n.refused("flows.yaml:2: this change would break workflow down", "apply", "-f", n.manifest(flow("fine", "", one)+flow("up", "", one)))

	// The pool checks for itself what the command line does first.
	const scheduled = `[{"kind": "Workflow", "name": "x", "steps": [{"name": "a", "command": ["true"]}], "schedule": %s}]`
	for _, c := range [][4]string{
		{"POST", "/v1/apply", fmt.Sprintf(scheduled, `{"cron": "0 0 * * *", "timeZone": "Mars/Olympus"}`), "Mars/Olympus"},
		{"POST", "/v1/apply", fmt.Sprintf(scheduled, `{"cron": "0 0 30 2 *"}`), "0 0 30 2 *"},
		{"POST", "/v1/workflows/up/backfill", `{"from": "2024-01-01T00:00:00Z", "to": "9999-01-01T00:00:00Z"}`, "9999"},
		{"POST", "/v1/workflows/up/explode", "", "explode"},
		{"POST", "/v1/instances/up/9999-01-01T00:00:00Z/freeze", "", "9999"},
		{"GET", "/v1/instances/up/yesterday", "", "yesterday"},
		{"GET", "/v1/instances?from=1000-01-01T00:00:00Z", "", "1000"},
		{"GET", "/v1/instances?state=asleep", "", "asleep"},
	} {
		status, answer := n.request(c[0], c[1], "", c[2])
		equal(t, "status of "+c[1], status, 400)
		contains(t, answer, c[3])
	}
}

func TestWorkflowsAreTheirOwners(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	owner, other, first := n.as(alice), n.as(bob), "hers@"+minute(0)
	hers := n.manifest(flow("hers", minutes(1), `{name: a, env: {KEY: hidden-env}, script: "id -u >> uid # hidden-script"}`))
	owner.ok("apply", "-f", hers)
	other.apply(flow("his", minutes(1)+", dependsOn: [{workflow: hers}]", step("a", "true")))
	other.ok("wait", "his@"+minute(0))

	for _, args := range [][]string{
		{"apply", "-f", hers}, {"apply", "-f", hers, "--dry-run"}, {"apply", "-f", n.manifest(flow("new", "user: root", step("a", "true")))},
		{"delete", "workflow", "hers"}, {"workflow", "pause", "hers"}, {"workflow", "stop", "hers"}, {"workflow", "trigger", "hers"},
		{"workflow", "backfill", "hers", "--from", "2024-01-01", "--to", "2024-01-02"}, {"instance", "rerun", first}, {"instance", "freeze", "hers@2100-01-01T00:00"},
	} {
		other.refused("permission denied", args...)
	}
	seen := other.ok("get", "workflows", "-o", "json") + other.ok("get", "workflow", "hers", "-o", "yaml") + other.ok("get", "workflow", "hers") +
		other.ok("get", "jobs", "--all", "-o", "json") + other.ok("get", "instances", "-o", "json") + other.ok("why", first)
	if strings.Contains(seen, "hidden") {
		t.Errorf("another user is shown a secret:\n%s", seen)
	}
	equal(t, "the owner's view", get[api.Workflow](owner, "workflow", "hers").Steps[0].Env["KEY"], "hidden-env")
	equal(t, "what --all takes in", other.ok("workflow", "pause", "--all"), "workflow/his paused")
	equal(t, "what a rerun takes along", owner.ok("instance", "rerun", first, "--downstream"), "instance/"+first+" waiting")
	owner.ok("wait", first)

	n.ok("apply", "-f", hers)
	n.ok("workflow", "trigger", "hers", "--wait")
	equal(t, "who it ran as, the last time after an admin's change", readFile(filepath.Join(n.dir, "uid")), "61001\n61001\n61001\n")

	// Two that depend on each other go together only if both are the caller's.
	owner.apply(flow("hers", minutes(1)+", dependsOn: [{workflow: his, cycle: previous}]", step("a", "true")))
	other.refused("permission denied", "delete", "workflow", "hers", "his")
	equal(t, "its dependencies", len(get[api.Workflow](owner, "workflow", "hers").DependsOn), 1)
	n.ok("delete", "workflow", "hers", "his")
}

func TestInstancesSurviveTheLeader(t *testing.T) {
	t.Parallel()
	p, g, runs := startPool(t, rehearsal...), newGate(t), filepath.Join(sharedDir(t), "runs")
	leader, others := p.split()
	record := "echo $MUSTER_STEP $MUSTER_PLANNED_TIME >> " + runs
	leader.apply(flow("load", minutes(3), step("a", record+"; "+g.wait(), "require: node="+others[0].name), step("b", record, "needs: [a], require: node="+others[1].name)))
	awaitLine(t, runs)
	leader.stop(syscall.SIGKILL)
	g.open(t)
	others[1].ok("wait", "load@"+minute(2))
	want := ""
	for i := range 3 {
		want += fmt.Sprintf("a %s\nb %[1]s\n", minute(i))
	}
	equal(t, "runs", readFile(runs), want)
	leader.start()
	equal(t, "instances that have succeeded", len(get[[]api.Instance](leader.client, "instances", "load", "--state", "succeeded")), 3)
	p.awaitEqualReplicas()
}

func TestRestorePausesWorkflows(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	n.apply(flow("held", minutes(1), step("a", "true")) + flow("load", minutes(1), step("a", "true")))
	n.ok("workflow", "pause", "held")
	contains(t, n.try("restore", "--force", n.backup()).stderr, "workflows with a schedule or an unfinished instance are paused")
	contains(t, n.ok("get", "workflow", "load"), "workflow load is paused: the pool was restored")
	equal(t, "what the restore had paused", n.ok("workflow", "resume", "--restored"), "workflow/load resumed")
	equal(t, "the rest", n.ok("workflow", "resume", "--all"), "workflow/held resumed")
}
