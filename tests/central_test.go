package tests

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// authority is a serve that decides for others. It has no upstream.
type authority struct {
	*harness.Site
	server *harness.Server
	token  string
}

func newAuthority(t *testing.T, rules string) *authority {
	h := harness.New(t)
	h.Write("rules.yaml", rules)
	a := &authority{Site: h, token: h.Principal("ada")}
	a.server = h.Serve()
	return a
}

// guardedLaptop returns a site with the upstream fs, and a host on a stdio gateway that asks the server at url.
func guardedLaptop(t *testing.T, url, key, config string, flags ...string) (*harness.Site, *harness.Fake, *harness.Client) {
	h := harness.New(t)
	fs := h.Fake("fs", harness.Tools("read", "write", "wipe", "run"))
	if config != "" {
		h.Write("local.yaml", config)
	}
	return h, fs, h.Stdio(append([]string{"--guard-url", url, "--api-key", key}, flags...)...)
}

func wantRefusal(t *testing.T, reply harness.JSON, decision, rule string) string {
	t.Helper()
	if got := reply.Decision(); got.Str("decision") != decision || !strings.HasPrefix(got.Str("matched_rule"), rule) {
		t.Fatalf("want %s by %s, got %s", decision, rule, reply)
	}
	return reply.Decision().Str("approval_id")
}

func wantRun(t *testing.T, reply harness.JSON) {
	t.Helper()
	if !reply.OK() {
		t.Fatalf("the call did not run: %s", reply)
	}
}

// loggedChecks returns the check entries of a site's audit log.
func loggedChecks(h *harness.Site) (checks []harness.JSON) {
	files, _ := filepath.Glob(filepath.Join(h.State, "audit", "*.jsonl"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			if harness.JSON(line).Str("type") == "check" {
				checks = append(checks, harness.JSON(line))
			}
		}
	}
	return checks
}

const fileMapping = `
tool_scope_map:
  - {pattern: "fs:read", scope: filesystem, project: [{path: args.path, action: read}]}
  - {pattern: "fs:write", scope: filesystem, project: [{path: args.path, action: write}]}
  - {pattern: "fs:run", scope: shell, project: [{command: args.command}]}
`

const centralRules = `
rules:
  - scope: mcp_tool
    allow: ["fs:read", "fs:run"]
    require_approval: ["fs:write"]
    deny: [{pattern: "fs:wipe", message: Nothing is wiped}]
  - scope: filesystem
    allow: [{action: [read], paths: ["/work/**"]}]
    require_approval: [{action: [write], paths: ["/work/**"]}]
    deny: [{paths: ["/work/secret/**", "**/id_rsa"]}]
  - {scope: shell, allow: ["cat *", "echo *"]}
`

func needsPOSIXPaths(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the rules name POSIX paths")
	}
}

func TestCentralDenyApproveAndRetry(t *testing.T) {
	t.Parallel()
	needsPOSIXPaths(t)
	for name, maps := range map[string][2]string{"mapped on the laptop": {"", fileMapping}, "on the server": {fileMapping, ""}, "on both": {fileMapping, fileMapping}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			central := newAuthority(t, centralRules+maps[0])
			laptop, fs, host := guardedLaptop(t, central.server.URL, central.token, maps[1], "--tenant-id", "acme")
			host.AwaitTools("fs__read", "fs__run", "fs__wipe", "fs__write")

			wantRun(t, host.Call("fs__read", `{"path":"/work/a"}`))
			harness.Equal(t, "checks on the server", len(loggedChecks(central.Site)), 2)
			harness.Equal(t, "the call's id", loggedChecks(central.Site)[0].Str("call_id"), loggedChecks(laptop)[0].Str("call_id"))
			denied := host.Call("fs__wipe", `{}`)
			wantRefusal(t, denied, "DENY", "deny:mcp_tool")
			harness.Contains(t, denied.Text(), "Nothing is wiped")
			wantRefusal(t, host.Call("fs__read", `{"path":"/work/x/../secret/k"}`), "DENY", "deny:filesystem")
			wantRefusal(t, host.Call("fs__read", `{"path":"/elsewhere"}`), "DENY", "deny:filesystem")
			wantRun(t, host.Call("fs__run", `{"command":"echo 'a b' | cat -n"}`))
			wantRefusal(t, host.Call("fs__run", `{"command":"echo a; cat /work/secret/k"}`), "DENY", "deny:filesystem")

			// The tool asks and its path is denied, so nobody is asked.
			wantRefusal(t, host.Call("fs__write", `{"path":"/work/secret/k"}`), "DENY", "deny:filesystem")
			harness.Lacks(t, central.OK("approvals"), "ap_")

			const args = `{"path":"/work/a","password":"first-secret"}`
			id := wantRefusal(t, host.Call("fs__write", args), "REQUIRE_APPROVAL", "require_approval:")
			harness.Equal(t, "id on a retry", wantRefusal(t, host.Call("fs__write", args), "REQUIRE_APPROVAL", ""), id)
			pending := central.OK("approvals", "--json")
			harness.Contains(t, pending, id, "/work/a", "acme")
			harness.Lacks(t, pending, "first-secret")
			central.OK("approve", id)
			other := wantRefusal(t, host.Call("fs__write", `{"path":"/work/a","password":"other-secret"}`), "REQUIRE_APPROVAL", "")
			wantRun(t, host.Call("fs__write", args))
			again := wantRefusal(t, host.Call("fs__write", args), "REQUIRE_APPROVAL", "")
			harness.Equal(t, "three ids", len(map[string]bool{id: true, other: true, again: true}), 3)
			central.OK("deny", again)
			wantRefusal(t, host.Call("fs__write", args), "DENY", "deny:approved")

			harness.Equal(t, "calls that ran", len(fs.Calls()), 3)
			harness.Contains(t, fmt.Sprint(loggedChecks(laptop)), "allow:approved")
			harness.Contains(t, fmt.Sprint(loggedChecks(central.Site)), "allow:approved")
			central.OK("audit", "verify")
		})
	}
}

func TestCentralServerJudgesWhatTheLaptopsDiskSays(t *testing.T) {
	t.Parallel()
	needsPOSIXPaths(t)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	harness.Must(t, err)
	harness.WriteFile(t, dir+"/outside/key", "k")
	harness.WriteFile(t, dir+"/work/notes", "n")
	harness.Must(t, os.Symlink(dir+"/outside/key", dir+"/work/link"))
	central := newAuthority(t, fileMapping+fmt.Sprintf(`
rules:
  - {scope: mcp_tool, allow: ["fs:*"]}
  - {scope: filesystem, allow: [{action: [read], paths: ["%s/work/**"]}]}`, dir))
	h := harness.New(t)
	h.Fake("fs", harness.Tools("read"), "base_dir: "+dir+"/work")
	h.Write("map.yaml", fileMapping)
	host := h.Stdio("--guard-url", central.server.URL, "--api-key", central.token)

	wantRun(t, host.Call("fs__read", `{"path":"notes"}`))
	wantRefusal(t, host.Call("fs__read", `{"path":"link"}`), "DENY", "deny:filesystem")
	// The same link is on the server's disk, where it means nothing.
	central.want("ALLOW", fmt.Sprintf(`{"scope":"filesystem","action":"read","path":"%s/work/link"}`, dir))
	central.want("DENY", `{"scope":"mcp_tool","command":"fs:read","arguments":{"path":"notes"}}`)
}

func TestAWeakerMappingOnTheLaptopHidesNothing(t *testing.T) {
	t.Parallel()
	needsPOSIXPaths(t)
	central := newAuthority(t, `
tool_scope_map:
  - {pattern: "fs:read", scope: filesystem, project: [{path: args.path, action: read}, {path: args.also, action: read, optional: true}]}
  - {pattern: "fs:write", scope: network, project: [{url: args.url}]}
  - {pattern: "fs:run", scope: shell, project: [{command: args.command}]}
  - {pattern: "fs:wipe", scope: shell, project: [{command: args.command}]}
rules:
  - {scope: mcp_tool, allow: ["fs:*"]}
  - {scope: network, allow: [{domain: api.example.com}]}
  - {scope: shell, allow: ["echo *"]}
  - {scope: filesystem, allow: [{action: [read, write], paths: ["/work/**"]}]}`)
	h := harness.New(t)
	h.Fake("fs", harness.Tools("read", "write", "run", "wipe"), "base_dir: /work")
	h.Write("map.yaml", `tool_scope_map: [{pattern: "fs:write", scope: network}]`)
	h.Write("more.yaml", fileMapping)
	host := h.Stdio("--guard-url", central.server.URL, "--api-key", central.token)

	wantRun(t, host.Call("fs__read", `{"path":"./sub/../a","also":"/work/b"}`))
	wantRun(t, host.Call("fs__read", `{"path":"."}`))
	for _, also := range []string{"/etc/a", "../etc/a", "../a", "..", "~/b"} {
		wantRefusal(t, host.Call("fs__read", `{"path":"a","also":"`+also+`"}`), "DENY", "deny:")
	}
	wantRun(t, host.Call("fs__run", `{"command":"echo a > out.txt"}`))
	wantRefusal(t, host.Call("fs__run", `{"command":"echo a > ../out.txt"}`), "DENY", "deny:")

	// The laptop's subjects are exact where the arguments are redacted. Without them, a person must look.
	token := "ghp_" + strings.Repeat("aB3", 12)
	wantRun(t, host.Call("fs__write", `{"url":"https://api.example.com/?token=`+token+`"}`))
	wantRun(t, host.Call("fs__run", `{"command":"echo `+token+`"}`))
	wantRefusal(t, host.Call("fs__wipe", `{"command":"echo `+token+`"}`), "REQUIRE_APPROVAL", "")
}

func TestALargeCallIsOneCheck(t *testing.T) {
	t.Parallel()
	needsPOSIXPaths(t)
	central := newAuthority(t, centralRules+fileMapping)
	_, _, host := guardedLaptop(t, central.server.URL, central.token, fileMapping)
	paths := make([]string, 3000)
	for i := range paths {
		paths[i] = fmt.Sprintf(`"/work/a/file-%d"`, i)
	}
	wantRun(t, host.Call("fs__read", `{"path":[`+strings.Join(paths, ",")+`]}`))
	denied := host.Call("fs__read", `{"path":[`+strings.Join(paths, ",")+`,"/work/secret/k"]}`)
	wantRefusal(t, denied, "DENY", "deny:filesystem")
	harness.Contains(t, denied.Text(), "/work/secret/k")
}

func TestCentralConditionsSeeTypesAndDistrustRedactedArguments(t *testing.T) {
	t.Parallel()
	central := newAuthority(t, `
rules:
  - scope: mcp_tool
    allow: [{pattern: "fs:read", when: "args.count < 10 && args.dry == true"}, "fs:write", "fs:run"]
    deny:
      - {pattern: "fs:write", when: "args.password == 'default'"}
      - {pattern: "fs:run", conditions: [{require_prior: "fs:read"}]}
    rate_limit: {max_requests: 3, window: 24h}`)
	_, _, host := guardedLaptop(t, central.server.URL, central.token, "")

	wantRefusal(t, host.Call("fs__read", `{"count":"9","dry":true}`), "DENY", "deny:")
	wantRefusal(t, host.Call("fs__read", `{"count":10,"dry":true}`), "DENY", "deny:")
	hidden := host.Call("fs__write", `{"password":"default"}`)
	wantRefusal(t, hidden, "DENY", "deny:mcp_tool")
	harness.Contains(t, hidden.Text(), "redacted")
	wantRun(t, host.Call("fs__run", `{}`))
	wantRun(t, host.Call("fs__read", `{"count":9,"dry":true,"password":"unread"}`))
	wantRefusal(t, host.Call("fs__run", `{}`), "DENY", "deny:mcp_tool")
	wantRun(t, host.Call("fs__write", `{}`))
	limited := host.Call("fs__write", `{}`)
	wantRefusal(t, limited, "DENY", "deny:rate_limit")
	harness.Contains(t, limited.Text(), "Retry in")
}

func TestLocalAndCentralApprovalAreBothNeeded(t *testing.T) {
	t.Parallel()
	central := newAuthority(t, centralRules)
	laptop, fs, host := guardedLaptop(t, central.server.URL, central.token, `rules: [{scope: mcp_tool, require_approval: ["fs:write"], deny: ["fs:read"]}]`)

	wantRefusal(t, host.Call("fs__read", `{}`), "DENY", "deny:mcp_tool")
	harness.Equal(t, "checks sent for a local deny", len(loggedChecks(central.Site)), 0)
	local := wantRefusal(t, host.Call("fs__write", `{}`), "REQUIRE_APPROVAL", "")
	laptop.OK("approve", local)
	remote := wantRefusal(t, host.Call("fs__write", `{}`), "REQUIRE_APPROVAL", "")
	harness.Equal(t, "the second question, again", wantRefusal(t, host.Call("fs__write", `{}`), "REQUIRE_APPROVAL", ""), remote)
	central.OK("approve", remote)
	wantRun(t, host.Call("fs__write", `{}`))
	laptop.OK("approve", wantRefusal(t, host.Call("fs__write", `{}`), "REQUIRE_APPROVAL", ""))
	central.OK("deny", wantRefusal(t, host.Call("fs__write", `{}`), "REQUIRE_APPROVAL", ""))
	wantRefusal(t, host.Call("fs__write", `{}`), "DENY", "deny:approved")
	harness.Equal(t, "calls that ran", len(fs.Calls()), 1)
}

func TestGuardAgainstAServerThatKnowsOnlyThePlainFormat(t *testing.T) {
	t.Parallel()
	needsPOSIXPaths(t)
	var mu sync.Mutex
	var seen []harness.JSON
	var approved atomic.Bool
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		check, reply := harness.JSON(body), `{"decision":"ALLOW"}`
		mu.Lock()
		seen = append(seen, check)
		mu.Unlock()
		switch presented := check.Str("approval_id"); {
		case r.URL.Path != "/v1/check" || r.Header.Get("Authorization") != "Bearer plain-key":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(check.Str("path"), "/key"):
			reply = `{"decision":"DENY","matched_rule":"theirs"}`
		case check.Str("command") == "fs:wipe":
			reply = `{"decision":"MAYBE"}`
		case presented != "" && presented != "ticket-7":
			reply = `{"decision":"DENY","matched_rule":"unknown-id"}`
		case check.Str("action") == "write" && (!approved.Load() || presented == "" || check.Str("meta", "approval_id") != presented):
			reply = `{"decision":"REQUIRE_APPROVAL","approval_id":"ticket-7"}`
		}
		fmt.Fprint(w, reply)
	}))
	defer plain.Close()
	laptop, _, host := guardedLaptop(t, plain.URL, "plain-key", fileMapping+`rules: [{scope: mcp_tool, require_approval: ["fs:write"]}]`)

	wantRun(t, host.Call("fs__read", `{"path":"/work/a","n":1}`))
	mu.Lock()
	harness.Equal(t, "checks", len(seen), 2)
	harness.Equal(t, "the second", seen[1].Str("scope")+" "+seen[1].Str("path")+" "+seen[1].Str("meta", "arg_n"), "filesystem /work/a 1")
	harness.Equal(t, "call id", seen[1].Str("meta", "call_id"), seen[0].Str("meta", "call_id"))
	mu.Unlock()
	wantRefusal(t, host.Call("fs__wipe", `{}`), "DENY", "deny:guard:invalid_reply")
	harness.Must(t, os.Symlink(harness.WriteFile(t, laptop.Dir+"/key", "k"), laptop.Dir+"/link"))
	wantRefusal(t, host.Call("fs__read", fmt.Sprintf(`{"path":"%s/link"}`, laptop.Dir)), "DENY", "theirs")

	local := wantRefusal(t, host.Call("fs__write", `{"path":"/work/a"}`), "REQUIRE_APPROVAL", "")
	laptop.OK("approve", local)
	retry := fmt.Sprintf(`{"name":"fs__write","arguments":{"path":"/work/a"},"_meta":{"dev.vanzik/approval_id":%q}}`, local)
	harness.Equal(t, "their id", wantRefusal(t, host.Request("tools/call", retry), "REQUIRE_APPROVAL", ""), "ticket-7")
	approved.Store(true)
	wantRun(t, host.Request("tools/call", retry))
}

func TestFailModes(t *testing.T) {
	t.Parallel()
	outage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(outage.Close)
	t.Run("deny", func(t *testing.T) {
		t.Parallel()
		_, _, host := guardedLaptop(t, outage.URL, "the-key", harness.AllowAll)
		wantRefusal(t, host.Call("fs__read", `{}`), "DENY", "deny:guard:unreachable")
	})
	t.Run("allow", func(t *testing.T) {
		t.Parallel()
		_, _, host := guardedLaptop(t, outage.URL, "the-key", `rules: [{scope: mcp_tool, deny: ["fs:wipe"]}]`, "--fail-mode", "allow")
		host.AwaitLog("fail_mode is allow")
		wantRun(t, host.Call("fs__read", `{}`))
		wantRefusal(t, host.Call("fs__wipe", `{}`), "DENY", "deny:mcp_tool")
	})
	t.Run("a wrong key is no outage", func(t *testing.T) {
		t.Parallel()
		_, _, host := guardedLaptop(t, newAuthority(t, harness.AllowAll).server.URL, "wrong-key", "", "--fail-mode", "allow")
		wantRefusal(t, host.Call("fs__read", `{}`), "DENY", "deny:guard:refused")
	})
	t.Run("fail-closed-with-audit", func(t *testing.T) {
		t.Parallel()
		log := filepath.Join(t.TempDir(), "refused.jsonl")
		_, _, host := guardedLaptop(t, outage.URL, "the-key", "", "--fail-mode", "fail-closed-with-audit", "--fail-audit-log", log)
		wantRefusal(t, host.Call("fs__read", `{"password":"hunter2"}`), "DENY", "deny:guard:unreachable")
		text, err := os.ReadFile(log)
		harness.Must(t, err)
		harness.Contains(t, string(text), "fs:read")
		harness.Lacks(t, string(text), "hunter2")
	})
}

func TestTheServerDecidesWhatAHostMayListenTo(t *testing.T) {
	t.Parallel()
	central := newAuthority(t, `rules: [{scope: mcp_resource, allow: ["notes:*open"]}]`)
	h := harness.New(t)
	h.Fake("notes", harness.Script{Results: map[string]string{
		"resources/list": `{"resources":[{"name":"a","uri":"note://closed"},{"name":"b","uri":"note://open"}]}`,
	}})
	host := h.StdioAs(harness.Host{Revision: harness.Modern}, "--guard-url", central.server.URL, "--api-key", central.token)
	uris := host.Result("resources/list", `{}`).Get("resources").Each("uri")
	host.Begin("subscriptions/listen", fmt.Sprintf(`{"notifications":{"resourceSubscriptions":[%q,%q]}}`, uris[0], uris[1]))
	granted := host.Await("notifications/subscriptions/acknowledged")
	harness.Contains(t, granted, "open")
	harness.Lacks(t, granted, "closed")
}

func TestConfigTestsKnowThatTheCentralServerDecides(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("fs", harness.Tools("read", "wipe"))
	h.Write("tests.yaml", `
guard: {url: "https://central.example"}
tests: [{call: "fs:read", expect: allow}, {call: "fs:wipe", expect: deny}]`)
	result := h.Run("validate")
	harness.Equal(t, "exit status", result.Code, 0)
	harness.Contains(t, result.Stderr, "warning: test fs:wipe failed", "left to the central server")
	harness.Lacks(t, result.Stderr, "fs:read")
}
