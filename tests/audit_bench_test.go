//go:build linux

package tests

import (
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/schema"
	"vanzik.dev/mcp-gateway/tests/harness"
)

// BenchmarkLogCommands times the commands that read the log, over a tenth of a million entries and a million.
func BenchmarkLogCommands(b *testing.B) {
	h := harness.New(b)
	h.Write("rules.yaml", `
upstreams: {fs: {command: never-started, preset: filesystem}}
rules:
  - {scope: mcp_tool, allow: ["fs:*"]}
  - {scope: filesystem, allow: [{action: read, paths: ["~/work/**"]}], deny: [{paths: ["**/.env"]}]}`)
	denyAll := harness.WriteFile(b, filepath.Join(h.Dir, "deny.yaml"), `rules: [{scope: filesystem, deny: [{paths: ["~/work/**"]}]}]`)
	history := harness.WriteFile(b, filepath.Join(h.Dir, "history.yaml"), `rules: [{scope: mcp_tool, deny: [{pattern: "fs:*", when: "prior('web:*', '5m')"}]}]`)
	harness.Binary(b)
	written := 0
	for _, entries := range []int{100_000, 1_000_000} {
		recordReads(h, (entries-written)/3+1)
		written = entries
		for _, command := range []struct {
			name string
			args []string
			code int
		}{
			{"verify", []string{"audit", "verify"}, 0},
			{"tail", []string{"audit", "tail"}, 0},
			{"replay", []string{"replay"}, 0},
			{"replay with history", []string{"replay", "-c", h.Config, "--policy", history}, 0},
			{"replay all changed", []string{"replay", "-c", h.Config, "--policy", denyAll}, 1},
			{"suggest", []string{"replay", "--suggest"}, 0},
		} {
			b.Run(fmt.Sprintf("%d/%s", entries, command.name), func(b *testing.B) {
				for b.Loop() {
					cmd := h.Command(command.args...)
					cmd.Stdout = io.Discard
					process, peak := harness.Start(b, cmd), 0.0
					// The usage that wait reports has the parent's memory in it.
					for ; !process.Exited(); time.Sleep(2 * time.Millisecond) {
						peak = max(peak, process.PeakMiB())
					}
					harness.Equal(b, "exit status", process.Wait(), command.code)
					b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
					b.ReportMetric(peak, "peak-MiB")
				}
			})
		}
	}
	b.Log(harness.JSON(h.OK("audit", "verify", "--json")).Get("bytes"), "bytes")
}

// recordReads adds three entries a call to the site's log, over a thousand paths.
func recordReads(h *harness.Site, calls int) {
	cfg, diagnostics := schema.Load(schema.Source{Path: h.Config})
	harness.Must(h.T, diagnostics.Err())
	state, err := engine.OpenState(cfg, slog.Default())
	harness.Must(h.T, err)
	for i := range calls {
		path := fmt.Sprintf("%s/work/notes-%d.txt", h.Home, i%1000)
		call := audit.Call{
			ID: fmt.Sprint("call-", i), SessionID: "mcp-gateway:bench", AgentID: "mcp-gateway:bench", Principal: schema.LocalPrincipal, ConfigHash: cfg.Origin.Hash,
			Scope: schema.ScopeTool, Namespace: "fs", Name: "read_text_file", Args: fmt.Appendf(nil, `{"path":%q}`, path), Start: time.Now(),
		}
		state.Audit.Checks(&call, []audit.Check{
			{Scope: schema.ScopeTool, Decision: audit.Allow, Reason: "a rule allows it", MatchedRule: "allow:mcp_tool:fs:*"},
			{Scope: schema.ScopeFilesystem, Action: "read", Path: path, Decision: audit.Allow, Reason: "a rule allows it", MatchedRule: "allow:filesystem:read"},
		})
		state.Audit.Outcome(&call, audit.Outcome{Status: audit.StatusOK, ResultBytes: 120})
	}
	harness.Must(h.T, state.Close())
}
