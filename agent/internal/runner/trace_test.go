package runner

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/wire"
)

func TestATraceOutlastsTheAgentAndTheTask(t *testing.T) {
	sampleEvery(t, 20*time.Millisecond)
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("while :; do :; done & %s", holding(20)).start()
		trace := func() []wire.Point { return n.ask(wire.Call{Trace: &tk.Key}).Trace }
		eventually(t, "its use is traced", func() bool {
			return slices.ContainsFunc(trace(), func(p wire.Point) bool {
				return p.Mem >= 19<<20 && p.Demand >= 500 && p.BookedCPUs == tk.Room.MilliCPUs
			})
		})
		eventually(t, "the trace is saved while it runs", func() bool {
			saved, err := n.store(n.link.Pool).Trace(tk.Key, tk.record().Started)
			return err == nil && len(saved.Spans) > 0
		})
		first, restarted := trace()[0].Start, time.Now().UnixNano()
		n.restart()
		eventually(t, "the trace goes on", func() bool {
			return slices.ContainsFunc(trace(), func(p wire.Point) bool { return p.Start > restarted })
		})
		tk.stop(syscall.SIGKILL).end()
		whole := trace()
		tk.acknowledge()
		n.restart()
		equal(t, "its first start", whole[0].Start, first)
		equal(t, "whether the history has all of it", slices.Equal(trace(), whole), true)
	})
}
