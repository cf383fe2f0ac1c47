package tests

import (
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestOnlyAllowedCallsReachTheUpstream(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		fs := h.Fake("fs", harness.Tools("read", "write"))
		h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: ["fs:read"]}]`)
		host := connect(harness.Host{})

		host.AwaitTools("fs__read")
		harness.Equal(t, "echo", host.Call("fs__read", `{"a":1}`).Text(), `{"a":1}`)
		harness.Equal(t, "the colon form", host.Call("fs:read", `{"a":2}`).Text(), `{"a":2}`)
		harness.Equal(t, "decision", host.Call("fs__write", `{}`).Decision().Str("decision"), "DENY")
		harness.Equal(t, "an unknown tool", host.Call("fs__nothing", `{}`).Code(), -32602)
		harness.Equal(t, "calls that arrived", len(fs.Calls()), 2)
	})
}
