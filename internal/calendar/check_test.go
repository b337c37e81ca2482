package calendar

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

type pool map[string]*Node

func (p pool) check(now time.Time, names ...string) string {
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(p))
	}
	name, err := Check(names, func(name string) *Node { return p[name] }, now)
	if err != nil {
		return name + ": " + err.Error()
	}
	return ""
}

// parsePool reads workflows between semicolons, each as "NAME = CRON [in ZONE] [from START] < UPSTREAM [HOW] < ...".
func parsePool(t testing.TB, text string) pool {
	p := pool{}
	for workflow := range strings.SplitSeq(text, "; ") {
		parts := strings.Split(workflow, " < ")
		name, line, _ := strings.Cut(parts[0], " = ")
		line, start, _ := strings.Cut(line, " from ")
		line, zone, _ := strings.Cut(line, " in ")
		node := &Node{}
		if s := (api.Schedule{Cron: line, TimeZone: zone}); line != "" {
			if start != "" {
				s.Start = at(t, start)
			}
			var err error
			node.Schedule, err = New(s)
			must(t, err)
		}
		for _, part := range parts[1:] {
			words := strings.Fields(part)
			d := api.Dependency{Workflow: words[0], Recent: slices.Contains(words, "recent")}
			if slices.Contains(words, "previous") {
				d.Cycle = api.CyclePrevious
			} else if len(words) == 3 {
				d.Window = &api.Window{}
				must(t, d.Window.From.UnmarshalText([]byte(words[1])))
				must(t, d.Window.To.UnmarshalText([]byte(words[2])))
			}
			node.DependsOn = append(node.DependsOn, d)
		}
		p[name] = node
	}
	return p
}

func TestCheck(t *testing.T) {
	now := at(t, "2027-01-05T00:00:00Z")
	for text, want := range map[string]string{
		"a = @daily < b":    "a: it depends on b, and there is no such workflow",
		"a = @daily < b; b": "a: it depends on b, which has no schedule",
		"a < b; b = @daily": "a: it depends on b, so it needs a schedule",

		"a = @daily < a previous":                  "",
		"a = @hourly < a previous":                 "",
		"a = * * * * * < a previous":               "",
		"a = 0 2,5 * * * < a recent":               "",
		"a = * * * * * < a -24h 0":                 "",
		"a = @daily < a":                           "a: the dependencies form a cycle, in which an instance would wait for itself: a@2027-01-05T00:00:00Z waits for a@2027-01-05T00:00:00Z;",
		"a = 0 2,5 * * * < a previous":             "wait for itself: a@2027-01-05T02:00:00Z waits for a@2027-01-05T02:00:00Z; have the way round lead back in time, with recent: true",
		"a = @hourly < a -1h 1s":                   "wait for itself",
		"a = @hourly < a 1h 2h":                    "wait for ever later ones: a@2027-01-05T00:00:00Z waits for a@2027-01-05T01:00:00Z",
		"a = @yearly < a 1d 400d":                  "wait for ever later ones",
		"a = 0 9-17 * * * < a 1h 2h":               "",
		"a = @daily from 2040-01-01T00:00:00Z < a": "wait for itself",

		"a = @daily < b; b = @daily < c; c = @daily < a":                 "itself: a@2027-01-05T00:00:00Z waits for b@2027-01-05T00:00:00Z waits for c@2027-01-05T00:00:00Z waits for a@",
		"a = @daily < b < c; b = @daily < d; c = @daily < d; d = @daily": "",
		"a = @daily < b; b = @daily < c; c = @daily < a previous":        "",
		"a = 0 17 * * * < b; b = * * * * * < a previous":                 "",
		"a = 0 17 * * * < b; b = @hourly < a recent":                     "itself: a@2027-01-05T17:00:00Z waits for b@2027-01-05T18:00:00Z waits for a@2027-01-05T17:00:00Z",
		"a = 0 23 * * * < b; b = @hourly < a recent":                     "",
		"a = 5 * * * * < b; b = 12 * * * * < a recent":                   "wait for itself",
		"a = 12 * * * * < b; b = 5 * * * * < a recent":                   "",
		"a = @daily < b 2d 3d; b = @daily < a previous":                  "ever later ones",
		"a = 0 0 * * mon < b; b = 0 0 * * tue < a":                       "",
		// Only on some days.
		"a = 0 0 13 * * < b; b = 0 0 * * fri < a":                                                "itself: a@2027-08-13",
		"a = 0 0 29 2 * < b; b = 0 0 * * sun < a":                                                "itself: a@2032-02-29",
		"a = 0 0 1 * * < b 30d 31d; b = 0 0 * 7 sat < a -30d -29d":                               "itself: a@2027-07-01",
		"a = 0 12 * * * in Europe/London < b 0 1m; b = 0 11 * * * < a 0 1m":                      "itself: a@2027-03-28",
		"a = 0 2 * * * in America/New_York < b 0 1m; b = 0 3 * * * in America/New_York < a 0 1m": "itself: a@2027-03-14T03:00:00-04:00",
		// On b's first day it has fewer times than a, so they do not pair.
		"a = 0 2,5 * * * < b; b = 0 3,9 * * * < a -7h -6h":                           "",
		"a = 0 2,5 * * * < b; b = 0 3,9 * * * from 2027-06-01T04:00:00Z < a -7h -6h": "itself: a@2027-06-01T02:00:00Z",

		"a = @daily < b -50000m 0; b = * * * * *":      "",
		"a = @daily < b -50001m 0; b = * * * * *":      "a: its instance at 2027-01-05T00:00:00Z would wait for 50001 of b; the limit is 50000",
		"a = @daily < b -3660d 0; b = @hourly":         "would wait for 87840 of b",
		"a = @daily < b -200d 0; b = * * * * mon":      "",
		"a = @daily < b -70d 0; b = * * * 7,8 *":       "its instance at 2027-08-05",
		"a = 0 */12 1 * * < b; b = * * * * *":          "",
		"a = 0 */12 1 */3 * < b; b = * * * * *":        "its instance at 2027-04-01T00:00:00Z would wait for 128880 of b",
		"a = 0 */12 1 */3 * < b recent; b = * * * * *": "",
	} {
		if got := parsePool(t, text).check(now); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s:\n got %.400s\nwant %s", text, got, want)
		}
	}
}

func TestCheckBoundsLongWindows(t *testing.T) {
	now := at(t, "2027-01-05T00:00:00Z")
	windows := func(n int) string {
		return parsePool(t, "b = * * * * *; a = @daily"+strings.Repeat(" < b -50000m 0", n)).check(now)
	}
	equal(t, "ten", windows(10), "")
	if got := windows(11); !strings.Contains(got, "together may select some 550000 instances") {
		t.Errorf("eleven: %s", got)
	}

	alike, unlike := []string{"b = * * * * *"}, []string{"b = * * * * *"}
	for i := range 1000 {
		alike, unlike = append(alike, fmt.Sprintf("a%d = @yearly < b -34d 0", i)), append(unlike, fmt.Sprintf("a%d = @yearly < b -%dm 0", i, 49_000+i))
	}
	equal(t, "alike", parsePool(t, strings.Join(alike, "; ")).check(now), "")
	if got := parsePool(t, strings.Join(unlike, "; ")).check(now); !strings.Contains(got, "apply fewer at once") {
		t.Errorf("unlike: %s", got)
	}
}

func TestCheckLooksOnlyAtWhatIsReached(t *testing.T) {
	p := parsePool(t, "a = @daily < b < c; b = @daily < c; c = @daily < d; d = @daily < c; e = @daily < a < missing")
	var asked []string
	now := at(t, "2027-01-05T00:00:00Z")
	_, err := Check([]string{"a"}, func(name string) *Node {
		asked = append(asked, name)
		return p[name]
	}, now)
	must(t, err)
	equal(t, "asked for", strings.Join(asked, " "), "a b c d")
	equal(t, "at fault", p.check(now, "a", "d")[:2], "d:")
}

// ring is n workflows, each of which depends on the one before; the first does so with a cycle of previous.
func ring(t testing.TB, n int, line, zone string) pool {
	p, s := pool{}, schedule(t, line, zone)
	for i := range n {
		p[fmt.Sprint("w", i)] = &Node{s, []api.Dependency{{Workflow: fmt.Sprint("w", (i+n-1)%n)}}}
	}
	p["w0"].DependsOn[0].Cycle = api.CyclePrevious
	return p
}

func TestCheckLongRings(t *testing.T) {
	now := at(t, "2027-01-05T00:00:00Z")
	equal(t, "every minute", ring(t, 10_000, "* * * * *", "Europe/Paris").check(now), "")
	p := ring(t, 10_000, "@daily", "")
	equal(t, "daily", p.check(now), "")
	p["w0"].DependsOn[0].Cycle = api.CycleSame
	if got := p.check(now); !strings.Contains(got, "waits for 9992 more waits for w0@") || len(got) > 1000 {
		t.Errorf("a long cycle: %s", got)
	}

	p = ring(t, 50, "* * * * *", "Europe/Paris")
	p["w0"].DependsOn = append(p["w0"].DependsOn, slices.Repeat([]api.Dependency{{Workflow: "daily", Cycle: api.CyclePrevious}}, 99)...)
	p["daily"] = &Node{schedule(t, "0 0 1-30 * *", "Europe/Paris"), []api.Dependency{{Workflow: "w0"}}}
	if got := p.check(now); !strings.Contains(got, "one of 51 workflows that depend on each other") {
		t.Errorf("past the limit: %s", got)
	}
}

// endless reports whether some instance of a span can never run: those that wait only for ones that can are crossed off until none is left to cross.
// Instances before the span count as done, and those more than ten days after it as never done.
func (p pool) endless(span Span) bool {
	type instance struct {
		name string
		t    int64
	}
	waiting, waitedFor := map[instance]int{}, map[instance][]instance{}
	var ready []instance
	for name, node := range p {
		for t := range node.Schedule.In(Span{span.First, span.Last.AddDate(0, 0, 10)}) {
			self := instance{name, t.Unix()}
			for _, d := range node.DependsOn {
				up := p[d.Workflow].Schedule
				for u := range up.In(node.Schedule.Select(t, d, up)) {
					if other := (instance{d.Workflow, u.Unix()}); !u.Before(span.First) {
						waiting[self]++
						waitedFor[other] = append(waitedFor[other], self)
					}
				}
			}
			if waiting[self] == 0 {
				ready = append(ready, self)
			}
		}
	}
	for i := 0; i < len(ready); i++ {
		for _, other := range waitedFor[ready[i]] {
			if waiting[other]--; waiting[other] == 0 {
				ready = append(ready, other)
			}
		}
	}
	for self, n := range waiting {
		if n > 0 && self.t <= span.Last.Unix() {
			return true
		}
	}
	return false
}

func TestCheckAgainstNaive(t *testing.T) {
	now, refused := at(t, "2027-01-05T00:00:00Z"), 0
	const pools = 400
	for seed := range uint64(pools) {
		r, p, text := rand.New(rand.NewPCG(seed, 0)), pool{}, ""
		n := 1 + r.IntN(3)
		for i := range n {
			line := []string{"0", "20", "40", "*/30"}[r.IntN(4)] + " " + randomField(r, 0, 23, nil, "*11/-,,").text + " * * " + randomField(r, 0, 6, nil, "**1,").text
			zone := []string{"", "", "", "Asia/Kolkata"}[r.IntN(4)]
			node := &Node{Schedule: schedule(t, line, zone)}
			for _, up := range []int{(i + 1) % n, r.IntN(n)}[:1+r.IntN(2)] {
				d := randomDependency(r)
				d.Workflow, d.Recent = fmt.Sprint(up), r.IntN(3) == 0
				node.DependsOn = append(node.DependsOn, d)
			}
			p[fmt.Sprint(i)], text = node, text+fmt.Sprintf("%d = %s in %s < %+v\n", i, line, zone, node.DependsOn)
		}
		got := p.check(now)
		if got != "" {
			refused++
		}
		if want := p.endless(Span{now, now.AddDate(0, 0, 15)}); want != (got != "") {
			t.Errorf("%sgot %q; an instance waits for ever: %v", text, got, want)
		}
	}
	if refused < pools/4 || refused > pools*3/4 {
		t.Errorf("%d of %d pools are refused, so one answer is hardly tried", refused, pools)
	}
}

func BenchmarkCheck(b *testing.B) {
	now := at(b, "2027-01-05T00:00:00Z")
	chain := ring(b, 10_000, "@hourly", "Europe/Paris")
	chain["w0"].DependsOn = nil
	for name, p := range map[string]pool{
		"chain of 10000": chain,
		"ring of 10000":  ring(b, 10_000, "@daily", "Europe/Paris"),
		"pair":           parsePool(b, "a = 0 17 * * mon-fri in Europe/Paris < b; b = * * * * * in Europe/Paris < a previous"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				equal(b, "refusal", p.check(now), "")
			}
		})
	}
}
