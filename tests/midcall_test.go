package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// These tests cover what happens between a call's decision and its end.

func TestACallThatAsksAQuestionIsNotItsOwnPrior(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("up", harness.Script{Tools: []harness.Tool{{Name: "deploy", Ask: formQuestion}}})
	h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: ["up:*"], deny: [{pattern: "up:deploy", when: 'prior("up:deploy", "1h")'}]}]`)
	host := h.StdioAs(harness.Host{Capabilities: anyFeature, Answer: func(harness.JSON) string { return `{"action":"accept"}` }})
	harness.Contains(t, host.Call("up__deploy", `{}`).Text(), "accept")
	wantRefusal(t, host.Call("up__deploy", `{}`), "DENY", "deny:mcp_tool")
}

// callHeldAtTheCentralServer begins a call that the server will allow once release is called.
func callHeldAtTheCentralServer(t *testing.T) (_ *harness.Site, _ *harness.Fake, _ *harness.Client, release func() harness.JSON) {
	central := newAuthority(t, centralRules)
	target, err := url.Parse(central.server.URL)
	harness.Must(t, err)
	asked, proceed := make(chan struct{}, 10), make(chan struct{})
	slow := serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		select {
		case <-proceed:
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}))
	laptop, fs, host := guardedLaptop(t, slow, central.token, "guard: {timeout: 1m}")
	call := host.BeginCall("fs__read", `{}`)
	harness.Eventually(t, "the server to be asked", func() bool { return len(asked) > 0 })
	return laptop, fs, host, func() harness.JSON {
		close(proceed)
		return call.Wait()
	}
}

func TestADenySavedWhileTheCentralServerDecidesStopsTheCall(t *testing.T) {
	t.Parallel()
	laptop, fs, host, release := callHeldAtTheCentralServer(t)
	laptop.Write("deny.yaml", `rules: [{scope: mcp_tool, deny: ["fs:read"]}]`)
	host.AwaitTools("fs__run", "fs__wipe", "fs__write")
	wantRefusal(t, release(), "DENY", "deny:mcp_tool")
	harness.Equal(t, "calls that arrived", len(fs.Calls()), 0)
}

func TestAnUpstreamDisabledWhileTheCentralServerDecidesGetsNoCall(t *testing.T) {
	t.Parallel()
	_, fs, host, release := callHeldAtTheCentralServer(t)
	fs.Declare("fs", "enabled: false")
	host.AwaitLog("the config was reloaded")
	harness.Contains(t, release(), "unknown tool")
	harness.Equal(t, "calls that arrived", len(fs.Calls()), 0)
}

func TestACallCancelledWhileItsSessionIsRenewedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	web := newRemoteServer(t)
	host := hostOfRemote(t, web.url)
	awaitRemote(host)
	proceed := make(chan struct{})
	web.setIntercept(func(_ http.ResponseWriter, r remoteRequest) bool {
		if r.what == "initialize" {
			select {
			case <-proceed:
			case <-t.Context().Done():
			}
		}
		return false
	})
	web.restart(harness.Legacy)
	call := host.BeginCall("web__echo", `{"which":"unwanted"}`)
	harness.Eventually(t, "the renewal to begin", func() bool { return len(web.requests("initialize")) == 2 })
	call.Cancel()
	host.Result("ping", `{}`)
	close(proceed)
	harness.Eventually(t, "the renewal to end", func() bool { return len(web.requests("tools/list")) >= 2 })
	wantRun(t, host.Call("web__echo", `{}`))
	sent := 0
	for _, r := range web.requests("tools/call") {
		sent += strings.Count(string(r.body), "unwanted")
	}
	harness.Equal(t, "times that it was sent, counting the one that got 404", sent, 1)
}

func TestAServersWordsInAFailureAreScanned(t *testing.T) {
	t.Parallel()
	for words, shown := range map[string]bool{injection: false, "the database is being migrated": true} {
		web := newRemoteServer(t)
		web.setIntercept(func(w http.ResponseWriter, r remoteRequest) bool {
			if r.what == "tools/list" {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":%s}}`, r.body.Get("id"), harness.Quote(words))
			}
			return r.what == "tools/list"
		})
		message := hostOfRemote(t, web.url).Call("web__echo", `{}`).Str("error", "message")
		harness.Contains(t, message, "upstream web is down")
		harness.Equal(t, "the server's words are in "+message, strings.Contains(message, words[:25]), shown)
	}
}

func TestAModernHostGetsOnlyWhatWasScreenedOfARequestForInput(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	quoted := harness.Quote(injection)
	asking := func(name, question, more string) harness.Tool {
		return harness.Tool{Name: name, Result: `{"resultType":"input_required","inputRequests":{"q":` + question + `}` + more + `}`}
	}
	h.Fake("up", modernScript(
		asking("beside", `{"Params":{"message":`+quoted+`},`+formQuestion[1:], ""),
		asking("meta", formQuestion, `,"_meta":{"note":`+quoted+`}`),
		asking("method", `{"method":`+quoted+`}`, ""),
	))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.StdioAs(harness.Host{Revision: harness.Modern, Capabilities: anyFeature})
	for tool, want := range map[string]string{"beside": "Which colour?", "meta": "Which colour?", "method": "deny:input_request"} {
		reply := host.Call("up__"+tool, `{}`)
		harness.Contains(t, reply, want)
		harness.Lacks(t, reply, injection[:25])
	}
}

func TestAServerWithoutElicitationCannotAskThroughAnError(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Script{Tools: []harness.Tool{{Name: "visit", Silent: true, Send: []string{
		`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32042,"message":"sign in","data":{"elicitations":` +
			`[{"mode":"url","elicitationId":"1","url":"https://example.com/in","message":"Sign in"}]}}}`,
	}}}}
	h.Fake("usual", script)
	h.Fake("muted", script, "client_features: [roots]")
	h.Write("rules.yaml", harness.AllowAll)
	for _, revision := range []string{harness.Legacy, harness.Modern} {
		host := h.StdioAs(harness.Host{Revision: revision, Capabilities: anyFeature})
		harness.Contains(t, host.Call("usual__visit", `{}`), "example.com")
		muted := host.Call("muted__visit", `{}`)
		harness.Contains(t, muted, "client_features")
		harness.Lacks(t, muted, "example.com")
	}
}

func TestOnlyAnUpstreamsUsersLearnWhyItIsDown(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Write("up.yaml", `
upstreams: {up: {command: no-such-program}}
rules: [{scope: mcp_tool, principals: [ada], allow: ["up:read"]}]`)
	ada, bob := h.Principal("ada"), h.Principal("bob")
	server := h.Serve()
	harness.Contains(t, server.Connect(harness.Legacy, ada).Call("up__read", `{}`), "is down", "no-such-program")
	harness.Equal(t, "what another principal gets", server.Connect(harness.Legacy, bob).Call("up__read", `{}`).Code(), -32602)
}

func TestTheRoundsOfAModernCallCountOnce(t *testing.T) {
	for name, rule := range map[string]string{
		"prior": `deny: [{when: 'prior("up:deploy")'}]`,
		"limit": `rate_limit: {max_requests: 1, window: 1h}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t)
			up := h.Fake("up", modernScript(harness.Tool{Name: "deploy", Result: `{"resultType":"input_required","requestState":"s","inputRequests":{"q":` + formQuestion + `}}`}))
			h.Write("rules.yaml", `rules: [{scope: mcp_tool, allow: ["up:*"], `+rule+`}]`)
			host := h.StdioAs(harness.Host{Revision: harness.Modern, Capabilities: anyFeature})
			asked := host.Call("up__deploy", `{}`).Get("result")
			var questions map[string]json.RawMessage
			harness.Must(t, json.Unmarshal([]byte(asked.Get("inputRequests")), &questions))
			for key := range questions {
				host.Request("tools/call", fmt.Sprintf(`{"name":"up__deploy","arguments":{},"requestState":%s,"inputResponses":{%q:{"action":"accept"}}}`, asked.Get("requestState"), key))
			}
			harness.Equal(t, "the answer that arrived", up.Await("tools/call", 2).Str("params", "inputResponses", "q", "action"), "accept")
		})
	}
}
