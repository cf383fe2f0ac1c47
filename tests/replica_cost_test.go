//go:build integration && linux

package tests

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"vanzik.dev/mcp-gateway/engine/store/redistest"
	"vanzik.dev/mcp-gateway/tests/harness"
)

// BenchmarkReplicaCost reports the CPU time that a call costs one replica and Redis, with 16 in flight.
func BenchmarkReplicaCost(b *testing.B) {
	const rules = fileMapping + `
rules:
  - {scope: mcp_tool, allow: ["fs:*"], rate_limit: {max_requests: 100000000, window: 1h}}
  - {scope: filesystem, allow: [{action: [read], paths: ["/work/**"]}], deny: [{paths: ["**/.env"]}]}
`
	const history = `  - {scope: mcp_tool, deny: [{pattern: "fs:read", conditions: [{require_prior: "mail:*"}]}]}`
	for _, c := range []struct {
		name, path string
		shared     bool
		// names is how many tools the caller has used before, where a rule reads the history.
		names int
	}{
		{"call/memory", "/mcp", false, 0},
		{"call/redis", "/mcp", true, 0},
		{"call/redis/history=50", "/mcp", true, 50},
		{"call/redis/history=1000", "/mcp", true, 1000},
		{"check/memory", "/v1/check", false, 0},
		{"check/redis", "/v1/check", true, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := harness.New(b)
			h.Fake("fs", harness.Tools("read"))
			if h.Write("rules.yaml", rules); c.names > 0 {
				h.Write("rules.yaml", rules+history)
			}
			redisTime := func() float64 { return 0 }
			if c.shared {
				store := redistest.Start(b)
				h.Write("store.yaml", fmt.Sprintf("store: {redis: %q}", store.URL))
				redisTime = redisCPU(b, store.Addr)
			}
			token := h.Principal("ada")
			server := h.Serve()
			for i := range c.names {
				(&authority{h, server, token}).want("ALLOW", fmt.Sprintf(`{"scope":"mcp_tool","command":"fs:tool_%d"}`, i))
			}
			host := server.Connect(harness.Legacy, token)
			host.AwaitTools("fs__read")
			headers := host.Headers("")
			call := func(n int64) {
				body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"fs__read","arguments":{"path":"/work/%[1]d"}}}`, n)
				if c.path != "/mcp" {
					body = fmt.Sprintf(`{"scope":"mcp_tool","command":"fs:read","arguments":{"path":"/work/%d"},"call":{"subjects":[{"check":1,"scope":"filesystem","action":"read","path":"/work/%[1]d"}]}}`, n)
				}
				response, err := server.Open(b.Context(), http.MethodPost, c.path, body, headers...)
				if err != nil {
					b.Error(err)
					return
				}
				defer response.Body.Close()
				if reply, _ := io.ReadAll(response.Body); !strings.Contains(string(reply), "/work/") && !strings.Contains(string(reply), "ALLOW") || strings.Contains(string(reply), "DENY") {
					b.Errorf("refused: %s", reply)
				}
			}
			gatewayBefore, redisBefore := harness.CPUSeconds(server.Cmd.Process.Pid), redisTime()
			b.ResetTimer()
			var made atomic.Int64
			var callers sync.WaitGroup
			for range 16 {
				callers.Go(func() {
					for n := made.Add(1); n <= int64(b.N); n = made.Add(1) {
						call(n)
					}
				})
			}
			callers.Wait()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric((harness.CPUSeconds(server.Cmd.Process.Pid)-gatewayBefore)*1e6/float64(b.N), "replica-µs/call")
			b.ReportMetric((redisTime()-redisBefore)*1e6/float64(b.N), "redis-µs/call")
		})
	}
}

func redisCPU(b *testing.B, address string) func() float64 {
	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	info, err := client.Info(b.Context(), "server").Result()
	harness.Must(b, err)
	pid, _ := strconv.Atoi(regexp.MustCompile(`process_id:(\d+)`).FindStringSubmatch(info)[1])
	return func() float64 { return harness.CPUSeconds(pid) }
}
