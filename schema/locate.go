package schema

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	programName = "mcp-gateway"
	dirName     = "gateway.d"
)

// Locate returns the config's path: flag, else $MCP_GATEWAY_CONFIG, else the per-user directory,
// or "" for a user who has none. Only commands that start nothing may set tryWorkingDir, which puts
// ./gateway.d before the per-user directory: a cloned repository must not get to run programs.
func Locate(flag string, tryWorkingDir bool) string {
	if flag != "" {
		return flag
	}
	if path := os.Getenv("MCP_GATEWAY_CONFIG"); path != "" {
		return path
	}
	if tryWorkingDir {
		if info, err := os.Stat(dirName); err == nil && info.IsDir() {
			return dirName
		}
	}
	dir, _ := DefaultDir()
	return dir
}

// DefaultDir returns the per-user directory of drop-ins, which need not exist.
func DefaultDir() (string, error) {
	base, err := os.UserConfigDir()
	if err != nil {
		if base = underHome(".config", "AppData/Roaming"); base == "" {
			return "", errors.New("this user has no home directory; name the config with -c or $MCP_GATEWAY_CONFIG")
		}
	}
	return filepath.Join(base, programName, dirName), nil
}

// HomeDir returns the home directory, or "". It asks the user database when a host starts the gateway with a bare environment.
func HomeDir() string {
	if home, err := os.UserHomeDir(); err == nil {
		return home
	}
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

// underHome returns this system's directory for applications' files, or "" without a home.
func underHome(unix, windows string) string {
	home := HomeDir()
	switch {
	case !filepath.IsAbs(home):
		return ""
	case runtime.GOOS == "windows":
		return filepath.Join(home, windows)
	case runtime.GOOS == "darwin":
		return filepath.Join(home, "Library", "Application Support")
	}
	return filepath.Join(home, unix)
}

func startsAtHome(path string) bool {
	return path == "~" || len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1])
}

// expandHome leaves path as it is for a user who has no home.
func expandHome(path string) string {
	if startsAtHome(path) {
		if home := HomeDir(); home != "" {
			return home + path[1:]
		}
	}
	return path
}

// Absolute returns path from the root. It also expands ~, which a shell leaves alone in --flag=~/x.
func Absolute(path string) string {
	if abs, err := filepath.Abs(expandHome(path)); err == nil {
		return abs
	}
	return path
}

// defaultStateDir is keyed by the first path alone, so that `approve -c FILE`
// finds the state of a gateway that was started with `--policy FILE`.
func (l *loader) defaultStateDir(paths []string) string {
	name := "flags"
	if len(paths) > 0 {
		sum := sha256.Sum256([]byte(identity(paths[0])))
		name = hex.EncodeToString(sum[:8])
	}
	variable := "XDG_STATE_HOME"
	if runtime.GOOS == "windows" {
		variable = "LocalAppData"
	}
	base := os.Getenv(variable)
	if !filepath.IsAbs(base) {
		base = underHome(".local/state", "AppData/Local")
	}
	if base != "" {
		return filepath.Join(base, programName, "state", name)
	}
	base = Absolute(filepath.Join(os.TempDir(), fmt.Sprintf("%s-%d", programName, os.Getuid())))
	if info, err := os.Lstat(base); err == nil && (!info.IsDir() || !ownedByUser(info)) {
		l.diags.Errorf(Pos{}, "this user has no home directory, and %s is someone else's; set gateway.state_dir", base)
	} else {
		l.diags.Warnf(Pos{}, "this user has no home directory, so state is kept under %s; set gateway.state_dir", base)
	}
	return filepath.Join(base, name)
}

// identity is the one spelling of an absolute path.
func identity(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	// A Kubernetes volume links into a directory, named ..TIMESTAMP, that changes with every update.
	if err != nil || strings.Contains(resolved, string(filepath.Separator)+"..") {
		resolved = path
		if parent := filepath.Dir(path); parent != path {
			resolved = filepath.Join(identity(parent), filepath.Base(path))
		}
	}
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		return strings.ToLower(resolved)
	}
	return resolved
}
