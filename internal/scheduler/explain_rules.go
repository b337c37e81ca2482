package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// refusal explains the nearest that a need has come to a seat in a sketch, on a node that had its amounts free.
func (sk *sketch) refusal(nd *need) cause {
	n, found := sk.refuser, cause{reason: api.ReasonResources, remedy: "wait for running tasks to end"}
	switch sk.refused {
	case countedTaken:
		found.message = sk.countedTaken(nd, n)
	case gpusSplit:
		var free []string
		for gpu := range n.GPUs {
			if share := n.Machine().FreeOf(sk.taken(n), gpu); share > 0 {
				free = append(free, api.GPUs(share).String())
			}
		}
		found.message = fmt.Sprintf("a task needs %s, and a GPU is shared only by fractions that fit in it; the GPUs of %s have %s free",
			state.GPUs.Format(int64(nd.amountAt(nd.largest().first).GPUs)), n.Name, cmp.Or(state.FirstFew(free, " and "), "nothing"))
	case numaSplit:
		found.reason, found.remedy = api.ReasonNUMA, "wait for running tasks to end, or ask for less or for a policy that is less strict"
		found.message = nd.wantsNUMA(n) + "; " + numaFree(n, sk, nd)
	case spreadFull, notNear, notApart:
		found = sk.ruleBroken(nd, sk.brokenRule)
	default:
		found.message = fmt.Sprintf("the CPUs of %s are taken", n.Name)
	}
	return found
}

func (sk *sketch) countedTaken(nd *need, n *state.Node) string {
	for _, c := range nd.counts() {
		limit, pooled := sk.state.Policy.Counted.Of(c.Name)
		if free := limit - sk.count(new(countingCrowd(c.Name, "")), n); pooled && free < c.N {
			return fmt.Sprintf("%s needs %s, and the pool has %d free of its %d", nd.subject(), c, max(free, 0), limit)
		}
	}
	c := sk.short
	limit, _ := n.Counted.Of(c.Name)
	free := max(limit-sk.count(new(countingCrowd(c.Name, api.NameLabel)), n), 0)
	return fmt.Sprintf("a task needs %s, and the nodes with room have too little: %s has %s free", c, n.Name, c.Format(free))
}

func (nd *need) wantsNUMA(n *state.Node) string {
	policy, whose := nd.spec.Placing.NUMA, "its"
	if n.NUMAPolicy > policy {
		policy, whose = n.NUMAPolicy, "the node's"
	}
	where := "on one NUMA node"
	if policy == fit.Restricted {
		where = "on as few NUMA nodes as have that many CPUs"
	}
	return fmt.Sprintf("by %s NUMA policy, %s, a task needs %s %s", whose, state.NUMAName(policy), nd.amountAt(nd.largest().first), where)
}

// numaFree lists what is free on each NUMA node that has CPUs.
func numaFree(n *state.Node, sk *sketch, nd *need) string {
	taken, free := sk.taken(n), map[int]state.Resources{}
	var ids []int
	for _, cpu := range n.CPUs {
		if _, listed := free[cpu.NUMA]; !listed {
			ids, free[cpu.NUMA] = append(ids, cpu.NUMA), state.Resources{}
		}
		if !taken.CPUs.Has(cpu.ID) {
			free[cpu.NUMA] = free[cpu.NUMA].Plus(state.Resources{CPUs: api.CPU})
		}
	}
	for _, node := range n.NUMA {
		free[node.ID] = free[node.ID].Plus(state.Resources{Mem: api.Size(node.Mem - taken.BoundOn(node.ID))})
	}
	for i, gpu := range n.GPUs {
		free[gpu.NUMA] = free[gpu.NUMA].Plus(state.Resources{GPUs: api.GPUs(n.Machine().FreeOf(taken, i))})
	}
	slices.Sort(ids)
	var texts []string
	for _, id := range ids {
		text := state.CPUs.Format(free[id].Of(state.CPUs))
		var others []string
		if len(n.NUMA) > 0 && free[id].Mem < nd.total.Mem {
			others = append(others, state.Mem.Format(free[id].Of(state.Mem)))
		}
		if nd.total.GPUs > 0 {
			others = append(others, state.GPUs.Format(free[id].Of(state.GPUs)))
		}
		if others != nil {
			text += " (with " + strings.Join(others, " and ") + ")"
		}
		texts = append(texts, text)
	}
	return fmt.Sprintf("the NUMA nodes of %s have %s free", n.Name, state.FirstFew(texts, " and "))
}

func (sk *sketch) ruleBroken(nd *need, r *rule) cause {
	found := cause{reason: api.ReasonAffinity}
	switch r.kind {
	case ownTasks:
		if r.key == "" {
			return cause{reason: api.ReasonFenced, message: fmt.Sprintf("its service is fenced, so no more than %d of its replicas may be alive", r.most+1)}
		}
		found.reason, found.remedy = api.ReasonSpread, fmt.Sprintf("raise the max of its spread, or add nodes with another value of %s", r.key)
		if found.message = fmt.Sprintf("its spread allows %d of its tasks for each %s, and each that has room has so many", r.most+1, r.key); len(nd.parts) > 1 {
			found.message = fmt.Sprintf("its spread allows %d of its tasks for each %s, and too few of those have room", r.most+1, r.key)
		}
	case sought:
		found.message = fmt.Sprintf("it must share its %s with a task of a job that matches %s, and", r.key, r.name)
		if found.remedy = "wait for room there"; sk.sch != nil && len(sk.sch.crowd(&r.crowdOf).members) == 0 && !sk.founds(nd, r) {
			found.message, found.remedy = found.message+" none runs", "start such a job"
		} else {
			found.message += fmt.Sprintf(" no such %s has room", r.key)
		}
	case shunned:
		found.message = fmt.Sprintf("it must not share its %s with a task of a job that matches %s, and each that has room has one", r.key, r.name)
	default:
		found.message = fmt.Sprintf("other jobs must not share their %s with one that matches %s, as it does, and each that has room has one of them", r.key, r.name)
	}
	found.remedy = cmp.Or(found.remedy, "wait for those tasks to end, or add nodes")
	return found
}

// ruledOut explains a need that has its amounts free, but no seat. Its message is empty otherwise.
func (p *pass) ruledOut(nd *need, c census) cause {
	var offers []offer
	if nd.spec.Scavenges() {
		p.openHosts(nd, func(h *host) bool {
			if takes, _ := p.takesScavenger(h, nd.total); takes {
				offers = append(offers, offer{node: &h.node, room: state.NoLimit})
			}
			return true
		})
	} else {
		p.withRoom(nd.smallest(), func(h *host) bool {
			if nd.suits(&h.node) == fits {
				offers = append(offers, offer{node: &h.node, room: h.free})
			}
			return true
		})
	}
	sk := p.sketch(nil)
	if nd.arrange(offers, sk) != nil || sk.refuser == nil || nd.holds(offers) < len(nd.parts) {
		return cause{}
	}
	found := sk.refusal(nd)
	found.message += fmt.Sprintf(" (nodes: %s)", c)
	return found
}

func (p *pass) scavengerWaits(nd *need, c census) cause {
	if c.best != busy {
		return cause{reason: api.ReasonBackfill, message: "where it could run, a job that waits for room must be apart from it", remedy: "wait for that job to start"}
	}
	h := p.hosts[c.example.ID]
	unused, measured := p.unused(h)
	found := cause{
		reason: api.ReasonResources, remedy: "wait for the nodes to be less busy, or set class: batch, with " + nd.changedBy(""),
		message: fmt.Sprintf("a scavenger needs %s unused, and no node has that (%s); the nearest is %s, with %s", nd.total, c, h.node.Name, unused.Beyond(h.scavenged)),
	}
	if _, unsettled := p.takesScavenger(h, nd.total); unsettled != nil {
		found.message += ", less what tasks that have just started may use"
	} else if !measured {
		found.message += "; it measures nothing, so all that is booked there counts as used"
	}
	return found
}
