package project

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

const onWindows = runtime.GOOS == "windows"

// site is where an upstream runs, as far as its paths are concerned.
type site struct {
	local   bool   // it shares this machine's disk
	foreign bool   // nothing is known of it, not even a home directory
	home    string // what ~ stands for
	baseDir string // what it was declared to resolve relative paths against
	cwd     string // where its process starts; "" if that is not known
	// roots are its arguments that look like directories. A file server resolves relative paths against these.
	roots []string
}

// Home returns this user's home directory with forward slashes, or "" if there is none.
func Home() string {
	home := schema.HomeDir()
	if home == "" {
		return ""
	}
	return filepath.ToSlash(filepath.Clean(home))
}

func thisMachine() *site {
	cwd, _ := os.Getwd() // without one, relative operands meet only the rules that float
	return &site{local: true, home: Home(), cwd: filepath.ToSlash(cwd)}
}

func (here *site) of(u *schema.Upstream) *site {
	s := &site{home: here.home, baseDir: u.BaseDir}
	if u.URL != "" {
		// A server on loopback most likely sees the same links as the gateway.
		if endpoint, err := url.Parse(u.URL); err == nil {
			host, err := ParseHost(endpoint.Hostname())
			s.local = err == nil && (host.Addr.IsLoopback() || IsLocalhost(host.Name))
		}
		return s
	}
	s.local, s.cwd = true, here.cwd
	s.home = cmp.Or(filepath.ToSlash(u.Env["HOME"]), s.home)
	if u.Cwd != "" {
		s.cwd, _ = here.absolute(u.Cwd, here.cwd)
	}
	for _, arg := range u.Args {
		if filepath.IsAbs(arg) || strings.HasPrefix(arg, "~") || strings.HasPrefix(arg, ".") {
			if root, err := s.absolute(arg, s.cwd); err == nil {
				s.roots = append(s.roots, root)
			}
		}
	}
	return s
}

// own fills the caller's id into one of the site's directories.
func (r *run) own(dir string) string {
	return schema.ExpandPrincipal(dir, r.call.CallerID())
}
