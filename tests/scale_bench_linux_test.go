package tests

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const scaleRules = `
tool_scope_map: [{pattern: "fs:*", scope: filesystem, project: [{path: args.paths, action: read}]}]
rules:
  - {scope: mcp_tool, allow: ["*:*"], rate_limit: {max_requests: 100000000, window: 1h}}
  - {scope: filesystem, allow: [{action: [read], paths: ["/work/**"]}], deny: [{paths: ["**/.env"]}]}
`

// BenchmarkScale reports the gateway's CPU time and peak memory for a workload, and for ten times as much.
func BenchmarkScale(b *testing.B) {
	const prose, chinese = "The \"quarterly\" totals are in row 14, and were checked.\n", "本季度的合计在第十四行，已经核对过。\n"
	text := func(line string, overHTTP bool) func(*testing.B, *harness.Site, int) {
		return func(b *testing.B, h *harness.Site, kib int) {
			measureCalls(b, h, harness.Tool{Text: line, Repeat: kib << 10 / len(line)}, `{"paths":"/work/a"}`, overHTTP)
		}
	}
	for _, workload := range []struct {
		name  string
		usual int
		run   func(b *testing.B, h *harness.Site, n int)
	}{
		{"result KiB", 100, text(prose, false)},
		{"large result KiB", 5 << 10, text(prose, false)},
		{"large result KiB over HTTP", 5 << 10, text(prose, true)},
		{"Chinese result KiB", 100, text(chinese, false)},
		{"image KiB", 100, func(b *testing.B, h *harness.Site, kib int) {
			image := `{"content":[{"type":"image","mimeType":"image/png","data":"` + strings.Repeat("iVBORw0KGgoAAAAN", kib<<6) + `"}]}`
			measureCalls(b, h, harness.Tool{Result: image}, `{"paths":"/work/a"}`, false)
		}},
		{"argument KiB", 300, func(b *testing.B, h *harness.Site, kib int) {
			content := harness.Quote(strings.Repeat(prose, kib<<10/len(prose)))
			measureCalls(b, h, harness.Tool{Text: "ok"}, `{"paths":"/work/a","content":`+content+`}`, false)
		}},
		{"paths", 100, func(b *testing.B, h *harness.Site, n int) {
			paths, _ := json.Marshal(numbered("/work/src/file-%d.go", n))
			measureCalls(b, h, harness.Tool{Text: "ok"}, `{"paths":`+string(paths)+`}`, false)
		}},
		{"rules", 1000, func(b *testing.B, h *harness.Site, n int) {
			h.Write("many.yaml", "rules:\n- scope: filesystem\n  deny:\n"+strings.Join(numbered("  - paths: [/work/private-%d/**]\n", n), ""))
			measureCalls(b, h, harness.Tool{Text: "ok"}, `{"paths":"/work/a"}`, false)
		}},
		{"start with tools", 1000, func(b *testing.B, h *harness.Site, n int) { measureStart(b, h, 10, n/10) }},
		{"start with upstreams", 10, func(b *testing.B, h *harness.Site, n int) { measureStart(b, h, n, 10) }},
		{"clients", 100, measureClients},
	} {
		for _, n := range []int{workload.usual, 10 * workload.usual} {
			b.Run(fmt.Sprintf("%s/%d", workload.name, n), func(b *testing.B) {
				h := harness.New(b)
				h.Write("rules.yaml", scaleRules)
				workload.run(b, h, n)
			})
		}
	}
}

func numbered(format string, n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i)
	}
	return texts
}

func reportUsage(b *testing.B, cpuSeconds, peakMiB float64) {
	b.ReportMetric(0, "ns/op") // most of it is the harness's
	b.ReportMetric(1e3*cpuSeconds/float64(b.N), "cpu-ms/op")
	b.ReportMetric(peakMiB, "peak-MiB")
}

// measureWork reports what work costs a gateway once it is warm.
func measureWork(b *testing.B, gateway *harness.Process, work func()) {
	work()
	before := harness.CPUSeconds(gateway.Cmd.Process.Pid)
	for b.Loop() {
		work()
	}
	reportUsage(b, harness.CPUSeconds(gateway.Cmd.Process.Pid)-before, gateway.PeakMiB())
}

func callOK(b *testing.B, host *harness.Client, arguments string) {
	if reply := host.Call("fs__read", arguments); !reply.OK() {
		b.Errorf("refused: %.300s", reply)
	}
}

func measureCalls(b *testing.B, h *harness.Site, tool harness.Tool, arguments string, overHTTP bool) {
	tool.Name = "read"
	h.Fake("fs", harness.Tools().With(tool))
	var host *harness.Client
	if overHTTP {
		token := h.Principal("ada")
		host = h.Serve().Connect(harness.Modern, token)
	} else {
		host = h.Stdio()
	}
	measureWork(b, host.Process, func() { callOK(b, host, arguments) })
}

// measureClients has each client, with a session and a stream of its own, make one call at the same time.
func measureClients(b *testing.B, h *harness.Site, n int) {
	h.Fake("fs", harness.Tools("read"))
	token := h.Principal("ada")
	server, hosts := h.Serve(), make([]*harness.Client, n)
	for i := range hosts {
		hosts[i] = server.Connect(harness.Legacy, token)
	}
	measureWork(b, server.Process, func() {
		var callers sync.WaitGroup
		for _, host := range hosts {
			callers.Go(func() { callOK(b, host, `{"paths":"/work/a"}`) })
		}
		callers.Wait()
	})
}

// measureStart reports the cost of a start, after the first, until a tool of each upstream has been called.
func measureStart(b *testing.B, h *harness.Site, upstreams, toolsEach int) {
	namespaces := numbered("s%d", upstreams)
	for _, namespace := range namespaces {
		h.Fake(namespace, harness.Tools(numbered("tool_%d", toolsEach)...))
	}
	start := func() (cpuSeconds, peakMiB float64) {
		host := h.Stdio()
		defer host.Stop()
		for _, namespace := range namespaces {
			harness.Equal(b, "the result", host.Call(namespace+"__tool_0", `{}`).Text(), `{}`)
		}
		return harness.CPUSeconds(host.Cmd.Process.Pid), host.PeakMiB()
	}
	start()
	var total, peak float64
	for b.Loop() {
		cpuSeconds, peakMiB := start()
		total, peak = total+cpuSeconds, max(peak, peakMiB)
	}
	reportUsage(b, total, peak)
}
