package sandbox

import (
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/child"
)

// runtimeNeeds collects what a command must read in order to run at all: its
// program, interpreter, standard library and installed packages. It grants the
// named parts of installations that it recognises, never a directory merely
// because a program lies in it.
type runtimeNeeds struct {
	env []string
	dir string
	// granted and writable are the trees that the config gives the server.
	granted, writable []string
	homes             []string
	seen              map[string]bool

	grants   []grant
	extraEnv []string
}

func newRuntimeNeeds(env []string, dir string, configured []grant, writable []string) *runtimeNeeds {
	n := &runtimeNeeds{env: env, dir: dir, writable: writable, seen: map[string]bool{}}
	for _, g := range configured {
		n.granted = append(n.granted, g.real)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		if account, err := user.Current(); err == nil {
			home = account.HomeDir
		}
	}
	for _, home := range []string{home, getenv(env, "HOME")} {
		if filepath.IsAbs(home) {
			n.homes = append(n.homes, follow(home).real)
		}
	}
	return n
}

func (n *runtimeNeeds) command(path string, args []string) error {
	if r := follow(path); r.err == nil && r.linkWithin(n.writable) == "" {
		n.grants = append(n.grants, grant{route: r, setting: "the command " + path})
	}
	n.program(path)
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
		for _, path := range filepath.SplitList(getenv(n.env, name)) {
			n.add(path)
		}
	}
	switch name := filepath.Base(path); {
	case name == "go":
		return n.goRun(args)
	case name == "uv" || name == "uvx":
		n.uv(path)
	case name == "npx" || name == "npm":
		n.nodePackages(n.dir)
		return n.script(args)
	case isInterpreter(name) || name == "tsx":
		return n.script(args)
	}
	return n.sources(path)
}

// add grants path if it exists, and reports whether it did.
func (n *runtimeNeeds) add(elements ...string) bool {
	path := filepath.Join(elements...)
	if !filepath.IsAbs(path) {
		return false
	}
	r := follow(path)
	// The server may have planted a link in a place that it can write.
	if r.err != nil || r.linkWithin(n.writable) != "" || n.holdsHome(r.real) || within(n.dir, r.real) && !strings.Contains(r.real, "/node_modules") {
		return false
	}
	n.grants = append(n.grants, grant{route: r})
	return true
}

func (n *runtimeNeeds) addParts(prefix string, parts ...string) {
	for _, part := range parts {
		n.add(prefix, part)
	}
}

// holdsHome reports whether dir is the user's home or above it.
func (n *runtimeNeeds) holdsHome(dir string) bool {
	return dir == "/" || slices.ContainsFunc(n.homes, func(home string) bool { return within(home, dir) })
}

func isInterpreter(name string) bool {
	switch strings.TrimRight(name, "0123456789.") {
	case "node", "nodejs", "bun", "deno", "python", "pypy", "ruby", "java", "sh", "bash":
		return true
	}
	return false
}

// program grants an executable, its installation and its interpreter.
func (n *runtimeNeeds) program(path string) {
	r := follow(path)
	if n.seen[path] || r.err != nil || !r.mode.IsRegular() || r.mode&0o111 == 0 {
		return
	}
	n.seen[path] = true
	// A virtual environment in a writable project links out to its interpreter.
	// No other link that the server could have planted is worth following.
	if r.linkWithin(n.writable) != "" && !isInterpreter(filepath.Base(r.real)) {
		return
	}
	n.grants = append(n.grants, grant{route: r})
	for _, at := range r.links {
		n.installation(at.path)
	}
	n.installation(r.real)

	line, _, _ := strings.Cut(readHead(r.real, 256), "\n")
	if line, isScript := strings.CutPrefix(line, "#!"); isScript {
		for word := range strings.FieldsSeq(line) {
			if isInterpreter(filepath.Base(word)) {
				n.named(word)
				break
			}
		}
	}
}

// named grants a program given by its path, or by a name on the server's PATH.
func (n *runtimeNeeds) named(name string) {
	if path, err := child.LookPath(name, n.env); err == nil {
		n.program(path)
	}
}

// installation grants the libraries that belong with the program at path.
func (n *runtimeNeeds) installation(path string) {
	if outer, _, ok := strings.Cut(path, "/node_modules/"); ok {
		n.add(outer, "node_modules")
		n.add(outer, "package.json")
		return
	}
	if brew, _, ok := strings.Cut(path, "/Cellar/"); ok {
		n.addParts(brew, "Cellar", "opt", "lib", "etc/ca-certificates", "etc/openssl@3/cert.pem")
		return
	}
	bin, name := filepath.Dir(path), filepath.Base(path)
	prefix := filepath.Dir(bin)
	if filepath.Base(bin) == "shims" && exists(prefix, "versions") { // pyenv and its kin
		n.addParts(prefix, "shims", "versions", "version", "bin", "libexec", "plugins", filepath.Base(prefix)[1:]+".d")
		return
	}
	if filepath.Base(bin) != "bin" || prefix == "/" || within(prefix, "/usr") {
		return
	}
	switch {
	case exists(prefix, "pyvenv.cfg"):
		n.addParts(prefix, "pyvenv.cfg", "bin", "lib", "lib64")
		n.program(filepath.Join(bin, "python"))
		for line := range strings.Lines(readHead(filepath.Join(prefix, "pyvenv.cfg"), 4096)) {
			if base, ok := strings.CutPrefix(line, "home = /"); ok {
				n.program(filepath.Join("/", strings.TrimSpace(base), "python3"))
			}
		}
	case exists(prefix, "conda-meta") && !n.holdsHome(prefix):
		n.addParts(prefix, "bin", "lib", "libexec", "share", "ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf", "go")
	case name == "go" && exists(prefix, "pkg/tool"):
		n.addParts(prefix, "bin", "lib", "pkg", "src", "go.env", "VERSION")
	case name == "node":
		// The prefix may be ~/.local, whose bin and lib hold much else.
		n.addParts(prefix, "lib/node_modules", "bin/npm", "bin/npx")
	case name == "java" && exists(prefix, "lib/modules"):
		n.addParts(prefix, "bin", "lib", "conf", "release")
	case isInterpreter(name):
		for _, pattern := range []string{"python3*", "libpython3*", "pypy3*", "ruby", "libruby*"} {
			matches, _ := filepath.Glob(filepath.Join(prefix, "lib", pattern))
			n.addParts("", matches...)
		}
	}
}

// uv grants uv, which uvx runs, and the Pythons that it would choose from.
func (n *runtimeNeeds) uv(path string) {
	n.program(filepath.Join(filepath.Dir(follow(path).real), "uv"))
	n.named("python3")
	if managed := getenv(n.env, "UV_PYTHON_INSTALL_DIR"); managed != "" {
		n.add(managed)
		return
	}
	data := getenv(n.env, "XDG_DATA_HOME")
	if data == "" {
		data = filepath.Join(getenv(n.env, "HOME"), ".local/share")
	}
	if managed := filepath.Join(data, "uv/python"); n.add(managed) {
		n.extraEnv = append(n.extraEnv, "UV_PYTHON_INSTALL_DIR="+managed)
	}
}

// readHead returns the start of a regular file, or nothing.
func readHead(path string, limit int64) string {
	// Opening a planted pipe would block.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(head)
}
