package tests

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"vanzik.dev/mcp-gateway/tests/harness"
)

const issuedToken = "issued-access-token-0123456789"

// serveProtected is an official SDK server behind an authorization server whose user agrees to everything.
func serveProtected(t *testing.T) (endpoint string, revoked *atomic.Bool) {
	server := mcp.NewServer(&mcp.Implementation{Name: "docs"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "read"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "the page"}}}, nil, nil
	})
	protected := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	revoked = new(atomic.Bool)
	var challenge atomic.Value
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := func(status int, body string) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprint(w, strings.ReplaceAll(body, "ORIGIN", "http://"+r.Host))
		}
		switch r.URL.Path {
		case "/mcp":
			if r.Header.Get("Authorization") == "Bearer "+issuedToken {
				protected.ServeHTTP(w, r)
				return
			}
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		case "/.well-known/oauth-protected-resource/mcp":
			reply(http.StatusOK, `{"resource":"ORIGIN/mcp","authorization_servers":["ORIGIN"]}`)
		case "/.well-known/oauth-authorization-server":
			reply(http.StatusOK, `{"issuer":"ORIGIN","authorization_endpoint":"ORIGIN/authorize","token_endpoint":"ORIGIN/token",
				"registration_endpoint":"ORIGIN/register","revocation_endpoint":"ORIGIN/revoke",
				"response_types_supported":["code"],"code_challenge_methods_supported":["S256"]}`)
		case "/register":
			reply(http.StatusCreated, `{"client_id":"registered"}`)
		case "/authorize":
			challenge.Store(r.FormValue("code_challenge"))
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=c&state="+url.QueryEscape(r.FormValue("state")), http.StatusFound)
		case "/token":
			harness.Equal(t, "the PKCE challenge", oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")), challenge.Load().(string))
			reply(http.StatusOK, `{"access_token":"`+issuedToken+`","token_type":"Bearer","expires_in":3600}`)
		case "/revoke":
			revoked.Store(true)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(site.Close)
	return site.URL + "/mcp", revoked
}

func TestLoginJoinsARunningGateway(t *testing.T) {
	t.Parallel()
	endpoint, revoked := serveProtected(t)
	h := harness.New(t)
	h.Write("docs.yaml", fmt.Sprintf("upstreams: {docs: {url: %q}}", endpoint))
	h.Write("rules.yaml", harness.AllowAll)
	host := h.Stdio()
	host.AwaitTools()
	harness.Contains(t, host.Call("docs__read", `{}`).Str("error", "message"), "login docs")
	harness.Contains(t, h.Run("doctor").Stdout, "it needs a login", "login docs")

	login := h.Start("login", "docs")
	harness.Eventually(t, "the address to open", func() bool { return strings.HasSuffix(login.Stdout(), "\n") })
	page, err := http.Get(strings.TrimSpace(login.Stdout()))
	harness.Must(t, err)
	page.Body.Close()
	harness.Equal(t, "login's exit status", login.Wait(), 0)

	host.Await("notifications/tools/list_changed")
	host.AwaitTools("docs__read")
	harness.Equal(t, "the call", host.Call("docs__read", `{}`).Text(), "the page")

	h.OK("logout", "docs")
	harness.Equal(t, "revoked", revoked.Load(), true)
	harness.Eventually(t, "the gateway to drop the token", func() bool { return strings.Contains(string(host.Call("docs__read", `{}`)), "login docs") })
	awaitLogged(h, "login", "signed_in")
	harness.Lacks(t, host.Stderr()+login.Stdout()+login.Stderr()+h.OK("audit", "tail", "--json"), issuedToken)
}

func TestLoginRefusesWhatHasNone(t *testing.T) {
	t.Parallel()
	endpoint, _ := serveProtected(t)
	h := harness.New(t)
	h.Fake("local", harness.Tools("t"))
	h.Write("keyed.yaml", fmt.Sprintf("upstreams: {keyed: {url: %q, headers: {Authorization: Basic a}}}", endpoint))
	for namespace, why := range map[string]string{"local": "local program", "keyed": "Authorization header", "keyd": "did you mean keyed?"} {
		result := h.Run("login", namespace)
		harness.Equal(t, "exit status", result.Code, 1)
		harness.Contains(t, result.Stderr, why)
	}
}
