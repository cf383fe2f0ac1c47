package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/upstream"
)

// noteFirstSights needs the vetting lock.
func (s *server) noteFirstSights(tools []pins.Tool, verdicts []pins.Verdict) {
	for i, verdict := range verdicts {
		if verdict.New && verdict.Status == pins.Pinned && s.g.options.Mode == ModeCommand {
			if s.firstSights == nil {
				s.firstSights = map[string]bool{}
			}
			s.firstSights[tools[i].Name] = true
		}
	}
}

// pinVariants completes the first sights of a command. A command offers every client feature, a host perhaps fewer,
// and a legacy server may word its tools by that. Asking now, rather than trusting what a host is told later,
// leaves a server no time in which to change a tool unnoticed.
func (g *Gateway) pinVariants(ctx context.Context) {
	var asking sync.WaitGroup
	for _, s := range g.servers() {
		s.vetting.Lock()
		first, state := s.firstSights, s.state.Load()
		s.firstSights = nil
		s.vetting.Unlock()
		if len(first) > 0 && state.Listing != nil && !state.Listing.Revision.Modern() {
			asking.Go(func() { s.pinVariants(ctx, first, state.shelf.Tools()) })
		}
	}
	asking.Wait()
}

func (s *server) pinVariants(ctx context.Context, first map[string]bool, pinned []pins.Tool) {
	known := map[string]bool{}
	for _, tool := range pinned {
		known[tool.Fingerprint] = true
	}
	for i, offered := range lesserOffers(s.capabilities) {
		variants := slices.DeleteFunc(s.toolsOffering(ctx, offered), func(t pins.Tool) bool { return !first[t.Name] || known[t.Fingerprint] })
		if len(variants) == 0 && i == 0 {
			return // as for most servers, no features and all of them make no difference
		}
		if err := s.g.Pins.AddVariants(ctx, s.namespace, s.g.Table().withoutSecrets(variants)); err != nil {
			s.log.Warn("the tools as other hosts get them could not be pinned", "error", err)
			return
		}
		for _, tool := range variants {
			known[tool.Fingerprint] = true
		}
		s.reportPins(s.g.Table(), variants, slices.Repeat([]pins.Verdict{{Status: pins.Pinned, New: true}}, len(variants)))
	}
}

// lesserOffers returns what a host with fewer of these features might offer, beginning with none.
func lesserOffers(all rawjson.Value) []rawjson.Value {
	offers := []rawjson.Value{rawjson.Object()}
	for name, settings := range all.Members() {
		forms := []rawjson.Value{settings}
		if settings.Get("url") != nil { // elicitation, which older hosts have by form alone
			forms = []rawjson.Value{rawjson.Object(), settings}
		}
		without := offers
		for _, form := range forms {
			for _, offer := range without {
				offers = append(offers, offer.With(rawjson.F(string(name), form)))
			}
		}
	}
	return offers[:len(offers)-1] // the last is all
}

// toolsOffering connects once more, to list the tools for a host with these capabilities. It returns none if that fails.
func (s *server) toolsOffering(ctx context.Context, capabilities rawjson.Value) []pins.Tool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var listing *upstream.Listing
	options := s.instanceOptions(s.state.Load().Listing)
	options.Capabilities, options.Log = capabilities, slog.New(slog.DiscardHandler)
	options.Report = func(status upstream.Status) {
		if listing == nil {
			listing = status.Listing
		}
		cancel()
	}
	if upstream.New(options).Run(ctx); listing == nil {
		return nil
	}
	var tools []pins.Tool
	for _, definition := range listing.Tools {
		if fingerprint, err := pins.Fingerprint(definition); err == nil { // the others are never served
			tools = append(tools, pins.Tool{Name: definition.Get("name").Str(), Fingerprint: fingerprint, Definition: definition})
		}
	}
	return tools
}
