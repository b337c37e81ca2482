package cli

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// collectSeldom trades memory for time, of which the collector would take a fifth: the heap may grow to four times what is in use,
// but past 1.5G only to half as much again. It heeds the user's own settings, and returns what undoes it.
func collectSeldom() (undo func()) {
	const percent, roomy = 300, 3 << 29
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	hadPercent, hadLimit := debug.SetGCPercent(percent), debug.SetMemoryLimit(roomy)
	var watcher sync.WaitGroup
	stop := make(chan struct{})
	watcher.Go(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-tick:
				metrics.Read(live)
				debug.SetMemoryLimit(max(roomy, int64(live[0].Value.Uint64())*3/2))
			}
		}
	})
	return func() {
		close(stop)
		watcher.Wait()
		debug.SetGCPercent(hadPercent)
		debug.SetMemoryLimit(hadLimit)
	}
}
