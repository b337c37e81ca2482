package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// buildOddRelease builds this source as another release, of a further format level. Files in its working directory
// set its clock off, shorten the certificates that it issues, and make its log's disk hang.
func buildOddRelease(t *testing.T) string {
	root, err := filepath.Abs("../..")
	must(t, err)
	sources := map[string]string{}
	for _, dir := range []string{"consensus", "agent", "agent/internal/server"} {
		sources[dir+"/odd.go"] = strings.Replace(readFile("testdata/odd/odd.go.txt"), "PACKAGE", filepath.Base(dir), 1)
	}
	const clock, oddClock = `time\.(Now|Since|Until)\(`, "odd$1("
	for _, edit := range [][3]string{
		{"agent/doctor.go", clock, oddClock},
		{"agent/internal/server/doctor.go", clock, oddClock},
		{"agent/internal/server/doctor_facts.go", clock, oddClock},
		{"consensus/renew.go", clock, oddClock},
		{"consensus/certs.go", `x509\.VerifyOptions\{`, "${0}CurrentTime: oddNow(), "},
		{"consensus/certs.go", `time\.Date\(9999.*UTC\)`, `oddEnd("authority-life", $0)`},
		{"consensus/certs.go", `now\.Add\(life\)`, `oddEnd("certificate-life", $0)`},
		{"consensus/logstore.go", `func \(s \*logStore\) StoreLogs\(.*\{`, `$0 oddStall("stall");`},
		{"agent/membership.go", `Level: state\.Format`, "$0 + 1"},
	} {
		file, from := edit[0], regexp.MustCompile(edit[1])
		if sources[file] == "" {
			sources[file] = readFile(filepath.Join(root, file))
		}
		if !from.MatchString(sources[file]) {
			t.Fatalf("%s no longer has %s", file, from)
		}
		sources[file] = from.ReplaceAllString(sources[file], edit[2])
	}
	dir, replace := sharedDir(t), map[string]string{}
	for file, source := range sources {
		replace[filepath.Join(root, file)] = filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		must(t, os.WriteFile(replace[filepath.Join(root, file)], []byte(source), 0o644))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	must(t, err)
	must(t, os.WriteFile(dir+"/overlay", overlay, 0o644))
	out, err := exec.Command("go", "build", "-C", root, "-buildvcs=false", "-overlay", dir+"/overlay", "-ldflags", "-w -X "+module+"agent.version=odd", "-o", dir+"/muster", "./cmd/muster").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir + "/muster"
}

// turn sets one of the odd release's durations.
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
	odd := buildOddRelease(t)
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
	p[0].finds(api.CheckVersions, api.SeverityWarning, "2 releases", "odd (b)")
	p[0].finds(api.CheckVersions, api.SeverityWarning, "a and c: an older voter holds the pool at format level")
	p[0].restartAs(odd)
	p[2].restartAs(odd)
	p[0].mended(api.CheckVersions, "every node runs odd")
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
