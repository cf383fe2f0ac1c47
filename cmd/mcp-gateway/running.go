package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/reload"
	"vanzik.dev/mcp-gateway/schema"
)

// service is a gateway that runs until it is stopped, and follows edits to its config.
type service struct {
	source schema.Source
	table  *engine.Table
	logs   *logs
	// admit, if set, may refuse a table that compiles.
	admit func(*engine.Table) error
}

func (a *app) loadService() (*service, error) {
	source := a.source(false)
	table, diagnostics := engine.Load(source)
	if err := diagnostics.Err(); err != nil {
		return nil, err
	}
	s := &service{source: source, table: table, logs: a.newLogs(table, configured)}
	s.logs.diagnostics(diagnostics)
	// A peer that has gone must fail a write, not end the process with its children and audit left as they are.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return s, nil
}

// run serves until serve returns, and then stops everything.
func (s *service) run(options engine.Options, serve func(*engine.Gateway) error) error {
	g, err := engine.New(s.table, options)
	if err != nil {
		return err
	}
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	ctx, stop := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		reload.Watch(ctx, reload.Options{
			Source: s.source, Loaded: s.table.Config, Force: hangUp, Log: s.logs.Logger, Reject: g.Reject,
			Apply: func(cfg *schema.Config, found schema.Diagnostics) error { return s.apply(g, cfg, found) },
		})
	})
	err = serve(g)
	stop()
	watcher.Wait()
	return cmp.Or(err, g.Close())
}

func (s *service) apply(g *engine.Gateway, cfg *schema.Config, found schema.Diagnostics) error {
	if cfg != nil { // a secret that left the config may still be valid, and its server may still print it
		cfg.Origin.Secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(cfg.Origin.Secrets, g.Config().Origin.Secrets))))
	}
	table, diagnostics := engine.Compile(cfg, found)
	err := diagnostics.Err()
	if err == nil && s.admit != nil {
		err = s.admit(table)
	}
	if err != nil {
		return err
	}
	s.logs.follow(table) // before anything can log the new secrets
	if err := g.Apply(table); err != nil {
		s.logs.follow(g.Table())
		return err
	}
	s.logs.diagnostics(diagnostics)
	return nil
}
