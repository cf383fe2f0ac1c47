package engine

import (
	"errors"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/guard"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

func (g *Gateway) newGeneration(table *Table, old *generation) *generation {
	next := &generation{Table: table, replaced: make(chan struct{})}
	switch settings := table.Config.Guard; {
	case old != nil && old.Config.Guard == settings:
		next.guard = old.guard // it remembers pending approvals
	case settings.URL != "":
		next.guard = guard.New(settings, guard.Options{StateDir: table.Config.Gateway.StateDir, Redactor: g.Redactor, Logger: g.log})
	}
	return next
}

// Apply puts a table in force. Upstreams that it leaves as they were keep running; the others finish their calls first.
func (g *Gateway) Apply(table *Table) error {
	cfg := table.Config
	g.mu.Lock()
	old := g.current.Load()
	if err := CheckFixed(old.Config, cfg); err != nil {
		g.mu.Unlock()
		return err
	}
	next := g.newGeneration(table, old)
	g.Audit.Reconfigure(cfg.Audit)
	g.current.Store(next)
	added, retired := g.reconcile(g.shared, nil)
	g.start(added)
	for ws := range g.eachWorkspace {
		added, replaced := g.reconcile(ws.servers, ws)
		retired = append(retired, replaced...)
		g.start(added)
		g.rebuild(ws)
	}
	for _, s := range retired { // only now can no new call find them
		s.retire()
	}
	servers := g.allServers()
	g.mu.Unlock()

	close(old.replaced)
	if old.guard != nil && old.guard != next.guard {
		old.guard.Close()
	}
	for _, s := range servers {
		s.reloaded(old.Table, table)
	}
	if !reflect.DeepEqual(old.Config.Telemetry, cfg.Telemetry) || old.Config.Gateway.LogFormat != cfg.Gateway.LogFormat ||
		old.Config.HTTP.Listen != cfg.HTTP.Listen || !reflect.DeepEqual(old.Config.HTTP.TLS, cfg.HTTP.TLS) {
		g.log.Warn("changes to telemetry, log_format, http.listen and http.tls take effect at the next start")
	}
	g.changed(nil)
	g.Event(table, "reload", "", map[string]string{"status": "applied", "previous_config_hash": old.Config.Origin.Hash})
	g.log.Info("the config was reloaded", "upstreams", len(cfg.Upstreams))
	g.telemetry.Reload(true)
	g.status.reloaded(Reload{Time: time.Now(), Applied: true})
	return nil
}

// CheckFixed refuses changes that a running gateway could only half make.
func CheckFixed(old, next *schema.Config) error {
	if old.Gateway.StateDir != next.Gateway.StateDir || old.Store != next.Store || old.Audit.KeyFile != next.Audit.KeyFile {
		return errors.New("gateway.state_dir, audit.key_file and store cannot change while the gateway runs; restart it or undo that change, since no other edit applies until then")
	}
	return nil
}

// Reject records that an edit is not in force, and tells the hosts whose users could mend it.
func (g *Gateway) Reject(err error) {
	table := g.Table()
	reason := table.Redactor.Text(err.Error())
	g.Event(table, "reload", "", map[string]string{"status": "rejected", "error": reason})
	for line := range strings.Lines(reason) {
		g.log.Error("the config edit was rejected, and the last good config stays in force", "error", strings.TrimSpace(line))
	}
	g.telemetry.Reload(false)
	g.status.reloaded(Reload{Time: time.Now(), Error: reason})
	message := rawjson.Object(
		rawjson.F("level", rawjson.String("error")),
		rawjson.F("logger", rawjson.String("mcp-gateway")),
		rawjson.F("data", rawjson.String("The config edit was rejected, and the last good config stays in force:\n"+reason)),
	)
	for ws := range g.eachWorkspace {
		for _, session := range ws.joined() {
			if !session.Remote || session.Caller().Admin {
				session.Notify(wire.LogMessage, message)
			}
		}
	}
}

// reconcile makes servers hold one for each upstream of the table in force that belongs to ws,
// or with nil to everyone. It returns those that it made, and those that it replaced or removed.
func (g *Gateway) reconcile(servers map[string]*server, ws *workspace) (added, retired []*server) {
	upstreams := g.Config().Upstreams
	belongs := func(u *schema.Upstream) bool {
		shared := u != nil && g.options.Mode == ModeServe && u.Isolation == schema.IsolationShared
		return u != nil && u.Enabled && shared == (ws == nil)
	}
	for namespace, s := range servers {
		if !belongs(upstreams[namespace]) {
			retired = append(retired, s)
			delete(servers, namespace)
		}
	}
	// Making a server reads and checks its saved listing, which the handshake waits for.
	var making sync.WaitGroup
	room, made := make(chan struct{}, runtime.GOMAXPROCS(0)), make(chan *server, len(upstreams))
	for namespace, u := range upstreams {
		old := servers[namespace]
		if !belongs(u) || old != nil && sameLaunch(old.config, u) {
			continue
		}
		if old != nil {
			retired = append(retired, old)
		}
		room <- struct{}{}
		making.Go(func() {
			made <- g.newServer(namespace, u, ws, old)
			<-room
		})
	}
	making.Wait()
	close(made)
	for s := range made {
		servers[s.namespace], added = s, append(added, s)
	}
	return added, retired
}

// sameLaunch reports whether a running process or session can serve both settings.
func sameLaunch(a, b *schema.Upstream) bool {
	launch := func(u schema.Upstream) schema.Upstream {
		// What is read from the table for each call or listing does not count.
		u.Preset, u.PresetMappings, u.Pos, u.Prefix, u.Target = schema.Text{}, nil, schema.Pos{}, false, ""
		u.Timeout, u.StartTimeout, u.IdleTimeout, u.BaseDir, u.Scan, u.Pins = 0, 0, 0, "", schema.UpstreamScan{}, ""
		return u
	}
	return reflect.DeepEqual(launch(*a), launch(*b))
}
