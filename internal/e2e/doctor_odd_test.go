package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// turn sets one of the next release's durations.
func (n *node) turn(knob, to string) {
	path := filepath.Join(n.dir, knob)
	must(n.t, os.WriteFile(path+".new", []byte(to), 0o644))
	must(n.t, os.Rename(path+".new", path))
}

func (n *node) restartAs(program string) {
	n.t.Helper()
	if n.agent != nil {
		n.stop(syscall.SIGTERM)
	}
	n.program = program
	n.start()
}

func TestDoctorOnAnOddRelease(t *testing.T) {
	t.Parallel()
	odd := buildNextRelease(t)
	for name, test := range map[string]func(*testing.T, string){"voters": oddVoters, "far clock": farClock, "certificates": shortCertificates} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, odd)
		})
	}
}

func oddVoters(t *testing.T, odd string) {
	p := startPool(t, rehearsal...)
	p[1].restartAs(odd)
	p[0].finds(api.CheckVersions, api.SeverityWarning, "2 releases", "next (b)")
	p[0].finds(api.CheckVersions, api.SeverityWarning, "a and c: an older voter holds the pool at format level")
	p[0].restartAs(odd)
	p[2].restartAs(odd)
	p[0].mended(api.CheckVersions, "every node runs next")
	p[0].mended(api.CheckQuorum)

	leader, others := p.split()
	off := others[0]
	off.turn("skew", "10s")
	leader.finds(api.CheckClock, api.SeverityWarning, off.name+": its clock is 10s ahead of that of the leader", "timedatectl")
	off.turn("skew", "-5m")
	leader.finds(api.CheckClock, api.SeverityFault, off.name+": its clock is 5m behind")
	off.turn("skew", "0s")
	leader.mended(api.CheckClock)
	leader.turn("skew", "1h")
	off.finds(api.CheckClock, api.SeverityFault, leader.name+": its clock is 1h ahead of those of most nodes")
	leader.turn("skew", "0s")
	off.mended(api.CheckClock)

	off.turn("stall", "1s")
	defer off.turn("stall", "0s")
	leader.submit("true", "--hold")
	leader.finds(api.CheckQuorum, api.SeverityWarning, off.name+": this voter is behind")
	off.turn("stall", "0s")
	leader.mended(api.CheckQuorum)
}

// A node whose clock is so far off that it takes no certificate cannot be compared with the leader.
func farClock(t *testing.T, odd string) {
	a := startNode(t, "a", rehearsal...)
	w := newNode(t, "w", joining(a, "--worker")...)
	w.restartAs(odd)
	for skew, words := range map[string]string{"-72h": "3d before its certificate was issued", "9000h": "the certificate of voter a is not valid"} {
		w.turn("skew", skew)
		a.restartAs("")
		w.finds(api.CheckClock, api.SeverityFault, words)
		w.finds(api.CheckQuorum, api.SeverityFault, "Out of reach: a", "set the clocks right")
		w.turn("skew", "0s")
		w.mended(api.CheckClock, "2 clocks")
	}
}

func shortCertificates(t *testing.T, odd string) {
	a := newNode(t, "a", rehearsal...)
	a.turn("certificate-life", "6s")
	a.restartAs(odd)
	w := newNode(t, "w", joining(a, "--worker")...)
	w.restartAs(odd)
	a.stop(syscall.SIGKILL)
	w.finds(api.CheckCertificates, api.SeverityFault, "w: its certificate expired at")
	a.turn("certificate-life", "0s")
	a.start()
	w.mended(api.CheckCertificates, "365d left")

	a.stop(syscall.SIGKILL)
	w.turn("skew", "4800h")
	w.finds(api.CheckCertificates, api.SeverityWarning, "due for renewal 78d ago, and expires in 165d")

	old := newNode(t, "old", rehearsal...)
	old.turn("authority-life", "240h")
	old.restartAs(odd)
	old.finds(api.CheckCertificates, api.SeverityWarning, "the pool's authority expires at")
}
