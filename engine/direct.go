package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/search"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Call serves one request for a tool, prompt or resource as if a legacy host had sent it. A resource's name is ns:uri.
func (g *Gateway) Call(ctx context.Context, caller *schema.Caller, kind catalog.Kind, name string, args rawjson.Value) wire.Frame {
	method := wire.CallTool
	switch namespace, uri, _ := strings.Cut(name, ":"); {
	case kind == catalog.Prompt:
		method = wire.GetPrompt
	case kind == catalog.Resource && g.Config().Upstreams[namespace] != nil && !strings.HasPrefix(uri, "//"):
		method, name, args = wire.ReadResource, catalog.Qualify(namespace, uri), nil
	case kind == catalog.Resource:
		method, args = wire.ReadResource, nil
	}
	r, replies := host.Direct(ctx, caller, method, rawjson.Object(rawjson.F(kind.NameKey(), rawjson.String(name)), rawjson.F("arguments", args)))
	g.Serve([]*host.Request{r}, nil)
	reply := <-replies // the end of ctx brings one too
	g.pinVariants(ctx)
	return reply
}

// Survey is what every upstream offers right now.
type Survey struct {
	Upstreams []UpstreamStatus
	// Items are all definitions, whether or not the caller may use them, by namespace, kind and name.
	Items []ItemStatus
	// Tools are those that the caller may use.
	Tools []Tool

	view *view
}

// Tool is a tool as a host gets it.
type Tool struct {
	Namespace string `json:"namespace"`
	// ID is ns:tool, and Name is what hosts see.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Tokens estimates what the definition costs in a model's context.
	Tokens     int           `json:"tokens"`
	Definition rawjson.Value `json:"definition"`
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
	g.pinVariants(ctx)
	survey := &Survey{view: snap.view(caller)}
	survey.Tools = survey.tools(survey.view.entries[catalog.Tool])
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
		definition := s.view.definition(e, true)
		tools[i] = Tool{e.Namespace, e.ID, e.Exposed, search.Tokens(definition), definition}
	}
	return tools
}

// Cost is what the caller's tools take of a model's context, in estimated tokens.
type Cost struct {
	Upstreams []UpstreamCost `json:"upstreams"`
	Tokens    int            `json:"tokens"`
	// Searching says that a host gets the search in place of the tools, and ListedTokens is what it does get.
	Searching    bool `json:"searching"`
	ListedTokens int  `json:"listed_tokens"`
}

// UpstreamCost is one upstream's part of that.
type UpstreamCost struct {
	Namespace string         `json:"namespace"`
	Phase     upstream.Phase `json:"status"`
	// Tools are those that the caller may use, and Denied those that no rule would let it.
	Tools  int `json:"tools"`
	Denied int `json:"denied"`
	// Quarantined counts definitions of every kind.
	Quarantined int `json:"quarantined"`
	Tokens      int `json:"tokens"`
}

// Cost sums the survey's tools by upstream, in the order of Upstreams.
func (s *Survey) Cost() Cost {
	cost := Cost{
		Upstreams: make([]UpstreamCost, len(s.Upstreams)),
		Searching: s.view.searching, ListedTokens: search.Tokens(s.view.list(catalog.Tool, true, nil)),
	}
	parts := map[string]*UpstreamCost{}
	for i, u := range s.Upstreams {
		cost.Upstreams[i] = UpstreamCost{Namespace: u.Namespace, Phase: u.Phase}
		parts[u.Namespace] = &cost.Upstreams[i]
	}
	for namespace, r := range s.view.snap.routes {
		for i := 0; r.Conn != nil && i < len(r.shelf.Items); i++ {
			if item := &r.shelf.Items[i]; item.Quarantined() {
				parts[namespace].Quarantined++
			} else if item.Kind == catalog.Tool && !item.Withheld() {
				parts[namespace].Denied++ // unless it turns out below to be usable
			}
		}
	}
	for _, tool := range s.Tools {
		part := parts[tool.Namespace]
		part.Tools, part.Denied, part.Tokens, cost.Tokens = part.Tools+1, part.Denied-1, part.Tokens+tool.Tokens, cost.Tokens+tool.Tokens
	}
	return cost
}

// Search ranks a survey's tools as the search tool would, once its embedder has done its work.
func (g *Gateway) Search(ctx context.Context, survey *Survey, query string, limit int) []Tool {
	g.embed(ctx, survey.view.snap.catalog)
	return survey.tools(survey.view.search(ctx, query, limit))
}
