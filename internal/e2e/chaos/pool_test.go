//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// A pool is the nodes of one run, and the evidence that it has gathered so far.
type pool struct {
	t     *testing.T
	dir   string
	net   *network
	nodes []*node

	mu       sync.Mutex
	evidence evidence
	// view is the latest list of nodes that any of them gave, in the order of nodes.
	view   []api.Node
	viewed time.Time
}

// startPool returns once all nodes are ready and three vote. If the test fails, the pool's folder is kept.
func startPool(t *testing.T, name, binary string) *pool {
	p := &pool{t: t, dir: filepath.Join(home, name), net: newNetwork(t)}
	p.evidence.Booted = time.Now().Add(-now()).Round(0)
	groups, err := homeCgroup()
	must(t, err)
	groups = groups.child(name)
	must(t, errors.Join(groups.create(), os.MkdirAll(filepath.Join(p.dir, locksDir), 0o755), os.WriteFile(filepath.Join(p.dir, journalFile), nil, 0o644)))
	t.Cleanup(func() {
		for _, n := range p.nodes {
			p.expect(n.killAll())
			n.Close()
		}
		if p.expect(groups.remove()); t.Failed() {
			t.Logf("the logs, the schedule and the evidence are in %s", p.dir)
		} else {
			os.RemoveAll(p.dir)
		}
	})
	must(t, run(exec.Command("cp", binary, binaryPath(name+".copy"))))

	flags := []string{"--cpus", fmt.Sprint(min(2, runtime.NumCPU()))}
	for i := range poolSize {
		n := &node{number: i, name: string(rune('a' + i)), net: p.net.hosts[i], flags: flags, crashed: p.crashed}
		n.dir, n.cgroup, n.binaries = filepath.Join(p.dir, n.name), groups.child(n.name), [2]string{binary, binaryPath(name + ".copy")}
		n.Client, p.nodes = api.NewClient(n.path("socket")), append(p.nodes, n)
		must(t, errors.Join(os.Mkdir(n.dir, 0o755), n.boot(), n.start()))
		if !eventually(func() bool { _, err = n.Node(t.Context(), n.name); return err == nil }) {
			t.Fatalf("%s did not come up: %v", n.name, err)
		}
		if i == 0 {
			token, err := n.NewToken(t.Context(), api.TokenRequest{})
			must(t, err)
			flags = append(slices.Clone(flags), "--join", token.Token)
		}
	}
	policy := &api.Policy{Kind: api.KindPolicy, LostAfter: api.Duration(lostAfter), Grace: new(api.Duration(500 * time.Millisecond))}
	policy.Preempt, policy.Reclaim = true, true
	policy.History.Instances = api.MaxInstancePage // A long run would have its first triggered instances forgotten.
	_, err = p.nodes[0].Apply(t.Context(), append(queues(), policy), false)
	must(t, err)
	if !eventually(func() bool { return p.look(t.Context(), p.nodes[0]) && len(p.voters()) == poolVoters }) {
		t.Fatalf("the pool has the voters %v, not %d", p.voters(), poolVoters)
	}
	for _, n := range p.latestView() {
		if slices.Contains(n.Status.Unenforced, "kill") {
			t.Fatalf("%s cannot use cgroups; its log says why", n.Name)
		}
	}
	return p
}

// expect fails the test if the harness could not do its part. Any goroutine may call it.
func (p *pool) expect(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Error(err)
	}
}

func (p *pool) note(add func(*evidence)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	add(&p.evidence)
}

func (p *pool) crashed(format string, args ...any) {
	p.note(func(e *evidence) { e.Crashes = append(e.Crashes, fmt.Sprintf(format, args...)) })
}

const lookEvery = 250 * time.Millisecond

// led reports whether a leader has answered just now. If not, the view names a former one.
func (p *pool) led() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.viewed) < lookEvery
}

// watch keeps the view fresh through one node.
func (p *pool) watch(ctx context.Context, via *node) {
	for sleep(ctx, lookEvery) {
		p.look(ctx, via)
	}
}

func (p *pool) look(ctx context.Context, via *node) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	view, err := via.Nodes(ctx)
	if err != nil || len(view) != poolSize {
		return false
	}
	p.note(func(e *evidence) {
		for i, was := range p.view {
			if was.Status.State != api.NodeUnreachable && view[i].Status.State == api.NodeUnreachable {
				e.Unreachable++
			}
		}
		p.view, p.viewed = view, time.Now()
	})
	return true
}

func (p *pool) latestView() []api.Node {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.view
}

func (p *pool) voters() (numbers []int) {
	for i, n := range p.latestView() {
		if votes(n) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}
