//go:build unix

package setup

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite examples/hosts")

func TestEveryHost(t *testing.T) {
	for name, want := range map[string]struct {
		servers map[string]string
		left    []string // in the host, besides the gateway
		entry   []string
		notes   []string
	}{
		"claude-desktop": {servers: map[string]string{
			"files":     "npx|-y|@modelcontextprotocol/server-filesystem|/srv/my work|/srv/café [old] preset=filesystem base=/srv/my work",
			"github":    "docker|run|-i|--rm|-e|GITHUB_PERSONAL_ACCESS_TOKEN|ghcr.io/github/github-mcp-server env=map[GITHUB_PERSONAL_ACCESS_TOKEN:hunter2-github GITHUB_READ_ONLY:1] preset=github",
			"team-wiki": "npx|mcp-remote|https://wiki.example.com/mcp|--header|Authorization:${AUTH_HEADER} env=map[AUTH_HEADER:Bearer hunter2-wiki]",
		}},
		"claude-code": {servers: map[string]string{
			"docs": "https://docs.example.com/mcp headers=map[Authorization:Bearer ${DOCS_TOKEN}]",
			"db":   "postgres-mcp|postgres://app:hunter2@localhost/app cwd=/srv/app enabled=false",
		}, left: []string{"socket"}, entry: []string{`"DOCS_TOKEN": "${DOCS_TOKEN}"`, `"DOCS_URL": "${DOCS_URL:-}"`, "12345678901234567890"},
			notes: []string{`no transport "ws"`, "stays down without DOCS_TOKEN", "the project /srv/app"}},
		"cursor": {servers: map[string]string{
			"git":     "uvx|mcp-server-git|--repository|/srv/app preset=git",
			"notes":   "~/bin/notes|--root|${MCP_WORKSPACEFOLDER} env=map[NOTES_KEY:${NOTES_KEY}]",
			"tracker": "https://tracker.example.com/mcp oauth=&{authorization_code me hunter2-tracker [read] 0}",
		}, entry: []string{`"MCP_WORKSPACEFOLDER": "${workspaceFolder}"`, `"NOTES_KEY": "${env:NOTES_KEY}"`}, notes: []string{"login tracker"}},
		"vscode": {servers: map[string]string{
			"search": "search env=map[KEY:${MCP_INPUT_API_KEY} PORT:8080]",
			"github": "https://api.githubcopilot.com/mcp/ preset=github",
		}, entry: []string{`"MCP_INPUT_API_KEY": "${input:api-key}"`, `"type": "stdio"`}, notes: []string{`not carried over: "dev"`}},
		"cline": {servers: map[string]string{
			"events": "https://events.example.com/stream?api_key=hunter2-events transport=sse timeout=1m30s",
			"fetch":  "uvx|mcp-server-fetch preset=fetch enabled=false",
		}, notes: []string{"autoApprove was not carried over", "SSE"}},
		"continue": {servers: map[string]string{
			"Browser": "npx|@playwright/mcp@latest preset=playwright start=20s",
			"docs":    "https://docs.example.com/mcp headers=map[X-Api-Key:${DOCS_KEY}]",
		}, left: []string{"acme/memory"}, entry: []string{"DOCS_KEY: ${{ secrets.DOCS_KEY }}"}},
		"zed": {servers: map[string]string{
			"old":   "old-server|--token|hunter2-old",
			"shell": "npx|-y|@wonderwhy-er/desktop-commander@0.2.0 preset=desktop-commander",
		}, left: []string{"from-extension"}, notes: []string{"neither a command nor a url"}},
		"windsurf": {servers: map[string]string{"crm": "https://crm.example.com/mcp headers=map[API_KEY:hunter2-crm]"}},
		"codex": {servers: map[string]string{
			"docs":     "https://docs.example.com/mcp headers=map[Authorization:Bearer ${DOCS_TOKEN} X-Team:${TEAM}]",
			"my-notes": "notes|--api-key=hunter2 notes env=map[MODE:fast] timeout=45s start=20.5s",
		}, entry: []string{"env_vars = ['DOCS_TOKEN', 'TEAM']"}},
		"gemini": {servers: map[string]string{
			"slow":  "https://slow.example.com/mcp enabled=false timeout=30s",
			"tools": "python|-m|tools env=map[KEY:${TOOLS_KEY}] cwd=/srv/tools",
		}, entry: []string{`"TOOLS_KEY": "$TOOLS_KEY"`}, notes: []string{"trust was not carried over"}},
	} {
		for form, save := range map[string]func(string) string{
			"clean":   func(text string) string { return text },
			"windows": func(text string) string { return byteOrderMark + strings.ReplaceAll(text, "\n", "\r\n") },
		} {
			t.Run(name+"/"+form, func(t *testing.T) {
				h, _ := hostNamed(name)
				sample, err := os.ReadFile("testdata/" + name + filepath.Ext(h.user[0]))
				u := newUser(t)
				u.must(err)
				original := save(strings.ReplaceAll(string(sample), "\r", ""))
				path := u.write(filepath.Join(rooted(h.user[0], "")), original)

				plan := u.apply(Import(u.options, name, false))
				equal(t, "the host's file without install", u.read(path), original)
				equal(t, "servers", u.servers(), want.servers)
				contains(t, plan.Servers, want.notes...)
				contains(t, plan.Entry, executable, u.options.Dir)

				for _, c := range u.install(path).Changes {
					contains(t, c.Path, strings.TrimPrefix(path, filepath.VolumeName(path)))
				}
				installed := u.read(path)
				equal(t, "backup", u.read(u.backup(path)+".pre-gateway.bak"), original)
				equal(t, "line ends", save(strings.ReplaceAll(strings.TrimPrefix(installed, byteOrderMark), "\r", "")), installed)
				contains(t, installed, regexp.MustCompile(`comment: [a-z ]+`).FindAllString(original, -1)...)
				contains(t, installed, append(want.entry, executable)...)
				if json.Valid([]byte(original)) && !json.Valid([]byte(installed)) {
					t.Errorf("strict JSON became:\n%s", installed)
				}
				_, files, err := openPath(path)
				u.must(err)
				var left []string
				for _, table := range files[0].tables {
					left = append(left, slices.Collect(maps.Keys(table.servers))...)
				}
				equal(t, "servers in the host", setOf(left), setOf(append(want.left, entryName)))

				before := u.files()
				shown, _ := json.Marshal(plan)
				before["the report"] = string(shown)
				for name, text := range before {
					if strings.Contains(text, "hunter2") && !strings.HasSuffix(name, ".bak") && name != u.config().Gateway.EnvFile {
						t.Errorf("%s holds a secret:\n%s", name, text)
					}
				}
				equal(t, "changes of a second run", u.install(name).Changes, []Change{})
			})
		}
	}
}

func TestExamplesAreCurrent(t *testing.T) {
	plan := &Plan{Dir: "/home/you/.config/mcp-gateway/gateway.d", options: Options{Executable: executable}}
	for _, h := range hosts() {
		path := "../../examples/hosts/" + h.name + filepath.Ext(h.user[0])
		want := snippet(formatOf(path), []string{h.key}, entryName, h.entry(plan, nil, nil))
		if h.name == "continue" {
			want = "name: mcp-gateway\nversion: 1.0.0\nschema: v1\n" + want
		}
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, _ := os.ReadFile(path)
		equal(t, path+" (go test ./schema/setup -update rewrites it)", string(got), want)
	}
}
