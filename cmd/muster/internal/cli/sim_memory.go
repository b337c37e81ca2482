package cli

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A large replay visits a gigabyte at random, so the collector, page faults and the TLB would take half of its time.
const (
	// roomy is the heap up to which memory is traded for time.
	roomy = 3 << 29
	// stretch is the unit in which the heap is laid out.
	stretch = 32 << 20
	// lead is the most that is fetched ahead of need.
	lead = 2 * stretch
)

// tuneHeap lets the heap grow to two and a half times what is in use, but past roomy only to half as much again, and has
// another CPU fetch its pages ahead of need. It heeds the user's own settings, and returns what undoes it.
func tuneHeap() (undo func()) {
	const percent = 150
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ahead := hugeHeap()
	hadPercent, hadLimit := debug.SetGCPercent(percent), debug.SetMemoryLimit(roomy)
	var watcher sync.WaitGroup
	stop := make(chan struct{})
	watcher.Go(func() {
		heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
		for tick, fetched := time.Tick(20*time.Millisecond), 0; ; {
			select {
			case <-stop:
				return
			case <-tick:
			}
			metrics.Read(heap)
			debug.SetMemoryLimit(max(roomy, int64(heap[0].Value.Uint64())*3/2))
			used := int(heap[1].Value.Uint64())
			for ; fetched < min((used+min(used, lead))/stretch+1, len(ahead)); fetched++ {
				advise(ahead[fetched], unix.MADV_POPULATE_WRITE)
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

// hugeHeap has Go map the addresses that its heap will fill, in order, and asks for huge pages there: Go never does, and many
// hosts give them only on request. No page is touched. It returns each stretch, or none if so many addresses are not to be had.
var hugeHeap = sync.OnceValue(func() (stretches []uintptr) {
	trial, err := unix.Mmap(-1, 0, 2*roomy, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil || unix.Munmap(trial) != nil { // Go would die of a refusal.
		return nil
	}
	defer debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for range roomy / stretch {
		at := uintptr(unsafe.Pointer(unsafe.SliceData(make([]byte, stretch))))
		advise(at, unix.MADV_HUGEPAGE)
		stretches = append(stretches, at)
	}
	return stretches
})

// advise changes no content, and a kernel that does not know the advice is only slower.
func advise(at, advice uintptr) { _, _, _ = unix.Syscall(unix.SYS_MADVISE, at, stretch, advice) }
