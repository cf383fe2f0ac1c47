package policy_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

func presetConfig(name string) string {
	return `
upstreams: {x: {command: server, preset: ` + name + `}}
rules:
  - {scope: [mcp_tool, mcp_prompt, shell], allow: ["*"]}
  - {scope: filesystem, allow: [{action: [read, write, delete], paths: ["~/work/**"]}], deny: ["~/work/r/secret/**"]}
  - {scope: [network, browser], allow: [{domain: example.com}]}
  - {scope: repository, allow: [{pattern: "Acme/*", action: read}, {pattern: acme/app, action: write}], deny: [acme/payroll]}
`
}

// A preset's expressions are compiled on first use, so here they are compiled as a user's would be.
func TestPresetsCompileAndAskAboutUnknownTools(t *testing.T) {
	for _, name := range schema.PresetNames() {
		w := newHome(t).load(presetConfig(name))
		w.expect(ask, "x:get_something_new", `{"path":"~/work/a"}`)
		w.expect(deny, "x:get_something_new", `{"path":"~/work/r/secret/a"}`)
		mappings := w.cfg.Upstreams["x"].PresetMappings
		if _, diags := project.Compile(&schema.Config{ToolScopeMap: mappings}); len(diags) > 0 {
			t.Errorf("%s: %v", name, diags)
		}
		for i, m := range mappings {
			if slices.ContainsFunc(mappings[:i], func(o schema.Mapping) bool { return o.Kind == m.Kind && schema.Match(o.Pattern.Value, m.Pattern.Value) }) {
				t.Errorf("%s: %s is mapped twice", name, m.Pattern.Value)
			}
		}
	}
}

func TestGitPreset(t *testing.T) {
	w := newHome(t, "work/r/secret/s", "work/plain/a").load(presetConfig("git"))
	w.expect(allow, "x:git_status", `{"repo_path":"~/work/r"}`)
	w.expect(allow, "x:git_diff", `{"repo_path":"~/work/plain","target":"main"}`)
	w.expect(allow, "x:git_add", `{"repo_path":"~/work/r","files":["a","@ROOT/work/r/b"]}`)
	w.expect(deny, "x:git_show", `{"repo_path":"~/work/r","revision":"HEAD"}`)
	w.expect(deny, "x:git_add", `{"repo_path":"~/work/r","files":["a","secret/s"]}`)
	w.expect(deny, "x:git_add", `{"repo_path":"~/work/r","files":["../../x"]}`)
	w.expect(deny, "x:git_commit", `{"repo_path":"/etc","message":"m"}`)
	w.expect(ask, "x:git_diff", `{"repo_path":"~/work/plain","target":"--output=/tmp/x"}`)
}

func TestGitHubPreset(t *testing.T) {
	w := newHome(t).load(presetConfig("github"))
	w.expect(allow, "x:get_file_contents", `{"owner":"ACME","repo":"Docs","path":"/"}`)
	w.expect(allow, "x:label_write", `{"owner":"acme","repo":"app","method":"create","name":"a..b"}`)
	w.expect(allow, "x:get_me", `{}`)
	w.expect(deny, "x:label_write", `{"owner":"acme","repo":"app","method":"delete"}`)
	w.expect(deny, "x:push_files", `{"owner":"acme","repo":"docs"}`)
	w.expect(deny, "x:get_file_contents", `{"owner":"acme","repo":"docs","path":"../../payroll/contents/a"}`)
	w.expect(deny, "x:issue_dependency_write", `{"owner":"acme","repo":"app","related_repo":"payroll"}`)
	for _, repo := range []string{"PayRoll", "payroll.git", "x/../payroll", "payroll?", "%70ayroll", "..", ""} {
		w.expect(deny, "x:list_issues", object("owner", "acme", "repo", repo))
	}
	w.expect(ask, "x:search_code", `{"query":"x"}`)
	w.expect(ask, "x:list_discussions", `{"owner":"acme"}`)
}

func TestBrowserFetchAndDesktopPresets(t *testing.T) {
	w := newHome(t).load(presetConfig("playwright"))
	w.expect(allow, "x:browser_take_screenshot", `{}`)
	w.expect(allow, "x:browser_tabs", `{"action":"list"}`)
	w.expect(deny, "x:browser_tabs", `{"action":"new","url":"https://other.example"}`)
	w.expect(deny, "x:browser_snapshot", `{"filename":"~/.bashrc"}`)
	w.expect(deny, "x:browser_file_upload", `{"paths":["~/work/r/secret/s"]}`)
	w.expect(ask, "x:browser_evaluate", `{"function":"() => 1"}`)
	w.expect(ask, "x:browser_cookie_delete", `{"name":"a","path":"/"}`)

	w.load(presetConfig("fetch"))
	if v := w.decideCall(w.call(schema.ScopePrompt, "x:fetch", `{"url":"https://other.example"}`)); v.Decision != deny {
		t.Errorf("the fetch prompt is %v", v.Decision)
	}

	w.load(presetConfig("desktop-commander"))
	w.expect(allow, "x:read_file", `{"path":"https://example.com/","isUrl":true}`)
	w.expect(deny, "x:read_file", `{"path":"https://example.com/"}`)
	w.expect(deny, "x:read_file", `{"path":"~/work/a","isUrl":"true"}`)
	w.expect(ask, "x:write_pdf", `{"path":"~/work/a.pdf","content":"[a link](b)"}`)
	w.expect(deny, "x:write_pdf", `{"path":"~/work/a.pdf","content":[{"type":"delete"},{"sourcePdfPath":"/etc/x.pdf"}]}`)
	w.expect(deny, "x:write_pdf", object("path", "~/work/a.pdf", "content", `[{"sourcePdfPath":"/etc/x.pdf"}]`))
}

func TestRecipesPassTheirOwnTests(t *testing.T) {
	files, _ := filepath.Glob("../../examples/recipes/*.yaml")
	if len(files) == 0 {
		t.Fatal("there are no recipes")
	}
	for _, file := range files {
		yaml, err := os.ReadFile(file)
		must(t, err)
		w := newHome(t).load(string(yaml))
		if len(w.diags) > 0 || len(w.cfg.Tests) == 0 {
			t.Errorf("%s has %d tests and the diagnostics %v", file, len(w.cfg.Tests), w.diags)
		}
		for _, test := range w.cfg.Tests {
			w.history = past{calls: test.Prior, flagged: test.Flagged}
			if v := w.decide(test.Call, string(test.Args)); v.Decision.Key() != test.Expect {
				t.Errorf("%s:%d: got %v (%s), want %s", file, test.Pos.Line, v.Decision, v.Deciding.Reason, test.Expect)
			}
		}
	}
}
