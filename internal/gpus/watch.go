package gpus

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/topology"
)

// A Watcher follows the health of a fixed list of GPUs.
type Watcher struct {
	Driver *Driver
	// Root is that of [topology.Discover].
	Root string
	// Every is the time between two looks.
	Every time.Duration
	// Quarantine is how long an Xid keeps a GPU out. The driver never says that one is over.
	Quarantine time.Duration
	Logger     *slog.Logger

	complaint string
}

// NewWatcher watches this host.
func NewWatcher(d *Driver, log *slog.Logger) *Watcher {
	return &Watcher{Driver: d, Every: 30 * time.Second, Quarantine: 10 * time.Minute, Logger: log}
}

// Watch calls changed with all of the GPUs whenever they differ from the last time, until ctx ends.
func (w *Watcher) Watch(ctx context.Context, gpus []GPU, changed func([]GPU)) {
	type quarantine struct {
		xid   uint64
		until time.Time
	}
	seen, held, events := gpus, map[string]quarantine{}, make(chan Event)
	var ear listener
	defer ear.stop()
	looks := time.NewTicker(w.Every)
	defer looks.Stop()
	for {
		// A GPU that is out is let go of, since none can be reset while it is open.
		w.complain(ear.follow(ctx, askable(gpus), events))
		select {
		case <-ctx.Done():
			return
		case e := <-events:
			held[e.PCI] = quarantine{e.Xid, time.Now().Add(w.Quarantine)}
		case <-looks.C:
			if seen = w.look(ctx, seen); ctx.Err() != nil {
				return
			}
		}
		now := slices.Clone(seen)
		for i, gpu := range now {
			if q := held[gpu.PCI]; gpu.Fault == "" && time.Now().Before(q.until) {
				now[i].Fault = fmt.Sprint("the driver raised Xid ", q.xid)
			}
		}
		if !reflect.DeepEqual(now, gpus) {
			gpus = now
			changed(gpus)
		}
	}
}

// look describes the same GPUs anew. One that is at fault keeps the rest of its description, which the driver may no longer give.
func (w *Watcher) look(ctx context.Context, before []GPU) []GPU {
	machine, err := topology.Discover(w.Root)
	if err != nil {
		w.complain(err)
		return before
	}
	found := make([]topology.GPU, len(before))
	for i, gpu := range before {
		found[i] = topology.GPU{PCI: gpu.PCI, Fault: "it is gone from the PCI bus"}
		if j := slices.IndexFunc(machine.GPUs, func(g topology.GPU) bool { return g.PCI == gpu.PCI }); j >= 0 {
			found[i] = machine.GPUs[j]
		}
	}
	gpus, err := w.Driver.Describe(ctx, found)
	if ctx.Err() == nil {
		w.complain(err)
	}
	for i, gpu := range gpus {
		if gpu.Fault != "" {
			gpus[i] = before[i]
			gpus[i].Fault = gpu.Fault
		} else if err != nil {
			gpus[i] = before[i]
		}
	}
	return gpus
}

func (w *Watcher) complain(err error) {
	if err != nil && err.Error() != w.complaint {
		w.complaint = err.Error()
		w.Logger.Warn("the health of the GPUs is not fully watched", "error", err)
	}
}

// A listener keeps one probe listening.
type listener struct {
	addresses []string
	cancel    context.CancelFunc
	ended     chan error
}

// follow starts a probe unless one listens to just these GPUs. It returns why the last one has ended, if that has failed.
func (l *listener) follow(ctx context.Context, addresses []string, events chan<- Event) (err error) {
	select {
	case err = <-l.ended:
	default:
		if slices.Equal(addresses, l.addresses) {
			return nil
		}
	}
	l.stop()
	if *l = (listener{addresses: addresses}); len(addresses) > 0 {
		ended := make(chan error, 1)
		ctx, l.cancel = context.WithCancel(ctx)
		l.ended = ended
		go func() { ended <- listen(ctx, addresses, events) }()
	}
	return err
}

// stop kills the probe, and does not wait for it: it may hang in the kernel.
func (l *listener) stop() {
	if l.cancel != nil {
		l.cancel()
	}
}
