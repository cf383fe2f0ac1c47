package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Join makes a session one that is told of changes.
func (g *Gateway) Join(session *host.Session) {
	ws := g.workspace(session.Caller(), session.Client)
	ws.mu.Lock()
	ws.sessions[session] = time.Now()
	ws.mu.Unlock()
	if state := session.State(); state.LogLevel != 0 || len(state.Subscriptions) > 0 {
		g.Update(session)
	}
}

// Leave undoes Join.
func (g *Gateway) Leave(session *host.Session) {
	ws := g.workspace(session.Caller(), session.Client)
	ws.mu.Lock()
	delete(ws.sessions, session)
	ws.mu.Unlock()
	g.Update(session)
}

// Update passes a session's subscriptions and log level on to the upstreams.
func (g *Gateway) Update(session *host.Session) {
	ws, state := g.workspace(session.Caller(), session.Client), session.State()
	g.mu.Lock()
	defer g.mu.Unlock()
	ws.mu.Lock()
	_, joined := ws.sessions[session]
	ws.mu.Unlock()
	_, watched := g.watchers[session]
	if watches := joined && (state.LogLevel != 0 || len(state.Subscriptions) > 0); watches {
		g.watchers[session] = ws
	} else if watched {
		delete(g.watchers, session)
	} else {
		return
	}
	signal(g.writer.wake)
}

// RootsChanged tells the upstreams that have been given this principal's roots.
func (g *Gateway) RootsChanged(session *host.Session) {
	for _, r := range g.workspace(session.Caller(), session.Client).current.Load().routes {
		if r.Phase == upstream.Ready && r.server.owner != nil && r.server.capabilities.Get("roots") != nil && !r.Conn.Revision().Modern() {
			r.Conn.Notify(wire.RootsChanged, nil)
		}
	}
}

// maxWatchedURI bounds a URI that is subscribed to, which a session keeps, or updated, whose every prefix is looked up.
const maxWatchedURI = 8 << 10

// subscriber is a session that watches a resource, under the URI that it knows it by.
type subscriber struct {
	session *host.Session
	ws      *workspace
	exposed string
}

// retarget tells each upstream what all sessions together want of it. It needs the gateway's lock.
func (g *Gateway) retarget() {
	if len(g.watchers) == 0 && !g.watching {
		return
	}
	g.watching = len(g.watchers) > 0
	subscribers, levels := map[*server]map[string][]subscriber{}, map[*workspace]wire.LogLevel{}
	for session, ws := range g.watchers {
		snap, state := ws.current.Load(), session.State()
		if level := state.LogLevel; level != 0 && (levels[ws] == 0 || level < levels[ws]) {
			levels[ws] = level
		}
		for _, exposed := range state.Subscriptions {
			if entry, _ := ws.resource(snap, exposed); entry != nil {
				s := snap.routes[entry.Namespace].server
				if subscribers[s] == nil {
					subscribers[s] = map[string][]subscriber{}
				}
				subscribers[s][entry.Name] = append(subscribers[s][entry.Name], subscriber{session, ws, exposed})
			}
		}
	}
	for _, s := range g.allServers() {
		byURI := subscribers[s]
		if s.subscribers.Store(&byURI); len(byURI) > 0 {
			s.wake()
		}
		if instance := s.running(); instance != nil {
			instance.Want(slices.Sorted(maps.Keys(byURI)), levels[s.owner])
		}
	}
}

// syncSubscriptions returns when an upstream has been told what the sessions now want of it.
func (g *Gateway) syncSubscriptions(ctx context.Context, s *server) (upstream.Refusals, error) {
	g.mu.Lock()
	g.retarget()
	g.mu.Unlock()
	instance := s.running()
	if instance == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.settings(g.Table()).Timeout)
	defer cancel()
	return instance.Sync(ctx)
}

// subscribe is what forwarding means for a subscription, which many sessions may share.
func (c *call) subscribe(ctx context.Context) {
	session, uri := c.request.Session, string(c.name)
	var err error
	if len(session.State().Subscriptions) >= host.MaxSubscriptions {
		err = fmt.Errorf("the session already has %d subscriptions", host.MaxSubscriptions)
	} else if len(uri) > maxWatchedURI {
		err = fmt.Errorf("a URI that is subscribed to may have %d bytes", maxWatchedURI)
	} else if !c.route.Listing.OffersSubscriptions() {
		err = errors.New("it does not offer subscriptions")
	} else if err = session.Change(func(s *host.State) { s.Subscriptions = append(without(s.Subscriptions, uri), uri) }); err == nil {
		refused, failure := c.g.syncSubscriptions(ctx, c.route.server)
		if err = cmp.Or(refused[c.entry.Name], failure); err != nil {
			_ = session.Change(func(s *host.State) { s.Subscriptions = without(s.Subscriptions, uri) })
		}
	}
	if err != nil {
		c.Fail(&upstream.Failure{Err: err})
		return
	}
	c.finish(audit.Outcome{Status: audit.StatusOK})
	c.request.Reply(wire.Frame{Result: wire.Empty}, nil)
}

func without(list []string, item string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return s == item })
}

func (g *Gateway) unsubscribe(ctx context.Context, r *host.Request) {
	uri := r.Params.Get("uri").Str()
	if err := r.Session.Change(func(s *host.State) { s.Subscriptions = without(s.Subscriptions, uri) }); err != nil {
		r.Reply(wire.Errorf(wire.CodeInternal, "%v", err), nil)
		return
	}
	ws := g.workspace(r.Caller, r.Client)
	snap := ws.current.Load()
	if entry, _ := ws.resource(snap, uri); entry != nil {
		_, _ = g.syncSubscriptions(ctx, snap.routes[entry.Namespace].server) // the host gets no more updates either way
	}
	r.Reply(wire.Frame{Result: wire.Empty}, nil)
}

// listen opens a modern host's stream, with those of its resources that it may read.
func (g *Gateway) listen(ctx context.Context, r *host.Request) {
	filter := r.Params.Get("notifications")
	if !filter.IsObject() {
		r.Reply(wire.Errorf(wire.CodeInvalidParams, "params.notifications must be an object"), nil)
		return
	}
	ws := g.workspace(r.Caller, r.Client)
	if limit := g.Config().HTTP.MaxSessions; r.Header != nil && ws.sessionCount() >= limit {
		r.Reply(wire.Errorf(wire.CodeBusy, "the caller has %d sessions and listen streams open, which is http.max_sessions; close one", limit), nil)
		return
	}
	var uris []string
	watched := map[*server]map[string]string{} // each server's own name for each URI
	for uri := range filter.Get("resourceSubscriptions").Elements() {
		if len(uris) == host.MaxSubscriptions || len(uri.Text()) > maxWatchedURI {
			continue
		}
		snap := g.settledSnapshot(ctx, r)
		entry, _ := ws.resource(snap, uri.Str())
		if entry == nil || slices.Contains(uris, uri.Str()) || g.mayWatch(ctx, snap, r.Caller, entry) != policy.Allow ||
			!g.guardLetsWatch(ctx, snap, r, entry) {
			continue
		}
		if listing := snap.routes[entry.Namespace].listing(); listing != nil && !listing.OffersSubscriptions() {
			continue
		}
		uris = append(uris, uri.Str())
		s := snap.routes[entry.Namespace].server
		if watched[s] == nil {
			watched[s] = map[string]string{}
		}
		watched[s][uri.Str()] = entry.Name
	}
	acknowledge := r.Listen(uris)
	for s, names := range watched {
		refused, err := g.syncSubscriptions(ctx, s)
		if err != nil {
			s.log.Warn("changes may go unnoticed: subscribing failed", "error", err)
		}
		uris = slices.DeleteFunc(slices.Clone(uris), func(uri string) bool { return names[uri] != "" && refused[names[uri]] != nil })
	}
	acknowledge(uris)
}

// mayWatch decides whether a caller may learn that a resource has changed.
func (g *Gateway) mayWatch(ctx context.Context, s *snapshot, caller *schema.Caller, entry *catalog.Entry) policy.Decision {
	history, err := g.history(ctx, s.Table, caller.ID)
	if err != nil || entry.Withheld() {
		return policy.Deny
	}
	var j Judgement
	call := NewCall(schema.ScopeResource, entry.ID, nil, caller)
	s.project(call, &j)
	s.decideLocally(call, history, &j)
	return j.Decision
}
