package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/engine/guard"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/notify"
	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/engine/telemetry"
	"vanzik.dev/mcp-gateway/schema"
)

// Mode is whom a gateway serves.
type Mode string

// The modes.
const (
	// ModeStdio serves one host, whose upstreams run for as long as it does.
	ModeStdio Mode = "stdio"
	// ModeServe serves many principals, each with upstreams that are started on use and reaped when idle.
	ModeServe Mode = "serve"
	// ModeCommand serves one command of the command line, and starts only the upstreams that it uses.
	ModeCommand Mode = "command"
)

// Options are what a gateway needs besides a table.
type Options struct {
	Mode    Mode
	Version string
	Log     *slog.Logger
	// Command returns the command line that runs the gateway with these words on this config, for a person to type.
	Command func(words ...string) string
	// DashboardURL is set if this process serves the dashboard.
	DashboardURL string
}

// Gateway serves hosts from the table in force. It is safe for concurrent use.
type Gateway struct {
	*State
	options Options
	log     *slog.Logger
	// id tells this process's calls and status from others'.
	id      string
	started time.Time
	calls   atomic.Uint64

	current   atomic.Pointer[generation]
	notifier  *notify.Notifier
	telemetry *telemetry.Telemetry
	keys      auth.Keys
	transport func() *http.Transport
	processes processCap
	watchPins func() (stop func())

	// ctx ends when the gateway closes, and workers owns every goroutine that it starts.
	ctx     context.Context
	stop    context.CancelFunc
	workers workers

	workspaces sync.Map // principal to *workspace
	opening    sync.Map // principal to the func() *workspace that is making it
	writer     writer
	status     statusKeeper
	notes      noteBook

	// mu makes one writer of all that follows, and of the snapshots.
	mu       sync.Mutex
	shared   map[string]*server
	catalogs catalogCache
	watchers map[*host.Session]*workspace
	watching bool
}

// generation is a table while it is in force.
type generation struct {
	*Table
	guard    *guard.Client // nil unless a central server decides
	replaced chan struct{}
}

// State is what is kept in a config's state directory or shared store. Commands that serve nothing use it alone.
type State struct {
	Store     *store.Store
	Audit     *audit.Log
	Approvals *approval.Queue
	Pins      *pins.Book
}

// OpenState touches nothing until it is used. It must be closed.
func OpenState(cfg *schema.Config, log *slog.Logger) (*State, error) {
	st, err := store.Open(cfg.Gateway.StateDir, cfg.Store)
	if err != nil {
		return nil, err
	}
	s := &State{Store: st, Approvals: approval.New(st.Records), Pins: pins.New(st.Records)}
	s.Audit = audit.Open(s.AuditOptions(cfg, log))
	return s, nil
}

// AuditOptions says where the log and its anchors are.
func (s *State) AuditOptions(cfg *schema.Config, log *slog.Logger) audit.Options {
	return audit.Options{
		StateDir: cfg.Gateway.StateDir, Config: cfg.Audit, Log: log,
		Anchors: audit.InStore(s.Store.Records), SharedAnchors: s.Store.Shared(),
	}
}

// Close finishes the audit chain and closes the store.
func (s *State) Close() error { return errors.Join(s.Audit.Close(), s.Store.Close()) }

// New returns a gateway, which must be closed. Upstreams start when a host first speaks.
func New(table *Table, options Options) (*Gateway, error) {
	state, err := OpenState(table.Config, options.Log)
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		State: state, options: options, log: options.Log, id: strings.ToLower(rand.Text()[:16]), started: time.Now(),
		notifier: notify.New(options.Log), telemetry: telemetry.New(table.Config.Telemetry, options.Version, options.Log),
		transport: sync.OnceValue(newTransport), shared: map[string]*server{}, watchers: map[*host.Session]*workspace{},
	}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.watchPins = sync.OnceValue(func() func() { return g.Pins.Watch(g.pinsChanged) })
	g.current.Store(g.newGeneration(table, nil))
	g.telemetry.ObserveUpstreams(g.upstreamStates)
	g.writer.wake, g.status.wake, g.processes.freed = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
	g.workers.start(g.write)
	if options.Mode != ModeCommand {
		g.workers.start(g.publishStatus)
	}
	if options.Mode == ModeServe {
		g.workers.start(g.reap)
	}
	return g, nil
}

func newTransport() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 256
	return t
}

// Close stops every upstream and finishes the audit chain.
func (g *Gateway) Close() error {
	g.stop()
	g.workers.wait()
	g.notifier.Close()
	if client := g.current.Load().guard; client != nil {
		client.Close()
	}
	g.transport().CloseIdleConnections()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if err := g.telemetry.Close(ctx); err != nil {
		g.log.Warn("some spans were not exported", "error", err)
	}
	return g.State.Close()
}

// Table returns the table in force.
func (g *Gateway) Table() *Table { return g.current.Load().Table }

// Config returns the config in force.
func (g *Gateway) Config() *schema.Config { return g.current.Load().Config }

// Redactor returns the redactor in force.
func (g *Gateway) Redactor() *redact.Redactor { return g.current.Load().Redactor }

// Reloaded returns a channel that is closed when the table in force is replaced.
func (g *Gateway) Reloaded() <-chan struct{} { return g.current.Load().replaced }

// Version returns the gateway's own.
func (g *Gateway) Version() string { return g.options.Version }

// SharedRecords returns the records that replicas share, or nil if there are no replicas.
func (g *Gateway) SharedRecords() store.Records {
	if !g.Store.Shared() {
		return nil
	}
	return g.Store.Records
}

// Metrics serves Prometheus's text format, or 404 while metrics are off.
func (g *Gateway) Metrics() http.Handler { return g.telemetry.Handler() }

// Authenticate returns the caller that an Authorization header stands for.
func (g *Gateway) Authenticate(ctx context.Context, authorization string) (*schema.Caller, error) {
	caller, err := g.current.Load().Auth.Authenticate(ctx, &g.keys, authorization)
	if denied, ok := errors.AsType[*auth.Denied](err); ok && denied.Cause != nil {
		g.log.Warn("a token could not be checked", "error", denied.Cause)
	}
	return caller, err
}

// Ready returns why calls would be refused whatever they are, or nil.
func (g *Gateway) Ready(ctx context.Context) error {
	if err := g.Audit.Err(); err != nil || !g.Store.Shared() {
		return err
	}
	return g.Store.Ping(ctx)
}

// Event records something that belongs to no call.
func (s *State) Event(table *Table, eventType, principal string, fields map[string]string) {
	s.Audit.Event(audit.Event{
		Type: eventType, Principal: principal, ConfigHash: table.Config.Origin.Hash, Fields: fields, Redactor: table.Redactor,
	})
}

// workers is a wait group that can be added to while it is waited for.
type workers struct {
	mu     sync.RWMutex
	closed bool
	group  sync.WaitGroup
}

// start runs work on a goroutine, and reports false if it is too late for that.
func (w *workers) start(work func()) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if !w.closed {
		w.group.Go(work)
	}
	return !w.closed
}

func (w *workers) wait() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.group.Wait()
}

// signal wakes the goroutine that waits on a channel with room for one.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
