// Package e2e holds the tests and benchmarks that drive the built binary: real
// agents on loopback, real processes and, as root, real cgroups.
//
// They build the binary themselves unless MUSTER_BINARY names one. Those whose
// names start with TestEnforce also run in the guest of package vm, where only
// busybox is at hand.
package e2e
