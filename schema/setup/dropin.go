package setup

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

//go:embed starter/*.yaml
var starterFiles embed.FS

// starter returns a starter text with each placeholder replaced by the string after it.
func starter(name string, replacements ...string) string {
	text, _ := starterFiles.ReadFile("starter/" + name + ".yaml") // the names are constants
	return strings.NewReplacer(append(replacements, "\r", "")...).Replace(string(text))
}

// yamlText quotes whatever YAML could take for anything but text.
func yamlText(s string) string {
	if schema.MadeOf(s, "-_./") && (s[0] == '/' || s[0] > '9' || len(s) > 1 && s[0] == '-' && s[1] != '.' && strings.Trim(s, "-") != "") &&
		!slices.Contains([]string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}, strings.ToLower(s)) {
		return s
	}
	return strconv.Quote(s) // YAML has all of Go's escapes
}

func yamlList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = yamlText(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// reach is what a server's own arguments say about the files that it works on.
type reach struct {
	dirs []string
	all  bool // dirs is complete
}

// upstream writes the server's upstreams block.
func (s *server) upstream(r reach) string {
	var out strings.Builder
	line := func(key, yaml string) { fmt.Fprintf(&out, "    %s: %s\n", key, yaml) }
	text := func(key string, v value) {
		if v.String() != "" {
			line(key, yamlText(v.String()))
		}
	}
	pairs := func(key string, values map[string]value) {
		if len(values) > 0 || key == "oauth" && len(s.scopes) > 0 {
			fmt.Fprintf(&out, "    %s:\n", key)
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			line("  "+yamlText(name), yamlText(values[name].String()))
		}
	}
	duration := func(key string, d time.Duration) {
		if d > 0 {
			line(key, strconv.FormatFloat(d.Seconds(), 'f', -1, 64)+"s")
		}
	}
	fmt.Fprintf(&out, "upstreams:\n  %s:\n", yamlText(s.namespace))
	command := s.command.String()
	if strings.ContainsAny(command, " '\"") {
		// The loader would take it for a line, and split it.
		command = `"` + strings.ReplaceAll(command, `"`, `"'"'"`) + `"`
	}
	if command != "" {
		line("command", yamlText(command))
	}
	if len(s.args) > 0 {
		args := make([]string, len(s.args))
		for i, arg := range s.args {
			args[i] = arg.String()
		}
		line("args", yamlList(args))
	}
	text("cwd", s.cwd)
	pairs("env", s.env)
	text("url", s.url)
	if s.sse {
		line("transport", "sse")
	}
	pairs("headers", s.headers)
	if pairs("oauth", s.oauth); len(s.scopes) > 0 {
		line("  scopes", yamlList(s.scopes))
	}
	text("preset", literal(s.preset))
	switch {
	case s.preset == "filesystem" && r.all && len(r.dirs) == 0:
		line("client_features", "[elicitation, roots] # it is given no directory, so the host names them")
	case s.preset == "filesystem" && r.all:
		text("base_dir", literal(r.dirs[0]))
	case s.preset == "git" || s.preset == "playwright":
		text("base_dir", s.cwd)
	}
	duration("timeout", s.timeout)
	duration("start_timeout", s.startTimeout)
	if s.disabled {
		line("enabled", "false")
	}
	return out.String()
}

// dropIn writes the server with the rules under which its everyday calls work.
func (s *server) dropIn(r reach) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n%s\nrules:\n", s.origin, s.upstream(r))
	if s.include == nil && s.exclude == nil {
		fmt.Fprintf(&out, "  - scope: [mcp_tool, mcp_prompt, mcp_resource]\n    allow: %s\n", s.patterns("*"))
	} else {
		fmt.Fprintf(&out, "  - scope: [mcp_prompt, mcp_resource]\n    allow: %s\n", s.patterns("*"))
		out.WriteString("  - scope: mcp_tool # as the host filtered them\n")
		if s.include == nil {
			fmt.Fprintf(&out, "    allow: %s\n", s.patterns("*"))
		} else {
			s.include = slices.DeleteFunc(s.include, func(name string) bool { return slices.Contains(s.exclude, name) })
			fmt.Fprintf(&out, "    allow: %s\n", s.patterns(s.include...))
		}
		// Left merely unallowed, a tool that a rule asks about could still be approved.
		denies := strings.Trim(s.patterns(s.exclude...), "[]")
		if s.include != nil {
			denies = strings.TrimPrefix(fmt.Sprintf("%s, {pattern: %s, except: %s}", denies, s.patterns("*"), s.patterns(s.include...)), ", ")
		}
		fmt.Fprintf(&out, "    deny: [%s]\n", denies)
	}
	for _, name := range starterRulesOf(s.preset, s.command != nil) {
		out.WriteString(starter(name, "NS", s.namespace, "PATHS", s.allowedPaths(r)))
	}
	return out.String()
}

func (s *server) patterns(names ...string) string {
	patterns := make([]string, len(names))
	for i, name := range names {
		patterns[i] = literal(s.namespace + ":" + name).String()
	}
	return yamlList(patterns)
}

// starterRulesOf names the starter texts for the scopes that a preset projects to.
func starterRulesOf(preset string, local bool) []string {
	switch preset {
	case "filesystem", "git":
		return []string{"files"}
	case "fetch":
		return []string{"web"}
	case "playwright":
		return []string{"web", "files"}
	case "github":
		return []string{"repository"}
	case "desktop-commander":
		return []string{"files", "web", "shell"}
	case "shell":
		return []string{"files", "shell"}
	}
	if local {
		return []string{"files", "unknown", "unknown-paths"}
	}
	return []string{"unknown"}
}

func (s *server) allowedPaths(r reach) string {
	if !r.all || len(r.dirs) == 0 {
		return `["**"] # wherever the server itself can reach; narrow it to your projects`
	}
	escape := strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", "{", "[{]", "}", "[}]")
	globs := make([]string, len(r.dirs))
	for i, dir := range r.dirs {
		globs[i] = escape.Replace(strings.TrimSuffix(dir, "/")) + "/**"
	}
	return yamlList(globs)
}
