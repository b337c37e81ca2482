// Package ebpf measures what groups of processes demand of the CPUs: the time
// that they run, and the time that they wait to run, whether for a busy CPU or
// under a quota.
//
// A [Sampler] has two sources. With eBPF, an iterator visits every thread at
// each read, and hooks collect what a thread used between the last read and its
// end. Nothing runs at a context switch. It needs root, and a kernel with BTF,
// of version 5.14 or later (5.18 on arm64). Nothing is pinned: samplers do not
// see each other, and each leaves the kernel with its process.
//
// With procfs, the sampler reads files for every thread. That costs more and
// sees less: a wait shows only once it is over, and what a thread used after
// the last read is lost when it ends, but for CPU time in a cgroup v2 directory.
package ebpf
