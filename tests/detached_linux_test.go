package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestAnExitIsNoticedWhileADetachedHelperHoldsThePipes(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.NewFake(harness.Tools("echo").With(harness.Tool{Name: "die", Exit: true}))
	helpers := filepath.Join(h.Dir, "helpers")
	// The helper writes its own id once it has left the group. Only the first start has one.
	script := harness.WriteFile(t, filepath.Join(h.Dir, "run.sh"), fmt.Sprintf(
		"[ -e %[1]s ] || setsid sh -c 'echo $$ >%[1]s; exec sleep 600' &\nexec %s\n", helpers, strings.Join(up.Argv, " ")))
	h.Write("up.yaml", fmt.Sprintf("upstreams: {up: {command: sh, args: [%q]}}\n%s", script, harness.AllowAll))
	host := h.Stdio()
	var helper int
	harness.Eventually(t, "the helper to start", func() bool {
		text, _ := os.ReadFile(helpers)
		helper, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return helper > 0
	})
	t.Cleanup(func() { _ = syscall.Kill(helper, syscall.SIGKILL) })
	harness.Contains(t, host.Call("up__die", `{}`), "the process ended")
	harness.Eventually(t, "a restart", func() bool { return host.Call("up__echo", `{}`).OK() })
}
