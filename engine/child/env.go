package child

import (
	"path/filepath"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

// fallbackPath serves a gateway that its host started without a PATH.
const fallbackPath = "/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin"

// variables maps each name, as the system compares it, to its NAME=value entry.
type variables map[string]string

func foldName(name string) string {
	if onWindows {
		return strings.ToUpper(name)
	}
	return name
}

func (v variables) set(name, value string) { v[foldName(name)] = name + "=" + value }

func (v variables) get(name string) (string, bool) {
	_, value, ok := strings.Cut(v[foldName(name)], "=")
	return value, ok
}

// list never returns nil, which to os/exec means the whole environment.
func (v variables) list() []string {
	entries := make([]string, 0, len(v))
	for _, entry := range v {
		entries = append(entries, entry)
	}
	slices.Sort(entries)
	return entries
}

func parseVariables(entries []string) variables {
	v := make(variables, len(entries))
	for _, entry := range entries {
		if name, _, ok := strings.Cut(entry, "="); ok && name != "" {
			v[foldName(name)] = entry
		}
	}
	return v
}

// environment selects what u's process may see of the gateway's own variables, and adds u's.
func environment(u *schema.Upstream, principal string, own []string) variables {
	env := parseVariables(own)
	if !u.InheritEnv {
		// Arguments count as written, so that a caller's id cannot name a variable.
		named := make(map[string]bool, len(u.Args))
		for _, arg := range u.Args {
			named[foldName(arg)] = true
		}
		docker := isDocker(u.Command)
		for name := range env {
			keep := baseline(name) || named[name] || onWindows && windowsBaseline(name) || docker && dockerVariable(name)
			if !keep {
				delete(env, name)
			}
		}
	}
	if _, ok := env.get("PATH"); !ok && !onWindows {
		env.set("PATH", fallbackPath)
	}
	for name, value := range u.Env {
		env.set(name, schema.ExpandPrincipal(value, principal))
	}
	return env
}

func baseline(name string) bool {
	switch name {
	case "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM",
		"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME",
		"TMPDIR", "TMP", "TEMP",
		// Not LC_*: people use that prefix to carry secrets through ssh.
		"LANG", "LANGUAGE", "TZ", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy", "NODE_USE_ENV_PROXY",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":
		return true
	}
	return false
}

func windowsBaseline(name string) bool {
	switch name {
	case "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "OS", "COMPUTERNAME",
		"PROCESSOR_ARCHITECTURE", "NUMBER_OF_PROCESSORS",
		"USERNAME", "USERDOMAIN", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA",
		"PROGRAMDATA", "ALLUSERSPROFILE", "PUBLIC", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432",
		"COMMONPROGRAMFILES", "COMMONPROGRAMFILES(X86)", "COMMONPROGRAMW6432":
		return true
	}
	return false
}

func isDocker(command string) bool {
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(command)), ".exe") {
	case "docker", "docker-compose", "podman":
		return true
	}
	return false
}

// dockerVariable reports whether a container client finds its daemon by name.
func dockerVariable(name string) bool {
	return strings.HasPrefix(name, "DOCKER_") || name == "CONTAINER_HOST" || name == "XDG_RUNTIME_DIR"
}
