package slurm

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
)

// cluster is the pool as Slurm's commands see it.
type cluster struct {
	policy     *api.Policy
	partitions []*partition
	// hosts are the nodes that take tasks.
	hosts  []*host
	leader string
}

// partition is a leaf of the tree of queues, with what it has from those above it.
type partition struct {
	queue     *api.Queue
	isDefault bool
	hosts     []*host
	maxTime   api.Duration
	defaults  api.Defaults
	resize    *api.ResizePolicy
	// users is empty if everybody may submit.
	users []string
}

type host struct {
	*api.Node
	partitions []string
}

func (s *session) loadCluster() (*cluster, error) {
	var (
		c      cluster
		nodes  []api.Node
		queues []api.Queue
		calls  errgroup.Group
	)
	calls.Go(func() (err error) { nodes, err = s.client().Nodes(s.ctx); return err })
	calls.Go(func() (err error) { queues, err = s.client().Queues(s.ctx); return err })
	calls.Go(func() (err error) { c.policy, err = s.client().Policy(s.ctx); return err })
	if err := calls.Wait(); err != nil {
		return nil, s.unreachable("slurm_load_partitions", err)
	}
	c.add(nodes, queues)
	return &c, nil
}

func parentQueue(name string) string { return name[:max(strings.LastIndex(name, "/"), 0)] }

func (c *cluster) add(nodes []api.Node, queues []api.Queue) {
	for i, n := range nodes {
		if n.Status.Role == api.RoleLeader {
			c.leader = n.Name
		}
		if !n.Status.SubmitOnly {
			c.hosts = append(c.hosts, &host{Node: &nodes[i]})
		}
	}
	slices.SortFunc(c.hosts, func(a, b *host) int { return compareHosts(a.Name, b.Name) })
	named, hasChildren := map[string]*api.Queue{}, map[string]bool{}
	for i, q := range queues {
		named[q.Name], hasChildren[parentQueue(q.Name)] = &queues[i], true
	}
	for i, leaf := range queues {
		if hasChildren[leaf.Name] {
			continue
		}
		p := &partition{queue: &queues[i], isDefault: leaf.Name == cmp.Or(c.policy.DefaultQueue, api.DefaultQueue), hosts: slices.Clone(c.hosts)}
		for q := p.queue; q != nil; q = named[parentQueue(q.Name)] {
			p.inherit(q)
		}
		for _, h := range p.hosts {
			h.partitions = append(h.partitions, leaf.Name)
		}
		c.partitions = append(c.partitions, p)
	}
}

// inherit takes the leaf first, and then each queue above it.
func (p *partition) inherit(q *api.Queue) {
	p.hosts = slices.DeleteFunc(p.hosts, func(h *host) bool { return !q.Require.Matches(h.Labels) })
	if p.maxTime == 0 || q.MaxTime != 0 && q.MaxTime < p.maxTime {
		p.maxTime = q.MaxTime
	}
	p.defaults.Mem, p.defaults.Time = cmp.Or(p.defaults.Mem, q.Defaults.Mem), cmp.Or(p.defaults.Time, q.Defaults.Time)
	if p.resize = cmp.Or(p.resize, q.Resize); len(p.users) == 0 {
		p.users = q.Users
	}
}

func (c *cluster) partition(name string) *partition {
	if i := slices.IndexFunc(c.partitions, func(p *partition) bool { return p.queue.Name == name }); i >= 0 {
		return c.partitions[i]
	}
	return nil
}

func (c *cluster) host(name string) *host {
	if i, found := slices.BinarySearchFunc(c.hosts, name, func(h *host, name string) int { return compareHosts(h.Name, name) }); found {
		return c.hosts[i]
	}
	return nil
}

// state is DRAIN for a queue that is closed: it takes no jobs, and runs those that it has.
func (p *partition) state() string {
	if p.queue.Status.State != api.QueueOpen {
		return "DRAIN"
	}
	return "UP"
}

func (p *partition) groups() string { return strings.ReplaceAll(strings.Join(p.users, ","), "@", "") }

func (c *cluster) preemptMode() string {
	if c.policy.Preempt || c.policy.Reclaim {
		return "REQUEUE"
	}
	return "OFF"
}

func (c *cluster) grace() time.Duration {
	if c.policy.Grace == nil {
		return 0
	}
	return time.Duration(*c.policy.Grace)
}

func namesOf(hosts []*host) string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return sortedHosts(names)
}

func (h *host) capacity() holding { return holding{Amounts: h.Status.Capacity} }

func (h *host) booked() holding { return holding{Amounts: h.Status.Booked} }

func (h *host) cpus() int { return h.capacity().cpus() }

func (h *host) bookedCPUs() int { return min(h.booked().cpus(), h.cpus()) }

// sockets counts its NUMA nodes, which is as much as the pool knows of its layout.
func (h *host) sockets() int { return max(len(h.Status.NUMA), 1) }

func (h *host) cores() int { return h.cpus() / h.sockets() }

func (h *host) address() string {
	if name, _, err := net.SplitHostPort(h.Status.Address); err == nil {
		return cmp.Or(name, h.Name)
	}
	return cmp.Or(h.Status.Address, h.Name)
}

// features lists its labels as --constraint takes them.
func (h *host) features() string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(h.Labels)) {
		if value := h.Labels[key]; value == "" || value == "true" {
			list = append(list, key)
		} else if key != api.NameLabel {
			list = append(list, key+"="+value)
		}
	}
	return orNull(strings.Join(list, ","))
}

func gresText(h holding) string { return orNull(strings.Join(h.gres("", ":"), ",")) }

// nodeState is a state of Slurm's in its three spellings, and its place in sinfo's order.
type nodeState struct {
	short, long string
	// whole is the base state and its flags.
	whole string
	rank  int64
}

func (h *host) state() nodeState {
	use := nodeState{"idle", "idle", "idle", 1}
	if h.Status.Tasks > 0 && h.Status.Booked.CPUs >= h.Status.Capacity.CPUs {
		use = nodeState{"alloc", "allocated", "allocated", 2}
	} else if h.Status.Tasks > 0 {
		use = nodeState{"mix", "mixed", "mixed", 3}
	}
	switch h.Status.State {
	case api.NodeDrained:
		return nodeState{"drain", "drained", use.whole + "+drain", 4}
	case api.NodeDraining:
		return nodeState{"drng", "draining", use.whole + "+drain", 5}
	case api.NodeUnreachable:
		return nodeState{"down*", "down*", "down+not_responding", 6}
	}
	return use
}

// reason is empty for a node that takes work.
func (h *host) reason() string {
	switch h.Status.State {
	case api.NodeReady:
		return ""
	case api.NodeUnreachable:
		return "Not responding"
	}
	return cmp.Or(h.Status.Message, "none given")
}
