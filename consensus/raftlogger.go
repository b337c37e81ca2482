package consensus

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatInterval is how often one of Raft's errors may be repeated.
const repeatInterval = 5 * time.Minute

// routineErrors are errors to Raft, but part of any election, restart or catching up. The transport reports outages.
var routineErrors = map[string]bool{
	"failed to appendEntries to":                true,
	"failed to heartbeat to":                    true,
	"failed to make requestVote RPC":            true,
	"failed to decode incoming command":         true,
	"failed to flush response":                  true,
	"failed to get log":                         true,
	"peer has newer term, stopping replication": true,
}

// raftSink passes Raft's messages to slog: unusual errors as warnings, and all else at debug level.
type raftSink struct {
	ctx context.Context
	log *slog.Logger

	mu     sync.Mutex
	warned map[string]time.Time
}

// newRaftLogger returns a logger that falls silent when ctx ends, since Raft complains of its own shutdown.
func newRaftLogger(ctx context.Context, log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftSink{ctx: ctx, log: log, warned: map[string]time.Time{}})
	return logger
}

func (s *raftSink) Accept(_ string, severity hclog.Level, msg string, args ...any) {
	level := slog.LevelDebug
	if severity >= hclog.Error && !routineErrors[msg] && s.due(msg) {
		level = slog.LevelWarn
	}
	if s.ctx.Err() != nil || !s.log.Enabled(s.ctx, level) {
		return
	}
	// Raft passes live structures, which a handler must not walk.
	words := make([]any, len(args))
	for i, arg := range args {
		if f, ok := arg.(hclog.Format); ok && len(f) > 0 {
			arg = fmt.Sprintf(fmt.Sprint(f[0]), f[1:]...)
		}
		words[i] = fmt.Sprint(arg)
	}
	s.log.Log(s.ctx, level, "raft: "+msg, words...)
}

func (s *raftSink) due(msg string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.warned[msg]) < repeatInterval {
		return false
	}
	s.warned[msg] = time.Now()
	return true
}
