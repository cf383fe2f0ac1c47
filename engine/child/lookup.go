package child

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// LookPath finds the program that a process with the environment env would run for name.
func LookPath(name string, env []string) (string, error) {
	return lookPath(name, "", parseVariables(env))
}

// lookPath searches the child's PATH, where exec.LookPath would search the
// gateway's. A name with a directory in it is relative to dir.
func lookPath(name, dir string, env variables) (string, error) {
	suffixes := []string{""}
	if onWindows {
		pathext, _ := env.get("PATHEXT")
		suffixes = windowsSuffixes(name, pathext)
	}
	if filepath.Base(name) != name {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		path, err := filepath.Abs(name)
		if err != nil {
			return "", fmt.Errorf("command %q: %w", name, err)
		}
		if found := firstProgram(path, suffixes); found != "" {
			return found, nil
		}
		if _, err := os.Stat(path); err == nil {
			return "", fmt.Errorf("command %q is not an executable file; make it one, or name its interpreter as the command", path)
		}
		return "", notFound(name, "at "+path)
	}
	search, _ := env.get("PATH")
	for _, entry := range filepath.SplitList(search) {
		// A relative entry would run whatever the current directory happens to hold.
		if !filepath.IsAbs(entry) {
			continue
		}
		if found := firstProgram(filepath.Join(entry, name), suffixes); found != "" {
			return found, nil
		}
	}
	return "", notFound(name, "on PATH "+search)
}

func notFound(name, where string) error {
	// The rest of a whole command line may hold a secret.
	if program, _, spaced := strings.Cut(name, " "); spaced && filepath.Base(program) == program {
		return fmt.Errorf("command starting %q not found; command is the program alone, and its arguments go in args", program)
	}
	return fmt.Errorf("command %q not found %s; install it, give its full path, or set env.PATH", name, where)
}

// windowsSuffixes lists the endings to try. The bare name counts only when it
// has one of them: npm puts a shell script called npx beside npx.cmd.
func windowsSuffixes(name, pathext string) []string {
	if pathext == "" {
		pathext = ".com;.exe;.bat;.cmd"
	}
	suffixes := strings.FieldsFunc(strings.ToLower(pathext), func(r rune) bool { return r == ';' })
	if slices.Contains(suffixes, strings.ToLower(filepath.Ext(name))) {
		return []string{""}
	}
	return suffixes
}

func firstProgram(path string, suffixes []string) string {
	for _, suffix := range suffixes {
		if info, err := os.Stat(path + suffix); err == nil && info.Mode().IsRegular() && executable(path+suffix) {
			return path + suffix
		}
	}
	return ""
}
