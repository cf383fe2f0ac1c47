package tests

import (
	"fmt"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const (
	elicits    = `{"elicitation":{}}`
	elicitsYes = `{"action":"accept","content":{"approve":true}}`
)

// publishAnswering calls docs:publish as a host that gives one answer to the gateway's question, in the way of its era.
func publishAnswering(t *testing.T, host *harness.Client, arguments, answer string) (question string, reply harness.JSON) {
	t.Helper()
	call := host.BeginCall("docs__publish", arguments)
	if host.Revision < harness.Modern {
		request := host.Await("elicitation/create")
		host.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, request.Get("id"), answer))
		return request.Str("params", "message"), call.Wait()
	}
	first := call.Wait().Get("result")
	request := first.Get("inputRequests", "input-1")
	harness.Equal(t, "the first round", first.Str("resultType")+" "+request.Str("method"), "input_required elicitation/create")
	return request.Str("params", "message"), host.Request("tools/call", fmt.Sprintf(
		`{"name":"docs__publish","arguments":%s,"requestState":%s,"inputResponses":{"input-1":%s}}`, arguments, first.Get("requestState"), answer))
}

func TestOnlyAnExplicitYesInTheHostApproves(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{harness.Legacy, harness.Modern} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(revision+"/"+transport, func(t *testing.T) {
				t.Parallel()
				h := harness.New(t)
				docs := publisher(h, "")
				as := harness.Host{Revision: revision, Capabilities: elicits, Token: h.Principal("ada", "self_approve: true")}
				var host *harness.Client
				if transport == "stdio" {
					host = h.StdioAs(as)
				} else {
					host = h.Serve().ConnectAs(as)
				}
				const args = `{"title":"a` + "\u202e" + `b"}`

				for _, answer := range []string{
					`{"action":"decline"}`, `{"action":"cancel"}`, `{"action":"accept"}`, `{"action":"accept","content":{"approve":false}}`,
					`{"action":"accept","content":{"approve":"true"}}`, `{"action":"decline","content":{"approve":true}}`,
				} {
					_, reply := publishAnswering(t, host, args, answer)
					harness.Equal(t, "pending after "+answer, fmt.Sprint(pendingIDs(h)), "["+pendingID(t, reply)+"]")
				}
				harness.Equal(t, "calls without a yes", len(docs.Calls()), 0)

				question, reply := publishAnswering(t, host, args, elicitsYes)
				harness.Contains(t, question, "docs:publish", `{"title":"a\u202eb"}`)
				harness.Contains(t, reply.Text(), args)
				_, reply = publishAnswering(t, host, args, `{"action":"decline"}`)
				h.OK("approve", pendingID(t, reply))
				harness.Equal(t, "approved at a terminal, it is not asked about", host.Call("docs__publish", args).OK(), true)
				harness.Equal(t, "calls", len(docs.Calls()), 2)
				harness.Lacks(t, docs.Calls()[0], "requestState", "inputResponses")
			})
		}
	}
}

func TestTheHostIsNotAskedWithoutTheRightToApprove(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{harness.Legacy, harness.Modern} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t)
			docs := publisher(h, "")
			eager := harness.Host{Revision: revision, Capabilities: elicits, Token: h.Principal("ada"), Answer: func(harness.JSON) string { return elicitsYes }}
			remote := h.Serve().ConnectAs(eager)
			pendingID(t, remote.Call("docs__publish", `{}`))
			pendingID(t, remote.Request("tools/call", `{"name":"docs__publish","inputResponses":{"input-1":`+elicitsYes+`}}`))

			h.Write("rules.yaml", askToPublish+"\napprovals: {elicit: false}")
			pendingID(t, h.StdioAs(eager).Call("docs__publish", `{}`))
			harness.Equal(t, "calls", len(docs.Calls()), 0)
		})
	}
}

func TestATerminalMayDecideWhileTheHostIsAsked(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "")
	host := h.StdioAs(harness.Host{Capabilities: elicits})
	call := host.BeginCall("docs__publish", `{}`)
	question := host.Await("elicitation/create")
	h.OK("approve", awaitPendingID(h))
	harness.Equal(t, "the call", call.Wait().OK(), true)
	harness.Equal(t, "the question withdrawn", host.Await("notifications/cancelled").Get("params", "requestId"), question.Get("id"))
}

func TestAYesInTheHostDoesNotOverruleADenial(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	docs := publisher(h, "")
	host := h.StdioAs(harness.Host{Revision: harness.Modern, Capabilities: elicits})
	state := host.Call("docs__publish", `{}`).Get("result", "requestState")
	h.OK("deny", awaitPendingID(h))
	reply := host.Request("tools/call", `{"name":"docs__publish","requestState":`+string(state)+`,"inputResponses":{"input-1":`+elicitsYes+`}}`)
	harness.Equal(t, "rule", reply.Decision().Str("matched_rule"), "deny:approved")
	harness.Equal(t, "calls", len(docs.Calls()), 0)
}

func TestWaitHoldsACallForItsDecision(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		docs := publisher(h, "wait: 10m")
		host := connect(harness.Host{})

		held := host.BeginCall("docs__publish", `{"n":1}`)
		id := awaitPendingID(h)
		harness.Equal(t, "another call meanwhile", host.Call("docs__read", `{}`).OK(), true)
		harness.Equal(t, "answered early", held.Answered(), false)
		h.OK("approve", id)
		harness.Equal(t, "approved", held.Wait().Text(), `{"n":1}`)

		held = host.BeginCall("docs__publish", `{"n":2}`)
		h.OK("deny", awaitPendingID(h), "--reason", "wrong audience")
		harness.Contains(t, held.Wait().Text(), "wrong audience")

		held = host.BeginCall("docs__publish", `{"n":3}`)
		id = awaitPendingID(h)
		held.Cancel()
		harness.Eventually(t, "the cancelled call's checks", func() bool { return len(auditEntries(h, "--type", "check", "--grep", id)) == 1 })
		h.OK("approve", id)
		host.Call("docs__read", `{}`)
		harness.Equal(t, "the approval after a cancellation", harness.JSON(h.OK("approvals", id, "--json")).Str("state"), "approved")
		harness.Equal(t, "calls", len(docs.Calls()), 3)

		held = host.BeginCall("docs__publish", `{"n":4}`)
		id = awaitPendingID(h)
		h.Write("more.yaml", `rules: [{scope: mcp_tool, deny: ["docs:publish"]}]`)
		host.AwaitTools("docs__read")
		h.OK("approve", id)
		harness.Equal(t, "denied by a rule while held", held.Wait().Decision().Str("matched_rule"), "deny:mcp_tool:docs:publish")
		harness.Equal(t, "calls at the end", len(docs.Calls()), 3)
	})
}

func TestAHeldCallIsAnsweredAsPendingWhenTheWaitEnds(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	publisher(h, "wait: 100ms")
	host := h.Stdio()
	h.OK("approve", pendingID(t, host.Call("docs__publish", `{}`)))
	harness.Equal(t, "the retry", host.Call("docs__publish", `{}`).OK(), true)
}
