package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/login"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/schema"
)

// handoverWait is how long a changed upstream waits for its old process, which may hold a port or a lock.
const handoverWait = time.Second

// server is one upstream as one principal, or everyone, uses it. It lasts until its launch settings change.
type server struct {
	g         *Gateway
	namespace string
	config    *schema.Upstream
	owner     *workspace // nil if it is shared
	log       *slog.Logger
	// capabilities are what a legacy server is told it may ask for.
	capabilities rawjson.Value
	savedKey     string
	egress       *egressGate // nil without a sandbox

	state       atomic.Pointer[serverState]
	lastUsed    atomic.Int64
	subscribers atomic.Pointer[map[string][]subscriber]

	// vetting is held from reading the state to storing what was made of it.
	vetting  sync.Mutex
	reported map[string]bool
	// saved is the digest of the shelf that was last restored or saved.
	saved [sha256.Size]byte
	// firstSights names the tools that a command has just pinned, whose variants are still to be asked for.
	firstSights map[string]bool
	// retryingPins is set while a retry is due, so that failures do not each start their own series.
	retryingPins atomic.Bool

	mu       sync.Mutex
	instance *upstream.Instance // nil while idle
	// ended is closed when the last instance, or that of the server it replaced, is gone.
	ended   <-chan struct{}
	retired bool
}

// serverState is an upstream's status with its last listing, which it keeps while it is not ready.
type serverState struct {
	upstream.Status
	shelf *catalog.Shelf
}

// newServer lists from its predecessor or from the saved catalogue. It starts nothing.
func (g *Gateway) newServer(namespace string, u *schema.Upstream, owner *workspace, predecessor *server) *server {
	s := &server{g: g, namespace: namespace, config: u, owner: owner, log: g.log.With("upstream", namespace)}
	if owner != nil && g.options.Mode == ModeServe {
		s.log = s.log.With("principal", owner.principal)
	}
	offered := everyFeature
	if owner != nil && owner.onlyHost != nil {
		offered = owner.onlyHost.Capabilities
	}
	s.capabilities = features(u, offered)
	// A legacy server's list depends on what it may ask for, so hosts that differ in that keep one each.
	s.savedKey = digestOf([]string{namespace, s.principal(), u.Target, u.Cwd, u.Protocol, string(s.capabilities)})
	if u.Sandbox != nil {
		s.egress = newEgressGate(s)
	}

	state := &serverState{Phase: upstream.Idle}
	switch {
	case len(u.Unset) > 0:
		state.Phase, state.Err = upstream.Down, fmt.Errorf("it needs the unset variable %s", strings.Join(u.Unset, ", "))
		s.log.Error("the upstream stays down", "error", state.Err)
	case predecessor != nil:
		old := predecessor.state.Load()
		if s.ended = predecessor.lastEnded(); old.Phase != upstream.Down {
			state.Listing, state.shelf = old.Listing, old.shelf
		}
	default:
		table := g.Table()
		if state.Listing = catalog.Restore(g.ctx, g.Store.Local, s.savedKey, s.scanKey(table)); state.Listing != nil {
			state.shelf = s.vet(table, state, false)
		}
	}
	if predecessor == nil && state.shelf != nil {
		s.saved = state.shelf.Digest
	}
	s.state.Store(state)
	return s
}

// start wakes new servers, except for a command, which starts only those that it uses.
func (g *Gateway) start(servers []*server) {
	if g.options.Mode != ModeCommand {
		for _, s := range servers {
			s.wake()
		}
	}
}

// everyFeature is what some host may turn out to offer.
var everyFeature = rawjson.Value(`{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{"listChanged":true}}`)

// features returns those of a host's capabilities that the upstream may use.
func features(u *schema.Upstream, offered rawjson.Value) rawjson.Value {
	var allowed []rawjson.Field
	for name, settings := range offered.Members() {
		if slices.Contains(u.ClientFeatures, schema.ClientFeature(name)) {
			allowed = append(allowed, rawjson.F(string(name), settings))
		}
	}
	return rawjson.Object(allowed...)
}

func (s *server) principal() string {
	if s.owner == nil {
		return ""
	}
	return s.owner.principal
}

// settings returns the upstream as the table in force has it.
func (s *server) settings(table *Table) *schema.Upstream {
	if u := table.Config.Upstreams[s.namespace]; u != nil {
		return u
	}
	return s.config
}

func (s *server) lastEnded() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

func (s *server) running() *upstream.Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.instance
}

// wake starts the upstream if it is idle.
func (s *server) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := *s.state.Load()
	if s.retired || state.Phase != upstream.Idle {
		return
	}
	g := s.g
	var instance *upstream.Instance
	options := s.instanceOptions(state.Listing)
	options.Report = func(status upstream.Status) { s.report(instance, status) }
	instance = upstream.New(options)
	previous, ended := s.ended, make(chan struct{})
	state.Phase, s.instance, s.ended = upstream.Starting, instance, ended
	s.state.Store(&state)
	s.lastUsed.Store(time.Now().UnixNano())
	g.changed(s.owner)
	g.workers.start(func() {
		defer close(ended)
		if previous != nil {
			select {
			case <-previous:
			case <-time.After(handoverWait):
			}
		}
		if s.config.URL != "" {
			defer login.Watch(g.Store, s.namespace, instance.RetryNow)()
		}
		instance.Run(g.ctx)
	})
}

// instanceOptions lacks only Report. Last is the listing that the upstream gave before, or nil.
func (s *server) instanceOptions(last *upstream.Listing) upstream.Options {
	g := s.g
	options := upstream.Options{
		Config: s.config, Principal: s.principal(), Capabilities: s.capabilities, Version: g.options.Version,
		Launch: s.launch, Stray: stray{s}, Log: s.log,
		Limits:       func() *schema.Gateway { return &g.Config().Gateway },
		StartTimeout: func() time.Duration { return s.settings(g.Table()).StartTimeout },
	}
	if last != nil {
		options.Revision = last.Revision
	}
	if s.config.URL != "" {
		options.RoundTripper = s.roundTripper()
	}
	return options
}

// report takes in what an instance says of itself.
func (s *server) report(from *upstream.Instance, status upstream.Status) {
	s.vetting.Lock()
	defer s.vetting.Unlock()
	old := s.state.Load()
	next := &serverState{Status: status, shelf: old.shelf}
	if status.Phase == upstream.Ready {
		next.shelf = s.vet(s.g.Table(), next, true)
	} else {
		next.Listing = old.Listing
	}
	if errors.Is(status.Err, login.ErrLoginRequired) {
		next.Err = fmt.Errorf("%w: run %s", login.ErrLoginRequired, s.g.options.Command("login", s.namespace))
	}
	s.mu.Lock()
	current := s.instance == from
	if current {
		s.state.Store(next)
	}
	s.mu.Unlock()
	if !current {
		return
	}
	s.g.changed(s.owner)
	if status.Phase == upstream.Down {
		s.log.Warn("the upstream is down", "error", next.Err, "retry_in", time.Until(status.RetryAt).Round(100*time.Millisecond))
		return
	}
	if old.Conn != status.Conn {
		s.log.Info("the upstream is ready", "revision", status.Listing.Revision, "tools", len(status.Listing.Tools))
	}
	if next.shelf.Digest == s.saved {
		return
	}
	// Calls need not wait for this, but a gateway that stops must, or its next start is slow again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.g.ctx), storeTimeout)
	defer cancel()
	if err := catalog.Save(ctx, s.g.Store.Local, s.savedKey, status.Listing, next.shelf, s.g.Table().Redactor); err != nil {
		s.log.Warn("the listing could not be saved for the next start", "error", err)
		return
	}
	s.saved = next.shelf.Digest
}

// reloaded brings a server that outlived a reload in line with the new table.
func (s *server) reloaded(old, next *Table) {
	before, after := s.settings(old), s.settings(next)
	if old.scanKey != next.scanKey || old.pinKey != next.pinKey || before.Scan.Definitions != after.Scan.Definitions || before.Pins != after.Pins {
		s.revet(true)
	}
	if s.egress != nil {
		s.egress.recheck()
	}
}

// sleep stops the upstream if nothing has used it for d. Its listing stays, and the next call wakes it.
func (s *server) sleep(d time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := *s.state.Load()
	subscribers := s.subscribers.Load()
	if s.owner == nil || s.retired || state.Phase != upstream.Ready || s.idleFor() < d || state.Conn.InUse() || subscribers != nil && len(*subscribers) > 0 {
		return false
	}
	s.instance.Retire()
	s.instance, state.Phase, state.Conn = nil, upstream.Idle, nil
	s.state.Store(&state)
	s.g.changed(s.owner)
	s.log.Debug("the upstream is idle, and was stopped")
	return true
}

func (s *server) idleFor() time.Duration { return time.Since(time.Unix(0, s.lastUsed.Load())) }

// retire lets the calls in flight finish, and then stops the upstream for good.
func (s *server) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired = true; s.instance != nil {
		s.instance.Retire()
		s.instance = nil
	}
}
