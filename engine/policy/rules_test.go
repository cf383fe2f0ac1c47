package policy_test

import (
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

const rulesConfig = `
principals: {alice: {claims: "true"}, bob: {claims: "true"}}
tool_scope_map:
  - {pattern: "db:query", scope: database, project: [{command: args.table, action: "args.write == true ? write : read"}]}
  - {pattern: "db:reset", refuse: it wipes everything}
rules:
  - scope: mcp_tool
    allow:
      - {pattern: "a:*", except: "a:hidden_*"}
      - "db:*"
      - {pattern: "pay:send", when: "args.amount <= 100"}
      - {pattern: "ship:deploy", conditions: [{require_prior: "ship:test"}]}
    require_approval:
      - {pattern: "a:publish", when: "args.audience == 'public'"}
      - {pattern: "a:post", when: "flagged('10m')"}
    deny:
      - {pattern: "a:drop", message: Archive it instead}
      - {pattern: "a:push", when: "args.force == true"}
      - {pattern: "a:send", conditions: [{require_prior: "fs:read_*", time_window: 5m}]}
      - {pattern: "a:mail", when: "prior('fs:read_*', '30s')"}
  - {scope: mcp_tool, principals: [alice], allow: ["admin:*"]}
  - {scope: mcp_tool, principals: [bob], default: require_approval, deny: ["a:list"]}
  - {scope: database, allow: [{pattern: "*", action: read}, {pattern: "tmp_*", action: write}], deny: [users]}
  - {scope: mcp_resource, allow: ["a:doc://public/*"], deny: ["a:doc://public/draft"]}
`

func TestRules(t *testing.T) {
	w := newHome(t).load(rulesConfig)
	for _, c := range []struct {
		want     policy.Decision
		id, args string
		says     string
	}{
		{allow, "a:list", `{}`, "allow:mcp_tool:a:*"},
		{deny, "b:list", `{}`, `no rule allows tool "b:list"`},
		{deny, "a:hidden_x", `{}`, "exception"},
		{deny, "a:drop", `{}`, "Archive it instead"},
		{allow, "pay:send", `{"amount":100}`, ""},
		{deny, "pay:send", `{"amount":101}`, "only when args.amount <= 100"},
		{deny, "pay:send", `{"amount":"1"}`, ""},
		{deny, "pay:send", `{"amount":1,"Amount":999}`, "differs only in case"},
		{allow, "a:push", `{}`, ""},
		{deny, "a:push", `{"force":true}`, "applies when"},
		{deny, "a:push", `{"force":"true"}`, "counts against the call"},
		{allow, "a:publish", `{"audience":"team"}`, ""},
		{ask, "a:publish", `{"audience":"public"}`, "require_approval:mcp_tool:a:publish"},
		{deny, "a:publish", `{"AUDIENCE":"public"}`, "differs only in case"},
		{deny, "ship:deploy", `{}`, "only after a call of ship:test"},
		{allow, "a:send", `{}`, ""},
		{allow, "db:query", `{"table":"orders"}`, ""},
		{allow, "db:query", `{"table":"tmp_1","write":true}`, ""},
		{deny, "db:query", `{"table":"orders","write":true}`, `write of database "orders"`},
		{deny, "db:query", `{"table":["orders","users"]}`, "deny:database:users"},
		{deny, "db:reset", `{}`, "it wipes everything"},
	} {
		if d := w.expect(c.want, c.id, c.args).Deciding; !strings.Contains(d.Reason+" "+d.MatchedRule, c.says) {
			t.Errorf("%s %s: %q and %q do not say %q", c.id, c.args, d.Reason, d.MatchedRule, c.says)
		}
	}
	if d := w.decide("a:drop", `{}`).Deciding; d.Pos.Line != 17 || d.Unmatched {
		t.Errorf("the deny is at %v, unmatched %v", d.Pos, d.Unmatched)
	}
	if d := w.decide("b:write", `{"path":"~/.config/gateway.d/x.yaml"}`).Deciding; d.Unmatched {
		t.Errorf("an unmatched check hides a built-in protection: %s", d.Reason)
	}
}

func TestHistory(t *testing.T) {
	w := newHome(t).load(rulesConfig)
	if !w.policy.UsesHistory() || newHome(t).load(pathConfig).policy.UsesHistory() {
		t.Error("UsesHistory is wrong")
	}
	w.history = past{calls: []string{"fs:read_file", "ship:test"}, flagged: true}
	w.expect(deny, "a:send", `{}`)
	w.expect(allow, "a:mail", `{}`)
	w.expect(allow, "ship:deploy", `{}`)
	w.expect(ask, "a:post", `{}`)
	w.history = past{calls: []string{"ship:test"}, unsure: true}
	w.expect(ask, "ship:deploy", `{}`)
}

func TestPrincipalsAndListing(t *testing.T) {
	w := newHome(t).load(rulesConfig)
	for name, want := range map[string][2]policy.Decision{"local": {deny, allow}, "alice": {allow, allow}, "bob": {ask, deny}} {
		w.caller = w.cfg.Caller(name)
		for i, id := range []string{"admin:x", "a:list"} {
			if w.expect(want[i], id, `{}`); w.policy.Listable(&w.caller, schema.ScopeTool, id) != (want[i] != deny) {
				t.Errorf("%s: the listing of %s disagrees with %v", name, id, want[i])
			}
		}
	}
	w.caller = w.cfg.Caller("local")
	for id, want := range map[string]bool{"a:push": true, "pay:send": true, "ship:deploy": true, "a:drop": false, "a:hidden_x": false, "db:reset": false, "pay:*": true, "admin:*": false} {
		if w.policy.Listable(&w.caller, schema.ScopeTool, id) != want {
			t.Errorf("%s: listable is not %v", id, want)
		}
	}
	if !w.policy.Listable(&w.caller, schema.ScopeResource, "a:doc://{area}/{name}") || w.policy.Listable(&w.caller, schema.ScopeResource, "a:doc://staff/{name}") {
		t.Error("templates are listed wrongly")
	}
	for uri, want := range map[string]policy.Decision{"public/a": allow, "public/%64raft": deny, "public/draft?x": deny, "public/../staff/a": deny} {
		if v := w.decideCall(w.call(schema.ScopeResource, "a:doc://"+uri, "")); v.Decision != want {
			t.Errorf("%s is %v", uri, v.Decision)
		}
	}
	if keys, all := w.policy.ArgumentsRead(w.call(schema.ScopeTool, "db:query", `{}`)); all || !slices.Contains(keys, "table") || !slices.Contains(keys, "force") {
		t.Errorf("the arguments read are %v, all %v", keys, all)
	}
}

func TestACentralGuardNeedsNoLocalAllow(t *testing.T) {
	w := newHome(t).load(`
guard: {url: "https://guard.example"}
upstreams: {fs: {command: server, preset: filesystem}}
rules: [{scope: mcp_tool, deny: ["fs:write_*"]}]
`)
	if !w.policy.Listable(&w.caller, schema.ScopeTool, "fs:read_file") || w.policy.Listable(&w.caller, schema.ScopeTool, "fs:write_file") {
		t.Error("the listing ignores the guard or the deny")
	}
	if d := w.decide("fs:novel", `{}`).Deciding; !d.Unmatched || d.Doubt == "" {
		t.Errorf("an unknown tool gives %+v", d)
	}
}

func TestLimits(t *testing.T) {
	const sets = `
  - {scope: mcp_tool, allow: ["a:*"], rate_limit: {max_requests: 5, window: 1m}}
  - {scope: mcp_tool, require_approval: ["b:*"], rate_limit: {max_requests: 6, window: 1m}}
  - {scope: mcp_tool, rate_limit: {max_requests: 7, window: 1h}}
  - {scope: mcp_tool, principals: [anonymous], rate_limit: {max_requests: 8, window: 1h}}
`
	w := newHome(t).load("rules:\n  - {scope: mcp_tool, allow: ['*']}" + sets)
	for id, want := range map[string][]int{"a:x": {5, 7}, "b:x": {6, 7}, "c:x": {7}} {
		var got []int
		for _, l := range w.decide(id, `{}`).Limits {
			got = append(got, l.Max)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s draws on %v, want %v", id, got, want)
		}
	}
	before := w.decide("a:x", `{}`).Limits
	after := w.load("# edited\nrules:"+strings.Replace(sets, `["a:*"]`, `["a:*", "z:*"]`, 1)).decide("a:x", `{}`).Limits
	if !slices.EqualFunc(before, after, func(a, b policy.Limit) bool { return a.Key == b.Key }) {
		t.Errorf("an edit changed the keys from %v to %v", before, after)
	}
}

func (w *world) says(text string) schema.Diagnostic {
	w.tb.Helper()
	for _, d := range w.diags {
		if strings.Contains(d.Message, text) {
			return d
		}
	}
	w.tb.Errorf("no diagnostic says %q: %v", text, w.diags)
	return schema.Diagnostic{}
}

func TestDiagnostics(t *testing.T) {
	const fs = "upstreams: {fs: {command: server, preset: filesystem}}\n"
	for severity, cases := range map[schema.Severity]map[string]string{
		schema.SeverityError: {
			`rules: [{scope: filesytem, deny: [x]}]`:                                 `did you mean "filesystem"`,
			`rules: [{scope: filesystem, allow: [{paths: [/a]}]}]`:                   "must name its actions",
			`rules: [{scope: filesystem, deny: [{paths: [/a], action: wrte}]}]`:      `did you mean "write"`,
			`rules: [{scope: filesystem, deny: [{paths: [.env]}]}]`:                  "is relative",
			`rules: [{scope: filesystem, deny: [{paths: ["/a/[b"]}]}]`:               "not a valid glob",
			`rules: [{scope: filesystem, deny: [{paths: ["/a/{{user}}"]}]}]`:         "unknown placeholder",
			`rules: [{scope: filesystem, deny: ["~/secrets/"]}]`:                     "ends in a slash",
			`rules: [{scope: filesystem, deny: ["/a/**.txt"]}]`:                      "not a whole segment",
			`rules: [{scope: mcp_tool, deny: [{when: "path contains 'a'"}]}]`:        "write args.path",
			`rules: [{scope: shell, deny: [{paths: [/a]}]}]`:                         "has no paths",
			`rules: [{scope: shell, deny: [{message: never}]}]`:                      "matches on nothing",
			`rules: [{scope: shell, deny: ["rm {{principal}}"]}]`:                    "only in filesystem paths",
			`rules: [{scope: network, deny: [{cidr: 10.0.0.0/33}]}]`:                 "not an address range",
			`rules: [{scope: network, deny: [{domain: "https://a.example"}]}]`:       "is not a host",
			`rules: [{scope: network, deny: [{domain: "a.example:80"}]}]`:            "has a port",
			`rules: [{scope: mcp_tool, deny: [{pattern: "a:b", when: "arg.x"}]}]`:    "did you mean args",
			`rules: [{scope: mcp_tool, deny: [{when: "prior('a:b', 5)"}]}]`:          "needs a unit",
			`tool_scope_map: [{pattern: "a:b", scope: netwrk}]`:                      `did you mean "network"`,
			`tool_scope_map: [{pattern: "a:b", project: [{path: "args.x +"}]}]`:      "bad expression",
			`tool_scope_map: [{pattern: "a:b", project: [{path: x, action: edit}]}]`: "unknown filesystem action",
		},
		schema.SeverityWarning: {
			`rules: [{scope: mcp_tool, allow: ["a:x"], deny: ["*:*"]}]`:                                        "deny is already the default",
			`rules: [{scope: mcp_tool, allow: ["a:x*"], require_approval: ["a:*"]}]`:                           "is dead",
			`rules: [{scope: filesystem, allow: [{action: read, paths: ["/a/b/**"]}], deny: ["/a/**"]}]`:       "is dead",
			`rules: [{scope: network, allow: [{domain: a.b.example}], deny: [{domain: "*.b.example"}]}]`:       "is dead",
			`rules: [{scope: shell, allow: ["ls | head"]}]`:                                                    "never matches",
			`rules: [{scope: mcp_tool, deny: ["fs:{write,edit}_file"]}]`:                                       "list each name",
			`rules: [{scope: filesystem, deny: ["~"]}]`:                                                        "not the files in it",
			`rules: [{scope: mcp_tool, deny: [write_file]}]`:                                                   `write "*:write_file"`,
			fs + `rules: [{scope: mcp_tool, deny: ["fs__write_*"]}]`:                                           `write "fs:write_*"`,
			fs + `rules: [{scope: mcp_tool, deny: ["sf:*"]}]`:                                                  `no upstream "sf"`,
			fs + `rules: [{scope: mcp_tool, allow: ["fs:*"]}]`:                                                 "filesystem scope, which has no rules",
			fs + `rules: [{scope: shell, deny: ["rm *"]}]`:                                                     "nothing projects to the shell scope",
			fs + `tool_scope_map: [{pattern: "fs:read_*", project: []}]`:                                       "shadows the filesystem preset",
			`tool_scope_map: [{pattern: "a:*", project: []}, {pattern: "a:b", project: []}]`:                   "comes first",
			"gateway: {policy_mode: fast}\n" + `rules: [{scope: filesystem, deny: [{paths: ["/secret/**"]}]}]`: "fast, which ignores",
			fs: `no rule allows anything of upstream "fs"`,
		},
	} {
		w := newHome(t)
		for yaml, text := range cases {
			if d := w.try(yaml).says(text); d.Severity != severity || d.Line == 0 {
				t.Errorf("%s: got %v, want a placed %s", yaml, d, severity)
			}
		}
	}
	for _, yaml := range []string{rulesConfig, pathConfig, shellConfig} {
		if w := newHome(t).load(yaml); len(w.diags) > 0 {
			t.Errorf("a sound config gets %v", w.diags)
		}
	}
}

func TestConventionalArguments(t *testing.T) {
	w := newHome(t, "work/a", "work/dir/keys/k").load(`
tool_scope_map: [{pattern: "x:*", scope: filesystem}, {pattern: "web:*", scope: network}]
rules:
  - {scope: mcp_tool, allow: ["*"]}
  - scope: filesystem
    allow: [{action: read, paths: ["~/**"]}, {action: [write, delete], paths: ["~/work/**"]}]
    deny: ["**/.env", "~/work/dir/keys/**"]
  - {scope: network, allow: [{domain: example.com}]}
`)
	w.expect(allow, "x:readFile", `{"filePath":"~/notes"}`)
	w.expect(allow, "x:copy_file", `{"source":"~/notes","destination":"~/work/b"}`)
	w.expect(allow, "x:write_files", `{"files":[{"path":"~/work/b"}]}`)
	w.expect(allow, "web:get", `{"url":"https://example.com"}`)
	w.expect(deny, "x:frobnicate", `{"path":"~/notes"}`) // an unclear verb writes
	w.expect(deny, "x:read_file", `{"path":"~/notes","file_path":"~/.env"}`)
	w.expect(deny, "x:read_file", `{"path":"~/notes","PATH":"~/notes"}`)
	w.expect(deny, "x:read_file", `{"name":"~/notes"}`)
	w.expect(deny, "x:move_file", `{"source":"~/notes","destination":"~/work/b"}`)
	w.expect(deny, "x:delete", `{"path":"~/work/dir"}`)
	w.expect(deny, "web:get", `{"url":"https://example.com","urls":["https://other.example"]}`)
	w.expect(deny, "x:read_file", `{"paths":[`+strings.Repeat(`"~/notes",`, project.MaxSubjects)+`"~/notes"]}`)
}
