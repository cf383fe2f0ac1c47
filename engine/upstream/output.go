package upstream

import (
	"bytes"
	"log/slog"
	"slices"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/redact"
)

const (
	maxLogLine        = 8 << 10
	maxLinesPerSecond = 200
	keptLines         = 10
)

// output logs what a server prints, and keeps the last of it to explain an exit.
type output struct {
	log *slog.Logger

	mu     sync.Mutex
	second time.Time
	count  int
	last   []string
}

func (o *output) line(stream string, line []byte) {
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if now := time.Now(); now.Sub(o.second) > time.Second {
		o.second, o.count = now, 0
	}
	if o.count++; o.count == maxLinesPerSecond+1 {
		o.log.Warn("skipping output for a second: the upstream prints too much")
	}
	if o.count > maxLinesPerSecond {
		return
	}
	if len(line) > maxLogLine {
		// Cut at a space, since half a secret is not recognised and so not redacted.
		line = line[:bytes.LastIndexByte(line[:maxLogLine], ' ')+1]
		line = append(slices.Clip(line), "…"...)
	}
	text := redact.Visible(string(line))
	o.last = append(o.last[max(0, len(o.last)-keptLines+1):], text)
	o.log.Info(text, "stream", stream)
}

// Output returns the last lines that the server printed.
func (c *Conn) Output() []string { return c.output.tail() }

func (o *output) tail() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.last)
}
