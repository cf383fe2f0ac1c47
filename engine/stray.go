package engine

import (
	"context"
	"net/url"
	"path/filepath"
	"strings"

	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// stray hears what an upstream sends outside any call. Of a shared one, only resource updates reach anybody.
type stray struct{ *server }

func (s stray) Notify(f *wire.Frame, _ *wire.Batch) {
	table := s.g.Table()
	switch params := s.g.screenNotice(table, s.settings(table), s.namespace+":", f); {
	case params == nil:
	case f.Method == wire.ResourceUpdated:
		s.updated(params)
	case s.owner != nil:
		for _, session := range s.owner.joined() {
			session.Notify(f.Method, params)
		}
	}
}

// updated tells the subscribers of a resource, and those of any resource that it lies beneath.
func (s stray) updated(params rawjson.Value) {
	subscribers, uri := s.subscribers.Load(), params.Get("uri").Str()
	if subscribers == nil || len(uri) > maxWatchedURI {
		return
	}
	for end := len(uri); end > 0; end-- {
		if end < len(uri) && uri[end] != '/' && uri[end-1] != '/' {
			continue
		}
		for _, sub := range (*subscribers)[uri[:end]] {
			snap := sub.ws.current.Load()
			if snap.guard != nil && end < len(uri) {
				continue // the central server was asked only about the URI that is subscribed to
			}
			if s.g.mayWatch(s.g.ctx, snap, sub.session.Caller(), snap.catalog.Resource(s.namespace, uri)) != policy.Deny {
				meta := params.Get("_meta").With(rawjson.F(wire.MetaSubscriptionID, nil))
				if len(meta) == len(wire.Empty) {
					meta = nil
				}
				sub.session.Notify(wire.ResourceUpdated, params.With(rawjson.F("uri", rawjson.String(sub.exposed+uri[end:])), rawjson.F("_meta", meta)))
			}
		}
	}
}

func (s stray) Ask(f *wire.Frame, answer func(wire.Frame)) (withdraw func()) {
	q := question{f.Method, f.Params.Clone()}
	return s.g.askAside(answer, func(ctx context.Context) wire.Frame {
		table := s.g.Table()
		u := s.settings(table)
		if refusal := q.permitted(s.namespace, u); refusal != nil {
			return *refusal
		}
		reply := wire.Errorf(wire.CodeInternal, "no host can be asked now")
		if s.owner != nil {
			if session := s.owner.newest(func(session *host.Session) bool { return session.CanAsk(q.method, q.params) }); session != nil {
				if refusal := s.g.scanQuestion(ctx, table, u, s.namespace+":", s.principal(), q); refusal != nil {
					return *refusal
				}
				reply = q.redacted(table, u).put(ctx, session)
			}
		}
		if reply.Error != nil && q.method == wire.ListRoots {
			return configuredRoots(schema.ExpandPrincipal(u.BaseDir, s.principal()))
		}
		return reply
	})
}

// configuredRoots answers for a host that cannot: with the upstream's base_dir, if it has one.
func configuredRoots(baseDir string) wire.Frame {
	var roots []rawjson.Value
	if baseDir != "" {
		root := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(baseDir), "/")}
		roots = append(roots, rawjson.Object(rawjson.F("uri", rawjson.String(root.String()))))
	}
	return wire.Frame{Result: rawjson.Object(rawjson.F("roots", rawjson.Array(roots...)))}
}
