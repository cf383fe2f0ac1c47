package engine

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/search"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// firstListWait is how long after a principal's first request its lists wait for upstreams that have none saved.
	firstListWait = 5 * time.Second
	// maxInstructions bounds what all servers together add to the model's context in the handshake.
	maxInstructions = 32 << 10
)

// view is what one caller may see of a snapshot.
type view struct {
	snap  *snapshot
	names []string
	// entries are those that the caller could be allowed, and that are neither withheld nor down.
	entries [catalog.Listed][]*catalog.Entry
	// usable is the same for tools, by index.
	usable    []bool
	searching bool
	// always are the tools that stay listed beside the search.
	always []*catalog.Entry
	// results are the list results, encoded when first asked for: for legacy hosts, and for modern ones.
	results [catalog.Listed][2]struct {
		once  sync.Once
		value rawjson.Value
	}
}

func (s *snapshot) view(caller *schema.Caller) *view {
	s.viewsMu.Lock()
	defer s.viewsMu.Unlock()
	for _, v := range s.views {
		if slices.Equal(v.names, caller.Names) {
			return v
		}
	}
	v := &view{snap: s, names: caller.Names, usable: make([]bool, len(s.catalog.Lists[catalog.Tool]))}
	for kind, list := range s.catalog.Lists {
		for _, e := range list {
			if !e.Withheld() && s.routes[e.Namespace].Phase != upstream.Down && s.policy.Listable(caller, e.Kind.Scope(), e.ID) {
				v.entries[kind] = append(v.entries[kind], e)
			}
		}
	}
	for _, e := range v.entries[catalog.Tool] {
		v.usable[e.Index] = true
	}
	limit := s.Config.Search.MaxToolsExposed
	v.searching = limit == 0 || len(v.entries[catalog.Tool]) > limit
	for _, e := range v.entries[catalog.Tool] {
		if v.searching && slices.ContainsFunc(s.Config.Search.Always, func(pattern schema.Text) bool { return schema.Match(pattern.Value, e.ID) }) {
			v.always = append(v.always, e)
		}
	}
	s.views = append(s.views, v)
	return v
}

// list returns the result of a list request. Session may be nil.
func (v *view) list(kind catalog.Kind, modern bool, session *host.Session) rawjson.Value {
	if kind == catalog.Tool && v.searching && session != nil {
		if found := session.State().WorkingSet; len(found) > 0 {
			return v.encode(kind, modern, found)
		}
	}
	result := &v.results[kind][0]
	if modern && kind == catalog.Tool {
		result = &v.results[kind][1]
	}
	result.once.Do(func() { result.value = v.encode(kind, modern, nil) })
	return result.value
}

func (v *view) encode(kind catalog.Kind, modern bool, workingSet []string) rawjson.Value {
	cfg, entries := v.snap.Config, v.entries[kind]
	var definitions []rawjson.Value
	if kind == catalog.Tool && v.searching {
		definitions = search.FixedTools(cfg.Gateway.Separator)
		entries = slices.Clone(v.always)
		for _, id := range workingSet {
			if e := v.snap.catalog.Find(kind, []byte(id)); e != nil && e.ID == id && v.usable[e.Index] && !slices.Contains(entries, e) {
				entries = append(entries, e)
			}
		}
	}
	for _, e := range entries {
		definitions = append(definitions, v.definition(e, modern))
	}
	if kind == catalog.Tool && v.searching {
		slices.SortFunc(definitions, func(a, b rawjson.Value) int { return bytes.Compare(a.Get("name").Text(), b.Get("name").Text()) })
	}
	return rawjson.Object(rawjson.F(kind.ListKey(), rawjson.Array(definitions...)))
}

func (v *view) definition(e *catalog.Entry, modern bool) rawjson.Value {
	definition := v.snap.catalog.Definition(e)
	if !modern && e.Kind == catalog.Tool && host.WrapsOutput(definition) {
		return host.LegacyTool(definition)
	}
	return definition
}

// counts returns how many of the view's entries of a kind each upstream has.
func (v *view) counts(kinds ...catalog.Kind) map[string]int {
	counts := map[string]int{}
	for _, kind := range kinds {
		for _, e := range v.entries[kind] {
			counts[e.Namespace]++
		}
	}
	return counts
}

// Greet starts the caller's upstreams and returns the instructions of those that it may use, as far as they are known.
func (g *Gateway) Greet(caller *schema.Caller, client *host.Client) string {
	snap := g.workspace(caller, client).current.Load()
	if len(snap.catalog.Instructions) == 0 {
		return ""
	}
	v := snap.view(caller)
	budget := maxInstructions
	if v.searching {
		budget /= 8 // the point of searching is a small context
	}
	offered := v.counts(catalog.Tool, catalog.Prompt, catalog.Resource, catalog.Template)
	var parts []string
	for _, item := range snap.catalog.Instructions {
		if text := item.Definition.Str(); !item.Withheld() && offered[item.Namespace] > 0 && len(text) <= budget {
			parts, budget = append(parts, "# Server "+item.Namespace+"\n\n"+text), budget-len(text)
		}
	}
	return strings.Join(parts, "\n\n")
}

// settledSnapshot waits, at most until the first list is due, for a snapshot in which no upstream's list is still unknown.
func (g *Gateway) settledSnapshot(ctx context.Context, r *host.Request) *snapshot {
	ws := g.workspace(r.Caller, r.Client)
	ctx, cancel := context.WithDeadline(ctx, ws.born.Add(firstListWait))
	defer cancel()
	for {
		snap := ws.current.Load()
		if snap.settled {
			return snap
		}
		select {
		case <-snap.outdated:
		case <-ctx.Done():
			ws.listedEarly.Store(true)
			return ws.current.Load()
		}
	}
}

func (g *Gateway) list(r *host.Request, kind catalog.Kind, batch *wire.Batch) {
	if cursor := r.Params.Get("cursor"); !cursor.IsNull() && string(cursor) != `""` {
		r.Reply(wire.Errorf(wire.CodeInvalidParams, "invalid cursor: the gateway gives each list as one page"), batch)
		return
	}
	reply := func(snap *snapshot, batch *wire.Batch) {
		r.Reply(wire.Frame{Result: snap.view(r.Caller).list(kind, r.Client.Revision.Modern(), r.Session)}, batch)
	}
	if snap := g.workspace(r.Caller, r.Client).current.Load(); snap.settled {
		reply(snap, batch)
	} else {
		g.aside(r, func(ctx context.Context) { reply(g.settledSnapshot(ctx, r), nil) })
	}
}

// announce tells each of a workspace's hosts which of its lists have changed.
func (g *Gateway) announce(ws *workspace) {
	old, snap := ws.announced, ws.current.Load()
	ws.announced = snap
	if g.options.Mode != ModeCommand && !snap.starting() && snap.view(ws.caller.Load()).searching {
		g.prepareSearch(snap)
	}
	// No host has been given a list yet, so there is nothing to correct.
	if ws.everSettled = ws.everSettled || old.settled; old == snap || !ws.everSettled && !ws.listedEarly.Load() && time.Since(ws.born) < firstListWait {
		return
	}
	type pair struct {
		before, after *view
		kind          catalog.Kind
	}
	compared := map[pair]bool{}
	for _, session := range ws.joined() {
		before, after := old.view(session.Caller()), snap.view(session.Caller())
		differs := func(kind catalog.Kind) bool {
			if kind == catalog.Tool && len(session.State().WorkingSet) > 0 {
				return !bytes.Equal(before.list(kind, false, session), after.list(kind, false, session))
			}
			key := pair{before, after, kind}
			if _, known := compared[key]; !known {
				compared[key] = !bytes.Equal(before.list(kind, false, nil), after.list(kind, false, nil))
			}
			return compared[key]
		}
		if differs(catalog.Tool) {
			session.ListChanged(wire.ToolsChanged)
		}
		if differs(catalog.Prompt) {
			session.ListChanged(wire.PromptsChanged)
		}
		if differs(catalog.Resource) || differs(catalog.Template) {
			session.ListChanged(wire.ResourcesChanged)
		}
	}
}
