package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/muster/muster/agent/internal/server"
)

// probation is how long after a reload a fault is put down to the new settings. It covers a join that is given up.
const probation = firstJoinPatience + 30*time.Second

// Run runs a node until ctx ends or it meets a fault. Tasks go on running afterwards, and the next Run takes them over.
func Run(ctx context.Context, cfg Config) error {
	var socket server.Socket
	var port server.Port
	defer socket.Close()
	defer port.Close()
	reloads, log := cfg.Reload, cmp.Or(cfg.Logger, slog.Default())
	var before *Config
	for {
		running, stop := context.WithCancel(ctx)
		next, began := make(chan *Config, 1), time.Now()
		go func(cfg Config) {
			defer stop()
			next <- awaitChange(running, cfg, reloads, log)
		}(cfg)
		err := errNewHardware
		for errors.Is(err, errNewHardware) {
			err = runAs(running, cfg, &socket, &port)
		}
		stop()
		switch changed := <-next; {
		case ctx.Err() != nil:
			return err
		case err != nil && before != nil && time.Since(began) < probation:
			log.Error("cannot run with the new settings; the old settings stay", "error", err)
			cfg, before = *before, nil
		case err != nil || changed == nil:
			return err
		default:
			before, cfg = new(cfg), *changed
		}
	}
}

// awaitChange returns the first settings that are sound and differ from those in use, or nil once ctx ends.
func awaitChange(ctx context.Context, old Config, reloads <-chan Config, log *slog.Logger) *Config {
	for {
		select {
		case <-ctx.Done():
			return nil
		case cfg := <-reloads:
			cfg.Reload = old.Reload
			switch err := cfg.Check(); {
			case err != nil:
				log.Error("cannot reload; the old settings stay", "error", err)
			case cfg.DataDir != old.DataDir:
				log.Error("cannot reload; the old settings stay", "error", "another dataDir makes another node, and takes a restart")
			case reflect.DeepEqual(cfg, old):
				log.Info("reloaded; the settings have not changed")
			default:
				log.Info("reloading; tasks go on")
				_, _ = daemon.SdNotify(false, daemon.SdNotifyReloading) // a failure shows at the next notice
				return &cfg
			}
		}
	}
}
