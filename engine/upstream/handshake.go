package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// probePatience is how long a server that has read the probe gets before it is also sent initialize.
	probePatience = time.Second
	// probeLimit is how long it may then stay silent before the probe is taken to have hung it.
	probeLimit = 5 * time.Second
)

// greeting is what a server said of itself in its handshake.
type greeting struct {
	revision     wire.Revision
	capabilities rawjson.Value
	instructions string
}

func (g *greeting) offers(capability string) bool { return g.capabilities.Get(capability).IsObject() }

// retryAs is a handshake that failed in a way that a fresh connection in another era may not.
type retryAs struct {
	revision wire.Revision
	error
}

func (r retryAs) Unwrap() error { return r.error }

// connect opens a connection in whichever era the server speaks. The connection is returned
// closed beside an error, for the sake of what the server printed.
func connect(ctx context.Context, options *Options, expected wire.Revision) (*Conn, error) {
	pinned := wire.Revision(options.Config.Protocol)
	if pinned == "" && options.Config.Transport == schema.TransportSSE {
		pinned = wire.LatestLegacy
	}
	var first error
	for attempt := 1; ; attempt++ {
		c := newConn(options)
		err := c.open(ctx)
		if err == nil {
			err = c.handshake(ctx, pinned, expected)
		}
		if err == nil {
			return c, nil
		}
		if c.transport != nil {
			c.close()
		}
		if _, isRefusal := errors.AsType[*wire.RemoteError](err); first == nil || isRefusal || ctx.Err() != nil {
			first = err
		}
		retry, ok := errors.AsType[retryAs](err)
		if !ok || attempt == 3 || ctx.Err() != nil {
			return c, first
		}
		expected = retry.revision
	}
}

func (c *Conn) open(ctx context.Context) error {
	switch c.options.Config.Transport {
	case schema.TransportSSE:
		return c.openSSE(ctx)
	case schema.TransportHTTP:
		c.openStreamable()
		return nil
	}
	return c.openStdio(ctx)
}

func (c *Conn) handshake(ctx context.Context, pinned, expected wire.Revision) error {
	switch {
	case pinned.Modern():
		discovered, cancel := c.beginDiscover()
		defer cancel()
		return c.adoptModern(await(ctx, discovered))
	case pinned != "":
		return c.initialize(ctx, pinned)
	case expected != "" && !expected.Modern():
		err := c.initialize(ctx, wire.LatestLegacy)
		if isRefusal(err) {
			return retryAs{wire.LatestModern, err}
		}
		return err
	}
	return c.probe(ctx, expected.Modern())
}

// isRefusal tells a server's no from a failure to reach it.
func isRefusal(err error) bool {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure.Cause == Unusable && failure.httpStatus != http.StatusUnauthorized && failure.httpStatus != http.StatusForbidden
	}
	_, ok := errors.AsType[*wire.RemoteError](err)
	return ok || errors.Is(err, errLegacyOnly)
}

// probe tries discovery and falls back to initialize. Old servers refuse the probe, ignore it, hang or exit.
func (c *Conn) probe(ctx context.Context, patient bool) error {
	discovered, cancel := c.beginDiscover()
	defer cancel()
	process, isProcess := c.transport.(*stdio)
	discovery, answered := outcome{}, false
	for reading := false; !answered && (patient || !reading); {
		reading = !isProcess || !process.hasUnreadInput()
		wait := probePatience / 4
		if reading && isProcess {
			wait = probePatience
		} else if reading {
			wait = probeLimit
		}
		discovery, answered = awaitFor(ctx, discovered, wait)
	}
	if answered {
		err := c.adoptModern(discovery)
		if err == nil || !isProcess && !isRefusal(err) {
			return err
		}
	}
	if !isProcess {
		return c.initialize(ctx, wire.LatestLegacy)
	}

	bounded, stop := context.WithTimeoutCause(ctx, probeLimit, errors.New("it did not answer the handshake"))
	defer stop()
	if answered {
		bounded = ctx // it is alive, and may take its time
	}
	err := c.initialize(bounded, wire.LatestLegacy)
	if err == nil {
		return nil
	}
	if !answered && isRefusal(err) { // perhaps it was only slow, and is modern
		if c.adoptModern(await(bounded, discovered)) == nil {
			return nil
		}
	}
	return retryAs{wire.LatestLegacy, err}
}

func awaitFor(ctx context.Context, done <-chan outcome, d time.Duration) (_ outcome, ended bool) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case o := <-done:
		return o, true
	case <-ctx.Done():
		return outcome{err: context.Cause(ctx)}, true
	case <-timer.C:
		return outcome{}, false
	}
}

func (c *Conn) beginDiscover() (<-chan outcome, func()) {
	return c.begin(wire.LatestModern, wire.Discover, nil, c.options.Stray)
}

var errLegacyOnly = errors.New("it does not speak " + string(wire.LatestModern))

func (c *Conn) adoptModern(discovery outcome) error {
	if discovery.err != nil {
		return discovery.err
	}
	for version := range discovery.result.Get("supportedVersions").Elements() {
		if revision := wire.Revision(version.Str()); revision.Modern() && revision.Supported() {
			c.greet(revision, discovery.result)
			return nil
		}
	}
	return errLegacyOnly
}

func (c *Conn) greet(revision wire.Revision, result rawjson.Value) {
	c.greeting.Store(&greeting{revision, result.Get("capabilities"), result.Get("instructions").Str()})
}

// initialize makes the legacy handshake.
func (c *Conn) initialize(ctx context.Context, offer wire.Revision) error {
	result, err := c.request(ctx, wire.Initialize, rawjson.Object(
		rawjson.F("protocolVersion", rawjson.String(string(offer))),
		rawjson.F("capabilities", c.options.Capabilities),
		rawjson.F("clientInfo", wire.Implementation(c.options.Version)),
	))
	if err != nil {
		return err
	}
	revision := wire.Revision(result.Get("protocolVersion").Str())
	if !revision.Supported() || revision.Modern() {
		return fmt.Errorf("it answered initialize with revision %.40q, which the gateway does not speak there", revision)
	}
	c.greet(revision, result)
	if err := c.transport.deliver(ctx, &wire.Frame{Method: wire.Initialized}); err != nil {
		return err
	}
	if t, ok := c.transport.(*streamable); ok {
		t.openStandalone(ctx)
	}
	return nil
}
