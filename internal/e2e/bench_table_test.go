package e2e

import (
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A row is a line of the table that "make bench" prints. A benchmark fills one with [row.report], or adds a line beneath with [remark].
type row int

const (
	rowRun row = iota
	rowArray
	rowChain
	rowSubmissions
	rowSimArrays
	rowSimJobs
	rowStarts
	rowIdle
)

// The comment on a row says what its targets need of muster.
var rows = [...]struct {
	work       string
	reach, aim target
}{
	rowRun:         {"run -- true, idle pool, median", ofSlurm(1.0 / 3), ofSlurm(1.0 / 5)},                                              // took
	rowArray:       {"array of 1,000 true on 2 CPUs; Slurm with 64 slots", ofFloor(2.5), ofFloor(1.5)},                                  // took
	rowChain:       {"chain of 20 dependent jobs, submitted and run", ofSlurm(1.0 / 25), ofSlurm(1.0 / 50)},                             // took
	rowSubmissions: {"submissions, 3 voters, 32 clients; Slurm from one shell", fixed(perSecond(5000)), fixed(perSecond(20_000))},       // rate
	rowSimArrays:   {"sim: 10,000 nodes, 1,000,000 tasks in 1,000 arrays", fixed(perSecond(1e5), memory(2<<30)), fixed(perSecond(3e5))}, // rate, memory
	rowSimJobs:     {"sim: 10,000 nodes, 200,000 jobs, 1,000 shapes, 100 queues", fixed(perSecond(20_000)), fixed(perSecond(50_000))},   // rate
	rowStarts:      {"starts: 3 voters, 2,000 stand-in nodes", fixed(perSecond(5000)), fixed(perSecond(20_000))},                        // rate
	rowIdle:        {"idle agent and keeper", fixed(memory(60<<20), cpuShare(0.5)), fixed(memory(35 << 20))},                            // memory, cpuShare
}

// A figure is a measurement, or a bound on one. A rate should be high, and any other figure low.
type figure struct {
	value float64
	unit  string
}

func took(d time.Duration) figure            { return figure{d.Seconds(), "s"} }
func perSecond(n float64) figure             { return figure{n, "/s"} }
func rate(count int, d time.Duration) figure { return perSecond(float64(count) / d.Seconds()) }
func memory(bytes int64) figure              { return figure{float64(bytes) / (1 << 20), "MiB"} }
func cpuShare(percent float64) figure        { return figure{percent, "%CPU"} }
func times(ratio float64) figure             { return figure{ratio, "x"} }
func (f figure) over(other figure) figure    { return times(f.value / other.value) }
func (f figure) scaled(by float64) figure    { return figure{f.value * by, f.unit} }
func (f figure) within(bound figure) (met bool) {
	if f.unit == "/s" {
		return f.value >= bound.value
	}
	return f.value <= bound.value
}

func (f figure) String() string {
	switch {
	case f.unit == "s" && f.value < 1:
		return digits(f.value*1000) + " ms"
	case f.unit == "/s" || f.unit == "%CPU":
		return digits(f.value) + strings.Replace(f.unit, "%", "% ", 1)
	}
	return digits(f.value) + " " + f.unit
}

// digits keeps three significant digits of a fraction, and groups the thousands.
func digits(v float64) string {
	if math.Abs(v) < 100 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	s := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

type figures []figure

func (fs figures) String() string {
	var words []string
	for _, f := range fs {
		words = append(words, f.String())
	}
	return strings.Join(words, ", ")
}

// judge holds each bound against the figure of its unit.
func (fs figures) judge(bounds figures) string {
	if len(bounds) == 0 {
		return "needs Slurm"
	}
	verdict := "met"
	for _, bound := range bounds {
		i := slices.IndexFunc(fs, func(f figure) bool { return f.unit == bound.unit })
		if i < 0 {
			return bounds.String() + ": not measured"
		} else if !fs[i].within(bound) {
			verdict = "MISSED"
		}
	}
	return bounds.String() + ": " + verdict
}

// measured is what one run found for a row. The first figure of each side is the one that ratios compare.
type measured struct{ floor, slurm, muster figures }

// A target gives the bounds on muster's figures, or none if the run lacks what they follow from.
type target func(measured) figures

func fixed(bounds ...figure) target { return func(measured) figures { return bounds } }
func ofFloor(by float64) target     { return func(m measured) figures { return m.floor.scaled(by) } }
func ofSlurm(by float64) target     { return func(m measured) figures { return m.slurm.scaled(by) } }

func (fs figures) scaled(by float64) figures {
	if len(fs) == 0 {
		return nil
	}
	return figures{fs[0].scaled(by)}
}

func (m measured) ratios() string {
	var words []string
	if len(m.floor) > 0 {
		words = append(words, m.muster[0].over(m.floor[0]).String()+" floor")
	}
	if len(m.slurm) > 0 {
		words = append(words, m.muster[0].over(m.slurm[0]).String()+" Slurm")
	}
	return strings.Join(words, ", ")
}

// results is what the benchmarks of this run have found. They run one at a time.
var results struct {
	rows    [len(rows)]measured
	remarks []string
	any     bool
	// slurm is the version of the peer, and noSlurm why a benchmark did without it.
	slurm, noSlurm string
}

// report fills the sides of the row that m has, so two benchmarks may share a row. A missed target fails nothing.
func (r row) report(b *testing.B, m measured) {
	b.ReportMetric(0, "ns/op")
	into := &results.rows[r]
	for _, side := range []struct {
		name     string
		from, to *figures
	}{{"floor", &m.floor, &into.floor}, {"slurm", &m.slurm, &into.slurm}, {"muster", &m.muster, &into.muster}} {
		for _, f := range *side.from {
			b.ReportMetric(f.value, f.unit+"-"+side.name)
			*side.to, results.any = *side.from, true
		}
	}
}

// remark adds a line beneath the table, with the bounds that its figures should keep, if any.
func remark(what string, got figures, bounds ...figure) {
	verdict := ""
	if len(bounds) > 0 {
		verdict = got.judge(bounds)
	}
	results.remarks, results.any = append(results.remarks, what+"\t"+got.String()+"\t"+verdict), true
}

// printResults prints nothing unless a benchmark has reported.
func printResults(to io.Writer) {
	if !results.any {
		return
	}
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintf(w, "\nMachine: %s\n", machine())
	if results.slurm != "" {
		fmt.Fprintf(w, "Peer: %s, with 64 slots declared, and neither cgroups nor accounting\n", results.slurm)
	} else if results.noSlurm != "" {
		fmt.Fprintf(w, "Peer: SLURM DID NOT RUN, since %s\n", results.noSlurm)
	}
	fmt.Fprint(w, "\nWORK\tFLOOR\tSLURM\tMUSTER\tRATIO\tREACH\tAIM\n")
	for r, m := range results.rows {
		if len(m.muster) == 0 {
			fmt.Fprintf(w, "%s\t%s\t%s\tnot run\t\t\t\n", rows[r].work, m.floor, m.slurm)
			continue
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", rows[r].work, m.floor, m.slurm, m.muster, m.ratios(),
			m.muster.judge(rows[r].reach(m)), m.muster.judge(rows[r].aim(m)))
	}
	if len(results.remarks) > 0 {
		fmt.Fprintf(w, "\nALSO\tMEASURED\tBOUND\n%s\n", strings.Join(results.remarks, "\n"))
	}
}

// machine names what the figures depend on.
func machine() string {
	model, gib := runtime.GOARCH, 0.0
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			model = cpus[0].ModelName
		}
		if mem, err := fs.Meminfo(); err == nil && mem.MemTotal != nil {
			gib = float64(*mem.MemTotal) / (1 << 20)
		}
	}
	var host unix.Utsname
	_ = unix.Uname(&host) // it fails only on a bad address
	cgroups := "hybrid cgroups"
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		cgroups = "cgroup v2"
	}
	return fmt.Sprintf("%d CPUs (%s), %.0f GiB, Linux %s, %s, uid %d", runtime.NumCPU(), model, gib, unix.ByteSliceToString(host.Release[:]), cgroups, os.Geteuid())
}
