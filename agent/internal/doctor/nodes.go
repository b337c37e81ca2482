package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// nodes takes a drain for an admin's word that a node is in hand.
func (r *report) nodes(p Pool) {
	answered := map[string]bool{}
	for _, h := range p.Hosts {
		answered[h.Name] = true
	}
	drained := 0
	for _, m := range p.Members {
		n := p.State.Node(state.NodeID(m.ID))
		if n != nil && n.Drain != nil {
			drained++
		}
		name := word(m.Name)
		bringBack := "run muster doctor on the node, and start its agent if that is down"
		mute, connected := p.Mute[state.NodeID(m.ID)]
		switch {
		case answered[m.Name]:
		case connected:
			r.add(api.CheckNodes, warning, "mute", m.Name, "connected, but not checked: "+clip(mute, mostText), "run muster doctor on the node")
		case n == nil:
			r.add(api.CheckNodes, warning, "new", m.Name, "joined, but never connected", bringBack+"; or forget it with muster node remove "+name)
		case n.Drain != nil && n.Tasks == 0:
			r.add(api.CheckNodes, warning, "drained", m.Name, "drained, and "+absence(n, p), "when it is back, muster node undrain "+name)
		default:
			r.add(api.CheckNodes, fault, "away", m.Name, absence(n, p),
				fmt.Sprintf("%s; if it is to stay away, muster node drain %s, or muster node remove --force %[2]s", bringBack, name))
		}
	}
	message := count(len(p.Members), "node") + " in touch"
	if drained > 0 {
		message += fmt.Sprintf(", %d of them drained", drained)
	}
	r.ok(api.CheckNodes, message)
}

func absence(n *state.Node, p Pool) string {
	text := "not connected to the leader"
	if n.Unreachable != 0 {
		text = "unreachable since " + n.Unreachable.String()
	}
	if n.Tasks > 0 {
		text += fmt.Sprintf(", with %s that will be lost after %s of silence", count(n.Tasks, "task"), api.Duration(p.State.Policy.LostAfter))
	}
	return text
}

func (r *report) versions(p Pool) {
	const upgrade = "install one release on every node, and on voters one at a time; muster get nodes -o wide has each node's"
	releases, highest := map[string][]string{}, p.Level
	for _, m := range p.Members {
		if n := p.State.Node(state.NodeID(m.ID)); n != nil {
			releases[n.Release] = append(releases[n.Release], m.Name)
		}
		if !m.Worker {
			highest = max(highest, m.Level)
		}
	}
	var mix []string
	for _, release := range slices.SortedFunc(maps.Keys(releases), func(a, b string) int {
		return cmp.Or(len(releases[b])-len(releases[a]), strings.Compare(a, b))
	}) {
		mix = append(mix, fmt.Sprintf("%s (%s)", release, list(releases[release])))
		r.ok(api.CheckVersions, fmt.Sprintf("every node runs %s, at format level %d", release, p.Level))
	}
	if len(mix) > 1 {
		r.add(api.CheckVersions, warning, "mixed", "", fmt.Sprintf("the nodes run %d releases: %s", len(mix), list(mix)), upgrade)
	}
	for _, m := range p.Members {
		if m.Voter && m.Level < highest {
			r.add(api.CheckVersions, warning, "held", m.Name,
				fmt.Sprintf("an older voter holds the pool at format level %d, so what needs level %d is refused", p.Level, highest), "upgrade those voters, one at a time")
		} else if m.Level < p.Level-1 {
			r.add(api.CheckVersions, fault, "shut out", m.Name,
				fmt.Sprintf("it knows format level %d and the pool is at %d, so it is shut out", m.Level, p.Level), "upgrade its muster")
		}
	}
}

var evidence = map[state.Evidence]string{
	state.Turned:      "the array did well there until then, and no later task of it has succeeded elsewhere, so the job may be at fault",
	state.Untried:     "they are mostly one user's, and have not done well on another node meanwhile, so the jobs may be at fault",
	state.OthersPass:  "their user's jobs have since succeeded on other nodes",
	state.ManyUsers:   "they are the jobs of several users",
	state.CannotStart: "the node could not start them",
	state.SamePasses:  "the same work does well on other nodes",
}

func (r *report) failingNodes(p Pool) {
	suspects := p.State.Suspects(state.At(p.Now))
	slices.SortFunc(suspects, func(a, b state.Suspect) int { return strings.Compare(a.Node.Name, b.Node.Name) })
	for _, s := range suspects {
		n, k, severity := s.Node, s.Node.Streak, warning
		job := k.Jobs[len(k.Jobs)-1].Job
		remedy := fmt.Sprintf("muster node drain %s; see muster get tasks %d, and mend the node; then muster node undrain %[1]s, which clears this", n.Name, job)
		switch {
		case n.Drain != nil:
			remedy = "it is drained; once it is mended, muster node undrain " + n.Name + " clears this"
		case s.Proven():
			severity = fault
		default:
			remedy = fmt.Sprintf("see muster why %d, and try muster run --require node=%s -- true, whose success clears this", job, n.Name)
		}
		r.add(api.CheckFailingNodes, severity, "", n.Name, fmt.Sprintf("the last %d tasks have all failed, since %s; %s. The latest, of job %d: %s",
			k.Count, k.Since, evidence[s.Evidence], job, clip(k.Last.Message, mostText)), remedy)
	}
	r.ok(api.CheckFailingNodes, "no node fails every task")
}
