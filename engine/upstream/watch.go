package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// acknowledgeTimeout is how long a server gets to confirm a listen stream or a log level before work goes on without that.
const acknowledgeTimeout = 2 * time.Second

// watches is what a server has been asked to announce.
type watches struct {
	// turn is held while the rest is read or changed, which takes round trips.
	turn   chan struct{}
	uris   []string
	stream *listenStream
}

// watch makes the server announce changes to its lists, and to exactly the resources that wanted
// returns, sorted. With afresh, what it was asked before is taken as forgotten.
func (c *Conn) watch(ctx context.Context, wanted func() []string, afresh bool) error {
	w := &c.watches
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	g := c.greeting.Load()
	var uris []string
	if g.capabilities.Get("resources").Get("subscribe").IsTrue() {
		uris = wanted()
	}
	if afresh {
		w.uris = nil
	} else if slices.Equal(uris, w.uris) {
		return nil
	}
	if g.revision.Modern() {
		return c.listen(ctx, g, uris)
	}

	var failures []error
	var kept []string
	for _, uri := range uris {
		if _, have := slices.BinarySearch(w.uris, uri); !have {
			if _, err := c.request(ctx, wire.Subscribe, rawjson.Object(rawjson.F("uri", rawjson.String(uri)))); err != nil {
				failures = append(failures, err)
				continue
			}
		}
		kept = append(kept, uri)
	}
	for _, uri := range w.uris {
		if _, want := slices.BinarySearch(uris, uri); !want {
			// If this fails, the updates that keep coming match no subscription and are dropped.
			_, _ = c.request(ctx, wire.Unsubscribe, rawjson.Object(rawjson.F("uri", rawjson.String(uri))))
		}
	}
	w.uris = kept
	return errors.Join(failures...)
}

// listen opens a modern server's listen stream, and only then closes the one it replaces.
func (c *Conn) listen(ctx context.Context, g *greeting, uris []string) error {
	var filter []rawjson.Field
	for _, list := range wire.ListenFilterKeys {
		if g.capabilities.Get(list.Capability).Get("listChanged").IsTrue() {
			filter = append(filter, rawjson.F(list.Key, rawjson.Bool(true)))
		}
	}
	if len(uris) > 0 {
		filter = append(filter, rawjson.F("resourceSubscriptions", wire.StringArray(uris)))
	}
	if old := c.watches.stream; old != nil {
		defer c.Cancel(&old.call, "replaced")
	}
	if c.watches.stream, c.watches.uris = nil, uris; len(filter) == 0 {
		return nil
	}
	s := &listenStream{Listener: c.options.Stray, conn: c, opened: make(chan outcome, 1)}
	s.call = Call{Method: wire.Listen, Params: rawjson.Object(rawjson.F("notifications", rawjson.Object(filter...))), Handler: s}
	if failure := c.Send(&s.call, nil); failure != nil {
		return failure
	}
	c.watches.stream = s
	opening, _ := awaitFor(ctx, s.opened, acknowledgeTimeout)
	return opening.err
}

// listenStream is the handler of a listen request.
type listenStream struct {
	Listener
	conn   *Conn
	call   Call
	once   sync.Once
	opened chan outcome
}

func (s *listenStream) Notify(*wire.Frame, *wire.Batch) { s.once.Do(func() { s.opened <- outcome{} }) }

func (s *listenStream) Reply(f *wire.Frame, _ *wire.Batch) { s.ended(f.Err()) }

func (s *listenStream) Fail(failure *Failure) { s.ended(failure) }

// ended has a stream that was open opened again. One that was refused is not tried again.
func (s *listenStream) ended(err error) {
	wasOpen := true
	s.once.Do(func() {
		wasOpen = false
		s.opened <- outcome{err: err}
	})
	if wasOpen {
		time.AfterFunc(reopenPause, func() { s.conn.changes.note(listsChanged | watchesLost) })
	}
}
