package setup

import (
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// presetOf returns the preset for a package, image, module or program, if there is one.
func presetOf(word string) string {
	word = strings.ToLower(strings.ReplaceAll(word, `\`, "/"))
	if before, _, ok := strings.Cut(word, "/dist/index.js"); ok {
		word = before
	}
	// What follows the name is a version or a tag.
	dir, name := path.Split(word)
	if end := strings.IndexAny(name, "@:="); end > 0 {
		name = name[:end]
	}
	name = strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd"), "_", "-")
	switch name {
	case "mcp-server-filesystem":
		return "filesystem"
	case "mcp-server-git":
		return "git"
	case "mcp-server-fetch":
		return "fetch"
	case "github-mcp-server", "mcp-server-github":
		return "github"
	case "mcp-server-playwright", "playwright-mcp":
		return "playwright"
	case "desktop-commander":
		return "desktop-commander"
	case "mcp-shell-server", "mcp-server-commands", "mcp-server-shell":
		return "shell"
	}
	switch owned := path.Base(dir) + "/" + name; {
	case owned == "@modelcontextprotocol/server-filesystem", word == "mcp/filesystem", strings.HasPrefix(word, "mcp/filesystem:"),
		strings.HasSuffix(word, "/servers/src/filesystem"):
		return "filesystem"
	case owned == "@modelcontextprotocol/server-github":
		return "github"
	case owned == "@playwright/mcp", strings.HasSuffix(word, "/@playwright/mcp/cli.js"), strings.HasPrefix(word, "mcr.microsoft.com/playwright/mcp"):
		return "playwright"
	case dir == "mcp/" && slices.Contains([]string{"git", "fetch", "github", "playwright"}, name):
		return name
	}
	return ""
}

// recognise finds the server's preset, unless it has one, and returns the arguments that the server itself gets.
func (s *server) recognise() []value {
	if endpoint, err := url.Parse(s.url.outline()); err == nil && endpoint.Hostname() == "api.githubcopilot.com" && s.preset == "" {
		s.preset = "github"
	}
	for i, word := range append([]value{s.command}, s.args...) {
		text := word.outline()
		// A directory may be named after a server; an option's value is no program either.
		if i > 1 && slices.Contains([]string{"--directory", "--project", "--name", "--prefix", "-v", "-w"}, s.args[i-2].outline()) {
			continue
		}
		if found := presetOf(text); found != "" && (s.preset == "" || s.preset == found) {
			s.preset = found
			if i < len(s.args) && presetOf(s.args[i].outline()) == found && !isRooted(s.args[i].outline()) {
				continue // the package, then its program
			}
			return s.args[i:]
		}
	}
	return nil
}

// roots returns the directories that a server was given to work in. all is false
// if there are others, which only the host or the environment knows.
func (s *server) roots(args []value) (dirs []string, all bool) {
	all = true
	for i, arg := range args {
		text, known := arg.known()
		switch {
		case s.preset == "filesystem" && !strings.HasPrefix(text, "-"):
		case s.preset == "git" && i > 0 && slices.Contains([]string{"--repository", "-r"}, args[i-1].outline()):
		case s.preset == "git" && strings.HasPrefix(text, "--repository="):
			text = strings.TrimPrefix(text, "--repository=")
		default:
			continue
		}
		if cwd, ok := s.cwd.known(); known && ok && cwd != "" && !isRooted(text) {
			text = filepath.Join(cwd, text)
		}
		if known && isRooted(text) {
			dirs = append(dirs, path.Clean(filepath.ToSlash(text)))
		} else {
			all = false
		}
	}
	return dirs, all
}
