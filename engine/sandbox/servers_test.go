//go:build integration

package sandbox

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vanzik.dev/mcp-gateway/engine/child"
	"vanzik.dev/mcp-gateway/schema"
)

const enforcementRequired = true

func command(t *testing.T, u schema.Upstream) *exec.Cmd {
	cmd, err := child.Command(&u, "")
	check(t, err)
	return cmd
}

// The server is told to serve the whole directory, so only the sandbox refuses.
func TestFilesystemServer(t *testing.T) {
	modules := os.Getenv("MCP_GATEWAY_TEST_NODE_MODULES")
	if modules == "" {
		t.Fatal("set MCP_GATEWAY_TEST_NODE_MODULES")
	}
	const name = "@modelcontextprotocol/server-filesystem"
	for how, u := range map[string]schema.Upstream{
		"node": {Command: "node", Args: []string{filepath.Join(modules, name, "dist/index.js")}},
		"bin":  {Command: filepath.Join(modules, ".bin/mcp-server-filesystem")},
		"npx":  {Command: "npx", Args: []string{"--offline", "-y", name}, Cwd: filepath.Dir(modules)},
	} {
		t.Run(how, func(t *testing.T) {
			dir := tree(t, "docs/a", "docs/config/10.yaml", "scratch/b", "secret")
			u.Args = append(u.Args, dir)
			process, _ := confine(t, command(t, u), Spec{
				Config: &schema.Sandbox{Read: []string{dir + "/docs"}, Write: []string{dir + "/scratch"}},
				Hidden: []string{dir + "/docs/config"},
			})
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: process.Stdout, Writer: process.Stdin}, nil)
			check(t, err)
			defer session.Close()
			for _, c := range [][3]string{
				{"read_text_file", "docs/a", `"docs/a"`},
				{"write_file", "scratch/new", "Successfully"},
				{"read_text_file", "secret", "ENOENT"},
				{"list_directory", "docs/config", "EACCES"},
				{"write_file", "docs/new", "EROFS"},
				{"write_file", "new", "EROFS"},
			} {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: c[0], Arguments: map[string]string{"path": dir + "/" + c[1], "content": "saved"}})
				check(t, err)
				text, _ := json.Marshal(result.Content)
				contains(t, string(text), c[2])
			}
			saved, _ := os.ReadFile(dir + "/scratch/new")
			contains(t, string(saved), "saved")
		})
	}
}

func TestNpxInstallsThroughTheProxy(t *testing.T) {
	dir := t.TempDir()
	save(t, dir+"/package/package.json", `{"name":"greeter","version":"1.0.0","bin":"main.js"}`)
	save(t, dir+"/package/main.js", "#!/usr/bin/env node\nfetch(process.argv[2]).then(r => r.text()).then(console.log)")
	archive, err := exec.Command("tar", "-czC", dir, "package").Output()
	check(t, err)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/greeter.tgz" {
			_, _ = w.Write(archive)
			return
		}
		fmt.Fprintf(w, `{"name":"greeter","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":
			{"name":"greeter","version":"1.0.0","bin":{"greeter":"main.js"},"dist":{"tarball":"http://%s/greeter.tgz"}}}}`, r.Host)
	}))
	defer registry.Close()
	n := allowing(t, "registry.test", "a.test", "127.0.0.1")
	args := []string{"-y", "--no-audit", "--registry", strings.Replace(registry.URL, "127.0.0.1", "registry.test", 1), "greeter", newSite(t).url("a.test")}
	process, _ := confine(t, command(t, schema.Upstream{Command: "npx", Args: args}), Spec{Gate: n, Resolver: n})
	output, _ := io.ReadAll(process.Stdout)
	contains(t, string(output), "reached a.test")
}

func TestScriptGetsItsCodeButNotItsNeighbours(t *testing.T) {
	const script = `const fs = require("fs"); require("./lib/util.js"); require("dep");
		console.log([".env", "notes.txt", "package.json"].filter(f => fs.existsSync(__dirname + "/" + f)).join())`
	dir := tree(t, ".env", "notes.txt")
	for name, text := range map[string]string{"server.js": script, "package.json": "{}", "lib/util.js": "", "node_modules/dep/index.js": ""} {
		save(t, dir+"/"+name, text)
	}
	process, _ := confine(t, command(t, schema.Upstream{Command: "node", Args: []string{"server.js"}, Cwd: dir}), Spec{})
	if got := readToEnd(t, process.Stdout); got != "package.json\n" {
		t.Errorf("the script sees %q", got)
	}
}

func TestGoRun(t *testing.T) {
	dir := tree(t, "notes.txt")
	save(t, dir+"/go.mod", "module server\n")
	save(t, dir+"/main.go", `package main; func main() { println("ran") }`)
	process, _ := confine(t, command(t, schema.Upstream{Command: "go", Args: []string{"run", "."}, Cwd: dir}), Spec{})
	text, _ := io.ReadAll(process.Stderr)
	contains(t, string(text), "ran")
}
