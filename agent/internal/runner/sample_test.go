package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/ebpf"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/wire"
)

func sampleEvery(t *testing.T, interval time.Duration) {
	usual := sampleInterval
	t.Cleanup(func() { sampleInterval = usual })
	sampleInterval = interval
}

func (tk *task) gauge() gauge {
	n := tk.node
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.attempts[attemptName(n.link.Pool, tk.Key)].gauge
}

func (tk *task) samples() int64 { return tk.gauge().Samples }

// holding is a command that keeps so many megabytes, until the test's folder goes or the file "free" appears in it.
func holding(megabytes int) string {
	return fmt.Sprintf(`{ head -c %dm /dev/zero; echo full >&2; while [ -d "$PWD" ] && [ ! -e free ]; do sleep 0.02; done; } | tail >/dev/null`, megabytes)
}

func TestDemandIsHeldToTheThreads(t *testing.T) {
	at := time.Now()
	from := reading{count: count{at: at}, demand: ebpf.Counters{Source: ebpf.SourceEBPF}, demandAt: at}
	for want, counters := range map[string]ebpf.Counters{
		"500 3500":  {CPU: time.Second, Wait: 6 * time.Second, Threads: 4},
		"500 1000":  {CPU: time.Second, Wait: 6 * time.Second, Threads: 1},
		"2000 2000": {CPU: 4 * time.Second},
	} {
		counters.Source = ebpf.SourceEBPF
		equal(t, "use and demand", fmt.Sprint(rates(from, reading{demand: counters, demandAt: at.Add(2 * time.Second)})), want)
	}
	equal(t, "without the sampler", fmt.Sprint(rates(from, reading{count: count{time.Second, at.Add(4 * time.Second)}})), "250 250")
}

func TestPeaksOutlastTheAgent(t *testing.T) {
	sampleEvery(t, 50*time.Millisecond)
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("while :; do :; done & %s; kill $!; exec sleep 1000", holding(20)).start()
		eventually(t, "it has been sampled", func() bool {
			g := tk.gauge()
			return g.PeakMem >= 19<<20 && g.PeakDemand >= 800 && g.Source != ""
		})
		must(t, os.WriteFile(filepath.Join(n.work, "free"), nil, 0o600))
		eventually(t, "it is idle", func() bool {
			u := tk.record().Usage
			return u.Mem < 5<<20 && u.Demand == 0
		})
		n.restart()
		tk.stop(syscall.SIGKILL).end()
		n.restart()
		tk.acknowledge()
		u := tk.record().Usage
		if u.PeakMem < 19<<20 || u.MeanMem == 0 || u.MeanMem >= u.PeakMem || u.PeakDemand < 800 || u.PeakCPUs == 0 || u.CPUTime == 0 || u.Source == "" {
			t.Errorf("its history has %+v", *u)
		}
		n.restart()
		equal(t, "whether tallies are left", exists(n.talliesFile()), false)
	})
}

func TestSleeperIsReadAgainWhenItWakes(t *testing.T) {
	sampleEvery(t, 20*time.Millisecond)
	n := confinedNode(t)
	fifo := filepath.Join(n.work, "wake")
	must(t, syscall.Mkfifo(fifo, 0o666))
	tk := n.shell("cat wake; %s", holding(20)).start()
	eventually(t, "it is left unread", func() bool {
		last := tk.gauge().last
		return last != nil && last.asleep > rereadEvery
	})
	equal(t, "whether its memory is still known", tk.gauge().last.mem > 0, true)
	must(t, os.WriteFile(fifo, nil, 0))
	eventually(t, "it is seen to run and grow", func() bool {
		last := tk.gauge().last
		return last.asleep == 0 && last.mem >= 19<<20
	})
}

func TestDamagedTalliesAreForgotten(t *testing.T) {
	n := newNode(t, EnforceNone)
	tk := n.shell(sleeper).start()
	n.shutDown()
	must(t, os.WriteFile(n.talliesFile(), []byte("rubbish"), 0o600))
	n.open()
	n.control()
	equal(t, "warnings", n.logged.count("is damaged"), 1)
	equal(t, "its end", tk.record().Ended, 0)
}

func TestShortTaskIsNotSampled(t *testing.T) {
	sampleEvery(t, time.Hour)
	n := confinedNode(t)
	tk := n.shell("truncate -s 64m sparse; cat sparse >/dev/null; head -c 8m /dev/zero | tail >/dev/null")
	if u := tk.send().endsWith(wire.Exited, 0).Usage; u.PeakMem < 7<<20 || u.PeakMem > 24<<20 || u.PeakCPUs == 0 {
		t.Errorf("it used %+v, want a peak of some 8M", *u)
	}
	equal(t, "samples", tk.samples(), 0)
}

func TestRiseBetweenSamplesIsInThePeak(t *testing.T) {
	sampleEvery(t, 20*time.Millisecond)
	n := confinedNode(t)
	fifo := filepath.Join(n.work, "wake")
	must(t, syscall.Mkfifo(fifo, 0o666))
	tk := n.shell("cat wake; head -c 32m /dev/zero | tail >/dev/null").start()
	eventually(t, "it is sampled", func() bool { return tk.samples() > 0 })
	n.sampling.round.Lock()
	defer n.sampling.round.Unlock()
	must(t, os.WriteFile(fifo, nil, 0))
	if u := tk.endsWith(wire.Exited, 0).Usage; u.PeakMem < 24<<20 || u.PeakMem > 64<<20 || u.MeanMem > 8<<20 {
		t.Errorf("it used %+v, want a peak of some 32M", *u)
	}
}

func TestPausedTimeGivesNoSamples(t *testing.T) {
	sampleEvery(t, 10*time.Millisecond)
	n := newNode(t, EnforceAuto)
	tk, clock := n.shell(sleeper).start(), n.shell(sleeper).start()
	eventually(t, "it is sampled", func() bool { return tk.samples() > 0 })
	tk.Paused = true
	before := tk.send().gauge()
	n.restart()
	rounds := clock.samples()
	eventually(t, "rounds have passed", func() bool { return clock.samples() > rounds+20 })
	equal(t, "samples", tk.samples(), before.Samples)
	tk.Paused = false
	tk.send()
	eventually(t, "it is sampled again", func() bool { return tk.samples() > before.Samples })
	if g := tk.gauge(); time.Duration(g.At-g.Started)-g.Ran < 20*sampleInterval {
		t.Errorf("it counts %v of %v as run", g.Ran, time.Duration(g.At-g.Started))
	}
}

func TestWantsAreRepeatedToTheNextLeader(t *testing.T) {
	sampleEvery(t, 20*time.Millisecond)
	n := newNode(t, EnforceAuto)
	tk := n.shell("%s", holding(20))
	tk.Room.Mem, tk.Resize = 1<<20, &resize.Policy{Interval: 100 * time.Millisecond, Window: time.Hour, Mem: resize.Inc}
	tk.start()
	n.awaitReport("it wants more", func() bool { return len(n.wants) > 0 && n.wants[len(n.wants)-1].Mem >= 19<<20 })
	n.restart()
	if wants := n.greeting.Report.Wants; len(wants) != 1 || wants[0].Key != tk.Key || wants[0].Mem < 19<<20 || tk.gauge().History == nil {
		t.Errorf("the next agent begins by wanting %+v", wants)
	}
	tk.Resize = nil
	tk.send()
	n.control()
	equal(t, "wants once its queue resizes no more", len(n.greeting.Report.Wants), 0)
}

// The next leader may hold growth that was asked for by hand meanwhile, which the old word would cancel.
func TestWantOfNoChangeIsNotRepeated(t *testing.T) {
	sampleEvery(t, 20*time.Millisecond)
	n := newNode(t, EnforceAuto)
	tk := n.shell(sleeper)
	tk.Room.Mem, tk.Resize = 1<<30, &resize.Policy{Interval: 100 * time.Millisecond, Window: time.Hour, Mem: resize.Inc}
	tk.start()
	n.awaitReport("it wants what it has", func() bool { return len(n.wants) > 0 })
	n.shutDown()
	sampleEvery(t, time.Hour)
	n.open()
	n.control()
	equal(t, "wants of the next agent", len(n.greeting.Report.Wants), 0)
}
