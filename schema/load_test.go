package schema

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// dirOf writes files, given as name and content in turn, into a new directory.
func dirOf(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func mustLoad(t testing.TB, source Source) *Config {
	t.Helper()
	config, diags := Load(source)
	if err := diags.Err(); err != nil {
		t.Fatal(err)
	}
	return config
}

func loadFiles(t testing.TB, files ...string) *Config {
	t.Helper()
	return mustLoad(t, Source{Path: dirOf(t, files...)})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

func mentions(t *testing.T, diags Diagnostics, severity Severity, parts ...string) {
	t.Helper()
	if !slices.ContainsFunc(diags, func(d Diagnostic) bool {
		return d.Severity == severity && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(d.String(), part) })
	}) {
		t.Errorf("no %s mentions %q in %v", severity, parts, diags)
	}
}

func values(texts []Text) []string {
	var list []string
	for _, text := range texts {
		list = append(list, text.Value)
	}
	return list
}

// keysIn collects Type.key for each key of value's types, and whether any value of it is set.
func keysIn(value reflect.Value, set map[string]bool) {
	switch t := value.Type(); {
	case t.Kind() == reflect.Pointer && !value.IsNil():
		keysIn(value.Elem(), set)
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Map:
		for _, item := range value.Seq2() {
			keysIn(item, set)
		}
	case isRecord(t):
		for _, f := range shapeOf(t).fields {
			name := t.Name() + "." + f.key
			set[name] = set[name] || !value.Field(f.index).IsZero()
			keysIn(value.Field(f.index), set)
		}
	}
}

func TestEveryKeyArrives(t *testing.T) {
	c := mustLoad(t, Source{Path: "testdata/everything.yaml"})
	set := map[string]bool{}
	keysIn(reflect.ValueOf(c), set)
	// The sample sets these to zero, which is not their default.
	for _, key := range []string{"Approvals.elicit", "Audit.enabled", "Search.max_tools_exposed"} {
		set[key] = !set[key]
	}
	for key, isSet := range set {
		if !isSet {
			t.Errorf("%s did not arrive; is it in testdata/everything.yaml?", key)
		}
	}
	local := c.Upstreams["local"]
	equal(t, "version", c.Version, "1.10")
	equal(t, "env", local.Env, map[string]string{"DEBUG": "true", "a.b": "0755"})
	equal(t, "args", local.Args, []string{"--port", "8080", "{{principal}}"})
	equal(t, "cwd", local.Cwd, Absolute("testdata/work"))
	equal(t, "client_features", local.ClientFeatures, []ClientFeature{FeatureRoots})
	equal(t, "own scan", local.Scan, UpstreamScan{ScanWarn, ScanOff, false})
	equal(t, "inherited scan", c.Upstreams["remote"].Scan, UpstreamScan{ScanOff, ScanAnnotate, true})
	equal(t, "inherited pins", c.Upstreams["remote"].Pins, PinsWarn)
	equal(t, "sizes", []Bytes{c.Gateway.MaxRequestBytes, c.Gateway.MaxResultBytes}, []Bytes{1 << 20, 2e6})
	equal(t, "retention", c.Audit.Retention, 36*time.Hour)
	equal(t, "test args", string(c.Tests[0].Args), `{"to":"x"}`)
}

func TestMerging(t *testing.T) {
	c := loadFiles(t,
		"10.yaml", `
gateway: {log_level: debug, separator: ":"}
upstreams: {a: {command: s, args: [1, 2], env: {A: 1, B: 1}, sandbox: {read: /x}}}
rules: [{scope: shell, deny: first}]
scan: {rules: [{id: one, phrases: a}]}
audit: {redact: {extra_patterns: one}}`,
		"20.YML", `
gateway: {log_level: warn}
upstreams: {a: {args: [3], env: {B: 2}, sandbox: }}
rules: [{scope: shell, deny: second}]
scan: {rules: [{id: two, phrases: a}]}
audit: {redact: {extra_patterns: two}}`,
		"30.yaml", "upstreams:\nrules: []\nscan:\naudit: {redact: {extra_patterns: []}}",
		".hidden.yaml", "{", "10.yaml~", "{", "#10.yaml#", "{", "10.yaml.bak", "{", "README.md", "{")
	a := c.Upstreams["a"]
	equal(t, "gateway", []string{c.Gateway.LogLevel, c.Gateway.Separator}, []string{"warn", ":"})
	equal(t, "args", a.Args, []string{"3"})
	equal(t, "env", a.Env, map[string]string{"A": "1", "B": "2"})
	equal(t, "sandbox reads", len(a.Sandbox.Read), 1)
	equal(t, "denies", values(slices.Concat(c.Rules[0].Deny[0].Pattern, c.Rules[1].Deny[0].Pattern)), []string{"first", "second"})
	equal(t, "second rule's file", filepath.Base(c.Rules[1].Pos.File), "20.YML")
	equal(t, "scan rules", len(c.Scan.Rules), 2)
	equal(t, "patterns", values(c.Audit.Redact.ExtraPatterns), []string{"one", "two"})
}

func TestConflictCitesBothFiles(t *testing.T) {
	_, diags := Load(Source{Path: dirOf(t, "a.yaml", "upstreams: {x: {command: s}}", "b.yaml", "\nupstreams: {x: {command: t}}")})
	mentions(t, diags, SeverityError, "b.yaml:2:26", "a.yaml:1:26")
}

func TestUnreadableSources(t *testing.T) {
	dir := dirOf(t, "servers.json", "{}", "big.yaml", strings.Repeat("#", maxFileBytes+1))
	if err := os.Mkdir(filepath.Join(dir, "sub.yaml"), 0o700); err != nil {
		t.Fatal(err)
	}
	config, diags := Load(Source{Path: dir})
	equal(t, "config", config, nil)
	mentions(t, diags, SeverityWarning, "servers.json", "not loaded")
	mentions(t, diags, SeverityError, "big.yaml", "larger than 16 MiB")
	mentions(t, diags, SeverityError, "sub.yaml", "not a regular file")
	_, diags = Load(Source{Path: filepath.Join(dir, "absent")})
	mentions(t, diags, SeverityError, "there is no config here")
	_, diags = Load(Source{Path: t.TempDir()})
	mentions(t, diags, SeverityWarning, "has no *.yaml")
}

func TestVariables(t *testing.T) {
	t.Setenv("BOTH", "from-environment")
	t.Setenv("TRICKY", "a: [b] ${BOTH} 'c'")
	c := loadFiles(t, "a.yaml", `
gateway: {env_file: private.env}
upstreams:
  up:
    command: server ${TRICKY}
    args: ["${BOTH}", "${NO_SUCH:-${BARE}}", "$${BOTH}", "${env:SINGLE}", "${DOUBLE}"]
    env: {API_TOKEN: "${FILE_TOKEN}"}
  down: {url: "https://${NO_SUCH}/mcp", timeout: "${NO_SUCH_EITHER}"}`,
		"private.env", "\ufeff# comment\r\nBOTH=from-file\r\nexport BARE = a b # note\nSINGLE='a #\\n'\nDOUBLE=\"a\\nb\"\nFILE_TOKEN=hunter2-hunter2")
	equal(t, "args", c.Upstreams["up"].Args, []string{"a: [b] ${BOTH} 'c'", "from-environment", "a b", "${BOTH}", `a #\n`, "a\nb"})
	equal(t, "unset", c.Upstreams["up"].Unset, nil)
	equal(t, "unset", c.Upstreams["down"].Unset, []string{"NO_SUCH", "NO_SUCH_EITHER"})
	equal(t, "secrets", c.Origin.Secrets, []string{"hunter2-hunter2"})
	equal(t, "guarded file", filepath.Base(c.Origin.Paths[1]), "private.env")
}

func TestEnvFileMistakes(t *testing.T) {
	dir := dirOf(t, "a.yaml", "gateway: {env_file: e}", "e", "hunter2\nA='hunter2\n")
	_, diags := Load(Source{Path: dir})
	mentions(t, diags, SeverityError, "e:1:1", "not NAME=value")
	mentions(t, diags, SeverityError, "e:2:1", "must end on its line")
	if strings.Contains(diags.Err().Error(), "hunter2") {
		t.Errorf("a secret is echoed: %v", diags)
	}
	if runtime.GOOS != "windows" {
		for mode, severity := range map[os.FileMode]Severity{0o644: SeverityWarning, 0o666: SeverityError} {
			if err := os.Chmod(filepath.Join(dir, "e"), mode); err != nil {
				t.Fatal(err)
			}
			_, diags = Load(Source{Path: dir})
			mentions(t, diags, severity, "chmod 600")
		}
	}
	_, diags = Load(Source{Path: dirOf(t, "a.yaml", "gateway: {env_file: e}", "e", "\xff\xfeA\x00")})
	mentions(t, diags, SeverityError, "save it as UTF-8")
	_, diags = Load(Source{Path: dirOf(t, "a.yaml", "gateway: {env_file: e}")})
	mentions(t, diags, SeverityWarning, "does not exist")
}

func TestTargetHidesSecrets(t *testing.T) {
	c := loadFiles(t, "a.yaml", `
upstreams:
  a: {command: server --token hunter2-hunter2, args: ["postgres://me:hunter2@db/x"]}
  b: {url: "https://me:pw@example.com/mcp?api_key=hunter2-hunter2"}`)
	equal(t, "command", c.Upstreams["a"].Target, "server --token *** postgres://me:***@db/x")
	equal(t, "url", c.Upstreams["b"].Target, "https://me:***@example.com/mcp?api_key=***")
}

func TestFlags(t *testing.T) {
	t.Setenv("DOCS_TOKEN", "hunter2-hunter2")
	t.Setenv("MCP_GATEWAY_API_KEY", "key-from-environment")
	policy := filepath.Join(dirOf(t, "policy.yaml", "gateway: {policy_mode: strict}\nrules: {scope: shell, deny: rm}"), "policy.yaml")
	c := mustLoad(t, Source{Flags: Flags{
		Upstreams:       []string{`fs:npx -y server "/a b"`},
		UpstreamsHTTP:   []string{"docs:https://example.com/mcp"},
		UpstreamHeaders: []string{"docs:Authorization=Bearer ${DOCS_TOKEN}"},
		Policy:          policy, PolicyMode: "fast", UpstreamTimeout: "9s",
	}})
	equal(t, "args", c.Upstreams["fs"].Args, []string{"-y", "server", "/a b"})
	equal(t, "headers", c.Upstreams["docs"].Headers, map[string]string{"Authorization": "Bearer hunter2-hunter2"})
	equal(t, "timeout", c.Upstreams["docs"].Timeout, 9*time.Second)
	equal(t, "policy mode", c.Gateway.PolicyMode, PolicyFast)
	equal(t, "api key", c.Guard.APIKey, "key-from-environment")
	equal(t, "rules", len(c.Rules), 1)
	equal(t, "state", c.Gateway.StateDir, mustLoad(t, Source{Path: policy}).Gateway.StateDir)

	_, diags := Load(Source{Flags: Flags{
		Upstreams: []string{"npx server", "a:https://example.com"}, UpstreamHeaders: []string{"a:Name: value"}, UpstreamTimeout: "30",
	}})
	mentions(t, diags, SeverityError, "--upstream:", "namespace and a colon")
	mentions(t, diags, SeverityError, "use --upstream-http")
	mentions(t, diags, SeverityError, "a header is Name=value")
	mentions(t, diags, SeverityError, "--upstream-timeout:", "needs a unit")
}

func TestLocate(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("MCP_GATEWAY_CONFIG", "")
	if err := os.Mkdir(dirName, 0o700); err != nil {
		t.Fatal(err)
	}
	perUser, _ := DefaultDir()
	equal(t, "for a command that starts programs", Locate("", false), perUser)
	equal(t, "for one that does not", Locate("", true), dirName)
	t.Setenv("MCP_GATEWAY_CONFIG", "variable")
	equal(t, "with the variable", Locate("", true), "variable")
	equal(t, "with the flag", Locate("flag", true), "flag")
}

func TestBareEnvironment(t *testing.T) {
	first, second := dirOf(t, "a.yaml", "upstreams: {a: {command: b}}"), t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "LocalAppData", "AppData"} {
		t.Setenv(name, "")
	}
	state := mustLoad(t, Source{Path: first}).Gateway.StateDir
	if !filepath.IsAbs(state) || state == mustLoad(t, Source{Path: second}).Gateway.StateDir {
		t.Errorf("the state directory %q is not absolute and the config's own", state)
	}
	t.Chdir(first)
	equal(t, "the state directory by another spelling", mustLoad(t, Source{Path: "."}).Gateway.StateDir, state)
}

func TestPresets(t *testing.T) {
	for _, name := range PresetNames() {
		for _, mapping := range loadFiles(t, "a.yaml", "upstreams: {ns: {command: s, preset: "+name+"}}").Upstreams["ns"].PresetMappings {
			if !strings.HasPrefix(mapping.Pattern.Value, "ns:") {
				t.Errorf("preset %s has the pattern %q outside its namespace", name, mapping.Pattern.Value)
			}
		}
	}
}

func TestExpandPrincipal(t *testing.T) {
	for id, want := range map[string]string{"al.ice@x": "al.ice@x", "..": "+2e+2e", "a/b": "a+2fb", "-A*": "+2d+41+2a", "": "+"} {
		equal(t, id, ExpandPrincipal("/srv/{{principal}}", id), "/srv/"+want)
	}
}
