package engine

import (
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/schema"
)

// workspace is one principal's share of the gateway: its upstreams, its sessions and its snapshot.
type workspace struct {
	principal string
	caller    atomic.Pointer[schema.Caller]
	// onlyHost is set when one legacy host is all that its upstreams will ever be asked through.
	onlyHost *host.Client
	born     time.Time
	lastUsed atomic.Int64
	current  atomic.Pointer[snapshot]
	links    linkMemory
	// listedEarly is set once a list has gone out while upstreams were still on their first start.
	listedEarly atomic.Bool

	// The gateway's lock guards open, and servers from then on, and its writer owns the rest.
	servers     map[string]*server
	open        bool
	announced   *snapshot
	everSettled bool

	mu       sync.Mutex
	sessions map[*host.Session]time.Time
}

// snapshot is everything that decides a call: the table, the catalogue and where each upstream stands.
type snapshot struct {
	*generation
	catalog *mergedCatalog
	routes  map[string]route
	// settled is true when every upstream has a listing or has failed to give one.
	settled bool
	// outdated is closed when a newer snapshot takes its place.
	outdated chan struct{}

	viewsMu sync.Mutex
	views   []*view
}

// starting reports whether some upstream is about to list, which may outdate the catalogue.
func (s *snapshot) starting() bool {
	for _, r := range s.routes {
		if r.Phase == upstream.Starting {
			return true
		}
	}
	return !s.settled
}

// route is an upstream as one snapshot saw it.
type route struct {
	server *server
	*serverState
	config *schema.Upstream
}

// pending reports whether the upstream may yet come up without anything being mended.
func (r route) pending() bool { return r.Phase == upstream.Starting || r.Phase == upstream.Idle }

// workspace returns the caller's, and starts its upstreams if this is its first request.
func (g *Gateway) workspace(caller *schema.Caller, client *host.Client) *workspace {
	found, ok := g.workspaces.Load(caller.ID)
	if !ok {
		found = g.openWorkspace(caller, client)
	}
	ws := found.(*workspace)
	if g.options.Mode == ModeServe {
		ws.lastUsed.Store(time.Now().UnixNano())
		ws.caller.Store(caller)
	}
	return ws
}

// openWorkspace makes one workspace, however many of a principal's first requests come together.
func (g *Gateway) openWorkspace(caller *schema.Caller, client *host.Client) *workspace {
	open, _ := g.opening.LoadOrStore(caller.ID, sync.OnceValue(func() *workspace {
		defer g.opening.Delete(caller.ID)
		if found, ok := g.workspaces.Load(caller.ID); ok {
			return found.(*workspace)
		}
		return g.newWorkspace(caller, client)
	}))
	return open.(func() *workspace)()
}

func (g *Gateway) newWorkspace(caller *schema.Caller, client *host.Client) *workspace {
	ws := &workspace{principal: caller.ID, born: time.Now(), servers: map[string]*server{}, sessions: map[*host.Session]time.Time{}}
	ws.caller.Store(caller)
	ws.lastUsed.Store(ws.born.UnixNano())
	if g.options.Mode == ModeStdio && !client.Revision.Modern() {
		ws.onlyHost = client
	}
	// Reading and scanning the saved listings takes time, for which other principals and reloads must not wait.
	before := g.Table()
	g.reconcile(ws.servers, ws)

	g.mu.Lock()
	after := g.Table()
	started, _ := g.reconcile(g.shared, nil)
	_, retired := g.reconcile(ws.servers, ws)
	own := slices.Collect(maps.Values(ws.servers))
	g.start(append(started, own...))
	g.rebuild(ws)
	ws.announced, ws.open = ws.current.Load(), true
	g.workspaces.Store(caller.ID, ws)
	g.changed(ws) // a shared upstream that reported just now found no workspace to mark
	g.mu.Unlock()

	for _, s := range retired {
		s.retire()
	}
	if before != after {
		for _, s := range own {
			s.reloaded(before, after)
		}
	}
	return ws
}

func (g *Gateway) eachWorkspace(yield func(*workspace) bool) {
	for _, ws := range g.workspaces.Range {
		if !yield(ws.(*workspace)) {
			return
		}
	}
}

// allServers needs the gateway's lock.
func (g *Gateway) allServers() []*server {
	servers := slices.Collect(maps.Values(g.shared))
	for ws := range g.eachWorkspace {
		servers = slices.AppendSeq(servers, maps.Values(ws.servers))
	}
	return servers
}

func (g *Gateway) servers() []*server {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.allServers()
}

// rebuild replaces a workspace's snapshot if anything in it has changed. It needs the gateway's lock.
func (g *Gateway) rebuild(ws *workspace) {
	next := &snapshot{generation: g.current.Load(), routes: map[string]route{}, settled: true, outdated: make(chan struct{})}
	for _, servers := range [...]map[string]*server{g.shared, ws.servers} {
		for namespace, s := range servers {
			next.routes[namespace] = route{s, s.state.Load(), next.Config.Upstreams[namespace]}
		}
	}
	old := ws.current.Load()
	if old != nil && old.generation == next.generation && maps.Equal(old.routes, next.routes) {
		return
	}
	var shelves []*catalog.Shelf
	for _, namespace := range slices.Sorted(maps.Keys(next.routes)) {
		if r := next.routes[namespace]; r.shelf != nil {
			shelves = append(shelves, r.shelf)
		} else if r.pending() {
			next.settled = false
		}
	}
	next.catalog = g.catalogs.merge(shelves, next.Config)
	if ws.current.Store(next); old != nil {
		close(old.outdated)
	}
}

// catalogCache lets principals whose upstreams offer the same, and tables that name it alike, share one catalogue and search index.
type catalogCache map[[sha256.Size]byte]weak.Pointer[mergedCatalog]

func (cache *catalogCache) merge(shelves []*catalog.Shelf, cfg *schema.Config) *mergedCatalog {
	prefixed := make(map[string]bool, len(cfg.Upstreams))
	for namespace, u := range cfg.Upstreams {
		prefixed[namespace] = u.Prefix
	}
	identity := []byte(cfg.Gateway.Separator + digestOf(prefixed) + digestOf(cfg.Search))
	for _, shelf := range shelves {
		identity = append(identity, shelf.Digest[:]...)
	}
	key := sha256.Sum256(identity)
	if merged := (*cache)[key].Value(); merged != nil {
		return merged
	}
	if *cache == nil {
		*cache = catalogCache{}
	}
	maps.DeleteFunc(*cache, func(_ [sha256.Size]byte, p weak.Pointer[mergedCatalog]) bool { return p.Value() == nil })
	merged := newMergedCatalog(catalog.Merge(shelves, cfg), cfg.Search)
	(*cache)[key] = weak.Make(merged)
	return merged
}

// writer gathers the changes that upstreams report, so that a burst of them costs one rebuild.
type writer struct {
	wake chan struct{}

	mu    sync.Mutex
	all   bool
	dirty []*workspace
}

// changed has a workspace's snapshot, or with nil everyone's, rebuilt and its hosts told.
func (g *Gateway) changed(ws *workspace) {
	w := &g.writer
	w.mu.Lock()
	if ws == nil {
		w.all = true
	} else if !slices.Contains(w.dirty, ws) {
		w.dirty = append(w.dirty, ws)
	}
	w.mu.Unlock()
	signal(w.wake)
}

func (g *Gateway) write() {
	for w := &g.writer; ; {
		select {
		case <-g.ctx.Done():
			return
		case <-w.wake:
		}
		g.mu.Lock()
		w.mu.Lock()
		dirty, all := w.dirty, w.all
		w.dirty, w.all = nil, false
		w.mu.Unlock()
		if all {
			dirty = slices.Collect(g.eachWorkspace)
		}
		dirty = slices.DeleteFunc(dirty, func(ws *workspace) bool { return !ws.open })
		for _, ws := range dirty {
			g.rebuild(ws)
		}
		g.retarget()
		g.mu.Unlock()
		for _, ws := range dirty {
			g.announce(ws)
		}
		signal(g.status.wake)
	}
}

func (ws *workspace) joined() []*host.Session {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.Collect(maps.Keys(ws.sessions))
}

func (ws *workspace) sessionCount() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.sessions)
}

// newest returns the session that joined last among those that fit, or nil.
func (ws *workspace) newest(fits func(*host.Session) bool) (found *host.Session) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for session, joined := range ws.sessions {
		if fits(session) && (found == nil || joined.After(ws.sessions[found])) {
			found = session
		}
	}
	return found
}
