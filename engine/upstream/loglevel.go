package upstream

import (
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// AskForLogs has a legacy server log at least as much as level asks for. It returns nil if the server
// already does, and otherwise a channel that is closed when it does or has had its time.
func (c *Conn) AskForLogs(level wire.LogLevel) (confirmed <-chan struct{}) {
	if level == 0 {
		return nil
	}
	return c.setLogLevel(level, true)
}

// setLogLevel passes a level on to a legacy server. With onlyLower it only ever asks for more.
func (c *Conn) setLogLevel(level wire.LogLevel, onlyLower bool) (confirmed <-chan struct{}) {
	c.mu.Lock()
	g := c.greeting.Load()
	if level == 0 || level == c.logLevel || onlyLower && c.logLevel != 0 && level > c.logLevel || g.revision.Modern() || !g.offers("logging") {
		defer c.mu.Unlock()
		return c.logLevelSet
	}
	set := make(chan struct{})
	c.logLevel, c.logLevelSet = level, set
	c.mu.Unlock()

	// The outcome does not matter: the gateway filters by level whatever the server does.
	settle := sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if close(set); c.logLevelSet == set {
			c.logLevelSet = nil
		}
	})
	time.AfterFunc(acknowledgeTimeout, settle)
	if c.Send(&Call{
		Method: wire.SetLevel, Params: rawjson.Object(rawjson.F("level", level.JSON())),
		Timeout: noticeTimeout, Handler: anyOutcome{c.options.Stray, settle},
	}, nil) != nil {
		settle()
	}
	return set
}

// repeatLogLevel tells a new session what the last one was told.
func (c *Conn) repeatLogLevel() {
	c.mu.Lock()
	level := c.logLevel
	c.logLevel = 0
	c.mu.Unlock()
	c.setLogLevel(level, true)
}

// anyOutcome is the handler of a request of which only the end matters.
type anyOutcome struct {
	Listener
	ended func()
}

func (a anyOutcome) Reply(*wire.Frame, *wire.Batch) { a.ended() }

func (a anyOutcome) Fail(*Failure) { a.ended() }
