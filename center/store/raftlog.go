package store

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatAfter keeps a dead peer, of which Raft complains several times a second, from filling the log.
const repeatAfter = 30 * time.Second

// raftSink passes Raft's errors on as warnings, and the rest at debug level.
type raftSink struct {
	log  *slog.Logger
	mu   sync.Mutex
	said map[string]time.Time // by message, of which Raft has a fixed set
}

func newRaftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftSink{log: log, said: map[string]time.Time{}})
	return logger
}

// Accept implements hclog.SinkAdapter.
func (s *raftSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	as := slog.LevelDebug
	if level >= hclog.Error && s.due(message) {
		as = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), as) {
		return
	}
	plain := make([]any, len(args))
	for i, arg := range args {
		plain[i] = arg
		if format, ok := arg.(hclog.Format); ok && len(format) > 0 {
			plain[i] = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
	}
	s.log.Log(context.Background(), as, "raft: "+message, plain...)
}

func (s *raftSink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.said[message]) < repeatAfter {
		return false
	}
	s.said[message] = time.Now()
	return true
}
