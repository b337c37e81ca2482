package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// Bounds on the pool, which keep a slip of the finger from taking all memory.
const (
	// MaxNodeCPUs bounds the CPUs of one node, as a live pool does.
	MaxNodeCPUs = 1 << 16
	maxNodeGPUs = 1 << 10
	maxNodeNUMA = 1 << 10
	maxNodes    = 100_000
	// maxPoolCPUs bounds its GPUs too.
	maxPoolCPUs = 1 << 22
	// poolMem is the most memory that the core can add up.
	poolMem = state.Unbounded / 2
)

// A host is one node of the replay.
type host struct {
	*Node
	name string
	id   state.NodeID
	// silent is when it fails, or 0.
	silent state.Time
	gauge
}

type hosts struct {
	// pool is in the order of the workload, and so of the ids, by which the scheduler breaks ties.
	pool []*host
	// silences is what is still to happen to nodes that fail, by time.
	silences []silence
	anyFails bool
}

func (hs *hosts) host(id state.NodeID) *host {
	place, _ := strconv.Atoi(string(id)) // as addNodes has written it
	return hs.pool[place]
}

// unlimited is the memory, or the scratch, that the core is told of for a node that has no limit.
func (hs *hosts) unlimited() api.Size { return api.Size(poolMem) >> bits.Len(uint(len(hs.pool))) }

// vastMemory finds the memory in the core's "8 CPUs and 512P".
var vastMemory = regexp.MustCompile(`(CPUs?(?: and|,) )([\d.]+[TP])\b`)

// plainly rewords a message of the core, in which no limit on memory appears as a vast amount.
func (hs *hosts) plainly(message string) string {
	return vastMemory.ReplaceAllStringFunc(message, func(found string) string {
		parts := vastMemory.FindStringSubmatch(found)
		if size, err := api.ParseSize(parts[2]); err != nil || size < hs.unlimited()/2 {
			return found
		}
		return parts[1] + "unlimited memory"
	})
}

type silence struct {
	at   state.Time
	node state.NodeID
	// mark is nil when it falls silent, which the state hears of only later.
	mark *state.MarkSilent
}

// listHosts writes each count out.
func listHosts(nodes []Sourced[Node]) (pool []*host, err error) {
	places, cpus, gpus, mem := map[string]int{}, 0, 0, 0.0
	for i := range nodes {
		n := &nodes[i].Object
		if err := cmp.Or(n.Validate(), n.validate()); err != nil {
			return nil, nodes[i].blame(err)
		}
		cpus, mem = cpus+n.count()*int(n.size().CPUs/api.CPU), mem+float64(n.count())*float64(n.size().Mem)
		gpus += n.count() * max(int(n.size().GPUs/api.GPU), len(n.printed().GPUs))
		if len(pool)+n.count() > maxNodes || max(cpus, gpus) > maxPoolCPUs || mem > poolMem {
			return nil, nodes[i].blame(fmt.Errorf("the pool is too large: the limits are %d nodes, %d CPUs, as many GPUs, and %s of memory", maxNodes, maxPoolCPUs, api.Size(poolMem)))
		}
		for number := range n.count() {
			h := &host{Node: n, name: n.Name}
			if n.Count != nil {
				h.name = fmt.Sprint(n.Name, "-", number+1)
			}
			if place, known := places[h.name]; known {
				pool[place] = h
			} else {
				places[h.name], pool = len(pool), append(pool, h)
			}
		}
	}
	if len(pool) == 0 {
		return nil, errors.New("the workload has no node: add one of kind: Node with resources, or a trace")
	}
	return pool, nil
}

func (r *replay) addNodes() (err error) {
	nodes := r.workload.Nodes
	if trace := r.workload.Trace; trace != nil {
		nodes = append([]Sourced[Node]{trace.node()}, nodes...)
	}
	if r.pool, err = listHosts(nodes); err != nil {
		return err
	}
	for i, h := range r.pool {
		h.id = state.NodeID(fmt.Sprintf("%06d", i))
		registered := h.describe(r.unlimited())
		if h.Status != nil && h.Status.OnlyUser != "" {
			registered.OnlyUser = new(r.user(h.Status.OnlyUser))
			r.caller = cmp.Or(r.caller, h.Status.OnlyUser)
		}
		r.must(&state.RegisterNode{ID: h.id, Host: registered})
	}
	return r.err
}

// retireNodes takes out those that a live pool had drained or lost, and plans the failures of others.
func (r *replay) retireNodes() {
	for _, h := range r.pool {
		switch status := cmp.Or(h.Status, &api.NodeStatus{}); {
		case status.State == api.NodeDraining || status.State == api.NodeDrained:
			r.must(&state.DrainNode{ID: h.id, Drain: &state.Drain{}})
		case status.State == api.NodeUnreachable:
			h.silent = r.now
			r.must(&state.MarkSilent{ID: h.id})
		case h.Sim.Fail != nil:
			h.silent = r.at(*h.Sim.Fail)
			r.silences = append(r.silences,
				silence{h.silent, h.id, nil},
				silence{h.silent.Add(limit.Silence), h.id, &state.MarkSilent{ID: h.id}},
				silence{h.silent.Add(r.state.Policy.LostAfter), h.id, &state.MarkSilent{ID: h.id, Lost: true}})
		}
		r.anyFails = r.anyFails || h.silent != 0
	}
	slices.SortStableFunc(r.silences, func(a, b silence) int { return cmp.Compare(a.at, b.at) })
}

// upTo is t, or the time of its failure if that is sooner.
func (h *host) upTo(t state.Time) state.Time { return state.Sooner(t, h.silent) }

func (r *replay) connected(id state.NodeID) bool {
	if !r.anyFails {
		return true
	}
	silent := r.host(id).silent
	return silent == 0 || r.now < silent
}

func (r *replay) nextSilence() state.Time {
	if len(r.silences) == 0 {
		return 0
	}
	return r.silences[0].at
}

func (r *replay) silenceNodes() {
	for ; len(r.silences) > 0 && r.silences[0].at <= r.now; r.silences = r.silences[1:] {
		if s := r.silences[0]; s.mark != nil {
			r.must(s.mark)
			r.observe()
		} else {
			r.changed = r.now
			r.scheduler.Observe(state.Changes{Nodes: []state.NodeID{s.node}})
		}
	}
}
