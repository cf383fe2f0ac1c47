// Package child starts and ends the process of a local upstream.
//
// Command turns an upstream's settings into a command, and Start runs it in a
// process group (on Windows, a job) that does not outlive the gateway.
package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

const onWindows = runtime.GOOS == "windows"

// Command prepares the command that runs u for principal. Its Path is absolute,
// and so is its Dir if u has one. A cwd that contains {{principal}} is created.
func Command(u *schema.Upstream, principal string) (*exec.Cmd, error) {
	dir, err := workingDir(u.Cwd, principal)
	if err != nil {
		return nil, err
	}
	env := environment(u, principal, os.Environ())
	if _, inherited := env.get("PWD"); inherited && dir != "" {
		env.set("PWD", dir)
	}
	name, err := ExpandHome(u.Command)
	if err != nil {
		return nil, err
	}
	path, err := lookPath(name, dir, env)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: path, Args: []string{path}, Dir: dir, Env: env.list()}
	for _, arg := range u.Args {
		cmd.Args = append(cmd.Args, schema.ExpandPrincipal(arg, principal))
	}
	if err := wrapBatchFile(cmd); err != nil {
		return nil, err
	}
	return cmd, nil
}

// ExpandHome replaces a leading ~ in path with the user's home directory.
func ExpandHome(path string) (string, error) {
	rest, tilde := strings.CutPrefix(path, "~")
	if !tilde || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot expand %q: %w; write the path in full", path, err)
	}
	return filepath.Join(home, rest), nil
}

func workingDir(cwd, principal string) (string, error) {
	if cwd == "" {
		return "", nil
	}
	dir, err := ExpandHome(schema.ExpandPrincipal(cwd, principal))
	if err != nil {
		return "", err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", fmt.Errorf("cwd: %w", err)
	}
	// Nobody can make a directory ahead of time for a caller who is not yet known.
	if strings.Contains(cwd, schema.PrincipalPlaceholder) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", fmt.Errorf("cwd: %w", err)
		}
	}
	// Left to exec, a bad directory is reported as a missing program.
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("cwd %q does not exist; create it or change cwd", dir)
	case err != nil:
		return "", fmt.Errorf("cwd: %w", err)
	case !info.IsDir():
		return "", fmt.Errorf("cwd %q is not a directory; change cwd", dir)
	}
	return dir, nil
}
