package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const askToPublish = `
rules:
  - {scope: mcp_tool, allow: ["docs:*"], require_approval: ["docs:publish"]}`

// publisher sets up an upstream whose tool publish needs approval, and whose tool read does not.
func publisher(h *harness.Site, approvalSettings string) *harness.Fake {
	h.Write("rules.yaml", askToPublish+"\napprovals: {"+approvalSettings+"}")
	return h.Fake("docs", harness.Tools("publish", "read"))
}

// pendingID returns the id in a reply that must ask for approval.
func pendingID(t *testing.T, reply harness.JSON) string {
	t.Helper()
	id := reply.Decision().Str("approval_id")
	if reply.OK() || reply.Decision().Str("decision") != "REQUIRE_APPROVAL" || !regexp.MustCompile(`^ap_[0-9a-f]{32}$`).MatchString(id) {
		t.Fatalf("not a request for approval: %s", reply)
	}
	return id
}

func pendingIDs(h *harness.Site) []string {
	return harness.JSON(h.OK("approvals", "--json")).Get("pending").Each("id")
}

func awaitPendingID(h *harness.Site) string {
	var ids []string
	harness.Eventually(h.T, "a pending request", func() bool { ids = pendingIDs(h); return len(ids) > 0 })
	return ids[0]
}

func callPresenting(host *harness.Client, name, arguments, id string) harness.JSON {
	return host.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"dev.vanzik/approval_id":%q}}`, name, arguments, id))
}

func TestAnApprovalLetsTheIdenticalCallThroughOnce(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		docs := publisher(h, "")
		host := connect(harness.Host{})
		const args = `{"title":"a","to":{"x":1,"y":2}}`

		reply := host.Call("docs__publish", args)
		id := pendingID(t, reply)
		harness.Contains(t, reply.Text(), "needs a person's approval", `by the rule for "docs:publish"`, "approve "+id)
		harness.Equal(t, "structuredContent", reply.Get("result", "structuredContent"), "")
		harness.Equal(t, "the id on a retry", pendingID(t, host.Call("docs__publish", args)), id)
		harness.Equal(t, "the id when it is presented early", pendingID(t, callPresenting(host, "docs__publish", args, id)), id)
		harness.Contains(t, h.OK("approve", id), id, "approved", "docs:publish", args)

		other := callPresenting(host, "docs__publish", `{"title":"b","to":{"x":1,"y":2}}`, id)
		harness.Equal(t, "other arguments ask afresh", pendingID(t, other) != id, true)
		harness.Contains(t, other.Text(), "is for a different call")
		harness.Equal(t, "calls before the retry", len(docs.Calls()), 0)

		harness.Equal(t, "in another key order", host.Call("docs__publish", `{"to":{"y":2, "x":1},"title":"\u0061"}`).OK(), true)
		second := pendingID(t, callPresenting(host, "docs__publish", args, id))
		harness.Equal(t, "a second use asks afresh", second != id, true)
		h.OK("approve", second)
		harness.Equal(t, "with the id", callPresenting(host, "docs__publish", args, second).OK(), true)
		harness.Equal(t, "calls that ran", len(docs.Calls()), 2)
		harness.Lacks(t, docs.Calls()[1], second)

		unknown := "ap_" + strings.Repeat("0", 32)
		harness.Equal(t, "an unknown id on an allowed call", callPresenting(host, "docs__read", `{}`, unknown).OK(), true)
		pendingID(t, callPresenting(host, "docs__publish", args, unknown))
	})
}

func TestTheCommandInTheReplyWorksFromAnyDirectory(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the command is pasted into sh")
	}
	h := harness.New(t)
	publisher(h, "")
	harness.Must(t, os.Rename(h.Config, filepath.Join(h.Dir, "it's my config")))
	host := h.Stdio("-c", "it's my config")
	_, rest, _ := strings.Cut(host.Call("docs__publish", `{}`).Text(), "running: ")
	command, _, _ := strings.Cut(rest, "\n")

	paste := exec.Command("sh", "-c", command)
	paste.Dir, paste.Env = h.Home, []string{"HOME=" + h.Home}
	if out, err := paste.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	harness.Equal(t, "the retry", host.Call("docs__publish", `{}`).OK(), true)
}

func TestApprovalCommandsShowTheExactCallAndNoControlCharacters(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "")
	h.Write("map.yaml", `
tool_scope_map: [{pattern: "docs:publish", scope: topic, project: [{command: args.topic}]}]
rules: [{scope: topic, allow: ["*"]}]`)
	host := h.Stdio()
	long := strings.Repeat("x", 5000) + "THE-END"
	id := pendingID(t, host.Call("docs__publish", `{"topic":"a\u001b[2J\rb`+"\u202e\u009b"+`c","text":"`+long+`"}`))

	list := h.OK("approvals")
	harness.Contains(t, list, id, "1 call pending", "NOT SHOWN", "approvals "+id)
	for _, out := range []string{list, h.OK("approvals", id), h.OK("approve", id), h.OK("deny", id), h.OK("revoke", id), h.OK("audit", "tail")} {
		harness.Contains(t, out, `a\x1b[2J\rb\u202e\u009bc`)
		harness.Lacks(t, out, "\x1b", "\r", "\u202e", "\u009b")
	}
	harness.Contains(t, h.OK("approvals", id), long, "revoked")
}

func TestApprovalCommandsRefuseWhatTheyCannotDo(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "")
	id := pendingID(t, h.Stdio().Call("docs__publish", `{}`))
	for _, c := range []struct {
		line, says string
		code       int
	}{
		{"approve", "give the id", 2},
		{"approve ap_12", "32 hex digits", 2},
		{"approve " + id + " 1h", `unexpected argument "1h"`, 2},
		{"approve " + id + " --for 0", "above zero", 2},
		{"approve " + id + " --for 5", "needs a unit", 2},
		{"approve ap_" + strings.Repeat("0", 32), "no such approval request", 1},
		{"revoke " + id, "is still pending", 1},
		{"deny " + id, "", 0},
		{"approve " + id, "has already been denied", 1},
	} {
		result := h.Run(strings.Fields(c.line)...)
		harness.Equal(t, c.line, result.Code, c.code)
		harness.Contains(t, result.Stderr, c.says)
	}
}

func TestADenialCarriesThePersonsReasonUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	docs := publisher(h, "")
	host := h.Stdio()
	id := pendingID(t, host.Call("docs__publish", `{}`))
	h.OK("deny", id, "--reason", "not before Monday")

	reply := host.Call("docs__publish", `{}`)
	harness.Contains(t, reply.Text(), "not before Monday", "did not run")
	harness.Equal(t, "decision", reply.Decision(), harness.JSON(`{"decision":"DENY","matched_rule":"deny:approved","approval_id":"`+id+`"}`))
	h.OK("revoke", id)
	harness.Equal(t, "it asks afresh", pendingID(t, host.Call("docs__publish", `{}`)) != id, true)
	harness.Equal(t, "calls", len(docs.Calls()), 0)

	var statuses []string
	for _, event := range auditEntries(h, "--type", "approval", "--grep", id) {
		statuses = append(statuses, event.Str("fields", "status"))
	}
	harness.Equal(t, "the audit's account", fmt.Sprint(statuses), "[pending denied revoked]")
}

func TestAnApprovalSurvivesARestartAndIsBoundToItsPrincipalAndUpstream(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	docs := publisher(h, "")
	h.Principal("bob")
	first := h.Stdio()
	id := pendingID(t, first.Call("docs__publish", `{}`))
	first.Signal(os.Kill)
	first.Wait()
	h.OK("approve", id)

	pendingID(t, callPresenting(h.Stdio("--principal", "bob"), "docs__publish", `{}`, id))
	impostor := h.Fake("docs", harness.Tools("publish", "read"))
	elsewhere := h.Stdio()
	pendingID(t, callPresenting(elsewhere, "docs__publish", `{}`, id))
	elsewhere.Stop()
	docs.Declare("docs")
	harness.Equal(t, "the same call", h.Stdio().Call("docs__publish", `{}`).OK(), true)
	harness.Equal(t, "calls at each upstream", fmt.Sprint(len(docs.Calls()), len(impostor.Calls())), "1 0")
}

func TestAnApprovalNeverOverridesADenyAndOutlastsARefusal(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	docs := publisher(h, "")
	id := pendingID(t, h.Stdio().Call("docs__publish", `{}`))
	h.OK("approve", id)

	h.Write("more.yaml", `rules: [{scope: mcp_tool, deny: ["docs:publish"]}]`)
	harness.Equal(t, "under a deny", callPresenting(h.Stdio(), "docs__publish", `{}`, id).Decision().Str("matched_rule"), "deny:mcp_tool:docs:publish")
	h.Write("more.yaml", `rules: [{scope: mcp_tool, rate_limit: {max_requests: 1, window: 1h}}]`)
	limited := h.Stdio()
	limited.Call("docs__read", `{}`)
	harness.Equal(t, "past a limit", limited.Call("docs__publish", `{}`).Decision().Str("matched_rule"), "deny:rate_limit")
	harness.Equal(t, "calls so far", len(docs.Calls()), 1)
	h.Remove("more.yaml")
	harness.Equal(t, "afterwards", h.Stdio().Call("docs__publish", `{}`).OK(), true)
}

func TestRacingGatewaysSpendAnApprovalOnce(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	docs := publisher(h, "")
	hosts := []*harness.Client{h.Stdio(), h.Stdio(), h.Stdio()}
	for round := range 5 {
		args := fmt.Sprintf(`{"round":%d}`, round)
		h.OK("approve", pendingID(t, hosts[0].Call("docs__publish", args)))
		var racing []*harness.Pending
		for i := range 3 * len(hosts) {
			racing = append(racing, hosts[i%len(hosts)].BeginCall("docs__publish", args))
		}
		won := 0
		for _, call := range racing {
			if reply := call.Wait(); reply.OK() {
				won++
			} else {
				pendingID(t, reply)
			}
		}
		harness.Equal(t, "winners", won, 1)
	}
	harness.Equal(t, "calls", len(docs.Calls()), 5)
}

func TestAnApprovalExpires(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	docs := publisher(h, "ttl: 1s")
	host := h.Stdio()
	var id string
	harness.Eventually(t, "an approval in time", func() bool {
		id = pendingID(t, host.Call("docs__publish", `{}`))
		return h.Run("approve", id).Code == 0
	})
	harness.Eventually(t, "its expiry", func() bool { return harness.JSON(h.OK("approvals", id, "--json")).Str("state") == "expired" })
	harness.Contains(t, callPresenting(host, "docs__publish", `{}`, id).Text(), id+" has expired")
	harness.Equal(t, "calls", len(docs.Calls()), 0)
}

func TestAGrantCoversOneToolOnTheSubjectsShown(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("fs", harness.Tools("write_file", "edit_file"))
	h.Principal("bob")
	h.Write("rules.yaml", `
tool_scope_map: [{pattern: "fs:*", scope: filesystem}]
rules:
  - {scope: mcp_tool, allow: ["fs:*"]}
  - {scope: filesystem, require_approval: [{paths: ["~/**"]}]}`)
	host := h.Stdio()
	id := pendingID(t, host.Call("fs__write_file", `{"path":"~/a.txt","content":"1"}`))
	harness.Contains(t, h.OK("approve", id, "--for", "1h"), "granted", "filesystem write "+filepath.ToSlash(h.Home)+"/a.txt", "revoke "+id)
	harness.Equal(t, "grants", fmt.Sprint(harness.JSON(h.OK("approvals", "--json")).Get("grants").Each("id")), "["+id+"]")

	for _, content := range []string{"1", "2", "2"} {
		harness.Equal(t, "the same path", host.Call("fs__write_file", `{"path":"~/a.txt","content":"`+content+`"}`).OK(), true)
	}
	pendingID(t, host.Call("fs__write_file", `{"path":"~/b.txt","content":"1"}`))
	pendingID(t, host.Call("fs__edit_file", `{"path":"~/a.txt","content":"1"}`))
	pendingID(t, h.Stdio("--principal", "bob").Call("fs__write_file", `{"path":"~/a.txt","content":"1"}`))

	h.OK("revoke", id)
	brief := pendingID(t, host.Call("fs__write_file", `{"path":"~/a.txt","content":"1"}`))
	h.OK("approve", brief, "--for", "50ms")
	harness.Eventually(t, "the grant's end", func() bool { return !host.Call("fs__write_file", `{"path":"~/a.txt"}`).OK() })
}

func TestTheApprovalQueueIsBounded(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "max_pending: 2")
	host := h.Stdio()
	id := pendingID(t, host.Call("docs__publish", `{"n":1}`))
	pendingID(t, host.Call("docs__publish", `{"n":2}`))

	full := host.Call("docs__publish", `{"n":3}`)
	harness.Equal(t, "rule", full.Decision().Str("matched_rule"), "deny:approval_queue_full")
	harness.Contains(t, full.Text(), "approvals.max_pending")
	harness.Equal(t, "a retry", pendingID(t, host.Call("docs__publish", `{"n":1}`)), id)
	h.OK("deny", id)
	pendingID(t, host.Call("docs__publish", `{"n":3}`))
}
