package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	// maxQueuedSpans bounds memory while the collector is slow. Beyond it spans are dropped: a call never waits.
	maxQueuedSpans = 8192
	// maxNameBytes bounds what a host can put in a span by calling something that does not exist.
	maxNameBytes = 256
	// maxTracestateBytes is what W3C Trace Context asks to be passed on.
	maxTracestateBytes = 512
)

// StatusOK is the status of a call that succeeded.
const StatusOK = "ok"

type traces struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
	exporter *exporter
}

func newTraces(cfg schema.Telemetry, version string, log *slog.Logger) *traces {
	exporter := newExporter(cfg, version, log)
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter, sdktrace.WithMaxQueueSize(maxQueuedSpans)),
		sdktrace.WithResource(resource.NewSchemaless(
			attribute.String("service.name", cmp.Or(cfg.ServiceName, "mcp-gateway")),
			attribute.String("service.version", version),
		)),
	)
	return &traces{provider, provider.Tracer("vanzik.dev/mcp-gateway", trace.WithInstrumentationVersion(version)), exporter}
}

// Span is one call. The zero Span, which StartCall returns while tracing is off, does nothing.
type Span struct{ span trace.Span }

// StartCall begins the span of a request for the tool, prompt or resource called name in namespace.
// It continues the host's trace if traceparent is valid, and otherwise starts one.
func (t *Telemetry) StartCall(method, namespace, name, traceparent, tracestate string) Span {
	if t == nil || t.traces == nil {
		return Span{}
	}
	return t.traces.start(method, namespace, name, traceparent, tracestate)
}

func (t *traces) start(method, namespace, name, traceparent, tracestate string) Span {
	ctx := context.Background()
	if traceparent != "" {
		if len(tracestate) > maxTracestateBytes {
			tracestate = ""
		}
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent, "tracestate": tracestate})
	}

	title := clip(method, maxNameBytes)
	attrs := append(make([]attribute.KeyValue, 0, 3), attribute.String("mcp.method.name", title))
	target := clip(name, maxNameBytes)
	if namespace != "" {
		namespace = clip(namespace, maxNameBytes)
		target = namespace + ":" + target
		attrs = append(attrs, attribute.String("mcp_gateway.namespace", namespace))
	}
	switch method { // a resource's URI is left out: it is an argument in all but name
	case "tools/call":
		title, attrs = title+" "+target, append(attrs, attribute.String("gen_ai.tool.name", target))
	case "prompts/get":
		title, attrs = title+" "+target, append(attrs, attribute.String("gen_ai.prompt.name", target))
	}
	_, span := t.tracer.Start(ctx, title, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attrs...))
	return Span{span}
}

// clip copies the start of s, so that a queued span does not keep a whole frame alive.
func clip(s string, limit int) string {
	return strings.Clone(s[:min(len(s), limit)])
}

// Traceparent returns the value that makes the upstream's span a child of this one.
// It is empty while tracing is off.
func (s Span) Traceparent() string {
	if s.span == nil {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), s.span), carrier)
	return carrier["traceparent"]
}

// TraceID returns the trace's id in hex, or "" while tracing is off.
func (s Span) TraceID() string {
	if s.span == nil {
		return ""
	}
	return s.span.SpanContext().TraceID().String()
}

// End finishes the span. Status is how the forwarded call ended, or "" if it was not forwarded.
// Any status but "" and [StatusOK] marks the span as failed.
func (s Span) End(decision, status string) {
	if s.span != nil {
		s.end(decision, status)
	}
}

func (s Span) end(decision, status string) {
	attrs := make([]attribute.KeyValue, 0, 3)
	if decision != "" {
		attrs = append(attrs, attribute.String("mcp_gateway.decision", decision))
	}
	if status != "" {
		attrs = append(attrs, attribute.String("mcp_gateway.status", status))
	}
	if status != "" && status != StatusOK {
		attrs = append(attrs, attribute.String("error.type", status))
		s.span.SetStatus(codes.Error, status)
	}
	s.span.SetAttributes(attrs...)
	s.span.End()
}
