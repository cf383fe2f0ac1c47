package tests

import (
	"fmt"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const (
	filesTemplate = `{"type":"ref/resource","uri":"file:///{path}"}`
	reviewPrompt  = `{"type":"ref/prompt","name":"up__review"}`
)

var completingScript = harness.Script{Results: map[string]string{
	"resources/list":           `{"resources":[]}`,
	"resources/templates/list": `{"resourceTemplates":[{"uriTemplate":"file:///{path}","name":"files"}]}`,
	"prompts/list":             `{"prompts":[{"name":"review"}]}`,
	"prompts/get":              `{"messages":[]}`,
	"completion/complete":      `{"completion":{"values":["/work/a b","/work/secret/plan","/work/.env","/etc/hosts"],"total":4}}`,
}}

func complete(host *harness.Client, ref, typed string) harness.JSON {
	return host.Request("completion/complete", fmt.Sprintf(`{"ref":%s,"argument":{"name":"path","value":%q}}`, ref, typed))
}

func TestCompletionsNameOnlyWhatCouldBeRead(t *testing.T) {
	t.Parallel()
	needsPOSIXPaths(t)
	h := harness.New(t)
	up := h.Fake("up", completingScript)
	h.Write("rules.yaml", `
tool_scope_map: [{pattern: "up:review", kind: prompt, project: [{path: args.path, action: read}, {url: args.later}]}]
rules:
  - {scope: [mcp_resource, mcp_prompt], allow: ["up:*"]}
  - {scope: network, allow: [{domain: docs.example}]}
  - {scope: filesystem, allow: [{action: read, paths: ["/work/**"]}], deny: [{paths: ["/work/secret/**", "**/.env"]}]}`)
	host := h.Stdio()
	for _, ref := range []string{filesTemplate, reviewPrompt} {
		for _, typed := range []string{"", "/wo"} {
			harness.Equal(t, ref+typed, complete(host, ref, typed).Get("result", "completion"), `{"values":["/work/a b"]}`)
		}
		harness.Equal(t, "inside a denied tree", complete(host, ref, "/work/secret/p").Code(), -31001)
	}
	harness.Equal(t, "completions that arrived", len(up.Seen("completion/complete")), 4)
	harness.Equal(t, "a case variant", host.Request("completion/complete",
		`{"ref":`+filesTemplate+`,"argument":{"name":"path","value":"","Value":"/work/secret/"}}`).Code(), -32602)
}

func TestCompletionsHaveABudgetOfTheirOwn(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("up", completingScript)
	h.Write("rules.yaml", `rules: [{scope: mcp_prompt, allow: ["up:*"], rate_limit: {max_requests: 2, window: 1h}}]`)
	host := h.Stdio()
	wantRun(t, complete(host, reviewPrompt, "a"))
	wantRun(t, complete(host, reviewPrompt, "ab"))
	harness.Contains(t, complete(host, reviewPrompt, "abc"), "deny:rate_limit")
	wantRun(t, host.Request("prompts/get", `{"name":"up__review"}`))
}

func TestNoCompletionGoesAroundACentralServer(t *testing.T) {
	t.Parallel()
	central := newAuthority(t, centralRules)
	h := harness.New(t)
	up := h.Fake("up", completingScript)
	host := h.Stdio("--guard-url", central.server.URL, "--api-key", central.token)
	harness.Equal(t, "values", complete(host, reviewPrompt, "").Get("result", "completion", "values"), "[]")
	harness.Equal(t, "completions that arrived", len(up.Seen("completion/complete")), 0)
}
