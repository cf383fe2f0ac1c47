//nolint:staticcheck // logging, sampling and roots are deprecated, and are still routed
package tests

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// TestEraPairings puts the official SDK on both sides, in each era and on each transport.
func TestEraPairings(t *testing.T) {
	t.Parallel()
	type side struct{ revision, transport string }
	hosts := []side{{harness.Legacy, "stdio"}, {harness.Legacy, "http"}, {harness.Modern, "stdio"}, {harness.Modern, "http"}}
	for _, from := range hosts {
		for _, to := range append(hosts, side{"2024-11-05", "sse"}) {
			t.Run(fmt.Sprintf("%s_%s_to_%s_%s", from.revision, from.transport, to.revision, to.transport), func(t *testing.T) {
				t.Parallel()
				h := harness.New(t)
				declareSDKServer(h, "up", to.revision, to.transport)
				h.Write("rules.yaml", harness.AllowAll)
				host := connectSDKHost(t, h, from.revision, from.transport)

				harness.Equal(t, "the server's revision", host.call("up__revision", `{}`), to.revision)
				for _, check := range []func(*testing.T, *sdkHost){
					checkSDKLists, checkSDKPromptsAndResources, checkSDKInput, checkSDKProgressLogsAndCancellation,
					checkSDKSubscription, checkSDKListChanges,
				} {
					check(t, host)
				}
			})
		}
	}
}

func checkSDKLists(t *testing.T, host *sdkHost) {
	tools, err := host.ListTools(host.ctx(), nil)
	harness.Must(t, err)
	var names []string
	for _, tool := range tools.Tools {
		names = append(names, strings.TrimPrefix(tool.Name, "up__"))
	}
	harness.Equal(t, "every page of tools, sorted", strings.Join(names, " "),
		"cancellations echo elicit grow link revision roots sample subscriptions touch work")
	templates, err := host.ListResourceTemplates(host.ctx(), nil)
	harness.Must(t, err)
	harness.Equal(t, "template", templates.ResourceTemplates[0].URITemplate, "note://named/{name}")
}

func checkSDKPromptsAndResources(t *testing.T, host *sdkHost) {
	prompt, err := host.GetPrompt(host.ctx(), &mcp.GetPromptParams{Name: "up__greet", Arguments: map[string]string{"name": "Zoë"}})
	harness.Must(t, err)
	harness.Equal(t, "prompt", prompt.Messages[0].Content.(*mcp.TextContent).Text, "Greet Zoë")
	harness.Equal(t, "resource", host.read("note://first"), "text of note://first")
	harness.Equal(t, "templated resource", host.read("note://named/b%C3%A4r"), "text of note://named/b%C3%A4r")
	harness.Contains(t, host.read("note://missing"), "error:", "not found")

	linked, err := host.CallTool(host.ctx(), &mcp.CallToolParams{Name: "up__link"})
	harness.Must(t, err)
	harness.Equal(t, "linked resource", host.read(linked.Content[0].(*mcp.ResourceLink).URI), "text of note://named/linked")

	for want, ref := range map[string]*mcp.CompleteReference{
		"greet Z":               {Type: "ref/prompt", Name: "up__greet"},
		"note://named/{name} Z": {Type: "ref/resource", URI: "note://named/{name}"},
	} {
		completed, err := host.Complete(host.ctx(), &mcp.CompleteParams{Ref: ref, Argument: mcp.CompleteParamsArgument{Name: "name", Value: "Z"}})
		harness.Must(t, err)
		harness.Equal(t, "completion", completed.Completion.Values[0], want)
	}
}

func checkSDKInput(t *testing.T, host *sdkHost) {
	harness.Contains(t, host.call("up__sample", `{"say":"hello"}`), "parrot", "hello")
	harness.Contains(t, host.call("up__roots", `{}`), "file:///project")
	// On stdio a legacy server's questions name no call, and yet each must get its own answer.
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for round := range 5 {
				arguments := fmt.Sprintf(`{"n":%d%d}`, caller+1, round)
				if answer := harness.JSON(host.call("up__elicit", arguments)); answer.Str("content", "echo") != arguments {
					t.Errorf("elicitation for %s gave %s", arguments, answer)
				}
			}
		})
	}
	callers.Wait()
}

func checkSDKProgressLogsAndCancellation(t *testing.T, host *sdkHost) {
	params := &mcp.CallToolParams{Name: "up__work", Meta: mcp.Meta{"progressToken": "mine"}}
	if host.InitializeResult().ProtocolVersion >= harness.Modern {
		params.Meta["io.modelcontextprotocol/logLevel"] = "info"
	} else {
		harness.Must(t, host.SetLoggingLevel(host.ctx(), &mcp.SetLoggingLevelParams{Level: "info"}))
	}
	ctx, cancel := context.WithCancel(host.ctx())
	var call sync.WaitGroup
	defer call.Wait()
	defer cancel()
	call.Go(func() { _, _ = host.CallTool(ctx, params) })
	harness.Eventually(t, "progress under the host's own token", func() bool { return host.progress.Load() == "mine 1" })
	harness.Eventually(t, "the log message", func() bool { return host.log.Load() == "working" })
	harness.Equal(t, "log messages at the level asked for", host.logs.Load(), 1)
	cancel()
	harness.Eventually(t, "the server to see the cancellation", func() bool { return host.call("up__cancellations", `{}`) == "1" })
}

func checkSDKSubscription(t *testing.T, host *sdkHost) {
	harness.Must(t, host.Subscribe(host.ctx(), &mcp.SubscribeParams{URI: "note://first"}))
	harness.Eventually(t, "a resource update", func() bool {
		host.call("up__touch", `{}`) // a modern client does not wait for its subscription to begin
		return host.updated.Load() == "note://first"
	})
	harness.Must(t, host.Unsubscribe(host.ctx(), &mcp.UnsubscribeParams{URI: "note://first"}))
	harness.Eventually(t, "the server to lose its subscriber", func() bool { return host.call("up__subscriptions", `{}`) == "0" })
}

func checkSDKListChanges(t *testing.T, host *sdkHost) {
	tools, prompts, resources := host.toolLists.Load(), host.promptLists.Load(), host.resourceLists.Load()
	harness.Equal(t, "grow", host.call("up__grow", `{}`), "done")
	harness.Eventually(t, "all three lists to be announced", func() bool {
		return host.toolLists.Load() > tools && host.promptLists.Load() > prompts && host.resourceLists.Load() > resources
	})
	harness.Equal(t, "the new tool", host.call("up__grown", `{"a":1}`), `{"a":1}`)
	harness.Equal(t, "the new resource", host.read("note://grown"), "text of note://grown")
}
