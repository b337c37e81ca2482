// Package cgroup confines tasks with Linux control groups: v1, v2, and the
// hybrid of v1 controllers beside a v2 tree that has none.
//
// Two processes share the work. The agent opens a [Tree] and creates a [Group]
// with [Limits] for each task. The keeper, which is the parent of every task
// and outlives the agent, receives the Group as plain data, starts the task in
// it, and later signals, freezes, kills, reads and removes it.
//
// A group is made and removed for every task, however short, so the package
// touches only the hierarchies and files that a task needs. For that reason it
// uses the file helpers of opencontainers/cgroups and not its managers, which
// make a directory in every hierarchy and read every statistic.
package cgroup
