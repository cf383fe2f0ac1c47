package telemetry

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

const (
	// maxSeries bounds each metric's label sets. Later ones are counted together, as "other".
	maxSeries     = 2048
	maxLabelBytes = 128
)

// UpstreamState is the state of one running upstream. A namespace has several when callers are isolated.
type UpstreamState struct{ Namespace, State string }

// registry holds the metrics of one Telemetry.
type registry struct {
	set       *metrics.Set
	decisions family[*metrics.Counter]
	findings  family[*metrics.Counter]
	latency   family[*metrics.PrometheusHistogram]
	upstreams atomic.Pointer[func() []UpstreamState]

	reloadsApplied, reloadsRejected *metrics.Counter
	lastReloadOK, lastReloadTime    *metrics.Gauge
}

func newRegistry(version string) *registry {
	metrics.ExposeMetadata(true) // without TYPE lines, collectors take a histogram for unrelated gauges
	set := metrics.NewSet()
	buckets := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}
	r := &registry{
		set:       set,
		decisions: family[*metrics.Counter]{name: "mcp_gateway_decisions_total", labels: pair{"namespace", "decision"}, create: set.GetOrCreateCounter},
		findings:  family[*metrics.Counter]{name: "mcp_gateway_findings_total", labels: pair{"kind", "level"}, create: set.GetOrCreateCounter},
		latency: family[*metrics.PrometheusHistogram]{
			name: "mcp_gateway_call_duration_seconds", labels: pair{"namespace", "status"},
			create: func(name string) *metrics.PrometheusHistogram {
				return set.GetOrCreatePrometheusHistogramExt(name, buckets)
			},
		},
		reloadsApplied:  set.NewCounter(`mcp_gateway_reloads_total{result="applied"}`),
		reloadsRejected: set.NewCounter(`mcp_gateway_reloads_total{result="rejected"}`),
		lastReloadOK:    set.NewGauge("mcp_gateway_last_reload_successful", nil),
		lastReloadTime:  set.NewGauge("mcp_gateway_last_reload_success_timestamp_seconds", nil),
	}
	set.NewGauge(`mcp_gateway_build_info{version="`+labelValue(version)+`"}`, nil).Set(1)
	r.loaded()
	return r
}

func (r *registry) loaded() {
	r.lastReloadOK.Set(1)
	r.lastReloadTime.Set(float64(time.Now().Unix()))
}

// Decision counts one decided call.
func (t *Telemetry) Decision(namespace, decision string) {
	if t != nil && t.metrics != nil {
		t.metrics.decisions.with(namespace, decision).Inc()
	}
}

// Latency records how long a forwarded call took, and how it ended.
func (t *Telemetry) Latency(namespace, status string, d time.Duration) {
	if t != nil && t.metrics != nil {
		t.metrics.latency.with(namespace, status).Update(d.Seconds())
	}
}

// Finding counts one thing that scanning found.
func (t *Telemetry) Finding(kind, level string) {
	if t != nil && t.metrics != nil {
		t.metrics.findings.with(kind, level).Inc()
	}
}

// Reload counts an edit of the config that was applied, or rejected.
func (t *Telemetry) Reload(ok bool) {
	switch {
	case t == nil || t.metrics == nil:
	case ok:
		t.metrics.reloadsApplied.Inc()
		t.metrics.loaded()
	default:
		t.metrics.reloadsRejected.Inc()
		t.metrics.lastReloadOK.Set(0)
	}
}

// ObserveUpstreams sets the function that each scrape asks for the upstreams' states.
func (t *Telemetry) ObserveUpstreams(states func() []UpstreamState) {
	if t != nil && t.metrics != nil {
		t.metrics.upstreams.Store(new(states))
	}
}

// Handler serves Prometheus's text format, or 404 while metrics are off. It authenticates nobody.
func (t *Telemetry) Handler() http.Handler {
	if t == nil || t.metrics == nil {
		return http.NotFoundHandler()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		t.metrics.set.WritePrometheus(w)
		t.metrics.writeUpstreams(w)
		metrics.WriteProcessMetrics(w)
		metrics.WriteFDMetrics(w)
	})
}

func (r *registry) writeUpstreams(w io.Writer) {
	states := r.upstreams.Load()
	if states == nil {
		return
	}
	set := metrics.NewSet()
	for _, u := range (*states)() {
		set.GetOrCreateGauge(seriesName("mcp_gateway_upstreams", pair{"namespace", "state"}, pair{u.Namespace, u.State}), nil).Inc()
	}
	set.WritePrometheus(w)
}

// pair is two labels' names, or their values.
type pair [2]string

// family is a metric with two labels. It finds a series without building its name.
type family[M any] struct {
	name   string
	labels pair
	create func(seriesName string) M

	mu     sync.RWMutex
	series map[pair]M
}

func (f *family[M]) with(first, second string) M {
	values := pair{first[:min(len(first), maxLabelBytes)], second[:min(len(second), maxLabelBytes)]}
	f.mu.RLock()
	metric, ok := f.series[values]
	f.mu.RUnlock()
	if ok {
		return metric
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.series) >= maxSeries {
		values = pair{"other", "other"}
	}
	if metric, ok = f.series[values]; !ok {
		if f.series == nil {
			f.series = map[pair]M{}
		}
		metric = f.create(seriesName(f.name, f.labels, values))
		f.series[pair{strings.Clone(values[0]), strings.Clone(values[1])}] = metric
	}
	return metric
}

func seriesName(name string, labels, values pair) string {
	return name + "{" + labels[0] + `="` + labelValue(values[0]) + `",` + labels[1] + `="` + labelValue(values[1]) + `"}`
}

// labelValue keeps only characters that need no escaping.
func labelValue(s string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("-.:/+", r) {
			return r
		}
		return '_'
	}, s)
}
