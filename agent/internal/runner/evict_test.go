package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/internal/wire"
)

func TestChoiceOfAVictim(t *testing.T) {
	task := func(used, booked int64, class string, protected bool) reading {
		return reading{mem: used, attempt: &attempt{record: wire.Attempt{Room: wire.Room{Mem: booked, Class: class}}, terms: terms{Protected: protected}}}
	}
	r := Runner{cfg: Config{Mem: 1000}}
	var order []int64
	for running := []reading{
		task(500, 490, "", false), task(900, 1, "", true), task(100, 100, "", false), task(1100, 1000, "", false),
		task(5, 50, "scavenger", false), task(60, 10, "latency", false), task(7, 50, "scavenger", false),
	}; r.chooseVictim(running) != nil; {
		victim := r.chooseVictim(running)
		order, victim.attempt.evicted = append(order, victim.mem), &eviction{}
	}
	equal(t, "the victims", fmt.Sprint(order), "[7 5 60 500]")
}

func TestShortHost(t *testing.T) {
	l := level{used: 10 << 20, offered: 1 << 30, available: 60 << 20, floor: 64 << 20}
	equal(t, "slack", l.slack(), -4<<20)
	equal(t, "the figures", l.String(), "the host had 60M available")
	equal(t, "whether it is worse", l.worse(&eviction{}), false)
	l.available = 30 << 20
	equal(t, "whether it is worse", l.worse(&eviction{}), true)
}

func TestEvictionOutlastsTheAgent(t *testing.T) {
	sampleEvery(t, time.Hour)
	bothWays(t, func(t *testing.T, n *node) {
		n.config.Mem = 64 << 20
		n.restart()
		stubborn := n.shell("trap '' TERM; (until [ -e more ]; do sleep 0.02; done; %s) & %s", holding(8), holding(44))
		stubborn.Room = wire.Room{MilliCPUs: 500, Mem: 8 << 20, Limit: 128 << 20}
		pid := stubborn.start().record().PID
		eventually(t, "it is full", func() bool { return stubborn.record().Usage.Mem >= 43<<20 })
		other := n.shell("%s", holding(20))
		other.Room = wire.Room{MilliCPUs: 500, Mem: 8 << 20}
		other.start()
		eventually(t, "the kernel would choose the same", func() bool {
			score, _ := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid))
			return string(score) == "1000\n"
		})
		n.restart()
		must(t, os.WriteFile(filepath.Join(n.work, "more"), nil, 0o600))
		end := stubborn.endsWith(wire.Evicted, 137)
		contains(t, end.Message, "of 64M), and it was furthest above its booking: it used 4")
		contains(t, end.Message, "and booked 8M")
		equal(t, "whether its peak is known", end.Usage.PeakMem >= 43<<20, true)
		eventually(t, "no timer is left", func() bool {
			n.mu.Lock()
			defer n.mu.Unlock()
			return n.guard == nil
		})
		equal(t, "evictions", n.logged.count("evicting a task"), 1)
		equal(t, "the other's end", other.record().Ended, 0)
	})
}
