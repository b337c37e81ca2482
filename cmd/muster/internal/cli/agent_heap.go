package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go collects when the heap has doubled, and for a voter of a small but busy pool that is a sixth of its work.
const (
	// idleHeap is more than an agent keeps that has nothing to do. Up to that, nothing changes.
	idleHeap = 8 << 20
	// headroom is how much further a larger heap may grow, up to five times its size.
	headroom = 128 << 20
)

// paceCollector sets the pace anew after each collection, unless GOGC has set one.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	sample, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 100
	if metrics.Read(sample); sample[0].Value.Uint64() > idleHeap {
		percent += int(min(300, 100*headroom/sample[0].Value.Uint64()))
	}
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
