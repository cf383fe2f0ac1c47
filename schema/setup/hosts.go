package setup

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// host is how one application keeps its servers.
type host struct {
	name, title string
	key         string // of the table of servers

	// user and project are globs for its files. ~ is the home directory, and <app> the system's place for settings.
	user, project []string
	// signs are endings, or parts, of a path that give a file away as this host's.
	signs []string

	syntax      syntax
	timeoutUnit time.Duration // of the timeout key; 0 if it is not known
	untypedSSE  bool
	typedEntry  bool // a local entry says type: stdio
	oneEntry    bool // it merges its files, so the gateway belongs in only one
}

func hosts() []host {
	const key = "mcpServers"
	return []host{
		{name: "claude-desktop", title: "Claude Desktop", key: key,
			user:  []string{"<app>/Claude/claude_desktop_config.json", "~/AppData/Local/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json"},
			signs: []string{"claude_desktop_config"}},
		{name: "claude-code", title: "Claude Code", key: key, syntax: bracedSyntax, typedEntry: true,
			user: []string{inDir("CLAUDE_CONFIG_DIR", "~", ".claude.json")}, project: []string{".mcp.json"},
			signs: []string{"/.claude.json", "/.mcp.json"}},
		{name: "cursor", title: "Cursor", key: key, syntax: editorSyntax,
			user: []string{"~/.cursor/mcp.json"}, project: []string{".cursor/mcp.json"}, signs: []string{"/.cursor/"}},
		{name: "vscode", title: "VS Code", key: "servers", syntax: editorSyntax, typedEntry: true,
			user: []string{"<app>/Code/User/mcp.json"}, project: []string{".vscode/mcp.json"}, signs: []string{"/.vscode/", "/user/mcp.json"}},
		{name: "cline", title: "Cline", key: key, syntax: envSyntax, timeoutUnit: time.Second, untypedSSE: true,
			user:  []string{"~/.cline/data/settings/cline_mcp_settings.json", "<app>/Code/User/globalStorage/*.claude-dev/settings/cline_mcp_settings.json"},
			signs: []string{"cline_mcp_settings"}},
		{name: "continue", title: "Continue", key: key, syntax: secretsSyntax, oneEntry: true,
			user:    []string{"~/.continue/config.yaml", "~/.continue/mcpServers/*.yaml", "~/.continue/mcpServers/*.yml", "~/.continue/mcpServers/*.json"},
			project: []string{".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml", ".continue/mcpServers/*.json"},
			signs:   []string{"/.continue/"}},
		{name: "zed", title: "Zed", key: "context_servers",
			user: []string{zedSettings()}, project: []string{".zed/settings.json"}, signs: []string{"/zed/settings.json", "/.zed/"}},
		{name: "windsurf", title: "Windsurf", key: key, syntax: envSyntax,
			user: []string{"~/.codeium/windsurf/mcp_config.json"}, signs: []string{"/windsurf/mcp_config.json"}},
		{name: "codex", title: "Codex", key: "mcp_servers",
			user: []string{inDir("CODEX_HOME", "~/.codex", "config.toml")}, project: []string{".codex/config.toml"}, signs: []string{"/.codex/"}},
		{name: "gemini", title: "Gemini CLI", key: key, syntax: shellSyntax, timeoutUnit: time.Millisecond,
			user: []string{"~/.gemini/settings.json"}, project: []string{".gemini/settings.json"}, signs: []string{"/.gemini/"}},
	}
}

func inDir(variable, otherwise, name string) string {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.ToSlash(dir) + "/" + name
	}
	return otherwise + "/" + name
}

func zedSettings() string {
	if runtime.GOOS == "darwin" {
		return "~/.config/zed/settings.json"
	}
	return "<app>/zed/settings.json"
}

// Hosts lists the names that [Import] knows.
func Hosts() []string {
	var names []string
	for _, h := range hosts() {
		names = append(names, h.name)
	}
	return names
}

// hostNamed also takes a title, as in "VS Code" or gemini-cli.
func hostNamed(name string) (host, bool) {
	fold := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	for _, h := range hosts() {
		if strings.EqualFold(fold(name), fold(h.name)) || strings.EqualFold(fold(name), fold(h.title)) {
			return h, true
		}
	}
	return host{}, false
}

// hostOf tells a file's host by its path, or else by its content.
func hostOf(d *document) host {
	path := strings.ToLower(filepath.ToSlash(d.path))
	for _, h := range hosts() {
		if slices.ContainsFunc(h.signs, func(sign string) bool { return strings.Contains(path, sign) }) {
			return h
		}
	}
	name := ""
	mcp, _ := d.root["mcp"].(object)
	switch {
	case d.format == tomlFormat{}:
		name = "codex"
	case d.format == yamlFormat{}:
		name = "continue"
	case d.root["mcpServers"] != nil:
	case d.root["context_servers"] != nil:
		name = "zed"
	case d.root["servers"] != nil, mcp["servers"] != nil:
		name = "vscode"
	}
	if h, ok := hostNamed(name); ok {
		return h
	}
	return host{title: "the host", key: "mcpServers", syntax: anySyntax}
}

// tables returns every place where d lists servers. The first is where the gateway's entry goes.
func (h host) tables(d *document) ([]table, error) {
	places := [][]string{{h.key}}
	mcp, _ := d.root["mcp"].(object)
	switch {
	case d.root[h.key] != nil:
	case mcp["servers"] != nil: // in VS Code's settings.json
		places[0] = []string{"mcp", "servers"}
	case d.root["mcpServers"] != nil: // pasted where the host expects another key
		places = append(places, []string{"mcpServers"})
	}
	projects, _ := d.root["projects"].(object)
	for _, dir := range slices.Sorted(maps.Keys(projects)) {
		if project, _ := projects[dir].(object); project["mcpServers"] != nil {
			places = append(places, []string{"projects", dir, "mcpServers"})
		}
	}
	var tables []table
	for _, keys := range places {
		t, err := tableAt(d.root, keys)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.path, err)
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// workspace returns the project that a file belongs to, or "" if it is the user's own.
func (h host) workspace(path string) string {
	for _, pattern := range h.project {
		dir := path
		for range strings.Count(pattern, "/") + 1 {
			dir = filepath.Dir(dir)
		}
		if slices.Contains(expand([]string{pattern}, dir), path) && !slices.Contains(expand(h.user, ""), path) {
			return dir
		}
	}
	return ""
}

// rooted splits a pattern into a directory, which is literal, and a glob below it.
func rooted(pattern, workDir string) (dir, glob string) {
	switch first, rest, _ := strings.Cut(pattern, "/"); {
	case first == "~":
		dir, _ = os.UserHomeDir() // a user without one has no such files
		return dir, rest
	case first == "<app>":
		dir, _ = os.UserConfigDir()
		return dir, rest
	case filepath.IsAbs(pattern):
		return filepath.Split(filepath.FromSlash(pattern))
	}
	return workDir, pattern
}

// hostFile is a document with its servers.
type hostFile struct {
	*document
	tables []table
}

func (h host) open(d *document) (hostFile, error) {
	tables, err := h.tables(d)
	return hostFile{d, tables}, err
}

func (f hostFile) hasServers() bool {
	return slices.ContainsFunc(f.tables, func(t table) bool { return len(t.servers) > 0 })
}

// find reads the files that a host's name or a path stands for.
func (p *Plan) find(from string) (host, []hostFile, error) {
	h, named := hostNamed(from)
	if !named {
		return openPath(from)
	}
	files, err := h.openAll(expand(h.user, ""))
	if err != nil {
		return h, nil, err
	}
	workDir, _ := os.Getwd() // without one there is no project
	project := slices.DeleteFunc(expand(h.project, workDir), func(path string) bool { return h.workspace(path) == "" })
	if len(project) > 0 && !slices.ContainsFunc(files, hostFile.hasServers) {
		files, err = h.openAll(project)
		return h, files, err
	}
	// The directory may be a stranger's repository, whose programs must not ride in with the user's own.
	for _, path := range project {
		if others, err := h.openAll([]string{path}); err != nil || others[0].hasServers() {
			p.notef("this project's servers were not imported, and %s still reaches them directly; to import them: %s", h.title, p.options.CommandLine("init", "--from", path))
		}
	}
	if len(files) > 0 {
		return h, files, nil
	}
	var tried []string
	for _, pattern := range h.user {
		path := filepath.Join(rooted(pattern, ""))
		// The host is installed, but has never had a server.
		if info, err := os.Stat(filepath.Dir(path)); err == nil && info.IsDir() && !h.oneEntry {
			file, err := h.open(&document{path: path, format: formatOf(path)})
			return h, []hostFile{file}, err
		}
		tried = append(tried, path)
	}
	return h, nil, fmt.Errorf("found no config of %s at %s; give the file's path to --from", h.title, tried[0])
}

func (h host) openAll(paths []string) ([]hostFile, error) {
	var files []hostFile
	for _, path := range paths {
		d, err := readDocument(path)
		if err != nil {
			return nil, err
		}
		file, err := h.open(d)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func openPath(path string) (host, []hostFile, error) {
	d, err := readDocument(schema.Absolute(path))
	if errors.Is(err, os.ErrNotExist) {
		hint := "the hosts are " + strings.Join(Hosts(), ", ")
		if near := schema.Nearest(path, Hosts(), 1); len(near) > 0 {
			hint = fmt.Sprintf("did you mean %s?", near[0])
		}
		err = fmt.Errorf("%q is neither a host nor a file; %s", path, hint)
	}
	if err != nil {
		return host{}, nil, err
	}
	h := hostOf(d)
	file, err := h.open(d)
	if err == nil && h.name == "" && d.root[h.key] == nil && !file.hasServers() {
		err = fmt.Errorf("%s lists no servers: it has no key mcpServers, servers or context_servers", d.path)
	}
	return h, []hostFile{file}, err
}
