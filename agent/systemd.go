package agent

import (
	"context"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// tellSystemd does nothing unless systemd has asked to be told.
func (a *agent) tellSystemd(news string) {
	if _, err := daemon.SdNotify(false, news); err != nil {
		a.cfg.Logger.Warn("cannot notify systemd", "error", err)
	}
}

// reassureSystemd says that the node is up, and feeds the watchdog until stop is called.
// Neither waits for a quorum: a restart would not bring one back.
func (a *agent) reassureSystemd(ctx context.Context) (stop func()) {
	a.tellSystemd(daemon.SdNotifyReady)
	ctx, stop = context.WithCancel(ctx)
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		a.cfg.Logger.Warn("cannot feed systemd's watchdog", "error", err)
	}
	if limit == 0 {
		return stop
	}
	go func() {
		for beat := time.Tick(limit / 4); ; {
			select {
			case <-ctx.Done():
				return
			case <-beat:
			}
			// These take the locks that every job passes, and so hang in a deadlock.
			a.runner.Alive()
			a.member.Load().store.View()
			a.tellSystemd(daemon.SdNotifyWatchdog)
		}
	}()
	return stop
}
