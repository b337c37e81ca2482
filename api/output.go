package api

import "strings"

// OutputNames holds what the patterns of a job's Output stand for.
type OutputNames struct {
	Job, Index, Attempt, Name, User, Node string
}

// Expand turns a job's Output into a path. No name can lead to another folder.
func (n OutputNames) Expand(pattern string) string {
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
