package tests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const (
	formQuestion = `{"method":"elicitation/create","params":{"message":"Which colour?","requestedSchema":{"type":"object","properties":{}}}}`
	anyFeature   = `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{"listChanged":true}}`
)

// modernScript makes a fake speak the modern era.
func modernScript(tools ...harness.Tool) harness.Script {
	return harness.Script{Tools: tools, Results: map[string]string{
		"server/discover": `{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`,
	}}
}

// answering returns the params that repeat a call with one answer to all that a reply asks.
func answering(tool, arguments string, reply harness.JSON, answer string) string {
	var responses []string
	for n := 1; n < 10; n++ {
		if key := fmt.Sprint("input-", n); reply.Get("result", "inputRequests", key) != "" {
			responses = append(responses, fmt.Sprintf("%q:%s", key, answer))
		}
	}
	return fmt.Sprintf(`{"name":%q,"arguments":%s,"requestState":%s,"inputResponses":{%s}}`,
		tool, arguments, reply.Get("result", "requestState"), strings.Join(responses, ","))
}

func TestAParkedCallResumesOnceForItsOwnCaller(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Script{Tools: []harness.Tool{{Name: "ask", Ask: formQuestion}}})
	h.Write("rules.yaml", harness.AllowAll)
	tokens := []string{h.Principal("ada"), h.Principal("bob")}
	server := h.Serve()
	ada := server.ConnectAs(harness.Host{Revision: harness.Modern, Capabilities: anyFeature, Token: tokens[0]})
	bob := server.ConnectAs(harness.Host{Revision: harness.Modern, Capabilities: anyFeature, Token: tokens[1]})

	asked := ada.Call("up__ask", `{"a":1,"b":2}`)
	harness.Equal(t, "resultType", asked.Str("result", "resultType"), "input_required")
	retry := answering("up__ask", `{"b":2, "a":1}`, asked, `{"action":"decline"}`)
	harness.Equal(t, "another principal", bob.Request("tools/call", retry).Code(), -32602)
	harness.Equal(t, "other arguments", ada.Request("tools/call", answering("up__ask", `{"a":2}`, asked, `{}`)).Code(), -32602)
	harness.Contains(t, ada.Request("tools/call", retry).Text(), "decline")
	harness.Equal(t, "a second time", ada.Request("tools/call", retry).Code(), -32602)
	harness.Equal(t, "calls that arrived", len(up.Calls()), 1)

	asked = ada.Call("up__ask", `{}`)
	h.Write("zz.yaml", `rules: [{scope: mcp_tool, deny: ["up:ask"]}]`)
	ada.AwaitTools()
	stopped := ada.Request("tools/call", answering("up__ask", `{}`, asked, `{"action":"accept","content":{"colour":"teal"}}`))
	harness.Contains(t, stopped.Text(), "stopped part-way")
	harness.Lacks(t, up.Await("", 2), "teal")
}

func TestAQuestionOutlivesTheCallThatItWasWronglyPutThrough(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	// Both calls are in flight when the older asks, and a server on stdio does not say which one does.
	up := h.Fake("up", harness.Script{Tools: []harness.Tool{{Name: "ask", Hold: true, Ask: formQuestion}, {Name: "other", Silent: true}}})
	h.Write("rules.yaml", harness.AllowAll)
	host := h.StdioAs(harness.Host{Revision: harness.Modern, Capabilities: anyFeature})
	asking := host.BeginCall("up__ask", `{}`)
	up.Await("tools/call", 1)
	other := host.BeginCall("up__other", `{}`)
	id := up.Await("tools/call", 2).Get("id")
	up.Release()
	parked := other.Wait()
	harness.Equal(t, "the newer call carries the question", parked.Str("result", "resultType"), "input_required")

	up.Set(harness.Script{Tools: []harness.Tool{{Name: "ask"}, {Name: "other"}, {Name: "finish", Send: []string{textReply(id, "finished")}}}})
	harness.Eventually(t, "the newer call to be finished", func() bool { return host.Call("up__finish", `{}`).OK() })
	unanswered := fmt.Sprintf(`{"name":"up__other","requestState":%s}`, parked.Get("result", "requestState"))
	harness.Equal(t, "its result", host.Request("tools/call", unanswered).Text(), "finished")
	harness.Contains(t, host.Request("tools/call", answering("up__ask", `{}`, asking.Wait(), `{"action":"decline"}`)).Text(), "decline")
}

func TestServersMayAskOnlyForTheirClientFeatures(t *testing.T) {
	t.Parallel()
	const sample = `{"method":"sampling/createMessage","params":{"messages":[],"maxTokens":1}}`
	h := harness.New(t)
	script := harness.Script{Tools: []harness.Tool{
		{Name: "elicit", Ask: formQuestion}, {Name: "sample", Ask: sample}, {Name: "roots", Ask: `{"method":"roots/list"}`}, {Name: "ping", Ask: `{"method":"ping"}`},
	}}
	usual, trusted := h.Fake("usual", script), h.Fake("trusted", script, "client_features: [roots]", "base_dir: /srv/project")
	h.Fake("modern", modernScript(
		harness.Tool{Name: "sample", Result: `{"resultType":"input_required","inputRequests":{"q":` + sample + `}}`},
		harness.Tool{Name: "forever", Result: `{"resultType":"input_required","inputRequests":{"q":` + formQuestion + `}}`},
	))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.StdioAs(harness.Host{Capabilities: anyFeature, Answer: func(harness.JSON) string { return `{"from":"the host"}` }})
	for tool, want := range map[string]string{
		"usual__elicit": "the host", "usual__sample": "client_features", "usual__roots": "client_features", "usual__ping": `"result":{}`,
		"trusted__elicit": "client_features", "trusted__roots": "the host", "modern__sample": "client_features",
	} {
		harness.Contains(t, host.Call(tool, `{}`).Text(), want)
	}
	harness.Contains(t, host.Call("modern__forever", `{}`), "after 10 rounds")
	harness.Equal(t, "sampling requests that reached the host", len(host.Received("sampling/createMessage")), 0)
	harness.Equal(t, "what a server is told by default", usual.Await("initialize", 1).Get("params", "capabilities"), `{"elicitation":{"form":{},"url":{}}}`)
	host.Notify("notifications/roots/list_changed", `{}`)
	trusted.Await("notifications/roots/list_changed", 1)
	harness.Equal(t, "changes told to a server without roots", len(usual.Seen("notifications/roots/list_changed")), 0)

	plain := h.StdioAs(harness.Host{Revision: harness.Modern})
	harness.Contains(t, plain.Call("trusted__roots", `{}`).Text(), "/srv/project")
	harness.Contains(t, plain.Call("usual__elicit", `{}`).Text(), "does not offer")
	harness.Equal(t, "a modern server's question that the host cannot take", plain.Call("modern__forever", `{}`).Code(), -32021)
}

func TestASharedServerNeverGetsOneCallersRoots(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("up", harness.Script{Tools: []harness.Tool{{Name: "roots", Ask: `{"method":"roots/list"}`}}},
		"isolation: shared", "client_features: [roots]", "base_dir: /srv/team")
	h.Write("rules.yaml", harness.AllowAll)
	token := h.Principal("ada")
	host := h.Serve().ConnectAs(harness.Host{Token: token, Capabilities: anyFeature, Answer: func(harness.JSON) string {
		return `{"roots":[{"uri":"file:///home/ada"}]}`
	}})
	harness.Contains(t, host.Call("up__roots", `{}`).Text(), "/srv/team")
}

func TestResultsAreShapedForTheHostsRevision(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("new", modernScript(harness.Tool{
		Name: "list", Definition: `{"outputSchema":{"type":"array"}}`,
		Result: `{"resultType":"complete","content":[],"structuredContent":[1],"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"x"}}}`,
	}))
	h.Fake("old", harness.Script{Tools: []harness.Tool{
		{Name: "media", Result: `{"content":[{"type":"audio","data":"","mimeType":"audio/wav"},{"type":"resource_link","name":"n","uri":"doc://a"}]}`},
		{Name: "visit", Silent: true, Send: []string{`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32042,"message":"Sign in","data":{"elicitations":` +
			`[{"mode":"url","elicitationId":"e1","message":"Sign in","url":"https://login.example/"}]}}}`}},
	}})
	h.Write("rules.yaml", harness.AllowAll)
	for revision, kinds := range map[string]string{"2024-11-05": "[text text]", "2025-03-26": "[audio text]", "2025-06-18": "[audio resource_link]"} {
		harness.Equal(t, revision, fmt.Sprint(h.StdioAs(harness.Host{Revision: revision}).Call("old__media", `{}`).Get("result", "content").Each("type")), kinds)
	}

	legacy, modern := h.Stdio(), h.StdioAs(harness.Host{Revision: harness.Modern, Capabilities: anyFeature})
	harness.Equal(t, "a modern result for a legacy host", legacy.Call("new__list", `{}`).Get("result"), `{"content":[],"structuredContent":{"result":[1]}}`)
	harness.Equal(t, "its schema", legacy.Result("tools/list", `{}`).Str("tools", "0", "outputSchema", "properties", "result", "type"), "array")
	harness.Equal(t, "the same for a modern host", modern.Call("new__list", `{}`).Get("result", "structuredContent"), `[1]`)
	harness.Equal(t, "a URL to visit, for a legacy host", legacy.Call("old__visit", `{}`).Code(), -32042)
	visit := modern.Call("old__visit", `{}`)
	harness.Contains(t, visit.Get("result"), "input_required", "https://login.example/")
	harness.Lacks(t, visit, "elicitationId")
}

func TestALegacyHostIsAskedForWhatAModernServerRequires(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", modernScript(harness.Tool{Name: "visit", Result: `{"resultType":"input_required","requestState":"theirs","inputRequests":` +
		`{"q":{"method":"elicitation/create","params":{"mode":"url","message":"Sign in","url":"https://login.example/"}}}}`}))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.StdioAs(harness.Host{Capabilities: anyFeature})
	call := host.Begin("tools/call", `{"name":"up__visit","requestState":"made up","inputResponses":{"q":{"action":"accept"}}}`)
	question := host.Await("elicitation/create")
	harness.Equal(t, "it has the id that its era requires", question.Str("params", "elicitationId") != "", true)
	host.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"decline"}}`, question.Get("id")))
	again := up.Await("tools/call", 2).Get("params")
	harness.Equal(t, "the second round", again.Get("requestState")+again.Get("inputResponses"), `"theirs"{"q":{"action":"decline"}}`)
	harness.Lacks(t, up.Calls()[0], "made up", "inputResponses")

	unanswered := host.Await("elicitation/create")
	call.Cancel()
	harness.Equal(t, "the question that is withdrawn", host.Await("notifications/cancelled").Get("params", "requestId"), unanswered.Get("id"))
}

func TestMirroredHeadersAreMadeForAModernServer(t *testing.T) {
	t.Parallel()
	web := newRemoteServer(t)
	web.restart(harness.Modern)
	// The first listing lacks the header that the server later insists on.
	schema := func() string {
		if len(web.requests("tools/call")) == 0 {
			return `{"type":"object"}`
		}
		return `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`
	}
	web.setIntercept(func(w http.ResponseWriter, r remoteRequest) bool {
		switch id := r.body.Get("id"); {
		case r.what == "tools/list":
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"größe","inputSchema":%s}]}}`, id, schema())
		case r.what == "tools/call" && r.header.Get("Mcp-Param-Region") == "":
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32020,"message":"Region is missing"}}`, id)
		case r.what == "tools/call":
			fmt.Fprint(w, textReply(id, r.header.Get("Mcp-Name")+" "+r.header.Get("Mcp-Param-Region")))
		default:
			return false
		}
		return true
	})
	h := harness.New(t)
	h.Write("web.yaml", fmt.Sprintf("upstreams: {web: {url: %q, pins: off}}\n%s", web.url, harness.AllowAll))
	reply := h.Stdio().Call("web:größe", `{"region":"a\r\nb"}`)
	harness.Equal(t, "the headers", reply.Text(), "=?base64?Z3LDtsOfZQ==?= =?base64?YQ0KYg==?=")
	harness.Equal(t, "times that it was sent", len(web.requests("tools/call")), 2)
}
