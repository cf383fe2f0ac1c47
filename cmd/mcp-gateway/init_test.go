package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSetupCommands(t *testing.T) {
	home := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "USERPROFILE": home, "AppData": home, "XDG_CONFIG_HOME": "", "MCP_GATEWAY_CONFIG": ""} {
		t.Setenv(name, value)
	}
	t.Chdir(home)
	for name, text := range map[string]string{
		"host.json": `{"mcpServers": {"fs": {"command": "mcp-server-filesystem", "args": ["/srv"], "env": {"TOKEN": "hunter2"}}, "\u001b[2J": {}}}`,
		"none.json": `{"mcpServers": {"a": {}}}`,
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		line   string
		status int
		says   string
	}{
		{"init --from host.json --install --dry-run", 0, "would edit"},
		{"validate", 1, "there is no config here"},
		{"init --from none.json", 1, "no server could be imported"},
		{"init", 0, `"gw": {`},
		{"init --from host.json", 0, "fs, preset filesystem: mcp-server-filesystem /srv"},
		{"init --from host.json --install", 0, "host.json.pre-gateway.bak"},
		{"init --from host.json --install", 0, "nothing to write"},
		{"add docs https://example.com/mcp -H Key=hunter2 --json", 0, `"status": "added"`},
		{"add local -e A=b -- server --json -c", 0, "local: server --json -c"},
		{"add local -- other", 1, "already an upstream"},
		{"validate", 0, "3 upstreams"},
		{"schema", 0, `"upstreams"`},
		{"init --install", 2, "--from"},
		{"init cursor", 2, "put --from before it"},
		{"add a npx -y server", 2, "put -- before the command"},
		{"add a example.com", 2, "https://"},
		{"add -- a b", 2, "give a name"},
	} {
		var out bytes.Buffer
		status := run(t.Context(), strings.Fields(step.line), strings.NewReader(""), &out, &out)
		if status != step.status || !strings.Contains(out.String(), step.says) {
			t.Errorf("%s: exit %d, want %d with %q:\n%s", step.line, status, step.status, step.says, &out)
		}
		if strings.Contains(out.String(), "hunter2") || strings.Contains(out.String(), "\x1b") {
			t.Errorf("%s shows a secret or a control character: %q", step.line, &out)
		}
		if (step.line == "schema" || strings.HasSuffix(step.line, "--json")) && !json.Valid(out.Bytes()) {
			t.Errorf("%s does not print JSON:\n%s", step.line, &out)
		}
	}
}
