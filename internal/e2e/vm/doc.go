// Package vm runs test binaries as root in a QEMU guest that has what a
// developer's machine may lack: cgroup v2, two sockets with hyperthreads, and
// two NUMA nodes.
//
//	go test -tags vm -count=1 -v ./internal/e2e/vm
//
// The guest is emulated in software and has no network, so the host needs
// neither root nor KVM. It must be x86-64, with Debian's qemu-system-x86,
// busybox-static and cpio. MUSTER_VM_KERNEL names a kernel image; without it,
// Debian's cloud kernel is downloaded once into .cache at the repository's root.
//
// Emulation is 10 to 30 times slower than the host: test behaviour here, not speed.
package vm
