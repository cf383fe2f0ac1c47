package tests

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const toolsChanged = "notifications/tools/list_changed"

// listenForTools has a host of either era told when its tools change.
func listenForTools(host *harness.Client) {
	if host.Revision >= harness.Modern {
		host.Begin("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
		host.Await("notifications/subscriptions/acknowledged")
	}
}

func TestAnEditFlipsADecisionMidConnection(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		fs := h.Fake("fs", harness.Tools("read", "write"))
		h.Write("rules.yaml", harness.AllowAll)
		host := connect(harness.Host{})
		host.AwaitTools("fs__read", "fs__write")
		listenForTools(host)
		harness.Equal(t, "before the edit", host.Call("fs__write", `{}`).OK(), true)

		h.Write("zz.yaml", `rules: [{scope: mcp_tool, deny: ["fs:write"]}]`)
		host.Await(toolsChanged)
		host.AwaitTools("fs__read")
		harness.Equal(t, "after the edit", host.Call("fs__write", `{}`).Decision().Str("decision"), "DENY")

		h.Remove("zz.yaml")
		host.AwaitTools("fs__read", "fs__write")
		harness.Equal(t, "after undoing it", host.Call("fs__write", `{}`).OK(), true)
		harness.Equal(t, "calls that arrived", len(fs.Calls()), 2)
		harness.Equal(t, "processes", len(fs.PIDs()), 1)
	})
}

func TestReloadsUnderLoadLoseNoCall(t *testing.T) {
	t.Parallel()
	const callers, reloads = 32, 200
	h := harness.New(t)
	steady, restarted := h.Fake("steady", harness.Tools("echo", "probe")), h.Fake("restarted", harness.Tools("echo"))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools("restarted__echo", "steady__echo", "steady__probe")

	var calls atomic.Int64
	// Each caller calls whenever the editor looks, so all 32 are in flight around every swap without taking the whole machine.
	burst := func() {
		var running sync.WaitGroup
		for caller := range callers {
			running.Go(func() {
				tool, arguments := []string{"steady__echo", "restarted__echo"}[caller%2], fmt.Sprintf(`{"n":%d}`, calls.Add(1))
				if reply := host.Call(tool, arguments); reply.Text() != arguments {
					t.Errorf("%s %s gave %s", tool, arguments, reply)
				}
			})
		}
		running.Wait()
	}
	for edit := 1; edit <= reloads && !t.Failed(); edit++ {
		if edit%20 == 0 {
			restarted.Declare("restarted", fmt.Sprintf("env: {EDIT: '%d'}", edit))
		}
		message := fmt.Sprintf("edit %d.", edit)
		h.Write("zz.yaml", fmt.Sprintf(`rules: [{scope: mcp_tool, deny: [{pattern: "steady:probe", message: %q}]}]`, message))
		harness.Eventually(t, message, func() bool {
			burst()
			return strings.Contains(host.Call("steady__probe", `{}`).Text(), message)
		})
	}
	burst()
	echoes := slices.DeleteFunc(slices.Concat(steady.Calls(), restarted.Calls()), func(call harness.JSON) bool { return call.Str("name") != "echo" })
	harness.Equal(t, "calls that arrived, each once", int64(len(echoes)), calls.Load())
	harness.Equal(t, "processes of the untouched upstream", len(steady.PIDs()), 1)
	harness.Equal(t, "processes of the edited upstream", len(restarted.PIDs()), 1+reloads/20)
}

func TestAChangedOrRemovedUpstreamFinishesItsCalls(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Script{Tools: []harness.Tool{{Name: "slow", Hold: true, Env: "EDITION"}, {Name: "quick", Env: "EDITION"}}}
	changed, removed := h.Fake("changed", script, "env: {EDITION: old}"), h.Fake("removed", script, "env: {EDITION: last}")
	h.Write("rules.yaml", `
rules: [{scope: mcp_tool, allow: ["changed:*", "removed:*"]}]
tests: [{call: "removed:quick", expect: allow}]`)
	host := h.Stdio()
	onChanged, onRemoved := host.BeginCall("changed__slow", `{}`), host.BeginCall("removed__slow", `{}`)
	changed.Await("tools/call", 1)
	removed.Await("tools/call", 1)

	changed.Declare("changed", "env: {EDITION: new}")
	h.Remove("upstream-removed.yaml")
	host.AwaitTools("changed__quick", "changed__slow")
	harness.Equal(t, "a new call", host.Call("changed__quick", `{}`).Text(), "new")
	harness.Equal(t, "a call to the removed upstream", host.Call("removed__quick", `{}`).Code(), -32602)

	changed.Release()
	removed.Release()
	harness.Equal(t, "the call on the old process", onChanged.Wait().Text(), "old")
	harness.Equal(t, "the call on the removed upstream", onRemoved.Wait().Text(), "last")
	harness.AwaitExit(t, changed.PIDs()[0], removed.PIDs()[0])
}

func TestAnUpstreamAddedRightAfterTheStartIsAnnounced(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("a", harness.Tools("one"))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools("a__one")
	before := len(host.Received(toolsChanged))
	h.Fake("b", harness.Tools("two"))
	harness.Eventually(t, "the announcement", func() bool { return len(host.Received(toolsChanged)) > before })
	host.AwaitTools("a__one", "b__two")
}

func TestSIGHUPForcesAReload(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGHUP")
	}
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Tools("echo"))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools("up__echo")
	host.Signal(syscall.SIGHUP)
	host.AwaitLog("the config was reloaded")
	harness.Equal(t, "a call", host.Call("up__echo", `{}`).OK(), true)
	harness.Equal(t, "processes", len(up.PIDs()), 1)
}

func TestABrokenEditKeepsTheLastGoodTable(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("fs", harness.Tools("read", "write"))
	h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: ["fs:*"], deny: ["fs:write"]}]`)
	host := h.Stdio()
	host.AwaitTools("fs__read")
	announced := len(host.Received(toolsChanged))

	h.Write("rules.yaml", "rules:\n  - scope: mcp_tool\n    alow: [\"fs:*\"]")
	harness.Contains(t, host.Await("notifications/message").Str("params", "data"), "rules.yaml:3:5", "allow")
	host.AwaitLog(`rules\.yaml:3:5`)
	harness.Equal(t, "what was allowed", host.Call("fs__read", `{}`).OK(), true)
	harness.Equal(t, "what was denied", host.Call("fs__write", `{}`).OK(), false)
	harness.Equal(t, "announcements of a list that did not change", len(host.Received(toolsChanged)), announced)

	atStart := h.Run("stdio")
	harness.Equal(t, "exit status of a start on that config", atStart.Code, 1)
	harness.Equal(t, "its stdout", atStart.Stdout, "")
	harness.Contains(t, atStart.Stderr, "rules.yaml:3:5")

	h.Write("rules.yaml", harness.AllowAll)
	host.AwaitTools("fs__read", "fs__write")
}
