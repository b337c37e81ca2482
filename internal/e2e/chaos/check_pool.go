package chaos

import (
	"github.com/muster/muster/api"
)

const (
	poolSize   = 5
	poolVoters = 3
)

func votes(n api.Node) bool { return n.Status.Role == api.RoleLeader || n.Status.Role == api.RoleVoter }

func (d *dossier) nothingIsLeft(complain complain) {
	for _, leftover := range d.Leftovers {
		complain("%s", leftover)
	}
	for _, n := range d.Nodes {
		if s := n.Status; s.Tasks != 0 || !s.Booked.IsZero() {
			complain("%s has %d tasks, %s CPUs and %s booked", n.Name, s.Tasks, s.Booked.CPUs, s.Booked.Mem)
		}
	}
}

func (d *dossier) nothingCrashes(complain complain) {
	for _, crash := range d.Crashes {
		complain("%s", crash)
	}
}

func (d *dossier) poolHeals(complain complain) {
	for _, stall := range d.Stalls {
		complain("nobody led from %.3f to %.3f, with no fault in force", stall.From.Seconds(), stall.Until.Seconds())
	}
	voters := 0
	for _, n := range d.Nodes {
		if votes(n) {
			voters++
		}
		if n.Status.State != api.NodeReady {
			complain("%s is %s: %s", n.Name, n.Status.State, n.Status.Message)
		}
	}
	if len(d.Nodes) != poolSize || voters != poolVoters {
		complain("the pool has %d nodes and %d voters, not %d and %d", len(d.Nodes), voters, poolSize, poolVoters)
	}
}

func (d *dossier) replicasAgree(complain complain) {
	byDigest := map[string][]string{}
	for _, n := range d.Nodes {
		switch digest := d.Digests[n.Name]; {
		case !votes(n):
		case digest == "":
			complain("the voter %s shows no replica", n.Name)
		default:
			byDigest[digest] = append(byDigest[digest], n.Name)
		}
	}
	if len(byDigest) > 1 {
		complain("the voters, by digest: %v", byDigest)
	}
}
