package tests

import (
	"log/slog"
	"net/http"
	"strconv"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/schema"
	"vanzik.dev/mcp-gateway/tests/harness"
)

// BenchmarkDashboard times the page's requests over a log of a million entries.
func BenchmarkDashboard(b *testing.B) {
	s := harness.New(b)
	s.Write("rules.yaml", harness.AllowAll)
	table, diagnostics := engine.Load(schema.Source{Path: s.Config})
	harness.Must(b, diagnostics.Err())
	state, err := engine.OpenState(table.Config, slog.New(slog.DiscardHandler))
	harness.Must(b, err)
	for i := range 333_334 {
		call := audit.Call{
			ID: strconv.Itoa(i), SessionID: "s1", Principal: "local", Scope: schema.ScopeTool, Namespace: "fs", Name: "read_text_file",
			Args: []byte(`{"path":"/srv/shop/notes.txt"}`), Start: time.Now(),
		}
		state.Audit.Checks(&call, []audit.Check{
			{Scope: schema.ScopeTool, Decision: audit.Allow}, {Scope: "filesystem", Path: "/srv/shop/notes.txt", Decision: audit.Allow},
		})
		if state.Audit.Outcome(&call, audit.Outcome{Status: audit.StatusOK}); i%100 == 0 {
			harness.Must(b, state.Audit.Flush())
		}
	}
	harness.Must(b, state.Close())

	getter := func() func(b *testing.B, path string) {
		d := s.Dashboard()
		token := d.LogIn()
		return func(b *testing.B, path string) {
			harness.Equal(b, path, d.Do(http.MethodGet, "/v1/admin/"+path, "", "Authorization", "Bearer "+token).Status, http.StatusOK)
		}
	}
	b.Run("first chart", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			get := getter()
			b.StartTimer()
			get(b, "counts")
		}
	})
	get := getter()
	get(b, "counts")
	for _, request := range [][2]string{
		{"later chart", "counts"}, {"overview", "overview"}, {"page of 300", "audit?limit=300"},
		{"no match", "audit?text=absent"}, {"poll", "audit?text=absent&since=" + time.Now().UTC().Format(time.RFC3339Nano)},
	} {
		b.Run(request[0], func(b *testing.B) {
			for b.Loop() {
				get(b, request[1])
			}
		})
	}
}
