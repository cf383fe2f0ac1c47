package tests

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const (
	initializeFrame = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"x","version":"1"}}}`
	pingFrame       = `{"jsonrpc":"2.0","id":"ping","method":"ping"}`
)

// statusFor returns the status of a ping in the host's session, with any headers replaced.
func statusFor(server *harness.Server, host *harness.Client, headers ...string) int {
	return server.Do("POST", "/mcp", pingFrame, append(host.Headers(pingFrame), headers...)...).Status
}

func TestServeChecksTokenOriginAndHost(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Write("http.yaml", `http: {allowed_origins: ["https://app.example"], allowed_hosts: [mcp.example]}`)
	token := h.Principal("ada")
	server := h.Serve()
	host := server.Connect(harness.Legacy, token)
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Authorization", "", 401}, {"Authorization", "Bearer " + token + "x", 401}, {"Authorization", "Basic " + token, 401},
		{"Authorization", "bearer " + token, 200},
		{"Origin", "https://app.example", 200}, {"Origin", server.URL, 200},
		{"Origin", "https://other.example", 403}, {"Origin", "http://app.example", 403}, {"Origin", "null", 403}, {"Origin", "http://127.0.0.1:1", 403},
		{"Host", "localhost:1", 200}, {"Host", "MCP.example:443", 200},
		{"Host", "other.example", 403}, {"Host", "localhost.other.example", 403},
		{"Content-Type", "text/plain", 415}, {"Content-Type", "application/json; charset=utf-8", 200},
		{"Mcp-Session-Id", "", 400}, {"Mcp-Session-Id", "unknown", 404},
		{"Mcp-Protocol-Version", "", 200}, {"Mcp-Protocol-Version", "1999-01-01", 400},
	} {
		harness.Equal(t, c.header+": "+c.value, statusFor(server, host, c.header, c.value), c.status)
	}
	refused := server.Do("POST", "/mcp?access_token="+token, initializeFrame)
	harness.Equal(t, "a token in the URL", refused.Status, 401)
	harness.Contains(t, refused.Header.Get("WWW-Authenticate"), "Bearer")
	preflight := server.Do("OPTIONS", "/mcp", "", "Origin", "https://app.example", "Access-Control-Request-Headers", "authorization")
	harness.Equal(t, "preflight", fmt.Sprint(preflight.Status, " ", preflight.Header.Get("Access-Control-Allow-Origin")), "204 https://app.example")
	for _, probe := range []string{"/healthz", "/readyz"} {
		harness.Equal(t, probe, server.Do("GET", probe, "", "Host", "pod.cluster.example").Status, 200)
	}
	harness.Lacks(t, server.Stderr(), token)
}

func TestAnonymousAccessIsRefusedOffLoopback(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Write("http.yaml", "http: {anonymous: true}")
	result := h.Run("serve", "--listen", "192.0.2.1:0") // no machine has this address, so nothing is bound either way
	harness.Equal(t, "exit status", result.Code, 1)
	harness.Contains(t, result.Stderr, "loopback only")
}

func TestModernRequestsMustMirrorTheirBody(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Script{Tools: []harness.Tool{{
		Name: "query", Definition: `{"inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`,
	}}})
	h.Write("rules.yaml", "http: {anonymous: true}\n"+harness.AllowAll)
	server := h.Serve()
	host := server.Connect(harness.Modern, "")
	call := host.Frame("1", "tools/call", `{"name":"up__query","arguments":{"region":"zürich"}}`)
	post := func(frame string, headers ...string) harness.Response {
		return server.Do("POST", "/mcp", frame, append(host.Headers(harness.JSON(frame)), headers...)...)
	}
	const region, encoded = "Mcp-Param-Region", "=?base64?esO8cmljaA==?="
	for _, headers := range [][]string{
		{}, {region, "bern"}, {region, encoded, "Mcp-Name", "up__other"}, {region, encoded, "Mcp-Method", ""},
		{region, encoded, "Mcp-Protocol-Version", harness.Legacy},
	} {
		response := post(call, headers...)
		harness.Equal(t, fmt.Sprint(headers), fmt.Sprint(response.Status, response.Body.Code()), "400 -32020")
	}
	good := post(call, region, encoded)
	harness.Equal(t, "with every header", good.Body.Str("result", "resultType"), "complete")
	harness.Equal(t, "a session id", good.Header.Get("Mcp-Session-Id"), "")
	harness.Equal(t, "calls that arrived", len(up.Calls()), 1)
	harness.Equal(t, "a removed method", post(host.Frame("1", "logging/setLevel", `{"level":"info"}`)).Status, 404)
	harness.Equal(t, "GET", server.Do("GET", "/mcp", "").Status, 405)
	list := host.Result("tools/list", `{}`)
	harness.Equal(t, "cache fields", list.Get("ttlMs")+list.Get("cacheScope"), `0"private"`)
}

func TestServeSpeaksTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewUnstartedServer(nil) // it has a certificate for 127.0.0.1, and a client that trusts it
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	harness.Must(t, err)
	h := harness.New(t)
	save := func(name, kind string, der []byte) string {
		return harness.WriteFile(t, filepath.Join(h.Dir, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	h.Write("tls.yaml", fmt.Sprintf("http: {tls: {cert: %q, key: %q}}", save("cert.pem", "CERTIFICATE", donor.Certificate().Raw), save("key.pem", "PRIVATE KEY", key)))
	h.Fake("up", harness.Tools("echo"))
	h.Write("rules.yaml", harness.AllowAll)
	token := h.Principal("ada")
	server := h.Serve()
	server.HTTP = donor.Client()
	harness.Contains(t, server.URL, "https://")
	for _, revision := range []string{harness.Legacy, harness.Modern} {
		harness.Equal(t, revision, server.Connect(revision, token).Call("up__echo", `{}`).Text(), `{}`)
	}

	save("key.pem", "PRIVATE KEY", []byte("not a key"))
	broken := h.Run("serve", "--listen", "127.0.0.1:0")
	harness.Equal(t, "exit status with a broken key", broken.Code, 1)
	harness.Contains(t, broken.Stderr, "http.tls")
}

func TestServeBoundsBodiesSessionsAndStreams(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Write("http.yaml", "http: {anonymous: true, max_sessions: 2}\ngateway: {max_request_bytes: 100000}")
	server := h.Serve()
	first, second := server.Connect(harness.Legacy, ""), server.Connect(harness.Legacy, "")
	large := server.Do("POST", "/mcp", pingFrame+strings.Repeat(" ", 100_000), first.Headers("")...)
	harness.Equal(t, "a large body", fmt.Sprint(large.Status, large.Body.Code()), "413 -32600")
	broken := server.Do("POST", "/mcp", `{"jsonrpc":`, first.Headers("")...)
	harness.Equal(t, "a broken body", fmt.Sprint(broken.Status, broken.Body.Code()), "400 -32700")

	full := server.Do("POST", "/mcp", initializeFrame)
	harness.Equal(t, "a third session", full.Status, 503)
	harness.Contains(t, full.Body, "http.max_sessions")
	harness.Contains(t, server.Connect(harness.Modern, "").Request("subscriptions/listen", `{"notifications":{}}`), "http.max_sessions")

	harness.Equal(t, "DELETE", server.Do("DELETE", "/mcp", "", first.Headers("")...).Status, 204)
	harness.Equal(t, "the ended session", statusFor(server, first), 404)
	harness.Equal(t, "the other", statusFor(server, second), 200)
	harness.Equal(t, "a session in its place", server.Do("POST", "/mcp", initializeFrame).Status, 200)
}

func TestOnlyIdleSessionsExpire(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Write("http.yaml", "http: {anonymous: true, max_sessions: 2}")
	server := h.Serve()
	streaming := server.Connect(harness.Legacy, "")
	idle := server.Do("POST", "/mcp", initializeFrame).Header.Get("Mcp-Session-Id")
	h.Write("idle.yaml", "http: {session_idle: 100ms}")
	harness.Eventually(t, "room for another", func() bool { return server.Do("POST", "/mcp", initializeFrame).Status == 200 })
	harness.Equal(t, "the idle session", statusFor(server, streaming, "Mcp-Session-Id", idle), 404)
	harness.Equal(t, "the one with an open stream", statusFor(server, streaming), 200)
}

func TestAHostThatDoesNotReadHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Tools("echo").With(harness.Tool{Name: "large", Text: "plain words ", Repeat: 1 << 20}), "isolation: shared", "scan: {results: off}")
	h.Write("rules.yaml", "http: {anonymous: true, drain_timeout: 100ms}\n"+harness.AllowAll)
	server := h.Serve()
	host := server.Connect(harness.Legacy, "")
	frame := callFrame(`"unread"`, `{"name":"up__large"}`)
	unread, err := server.Open(t.Context(), "POST", "/mcp", frame, host.Headers("")...)
	harness.Must(t, err)
	defer unread.Body.Close()
	up.Await("tools/call", 1)
	harness.Equal(t, "a call beside it", host.Call("up__echo", `{}`).OK(), true)
	harness.Equal(t, "exit status", server.Stop(), 0)
}

func TestALegacyHostThatHangsUpDoesNotCancel(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Script{Tools: []harness.Tool{{
		Name: "slow", Hold: true, Send: []string{`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"begun"}}`},
	}}})
	h.Write("rules.yaml", "http: {anonymous: true}\n"+harness.AllowAll)
	server := h.Serve()
	host := server.Connect(harness.Legacy, "")
	stream, err := server.Open(t.Context(), "POST", "/mcp", callFrame(`"left"`, `{"name":"up__slow"}`), host.Headers("")...)
	harness.Must(t, err)
	harness.Equal(t, "buffering by proxies", stream.Header.Get("X-Accel-Buffering"), "no")
	harness.Must(t, stream.Body.Close())
	up.Release()
	harness.Equal(t, "a later call", host.Call("up__slow", `{}`).OK(), true)
	harness.Equal(t, "cancellations", len(up.Seen("notifications/cancelled")), 0)
}

func TestServeDrainsOnSIGTERM(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Script{Tools: []harness.Tool{{Name: "slow", Hold: true}}})
	h.Write("rules.yaml", "http: {anonymous: true}\n"+harness.AllowAll)
	server := h.Serve()
	legacy, modern := server.Connect(harness.Legacy, ""), server.Connect(harness.Modern, "")
	listening := modern.Begin("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
	modern.Await("notifications/subscriptions/acknowledged")
	calls := []*harness.Pending{legacy.BeginCall("up__slow", `{}`), modern.BeginCall("up__slow", `{}`)}
	up.Await("tools/call", 2)

	server.Signal(syscall.SIGTERM)
	harness.Equal(t, "the listen stream ends in good order", listening.Wait().Str("result", "resultType"), "complete")
	harness.Eventually(t, "it to stop being ready", func() bool {
		response, err := server.Open(t.Context(), "GET", "/readyz", "")
		return err != nil || response.Body.Close() == nil && response.StatusCode == http.StatusServiceUnavailable
	})
	up.Release()
	for _, call := range calls {
		harness.Equal(t, "a call that was in flight", call.Wait().OK(), true)
	}
	harness.Equal(t, "exit status", server.Wait(), 0)
	harness.AwaitExit(t, up.PIDs()...)
}

func TestRemovingAPrincipalEndsWhatItHasOpen(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	up := h.Fake("up", harness.Tools("echo").With(harness.Tool{Name: "hang", Silent: true}))
	h.Write("rules.yaml", harness.AllowAll)
	token, other := h.Principal("ada"), h.Principal("bob")
	server := h.Serve()
	legacy, modern, bob := server.Connect(harness.Legacy, token), server.Connect(harness.Modern, token), server.Connect(harness.Legacy, other)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	stream, err := server.Open(ctx, "GET", "/mcp", "", legacy.Headers("")...)
	harness.Must(t, err)
	defer stream.Body.Close()
	open := []*harness.Pending{
		modern.Begin("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`),
		legacy.BeginCall("up__hang", `{}`), modern.BeginCall("up__hang", `{}`),
	}
	modern.Await("notifications/subscriptions/acknowledged")
	up.Await("tools/call", 2)

	h.Remove("principal-ada.yaml")
	for _, request := range open {
		harness.Contains(t, request.Wait(), "access was withdrawn")
	}
	_, err = io.Copy(io.Discard, stream.Body)
	harness.Must(t, err)
	up.Await("notifications/cancelled", 2)
	harness.Equal(t, "its next request", statusFor(server, legacy), 401)
	harness.Equal(t, "another principal", bob.Call("up__echo", `{}`).OK(), true)

	h.Principal("ada")
	harness.Eventually(t, "the token to work again", func() bool { return statusFor(server, legacy) != 401 })
	harness.Equal(t, "its old session", statusFor(server, legacy), 404)
}

func TestPrincipalsAreIsolated(t *testing.T) {
	t.Parallel()
	const (
		logLine = `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":"for the caller"}}`
		ask     = `{"method":"elicitation/create","params":{"message":"Which?","requestedSchema":{"type":"object","properties":{}}}}`
	)
	script := harness.Script{Tools: []harness.Tool{
		{Name: "who", Env: "WHO"}, {Name: "wait", Hold: true}, {Name: "ask", Send: []string{logLine}, Ask: ask},
	}}
	h := harness.New(t)
	own, shared := h.Fake("own", script, `env: {WHO: "{{principal}}"}`), h.Fake("shared", script, "isolation: shared")
	web := newRemoteServer(t)
	h.Write("rules.yaml", fmt.Sprintf(`
upstreams: {web: {url: %q}}
rules: [{scope: mcp_tool, allow: ["own:*", "shared:*", "web:echo"]}, {scope: mcp_tool, principals: [bob], deny: ["shared:who"]}]`, web.url))
	tokens := []string{h.Principal("ada"), h.Principal("bob")}
	server := h.Serve()
	connect := func(token string) *harness.Client {
		return server.ConnectAs(harness.Host{Token: token, Capabilities: `{"elicitation":{}}`, Answer: func(harness.JSON) string { return `{"action":"decline"}` }})
	}
	ada, bob := connect(tokens[0]), connect(tokens[1])

	harness.Equal(t, "ada's process", ada.Call("own__who", `{}`).Text(), "ada")
	harness.Equal(t, "bob's process", bob.Call("own__who", `{}`).Text(), "bob")
	harness.Equal(t, "ada's session with bob's token", statusFor(server, ada, "Authorization", "Bearer "+tokens[1]), 404)
	harness.Equal(t, "ending it with bob's token", server.Do("DELETE", "/mcp", "", append(ada.Headers(""), "Authorization", "Bearer "+tokens[1])...).Status, 404)

	bob.BeginCall("own__wait", `{}`)
	bob.BeginCall("shared__wait", `{}`)
	own.Await("tools/call", 3)
	shared.Await("tools/call", 1)
	harness.Contains(t, ada.Call("own__ask", `{}`).Text(), "decline")
	harness.Equal(t, "logs from ada's own process", len(ada.Received("notifications/message")), 1)
	// A shared process does not say whose call a question belongs to, so nobody is asked.
	harness.Contains(t, ada.Call("shared__ask", `{}`).Text(), "no host can be asked")
	harness.Equal(t, "logs after one from the shared process", len(ada.Received("notifications/message")), 1)
	harness.Lacks(t, fmt.Sprint(bob.Received("")), "for the caller", "Which?")
	harness.Equal(t, "processes", fmt.Sprint(len(own.PIDs()), len(shared.PIDs())), "2 1")
	harness.Contains(t, fmt.Sprint(ada.Tools()), "shared__who")
	harness.Lacks(t, fmt.Sprint(bob.Tools()), "shared__who")

	harness.Equal(t, "remote calls", ada.Call("web__echo", `{}`).OK() && bob.Call("web__echo", `{}`).OK(), true)
	calls := web.requests("tools/call")
	if calls[0].header.Get("Mcp-Session-Id") == calls[1].header.Get("Mcp-Session-Id") {
		t.Error("two principals share a remote session")
	}
	harness.Lacks(t, fmt.Sprint(calls, web.requests("initialize")), tokens[0], tokens[1], ada.Session, bob.Session)
	own.Release()
	shared.Release()
}

func TestAnIdleUpstreamIsReapedAndWokenByTheNextCall(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	script := harness.Tools("echo").With(harness.Tool{Name: "wait", Hold: true})
	idle, busy := h.Fake("idle", script, "idle_timeout: 500ms"), h.Fake("busy", script, "idle_timeout: 500ms")
	h.Write("rules.yaml", harness.AllowAll)
	token := h.Principal("ada")
	server := h.Serve()
	harness.Equal(t, "ready", server.Do("GET", "/readyz", "").Status, 200)
	harness.Equal(t, "processes before any use", len(idle.PIDs()), 0)
	host := server.Connect(harness.Legacy, token)
	waiting := host.BeginCall("busy__wait", `{}`)
	busy.Await("tools/call", 1)
	harness.Equal(t, "the first call", host.Call("idle__echo", `{}`).OK(), true)
	harness.AwaitExit(t, idle.PIDs()...)
	harness.Equal(t, "the list meanwhile", fmt.Sprint(host.Tools()), "[busy__echo busy__wait idle__echo idle__wait]")
	harness.Equal(t, "the next call", host.Call("idle__echo", `{}`).OK(), true)
	busy.Release()
	harness.Equal(t, "the call that outlasted the limit", waiting.Wait().OK(), true)
}

func TestTheStdioCallerIsLocalOrWhomTheFlagNames(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Fake("up", harness.Tools("mine", "theirs"))
	h.Principal("ci")
	h.Write("rules.yaml", `rules: [{scope: mcp_tool, principals: [local], allow: ["up:mine"]}, {scope: mcp_tool, principals: [ci], allow: ["up:theirs"]}]`)
	h.Stdio().AwaitTools("up__mine")
	h.Stdio("--principal", "ci").AwaitTools("up__theirs")
}
