package setup

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/schema"
)

const executable = "/usr/local/bin/mcp-gateway"

// user is someone with an empty home directory, who works in ~/project.
type user struct {
	testing.TB
	home    string
	options Options
}

func newUser(t testing.TB) *user {
	home, err := filepath.EvalSymlinks(t.TempDir())
	u := &user{TB: t, home: home}
	u.must(err)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("AppData", filepath.Join(home, "AppData"))
	u.must(os.Mkdir(u.path("project"), 0o700))
	t.Chdir(u.path("project"))
	u.options.Dir, err = schema.DefaultDir()
	u.must(err)
	u.options.Executable, u.options.Compile = executable, compile
	u.options.CommandLine = func(words ...string) string { return strings.Join(words, " ") }
	return u
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.home, name)
}

// backup returns where the backups of a host's file are, but for their ending.
func (u *user) backup(name string) string {
	return filepath.Join(filepath.Dir(u.options.Dir), "backups", strings.ReplaceAll(u.path(name), ":", ""))
}

func (u *user) write(name, content string) string {
	u.Helper()
	u.must(os.MkdirAll(filepath.Dir(u.path(name)), 0o700))
	u.must(os.WriteFile(u.path(name), []byte(content), 0o600))
	return u.path(name)
}

func (u *user) read(name string) string {
	u.Helper()
	data, err := os.ReadFile(u.path(name))
	u.must(err)
	return string(data)
}

// files returns everything in the home directory.
func (u *user) files() map[string]string {
	files := map[string]string{}
	u.must(filepath.WalkDir(u.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path] = u.read(path)
		}
		return err
	}))
	return files
}

func (u *user) apply(p *Plan, err error) *Plan {
	u.Helper()
	u.must(err)
	_, err = p.Apply()
	u.must(err)
	return p
}

func (u *user) install(from string) *Plan {
	u.Helper()
	return u.apply(Import(u.options, from, true))
}

// config loads what was written, which must draw no warning.
func (u *user) config() *schema.Config {
	u.Helper()
	config, diags := schema.Load(schema.Source{Path: u.options.Dir})
	for _, d := range diags {
		if d.Severity != schema.SeverityNote {
			u.Fatal(d)
		}
	}
	return config
}

// servers describes each upstream as the gateway would start it.
func (u *user) servers() map[string]string {
	u.Helper()
	described := map[string]string{}
	for namespace, s := range u.config().Upstreams {
		text := s.URL
		if s.Command != "" {
			text = strings.Join(append([]string{s.Command}, s.Args...), "|")
		}
		for _, part := range []struct {
			name  string
			value any
			shown bool
		}{
			{"env", s.Env, len(s.Env) > 0}, {"headers", s.Headers, len(s.Headers) > 0}, {"oauth", s.OAuth, s.OAuth != nil},
			{"cwd", s.Cwd, s.Cwd != ""}, {"transport", s.Transport, s.Transport == schema.TransportSSE},
			{"preset", s.Preset.Value, s.Preset.Value != ""}, {"base", s.BaseDir, s.BaseDir != ""}, {"enabled", false, !s.Enabled},
			{"timeout", s.Timeout, s.Timeout.Minutes() != 5}, {"start", s.StartTimeout, s.StartTimeout.Minutes() != 2},
		} {
			if part.shown {
				text += fmt.Sprintf(" %s=%v", part.name, part.value)
			}
		}
		described[namespace] = strings.ReplaceAll(text, u.home, "~")
	}
	return described
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func contains(t testing.TB, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Errorf("%q is not in:\n%v", part, text)
		}
	}
}
