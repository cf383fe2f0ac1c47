package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/admin"
	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/reload"
	"vanzik.dev/mcp-gateway/schema"
)

// announceEvery is how often the dashboard tells gateways where it is. If it is killed, they forget after two and a half of these.
const announceEvery = 10 * time.Second

func (a *app) dashboardCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Review approvals, calls and findings in a browser",
		Long: "Serves the dashboard on loopback for the gateways that run on this config, and prints a link that logs in once.\n" +
			"While it runs, approval messages link to it. Under serve, the dashboard is at /dashboard instead.",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.dashboard(cmd.Context(), listen) },
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "the loopback address to bind; port 0 is any free one")
	return cmd
}

func (a *app) dashboard(ctx context.Context, listen string) error {
	if name, _, _ := net.SplitHostPort(listen); name != "localhost" && !net.ParseIP(name).IsLoopback() {
		return misusef("--listen must be a loopback address, such as 127.0.0.1:7070; for other machines, use serve and its /dashboard")
	}
	s, err := a.loadService()
	if err != nil {
		return err
	}
	defer s.logs.close()
	// The config's http settings are serve's: its hosts and origins must open nothing here.
	settings := &schema.Config{HTTP: schema.HTTP{Listen: listen, DrainTimeout: time.Second}}
	config := func() *schema.Config { return settings }
	listener, err := host.Listen(settings.HTTP)
	if err != nil {
		return err
	}
	defer listener.Close()
	state, err := engine.OpenState(s.table.Config, s.logs.Logger)
	if err != nil {
		return err
	}
	defer state.Close()

	url := listener.URL() + "/dashboard"
	if err := state.AnnounceDashboard(ctx, url, 5*announceEvery/2); err != nil {
		return err
	}
	var table atomic.Pointer[engine.Table]
	table.Store(s.table)
	backend := &adminBackend{State: state, table: table.Load}
	ctx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { keepAnnounced(ctx, state, url, s.logs) })
	workers.Go(func() { s.followEdits(ctx, &table, &backend.rejected) })

	links := admin.NewLinks(url, func(link string) {
		fmt.Fprintf(a.stdout, "Open this link to log in. It works once, within %.0f minutes:\n\n  %s\n\n", admin.LinkLifetime.Minutes(), link)
	})
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler("/dashboard", http.StatusFound))
	admin.Mount(mux, admin.Options{Gate: links, Backend: backend, Store: state.Store})
	links.Show()
	return listener.Serve(ctx, host.CheckOrigin(config, mux), config, s.logs.Logger)
}

func keepAnnounced(ctx context.Context, state *engine.State, url string, logs *logs) {
	for {
		select {
		case <-ctx.Done():
			parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = state.AnnounceDashboard(parting, "", 0) // or else it lapses
			return
		case <-time.After(announceEvery):
		}
		if err := state.AnnounceDashboard(ctx, url, 5*announceEvery/2); err != nil && ctx.Err() == nil {
			logs.Warn("approval messages may not link to the dashboard", "error", err)
		}
	}
}

// followEdits keeps a table current with no gateway, and so with no upstream started and no reload recorded twice.
func (s *service) followEdits(ctx context.Context, current *atomic.Pointer[engine.Table], rejected *atomic.Pointer[string]) {
	reload.Watch(ctx, reload.Options{
		Source: s.source, Loaded: s.table.Config, Log: s.logs.Logger,
		Reject: func(err error) { rejected.Store(new(current.Load().Redactor.Text(err.Error()))) },
		Apply: func(cfg *schema.Config, found schema.Diagnostics) error {
			table, diagnostics := engine.Compile(cfg, found)
			if err := diagnostics.Err(); err != nil {
				return err
			}
			if err := engine.CheckFixed(s.table.Config, cfg); err != nil {
				return err
			}
			s.logs.follow(table)
			current.Store(table)
			rejected.Store(nil)
			return nil
		},
	})
}

// mountAdmin adds the dashboard and the admin API to serve's routes.
func mountAdmin(mux *http.ServeMux, g *engine.Gateway) {
	admin.Mount(mux, admin.Options{Gate: g, Backend: &adminBackend{State: g.State, table: g.Table}, Store: g.Store})
}

// adminBackend is the engine as an [admin.Backend].
type adminBackend struct {
	*engine.State
	table    func() *engine.Table
	rejected atomic.Pointer[string]
}

func (b *adminBackend) Config() *schema.Config { return b.table().Config }

func (b *adminBackend) Rejected() string {
	if reason := b.rejected.Load(); reason != nil {
		return *reason
	}
	return ""
}

func (b *adminBackend) Gateways(ctx context.Context) (json.RawMessage, error) {
	return asJSON(b.State.Gateways(ctx))
}

func (b *adminBackend) Withheld(ctx context.Context) (json.RawMessage, error) {
	results, err := b.WithheldResults(ctx)
	return asJSON(append([]engine.Withheld{}, results...), err)
}

func (b *adminBackend) Explain(q admin.Question) (json.RawMessage, error) {
	return asJSON(b.table().Explain(engine.Question{
		Kind: q.Kind, Name: q.Name, Args: string(q.Args), Principal: q.Principal, Prior: q.Prior, Flagged: q.Flagged,
	}))
}

func (b *adminBackend) Decide(ctx context.Context, id string, approve bool, d approval.Decision) (approval.Request, error) {
	return b.DecideApproval(ctx, b.table(), id, approve, d)
}

func (b *adminBackend) Revoke(ctx context.Context, id string, d approval.Decision) (approval.Request, error) {
	return b.RevokeApproval(ctx, b.table(), id, d)
}

func (b *adminBackend) ApprovePin(ctx context.Context, change pins.Change, by string) error {
	return b.ApprovePins(ctx, b.table(), by, change)
}

func asJSON[Report any](report Report, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(report)
}
