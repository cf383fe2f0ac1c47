//go:build integration

package login

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/schema"
)

// provider is the npm package oidc-provider, running.
type provider struct {
	issuer       string
	redirectPort int
}

func startProvider(t *testing.T) provider {
	if os.Getenv("MCP_GATEWAY_TEST_NODE_MODULES") == "" {
		t.Fatal("set MCP_GATEWAY_TEST_NODE_MODULES to a node_modules that has oidc-provider")
	}
	spare, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer spare.Close()
	p := provider{redirectPort: spare.Addr().(*net.TCPAddr).Port}

	cmd := exec.CommandContext(t.Context(), "node", "testdata/provider.cjs", fmt.Sprint(p.redirectPort), clientSecret)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	_, err = cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Log(&stderr)
		}
	})
	for lines := bufio.NewScanner(stdout); !strings.HasPrefix(p.issuer, "http"); p.issuer = lines.Text() {
		if !lines.Scan() {
			t.Fatal("oidc-provider did not start")
		}
	}
	return p
}

// browse follows redirects with a fresh cookie jar, and returns the last page.
func browse(t *testing.T, page string) string {
	t.Helper()
	jar, _ := cookiejar.New(nil)
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, page, nil)
	resp, err := (&http.Client{Jar: jar}).Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("status %d: %s", resp.StatusCode, body)
	}
	return string(body)
}

// wantGrants checks the outcomes of the token requests since it was last called.
func (p provider) wantGrants(t *testing.T, want string) {
	t.Helper()
	if got := browse(t, p.issuer+"/test/grants"); got != want {
		t.Fatalf("token requests: %q, want %q", got, want)
	}
}

// protected is an upstream behind the gateway's own resource server.
type protected struct {
	url           string
	authenticator *auth.Authenticator
	keys          auth.Keys
}

func (p provider) protect(t *testing.T) *protected {
	server := httptest.NewUnstartedServer(nil)
	base := "http://" + server.Listener.Addr().String()
	authenticator, diags := auth.Compile(&schema.Config{
		HTTP: schema.HTTP{PublicURL: base, OAuth: &schema.ResourceServer{Issuer: p.issuer, Scopes: []string{"mcp:use"}}},
		Principals: map[string]*schema.Principal{
			"staff":  {Claims: schema.Text{Value: "'staff' in claims.groups"}},
			"robots": {Claims: schema.Text{Value: "claims.client_id == 'robot'"}},
		},
	})
	must(t, diags.Err())
	u := &protected{url: base + "/mcp", authenticator: authenticator}
	server.Config.Handler = u
	server.Start()
	t.Cleanup(server.Close)
	return u
}

func (u *protected) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, auth.MetadataPath) {
		_, _ = w.Write(u.authenticator.Metadata())
		return
	}
	_, err := u.authenticator.Authenticate(r.Context(), &u.keys, r.Header.Get("Authorization"))
	if denied, ok := errors.AsType[*auth.Denied](err); ok {
		w.Header().Set("WWW-Authenticate", denied.Challenge)
		http.Error(w, denied.Reason, denied.Status)
		return
	}
	_, _ = io.Copy(w, r.Body)
}

func (u *protected) wantCaller(t *testing.T, token, id, principal string) {
	t.Helper()
	caller, err := u.authenticator.Authenticate(t.Context(), &u.keys, "Bearer "+token)
	if must(t, err); caller.ID != id || !slices.Equal(caller.Names, []string{principal}) {
		t.Errorf("got %+v", caller)
	}
}

func (u *protected) wantDenied(t *testing.T, token, reason string) {
	t.Helper()
	_, err := u.authenticator.Authenticate(t.Context(), &u.keys, "Bearer "+token)
	wantError(t, err, reason, false)
}

func TestAgainstOIDCProvider(t *testing.T) {
	p := startProvider(t)
	for name, settings := range map[string]*schema.OAuthClient{
		"registration":  nil,
		"preregistered": {ClientID: "preregistered", ClientSecret: clientSecret, RedirectPort: p.redirectPort},
	} {
		t.Run(name, func(t *testing.T) {
			upstream, dir := p.protect(t), t.TempDir()
			st, target := openStore(t, dir), Target{Namespace: "docs", URL: upstream.url, OAuth: settings}
			rt := Transport(st, target, nil)
			wantError(t, post(t.Context(), rt, target.URL), "mcp-gateway login docs", true)
			must(t, Interactive(t.Context(), st, target, func(page string) { browse(t, page) }))
			must(t, post(t.Context(), rt, target.URL))
			p.wantGrants(t, "authorization_code")
			upstream.wantCaller(t, stored(t, st).AccessToken, "user", "staff")

			for range 2 {
				before := stored(t, st)
				if age(t, st); settings == nil {
					inProcesses(t, 4, dir, target.URL)
				} else {
					must(t, burst(Transport(st, target, nil), target.URL, 8))
				}
				if p.wantGrants(t, "refresh_token"); stored(t, st).RefreshToken == before.RefreshToken {
					t.Fatal("the refresh token did not rotate")
				}
			}

			last := stored(t, st)
			must(t, Logout(t.Context(), st, target))
			must(t, vault{st.Records, "docs"}.save(t.Context(), last)) // as a backup would
			age(t, st)
			wantError(t, post(t.Context(), Transport(st, target, nil), target.URL), "mcp-gateway login docs", true)
			p.wantGrants(t, "invalid_grant")
		})
	}

	t.Run("client credentials and JWT checks", func(t *testing.T) {
		upstream, st := p.protect(t), openStore(t, t.TempDir())
		target := Target{Namespace: "docs", URL: upstream.url, OAuth: &schema.OAuthClient{Grant: "client_credentials", ClientID: "robot", ClientSecret: clientSecret}}
		must(t, burst(Transport(st, target, nil), target.URL, 8))
		p.wantGrants(t, "client_credentials")
		token := stored(t, st).AccessToken
		upstream.wantCaller(t, token, "robot", "robots")
		p.protect(t).wantDenied(t, token, "audience")

		browse(t, p.issuer+"/test/rotate")
		must(t, Interactive(t.Context(), st, target, nil))
		upstream.wantCaller(t, stored(t, st).AccessToken, "robot", "robots")
		p.protect(t).wantDenied(t, token, "nor a JWT signed by")

		target.OAuth.Scopes = []string{"mcp:admin"}
		wantError(t, post(t.Context(), Transport(st, target, nil), target.URL), "more scope (mcp:use)", false)
		target.OAuth.ClientSecret = "mistyped"
		wantError(t, Interactive(t.Context(), st, target, nil), "invalid_client", false)
	})
}
