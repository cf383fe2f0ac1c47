package tests

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestDoctorSaysWhyEachUpstreamIsDown(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	const secret = "a-secret-of-some-length"
	h.Env = append(h.Env, "API_TOKEN="+secret)
	h.Fake("good", harness.Script{Tools: []harness.Tool{{Name: "t"}}, Log: "using " + secret + "\x1b[2J\n"}, `env: {TOKEN: "${API_TOKEN}"}`)
	h.Write("rules.yaml", harness.AllowAll)
	harness.Contains(t, h.OK("doctor"), "local may use 1 of its 1 tools", "0 problems, 0 warnings")

	h.Write("broken.yaml", `upstreams:
  missing: {command: no-such-launcher}
  unset: {command: go, env: {KEY: "${NOT_SET}"}}
  crashes: {command: go, args: [no-such-verb]}`)
	result := h.Run("doctor")
	harness.Equal(t, "exit status", result.Code, 1)
	harness.Contains(t, result.Stdout, `"no-such-launcher" not found on PATH`, "NOT_SET=", "| go no-such-verb: unknown command", "| using ", "3 problems")
	harness.Lacks(t, result.Stdout+result.Stderr, secret, "\x1b")

	h.Remove("broken.yaml")
	h.Fake("good", harness.Script{Hold: true})
	report := harness.JSON(h.Run("doctor", "--wait", "50ms", "--json").Stdout)
	harness.Equal(t, "healthy", report.Get("healthy"), "false")
	harness.Contains(t, report, "not ready within 50ms", "doctor --wait 2m0s")
}

func TestDoctorFindsARejectedEdit(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]string{"syntax": "rules: [", "key": "rulez: []"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t)
			h.Fake("s", harness.Tools("t"))
			h.Write("rules.yaml", harness.AllowAll)
			h.Stdio().AwaitTools("s__t")
			says := func(text string) func() bool {
				return func() bool { return strings.Contains(h.Run("doctor").Stdout, text) }
			}
			harness.Eventually(t, "the running gateway", says("on this config"))

			h.Write("edit.yaml", edit)
			harness.Eventually(t, "the rejection", says("it rejected the edit"))
			harness.Contains(t, h.Run("doctor").Stdout, "edit.yaml:")
			h.Remove("edit.yaml")
			harness.Eventually(t, "a clean bill", says("0 problems, 0 warnings"))
		})
	}
}

func TestDoctorChecksTheState(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("s", harness.Tools("t"))
	h.Write("rules.yaml", harness.AllowAll)
	if h.OK("doctor"); runtime.GOOS != "windows" {
		harness.Must(t, os.Chmod(h.State, 0o777))
		open := h.Run("doctor")
		harness.Equal(t, "exit status", open.Code, 1)
		harness.Contains(t, open.Stdout, "chmod 700")
	}
	file := harness.WriteFile(t, filepath.Join(h.Dir, "file"), "")
	h.Write("00-state.yaml", "gateway: {state_dir: "+harness.Quote(file)+"}")
	harness.Contains(t, h.Run("doctor").Stdout, "cannot be written")
	harness.Contains(t, h.Run("doctor", "-c", filepath.Join(h.Dir, "nowhere")).Stdout, "problem  config")
}
