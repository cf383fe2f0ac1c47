package policy_test

import (
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

func FuzzShellLine(f *testing.F) {
	for _, seed := range []string{"git status | head", "cd ~ && cat .s*/{a,b} >x", "sudo -u a env A=$'\\x41' sh -c \"$(cat <<'E'\nls\nE\n)\"", "find . -exec cp -r {} a +", "export A=1 b"} {
		f.Add(seed)
	}
	w := shellWorld(f)
	f.Fuzz(func(t *testing.T, line string) {
		if v := w.decide("sh:run_command", object("command", "shutdown\n"+line)); v.Decision != deny {
			t.Fatalf("what follows a denied command made it %v", v.Decision)
		}
		w.decide("bare:other", object("command", line))
		w.decide("unmapped:run", object("command", line))
	})
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"a.txt", "out/../work/key", "lib/../../down", `..\.ssh`, "file:///x%2e"} {
		f.Add(seed)
	}
	w := pathWorld(f)
	f.Fuzz(func(t *testing.T, p string) {
		w.decide("far:read_file", object("path", p))
		p = w.root + "/work/" + p
		if target, err := filepath.EvalSymlinks(p); err == nil && w.decide("fs:read_file", object("path", p)).Decision == allow &&
			w.decide("fs:read_file", object("path", target)).Decision != allow {
			t.Fatalf("%q is allowed and leads to %q", p, target)
		}
	})
}

func FuzzURL(f *testing.F) {
	for _, seed := range []string{"https://a:b@evil.example.:443/x?y#z", "http://0x7f.1/", "http://[::1]:80/%2e./a;b", "https://faß.example"} {
		f.Add(seed)
	}
	w := newHome(f).load(networkConfig)
	f.Fuzz(func(t *testing.T, raw string) {
		v := w.decide("web:fetch", object("url", raw))
		if u, err := url.Parse(raw); err == nil && v.Decision == allow && u.Host != "" {
			if host, err := project.ParseHost(u.Hostname()); err != nil || host.Name != v.Checks[1].Subject.Domain {
				t.Fatalf("%q is allowed as %q, but net/url finds %q", raw, v.Checks[1].Subject.Domain, u.Hostname())
			}
		}
	})
}

// FuzzRulePattern compiles any text in every field, and holds the path matcher and its index against another implementation.
func FuzzRulePattern(f *testing.F) {
	for _, seed := range [][2]string{{"/a/**/b*", "/a/x/bc"}, {"**/.env", "/.env"}, {"/a/{b,c}/[d-f]?", "/a/c/ex"}, {"https://*.a:8*/x", "/"}, {`rm -rf "a b"`, "/a"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, p string) {
		if len(pattern) > 40 || len(p) > 40 {
			return
		}
		compile := func(scope string, except []schema.Text) (*policy.Policy, schema.Diagnostics) {
			cfg, rules := schema.Defaults(), []schema.Rule{{Pattern: []schema.Text{{Value: pattern}}, Except: except}}
			cfg.Rules = []schema.RuleSet{{Scope: []schema.Text{{Value: scope}}, Deny: rules}}
			if scope != schema.ScopeFilesystem {
				cfg.Rules[0].Allow = rules
			}
			projector, _ := project.Compile(cfg)
			return policy.Compile(cfg, projector)
		}
		compile(schema.ScopeNetwork, []schema.Text{{Value: p}})
		compile(schema.ScopeShell, nil)
		compiled, diags := compile(schema.ScopeFilesystem, nil)
		// The other implementation lets a class match a slash, and takes braces and ** in its own ways.
		plain := func(s string) bool {
			return path.Clean(s) == s && utf8.ValidString(s) && !strings.ContainsAny(s, "\x00\\{}!^")
		}
		if diags.Err() != nil || !plain(pattern) || !plain(p) || p[0] != '/' || len(p) == 1 {
			return
		}
		var v policy.Verdict
		compiled.Decide(&project.Call{}, []project.Subject{{Scope: schema.ScopeFilesystem, Action: "read", Path: p}}, nil, &v)
		if want, _ := doublestar.Match(pattern, p); want && v.Deciding.Unmatched {
			t.Fatalf("%q misses %q", pattern, p)
		}
	})
}
