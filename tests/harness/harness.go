// Package harness drives the built binary from outside, as its users do.
//
//	h := harness.New(t)
//	fs := h.Fake("fs", harness.Tools("read", "write"))
//	h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: ["fs:read"]}]`)
//	host := h.Stdio()                      // or h.Serve().Connect(harness.Modern, token)
//	reply := host.Call("fs__read", `{}`)   // reply.Text(), reply.Decision(), reply.Get("error", "code")
//	fs.Calls()                             // what reached the server
//	h.Run("validate").Code                 // any command
//
// Whatever a test starts is stopped when it ends, and its stderr is shown if it failed.
package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because a loaded machine is slow, and only a failing test waits it out.
const Patience = 40 * time.Second

// AllowAll is a drop-in that allows every tool, prompt and resource.
const AllowAll = `rules: [{scope: [mcp_tool, mcp_prompt, mcp_resource], allow: ["*:*"]}]`

var (
	binDir   string
	programs sync.Map // package path to func() (string, error)
)

// Main is the TestMain of a package that uses the harness. Started as a fake upstream, the test binary serves instead.
func Main(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == fakeCommand {
		serveFake(os.Args[2])
		return
	}
	var err error
	if binDir, err = os.MkdirTemp("", "mcp-gateway-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Root returns the repository's directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Binary returns the gateway, which has the race detector if the tests do.
func Binary(t testing.TB) string {
	t.Helper()
	if Racing() {
		return Build(t, "./cmd/mcp-gateway", "-race")
	}
	return Build(t, "./cmd/mcp-gateway")
}

// Build compiles a main package, once for the whole run, and returns the program's path.
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	build, _ := programs.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		// The test cache knows the directories that a test reads, and not those that its go build does.
		for _, dir := range []string{"cmd", "engine", "examples", "reload", "schema"} {
			_ = filepath.WalkDir(filepath.Join(Root(), dir), func(string, fs.DirEntry, error) error { return nil })
		}
		path := filepath.Join(binDir, fmt.Sprintf("%.4x", sha256.Sum256([]byte(pkg))), filepath.Base(pkg))
		if runtime.GOOS == "windows" {
			path += ".exe"
		}
		cmd := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, flags, []string{pkg})...)
		cmd.Dir = Root()
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build %s: %w\n%s", pkg, err, out)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	Must(t, err)
	return path
}

// NodeModule returns a path inside the npm packages that integration tests use.
func NodeModule(t testing.TB, path string) string {
	t.Helper()
	path = filepath.Join(os.Getenv("MCP_GATEWAY_TEST_NODE_MODULES"), path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; set MCP_GATEWAY_TEST_NODE_MODULES to the directory of the npm packages", err)
	}
	return path
}

// Site is one user's machine: a home, a config directory and a state directory.
type Site struct {
	T testing.TB
	// Dir holds the other three, and is the working directory of what is started.
	Dir, Home, Config, State string
	// Env is the whole environment of what is started. Append to it before starting anything.
	Env []string
}

// New returns a site whose only drop-in names its state directory. $MCP_GATEWAY_CONFIG points to its config.
func New(t testing.TB) *Site {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	s := &Site{T: t, Dir: dir, Home: filepath.Join(dir, "home"), Config: filepath.Join(dir, "gateway.d"), State: filepath.Join(dir, "state")}
	Must(t, os.Mkdir(s.Home, 0o700))
	s.Env = []string{
		"HOME=" + s.Home, "USERPROFILE=" + s.Home, "APPDATA=" + s.Home, "LOCALAPPDATA=" + s.Home,
		"MCP_GATEWAY_CONFIG=" + s.Config, "GORACE=atexit_sleep_ms=0",
	}
	for _, name := range []string{"PATH", "TMPDIR", "TEMP", "SYSTEMROOT"} {
		if value, ok := os.LookupEnv(name); ok {
			s.Env = append(s.Env, name+"="+value)
		}
	}
	s.Write("00-state.yaml", fmt.Sprintf("gateway: {state_dir: %q}", s.State))
	return s
}

// Write saves a drop-in in one step, and returns its path.
func (s *Site) Write(name, yaml string) string {
	s.T.Helper()
	return WriteFile(s.T, filepath.Join(s.Config, name), strings.TrimSuffix(yaml, "\n")+"\n")
}

// Remove deletes a drop-in.
func (s *Site) Remove(name string) {
	s.T.Helper()
	Must(s.T, os.Remove(filepath.Join(s.Config, name)))
}

// Principal writes principal-NAME.yaml, with any further settings such as "admin: true", and returns the bearer token.
func (s *Site) Principal(name string, settings ...string) string {
	s.T.Helper()
	token := "test-token-of-" + name
	settings = append(settings, fmt.Sprintf(`token_sha256: "%x"`, sha256.Sum256([]byte(token))))
	s.Write("principal-"+name+".yaml", fmt.Sprintf("principals: {%s: {%s}}", name, strings.Join(settings, ", ")))
	return token
}

// WriteFile saves a file in one step, making its directories, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	dir, name := filepath.Split(path)
	hidden := filepath.Join(dir, "."+name+".tmp")
	Must(t, os.MkdirAll(dir, 0o700))
	Must(t, os.WriteFile(hidden, []byte(content), 0o600))
	Must(t, os.Rename(hidden, path))
	return path
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until the condition holds, or ends the test.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Equal fails the test, which goes on, if the two differ.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.2000v, want %.2000v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Contains fails the test, which goes on, for each part that the text lacks.
func Contains[S ~string](t testing.TB, text S, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%q is missing from:\n%.4000s", part, text)
		}
	}
}

// Lacks fails the test, which goes on, for each part that the text has.
func Lacks[S ~string](t testing.TB, text S, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(string(text), part) {
			t.Errorf("%q should not be in:\n%.4000s", part, text)
		}
	}
}
