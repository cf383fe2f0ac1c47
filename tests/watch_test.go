package tests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vanzik.dev/mcp-gateway/tests/harness"
)

func TestARefusedSubscriptionCostsNobodyElseAnything(t *testing.T) {
	for _, revision := range []string{harness.Legacy, harness.Modern} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			picky := mcp.NewServer(&mcp.Implementation{Name: "picky"}, &mcp.ServerOptions{
				SubscribeHandler: func(_ context.Context, r *mcp.SubscribeRequest) error {
					if strings.Contains(r.Params.URI, "missing") {
						return errors.New("there is no " + r.Params.URI)
					}
					return nil
				},
				UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
			})
			describe := func(name, description string) {
				picky.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: map[string]string{"type": "object"}},
					func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
						return &mcp.CallToolResult{}, nil
					})
			}
			describe("work", "one")
			picky.AddResource(&mcp.Resource{URI: "doc://a", Name: "a"}, nil)
			url := serveOnLoopback(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return picky },
				&mcp.StreamableHTTPOptions{Stateless: revision == harness.Modern, PropagateRequestCancellation: true}))

			h := harness.New(t)
			h.Write("up.yaml", fmt.Sprintf("upstreams: {up: {url: %q, protocol: %q, isolation: shared}}\n%s", url, revision, harness.AllowAll))
			adaToken, bobToken := h.Principal("ada"), h.Principal("bob")
			server := h.Serve()
			ada, bob := server.Connect(harness.Modern, adaToken), server.Connect(harness.Legacy, bobToken)
			ada.AwaitTools("up__work")
			ada.Begin("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["doc://a","doc://missing","doc://z"]}}`)
			taken := ada.Await("notifications/subscriptions/acknowledged").Get("params", "notifications", "resourceSubscriptions")
			harness.Equal(t, "what the stream has", string(taken), `["doc://a","doc://z"]`)

			bob.Result("resources/subscribe", `{"uri":"doc://b"}`)
			harness.Contains(t, bob.Request("resources/subscribe", `{"uri":"doc://missing-too"}`), "there is no doc://missing-too")
			describe("work", "two")
			harness.Eventually(t, "the changed tool to be withheld", func() bool { return !slices.Contains(bob.Tools(), "up__work") })
		})
	}
}

// updatingScript has a resource doc://a, and a tool that announces a change to uri.
func updatingScript(uri string) harness.Script {
	return harness.Script{
		Tools: []harness.Tool{
			{Name: "mark"},
			{Name: "touch", Send: []string{`{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"` + uri + `"}}`}},
		},
		Results: map[string]string{"resources/list": `{"resources":[{"uri":"doc://a","name":"a"}]}`},
	}
}

func TestUpdatesAreJudgedWithTheHistory(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("up", updatingScript("doc://a"))
	h.Write("rules.yaml", `
rules:
  - {scope: mcp_tool, allow: ["up:*"]}
  - {scope: mcp_resource, allow: ["up:*"], deny: [{when: 'prior("up:mark")'}]}`)
	host := h.Stdio()
	host.Result("resources/subscribe", `{"uri":"doc://a"}`)
	for _, tool := range []string{"up__touch", "up__mark", "up__touch"} {
		wantRun(t, host.Call(tool, `{}`))
		harness.Equal(t, "updates after "+tool, len(host.Received("notifications/resources/updated")), 1)
	}
}

func TestNoUpdateNamesWhatTheCentralServerWasNotAskedAbout(t *testing.T) {
	t.Parallel()
	central := newAuthority(t, `rules: [{scope: [mcp_tool, mcp_resource], allow: ["up:*"], deny: ["up:doc://a/merger"]}]`)
	h := harness.New(t)
	h.Fake("up", updatingScript("doc://a/merger"))
	host := h.Stdio("--guard-url", central.server.URL, "--api-key", central.token)
	host.Result("resources/subscribe", `{"uri":"doc://a"}`)
	wantRun(t, host.Call("up__touch", `{}`))
	harness.Equal(t, "updates", len(host.Received("notifications/resources/updated")), 0)
}
