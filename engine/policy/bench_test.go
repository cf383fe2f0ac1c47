package policy_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// The upstream called far is remote, so deciding its paths takes no lookup on the disk.
const benchConfig = `
upstreams:
  fs: {command: server, preset: filesystem}
  far: {url: "https://files.example/mcp", preset: filesystem}
  web: {command: server, preset: fetch}
  sh: {command: server, preset: shell, base_dir: "@ROOT/work"}
rules:
  - {scope: mcp_tool, allow: ["fs:*", "far:*", "web:*", "sh:*", "raw:*"], deny: [{pattern: "raw:pay", when: "args.amount > 100"}], rate_limit: {max_requests: 9, window: 1s}}
  - {scope: filesystem, allow: [{action: [read, write], paths: ["~/work/**", "/srv/work/**"]}], deny: ["**/.env", "~/.ssh/**"]}
  - {scope: network, allow: [{domain: "*.example.com"}], deny: [{cidr: 203.0.113.0/24}]}
  - {scope: shell, allow: ["git status", "git diff *", "head *"], deny: ["rm -rf *"]}
`

// otherRules returns n rules about other tools, paths, domains and commands, from the first'th on.
func otherRules(first, n int) string {
	var b strings.Builder
	for i := first; i < first+n; i += 10 {
		fmt.Fprintf(&b, `  - {scope: mcp_tool, allow: ["fs:tool_%d"], deny: ["*:drop_%[1]d_*"]}
  - {scope: filesystem, allow: [{action: read, paths: ["/srv/team%[1]d/**"]}], deny: ["**/*.ext%[1]d", "/srv/work/private%[1]d/**"]}
  - {scope: network, allow: [{domain: "*.site%[1]d.example"}], deny: ["https://docs.example.com/area%[1]d/*", {cidr: "2001:db8:%[1]x::/48"}]}
  - {scope: shell, allow: ["tool%[1]d *"], deny: ["git sub%[1]d *"]}
`, i)
	}
	return b.String()
}

func (w *world) benchmark(b *testing.B, name, id, args string) {
	b.Run(name, func(b *testing.B) {
		c := w.call(schema.ScopeTool, id, w.expand(args))
		var subjects []project.Subject
		var v policy.Verdict
		b.ReportAllocs()
		for b.Loop() {
			subjects = w.projector.Project(c, subjects[:0])
			if w.policy.Decide(c, subjects, nil, &v); v.Decision != allow {
				b.Fatal(v.Deciding.Reason)
			}
		}
	})
}

func BenchmarkDecide(b *testing.B) {
	for _, n := range []int{0, 10_000} {
		w := newHome(b, "work/src/main.go").load(benchConfig + otherRules(0, n))
		suffix := fmt.Sprintf("/others=%d", n)
		w.benchmark(b, "name"+suffix, "raw:echo", `{"text":"hello"}`)
		w.benchmark(b, "when"+suffix, "raw:pay", `{"amount":5}`)
		w.benchmark(b, "path"+suffix, "far:read_text_file", `{"path":"/srv/work/src/main.go"}`)
		w.benchmark(b, "path-on-disk"+suffix, "fs:read_text_file", `{"path":"@ROOT/work/src/main.go"}`)
		w.benchmark(b, "url"+suffix, "web:fetch", `{"url":"https://docs.example.com/guide/start"}`)
		w.benchmark(b, "shell"+suffix, "sh:run_command", `{"command":"git status && git diff | head"}`)
	}
}

func BenchmarkManyPaths(b *testing.B) {
	w := newHome(b).load(benchConfig)
	for _, n := range []int{10, 1000} {
		paths := make([]string, n)
		for i := range paths {
			paths[i] = fmt.Sprintf(`"/srv/work/src/file%d.go"`, i)
		}
		w.benchmark(b, fmt.Sprint(n), "far:read_multiple_files", `{"paths":[`+strings.Join(paths, ",")+`]}`)
	}
}

func BenchmarkCompile(b *testing.B) {
	for _, n := range []int{0, 10_000} {
		w := newHome(b).load(benchConfig + otherRules(0, n))
		b.Run(fmt.Sprintf("others=%d", n), func(b *testing.B) {
			for b.Loop() {
				projector, _ := project.Compile(w.cfg)
				policy.Compile(w.cfg, projector)
			}
		})
	}
}

func BenchmarkValidate200DropIns(b *testing.B) {
	w := newHome(b).load(benchConfig)
	dir := w.cfg.Origin.Paths[0]
	for i := range 199 {
		yaml := fmt.Sprintf("upstreams: {u%d: {command: server, preset: filesystem}}\nrules:\n  - {scope: mcp_tool, allow: ['u%[1]d:*']}\n", i) + otherRules(10*i, 10)
		must(b, os.WriteFile(fmt.Sprintf("%s/20-%03d.yaml", dir, i), []byte(yaml), 0o600))
	}
	for b.Loop() {
		cfg, diags := schema.Load(schema.Source{Path: dir})
		must(b, diags.Err())
		projector, _ := project.Compile(cfg)
		policy.Compile(cfg, projector)
	}
}

func TestDecidingAllocatesNothing(t *testing.T) {
	w := newHome(t).load(benchConfig)
	for id, args := range map[string]string{"far:read_text_file": `{"path":"/srv/work/a"}`, "web:fetch": `{"url":"https://a.example.com/"}`} {
		c := w.call(schema.ScopeTool, id, args)
		subjects, v := w.projector.Project(c, nil), &policy.Verdict{}
		if n := testing.AllocsPerRun(100, func() { w.policy.Decide(c, subjects, nil, v) }); n > 0 || v.Decision != allow {
			t.Errorf("%s is %v, with %v allocations", id, v.Decision, n)
		}
	}
}
