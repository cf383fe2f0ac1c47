package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/engine/guard"
	"vanzik.dev/mcp-gateway/engine/host"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve hosts over Streamable HTTP, at /mcp",
		Args:  noArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context()) },
	}
	cmd.Flags().StringVar(&a.flags.Listen, "listen", "", "the address to bind (default http.listen, else 127.0.0.1:8080)")
	a.addConfigFlags(cmd)
	return cmd
}

func (a *app) serve(ctx context.Context) error {
	s, err := a.loadService()
	if err != nil {
		return err
	}
	defer s.logs.close()
	if s.table.Auth.AdmitsNobody() {
		return fmt.Errorf("the config has no principal who could connect; add one with `%s`, or on loopback set http.anonymous: true",
			a.commandLine("token", "NAME"))
	}
	listener, err := host.Listen(s.table.Config.HTTP)
	if err != nil {
		return err
	}
	defer listener.Close()
	s.admit = func(table *engine.Table) error { return listener.Admit(table.Config.HTTP) }
	options := a.options(engine.ModeServe, s.logs)
	base := strings.TrimSuffix(strings.TrimSuffix(cmp.Or(s.table.Config.HTTP.PublicURL, listener.URL()), "/"), host.Path)
	options.DashboardURL = base + "/dashboard"
	return s.run(options, func(g *engine.Gateway) error {
		mcp := host.NewHTTP(g)
		defer mcp.Close()
		context.AfterFunc(ctx, mcp.Drain)
		s.logs.Info("listening", "url", listener.URL()+host.Path)
		return listener.Serve(ctx, routes(ctx, g, mcp), g.Config, s.logs.Logger)
	})
}

// routes is everything that serve answers. Ctx ends when it begins to drain.
func routes(ctx context.Context, g *engine.Gateway, mcp http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(host.Path+"/{$}", mcp)
	mux.Handle("GET /metrics", g.Metrics())
	mountAdmin(mux, g)
	mux.Handle(guard.CheckPattern, guard.Handler(g))
	mux.Handle(guard.TenantCheckPattern, guard.Handler(g))
	metadata := func(w http.ResponseWriter, r *http.Request) {
		document := g.Table().Auth.Metadata()
		if document == nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document)
	}
	mux.HandleFunc("GET "+auth.MetadataPath, metadata)
	mux.HandleFunc("GET "+auth.MetadataPath+"/", metadata)

	rest, mcp := host.CheckOrigin(g.Config, mux), host.CheckOrigin(g.Config, mcp)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case host.Path:
			mcp.ServeHTTP(w, r)
		// Probes come under any Host, and learn nothing but yes or no.
		case "/healthz":
			fmt.Fprintln(w, "ok")
		case "/readyz":
			probe, cancel := context.WithTimeout(r.Context(), 2*time.Second)
			defer cancel()
			if ctx.Err() != nil || g.Ready(probe) != nil {
				http.Error(w, "not ready", http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "ready")
		default:
			rest.ServeHTTP(w, r)
		}
	})
}
