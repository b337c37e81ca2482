package cgroup

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkRead1000Groups reads each kind of figure once a second from 1,000 groups with a sleeping process each. The pause
// lets the caches go cold, as they do in an agent. It reports the median CPU time of a pass, as a percentage of that second.
func BenchmarkRead1000Groups(b *testing.B) {
	tree, groups := openTree(b, hostMounts(b)), make([]Group, 1000)
	for i := range groups {
		groups[i] = create(b, tree, strconv.Itoa(i), Limits{})
		start(b, groups[i], "read line")
	}
	reads := map[string]func(Group){"taken": func(g Group) {
		_, _, err := g.Taken()
		must(b, err)
	}}
	if groups[0].Pressure() != nil {
		reads["pressure"] = func(g Group) { g.Pressure() }
	}
	if _, _, known := groups[0].IO(); known {
		reads["io"] = func(g Group) { g.IO() }
	}
	spent := func() time.Duration {
		var now unix.Timespec
		must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
		return time.Duration(now.Nano())
	}
	costs := map[string][]time.Duration{}
	for range 11 * b.N {
		for name, read := range reads {
			time.Sleep(time.Second / time.Duration(len(reads)))
			before := spent()
			for _, g := range groups {
				read(g)
			}
			costs[name] = append(costs[name], spent()-before)
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, all := range costs {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*100, "%cpu-"+name)
	}
}
