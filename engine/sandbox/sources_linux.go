package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Each source file is a mount of its own, so a large project must be granted whole.
const (
	maxSourceFiles   = 2000
	maxSourceEntries = 20000
)

// language says which files beside a script are its code.
type language struct {
	extensions []string
	// manifests mark a project. Without one a script stands alone.
	manifests []string
}

func languageOf(script string) (language, bool) {
	for _, lang := range []language{
		{[]string{".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"}, []string{"package.json"}},
		{[]string{".py"}, []string{"pyproject.toml", "setup.py", "requirements.txt"}},
		{extensions: []string{".sh", ".rb", ".jar"}},
	} {
		if slices.Contains(lang.extensions, filepath.Ext(script)) {
			return lang, true
		}
	}
	return language{}, false
}

// script grants the program that an interpreter is given. Other arguments are
// the server's data, which only the config can grant.
func (n *runtimeNeeds) script(args []string) error {
	for _, arg := range args {
		if arg == "-m" || arg == "-c" || arg == "-e" {
			break
		}
		path := n.absolute(arg)
		if _, known := languageOf(arg); known && follow(path).mode.IsRegular() && exists(path) || strings.Contains(path, "/node_modules/") && exists(path) {
			if r := follow(path); r.linkWithin(n.writable) == "" {
				n.grants = append(n.grants, grant{route: r, setting: "the script " + arg})
			}
			return n.sources(path)
		}
	}
	return nil
}

// sources grants the packages and the project's other code that a script may import.
func (n *runtimeNeeds) sources(script string) error {
	r := follow(script)
	if r.err != nil || r.linkWithin(n.writable) != "" {
		return nil
	}
	if strings.Contains(r.real, "/node_modules/") {
		n.installation(r.real)
		return nil
	}
	lang, _ := languageOf(r.real)
	dir := filepath.Dir(r.real)
	if slices.Contains(lang.manifests, "package.json") {
		n.nodePackages(dir)
	}
	if n.project(dir, lang.manifests...) == "" {
		return nil
	}
	return n.code(dir, lang.extensions)
}

// nodePackages grants what Node finds by looking upwards from dir.
func (n *runtimeNeeds) nodePackages(dir string) {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		n.addParts(dir, "node_modules", "package.json")
	}
}

// project finds the nearest directory at or above dir, and below the user's home, that has a manifest.
func (n *runtimeNeeds) project(dir string, manifests ...string) string {
	for ; !n.holdsHome(dir) && dir != "/tmp"; dir = filepath.Dir(dir) {
		if slices.ContainsFunc(manifests, func(name string) bool { return exists(dir, name) }) {
			return dir
		}
	}
	return ""
}

// code grants the source files beneath dir one by one, leaving out its data and dotfiles.
func (n *runtimeNeeds) code(dir string, extensions []string) error {
	if withinAny(dir, n.granted) || within(dir, "/usr") {
		return nil
	}
	files, entries := 0, 0
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if entries++; entries > maxSourceEntries || files > maxSourceFiles {
			return fmt.Errorf("%s is too large to pick the server's code out of; add it to read", dir)
		}
		if err != nil || path == dir {
			return nil // What the gateway cannot read, the server cannot either.
		}
		name := entry.Name()
		switch {
		case entry.IsDir() && (name[0] == '.' || name == "node_modules" || name == "testdata" || name == "vendor" || name == "site-packages"):
			return fs.SkipDir
		case entry.Type().IsRegular() && name[0] != '.' && slices.Contains(extensions, filepath.Ext(name)) && !strings.HasSuffix(name, "_test.go"):
			files++
			n.grants = append(n.grants, grant{real: path})
		}
		return nil
	})
}

// goRun grants the code of the module that go run builds, and its dependencies
// from the user's module cache.
func (n *runtimeNeeds) goRun(args []string) error {
	dir := n.dir
	for i, arg := range args {
		switch {
		case arg == "-C" && i+1 < len(args):
			dir = follow(n.absolute(args[i+1])).real
		case strings.Contains(arg, "@") && i > 0 && args[i-1] == "run":
			return nil // A published module is downloaded to the private home.
		case filepath.Ext(arg) == ".go":
			n.add(n.absolute(arg))
		}
	}
	module := n.project(dir, "go.mod")
	if module == "" {
		return nil
	}
	n.addParts(module, "go.mod", "go.sum", "vendor")
	gopath, _, _ := strings.Cut(getenv(n.env, "GOPATH"), ":")
	cache := cmp.Or(getenv(n.env, "GOMODCACHE"), filepath.Join(cmp.Or(gopath, filepath.Join(getenv(n.env, "HOME"), "go")), "pkg/mod"))
	cached := false
	for line := range strings.Lines(readHead(filepath.Join(module, "go.sum"), 1<<20)) {
		fields := strings.Fields(escapeCapitals(line))
		if len(fields) != 3 || strings.Contains(fields[0]+fields[1], "..") {
			continue
		}
		if !n.seen[fields[0]] {
			n.seen[fields[0]] = true
			cached = n.add(cache, "cache/download", fields[0], "@v") || cached
		}
		if !strings.HasSuffix(fields[1], "/go.mod") {
			n.add(cache, fields[0]+"@"+fields[1])
		}
	}
	if cached {
		n.extraEnv = append(n.extraEnv, "GOMODCACHE="+cache)
	}
	return n.code(module, []string{".go", ".s", ".c", ".h"})
}

// escapeCapitals spells a module path as the module cache does.
func escapeCapitals(s string) string {
	var escaped strings.Builder
	for _, r := range s {
		if unicode.IsUpper(r) {
			escaped.WriteByte('!')
		}
		escaped.WriteRune(unicode.ToLower(r))
	}
	return escaped.String()
}

func (n *runtimeNeeds) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(n.dir, path)
}
