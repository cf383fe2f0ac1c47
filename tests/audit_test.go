package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// auditEntries returns the entries that audit tail finds with these filters.
func auditEntries(h *harness.Site, filters ...string) (entries []harness.JSON) {
	h.T.Helper()
	for line := range strings.Lines(h.OK(append([]string{"audit", "tail", "--all", "--json"}, filters...)...)) {
		entries = append(entries, harness.JSON(line))
	}
	return entries
}

func auditFiles(h *harness.Site) []string {
	files, _ := filepath.Glob(filepath.Join(h.State, "audit", "*.jsonl"))
	return files
}

// eachAuditLine reads the log's files without the gateway's help, passing over a line that a kill left unfinished.
func eachAuditLine(h *harness.Site, visit func(line []byte)) {
	for _, path := range auditFiles(h) {
		file, err := os.Open(path)
		harness.Must(h.T, err)
		lines := bufio.NewReader(file)
		for line, err := lines.ReadBytes('\n'); err == nil; line, err = lines.ReadBytes('\n') {
			visit(line)
		}
		harness.Must(h.T, file.Close())
	}
}

func TestAuditEntriesHaveTheDocumentedShape(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		h.Fake("fs", harness.Tools("read_file", "run", "fetch"))
		h.Write("rules.yaml", `
tool_scope_map:
  - {pattern: "fs:read_file", scope: filesystem}
  - {pattern: "fs:run", scope: shell}
  - {pattern: "fs:fetch", scope: network}
rules:
  - {scope: mcp_tool, allow: ["fs:*"]}
  - {scope: filesystem, allow: [{action: read, paths: ["~/**"]}]}
  - {scope: shell, require_approval: ["make *"]}`)
		host := connect(harness.Host{})
		const args = `{"path":"~/a.txt","head":10,"tags":["x"],"raw":true}`
		host.Call("fs__read_file", args)
		host.Call("fs__fetch", `{"url":"https://Example.com/a"}`)
		id := pendingID(t, host.Call("fs__run", `{"command":"make all"}`))
		h.OK("approve", id)
		host.Call("fs__run", `{"command":"make all"}`)
		host.Stop()

		var checks []harness.JSON
		var story []string
		eachAuditLine(h, func(line []byte) {
			switch entry := harness.JSON(line); entry.Str("type") {
			case "check":
				checks = append(checks, entry)
				story = append(story, entry.Str("request", "scope")+" "+entry.Str("result", "decision")+" "+entry.Str("result", "matched_rule"))
			case "outcome":
				if entry.Str("call_id") != "" && entry.Str("outcome", "status") == "refused" {
					story = append(story, "refused")
				}
			}
		})
		const named = "mcp_tool ALLOW allow:mcp_tool:fs:*"
		harness.Equal(t, "entries", strings.Join(story, "\n"), strings.Join([]string{
			named, "filesystem ALLOW allow:filesystem:read",
			named, "network DENY deny:network:default", "refused",
			named, "shell REQUIRE_APPROVAL require_approval:shell:make *", "refused",
			named, "shell ALLOW allow:approved",
		}, "\n"))
		harness.Equal(t, "calls with a result", len(auditEntries(h, "--type", "outcome", "--grep", "result_bytes")), 2)
		if t.Failed() {
			return
		}

		for _, check := range checks {
			_, err := time.Parse(time.RFC3339Nano, check.Str("timestamp"))
			harness.Must(t, err)
			var meta map[string]string
			harness.Must(t, json.Unmarshal([]byte(check.Get("request", "meta")), &meta))
			for _, name := range []string{"session_id", "principal", "call_id", "config_hash", "duration_ms", "chain", "seq", "prev", "mac"} {
				harness.Equal(t, name+" is there", !slices.Contains([]harness.JSON{"", `""`}, check.Get(name)), true)
			}
			harness.Equal(t, "constants",
				fmt.Sprintln(check.Str("transport"), meta["transport"], check.Str("request", "schema_version"), check.Str("result", "schema_version"), meta["namespace"]),
				"mcp_gateway mcp_gateway v1 v1 fs\n")
			harness.Equal(t, "the agent", check.Str("agent_id")+" "+check.Str("request", "agent_id"), "mcp-gateway:test-host mcp-gateway:test-host")
			harness.Equal(t, "the session", check.Str("session_id"), "mcp-gateway:test-host")
			harness.Equal(t, "the request's session", check.Str("request", "session_id"), check.Str("session_id"))
			harness.Equal(t, "the call in meta", meta["call_id"], check.Str("call_id"))
			harness.Equal(t, "a connection and a reason", meta["gateway_connection"] != "" && check.Str("result", "reason") != "", true)
		}
		file, meta := checks[1].Get("request"), checks[1].Get("request", "meta")
		harness.Equal(t, "one call", checks[0].Str("call_id"), checks[1].Str("call_id"))
		harness.Equal(t, "the file", file.Str("command")+" "+file.Str("action")+" "+file.Str("path"), "fs:read_file read "+filepath.ToSlash(h.Home)+"/a.txt")
		harness.Equal(t, "meta", fmt.Sprintln(meta.Str("tool_name"), meta.Str("arg_path"), meta.Str("arg_head"), meta.Str("arg_tags"), meta.Str("arg_raw")),
			"read_file ~/a.txt 10 [\"x\"] true\n")
		harness.Equal(t, "typed arguments", checks[0].Get("request", "arguments"), args)
		harness.Equal(t, "the URL", checks[3].Str("request", "url")+" "+checks[3].Str("request", "domain"), "https://example.com/a example.com")
		harness.Equal(t, "the shell line", checks[7].Str("request", "command"), "make all")
		harness.Equal(t, "serve gives its dashboard's URL", strings.HasSuffix(checks[5].Str("result", "approval_url"), id), host.Stdin == nil)
		harness.Equal(t, "the pending id", checks[5].Str("result", "approval_id"), id)
		for _, path := range [][]string{{"result", "approval_id"}, {"request", "approval_id"}, {"request", "meta", "approval_id"}} {
			harness.Equal(t, fmt.Sprint(path), checks[7].Str(path...), id)
		}
	})
}

func TestChecksAreOnDiskBeforeTheCallIsForwarded(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	slow := h.Fake("slow", harness.Script{Tools: []harness.Tool{{Name: "work", Hold: true}}})
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.BeginCall("slow__work", `{"big":"`+strings.Repeat("x", 100_000)+`"}`)
	slow.Await("tools/call", 1)
	host.Signal(os.Kill)
	host.Wait()

	checks := auditEntries(h, "--type", "check")
	harness.Equal(t, "checks", len(checks), 1)
	harness.Contains(t, checks[0].Str("request", "meta", "arg_big"), "[cut: 100000 bytes, sha256:d69e68988157833272305aaf21f453c800346e8a3640db6578e260215542e5d4]")
	h.OK("audit", "verify")
	harness.Must(t, filepath.WalkDir(h.State, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s is open to others: %s", path, info.Mode())
		}
		return nil
	}))
}

func TestCallsAreRefusedWhileTheLogCannotBeWritten(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		docs := publisher(h, "")
		inTheWay := harness.WriteFile(t, filepath.Join(h.State, "audit"), "a file where the directory belongs")
		host := connect(harness.Host{})
		for range 3 {
			reply := host.Call("docs__read", `{}`)
			harness.Equal(t, "rule", reply.Decision().Str("matched_rule"), "deny:audit_unavailable")
			harness.Contains(t, reply.Text(), "did not run: the audit log cannot be written")
			harness.Equal(t, "only a local host is told the path", strings.Contains(reply.Text(), inTheWay), host.Stdin != nil)
		}
		h.Run("approve", pendingID(t, host.Call("docs__publish", `{}`)))
		harness.Equal(t, "an approved call", host.Call("docs__publish", `{}`).Decision().Str("matched_rule"), "deny:audit_unavailable")
		harness.Equal(t, "calls", len(docs.Calls()), 0)

		harness.Must(t, os.Remove(inTheWay))
		harness.Eventually(t, "calls to resume", func() bool { return host.Call("docs__read", `{}`).OK() })
		harness.Equal(t, "the approval was kept", host.Call("docs__publish", `{}`).OK(), true)
		h.OK("audit", "verify")
		harness.Contains(t, h.OK("replay"), "0 would change, 0 undecidable")
	})
}

func TestVerifyNamesWhatWasDoneToTheLog(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "")
	harness.Contains(t, h.OK("audit", "verify"), "no entries yet")
	host := h.Stdio()
	for i := range 4 {
		host.Call("docs__read", fmt.Sprintf(`{"n":%d}`, i))
	}
	host.Stop()
	harness.Contains(t, h.OK("audit", "verify"), "is intact")
	heads := harness.WriteFile(t, filepath.Join(h.Dir, "heads.json"), h.OK("audit", "heads"))
	h.OK("audit", "verify", "--heads", heads)

	path := auditFiles(h)[0]
	original, err := os.ReadFile(path)
	harness.Must(t, err)
	l := slices.Collect(strings.Lines(string(original)))
	for _, c := range []struct {
		kind, place string
		lines       []string
	}{
		{"edited", ":3:", slices.Concat(l[:2], []string{strings.Replace(l[2], "local", "admin", 1)}, l[3:])},
		{"removed", ":3:", slices.Concat(l[:2], l[3:])},
		{"inserted", ":4:", slices.Concat(l[:3], l[2:])},
		{"reordered", ":3:", slices.Concat(l[:2], []string{l[3], l[2]}, l[4:])},
		{"cut_tail", "", l[:len(l)-1]},
		{"missing_file", "", nil},
	} {
		if harness.WriteFile(t, path, strings.Join(c.lines, "")); c.lines == nil {
			harness.Must(t, os.Remove(path))
		}
		result := h.Run("audit", "verify")
		harness.Equal(t, "the status for "+c.kind, result.Code, 1)
		harness.Contains(t, result.Stdout, filepath.Base(path)+c.place, "("+c.kind+")")
		report := harness.JSON(h.Run("audit", "verify", "--json").Stdout)
		harness.Equal(t, "JSON", string(report.Get("valid"))+" "+report.Str("problems", "0", "kind"), "false "+c.kind)
	}

	// With the anchors gone too, only heads that were kept elsewhere can tell.
	databases, _ := filepath.Glob(filepath.Join(h.State, "state.db*"))
	for _, database := range databases {
		harness.Must(t, os.Remove(database))
	}
	harness.WriteFile(t, path, strings.Join(l[:3], ""))
	harness.Contains(t, h.OK("audit", "verify"), "not anchored")
	harness.Contains(t, h.Run("audit", "verify", "--heads", heads).Stdout, "(cut_tail)")
	harness.Equal(t, "no file of heads", h.Run("audit", "verify", "--heads", "").Code, 1)
}

func TestRotationAndRetentionBoundTheLogAndItStillVerifies(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "")
	h.Write("audit.yaml", "audit: {rotate_bytes: 64KiB, max_bytes: 256KiB}")
	hosts := []*harness.Client{h.Stdio(), h.Stdio()}
	for i := range 300 {
		hosts[i%2].Call("docs__read", `{"text":"`+strings.Repeat("x", 2000)+`"}`)
	}
	harness.Eventually(t, "retention", func() bool {
		hosts[0].Call("docs__read", `{}`)
		report := harness.JSON(h.OK("audit", "verify", "--json"))
		var size int
		return json.Unmarshal([]byte(report.Get("bytes")), &size) == nil && size < (256+2*64)<<10
	})
}

func TestTailFiltersAndFollows(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "")
	h.Principal("bob")
	host, bob := h.Stdio(), h.Stdio("--principal", "bob")
	host.Call("docs__read", `{"page":"first"}`)
	host.Call("docs__publish", `{}`)
	bob.Call("docs__read", `{}`)

	for filters, want := range map[string]int{
		"": 3, "--tool docs:pub*": 1, "--principal bob": 1, "--decision require_approval": 1, "--decision deny": 0, "--grep first": 1,
		"--since 1h": 3, "--until 1h": 0, "--until 2000-01-01": 0, "--call " + auditEntries(h, "--type", "check")[0].Str("call_id"): 1,
	} {
		harness.Equal(t, filters, len(auditEntries(h, strings.Fields("--type check "+filters)...)), want)
	}
	harness.Contains(t, h.OK("audit", "tail", "-n", "1", "--type", "check"), "ALLOW", "bob", "docs:read")
	for _, line := range []string{"audit", "audit tial", "audit tail --decision maybe", "audit tail --since yesterday", "audit tail -n -1"} {
		harness.Equal(t, line, h.Run(strings.Fields(line)...).Code, 2)
	}

	follower := h.Start("audit", "tail", "-f", "--tool", "docs:read")
	harness.Eventually(t, "the backlog", func() bool { return strings.Contains(follower.Stdout(), `"first"`) })
	h.Stdio().Call("docs__read", `{"page":"later"}`)
	harness.Eventually(t, "a new gateway's entry", func() bool { return strings.Contains(follower.Stdout(), `"later"`) })
	harness.Lacks(t, follower.Stdout(), "docs:publish")
}
