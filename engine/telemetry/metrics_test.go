package telemetry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"vanzik.dev/mcp-gateway/schema"
)

// scrape reads /metrics with Prometheus's parser. The keys are a metric's name and its label values.
func scrape(t *testing.T, tel *Telemetry) map[string]*dto.Metric {
	t.Helper()
	w := httptest.NewRecorder()
	tel.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(w.Body)
	if err != nil {
		t.Fatal(err)
	}
	series := map[string]*dto.Metric{}
	for name, family := range families {
		for _, metric := range family.Metric {
			key := name
			for _, label := range metric.Label {
				key += " " + label.GetValue()
			}
			series[key] = metric
		}
	}
	return series
}

func TestMetrics(t *testing.T) {
	tel := New(schema.Telemetry{Metrics: true}, "v1.2.3+dirty", nil)
	states := []UpstreamState{{"fs", "ready"}, {"fs", "ready"}, {"docs", "down"}}
	tel.ObserveUpstreams(func() []UpstreamState { return states })
	tel.Decision("fs", "ALLOW")
	tel.Decision("fs", "ALLOW")
	tel.Decision("a\"}\n\xff,", "DENY")
	tel.Decision("", "DENY")
	tel.Finding("secret", "block")
	tel.Reload(true)
	tel.Reload(false)
	tel.Latency("fs", StatusOK, 2*time.Millisecond)
	tel.Latency("fs", StatusOK, time.Hour)
	tel.Latency("docs", "timeout", time.Second)

	series := scrape(t, tel)
	for key, want := range map[string]float64{
		"decisions_total fs ALLOW": 2, "decisions_total a_____ DENY": 1, "decisions_total  DENY": 1, "findings_total secret block": 1,
		"reloads_total applied": 1, "reloads_total rejected": 1, "last_reload_successful": 0,
		"upstreams fs ready": 2, "upstreams docs down": 1, "build_info v1.2.3+dirty": 1,
	} {
		if m := series["mcp_gateway_"+key]; m == nil || m.GetCounter().GetValue()+m.GetGauge().GetValue() != want {
			t.Errorf("%s is %v, want %v", key, m, want)
		}
	}
	histogram := series["mcp_gateway_call_duration_seconds fs ok"].GetHistogram()
	buckets := map[string]uint64{}
	for _, bucket := range histogram.GetBucket() {
		buckets[fmt.Sprint(bucket.GetUpperBound())] = bucket.GetCumulativeCount()
	}
	if histogram.GetSampleCount() != 2 || buckets["0.001"] != 0 || buckets["0.0025"] != 1 || buckets["300"] != 1 || buckets["+Inf"] != 2 {
		t.Errorf("histogram %v", histogram)
	}
	if series["go_goroutines"] == nil || runtime.GOOS == "linux" && series["process_resident_memory_bytes"] == nil {
		t.Error("the runtime's metrics are missing")
	}

	states = states[:1]
	if series = scrape(t, tel); series["mcp_gateway_upstreams docs down"] != nil {
		t.Error("a removed upstream is still reported")
	}
}

func TestSeriesAreBounded(t *testing.T) {
	tel := New(schema.Telemetry{Metrics: true}, "", nil)
	for n := range 3 * maxSeries {
		tel.Decision(fmt.Sprint(n, strings.Repeat("x", 1000)), "DENY")
	}
	count, total := 0, 0.0
	for key, metric := range scrape(t, tel) {
		if strings.HasPrefix(key, "mcp_gateway_decisions_total") {
			count, total = count+1, total+metric.GetCounter().GetValue()
			if len(key) > 2*maxLabelBytes {
				t.Fatalf("a series of %d bytes", len(key))
			}
		}
	}
	if count != maxSeries+1 || total != 3*maxSeries {
		t.Errorf("%d series count %v calls", count, total)
	}
}
