package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gpus"
	"github.com/muster/muster/topology"
)

// A branch is one line of a tree, and what hangs from it.
type branch struct {
	text  string
	below []branch
}

func (b branch) write(out *strings.Builder, first, rest string) {
	fmt.Fprintln(out, first+printable(b.text))
	for i, next := range b.below {
		if i == len(b.below)-1 {
			next.write(out, rest+"└─ ", rest+"   ")
		} else {
			next.write(out, rest+"├─ ", rest+"│  ")
		}
	}
}

// draw has a tree for each socket, and then one for each NUMA node or GPU that belongs to none.
func (h hardware) draw(eachCore bool) string {
	var trees []branch
	drawn := map[int]bool{}
	for _, inSocket := range groupCPUs(h.CPUs, func(c topology.CPU) int { return c.Socket }) {
		socket := branch{text: fmt.Sprint("Socket ", inSocket[0].Socket)}
		for _, inNode := range groupCPUs(inSocket, func(c topology.CPU) int { return c.NUMA }) {
			id := inNode[0].NUMA
			node := branch{text: fmt.Sprintf("NUMA %d, continued", id)} // firmware may make one of several sockets
			for _, inCache := range groupCPUs(inNode, func(c topology.CPU) int { return c.Cache }) {
				node.below = append(node.below, h.cacheBranches(inCache, eachCore)...)
			}
			if !drawn[id] {
				node.text, node.below, drawn[id] = h.describeNode(id), append(node.below, h.gpuBranches(id)...), true
			}
			socket.below = append(socket.below, node)
		}
		trees = append(trees, socket)
	}
	for _, n := range h.NUMA {
		if !drawn[n.ID] {
			trees = append(trees, branch{h.describeNode(n.ID), h.gpuBranches(n.ID)})
		}
	}
	var out strings.Builder
	for _, tree := range append(trees, h.gpuBranches(-1)...) {
		tree.write(&out, "", "")
	}
	return out.String()
}

// groupCPUs splits CPUs by a key, in the order of the keys.
func groupCPUs(cpus []topology.CPU, key func(topology.CPU) int) (groups [][]topology.CPU) {
	byKey := map[int][]topology.CPU{}
	for _, c := range cpus {
		byKey[key(c)] = append(byKey[key(c)], c)
	}
	for _, k := range slices.Sorted(maps.Keys(byKey)) {
		groups = append(groups, byKey[k])
	}
	return groups
}

// listCPUs is "CPU 3" or "CPUs 0-3,8".
func listCPUs(cpus []topology.CPU) string {
	ids := make([]int, len(cpus))
	for i, c := range cpus {
		ids[i] = c.ID
	}
	return listNumbers("CPU", ids)
}

func listNumbers(noun string, ids []int) string {
	if len(ids) > 1 {
		noun += "s"
	}
	return noun + " " + cpuset.New(ids...).String()
}

func (h hardware) describeNode(id int) string {
	n := h.NUMA[slices.IndexFunc(h.NUMA, func(n topology.NUMANode) bool { return n.ID == id })]
	cpus, mem := "no CPUs", "no memory"
	if n.CPUs > 0 {
		cpus = counted(n.CPUs, "CPU")
	}
	if n.Mem > 0 {
		mem = api.Size(n.Mem).Rounded()
	}
	text := fmt.Sprintf("NUMA %d: %s, %s", id, cpus, mem)
	if len(h.NUMA) > 1 {
		text += ", distances " + strings.Trim(fmt.Sprint(n.Distances), "[]")
	}
	return text
}

// cacheBranches draws CPUs that share a last-level cache. Cores that are alike share a line, and one such line joins the cache's.
func (h hardware) cacheBranches(cpus []topology.CPU, eachCore bool) (cores []branch) {
	threads := map[int]int{}
	for _, c := range cpus {
		threads[c.Core]++
	}
	if eachCore {
		for _, core := range groupCPUs(cpus, func(c topology.CPU) int { return c.Core }) {
			cores = append(cores, branch{text: fmt.Sprintf("Core %d: %s", core[0].Core, listCPUs(core))})
		}
	} else {
		for _, alike := range groupCPUs(cpus, func(c topology.CPU) int { return -threads[c.Core] }) {
			each := threads[alike[0].Core]
			cores = append(cores, branch{text: fmt.Sprintf("%s of %s: %s", counted(len(alike)/each, "core"), counted(each, "thread"), listCPUs(alike))})
		}
	}
	for _, c := range slices.Backward(h.Caches) {
		if sharers, _ := cpuset.Parse(c.CPUSet); c.Type == "instruction" || !sharers.Contains(cpus[0].ID) {
			continue
		}
		name := fmt.Sprint("L", c.Level)
		if c.Size > 0 {
			name += " " + api.Size(c.Size).Rounded()
		}
		if len(cores) == 1 && !eachCore {
			return []branch{{text: name + ", " + cores[0].text}}
		}
		return []branch{{name, cores}}
	}
	return cores
}

func (h hardware) gpuBranches(node int) (branches []branch) {
	for i, gpu := range h.GPUs {
		if gpu.NUMA != node {
			continue
		}
		text := fmt.Sprintf("GPU %d: %s %s", i, gpu.Vendor, strings.TrimPrefix(gpu.Model, gpu.Vendor+" "))
		if gpu.Mem > 0 {
			text += ", " + api.Size(gpu.Mem).Rounded()
		}
		b := branch{text: text + ", at " + gpu.PCI}
		if gpu.Fault != "" {
			b.below = append(b.below, branch{text: "out: " + gpu.Fault})
		}
		byLinks, beside := map[int][]int{}, []int{}
		for j, other := range h.GPUs {
			if gpu.NVLinks != nil && gpu.NVLinks[j] > 0 {
				byLinks[gpu.NVLinks[j]] = append(byLinks[gpu.NVLinks[j]], j)
			}
			if j != i && gpu.WayTo(other) >= gpus.SameRootPort {
				beside = append(beside, j)
			}
		}
		var ways []string
		for _, links := range slices.Backward(slices.Sorted(maps.Keys(byLinks))) {
			ways = append(ways, counted(links, "NVLink")+" to "+listNumbers("GPU", byLinks[links]))
		}
		if len(beside) > 0 {
			ways = append(ways, "a PCIe switch with "+listNumbers("GPU", beside))
		}
		if len(ways) > 0 {
			b.below = append(b.below, branch{text: strings.Join(ways, "; ")})
		}
		branches = append(branches, b)
	}
	return branches
}
