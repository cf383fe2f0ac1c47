package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

const pathConfig = `
gateway: {state_dir: "@ROOT/.state"}
upstreams:
  fs: {command: server, preset: filesystem}
  based: {command: server, preset: filesystem, base_dir: "@ROOT/work"}
  far: {url: "https://files.example/mcp", preset: filesystem}
tool_scope_map:
  - {pattern: "*:grep", project: [{path: args.path, action: read, recursive: true}]}
rules:
  - {scope: mcp_tool, allow: ["*:*"]}
  - scope: filesystem
    allow:
      - {action: [read, write, delete], paths: ["~/work/**", "~/project/**", 'C:\work\**']}
      - {action: read, paths: ["~/flat/*.{md,txt}", "~/one.txt"]}
    require_approval: [{action: write, paths: ["~/work/ci/**"]}]
    deny:
      - {paths: ["~/.ssh/**", "**/.env*", "~/work/data/secrets/**", "~/work/café/**", "~/work/vault/**", 'C:\work\secret\**'], except: ["**/.env.example"]}
`

func pathWorld(tb testing.TB) *world {
	return newHome(tb, ".ssh/id_rsa", "outside/o", "work/a.txt", "work/src/lib/b.go", "work/app/deep/.env", "work/data/secrets/s", "work/café/menu",
		"work/store/v", "work/vault -> store", "work/key -> ../.ssh/id_rsa", "work/out -> ../outside", "work/dangling -> ../outside/new", "work/lib -> src/lib",
		"work/down -> data/secrets", "work/loop -> loop", "work/linked/k -> ../../.ssh/id_rsa", "disk/p/main.go", "project -> disk/p", "one.txt -> outside/o",
	).load(pathConfig)
}

func TestPathSpellings(t *testing.T) {
	w := pathWorld(t)
	w.each(allow, "fs:read_text_file", "path", "@ROOT/work/a.txt", "~/work/a.txt", "~/work", "~/work/", "@ROOT//work/./src/../a.txt", "file://@ROOT/work/a%20b",
		"~/work/lib/b.go", "~/work/not/yet", "~/project/main.go", "~/disk/p/main.go", "~/work/.env.example", "~/work/data/secrets2", "~/work/a..b", "~/flat/a.md", "~/work/[x] {y}*")
	w.each(deny, "fs:read_text_file", "path", "/etc/passwd", "~/work/../.ssh/id_rsa", "~/work/key", "~/work/out/o", "~/work/dangling", "~/work/out/../.ssh/id_rsa",
		"~/work/down/s", "~/work/store/v", "~/work/.env", "~/work/.env/", "~/work/.env.local", "~/work/cafe\u0301/menu", "~/work/loop", "~/workshop", "a.txt", "", "~/work/a\x00",
		"file://@ROOT/work/%2eenv", "file://host@ROOT/work/a.txt", "FILE://@ROOT/work/%2e%2e/outside/o", "~/work/.env ", `~/work/app\.env`, "~/flat/sub/a.md", "~/one.txt",
		"/proc/self/root@ROOT/work/a.txt", "~/work/"+strings.Repeat("a/", 3000))
	w.each(allow, "based:read_text_file", "path", "a.txt", "./src/../a.txt", ".")
	w.each(deny, "based:read_text_file", "path", "../outside/o", "key", ".env")
	w.each(ask, "fs:write_file", "path", "~/work/ci/deploy.yml")
	for _, args := range []string{`{}`, `{"path":null}`, `{"path":7}`, `{"path":{"a":1}}`, `{"path":"~/work/a.txt","Path":"/etc/passwd"}`, `{"PATH":"~/work/a.txt"}`} {
		w.expect(deny, "fs:read_text_file", args)
	}
	w.expect(allow, "fs:read_multiple_files", `{"paths":["~/work/a.txt","~/work/b"]}`)
	w.expect(deny, "fs:read_multiple_files", `{"paths":["~/work/a.txt","~/work/key"]}`)
}

func TestCaseFollowsTheDisk(t *testing.T) {
	w := pathWorld(t)
	denied, allowed := allow, deny
	if project.SameFile(w.root+"/work", w.root+"/WORK") {
		denied, allowed = deny, allow
	}
	w.each(denied, "fs:read_text_file", "path", "~/work/data/SECRETS/s")
	w.each(allowed, "fs:read_text_file", "path", "~/WORK/a.txt")
	w.each(deny, "far:read_text_file", "path", "~/work/data/SECRETS/s", "~/WORK/a.txt") // nothing is known of that disk
}

func TestWindowsSpellings(t *testing.T) {
	w := pathWorld(t)
	w.each(allow, "far:read_text_file", "path", `C:\work\a.txt`, `c:/Work/a.txt`, `\\?\C:\work\a.txt`, "file:///C:/work/a.txt")
	w.each(deny, "far:read_text_file", "path", `C:\work\secret\a`, `c:\WORK\Secret.\a`, `C:\work\secret \a`, `C:\work\.env::$DATA`, `C:\work\..\x`,
		`\\.\C:\work\secret\a`, `\\localhost\c$\work\a`, `C:work\a`, `C:\work\SECRET~1\a`)
}

func TestRecursiveSubjects(t *testing.T) {
	w := pathWorld(t)
	w.each(allow, "fs:grep", "path", "~/work/src", "~/work/a.txt", "~/project")
	w.each(deny, "fs:grep", "path", "~/work", "~/work/data", "~")
	w.each(ask, "fs:grep", "path", "~/work/app", "~/work/linked")
	w.each(ask, "far:grep", "path", "~/work/src", `C:\work\src`)
	w.each(allow, "fs:directory_tree", "path", "~/work")
	move := func(want policy.Decision, from, to string) {
		t.Helper()
		w.expect(want, "fs:move_file", object("source", "~/"+from, "destination", "~/"+to))
	}
	move(allow, "work/a.txt", "work/b.txt")
	move(allow, "work/src", "work/source")
	move(deny, "work/data", "work/elsewhere")
	move(deny, "work/src", "work/data")
	move(deny, "work/app/deep/.env", "work/plain")
	move(deny, "work/a.txt", "work/.env")
	move(deny, "work/a.txt", "outside/a.txt")
	move(ask, "work/app", "work/moved")
}

func TestAWalkThatRunsOutAsks(t *testing.T) {
	w := pathWorld(t)
	for i := range 100 {
		w.make(fmt.Sprintf("work/big/%d", i))
	}
	w.expect(allow, "fs:grep", `{"path":"~/work/big"}`)
	v := w.expect(ask, "fs:grep", `{"path":[`+strings.Repeat(`"~/work/big",`, 200)+`"~/work/big"]}`)
	if !strings.Contains(v.Deciding.Reason, "entries") {
		t.Errorf("the reason is %q", v.Deciding.Reason)
	}
}

func TestExceptionsAndTrees(t *testing.T) {
	w := newHome(t, "work/clean/a", "work/dirty/a.pem", "work/hold/keys/k").load(`
tool_scope_map: [{pattern: "*:grep", project: [{path: args.path, action: read, recursive: true}]}]
rules:
  - {scope: mcp_tool, allow: ["*"]}
  - scope: filesystem
    allow: [{action: read, paths: ["~/work/**"], except: ["**/*.pem", "~/work/hold/keys/**"]}]
    deny: [{paths: ["/**"], except: ["~/work/**"]}]
`)
	w.each(allow, "x:grep", "path", "~/work/clean")
	w.each(ask, "x:grep", "path", "~/work/dirty")
	w.each(deny, "x:grep", "path", "~/work/hold", "~/work/dirty/a.pem")
}

func TestAnAllowDoesNotFollowALinkThatACallCouldPlant(t *testing.T) {
	w := newHome(t, "outside/o", "work/docs -> ../outside").load(`
upstreams: {fs: {command: server, preset: filesystem}}
rules:
  - {scope: mcp_tool, allow: ["fs:*"]}
  - {scope: filesystem, allow: [{action: write, paths: ["~/work/**"]}, {action: read, paths: ["~/work/docs/**"]}]}
`)
	w.each(deny, "fs:read_file", "path", "~/work/docs/o")
	w.says("is not followed")
}

func TestEachPrincipalHasItsOwnDirectory(t *testing.T) {
	w := newHome(t, "users/alice/a", "users/bob/b").load(`
tool_scope_map: [{pattern: "*:grep", project: [{path: args.path, action: read, recursive: true}]}]
rules:
  - {scope: mcp_tool, allow: ["*"]}
  - scope: filesystem
    allow: [{action: read, paths: ["~/users/{{principal}}/**"]}]
    deny: [{paths: ["~/users/*/**"], except: ["~/users/{{principal}}/**"]}]
`)
	w.caller.ID = "alice"
	w.each(allow, "x:grep", "path", "~/users/alice/a", "~/users/alice")
	for _, id := range []string{"alice", "*", "**", "..", "alice/../bob", "{alice,bob}", "Bob", "", "[b]ob"} {
		w.caller.ID = id
		w.each(deny, "x:grep", "path", "~/users/bob/b", "~/users")
		w.each(allow, "x:grep", "path", schema.ExpandPrincipal("~/users/{{principal}}/x", id))
	}
}

func TestTheGatewayGuardsItself(t *testing.T) {
	for _, mode := range []string{"strict", "fast"} {
		w := newHome(t, "secrets.env/", "work/a", "work/conf -> ../.config/gateway.d", ".state/db", "keys/audit.key").load(`
gateway: {state_dir: "@ROOT/.state", policy_mode: ` + mode + `}
audit: {key_file: "@ROOT/keys/audit.key"}
upstreams:
  fs: {command: server, preset: filesystem}
  raw: {command: server, args: ["@ROOT"]}
rules:
  - {scope: [mcp_tool, mcp_resource, shell], allow: ["*"]}
  - {scope: filesystem, allow: [{action: [read, write, delete], paths: ["/**"]}]}
`)
		for _, namespace := range []string{"fs", "raw"} {
			w.each(deny, namespace+":write_file", "path", "~/.config/gateway.d/99.yaml", "~/work/conf/99.yaml", "~/.state/db", "file://@ROOT/.config/gateway.d/10.yaml")
			w.each(deny, namespace+":read_file", "path", "~/.state/db", "~/keys/audit.key")
			w.each(allow, namespace+":read_file", "path", "~/.config/gateway.d/10.yaml", "~/work/a")
			w.each(allow, namespace+":write_file", "path", "~/.config/other", "~/work/a")
			w.each(allow, namespace+":list_directory", "path", "~")
			w.expect(deny, namespace+":move_file", `{"source":"~/.config","destination":"~/work/c"}`)
		}
		w.each(deny, "raw:write_file", "filePath", ".config/gateway.d/99.yaml")
		w.each(deny, "raw:run", "command", "mcp-gateway approve x", "echo x > ~/.config/gateway.d/9.yaml", "echo x > .config/gateway.d/9.yaml; cd ~ && rm -r .state", "mcp-gateway pins approve 'x")
		w.each(allow, "raw:run", "command", "ls ~", "SELECT count(*) FROM t WHERE a = 'b", "$ANY thing")
		if v := w.decideCall(w.call(schema.ScopeResource, w.expand("raw:file://@ROOT/.state/db"), "")); v.Decision != deny {
			t.Errorf("%s: a resource in the state directory is %v", mode, v.Decision)
		}
		if v := w.decide("raw:write_file", `{"path":"~/work/a"}`); len(v.Checks) != 1 {
			t.Errorf("%s: an unmapped tool makes %d checks", mode, len(v.Checks))
		}
	}
}

func TestRemoteSubjectsAreNotResolvedHere(t *testing.T) {
	w := pathWorld(t)
	for p, want := range map[string]policy.Decision{
		"@ROOT/work/key": allow, "~/work/x/../a": allow, "~/work/../.ssh/id_rsa": deny, "/home/kim/.ssh/id_rsa": deny, "@ROOT/work/.ENV": deny, "relative": deny, "@ROOT/disk/p/main.go": deny,
	} {
		c, v := w.call(schema.ScopeTool, "fs:read_file", ""), &policy.Verdict{}
		subjects := w.projector.Remote(c, project.Subject{Scope: schema.ScopeFilesystem, Action: "read", Path: w.expand(p)}, nil)
		if w.policy.Decide(c, subjects, nil, v); v.Decision != want {
			t.Errorf("%s: got %v (%s), want %v", p, v.Decision, v.Deciding.Reason, want)
		}
	}
}
