// Package guest tests muster's packages under a real systemd. Its tests install
// software, add users and leave jobs running for a reboot, so they run only in
// the guest that package vm boots for them.
package guest
