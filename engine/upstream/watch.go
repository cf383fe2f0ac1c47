package upstream

import (
	"context"
	"errors"
	"net/http"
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

// Refusals has, by URI, why a server will not announce changes to a resource.
type Refusals map[string]error

// declines is isRefusal for a subscription, where 403 may concern just one resource.
func declines(err error) bool {
	failure, failed := errors.AsType[*Failure](err)
	return isRefusal(err) || failed && failure.httpStatus == http.StatusForbidden
}

// watch makes the server announce changes to its lists, and to exactly the resources that wanted returns,
// sorted, but for those that it refuses. With afresh, what it was asked before is taken as forgotten.
func (c *Conn) watch(ctx context.Context, wanted func() []string, afresh bool) (Refusals, error) {
	w := &c.watches
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	g := c.greeting.Load()
	var uris []string
	if g.capabilities.Get("resources").Get("subscribe").IsTrue() {
		uris = wanted()
	}
	if afresh {
		w.uris = nil
	} else if slices.Equal(uris, w.uris) {
		return nil, nil
	}
	var kept, added []string
	for _, uri := range uris {
		if _, have := slices.BinarySearch(w.uris, uri); have {
			kept = append(kept, uri)
		} else {
			added = append(added, uri)
		}
	}
	refused := Refusals{}
	if !g.revision.Modern() {
		return refused, c.subscribe(ctx, kept, added, refused)
	}
	// A server takes a stream whole or not at all, and one host's URI must not cost the others theirs.
	err := c.listen(ctx, g, uris)
	if declines(err) && len(added) > 0 {
		if err = c.listen(ctx, g, kept); err == nil {
			err = c.listenAlso(ctx, g, added, refused)
		}
	}
	return refused, err
}

// subscribe leaves a legacy server with the subscriptions that are kept, and those added that it accepts.
func (c *Conn) subscribe(ctx context.Context, kept, added []string, refused Refusals) (failure error) {
	request := func(method, uri string) error {
		_, err := c.request(ctx, method, rawjson.Object(rawjson.F("uri", rawjson.String(uri))))
		return err
	}
	for _, uri := range c.watches.uris {
		if _, want := slices.BinarySearch(kept, uri); !want {
			_ = request(wire.Unsubscribe, uri) // if this fails, the updates that keep coming match no subscription and are dropped
		}
	}
	for _, uri := range added {
		switch err := request(wire.Subscribe, uri); {
		case err == nil:
			kept = append(kept, uri)
		case declines(err):
			refused[uri] = err
		default:
			failure = err
		}
	}
	slices.Sort(kept)
	c.watches.uris = kept
	return failure
}

// listenAlso adds to the stream as many of uris as the server accepts, finding the others by halves.
func (c *Conn) listenAlso(ctx context.Context, g *greeting, uris []string, refused Refusals) error {
	err := c.listen(ctx, g, slices.Sorted(slices.Values(slices.Concat(c.watches.uris, uris))))
	switch {
	case !declines(err):
		return err
	case len(uris) == 1:
		refused[uris[0]] = err
		return nil
	}
	if err := c.listenAlso(ctx, g, uris[:len(uris)/2], refused); err != nil {
		return err
	}
	return c.listenAlso(ctx, g, uris[len(uris)/2:], refused)
}

// listen opens a modern server's listen stream. The one that it replaces also tells of changed tools, so it is closed only after that.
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
	var s *listenStream
	if len(filter) > 0 {
		s = &listenStream{Listener: c.options.Stray, conn: c, opened: make(chan outcome, 1)}
		s.call = Call{Method: wire.Listen, Params: rawjson.Object(rawjson.F("notifications", rawjson.Object(filter...))), Handler: s}
		if failure := c.Send(&s.call, nil); failure != nil {
			return failure
		}
		opening, settled := awaitFor(ctx, s.opened, acknowledgeTimeout)
		if !settled {
			s.Notify(nil, nil) // it now counts as open, so a late refusal has it opened again
			opening = <-s.opened
		}
		if opening.err != nil {
			c.Cancel(&s.call, "it did not open")
			return opening.err
		}
	}
	if old := c.watches.stream; old != nil {
		c.Cancel(&old.call, "replaced")
	}
	c.watches.stream, c.watches.uris = s, uris
	return nil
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
