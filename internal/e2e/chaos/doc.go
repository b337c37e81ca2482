// Package chaos runs a pool of five real agents under a seeded schedule of
// faults, while clients submit and cancel, and judges it by what the tasks wrote.
//
//	go test -tags chaos -count=1 -v -timeout 0 ./internal/e2e/chaos -args -faults 40 -seed 1
//
// It needs root, cgroups and iproute2. Everything runs in namespaces of the
// test's own, and in cgroups beneath its own. MUSTER_BINARY names a binary to
// test in place of a new build. A seed fixes the schedule and the choice of work,
// but not who leads or how processes interleave, so a failed run keeps its evidence.
//
// The checker and the schedule are pure, and their tests need neither the tag nor root.
// A new kind of work is a row of workKinds; a new promise is a row of rules.
package chaos
