//go:build chaos

package chaos

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/api"
)

// gather lets a healed pool finish, stops it, and completes the evidence.
// A wait that runs out is no failure here: the checker says what is wrong.
func (p *pool) gather() *evidence {
	ctx, via := p.t.Context(), p.nodes[0]
	must(p.t, os.WriteFile(filepath.Join(p.dir, hurryFile), nil, 0o644))
	p.endSchedules(via)
	p.retireServices(via)
	p.awaitInstances(via)
	var (
		nodes     []api.Node
		digests   map[string]string
		leftovers []string
	)
	eventually(func() bool {
		unfinished, err := via.Jobs(ctx, api.JobQuery{Brief: true, Limit: 1})
		nodes, _ = via.Nodes(ctx)
		digests, leftovers = p.digests(), p.leftovers()
		return err == nil && len(unfinished) == 0 && len(check(&evidence{Nodes: nodes, Digests: digests, Leftovers: leftovers})) == 0
	})
	jobs, err := p.jobs(via)
	p.expect(err)

	stopped := now()
	for _, n := range p.nodes {
		n.end(syscall.SIGTERM)
	}
	if len(leftovers) == 0 {
		eventually(func() bool { leftovers = p.leftovers(); return len(leftovers) == 0 })
	}
	attempts, err := readAttempts(p.dir)
	p.expect(err)
	for _, n := range p.nodes {
		p.readLog(n.path("agent.log"))
		p.readLog(n.path("data/keeper/log"))
	}
	e := &p.evidence
	e.Attempts, e.Jobs, e.Nodes, e.Digests, e.Leftovers = attempts, jobs, nodes, digests, leftovers
	e.Events = slices.DeleteFunc(e.Events, func(line event) bool { return line.At > stopped && line.Message == loggedElection })
	slices.SortFunc(e.Faults, func(a, b injection) int { return cmp.Compare(a.From, b.From) })
	slices.SortFunc(e.Events, func(a, b event) int { return cmp.Compare(a.At, b.At) })
	return e
}

func (p *pool) digests() map[string]string {
	digests := map[string]string{}
	for _, n := range p.nodes {
		if r, err := n.AgentReplica(p.t.Context()); err == nil && r.Voter {
			digests[n.name] = r.Digest
		}
	}
	return digests
}

func (p *pool) leftovers() (found []string) {
	for _, n := range p.nodes {
		found = append(found, n.leftovers()...)
	}
	return found
}

func (p *pool) jobs(via *node) (jobs []job, err error) {
	listed, err := via.Jobs(p.t.Context(), api.JobQuery{All: true, Brief: true})
	for _, j := range listed {
		tasks, err := via.Tasks(p.t.Context(), j.ID, api.TaskQuery{Attempts: true})
		if err != nil {
			return jobs, err
		}
		if of := j.Status.Step; of != nil {
			j.Name = stepName(of.InstanceRef, of.Step)
		}
		jobs = append(jobs, job{j.ID, j.Name, *j.Status, tasks})
	}
	return jobs, err
}

var (
	logLine   = regexp.MustCompile(`^time=(\S+) level=(\w+) msg=(?:"(.*?)"|(\S+))(?:.* node=(\S+))?`)
	crashLine = regexp.MustCompile(`^(panic: |fatal error: |SIG[A-Z]+: |WARNING: DATA RACE)`)
)

func (p *pool) readLog(path string) {
	log, err := os.ReadFile(path)
	p.expect(err)
	for line := range strings.Lines(string(log)) {
		if m := logLine.FindStringSubmatch(line); m != nil {
			at, err := time.Parse(time.RFC3339, m[1])
			p.expect(err)
			p.note(func(e *evidence) { e.Events = append(e.Events, event{at.Sub(e.Booted), m[2], m[3] + m[4], m[5]}) })
		} else if crashLine.MatchString(line) {
			p.crashed("%s says: %s", path, strings.TrimSpace(line))
		}
	}
}

func (p *pool) save(name string, v any) {
	data, err := json.MarshalIndent(v, "", " ")
	p.expect(errors.Join(err, os.WriteFile(filepath.Join(p.dir, name), data, 0o644)))
}
