//go:build integration

package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// realCall is a call to one of three real servers, and what its text must contain.
type realCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
	want      string
}

const (
	realResource = "demo://resource/dynamic/text/1"
	realPrompt   = "all__simple-prompt"
)

// realServers puts server-filesystem, server-everything and a Go SDK server over HTTP behind one gateway.
func realServers(t *testing.T) (*harness.Site, []realCall) {
	h := harness.New(t)
	work := filepath.Join(h.Dir, "work")
	secret := harness.WriteFile(t, filepath.Join(work, ".env"), "KEY=1")
	declareSDKServer(h, "web", harness.Modern, "http")
	h.Write("real.yaml", fmt.Sprintf(`
upstreams:
  fs: {command: node, args: [%q, %q], preset: filesystem}
  all: {command: node, args: [%q, stdio], client_features: [elicitation, sampling]}
rules:
  - {scope: [mcp_tool, mcp_prompt, mcp_resource], allow: ["*:*"]}
  - {scope: mcp_tool, deny: ["all:get-env"]}
  - {scope: filesystem, allow: [{action: [read, write], paths: ["%[2]s/**"]}], deny: [{paths: ["**/.env"]}]}`,
		harness.NodeModule(t, "@modelcontextprotocol/server-filesystem/dist/index.js"), filepath.ToSlash(work),
		harness.NodeModule(t, "@modelcontextprotocol/server-everything/dist/index.js")))
	note := harness.Quote(filepath.Join(work, "note.txt"))
	return h, []realCall{
		{"fs__write_file", []byte(`{"path":` + note + `,"content":"héllo"}`), "note.txt"},
		{"fs__read_text_file", []byte(`{"path":` + note + `}`), "héllo"},
		{"fs__read_text_file", []byte(`{"path":` + harness.Quote(secret) + `}`), "did not run"},
		{"all__get-sum", []byte(`{"a":2,"b":40}`), "42"},
		{"all__get-env", []byte(`{}`), "did not run"},
		{"all__get-structured-content", []byte(`{"location":"Chicago"}`), "temperature"},
		{"all__trigger-long-running-operation", []byte(`{"duration":0.6,"steps":3}`), "completed"},
		{"all__trigger-elicitation-request", []byte(`{}`), "action"},
		{"all__trigger-sampling-request", []byte(`{"prompt":"hello"}`), "parrot"},
		{"web__echo", []byte(`{"a":1}`), `{"a":1}`},
		{"web__elicit", []byte(`{"n":7}`), "accept"},
	}
}

func TestTypeScriptHostsUseRealServers(t *testing.T) {
	type sdk struct {
		major  int
		modern bool
	}
	for name, sdk := range map[string]sdk{"sdk 1": {1, false}, "client 2": {2, false}, "client 2 modern": {2, true}} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(name+" over "+transport, func(t *testing.T) {
				t.Parallel()
				h, calls := realServers(t)
				url := ""
				if transport == "http" {
					h.Write("http.yaml", "http: {anonymous: true}")
					url = h.Serve().URL + "/mcp"
				}
				list, err := json.Marshal(calls)
				harness.Must(t, err)
				cmd := exec.Command("node", filepath.Join(harness.Root(), "tests", "testdata", "typescript-host.cjs"),
					fmt.Sprintf(`{"sdk":%d,"modern":%t,"url":%q,"command":%s,"calls":%s,"read":%q,"prompt":%q}`,
						sdk.major, sdk.modern, url, harness.Quote(harness.Binary(t)), list, realResource, realPrompt))
				cmd.Env = append([]string{"NODE_PATH=" + os.Getenv("MCP_GATEWAY_TEST_NODE_MODULES")}, h.Env...)
				host := harness.Start(t, cmd)
				if status := host.Wait(); status != 0 {
					t.Fatalf("the host exited with %d", status)
				}

				seen := harness.JSON(host.Stdout())
				for i, call := range calls {
					harness.Contains(t, seen.Get("results", fmt.Sprint(i)).Text(), call.want)
				}
				harness.Equal(t, "it spoke the modern era", seen.Str("revision") == harness.Modern, sdk.modern)
				harness.Equal(t, "it saw progress", seen.Get("progress") != "0", true)
				tools := strings.Join(seen.Get("tools").Each("name"), " ")
				harness.Contains(t, tools, "fs__read_text_file", "all__echo", "web__echo")
				harness.Lacks(t, tools, "all__get-env")
				harness.Equal(t, "resource", seen.Str("resource", "contents", "0", "uri"), realResource)
				harness.Contains(t, seen.Get("prompt"), "simple prompt")
			})
		}
	}
}

func TestGoHostsUseRealServers(t *testing.T) {
	for _, revision := range []string{harness.Legacy, harness.Modern} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(revision+" over "+transport, func(t *testing.T) {
				t.Parallel()
				h, calls := realServers(t)
				host := connectSDKHost(t, h, revision, transport)
				for _, call := range calls {
					harness.Contains(t, host.call(call.Name, string(call.Arguments)), call.want)
				}
				harness.Contains(t, host.read(realResource), "Resource 1")
				_, err := host.GetPrompt(host.ctx(), &mcp.GetPromptParams{Name: realPrompt})
				harness.Must(t, err)

				links, err := host.CallTool(host.ctx(), &mcp.CallToolParams{Name: "all__get-resource-links", Arguments: map[string]int{"count": 2}})
				harness.Must(t, err)
				harness.Lacks(t, host.read(links.Content[1].(*mcp.ResourceLink).URI), "error:")

				h.Write("zz.yaml", `rules: [{scope: mcp_tool, deny: ["all:get-sum"]}]`)
				harness.Eventually(t, "the edit", func() bool { return strings.Contains(host.call("all__get-sum", `{"a":1,"b":1}`), "did not run") })
			})
		}
	}
}
