package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/coreos/go-systemd/v22/journal"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/internal/resident"
)

// runAgent runs a node until SIGINT or SIGTERM. If reload is set, SIGHUP starts it again with the settings that it returns.
func runAgent(ctx context.Context, cfg agent.Config, reload func() (agent.Config, error)) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, func() {
		stop() // so that a second signal ends a slow shutdown
		_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
	})
	if reload != nil {
		hangUps, changes := make(chan os.Signal, 1), make(chan agent.Config)
		signal.Notify(hangUps, syscall.SIGHUP)
		defer signal.Stop(hangUps)
		go passOnSettings(ctx, hangUps, cfg.Logger, reload, changes)
		cfg.Reload = changes
	}
	defer time.AfterFunc(resident.Rest, resident.Shed).Stop()
	paceCollector()
	return agent.Run(ctx, cfg)
}

func passOnSettings(ctx context.Context, hangUps <-chan os.Signal, log *slog.Logger, reload func() (agent.Config, error), changes chan<- agent.Config) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
		}
		cfg, err := reload()
		if err != nil {
			log.Error("cannot reload; the old settings stay", "error", err)
			continue
		}
		select {
		case changes <- cfg:
		case <-ctx.Done():
		}
	}
}

func agentLogger(stderr io.Writer) *slog.Logger {
	if toJournal, _ := journal.StderrIsJournalStream(); !toJournal {
		return slog.New(slog.NewTextHandler(stderr, nil))
	}
	return slog.New(slog.NewTextHandler(journalWriter{stderr}, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey { // the journal has its own
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// journalWriter turns the level that begins each line into the prefix from which journald takes its priority.
type journalWriter struct{ out io.Writer }

func (w journalWriter) Write(line []byte) (int, error) {
	level, rest, _ := bytes.Cut(line, []byte(" "))
	priority := journal.PriInfo
	switch string(level) {
	case "level=ERROR":
		priority = journal.PriErr
	case "level=WARN":
		priority = journal.PriWarning
	}
	_, err := fmt.Fprintf(w.out, "<%d>%s", priority, rest)
	return len(line), err
}
