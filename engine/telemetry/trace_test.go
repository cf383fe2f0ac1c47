package telemetry

import (
	"bytes"
	"context"
	"encoding/hex"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	hostTrace  = "0123456789abcdef0123456789abcdef"
	hostSpan   = "00112233445566aa"
	hostParent = "00-" + hostTrace + "-" + hostSpan + "-01"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// collector decodes with the official types. It answers with statuses, in turn, before it accepts anything.
type collector struct {
	url      string
	mu       sync.Mutex
	statuses []int
	requests int
	header   http.Header
	resource map[string]string
	spans    []*tracepb.Span
}

func newCollector(t *testing.T, statuses ...int) *collector {
	c := &collector{statuses: statuses}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.requests++; c.requests <= len(c.statuses) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.statuses[c.requests-1])
			return
		}
		body, _ := io.ReadAll(r.Body)
		var data tracepb.TracesData // defined to match ExportTraceServiceRequest, and free of gRPC
		if err := proto.Unmarshal(body, &data); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s: %v", r.URL.Path, err)
			return
		}
		// A field with the wrong number or type would be kept as unknown.
		var known tracepb.TracesData
		if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, &known); err != nil || !proto.Equal(&data, &known) {
			t.Errorf("unknown fields in %v", &data)
		}
		c.header, c.resource = r.Header, attributes(data.ResourceSpans[0].Resource.Attributes)
		c.spans = append(c.spans, data.ResourceSpans[0].ScopeSpans[0].Spans...)
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func attributes(list []*commonpb.KeyValue) map[string]string {
	m := map[string]string{}
	for _, kv := range list {
		m[kv.Key] = kv.Value.GetStringValue()
	}
	return m
}

func closeOrFail(tb testing.TB, tel *Telemetry) {
	tb.Helper()
	if err := tel.Close(context.Background()); err != nil {
		tb.Fatal(err)
	}
}

func TestSpansReachCollector(t *testing.T) {
	c := newCollector(t)
	tel := New(schema.Telemetry{OTLPEndpoint: c.url + "/", OTLPHeaders: map[string]string{"x-key": "k"}}, "1.2.3", slog.New(slog.DiscardHandler))
	before := uint64(time.Now().UnixNano())
	continued := tel.StartCall("tools/call", "fs", "read", hostParent, "vendor=1")
	continued.End("ALLOW", StatusOK)
	tel.StartCall("resources/read", "fs", "file:///private", "not a traceparent", "").End("ALLOW", "timeout")
	tel.StartCall("prompts/get", "", "\xff"+strings.Repeat("é", 1<<20), "", "").End("DENY", "")
	unsampled := tel.StartCall("tools/call", "fs", "read", "00-"+hostTrace+"-"+hostSpan+"-00", "")
	unsampled.End("ALLOW", StatusOK)
	closeOrFail(t, tel)

	if len(c.spans) != 3 {
		t.Fatalf("%d spans", len(c.spans))
	}
	if c.header.Get("X-Key") != "k" || c.header.Get("Content-Type") != "application/x-protobuf" || c.resource["service.name"] != "mcp-gateway" || c.resource["service.version"] != "1.2.3" {
		t.Errorf("header %v, resource %v", c.header, c.resource)
	}
	s := c.spans[0]
	if hex.EncodeToString(s.TraceId) != hostTrace || hex.EncodeToString(s.ParentSpanId) != hostSpan || s.TraceState != "vendor=1" || s.Flags != 0x301 ||
		s.Name != "tools/call fs:read" || s.Kind != tracepb.Span_SPAN_KIND_SERVER || s.Status != nil ||
		s.StartTimeUnixNano < before || s.EndTimeUnixNano < s.StartTimeUnixNano {
		t.Errorf("span %v", s)
	}
	want := map[string]string{
		"mcp.method.name": "tools/call", "gen_ai.tool.name": "fs:read",
		"mcp_gateway.namespace": "fs", "mcp_gateway.decision": "ALLOW", "mcp_gateway.status": "ok",
	}
	if got := attributes(s.Attributes); !maps.Equal(got, want) {
		t.Errorf("attributes %v", got)
	}
	if got := continued.Traceparent(); got != "00-"+hostTrace+"-"+hex.EncodeToString(s.SpanId)+"-01" || continued.TraceID() != hostTrace {
		t.Errorf("traceparent %s, trace %s", got, continued.TraceID())
	}
	if got := unsampled.Traceparent(); !strings.Contains(got, hostTrace) || !strings.HasSuffix(got, "-00") {
		t.Errorf("unsampled traceparent %s", got)
	}
	if s = c.spans[1]; s.ParentSpanId != nil || s.Status.GetCode() != tracepb.Status_STATUS_CODE_ERROR || strings.Contains(s.String(), "private") {
		t.Errorf("span %v", s)
	}
	if s = c.spans[2]; proto.Size(s) > 1000 || s.Status != nil {
		t.Errorf("span of %d bytes, status %v", proto.Size(s), s.Status)
	}
}

func TestCollectorFailures(t *testing.T) {
	for name, c := range map[string]struct {
		statuses                  []int
		requests, spans, warnings int
	}{
		"busy is retried":          {[]int{503}, 3, 2, 0},
		"an outage is logged once": {[]int{400, 401}, 2, 0, 1},
		"no redirect":              {[]int{307}, 2, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			collector := newCollector(t, c.statuses...)
			tel := New(schema.Telemetry{OTLPEndpoint: collector.url + "/v1/traces?key=secret"}, "", slog.New(slog.NewTextHandler(&log, nil)))
			for range 2 {
				tel.StartCall("tools/call", "fs", "read", "", "").End("ALLOW", StatusOK)
				if err := tel.traces.provider.ForceFlush(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			closeOrFail(t, tel)
			if collector.requests != c.requests || len(collector.spans) != c.spans || strings.Count(log.String(), "WARN") != c.warnings || strings.Contains(log.String(), "secret") {
				t.Errorf("%d requests, %d spans, log: %s", collector.requests, len(collector.spans), &log)
			}
		})
	}
}

func TestStuckCollectorHoldsNothing(t *testing.T) {
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer server.Close()
	defer close(release)
	tel := New(schema.Telemetry{OTLPEndpoint: server.URL}, "", slog.New(slog.DiscardHandler))
	for range 3 * maxQueuedSpans {
		tel.StartCall("tools/call", "fs", "read", "", "").End("ALLOW", StatusOK)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := tel.Close(ctx); err == nil {
		t.Error("Close reported that every span was exported")
	}
}

func oneCall(tel *Telemetry) string {
	span := tel.StartCall("tools/call", "fs", "read", hostParent, "")
	tel.Decision("fs", "ALLOW")
	tel.Latency("fs", StatusOK, time.Millisecond)
	span.End("ALLOW", StatusOK)
	return span.Traceparent() + span.TraceID()
}

func TestOffCostsNothing(t *testing.T) {
	tel := New(schema.Telemetry{ServiceName: "x"}, "", nil)
	if tel != nil {
		t.Fatal("telemetry is on")
	}
	allocs := testing.AllocsPerRun(10, func() {
		tel.Reload(true)
		tel.Finding("secret", "block")
		tel.ObserveUpstreams(nil)
		if got := oneCall(tel); got != "" {
			t.Error(got)
		}
	})
	w := httptest.NewRecorder()
	tel.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if allocs != 0 || w.Code != http.StatusNotFound {
		t.Errorf("%v allocations, status %d", allocs, w.Code)
	}
	closeOrFail(t, tel)
}

func BenchmarkCall(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	for name, cfg := range map[string]schema.Telemetry{"off": {}, "metrics": {Metrics: true}, "traces": {OTLPEndpoint: server.URL}} {
		b.Run(name, func(b *testing.B) {
			tel := New(cfg, "", slog.New(slog.DiscardHandler))
			b.ReportAllocs()
			for b.Loop() {
				oneCall(tel)
			}
			closeOrFail(b, tel)
		})
	}
}
