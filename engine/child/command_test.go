package child

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/schema"
)

func TestEnvironment(t *testing.T) {
	own := []string{"PATH=/bin", "HOME=/h", "HTTPS_PROXY=p", "SECRET=s", "TOKEN=t", "LC_TOKEN=l", "DOCKER_HOST=d", "alice=a"}
	for name, c := range map[string]struct {
		upstream schema.Upstream
		extra    []string
	}{
		"baseline":       {},
		"env":            {schema.Upstream{Env: map[string]string{"WHO": "u-{{principal}}"}}, []string{"WHO=u-alice"}},
		"whole word":     {schema.Upstream{Args: []string{"-e", "TOKEN", "MY_SECRET", "SECRET=1"}}, []string{"TOKEN=t"}},
		"caller's id":    {upstream: schema.Upstream{Args: []string{"{{principal}}"}}},
		"docker":         {schema.Upstream{Command: "/usr/bin/docker"}, []string{"DOCKER_HOST=d"}},
		"inherit_env":    {schema.Upstream{InheritEnv: true}, own[3:]},
		"similar prefix": {upstream: schema.Upstream{Command: "dockerless"}},
	} {
		want := slices.Concat(own[:3], c.extra)
		slices.Sort(want)
		if got := environment(&c.upstream, "alice", own).list(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestCommand(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "server.exe")
	if err := os.WriteFile(program, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	cmd, err := Command(&schema.Upstream{
		Command: "server.exe", Args: []string{"--as={{principal}}"},
		Cwd: filepath.Join(dir, "{{principal}}"), Env: map[string]string{"PATH": dir},
	}, "../x")
	if err != nil {
		t.Fatal(err)
	}
	id := schema.ExpandPrincipal(schema.PrincipalPlaceholder, "../x")
	if cmd.Path != program || cmd.Args[1] != "--as="+id || cmd.Dir != filepath.Join(dir, id) {
		t.Errorf("got %q in %s", cmd.Args, cmd.Dir)
	}
	if cmd, err := Command(&schema.Upstream{Command: "./server.exe", Cwd: dir}, ""); err != nil || cmd.Path != program {
		t.Errorf("a relative command gave %v, %v", cmd, err)
	}

	t.Chdir(dir)
	for want, u := range map[string]schema.Upstream{
		`"absent" not found on PATH ` + dir: {Command: "absent", Env: map[string]string{"PATH": dir}},
		"not found on PATH .":               {Command: "server.exe", Env: map[string]string{"PATH": "."}},
		"arguments go in args":              {Command: "npx -y @scope/server"},
		"is not an executable file":         {Command: dir},
		"does not exist":                    {Command: program, Cwd: "absent"},
		"is not a directory":                {Command: program, Cwd: program},
	} {
		if _, err := Command(&u, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWindowsSuffixes(t *testing.T) {
	if got := windowsSuffixes("npx", ".EXE;;.CMD"); !slices.Equal(got, []string{".exe", ".cmd"}) {
		t.Errorf("npx: %q", got)
	}
	if got := windowsSuffixes("npx.CMD", ""); !slices.Equal(got, []string{""}) {
		t.Errorf("npx.CMD: %q", got)
	}
}

func TestBatchCommandLine(t *testing.T) {
	got, err := batchCommandLine([]string{`C:\Program Files\npx.cmd`, "-y", "", "a&b", `x\"&y`, "%PATH%", `C:\dir\`})
	want := `cmd.exe /d /e:on /v:off /s /c ""C:\Program Files\npx.cmd" -y "" "a&b" "x\\""&y" "%%cd:~,%PATH%%cd:~,%" "C:\dir\\""`
	if err != nil || got != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
	if _, err := batchCommandLine([]string{"a.cmd", "one\ntwo"}); err == nil {
		t.Error("a line break was accepted")
	}
}
