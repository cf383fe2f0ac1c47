package main

import (
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// logBacklog is how much may wait for a host that does not read stderr, before lines are dropped.
const logBacklog = 1 << 20

// verbosity says whether a command's log follows the config, or keeps to errors unless --log-level asks for more.
type verbosity bool

const quiet, configured verbosity = false, true

// logs is the process's log. Writing to it never waits, and it follows the table in force.
type logs struct {
	*slog.Logger
	level    slog.LevelVar
	redactor atomic.Pointer[redact.Redactor]
	outbox   *wire.Outbox
}

func (a *app) newLogs(table *engine.Table, v verbosity) *logs {
	l := &logs{outbox: wire.NewOutbox(a.stderr, logBacklog)}
	if l.follow(table); v == quiet && a.flags.LogLevel == "" {
		l.level.Set(slog.LevelError)
	}
	var handler slog.Handler
	if table.Config.Gateway.LogFormat == "json" {
		handler = slog.NewJSONHandler(l, &slog.HandlerOptions{Level: &l.level})
	} else {
		handler = tint.NewTextHandler(l, &tint.Options{Level: &l.level, TimeFormat: time.TimeOnly, NoColor: !wantsColor(a.stderr)})
	}
	l.Logger = slog.New(redact.Handler(handler, l.redactor.Load))
	slog.SetDefault(l.Logger) // the classifier and the embedder log there, and must be redacted like the rest
	return l
}

func (l *logs) follow(table *engine.Table) {
	l.redactor.Store(table.Redactor)
	_ = l.level.UnmarshalText([]byte(table.Config.Gateway.LogLevel)) // loading has checked it
}

// Write takes one record from a handler.
func (l *logs) Write(record []byte) (int, error) {
	_ = l.outbox.SendLine(record[:len(record)-1]) // a call must not wait for its log line
	return len(record), nil
}

func (l *logs) diagnostics(found schema.Diagnostics) {
	for _, d := range found {
		if d.Severity == schema.SeverityWarning {
			l.Warn(redact.Visible(d.Pos.String() + ": " + d.Message))
		}
	}
}

func (l *logs) close() { l.outbox.Finish(time.Second) }

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func wantsColor(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }
