package engine

import (
	"errors"
	"time"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/upstream"
)

// awaitUpstream comes before approval, so that nobody is asked about a definition that the live one may not match.
func (c *call) awaitUpstream() step {
	switch r := c.route; {
	case r.pending():
		return c.awaitStart(r)
	case r.Phase == upstream.Down:
		return c.refuseAsDown(c.entry.Namespace, r.Err)
	case c.kind == catalog.Tool && !c.awaitedList && r.Conn.Outdated(r.Listing):
		return c.awaitList(r)
	}
	return c.awaitLogLevel()
}

// awaitLogLevel keeps a call from overtaking the request that turns a legacy server's logs on.
func (c *call) awaitLogLevel() step {
	confirmed := c.route.Conn.AskForLogs(c.request.LogLevel())
	switch {
	case confirmed == nil:
		return next
	case c.ctx == nil:
		return mustWait
	}
	select {
	case <-confirmed:
	case <-c.ctx.Done():
	}
	return again
}

func (c *call) awaitStart(r route) step {
	r.server.wake()
	// This outlasts the upstream's own limit, whose failure says more.
	return c.awaitSnapshot(r, r.config.StartTimeout+2*handoverWait, "it is still starting")
}

// awaitList waits for one fresh listing, and no more: a server may never stop announcing changes.
func (c *call) awaitList(r route) step {
	if c.listLimit == 0 {
		c.listLimit = min(r.config.StartTimeout, c.waited+r.config.Timeout)
	}
	s := c.awaitSnapshot(r, c.listLimit, "it said that its tools changed, and has not listed them")
	if s == again {
		c.awaitedList = c.ws.current.Load().routes[r.server.namespace].listing() != r.Listing
	}
	return s
}

func (r route) listing() *upstream.Listing {
	if r.serverState == nil {
		return nil
	}
	return r.Listing
}

// hold keeps the upstream open for the call, even if a reload removes it now.
func (c *call) hold() step {
	if !c.route.Conn.Hold() { // it has just gone, and the next snapshot says how
		return c.awaitSnapshot(c.route, c.route.config.StartTimeout, "its connection has closed")
	}
	c.held = c.route.Conn
	return next
}

// awaitSnapshot waits for the next snapshot, unless the call has waited for the upstream for limit in all.
func (c *call) awaitSnapshot(r route, limit time.Duration, why string) step {
	if c.ctx == nil {
		return mustWait
	}
	began := time.Now()
	defer func() { c.waited += time.Since(began) }()
	timer := time.NewTimer(limit - c.waited)
	defer timer.Stop()
	select {
	case <-c.snap.outdated:
	case <-c.ctx.Done():
	case <-timer.C:
		return c.refuseAsDown(r.server.namespace, errors.New(why))
	}
	return again
}
