// Package telemetry exports a span for each call over OTLP, and serves Prometheus metrics.
//
// Start at [New]. It returns nil when both are off, and every method is a no-op
// on nil, so callers never ask whether telemetry is on. All are safe for concurrent use.
package telemetry

import (
	"context"
	"log/slog"

	"vanzik.dev/mcp-gateway/schema"
)

// Telemetry holds the parts that are turned on.
type Telemetry struct {
	traces  *traces   // nil without otlp_endpoint
	metrics *registry // nil without metrics
}

// New starts what cfg turns on, without using the network. It returns nil if that is nothing.
func New(cfg schema.Telemetry, version string, log *slog.Logger) *Telemetry {
	if cfg.OTLPEndpoint == "" && !cfg.Metrics {
		return nil
	}
	t := &Telemetry{}
	if cfg.Metrics {
		t.metrics = newRegistry(version)
	}
	if cfg.OTLPEndpoint != "" {
		t.traces = newTraces(cfg, version, log)
	}
	return t
}

// Close exports the spans that are still queued, for as long as ctx allows.
func (t *Telemetry) Close(ctx context.Context) error {
	if t == nil || t.traces == nil {
		return nil
	}
	defer t.traces.exporter.abandon()
	return t.traces.provider.Shutdown(ctx)
}
