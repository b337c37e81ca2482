//go:build chaos

package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

// Y follows X. The leader is cut off while X runs, on the leader and on another node, and is let back once X has ended.
func TestDependantRunsOnceAcrossACutLeader(t *testing.T) {
	t.Parallel()
	p, ctx := startPool(t, "cut", binaryPath("muster")), t.Context()
	leader := slices.IndexFunc(p.latestView(), func(n api.Node) bool { return n.Status.Role == api.RoleLeader })
	cutOff, other := p.nodes[leader], p.nodes[(leader+1)%poolSize]
	_, err := other.Apply(ctx, []api.Object{&api.Policy{Kind: api.KindPolicy}}, false) // so that nobody is given up
	must(t, err)
	runs, gate := filepath.Join(p.dir, "runs"), filepath.Join(p.dir, "gate")
	submit := func(on *node, script string, after ...api.After) api.JobID {
		require, err := api.ParseSelector("node=" + on.name)
		must(t, err)
		id, err := other.Submit(ctx, &api.Job{Command: []string{"sh", "-c", script}, Require: require, After: after, Resources: api.Resources{CPUs: api.CPU / 10}})
		must(t, err)
		return id
	}
	lines := func() []string {
		text, _ := os.ReadFile(runs)
		return slices.Sorted(strings.FieldsSeq(string(text)))
	}
	await := func(count int) {
		t.Helper()
		if !eventually(func() bool { return len(lines()) >= count }) {
			t.Fatalf("the tasks have written only %v", lines())
		}
	}
	var followers []api.JobID
	for i, n := range []*node{cutOff, other} {
		x := submit(n, fmt.Sprintf("echo began%d >> %s; until [ -e %s ]; do sleep 0.05; done; echo x%[1]d >> %[2]s", i, runs, gate))
		followers = append(followers, submit(n, fmt.Sprintf("echo y%d >> %s", i, runs), api.After{Job: api.JobRef{ID: x}}))
	}
	await(2)

	routes, _ := routesOf(fault{Kind: isolate}, leader, rand.New(rand.NewPCG(0, 0)))
	must(t, p.net.cut(routes))
	must(t, os.WriteFile(gate, nil, 0o644))
	await(5) // the majority has gone on to its Y, and the old leader has seen its own X end
	must(t, p.net.mend(routes))
	for _, id := range followers {
		if status, err := cutOff.Wait(ctx, id, 0); err != nil || status.State != api.Succeeded {
			t.Fatalf("job %d: %+v, %v", id, status, err)
		}
	}
	if got := strings.Join(lines(), " "); got != "began0 began1 x0 x1 y0 y1" {
		t.Errorf("the tasks wrote %s", got)
	}
}
