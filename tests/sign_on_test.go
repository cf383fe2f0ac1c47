package tests

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// trustIssuer starts an issuer that the site accepts, and returns a function that signs its tokens.
func trustIssuer(t *testing.T, h *harness.Site) (sign func(subject, moreClaims string) string) {
	public, private, err := ed25519.GenerateKey(nil)
	harness.Must(t, err)
	encode := base64.RawURLEncoding.EncodeToString
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/keys" {
			fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"one","x":%q}]}`, encode(public))
		} else {
			fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys"}`, r.Host)
		}
	}))
	t.Cleanup(issuer.Close)
	h.Write("sso.yaml", fmt.Sprintf(`
http: {public_url: "https://mcp.example.com", oauth: {issuer: %q}}
principals:
  staff: {claims: "'staff' in (claims.groups ?? [])"}
  writers: {claims: "'writers' in (claims.groups ?? [])"}`, issuer.URL))
	return func(subject, moreClaims string) string {
		claims := harness.JSON(moreClaims).Over(harness.JSON(fmt.Sprintf(
			`{"iss":%q,"aud":"https://mcp.example.com/mcp","sub":%q,"exp":%d,"groups":["staff"]}`, issuer.URL, subject, time.Now().Add(time.Hour).Unix())))
		signed := encode([]byte(`{"alg":"EdDSA","kid":"one"}`)) + "." + encode([]byte(claims))
		return signed + "." + encode(ed25519.Sign(private, []byte(signed)))
	}
}

// headerEcho starts an HTTP upstream whose tool, echo, answers with a header of its request.
func headerEcho(t *testing.T, header string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		message := harness.JSON(body)
		answer, known := map[string]string{
			"initialize": `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}`,
			"tools/list": `"result":{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`,
			"tools/call": `"result":{"content":[{"type":"text","text":` + harness.Quote(r.Header.Get(header)) + `}]}`,
		}[message.Str("method")]
		switch {
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case message.Get("id") == "":
			w.WriteHeader(http.StatusAccepted)
		default:
			if !known {
				answer = `"error":{"code":-32601,"message":"unknown"}`
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, message.Get("id"), answer)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestClaimsSelectRulesAndEachSubjectKeepsItsOwn(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	sign := trustIssuer(t, h)
	fs := h.Fake("fs", harness.Tools("read", "write"))
	h.Write("rules.yaml", `
rules:
  - {scope: mcp_tool, principals: [staff], allow: ["fs:read"], rate_limit: {max_requests: 1, window: 24h}}
  - {scope: mcp_tool, principals: [writers], require_approval: ["fs:write"]}`)
	server := h.Serve()

	challenge := server.Do(http.MethodPost, "/mcp", `{}`)
	harness.Equal(t, "status without a token", challenge.Status, http.StatusUnauthorized)
	harness.Contains(t, challenge.Header.Get("WWW-Authenticate"), `resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp"`)
	harness.Equal(t, "resource", server.Do(http.MethodGet, "/.well-known/oauth-protected-resource/mcp", "").Body.Str("resource"), "https://mcp.example.com/mcp")
	for claims, status := range map[string]int{`{"aud":"other"}`: 401, `{"exp":1}`: 401, `{"iss":"https://id.example.com"}`: 401, `{"groups":[]}`: 403} {
		for _, path := range []string{"/mcp", "/v1/check"} {
			harness.Equal(t, path+" with "+claims, server.Do(http.MethodPost, path, `{}`, "Authorization", "Bearer "+sign("ada", claims)).Status, status)
		}
	}

	const both = `{"groups":["staff","writers"]}`
	ada, bob, cy := server.Connect(harness.Legacy, sign("ada", both)), server.Connect(harness.Modern, sign("bob", both)), server.Connect(harness.Legacy, sign("cy", `{}`))
	ada.AwaitTools("fs__read", "fs__write")
	cy.AwaitTools("fs__read")
	wantRefusal(t, cy.Call("fs__write", `{}`), "DENY", "deny:mcp_tool")
	for _, host := range []*harness.Client{ada, bob, cy} {
		wantRun(t, host.Call("fs__read", `{}`))
		wantRefusal(t, host.Call("fs__read", `{}`), "DENY", "deny:rate_limit")
	}
	harness.Equal(t, "processes", len(fs.PIDs()), 3)
	h.OK("approve", wantRefusal(t, ada.Call("fs__write", `{}`), "REQUIRE_APPROVAL", ""))
	wantRefusal(t, bob.Call("fs__write", `{}`), "REQUIRE_APPROVAL", "")
	wantRun(t, ada.Call("fs__write", `{}`))

	for token, status := range map[string]int{sign("ada", `{"jti":"renewed"}`): http.StatusOK, bob.Token: http.StatusNotFound} {
		response := server.Do(http.MethodPost, "/mcp", ada.Frame("1", "ping", `{}`), append(ada.Headers(""), "Authorization", "Bearer "+token)...)
		harness.Equal(t, "ada's session with another token", response.Status, status)
	}
	(&authority{h, server, sign("dee", both)}).want("REQUIRE_APPROVAL", `{"scope":"mcp_tool","command":"fs:write"}`)
}

func TestThePrincipalPlaceholderIsOneInertWord(t *testing.T) {
	t.Parallel()
	needsPOSIXPaths(t)
	h := harness.New(t)
	sign := trustIssuer(t, h)
	fs := h.NewFake(harness.Tools("read").With(harness.Tool{Name: "arg", Env: "FROM_ARG"}, harness.Tool{Name: "env", Env: "FROM_ENV"}))
	h.Write("config.yaml", fileMapping+fmt.Sprintf(`
upstreams:
  fs: {command: env, args: ["FROM_ARG=/srv/{{principal}}", %q, %q, %q], env: {FROM_ENV: "user-{{principal}}"}}
  web: {url: %q, headers: {X-User: "{{principal}}"}}
rules:
  - {scope: mcp_tool, allow: ["*:*"]}
  - {scope: filesystem, allow: [{action: [read], paths: ["/srv/{{principal}}/**"]}]}`, fs.Argv[0], fs.Argv[1], fs.Argv[2], headerEcho(t, "X-User")))
	server := h.Serve()
	for subject, word := range map[string]string{"ada@example.com": "ada@example.com", "../Bob *": "+2e.+2f+42ob+20+2a", "*": "+2a"} {
		token := sign(subject, `{}`)
		host := server.Connect(harness.Modern, token)
		harness.Equal(t, "in an argument", host.Call("fs__arg", `{}`).Text(), "/srv/"+word)
		harness.Equal(t, "in the environment", host.Call("fs__env", `{}`).Text(), "user-"+word)
		harness.Equal(t, "in a header", host.Call("web__echo", `{}`).Text(), word)
		wantRun(t, host.Call("fs__read", `{"path":"/srv/`+word+`/notes"}`))
		wantRefusal(t, host.Call("fs__read", `{"path":"/srv/cy/notes"}`), "DENY", "deny:filesystem")
		(&authority{h, server, token}).want("ALLOW", `{"scope":"filesystem","action":"read","path":"/srv/`+word+`/notes"}`)
	}
}

func TestUpstreamProcessesAreCapped(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	sign := trustIssuer(t, h)
	fs := h.Fake("fs", harness.Tools("read").With(harness.Tool{Name: "wait", Hold: true}))
	h.Write("rules.yaml", harness.AllowAll+"\ngateway: {max_processes: 2, reconnect_cap: 1s}")
	server := h.Serve()
	ada, bob := server.Connect(harness.Modern, sign("ada", `{}`)).BeginCall("fs__wait", `{}`), server.Connect(harness.Modern, sign("bob", `{}`)).BeginCall("fs__wait", `{}`)
	fs.Await("tools/call", 2)

	cy := server.Connect(harness.Modern, sign("cy", `{}`))
	harness.Contains(t, cy.Call("fs__read", `{}`), "gateway.max_processes")
	harness.Equal(t, "processes", len(fs.PIDs()), 2)
	fs.Release()
	wantRun(t, ada.Wait())
	wantRun(t, bob.Wait())
	harness.Eventually(t, "an unused process to give way", func() bool { return cy.Call("fs__read", `{}`).OK() })
	harness.Equal(t, "processes ever started", len(fs.PIDs()), 3)
}
