//go:build integration

package tests

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const privateText = "the private text"

// declareFilesystem has the real server serve the whole site, so that only the gateway can refuse.
func declareFilesystem(h *harness.Site, settings string) {
	server := harness.NodeModule(h.T, "@modelcontextprotocol/server-filesystem/dist/index.js")
	h.Write("fs.yaml", fmt.Sprintf("upstreams: {fs: {command: node, args: [%q, %q], %s}}", server, h.Dir, settings))
}

func treeOf(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	harness.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if tree[path] = ""; err == nil && entry.Type().IsRegular() {
			text, _ := os.ReadFile(path)
			tree[path] = string(text)
		}
		return err
	}))
	return tree
}

func TestTheFilesystemServerCannotReachADeniedFile(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	work := filepath.Join(h.Home, "work")
	for _, name := range []string{"vault/secrets/key", "app/.env", "vault/secrets/caf\u00e9", "../outside"} {
		harness.WriteFile(t, filepath.Join(work, name), privateText)
	}
	harness.WriteFile(t, filepath.Join(work, "notes/a.txt"), "plain")
	for link, target := range map[string]string{"file-link": "vault/secrets/key", "dir-link": "vault/secrets", "dangling": "vault/secrets/new", "up": ".."} {
		harness.Must(t, os.Symlink(target, filepath.Join(work, link)))
	}
	declareFilesystem(h, "preset: filesystem, base_dir: "+harness.Quote(h.Dir))
	const rules = `
rules:
  - {scope: mcp_tool, allow: ["fs:*"]}
  - scope: filesystem
    allow: [{action: [read, write, delete], paths: ["~/work/**"]}]
    deny: [{paths: ["**/.env", "~/work/vault/secrets/**"]}]
`
	h.Write("rules.yaml", rules)
	h.Write("tests.yaml", `tests: [{call: "fs:read_text_file", args: {path: "~/work/dir-link/key"}, expect: deny}]`)
	host := h.Stdio()
	before := treeOf(t, h.Home)

	// Each tool's arguments, with P for the denied path and OK for an allowed file.
	calls := map[string][]string{
		"read_multiple_files": {`{"paths":[OK,P]}`},
		"write_file":          {`{"path":P,"content":"x"}`},
		"edit_file":           {`{"path":P,"edits":[{"oldText":"private","newText":"x"}]}`, `{"path":P,"edits":[{"oldText":"private","newText":"x"}],"dryRun":true}`},
		"move_file":           {`{"source":P,"destination":"~/work/moved"}`, `{"source":OK,"destination":P}`},
		"search_files":        {`{"path":P,"pattern":"*"}`},
	}
	harness.Eventually(t, "the server's tools", func() bool { return len(host.Tools()) > 0 })
	for _, name := range host.Tools() {
		name = strings.TrimPrefix(name, "fs__")
		if calls[name] == nil && name != "list_allowed_directories" {
			calls[name] = []string{`{"path":P}`, `{"path":OK,"Path":P}`}
		}
	}
	for _, path := range []string{
		work + "/vault/secrets/key", "~/work/vault/secrets/key", "home/work/vault/secrets/key", "./home/work/app/.env", work + "/notes/../app/.env",
		work + "//vault/./secrets//key", work + "/vault/secrets/", work + "/vault/secrets/new", work + "/file-link", work + "/dir-link/key",
		work + "/dangling", work + "/dir-link/../secrets/key", work + "/up/outside", work + "/up/work/app/.env", "file://" + work + "/app/%2Eenv",
		work + "/vault/secrets/cafe\u0301", work + "/app/.env ", " " + work + "/app/.env", `"` + work + `/app/.env"`, work + "/app/.env\x00",
		work + "/app/.env/", work + "/app/.env/.", h.Config + "/rules.yaml", h.State + "/state.db",
	} {
		for _, name := range slices.Sorted(maps.Keys(calls)) {
			for _, shape := range calls[name] {
				arguments := strings.NewReplacer(":P", ":"+harness.Quote(path), ",P]", ","+harness.Quote(path)+"]", "OK", harness.Quote(work+"/notes/a.txt")).Replace(shape)
				if reply := host.Call("fs__"+name, arguments); reply.Decision().Str("decision") != "DENY" {
					t.Errorf("%s %s was not denied: %s", name, arguments, reply)
				}
			}
		}
	}
	for _, parent := range []string{"vault", "app", "."} {
		reply := host.Call("fs__move_file", fmt.Sprintf(`{"source":%q,"destination":%q}`, filepath.Join(work, parent), work+"/notes/moved"))
		harness.Contains(t, reply.Decision().Str("matched_rule"), ":filesystem:")
	}
	harness.Equal(t, "the files are untouched", maps.Equal(before, treeOf(t, h.Home)), true)

	for _, call := range [][2]string{
		{"write_file", `{"path":"~/work/notes/b.txt","content":"written"}`},
		{"move_file", `{"source":"~/work/notes","destination":"home/work/papers"}`},
		{"directory_tree", `{"path":"~/work"}`},
	} {
		if reply := host.Call("fs__"+call[0], call[1]); !reply.OK() {
			t.Errorf("%s failed: %s", call, reply)
		}
	}
	harness.Equal(t, "an allowed file", host.Call("fs__read_text_file", `{"path":"~/work/papers/b.txt"}`).Text(), "written")

	h.Write("rules.yaml", strings.Replace(rules, "secrets/**", "secret/**", 1))
	host.AwaitLog("expected deny, got allow")
	harness.Lacks(t, host.Call("fs__read_text_file", `{"path":"~/work/dir-link/key"}`), privateText)
	harness.Equal(t, "validate with a failing test", h.Run("validate").Code, 1)
}

func TestTheSandboxHoldsTheFilesystemServerWhateverPolicyAllows(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	docs := filepath.Join(h.Dir, "docs")
	harness.WriteFile(t, docs+"/a.txt", "plain")
	harness.WriteFile(t, h.Dir+"/scratch/keep", "")
	harness.WriteFile(t, h.Home+"/.ssh/key", privateText)
	harness.Must(t, os.Symlink(h.Home+"/.ssh/key", docs+"/link"))
	declareFilesystem(h, fmt.Sprintf("sandbox: {read: [%q], write: [%q]}", docs, h.Dir+"/scratch"))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	read := func(path string) string {
		return host.Call("fs__read_text_file", fmt.Sprintf(`{"path":%q}`, path)).Text()
	}
	write := func(path string) bool {
		return host.Call("fs__write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, path)).OK()
	}

	harness.Equal(t, "a granted file", read(docs+"/a.txt"), "plain")
	harness.Equal(t, "writing in scratch", write(h.Dir+"/scratch/new"), true)
	harness.Equal(t, "writing in docs", write(docs+"/new"), false)
	for _, path := range []string{h.Home + "/.ssh/key", docs + "/link", h.Config + "/rules.yaml"} {
		harness.Lacks(t, read(path), privateText, "mcp_tool", "mcp-gateway refused")
	}

	declareFilesystem(h, fmt.Sprintf("sandbox: {read: [%q]}", h.Dir))
	harness.Eventually(t, "the wider grant", func() bool { return read(docs+"/link") == privateText })
	harness.Contains(t, read(h.Config+"/rules.yaml"), "EACCES")
}
