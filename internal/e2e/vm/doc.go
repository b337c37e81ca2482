// Package vm runs test binaries as root in a QEMU guest that has what a
// developer's machine may lack: cgroup v2, two sockets with hyperthreads, and
// two NUMA nodes.
//
//	make test-vm
//
// The guest is emulated in software and has no network, so the host needs
// neither root nor KVM. It must be x86-64, with Debian's qemu-system-x86,
// busybox-static, cpio and stress. MUSTER_VM_KERNEL names a kernel image; without it,
// Debian's cloud kernel is downloaded once into .cache at the repository's root.
//
// It also tests the deb and the rpm: in scratch roots, and with package guest in
// a Debian guest that runs systemd. That needs root, for chroot, and Debian's
// mmdebstrap, e2fsprogs, lintian and rpm. The Debian root is kept in .cache too.
//
//	make test-packages
//
// Emulation is 10 to 30 times slower than the host: test behaviour here, not speed.
package vm
