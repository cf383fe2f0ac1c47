package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const explainedRules = `tool_scope_map: [{pattern: "fs:read", scope: filesystem}]
rules:
  - scope: [mcp_tool, mcp_prompt, mcp_resource]
    allow: ["fs:*"]
    require_approval: ["fs:publish"]
    deny: [{pattern: "fs:send", conditions: [{require_prior: "fs:read"}]}, {pattern: "fs:post", when: "flagged('1h')"}]
  - scope: filesystem
    allow: [{action: read, paths: ["~/**"]}]
    deny: [{paths: ["**/.env"]}]
  - {scope: mcp_tool, principals: [guest], deny: ["fs:read"]}
`

func TestExplainStartsNothingAndNamesTheRule(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fake := h.Fake("fs", harness.Tools("read"))
	h.Principal("guest")
	h.Write("rules.yaml", explainedRules)
	for line, want := range map[string]string{
		`fs:read --args {"path":"~/a"}`:                   "ALLOW rules.yaml:4",
		`fs__read --args {"path":"~/a/.env"}`:             "DENY rules.yaml:9",
		`fs:read --args {"path":"~/a"} --principal guest`: "DENY rules.yaml:10",
		`fs:publish`:                   "REQUIRE_APPROVAL rules.yaml:5",
		`fs:send`:                      "ALLOW rules.yaml:4",
		`fs:send --prior fs:read`:      "DENY rules.yaml:6",
		`fs:post --flagged`:            "DENY rules.yaml:6",
		`fs:summary --prompt`:          "ALLOW rules.yaml:4",
		`fs:file:///x/.env --resource`: "DENY rules.yaml:9",
		`other:tool`:                   "DENY built in",
	} {
		args := strings.Fields("explain " + line)
		decision, place, _ := strings.Cut(want, " ")
		harness.Contains(t, h.OK(args...), decision+"  ", place)
		harness.Equal(t, line, harness.JSON(h.OK(append(args, "--json")...)).Str("decision"), decision)
	}
	check := harness.JSON(h.OK("explain", "fs:read", "--args", `{"path":"~/.env"}`, "--json")).Get("checks", "1")
	harness.Equal(t, "the check", fmt.Sprint(check.Str("scope"), " ", check.Str("action"), " ", check.Get("deciding")), "filesystem read true")
	harness.Contains(t, h.OK("explain", "fz:read"), "did you mean fs?")
	for _, line := range []string{"", "read", "fs:read --args [1]", `fs:read --args {"a":1,"a":2}`, "fs:read extra", "fs:read --prompt --resource"} {
		harness.Equal(t, "misuse: "+line, h.Run(strings.Fields("explain "+line)...).Code, 2)
	}
	_, err := os.Stat(h.State)
	harness.Equal(t, "nothing was started or stored", len(fake.PIDs()) == 0 && os.IsNotExist(err), true)
}

func TestOnlyExplainReadsTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	fake := h.Fake("s", harness.Tools("t"))
	h.Write("rules.yaml", harness.AllowAll)
	h.Env = append(h.Env, "MCP_GATEWAY_CONFIG=")
	harness.Contains(t, h.OK("explain", "s:t"), "ALLOW")
	for _, line := range []string{"call s:t", "tools", "search t", "scan", "doctor", "login s"} {
		result := h.Run(strings.Fields(line)...)
		harness.Equal(t, "exit status of "+line, result.Code, 1)
		harness.Contains(t, result.Stderr, "-c gateway.d")
	}
	harness.Equal(t, "starts of the server", len(fake.PIDs()), 0)
}

func TestCallRunsThePipeline(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Tools("read", "publish").With(harness.Tool{Name: "paint", Text: "a\tb\r\n\x1b[31mred\u009b"})
	script.Results = map[string]string{
		"prompts/list": `{"prompts":[{"name":"p"}]}`, "prompts/get": `{"messages":[{"role":"user","content":{"type":"text","text":"the prompt"}}]}`,
		"resources/list": `{"resources":[]}`, "resources/read": `{"contents":[{"uri":"doc://a","text":"the resource"}]}`,
	}
	fake, unused := h.Fake("fs", script, `scan: {results: "off"}`), h.Fake("unused", harness.Tools("t"))
	h.Write("rules.yaml", explainedRules)
	h.Principal("guest")

	harness.Equal(t, "a result", h.OK("call", "fs:read", "--args", `{"path":"~/a"}`), `{"path":"~/a"}`+"\n")
	harness.Equal(t, "a prompt", h.OK("call", "--prompt", "fs:p"), "[user]\nthe prompt\n")
	harness.Equal(t, "a resource", h.OK("call", "--resource", "fs:doc://a"), "the resource\n")
	harness.Equal(t, "escapes", h.OK("call", "fs:paint"), "a\tb\n"+`\x1b[31mred\u009b`+"\n")
	exact := h.OK("call", "fs:paint", "--json")
	harness.Lacks(t, exact, "\u009b")
	harness.Equal(t, "the exact text", harness.JSON(exact).Str("content", "0", "text"), script.Tools[2].Text)

	calls := len(fake.Calls())
	denied, unknown := h.Run("call", "fs:read", "--args", `{"path":"~/.env"}`), h.Run("call", "fs:reed")
	pending := h.Run("call", "fs:publish", "--json")
	harness.Equal(t, "exit statuses", [3]int{denied.Code, unknown.Code, pending.Code}, [3]int{1, 1, 1})
	harness.Contains(t, denied.Stdout+unknown.Stderr, "did not run", "did you mean fs__read?")
	harness.Equal(t, "refused calls that arrived", len(fake.Calls()), calls)
	h.OK("approve", harness.JSON(pending.Stdout).Str("_meta", "dev.vanzik/decision", "approval_id"))
	h.OK("call", "fs:publish")
	harness.Equal(t, "starts of another upstream", len(unused.PIDs()), 0)
	h.OK("audit", "verify")
}

func TestTokenPrintsADropInWithoutTheToken(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("s", harness.Tools("t"))
	h.Write("rules.yaml", `rules: [{scope: mcp_tool, principals: ["007"], allow: ["s:t"]}]`)
	minted := h.Run("token", "007", "--admin")
	token := regexp.MustCompile(`mcpgw_\w+`).FindString(minted.Stderr)
	harness.Lacks(t, minted.Stdout, token)
	h.Write("token.yaml", minted.Stdout)
	harness.Equal(t, "a call with the token", h.Serve().Connect(harness.Modern, token).Call("s__t", `{}`).OK(), true)
	harness.Equal(t, "a name that is not one", h.Run("token", "a: {admin: true}").Code, 2)

	// Here the token may go to the terminal of whoever runs the tests, or nowhere.
	both, err := os.Create(filepath.Join(h.Dir, "both"))
	harness.Must(t, err)
	defer both.Close()
	cmd := h.Command("token", "alice")
	cmd.Stdout, cmd.Stderr = both, both
	_ = cmd.Run()
	saved, err := os.ReadFile(both.Name())
	harness.Must(t, err)
	harness.Lacks(t, string(saved), "mcpgw_")
}
