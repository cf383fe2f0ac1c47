package engine

import (
	"context"
	"maps"
	"slices"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Request serves one request as if a legacy host had sent it, for the command line.
func (g *Gateway) Request(ctx context.Context, caller *schema.Caller, method string, params rawjson.Value) wire.Frame {
	r, replies := host.Direct(ctx, caller, method, params)
	g.Serve([]*host.Request{r}, nil)
	return <-replies // the end of ctx brings one too
}

// Survey is what every upstream offers right now.
type Survey struct {
	Upstreams []UpstreamStatus
	// Items are all definitions, whether or not the caller may use them, by namespace, kind and name.
	Items []ItemStatus
	// Tools are those that the caller may use, and Searching says that a host would get the search in their place.
	Tools     []Tool
	Searching bool

	view *view
}

// Tool is a tool as a host gets it.
type Tool struct {
	Namespace, ID, Name string
	Definition          rawjson.Value
}

// Survey starts every upstream, and waits until each has given its list or failed.
func (g *Gateway) Survey(ctx context.Context, caller *schema.Caller) (*Survey, error) {
	ws := g.workspace(caller, &host.Client{})
	snap := ws.current.Load()
	for ; slices.ContainsFunc(slices.Collect(maps.Values(snap.routes)), route.pending); snap = ws.current.Load() {
		for _, r := range snap.routes {
			r.server.wake()
		}
		select {
		case <-snap.outdated: // each start is bounded by its start_timeout
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	survey := &Survey{view: snap.view(caller)}
	survey.Searching, survey.Tools = survey.view.searching, survey.tools(survey.view.entries[catalog.Tool])
	for _, namespace := range slices.Sorted(maps.Keys(snap.routes)) {
		r := snap.routes[namespace]
		survey.Upstreams = append(survey.Upstreams, r.server.status(snap.Table, r.serverState))
		for i := 0; r.Conn != nil && i < len(r.shelf.Items); i++ {
			survey.Items = append(survey.Items, itemStatus(snap.Table, &r.shelf.Items[i]))
		}
	}
	return survey, nil
}

func (s *Survey) tools(entries []*catalog.Entry) []Tool {
	tools := make([]Tool, len(entries))
	for i, e := range entries {
		tools[i] = Tool{e.Namespace, e.ID, e.Exposed, s.view.definition(e, true)}
	}
	return tools
}

// Search ranks a survey's tools as the search tool would, once its embedder has done its work.
func (g *Gateway) Search(ctx context.Context, survey *Survey, query string, limit int) []Tool {
	g.embed(ctx, survey.view.snap.catalog)
	return survey.tools(survey.view.search(ctx, query, limit))
}
