package doctor

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func read(t *testing.T, pattern string) (text string) {
	paths, _ := filepath.Glob("../../../" + pattern)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
	}
	return text
}

func TestEveryCheckIsInTheManualAndIsBrokenByATest(t *testing.T) {
	tests := read(t, "internal/e2e/doctor*_test.go")
	var declared, listed []api.Check
	for _, constant := range regexp.MustCompile(`(Check\w+) +Check = "(.+?)"`).FindAllStringSubmatch(read(t, "api/doctor.go"), -1) {
		declared = append(declared, api.Check(constant[2]))
		for _, step := range []string{".finds(api." + constant[1] + ", ", ".mended(api." + constant[1]} {
			if !strings.Contains(tests, step) {
				t.Errorf("no end-to-end test has %s", step)
			}
		}
	}
	_, tables, _ := strings.Cut(read(t, "docs/doctor.md"), "## Each host")
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|").FindAllStringSubmatch(tables, -1) {
		listed = append(listed, api.Check(row[1]))
	}
	if !slices.Equal(declared, Checks) || !slices.Equal(listed, Checks) {
		t.Errorf("the doctor makes %v\napi declares %v\nthe manual lists %v", Checks, declared, listed)
	}
}

var now = time.Date(2027, 1, 5, 9, 0, 0, 0, time.UTC)

// soundPool has nodes n0, n1 and so on, of which the first five vote.
func soundPool(t testing.TB, nodes int) Pool {
	const year = 365 * 24 * 3600
	p := Pool{State: state.New(), Now: now, Leader: "n0", Level: 1, Mute: map[state.NodeID]string{}}
	for i := range nodes {
		name := fmt.Sprint("n", i)
		if err := p.State.Apply(state.At(now), &state.RegisterNode{ID: state.NodeID(name), Host: state.Host{Name: name, Release: "v1", CPUs: []state.CPU{{}}, Mem: api.GiB}}); err != nil {
			t.Fatal(err)
		}
		if p.Members = append(p.Members, consensus.Member{ID: name, Name: name, Voter: i < 5, Level: 1}); i < 5 {
			p.Voters = append(p.Voters, wire.Voter{Name: name})
		}
		p.Hosts = append(p.Hosts, Host{Name: name, Asked: now, Answered: now, Checkup: wire.Checkup{
			Began: now.UnixNano(), Ended: now.UnixNano(), Confinement: &wire.Confinement{},
			Disks:       []wire.Disk{{Path: "/data", Bytes: wire.Supply{Free: 1 << 39, Total: 1 << 40}}},
			Certificate: &wire.Certificate{Issued: now.Unix(), Due: now.Unix() + year/3, Expires: now.Unix() + year, AuthorityExpires: now.Unix() + 100*year},
		}})
	}
	return p
}

// ills lists the findings that are not ok.
func ills(p Pool) string {
	var lines []string
	for _, d := range Examine(p) {
		if d.Severity != api.SeverityOK {
			lines = append(lines, fmt.Sprintf("%s %s: %s", d.Severity, d.Check, d.Message))
		}
	}
	return strings.Join(lines, "\n")
}

func TestThresholds(t *testing.T) {
	const gib = uint64(api.GiB)
	disk := func(free, total uint64) func(*Pool) {
		return func(p *Pool) { p.Hosts[1].Disks[0].Bytes = wire.Supply{Free: free, Total: total} }
	}
	// The node looks at its clock at one moment of a round trip.
	clock := func(skew, there, back time.Duration) func(*Pool) {
		return func(p *Pool) {
			h := &p.Hosts[1]
			h.Began, h.Ended, h.Answered = now.Add(there+skew).UnixNano(), now.Add(there+skew).UnixNano(), now.Add(there+back)
		}
	}
	later := func(days time.Duration) func(*Pool) {
		return func(p *Pool) {
			c := p.Hosts[1].Certificate
			for _, at := range []*int64{&c.Issued, &c.Due, &c.Expires} {
				*at -= int64((days * 24 * time.Hour).Seconds())
			}
		}
	}
	for name, c := range map[string]struct {
		change func(*Pool)
		want   string
	}{
		"nothing":                       {func(*Pool) {}, ""},
		"a hundredth of a huge disk":    {disk(1000*gib, 100_000*gib), ""},
		"half of a tiny disk":           {disk(2<<20, 4<<20), ""},
		"a disk that is low":            {disk(5*gib, 100*gib), "warning disk: n1: the data directory, /data, has 5G free of 100G"},
		"a disk that is all but full":   {disk(50<<20, 100*gib), "fault disk: n1: "},
		"a slow way there":              {clock(0, 2900*time.Millisecond, 0), ""},
		"a slow way back":               {clock(0, 0, 2900*time.Millisecond), ""},
		"a skew beside a slow way":      {clock(-time.Minute, time.Second, time.Second), "fault clock: n1: its clock is 1m behind"},
		"a small skew":                  {clock(3*time.Second, 0, 0), "warning clock: n1: its clock is 3s ahead"},
		"a certificate that is not due": {later(120), ""},
		"one that is overdue":           {later(125), "warning certificates: n1: its certificate was due for renewal 3d8h ago, and expires in 240d"},
		"one that is about to expire":   {later(350), "fault certificates: n1: "},
		"an authority that has expired": {func(p *Pool) { p.Hosts[1].Certificate.AuthorityExpires = now.Unix() }, "fault certificates: n1: the pool's authority expired"},
		"no freezer":                    {func(p *Pool) { p.Hosts[1].Confinement.Unenforced = []string{"freeze"} }, "warning cgroups: n1: "},
		"one silent voter of five":      {func(p *Pool) { p.Voters[1].Fault = "no answer" }, "warning quorum: n1: "},
		"two":                           {func(p *Pool) { p.Voters[1].Fault, p.Voters[2].Fault = "no answer", "no answer" }, "fault quorum: n1 and n2: "},
		"full members that do not vote": {func(p *Pool) { p.Voters = p.Voters[:1] }, "warning quorum: the pool has 6 nodes but one voter, n0, and stops when that does, although 6"},
		"a node that says nothing":      {func(p *Pool) { p.Hosts, p.Mute["n5"] = p.Hosts[:5], "no answer" }, "warning nodes: n5: connected, but not checked"},
		"a node two levels behind":      {func(p *Pool) { p.Members[5].Level = -1 }, "fault versions: n5: "},
	} {
		p := soundPool(t, 6)
		c.change(&p)
		if got := ills(p); !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") || strings.Contains(got, "\n") {
			t.Errorf("%s: got %q, want only %q", name, got, c.want)
		}
	}
}

// wreck has every node say the worst that it can, each in words of its own.
func wreck(p *Pool) {
	for i := range p.Hosts {
		h, rant := &p.Hosts[i], fmt.Sprint(i, strings.Repeat("\xff", 500))
		h.Checkup = Bound(wire.Checkup{
			Began: -1 << 63, Ended: 1<<63 - 1 - int64(i), HTTP: fmt.Sprint("127.0.0.1:", i), Certificate: &wire.Certificate{Issued: -1 << 63, Expires: int64(i)},
			Confinement: &wire.Confinement{Unenforced: slices.Repeat([]string{rant}, 20), Why: rant, NoEBPF: rant, OnlyUser: rant},
			Disks:       slices.Repeat([]wire.Disk{{Path: rant, Scratch: i%2 == 0, Bytes: wire.Supply{Total: 1<<64 - 1}, Inodes: wire.Supply{Total: 1000}}}, 5),
			GPUFaults:   slices.Repeat([]string{rant}, 8), Stuck: []wire.Stuck{{Message: rant}}, StuckCount: -5,
		})
	}
	p.Hosts = p.Hosts[:len(p.Hosts)*9/10]
}

func TestTenThousandSickNodesFillAScreen(t *testing.T) {
	p := soundPool(t, 10_000)
	wreck(&p)
	findings := Examine(p)
	text, err := json.Marshal(findings)
	if err != nil || len(findings) > 30 || len(text) > 32<<10 {
		t.Errorf("%d findings in %d bytes: %v", len(findings), len(text), err)
	}
	for _, d := range findings {
		if want, known := map[api.Check]int{api.CheckNodes: 1000, api.CheckGPUs: 9000, api.CheckDisk: 4500}[d.Check]; known && len(d.Nodes)+d.MoreNodes != want {
			t.Errorf("%s is about %d and %d more nodes, want %d", d.Check, len(d.Nodes), d.MoreNodes, want)
		}
	}
}

func BenchmarkTenThousandNodes(b *testing.B) {
	p := soundPool(b, 10_000)
	for b.Loop() {
		Examine(p)
	}
}

func TestAPathStaysOneWordOfARemedy(t *testing.T) {
	for _, path := range []string{"/var/lib/muster", "/a b", "/it's", "/x;echo y", "$(echo z)", "a\nb", ""} {
		if out, err := exec.Command("sh", "-c", "printf '[%s]' "+word(path)).Output(); err != nil || string(out) != "["+path+"]" {
			t.Errorf("%q became %q: %v", path, out, err)
		}
	}
}
