// Package taskname makes the names that a node gives a task, and that commands must be able to foretell.
package taskname

import "strings"

// RendezvousVariables are those of a gang's members that lack the prefix MUSTER_, since PyTorch has named them.
func RendezvousVariables() []string {
	return []string{"MASTER_ADDR", "MASTER_PORT", "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"}
}

// HostsVariable names the variable that tells a gang's members the hosts of a role.
func HostsVariable(role string) string {
	return "MUSTER_HOSTS_" + strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(role))
}

// Output holds what the patterns of a job's Output stand for.
type Output struct {
	Job, Index, Attempt, Name, User, Node string
}

// Expand turns a job's Output into a path. No name can lead to another folder.
func (n Output) Expand(pattern string) string {
	return strings.NewReplacer(
		"%%", "%", "%j", n.Job, "%a", n.Index, "%t", n.Attempt,
		"%x", pathElement(n.Name), "%u", pathElement(n.User), "%N", pathElement(n.Node),
	).Replace(pattern)
}

// An empty name would make "%x/out" absolute.
func pathElement(name string) string {
	if name == "" || name == "." || name == ".." {
		return strings.Repeat("_", max(len(name), 1))
	}
	return strings.ReplaceAll(name, "/", "_")
}
