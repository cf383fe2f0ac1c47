package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	maxPages     = 2_000
	maxListItems = 100_000
	// otherListsGrace is how long a report waits for prompts and resources once the tools are in.
	otherListsGrace = 2 * time.Second
)

// Listing is everything that a server offers, as it gave it. It is not modified once reported.
type Listing struct {
	Revision     wire.Revision
	Capabilities rawjson.Value
	Instructions string
	Tools        []rawjson.Value
	Prompts      []rawjson.Value
	Resources    []rawjson.Value
	Templates    []rawjson.Value

	// edition counts the changes to tools that were announced before the listing was asked for.
	edition uint64
}

// OffersSubscriptions reports whether the server tells of changes to single resources.
func (l *Listing) OffersSubscriptions() bool {
	return l.Capabilities.Get("resources").Get("subscribe").IsTrue()
}

// change is a set of things that must be fetched or set up again.
type change uint32

const (
	toolsChanged change = 1 << iota
	promptsChanged
	resourcesChanged
	watchesChanged
	watchesLost

	listsChanged = toolsChanged | promptsChanged | resourcesChanged
)

// changes gathers what a connection's supervisor has yet to act on.
type changes struct {
	due     atomic.Uint32
	edition atomic.Uint64
	wake    chan struct{}
}

func (c *changes) note(what change) {
	if what&toolsChanged != 0 {
		c.edition.Add(1)
	}
	c.due.Or(uint32(what))
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Outdated reports whether the server has announced a change to its tools that l does not show.
func (c *Conn) Outdated(l *Listing) bool { return c.changes.edition.Load() != l.edition }

// list returns a copy of l with the changed lists fetched again. A failure to list
// prompts or resources keeps the old ones, since it must not cost a server its tools.
func (c *Conn) list(ctx context.Context, l Listing, what change) (*Listing, error) {
	g := c.greeting.Load()
	l.Revision, l.Capabilities, l.Instructions = g.revision, g.capabilities, g.instructions

	othersCtx, cutShort := context.WithCancel(ctx)
	defer cutShort()
	var others sync.WaitGroup
	fetch := func(kind change, capability, method, key string, into *[]rawjson.Value) {
		if what&kind == 0 || !g.offers(capability) {
			return
		}
		others.Go(func() {
			switch items, err := c.drain(othersCtx, method, key); {
			case err == nil:
				*into = items
			case ctx.Err() == nil && othersCtx.Err() != nil:
				c.changes.note(kind)
			case ctx.Err() == nil:
				c.options.Log.Warn("listing failed", "method", method, "error", err)
			}
		})
	}
	fetch(promptsChanged, "prompts", wire.ListPrompts, "prompts", &l.Prompts)
	fetch(resourcesChanged, "resources", wire.ListResources, "resources", &l.Resources)
	fetch(resourcesChanged, "resources", wire.ListTemplates, "resourceTemplates", &l.Templates)

	var err error
	if what&toolsChanged != 0 {
		l.edition = c.changes.edition.Load()
		// A server that declares nothing at all is still asked for tools.
		if g.offers("tools") || !g.offers("prompts") && !g.offers("resources") {
			l.Tools, err = c.drain(ctx, wire.ListTools, "tools")
		}
	}
	listed := make(chan struct{})
	go func() {
		defer close(listed)
		others.Wait()
	}()
	// Calls wait for a listing of the tools, so that waits only briefly for the other lists.
	if what&toolsChanged != 0 || c.awaitUrgency(listed, l.edition) {
		defer time.AfterFunc(otherListsGrace, cutShort).Stop()
	}
	<-listed
	if err != nil {
		return nil, fmt.Errorf("%s failed: %w", wire.ListTools, err)
	}
	return &l, nil
}

// awaitUrgency reports whether the tools change, or the connection breaks, before listed is closed.
func (c *Conn) awaitUrgency(listed <-chan struct{}, edition uint64) bool {
	defer func() {
		if c.changes.due.Load() != 0 {
			c.changes.note(0) // the supervisor's wake-up may have been taken here
		}
	}()
	for c.changes.edition.Load() == edition {
		select {
		case <-listed:
			return false
		case <-c.broken:
			return true
		case <-c.changes.wake:
		}
	}
	return true
}

// drain fetches every page of a list, up to the limits.
func (c *Conn) drain(ctx context.Context, method, key string) (items []rawjson.Value, _ error) {
	var params rawjson.Value
	seen, size := map[string]bool{}, 0
	for {
		result, err := c.request(ctx, method, params)
		if refusal, ok := errors.AsType[*wire.RemoteError](err); ok && refusal.Code == wire.CodeMethodNotFound {
			return items, nil
		} else if err != nil {
			return nil, err
		}
		for item := range result.Get(key).Elements() {
			if len(items) < maxListItems {
				items = append(items, item)
			}
		}
		cursor := result.Get("nextCursor")
		if cursor.IsNull() || seen[string(cursor)] {
			return items, nil
		}
		seen[string(cursor)] = true
		if size += len(result); len(seen) >= maxPages || len(items) >= maxListItems || size > c.options.maxResult() {
			c.options.Log.Warn("a list is too long, and the rest is left out", "method", method, "kept", len(items))
			return items, nil
		}
		params = rawjson.Object(rawjson.F("cursor", cursor))
	}
}
