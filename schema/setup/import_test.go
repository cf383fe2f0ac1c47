//go:build unix

package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const cursorFile = ".cursor/mcp.json"

func servers(entries string) string { return `{"mcpServers": {` + entries + `}}` }

func (u *user) mode(path string) os.FileMode {
	info, err := os.Stat(u.path(path))
	u.must(err)
	return info.Mode().Perm()
}

func TestSecondHost(t *testing.T) {
	u := newUser(t)
	const shared = `"same": {"command": "s", "env": {"TOKEN": "hunter2-same"}}`
	u.write(cursorFile, servers(shared+`, "db": {"command": "db", "env": {"TOKEN": "hunter2-one"}}`))
	u.write(".gemini/settings.json", servers(shared+`, "db": {"command": "db", "env": {"TOKEN": "hunter2-two"}}, "gateway": {"command": "g"}, "gw": {"command": "w"}`))
	u.install("Cursor")
	u.install("gemini-cli")
	equal(t, "servers", u.servers(), map[string]string{
		"same": "s env=map[TOKEN:hunter2-same]", "db": "db env=map[TOKEN:hunter2-one]", "db-gemini": "db env=map[TOKEN:hunter2-two]",
		"gateway-gemini": "g", "gw": "w",
	})
	equal(t, "entries in the second host", strings.Count(u.read(".gemini/settings.json"), "command"), 1)
	equal(t, "the env file's mode", u.mode(u.config().Gateway.EnvFile), 0o600)
}

func TestEditsSurviveAnotherRun(t *testing.T) {
	u := newUser(t)
	u.write(cursorFile, servers(`"a": {"command": "first"}`))
	u.apply(Import(u.options, "cursor", false))
	dropIn := filepath.Join(u.options.Dir, "20-a.yaml")
	u.write(dropIn, strings.Replace(u.read(dropIn), "first", "edited", 1))
	u.write(filepath.Join(u.options.Dir, starterRulesFile), "# mine\n")
	before := u.files()
	contains(t, u.apply(Import(u.options, "cursor", false)).Servers, "differs from the host's entry and was kept")
	u.apply(Init(u.options))
	equal(t, "files", u.files(), before)
}

func TestServerAddedToTheHostLater(t *testing.T) {
	u := newUser(t)
	first := servers(`"a": {"command": "a"}`)
	u.write(cursorFile, first)
	u.install("cursor")
	u.write(cursorFile, strings.Replace(u.read(cursorFile), `"gw": {`, `"b": {"command": "b", "args": ["${env:B}"]}, "gw": {"mine": 1,`, 1))
	u.options.Executable = "/moved/mcp-gateway"
	u.install("cursor")
	equal(t, "servers", u.servers(), map[string]string{"a": "a", "b": "b|${B}"})
	contains(t, u.read(cursorFile), `"mine": 1`, `"B": "${env:B}"`, "/moved/mcp-gateway")
	equal(t, "entries", strings.Count(u.read(cursorFile), "command"), 1)
	equal(t, "first backup", u.read(u.backup(cursorFile)+".pre-gateway.bak"), first)
	contains(t, u.read(u.backup(cursorFile)+".pre-gateway-2.bak"), `"command": "b"`)
}

func TestAnotherGatewayIsLeftAlone(t *testing.T) {
	u := newUser(t)
	const other = `"gw": {"command": "mcp-gateway", "args": ["-c", "/etc/other"]}`
	u.write(cursorFile, servers(other))
	contains(t, u.install("cursor").Servers, "another config")
	contains(t, u.read(cursorFile), other, `"gw2"`)
}

func TestProjectFiles(t *testing.T) {
	u := newUser(t)
	u.write("project/.env", "DSN=hunter2\nEMPTY=\n")
	project := u.write("project/"+cursorFile, servers(`"fs": {"command": "mcp-server-filesystem", "args": [".", "${workspaceFolder}/../docs"], "envFile": ".env"}`))
	u.write(cursorFile, servers(`"own": {"command": "own"}`))
	contains(t, u.install("cursor").Notes, "--from "+project)
	u.install("cursor")
	equal(t, "servers by the host's name", u.servers(), map[string]string{"own": "own"})
	u.install(cursorFile)
	equal(t, "the project's server", u.servers()["fs"], "mcp-server-filesystem|.|~/project/../docs env=map[DSN:hunter2 EMPTY:] cwd=~/project preset=filesystem base=~/project")
	contains(t, u.read(u.config().Gateway.EnvFile), "hunter2")

	u.write("project/.mcp.json", servers(`"only": {"command": "only"}`))
	u.install("claude-code")
	equal(t, "where the user has none", u.servers()["only"], "only cwd=~/project")
}

func TestHostsWithSeveralFiles(t *testing.T) {
	u := newUser(t)
	main := u.write(".continue/config.yaml", "name: Local\n")
	block := u.write(".continue/mcpServers/a.yaml", "name: A\nmcpServers: # mine\n  - {name: a, command: a}\n")
	pasted := u.write(".continue/mcpServers/b.json", servers(`"a": {"command": "a"}, "b": {"command": "b"}`))
	u.install("continue")
	equal(t, "servers", u.servers(), map[string]string{"a": "a", "b": "b"})
	contains(t, u.read(main), "name: gw")
	equal(t, "block", u.read(block), "name: A\n# mine\nmcpServers: []\n")
	equal(t, "pasted", strings.ReplaceAll(u.read(pasted), " ", ""), `{"mcpServers":{}}`)
}

func TestHostWithoutAFile(t *testing.T) {
	u := newUser(t)
	_, err := Import(u.options, "cursor", true)
	contains(t, err, "found no config of Cursor", u.path(cursorFile))
	u.write(".cursor/other", "")
	u.install("cursor")
	contains(t, u.read(cursorFile), executable)
}

func TestInstallKeepsLinkAndMode(t *testing.T) {
	u := newUser(t)
	target := u.write("dotfiles/mcp.json", servers(`"a": {"command": "a"}`))
	u.must(os.Chmod(target, 0o644))
	u.must(os.Mkdir(u.path(".cursor"), 0o700))
	u.must(os.Symlink(target, u.path(cursorFile)))
	u.install("cursor")
	contains(t, u.read(target), executable)
	equal(t, "modes", []os.FileMode{u.mode(target), u.mode(u.backup(cursorFile) + ".pre-gateway.bak")}, []os.FileMode{0o644, 0o600})
}

func TestHostEditedMeanwhile(t *testing.T) {
	u := newUser(t)
	u.write(cursorFile, servers(`"a": {"command": "a"}`))
	plan, err := Import(u.options, "cursor", true)
	u.must(err)
	u.write(cursorFile, servers(`"b": {"command": "b"}`))
	before := u.files()
	_, err = plan.Apply()
	contains(t, err, "changed meanwhile")
	equal(t, "files", u.files(), before)
}

func TestSecretsMoveAndKeepTheirValue(t *testing.T) {
	for _, text := range []string{
		`"env": {"PASSWORD": "hunter2 \"'#\\ $x ${y}\nz"}`,
		`"env": {"apiKey": " hunter2 "}`,
		`"env": {"MYSQL_PWD": "hunter2"}`,
		`"env": {"DSN": "root:hunter2@tcp(db:3306)/app"}`,
		`"env": {"DATABASE_URL": "postgres://hunter2:hunter2@db/app"}`,
		`"env": {"DATABASE_URL": "postgres://me:hunter2%40x@db/app"}`,
		`"env": {"CONNECTION": "Server=db;User Id=me;Password=hunter2;Encrypt=true"}`,
		`"env": {"HEADERS": "{\"Authorization\": \"Bearer hunter2\", \"Version\": \"1\"}"}`,
		`"env": {"ANYTHING": "hunter2abcdefghij0123456789"}`,
		`"args": ["--api-key", "hunter2"]`,
		`"args": ["--password=hunter2;x y"]`,
		`"args": ["-e", "API_TOKEN=hunter2"]`,
		`"args": ["--header", "Authorization: Bearer hunter2"]`,
		`"args": ["--header", "X-Api-Key:hunter2"]`,
		`"args": ["-c", "TOKEN='hunter2 x' server --secret hunter2b"]`,
		`"args": ["--config", "{\"apiKey\":\"hunter2\"}"]`,
		`"args": ["https://example.com/hunter2abcdefghij0123456789/mcp"]`,
		`"args": ["cost$ghp_hunter2abcdefghijklmnop"]`,
	} {
		t.Run(strings.ReplaceAll(text, "hunter2", "x"), func(t *testing.T) {
			u := newUser(t)
			path := u.write("claude_desktop_config.json", servers(`"a": {"command": "server", `+text+`}`))
			d, err := readDocument(path)
			u.must(err)
			entry := d.root["mcpServers"].(object)["a"].(object)
			plan := u.install(path)
			a := u.config().Upstreams["a"]
			if entry["env"] != nil {
				equal(t, "env", fmt.Sprintf("%q", a.Env), fmt.Sprintf("%q", entry["env"]))
			} else {
				equal(t, "args", fmt.Sprintf("%q", a.Args), fmt.Sprintf("%q", entry["args"]))
			}
			if shown := u.read(a.Pos.File) + fmt.Sprint(plan.Servers); strings.Contains(shown, "hunter2") {
				t.Errorf("the secret shows:\n%s", shown)
			}
			contains(t, u.config().Origin.Secrets, "hunter2")
		})
	}
}

func TestSecretInADefault(t *testing.T) {
	u := newUser(t)
	path := u.write(".claude.json", servers(`"a": {"command": "a", "env": {"X": "${A_TOKEN:-hunter2-default}"}}`))
	u.install(path)
	equal(t, "server", u.servers()["a"], "a env=map[X:hunter2-default]")
	equal(t, "leaked", strings.Contains(u.read(path)+u.read(u.config().Upstreams["a"].Pos.File), "hunter2"), false)
}

func TestBadEntriesStayInTheHost(t *testing.T) {
	for entry, note := range map[string]string{
		`7`:                                                     "not a map of settings",
		`{"command": "a", "args": "-y"}`:                        `"args" must be a list`,
		`{"command": "a", "env": ["A=b"]}`:                      `"env" must be a map`,
		`{"command": "a", "disabled": "soon"}`:                  `"disabled" must be true or false`,
		`{"command": "cd x && a"}`:                              "shell operator",
		`{"command": "a", "envFile": "/no/x"}`:                  "envFile cannot be read",
		`{"url": "example.com", "headers": {"Key": "hunter2"}}`: "must be an http:// or https:// URL",
	} {
		t.Run(note, func(t *testing.T) {
			u := newUser(t)
			u.write(cursorFile, servers(`"bad": `+entry+`, "good": {"command": "good"}`))
			contains(t, u.install("cursor").Servers, note)
			equal(t, "servers", u.servers(), map[string]string{"good": "good"})
			equal(t, "env file", u.read(u.config().Gateway.EnvFile), vaultHeader)
			contains(t, u.read(cursorFile), entry)
		})
	}
}

func TestBadFilesChangeNothing(t *testing.T) {
	for _, c := range []struct{ name, text, message string }{
		{"a.json", "{\n  \"mcpServers\": {\"a\": {} \"b\": {}}}", "a.json:2:26: invalid JSON"},
		{"a.json", servers(`"a": {}, "a": {}`), `"a" is given twice`},
		{"a.json", `{"mcpServers": {`, "ends before"},
		{"a.json", `{“mcpServers”: {}}`, "plain \"double quotes\""},
		{"a.json", `"mcpServers": {}`, "one object"},
		{"a.json", `[]`, "one JSON object"},
		{"a.json", `{"theme": 1}`, "lists no servers"},
		{"a.json", `{"mcpServers": 1}`, "must hold servers by name"},
		{"a.toml", "[mcp_servers.a]\ncommand = npx", "a.toml:2:11: invalid TOML"},
		{"a.toml", `mcp_servers = {a = {command = "a"}}`, "cannot be edited safely"},
		{"a.yaml", "mcpServers:\n\t- a", "not tabs"},
		{"a.toml", "a =\u00a01", "no-break spaces"},
		{"a.yaml", "mcpServers: [{name: a}, {name: a}]", "two servers named"},
		{"a.yaml", "mcpServers: [{name: a, command: &c a}]\nother: *c", "cannot be edited safely"},
	} {
		t.Run(c.message, func(t *testing.T) {
			u := newUser(t)
			_, err := Import(u.options, u.write(c.name, c.text), true)
			contains(t, err, c.message)
			equal(t, "files", len(u.files()), 1)
		})
	}
	u := newUser(t)
	_, err := Import(u.options, "cursr", false)
	contains(t, err, "did you mean cursor?")
}

func TestAdd(t *testing.T) {
	u := newUser(t)
	u.write("project/server", "")
	local := Addition{Namespace: "fs", Command: []string{"./server", "."}, Env: []string{"TOKEN=hunter2-add"}, Preset: "shell"}
	u.apply(Add(u.options, local))
	equal(t, "changes of a repeat", u.apply(Add(u.options, local)).Changes, []Change{})
	remote := u.apply(Add(u.options, Addition{Namespace: "docs", URL: "https://example.com/mcp", Headers: []string{"Authorization: Bearer ${DOCS}"}}))
	equal(t, "files for a second server", len(remote.Changes), 1)
	equal(t, "servers", u.servers(), map[string]string{
		"fs":   "~/project/server|. env=map[TOKEN:hunter2-add] cwd=~/project preset=shell",
		"docs": "https://example.com/mcp headers=map[Authorization:Bearer ${DOCS}]",
	})
	for message, a := range map[string]Addition{
		"already an upstream":   {Namespace: "FS", Command: []string{"other"}},
		"reserved":              {Namespace: "gateway", Command: []string{"a"}},
		"only letters":          {Namespace: "../a", Command: []string{"a"}},
		"preset must be one of": {Namespace: "a", Command: []string{"a"}, Preset: "nothing"},
		"--env takes":           {Namespace: "a", Command: []string{"a"}, Env: []string{"A"}},
		"applies only":          {Namespace: "a", Command: []string{"a"}, Headers: []string{"A=b"}},
		"needs a command":       {Namespace: "a", Command: []string{""}},
	} {
		_, err := Add(u.options, a)
		contains(t, err, message)
	}
}

func TestExistingConfig(t *testing.T) {
	u := newUser(t)
	u.options.Dir = u.path("project/gateway.d")
	own := u.write("project/gateway.d/20-a.yaml", "rulez: []")
	_, err := Init(u.options)
	contains(t, err, "fix them first", "20-a.yaml:1:1")
	_, err = Init(Options{Dir: own})
	contains(t, err, "give -c a directory")

	u.write(own, "gateway: {env_file: ../../mine.env}")
	u.write("mine.env", "MCP_A_TOKEN=other")
	u.apply(Add(u.options, Addition{Namespace: "a", Command: []string{"a"}, Env: []string{"TOKEN=hunter2"}}))
	equal(t, "env file", u.read("mine.env"), "MCP_A_TOKEN=other\nMCP_A_TOKEN_2=hunter2\n")
	equal(t, "the user's file", u.read(own), "gateway: {env_file: ../../mine.env}")
	equal(t, "server", u.servers()["a"], "a env=map[TOKEN:hunter2]")
}

func TestNoSecretStaysInAProject(t *testing.T) {
	u := newUser(t)
	path := u.write("project/.mcp.json", servers(`"db": {"command": "db", "env": {"TOKEN": "hunter2-one"}}`))
	u.install(path)
	left, err := os.ReadDir(u.path("project"))
	u.must(err)
	equal(t, "files in the project", len(left), 1)
	equal(t, "the secret is in the host's file", strings.Contains(u.read(path), "hunter2"), false)
	contains(t, u.read(u.backup(path)+".pre-gateway.bak"), "hunter2-one")
}
