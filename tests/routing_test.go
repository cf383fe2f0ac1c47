package tests

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// libraryScript is a server whose every resource reads as its name.
func libraryScript(name string, uris ...string) harness.Script {
	var resources []string
	for _, uri := range uris {
		resources = append(resources, fmt.Sprintf(`{"uri":%q,"name":"r"}`, uri))
	}
	return harness.Script{Results: map[string]string{
		"resources/list": `{"resources":[` + strings.Join(resources, ",") + `]}`,
		"resources/read": fmt.Sprintf(`{"contents":[{"uri":%q,"text":%q}]}`, uris[0], name),
		"prompts/list":   `{"prompts":[{"name":"open"},{"name":"closed"},{"name":"fetch"}]}`,
		"prompts/get":    `{"messages":[]}`,
	}}
}

func readResource(host *harness.Client, uri string) harness.JSON {
	return host.Request("resources/read", `{"uri":`+harness.Quote(uri)+`}`)
}

func TestURIsChangeOnlyWhenUpstreamsCollideAndStayReadable(t *testing.T) {
	t.Parallel()
	harness.EachHost(t, func(t *testing.T, h *harness.Site, connect func(harness.Host) *harness.Client) {
		fakes := map[string]*harness.Fake{}
		for _, name := range []string{"a", "b"} {
			fakes[name] = h.Fake(name, libraryScript(name, "doc://both", "doc://only-"+name).With(harness.Tool{
				Name: "links", Definition: `{"_meta":{"ui":{"resourceUri":"ui://panel"}}}`,
				Result: `{"content":[{"type":"resource_link","name":"l","uri":"doc://both"},{"type":"resource_link","name":"l","uri":"doc://unlisted"}]}`,
			}))
		}
		h.Write("rules.yaml", harness.AllowAll)
		host := connect(harness.Host{})
		host.AwaitTools("a__links", "b__links")
		harness.Equal(t, "the list", fmt.Sprint(host.Result("resources/list", `{}`).Get("resources").Each("uri")),
			"[doc://only-a doc://only-b mcp-gateway://a/doc://both mcp-gateway://b/doc://both]")

		tools := host.Result("tools/list", `{}`).Get("tools").Items()
		for i, name := range []string{"a", "b"} {
			app := tools[i].Str("_meta", "ui", "resourceUri")
			harness.Equal(t, "the app keeps its scheme", strings.HasPrefix(app, "ui://"), true)
			for _, uri := range append(host.Call(name+"__links", `{}`).Get("result", "content").Each("uri"), app, "doc://only-"+name) {
				harness.Equal(t, uri, readResource(host, uri).Str("result", "contents", "0", "text"), name)
			}
			var asked []string
			for _, read := range fakes[name].Seen("resources/read") {
				asked = append(asked, read.Str("params", "uri"))
			}
			harness.Equal(t, "what the server was asked", fmt.Sprint(asked), "[doc://both doc://unlisted ui://panel doc://only-"+name+"]")
		}
		harness.Equal(t, "a URI that names neither", readResource(host, "doc://both").Code(),
			map[string]int{harness.Legacy: -32002, harness.Modern: -32602}[host.Revision])
	})
}

func TestResourcesAndPromptsAreGoverned(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", libraryScript("up", "doc://open", "doc://closed"))
	h.Write("rules.yaml", `
tool_scope_map: [{pattern: "up:fetch", kind: prompt, scope: network, project: [{url: args.url}]}]
rules:
  - {scope: mcp_resource, allow: ["up:doc://open", "up:file:*"]}
  - {scope: mcp_prompt, allow: ["up:open", "up:fetch"]}
  - {scope: filesystem, allow: [{action: read, paths: ["/srv/public/**"]}]}
  - {scope: network, allow: [{domain: docs.example}]}`)
	host := h.Stdio()
	harness.Equal(t, "a prompt", host.Request("prompts/get", `{"name":"up__open"}`).OK(), true)
	harness.Equal(t, "resources", fmt.Sprint(host.Result("resources/list", `{}`).Get("resources").Each("uri")), "[doc://open]")
	harness.Equal(t, "prompts", fmt.Sprint(host.Result("prompts/list", `{}`).Get("prompts").Each("name")), "[up__fetch up__open]")
	for _, c := range []struct {
		method, params string
		code           int
	}{
		{"resources/read", `{"uri":"doc://open"}`, 0},
		{"resources/read", `{"uri":"file:///srv/public/a"}`, 0},
		{"prompts/get", `{"name":"up__fetch","arguments":{"url":"https://docs.example/"}}`, 0},
		{"completion/complete", `{"ref":{"type":"ref/prompt","name":"up__open"},"argument":{"name":"a","value":""}}`, 0},
		{"resources/read", `{"uri":"doc://closed"}`, -31001},
		{"resources/read", `{"uri":"mcp-gateway://up/doc://closed"}`, -31001},
		{"resources/read", `{"uri":"file:///srv/public/%2e%2e/private"}`, -31001},
		{"resources/subscribe", `{"uri":"doc://closed"}`, -31001},
		{"prompts/get", `{"name":"up__closed"}`, -31001},
		{"prompts/get", `{"name":"up__fetch","arguments":{"url":"https://other.example/"}}`, -31001},
		{"completion/complete", `{"ref":{"type":"ref/prompt","name":"up__closed"},"argument":{"name":"a","value":""}}`, -31001},
	} {
		harness.Equal(t, c.method+" "+c.params, host.Request(c.method, c.params).Code(), c.code)
	}
	harness.Equal(t, "reads, prompts and subscriptions that arrived",
		fmt.Sprint(len(up.Seen("resources/read")), len(up.Seen("prompts/get")), len(up.Seen("resources/subscribe"))), "2 2 0")

	host.Revision = harness.Modern
	host.Begin("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["doc://closed","doc://open"]}}`)
	honoured := host.Await("notifications/subscriptions/acknowledged").Get("params", "notifications")
	harness.Equal(t, "what a listen stream gets", honoured, `{"resourceSubscriptions":["doc://open"]}`)
}

func TestASubscriptionIsSharedAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	const updated = "notifications/resources/updated"
	h := harness.New(t)
	up := h.Fake("up", libraryScript("up", "doc://a").With(harness.Tool{Name: "crash", Exit: true},
		harness.Tool{Name: "touch", Send: []string{`{"jsonrpc":"2.0","method":"` + updated + `","params":{"uri":"doc://a"}}`}}), "isolation: shared")
	h.Write("rules.yaml", harness.AllowAll)
	tokens := []string{h.Principal("ada"), h.Principal("bob"), h.Principal("eve")}
	server := h.Serve()
	ada, bob, eve := server.Connect(harness.Legacy, tokens[0]), server.Connect(harness.Modern, tokens[1]), server.Connect(harness.Legacy, tokens[2])
	ada.Result("resources/subscribe", `{"uri":"doc://a"}`)
	bob.AwaitTools("up__crash", "up__touch")
	listening := bob.Begin("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["doc://a"]}}`)
	bob.Await("notifications/subscriptions/acknowledged")
	harness.Equal(t, "subscriptions at the server", len(up.Seen("resources/subscribe")), 1)

	eve.Call("up__crash", `{}`)
	up.Await("resources/subscribe", 2)
	harness.Eventually(t, "the restart", func() bool { return eve.Call("up__touch", `{}`).OK() })
	harness.Equal(t, "the legacy host's update", ada.Await(updated).Get("params"), `{"uri":"doc://a"}`)
	harness.Equal(t, "the modern host's tag", bob.Await(updated).Get("params", "_meta", "io.modelcontextprotocol/subscriptionId"), listening.ID)
	harness.Equal(t, "updates to who did not subscribe", len(eve.Received(updated)), 0)
	harness.Equal(t, "list changes that the stream did not ask for", len(bob.Received(toolsChanged)), 0)

	ada.Result("resources/unsubscribe", `{"uri":"doc://a"}`)
	harness.Equal(t, "unsubscriptions while one subscriber is left", len(up.Seen("resources/unsubscribe")), 0)
	listening.Cancel()
	up.Await("resources/unsubscribe", 1)
}

func TestAListenStreamPromisesOnlyWhatItGetsAndEndsInGoodOrder(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := libraryScript("up", "doc://a")
	script.Results["initialize"] = `{"protocolVersion":"2025-11-25","capabilities":{"resources":{}}}`
	h.Fake("up", script)
	h.Write("rules.yaml", harness.AllowAll)
	host := h.StdioAs(harness.Host{Revision: harness.Modern})
	harness.Equal(t, "a read", readResource(host, "doc://a").OK(), true)
	listening := host.Begin("subscriptions/listen", `{"notifications":{"promptsListChanged":true,"resourceSubscriptions":["doc://a"]}}`)
	harness.Equal(t, "what is honoured", host.Await("notifications/subscriptions/acknowledged").Get("params", "notifications"), `{"promptsListChanged":true}`)
	harness.Must(t, host.Stdin.Close())
	harness.Equal(t, "its last message", listening.Wait().Get("result", "_meta", "io.modelcontextprotocol/subscriptionId"), listening.ID)
}

func TestEveryExposedNameIsValidAndReachesItsTool(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("long", 20)
	names := []string{"a.b", "a_b", "a/b", "größe", long + "1", long + "2", "same"}
	h := harness.New(t)
	one, two := h.Fake("one", harness.Tools(names...), "prefix: false"), h.Fake("two", harness.Tools("same", "one__same"), "prefix: false")
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	harness.Eventually(t, "every tool", func() bool { return len(host.Tools()) == len(names)+2 })
	for _, name := range host.Tools() {
		harness.Equal(t, name, regexp.MustCompile(`^[A-Za-z0-9_-]{1,55}$`).MatchString(name) && host.Call(name, `{}`).OK(), true)
	}
	called := func(f *harness.Fake) (names []string) {
		for _, call := range f.Calls() {
			names = append(names, call.Str("name"))
		}
		return slices.Sorted(slices.Values(names))
	}
	harness.Equal(t, "calls to one", fmt.Sprint(called(one)), fmt.Sprint(slices.Sorted(slices.Values(names))))
	harness.Equal(t, "calls to two", fmt.Sprint(called(two)), "[one__same same]")
	harness.Contains(t, host.Call("two__sam", `{}`), "did you mean two__same")
}

func TestAToolCallMayFollowItsAnnouncementAtOnce(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Script{Tools: []harness.Tool{{Name: "announce", Send: []string{`{"jsonrpc":"2.0","method":"` + toolsChanged + `"}`}}}}
	up := h.Fake("up", script)
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools("up__announce")
	for n := range 5 {
		name := fmt.Sprint("new", n)
		up.Set(script.With(harness.Tool{Name: name}))
		host.Call("up__announce", `{}`)
		harness.Equal(t, name, host.Call("up__"+name, `{}`).Text(), `{}`)
	}
}
