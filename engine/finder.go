package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/search"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const maxHits = 50

// mergedCatalog is a catalogue with its search index, which is built when first needed.
type mergedCatalog struct {
	*catalog.Catalog
	index func() *toolIndex
	// preparing is set while the index is built and embedded, and stays set once that has succeeded.
	preparing atomic.Bool
}

type toolIndex struct {
	*search.Index
	entries []*catalog.Entry
}

func newMergedCatalog(merged *catalog.Catalog, settings schema.Search) *mergedCatalog {
	return &mergedCatalog{Catalog: merged, index: sync.OnceValue(func() *toolIndex {
		entries := slices.DeleteFunc(slices.Clone(merged.Lists[catalog.Tool]), func(e *catalog.Entry) bool { return e.Withheld() })
		docs := make([]search.Doc, len(entries))
		for i, e := range entries {
			docs[i] = search.Doc{Server: e.Namespace, Name: e.Name, Definition: e.Definition}
		}
		return &toolIndex{search.Build(docs, settings), entries}
	})}
}

// prepareSearch readies the index in the background, so that no search waits for it.
func (g *Gateway) prepareSearch(snap *snapshot) {
	if !snap.catalog.preparing.Swap(true) {
		g.workers.start(func() { g.embed(g.ctx, snap.catalog) })
	}
}

func (g *Gateway) embed(ctx context.Context, merged *mergedCatalog) {
	if err := merged.index().Embed(ctx, vectorCache{g.Store.Local}); err != nil && ctx.Err() == nil {
		g.log.Warn("the embedder failed, and the built-in ranking stands in", "error", err)
		time.AfterFunc(10*time.Second, func() { merged.preparing.Store(false) }) // a later search tries again
	}
}

// vectorCache keeps embeddings between runs.
type vectorCache struct{ records store.Records }

const vectorKind, vectorsFor = "vector", 180 * 24 * time.Hour

func (c vectorCache) Get(ctx context.Context, key string) ([]byte, error) {
	return c.records.Get(ctx, vectorKind, key)
}

func (c vectorCache) Put(ctx context.Context, key string, value []byte) error {
	return c.records.Put(ctx, vectorKind, key, value, vectorsFor)
}

// beginTool returns the call that a tools/call stands for, or answers it if it is one of the gateway's own tools.
func (g *Gateway) beginTool(r *host.Request, batch *wire.Batch) *call {
	c := g.begin(r, catalog.Tool, r.Params, batch)
	if c == nil || c.name[0] != catalog.OwnNamespace[0] {
		return c
	}
	for range 2 { // the generic tool may name another of the gateway's own, but not itself
		var answer func(*view, context.Context, *call) wire.Frame
		switch own, _ := catalog.OwnName(g.Config(), string(c.name)); own {
		case "search_tools":
			answer = (*view).searchTools
		case "describe_tool":
			answer = (*view).describeTool
		case "list_servers":
			answer = (*view).listServers
		case "call_tool":
			if err := c.unwrap(); err != nil {
				r.Reply(toolError(err.Error(), nil), batch)
				return nil
			}
			continue
		default:
			return c
		}
		g.aside(r, func(ctx context.Context) { r.Reply(answer(g.settledSnapshot(ctx, r).view(r.Caller), ctx, c), nil) })
		return nil
	}
	r.Reply(toolError("call_tool cannot call itself; give it the name of the tool to run", nil), batch)
	return nil
}

// unwrap makes a call of the generic tool the call that it describes.
func (c *call) unwrap() error {
	if err := wire.CheckCase(c.args, "name", "arguments"); err != nil {
		return err
	}
	name, args := c.args.Get("name").Text(), c.args.Get("arguments")
	if len(name) == 0 {
		return errors.New("name must be the name of a tool, as a string")
	}
	if args.IsString() {
		var err error
		if args, err = wire.ParseObject([]byte(args.Str())); err != nil {
			return fmt.Errorf("arguments is a string that does not hold a JSON object: %w", err)
		}
	} else if args.IsNull() {
		args = wire.Empty
	} else if !args.IsObject() {
		return errors.New("arguments must be an object, or a JSON string of one")
	}
	c.name, c.args, c.generic = name, args, true
	return nil
}

func structured(value rawjson.Value) wire.Frame {
	return wire.Frame{Result: rawjson.Object(
		rawjson.F("content", rawjson.Array(wire.TextBlock(string(value)))), rawjson.F("structuredContent", value),
	)}
}

func (v *view) search(ctx context.Context, query string, limit int) (found []*catalog.Entry) {
	index := v.snap.catalog.index()
	for _, hit := range index.Search(ctx, query, limit, func(doc int) bool { return v.usable[index.entries[doc].Index] }) {
		found = append(found, index.entries[hit.Doc])
	}
	return found
}

func (v *view) searchTools(ctx context.Context, c *call) wire.Frame {
	query := c.args.Get("query").Str()
	if strings.TrimSpace(query) == "" {
		return toolError("query must say, in a few words, what the tool should do", nil)
	}
	limit := search.DefaultLimit
	if n, err := strconv.ParseFloat(strings.Trim(string(c.args.Get("limit")), `"`), 64); err == nil && n >= 1 {
		limit = int(min(n, maxHits))
	}
	c.g.prepareSearch(v.snap)
	found := v.search(ctx, query, limit)
	hits := make([]rawjson.Value, len(found))
	for i, e := range found {
		description, parameters := search.Summary(e.Definition)
		hits[i] = rawjson.Object(
			rawjson.F("name", rawjson.String(e.Exposed)), rawjson.F("id", rawjson.String(e.ID)),
			rawjson.F("description", rawjson.String(description)), rawjson.F("inputSchema", parameters),
		)
	}
	v.addToWorkingSet(c, found)
	return structured(rawjson.Object(rawjson.F("tools", rawjson.Array(hits...))))
}

// addToWorkingSet lists found tools for a legacy session. A modern host's list may not depend on earlier calls.
func (v *view) addToWorkingSet(c *call, found []*catalog.Entry) {
	session, limit := c.request.Session, v.snap.Config.Search.WorkingSet
	if session == nil || !v.searching || limit == 0 || len(found) == 0 {
		return
	}
	if err := session.Change(func(state *host.State) {
		set := state.WorkingSet
		for _, e := range slices.Backward(found) { // the best is dropped last
			set = append(without(set, e.ID), e.ID)
		}
		state.WorkingSet = set[max(0, len(set)-limit):]
	}); err != nil {
		c.g.log.Warn("found tools could not join the session's list", "error", err)
	}
}

func (v *view) describeTool(_ context.Context, c *call) wire.Frame {
	name := c.args.Get("name")
	e := v.snap.catalog.Find(catalog.Tool, name.Text())
	if e == nil || !v.usable[e.Index] {
		return toolError(v.unknown(catalog.Tool, name.Str()), nil)
	}
	return structured(v.snap.catalog.Definition(e).With(rawjson.F("id", rawjson.String(e.ID))))
}

func (v *view) listServers(_ context.Context, c *call) wire.Frame {
	tools, prompts, resources := v.counts(catalog.Tool), v.counts(catalog.Prompt), v.counts(catalog.Resource, catalog.Template)
	var servers []rawjson.Value
	for _, namespace := range slices.Sorted(maps.Keys(v.snap.routes)) {
		r := v.snap.routes[namespace]
		if tools[namespace]+prompts[namespace]+resources[namespace] == 0 && !v.couldUse(c.request.Caller, namespace) {
			continue
		}
		servers = append(servers, rawjson.Object(
			rawjson.F("name", rawjson.String(namespace)), rawjson.F("status", rawjson.String(string(r.Phase))),
			rawjson.F("tools", rawjson.Int(int64(tools[namespace]))), rawjson.F("prompts", rawjson.Int(int64(prompts[namespace]))),
			rawjson.F("resources", rawjson.Int(int64(resources[namespace]))),
		))
	}
	return structured(rawjson.Object(rawjson.F("servers", rawjson.Array(servers...))))
}

// couldUse reports whether the caller would have tools of an upstream that now offers none.
func (v *view) couldUse(caller *schema.Caller, namespace string) bool {
	shelf := v.snap.routes[namespace].shelf
	if shelf == nil {
		return v.snap.policy.Listable(caller, schema.ScopeTool, namespace+":*")
	}
	return slices.ContainsFunc(shelf.Items, func(item catalog.Item) bool {
		return item.Kind == catalog.Tool && v.snap.policy.Listable(caller, schema.ScopeTool, item.ID)
	})
}
