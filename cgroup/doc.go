// Package cgroup confines tasks with Linux control groups: v1, v2, and the
// hybrid of v1 controllers beside a v2 tree that has none.
//
// [Open] a [Tree], create a [Group] with [Limits] for each task, and add the
// task's process to it. A Group is plain data, so another process can be given
// it, and signal, freeze, kill and remove it.
//
// A group is made and removed for every task, however short, so the package
// touches only the hierarchies and files that a task needs. For that reason it
// uses the file helpers of opencontainers/cgroups and not its managers, which
// make a directory in every hierarchy and read every statistic.
package cgroup
