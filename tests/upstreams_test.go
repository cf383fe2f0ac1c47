package tests

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestADeadUpstreamFailsItsCallsLeavesTheListAndComesBack(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		script := harness.Tools("echo").With(harness.Tool{Name: "crash", Exit: true}, harness.Tool{Name: "hang", Silent: true})
		frail := h.Fake("frail", script)
		h.Fake("sound", harness.Tools("echo"))
		h.Write("rules.yaml", harness.AllowAll)
		host := connect(harness.Host{})
		down := map[string]int{harness.Legacy: -32002, harness.Modern: -31002}[host.Revision]
		waiting := host.BeginCall("frail__hang", `{}`)
		frail.Await("tools/call", 1)

		script.Hold = true // so that it stays down for as long as the test needs
		frail.Set(script)
		for _, reply := range []harness.JSON{host.Call("frail__crash", `{}`), waiting.Wait()} {
			harness.Equal(t, "code", reply.Code(), down)
			harness.Equal(t, "namespace", reply.Str("error", "data", "namespace"), "frail")
			harness.Contains(t, reply, "may have run")
		}
		host.AwaitTools("sound__echo")
		meanwhile := host.Call("frail__echo", `{}`)
		harness.Equal(t, "code while it is down", meanwhile.Code(), down)
		harness.Contains(t, meanwhile, "did not run")
		harness.Equal(t, "the other upstream", host.Call("sound__echo", `{}`).OK(), true)

		frail.Release()
		host.AwaitTools("frail__crash", "frail__echo", "frail__hang", "sound__echo")
		harness.Equal(t, "after the restart", host.Call("frail__echo", `{}`).OK(), true)
		harness.Equal(t, "calls that arrived, none twice", len(frail.Calls()), 3)
	})
}

func TestUpstreamsThatCannotStartSayWhyAndCostTheOthersNothing(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("sound", harness.Tools("echo"))
	h.Fake("mute", harness.Script{Hold: true}, "start_timeout: 200ms")
	h.Fake("unset", harness.Tools("echo"), `env: {KEY: "${NOT_SET_ANYWHERE}"}`)
	h.Fake("future", harness.Script{Results: map[string]string{"initialize": `{"protocolVersion":"1999-01-01"}`}})
	h.Write("rules.yaml", "upstreams: {missing: {command: no-such-program}}\n"+harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools("sound__echo")
	for namespace, why := range map[string]string{"mute": "start_timeout", "unset": "NOT_SET_ANYWHERE", "missing": "no-such-program", "future": "1999-01-01"} {
		reply := host.Call(namespace+"__echo", `{}`)
		harness.Equal(t, namespace, reply.Code(), -32002)
		harness.Contains(t, reply, why)
	}
	host.AwaitLog(`(?s)upstream=missing[^\n]*retry_in=1s.*upstream=missing[^\n]*retry_in=2s`)
}

func TestASlowUpstreamDelaysNeitherHandshakeNorListAndAnnouncesItself(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Tools("echo")
	script.Hold = true
	slow := h.Fake("slow", script)
	h.Fake("quick", harness.Tools("echo"))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	early := host.BeginCall("slow__echo", `{"early":true}`)
	harness.Equal(t, "a call to the other", host.Call("quick__echo", `{}`).OK(), true)
	host.AwaitTools("quick__echo")

	announced := len(host.Received(toolsChanged))
	slow.Release()
	harness.Eventually(t, "the announcement", func() bool { return len(host.Received(toolsChanged)) > announced })
	host.AwaitTools("quick__echo", "slow__echo")
	harness.Equal(t, "the call that waited", early.Wait().Text(), `{"early":true}`)
}

func TestTheSecondStartListsFromTheSavedCatalogue(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Tools("echo")
	script.Instructions = "Echo before anything else."
	up := h.Fake("up", script)
	h.Write("rules.yaml", harness.AllowAll)
	first := h.Stdio()
	first.AwaitTools("up__echo")
	harness.Equal(t, "exit status", first.Stop(), 0)

	script.Hold = true
	up.Set(script)
	second := h.Stdio()
	harness.Contains(t, second.Hello.Str("instructions"), "# Server up", script.Instructions)
	harness.Equal(t, "the first list", fmt.Sprint(second.Tools()), "[up__echo]")
	up.Release()
	harness.Equal(t, "a call", second.Call("up__echo", `{}`).OK(), true)
	harness.Equal(t, "probes, whose outcome is remembered", len(up.Seen("server/discover")), 1)
}

func TestServersThatMishandleTheProbeStillConnect(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	for _, probe := range []string{"ignore", "exit"} {
		script := harness.Tools("echo")
		script.Probe = probe
		h.Fake(probe, script)
	}
	h.Fake("empty", harness.Script{Tools: []harness.Tool{{Name: "echo"}}, Results: map[string]string{"server/discover": `{}`}})
	pinned := h.Fake("pinned", harness.Tools("echo"), `protocol: "2025-03-26"`)
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	for _, namespace := range []string{"ignore", "exit", "empty", "pinned"} {
		harness.Equal(t, namespace, host.Call(namespace+"__echo", `{}`).Text(), `{}`)
	}
	harness.Equal(t, "probes of a pinned server", len(pinned.Seen("server/discover")), 0)
	harness.Equal(t, "the revision offered to it", pinned.Await("initialize", 1).Str("params", "protocolVersion"), "2025-03-26")
}

func TestARememberedEraThatIsWrongIsForgotten(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", modernScript(harness.Tool{Name: "echo"}))
	h.Write("rules.yaml", harness.AllowAll)
	first := h.Stdio()
	first.AwaitTools("up__echo")
	first.Stop()

	up.Set(harness.Script{Tools: []harness.Tool{{Name: "echo"}}, Probe: "ignore"})
	up.Declare("up", "start_timeout: 200ms")
	host := h.Stdio("--reconnect-cap", "100ms")
	host.AwaitLog("the upstream is down")
	up.Declare("up")
	harness.Eventually(t, "a call", func() bool { return host.Call("up__echo", `{}`).OK() })
}

func TestAHangingCallTimesOutAndIsCancelled(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Script{Tools: []harness.Tool{{Name: "hang", Silent: true}}}, "timeout: 100ms")
	h.Write("rules.yaml", harness.AllowAll)
	reply := h.Stdio().Call("up__hang", `{}`)
	harness.Equal(t, "isError", reply.Get("result", "isError"), "true")
	harness.Contains(t, reply.Text(), "timed out", "may have run")
	harness.Equal(t, "the id that was cancelled", up.Await("notifications/cancelled", 1).Get("params", "requestId"), up.Await("tools/call", 1).Get("id"))
}

func TestCancellationReachesTheUpstreamAndSilencesTheCall(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		up := h.Fake("up", harness.Script{Tools: []harness.Tool{{Name: "slow", Hold: true}, {Name: "slower", Hold: true, Sleep: 100 * time.Millisecond}}})
		h.Write("rules.yaml", harness.AllowAll)
		host := connect(harness.Host{})
		kept := host.BeginCall("up__slower", `{}`)
		up.Await("tools/call", 1)
		cancelled := host.BeginCall("up__slow", `{}`)
		id := up.Await("tools/call", 2).Get("id")
		cancelled.Cancel()
		harness.Equal(t, "the id that was cancelled", up.Await("notifications/cancelled", 1).Get("params", "requestId"), id)
		up.Release() // the server answers all the same
		harness.Equal(t, "the other call", kept.Wait().OK(), true)
		harness.Equal(t, "a reply after cancellation", cancelled.Answered(), false)
	})
}

func TestWhatAServerPrintsGoesToTheLog(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Script{Banner: "Welcome to \x1b[2Jthe server\n[1/3] loading\n{\"level\":\"info\"}\n\uFEFF", Log: "ready on stdio\n"}
	h.Fake("noisy", script.With(harness.Tool{Name: "echo", Send: []string{"debug: called", ""}}), `protocol: "2025-11-25"`)
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	harness.Equal(t, "a call", host.Call("noisy__echo", `{}`).OK(), true)
	for _, line := range []string{"Welcome to", `\[1/3\] loading`, "ready on stdio", "debug: called"} {
		host.AwaitLog(line + ".*upstream=noisy")
	}
	harness.Lacks(t, host.Stderr(), "\x1b")
}

func TestAChildGetsOnlyTheBaselineEnvironment(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Env = append(h.Env, "AMBIENT=seen", "NAMED=passed")
	var script harness.Script
	for _, name := range []string{"AMBIENT", "GIVEN", "HOME"} {
		script = script.With(harness.Tool{Name: name, Env: name})
	}
	h.Fake("plain", script, `env: {GIVEN: "${NAMED}"}`)
	h.Fake("heir", script, "inherit_env: true")
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	for tool, want := range map[string]string{"plain__AMBIENT": "", "plain__GIVEN": "passed", "plain__HOME": h.Home, "heir__AMBIENT": "seen"} {
		reply := host.Call(tool, `{}`)
		harness.Equal(t, tool+" ran", reply.OK(), true)
		harness.Equal(t, tool, reply.Text(), want)
	}
}

func TestNoChildOutlivesTheGateway(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Process){
		"end of input": func(p *harness.Process) { _ = p.Stdin.Close() },
		"SIGTERM":      func(p *harness.Process) { p.Signal(syscall.SIGTERM) },
		"SIGINT":       func(p *harness.Process) { p.Signal(os.Interrupt) },
		"SIGKILL":      func(p *harness.Process) { p.Signal(os.Kill) },
	} {
		t.Run(name, func(t *testing.T) {
			if runtime.GOOS == "windows" || name == "SIGKILL" && runtime.GOOS != "linux" {
				t.Skip("it needs sh, and for SIGKILL a kernel that tells children of it")
			}
			t.Parallel()
			h := harness.New(t)
			script := harness.Tools("echo")
			script.Stubborn = true
			child, grandchild := h.Fake("child", script), h.NewFake(script)
			// As under npx, the server is the child of what the gateway starts.
			h.Write("wrapped.yaml", fmt.Sprintf(`upstreams: {wrapped: {command: sh, args: [-c, '"$0" "$1" "$2"; true', %q, %q, %q]}}`,
				grandchild.Argv[0], grandchild.Argv[1], grandchild.Argv[2]))
			h.Write("rules.yaml", harness.AllowAll)
			host := h.Stdio()
			host.AwaitTools("child__echo", "wrapped__echo")
			end(host.Process)
			if status := host.Wait(); name != "SIGKILL" {
				harness.Equal(t, "exit status", status, 0)
			}
			harness.AwaitExit(t, child.PIDs()[0], grandchild.PIDs()[0])
		})
	}
}

func TestFlagsAloneMakeAConfig(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	local := h.NewFake(harness.Tools("read", "write"))
	var words []string
	for _, word := range local.Argv {
		words = append(words, "'"+word+"'")
	}
	remote := newRemoteServer(t)
	h.Env = append(h.Env, "KEY=from-the-environment")
	policy := harness.WriteFile(t, h.Dir+"/policy/rules.yaml", `rules: [{scope: mcp_tool, allow: ["fs:read", "web:echo"]}]`)
	host := h.Stdio("--upstream", "fs:"+strings.Join(words, " "), "--upstream-http", "web:"+remote.url,
		"--upstream-header", "web:X-Key=${KEY}", "--policy", policy, "--upstream-timeout", "30s", "--reconnect-cap", "2s", "--log-level", "debug")
	host.AwaitTools("fs__read", "web__echo")
	harness.Equal(t, "the remote call", host.Call("web__echo", `{}`).OK(), true)
	harness.Equal(t, "its header", remote.requests("tools/call")[0].header.Get("X-Key"), "from-the-environment")
	harness.WriteFile(t, policy, `rules: [{scope: mcp_tool, allow: ["fs:write"]}]`)
	host.AwaitTools("fs__write")
}

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Write("rules.yaml", harness.AllowAll)
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{}, 0, ""},
		{[]string{"--version"}, 0, "mcp-gateway "},
		{[]string{"-c", "nowhere"}, 1, "nowhere"},
		{[]string{"serve"}, 1, "token NAME"},
		{[]string{"--no-such-flag"}, 2, "no-such-flag"},
		{[]string{"serv"}, 2, "did you mean serve"},
		{[]string{"--upstream", "fs:npx", "some-server"}, 2, `"some-server"`},
		{[]string{"--upstream", "no-namespace"}, 2, "--upstream"},
		{[]string{"--upstream", "a:b", "--policy-mode", "quick"}, 2, "--policy-mode"},
		{[]string{"--upstream", "a:b", "--upstream-timeout", "soon"}, 2, "--upstream-timeout"},
	} {
		result := h.Run(c.args...)
		harness.Equal(t, fmt.Sprint(c.args), result.Code, c.code)
		harness.Contains(t, result.Stdout+result.Stderr, c.says)
	}
}
