package engine

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/engine/login"
	"vanzik.dev/mcp-gateway/engine/sandbox"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/schema"
)

// launch starts the upstream's process, in its sandbox if it has one.
func (s *server) launch(ctx context.Context) (_ *child.Process, cleanup func(), err error) {
	cmd, err := child.Command(s.config, s.principal())
	if err != nil {
		return nil, nil, err
	}
	if err := s.g.reserveProcess(ctx); err != nil {
		return nil, nil, err
	}
	var jail *sandbox.Jail
	release := func() {
		if jail != nil {
			s.egress.forget(jail)
			jail.Close()
		}
		s.g.processes.release()
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	if s.config.Sandbox != nil {
		cfg := s.g.Config()
		if err := os.MkdirAll(cfg.Gateway.StateDir, 0o700); err != nil {
			return nil, nil, err
		}
		jail, err = sandbox.Confine(cmd, sandbox.Spec{
			Config: s.config.Sandbox, Principal: s.principal(), Gate: s.egress, Hidden: ownFiles(cfg),
			Home: sandbox.HomeDir(cfg.Gateway.StateDir, s.namespace, s.principal()),
		})
		if err != nil {
			return nil, nil, err
		}
		s.egress.remember(jail)
	}
	process, err := child.Start(cmd)
	if err != nil {
		return nil, nil, err
	}
	if jail != nil {
		if err := jail.Started(ctx); err != nil {
			process.Stop()
			process.Stdout.Close()
			process.Stderr.Close()
			return nil, nil, err
		}
	}
	return process, release, nil
}

// ownFiles returns the paths that hold the gateway's policy, state and secrets.
func ownFiles(cfg *schema.Config) []string {
	paths := append(slices.Clone(cfg.Origin.Paths), cfg.Gateway.StateDir, cfg.Audit.KeyFile, cfg.Guard.FailAuditLog)
	if cfg.HTTP.TLS != nil {
		paths = append(paths, cfg.HTTP.TLS.Key)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// roundTripper signs in with OAuth unless the config gives the Authorization header itself.
func (s *server) roundTripper() http.RoundTripper {
	if hasAuthorization(s.config) {
		return s.g.transport()
	}
	return login.Transport(s.g.Store, login.Target{Namespace: s.namespace, URL: s.config.URL, OAuth: s.config.OAuth}, s.g.transport())
}

const (
	// evictAfter is how long a process must be unused to give way to another at the cap.
	evictAfter = 5 * time.Second
	// evictWait is how long it then gets to end.
	evictWait = 5 * time.Second
)

// processCap counts the upstream processes.
type processCap struct {
	running atomic.Int64
	freed   chan struct{}
}

func (p *processCap) release() {
	p.running.Add(-1)
	signal(p.freed)
}

// reserveProcess takes a place under gateway.max_processes, from the process that has been unused longest if need be.
func (g *Gateway) reserveProcess(ctx context.Context) error {
	limit := int64(g.Config().Gateway.MaxProcesses)
	var patience <-chan time.Time
	for g.processes.running.Add(1) > limit {
		g.processes.running.Add(-1)
		full := fmt.Errorf("%d upstream processes are running, which is gateway.max_processes", limit)
		if patience == nil {
			if !g.evictProcess() {
				return full
			}
			patience = time.After(evictWait)
		}
		select {
		case <-g.processes.freed:
		case <-patience:
			return full
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (g *Gateway) evictProcess() bool {
	servers := slices.DeleteFunc(g.servers(), func(s *server) bool { return s.config.Command == "" })
	idle := make(map[*server]time.Duration, len(servers))
	for _, s := range servers {
		idle[s] = s.idleFor()
	}
	slices.SortFunc(servers, func(a, b *server) int { return int(idle[b]/time.Millisecond - idle[a]/time.Millisecond) })
	return g.options.Mode == ModeServe && slices.ContainsFunc(servers, func(s *server) bool { return s.sleep(evictAfter) })
}

// workspaceIdle is how long a principal with no session and nothing running keeps its workspace.
const workspaceIdle = 15 * time.Minute

// reap stops what principals have stopped using.
func (g *Gateway) reap() {
	for {
		table, period := g.Table(), time.Minute
		for _, u := range table.Config.Upstreams {
			period = min(period, max(u.IdleTimeout/4, 50*time.Millisecond))
		}
		select {
		case <-g.ctx.Done():
			return
		case <-g.Reloaded():
			continue
		case <-time.After(period):
		}
		for _, s := range g.servers() {
			s.sleep(s.settings(table).IdleTimeout)
		}
		for ws := range g.eachWorkspace {
			g.closeIfUnused(ws)
		}
	}
}

func (g *Gateway) closeIfUnused(ws *workspace) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(time.Unix(0, ws.lastUsed.Load())) < workspaceIdle || len(ws.joined()) > 0 {
		return
	}
	for _, s := range ws.servers {
		if phase := s.state.Load().Phase; phase == upstream.Ready || phase == upstream.Starting {
			return
		}
	}
	ws.open = false
	g.workspaces.Delete(ws.principal)
	for _, s := range ws.servers {
		s.retire()
	}
	close(ws.current.Load().outdated)
}
