package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode"

	"vanzik.dev/mcp-gateway/schema"
)

func TestDiscovery(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange func(*world)
		scope   string
	}{
		"path": {func(*world) {}, "read"},
		"challenge": {func(w *world) {
			w.resourceAt, w.challenge = "/meta", `Basic realm="x", Bearer scope="b a", resource_metadata="`+w.upstream.URL+`/meta"`
		}, "a b"},
		"root":           {func(w *world) { w.resourceAt, w.resource["resource"] = resourceMetadataPath, w.upstream.URL }, "read"},
		"query in url":   {func(w *world) { w.target.URL += "?team=1" }, "read"},
		"openid":         {func(w *world) { w.serverAt = "/.well-known/openid-configuration" }, "read"},
		"offline access": {func(w *world) { w.server["scopes_supported"] = []string{"read", offlineAccess} }, "offline_access read"},
		// Naming only offline_access would replace the server's default scopes with none.
		"no scope known": {func(w *world) {
			w.resource["scopes_supported"], w.server["scopes_supported"] = nil, []string{"read", offlineAccess}
		}, ""},
		"issuer with a path": {func(w *world) {
			w.serverAt, w.server["issuer"] = "/realm/.well-known/openid-configuration", w.auth.URL+"/realm"
			w.resource["authorization_servers"] = []string{w.auth.URL + "/realm"}
		}, "read"},
		"configured scopes": {func(w *world) { w.target.OAuth = &schema.OAuthClient{Scopes: []string{"mine"}} }, "mine"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.with(func() { tc.arrange(w) })
			must(t, w.login())
			must(t, w.post(w.transport()))
			w.wantGrants("authorization_code")
			if w.asked.Get("scope") != tc.scope || w.asked.Get("code_challenge_method") != "S256" || w.registered["application_type"] != "native" {
				t.Errorf("asked for %v as %v", w.asked, w.registered)
			}
		})
	}
}

func TestRefusedLoginsLeaveTheOldOne(t *testing.T) {
	for name, tc := range map[string]struct {
		arrange func(*world)
		want    string
	}{
		"plain PKCE":       {func(w *world) { w.server["code_challenge_methods_supported"] = []string{"plain"} }, "PKCE"},
		"no PKCE":          {func(w *world) { delete(w.server, "code_challenge_methods_supported") }, "PKCE"},
		"other issuer":     {func(w *world) { w.server["issuer"] = w.upstream.URL }, "issuer"},
		"other resource":   {func(w *world) { w.resource["resource"] = w.auth.URL + "/mcp" }, "different resource"},
		"sibling resource": {func(w *world) { w.resource["resource"] = w.upstream.URL + "/mc" }, "different resource"},
		"no server":        {func(w *world) { delete(w.resource, "authorization_servers") }, "no authorization server"},
		"no metadata":      {func(w *world) { w.resourceAt = "" }, "API key"},
		"no registration":  {func(w *world) { delete(w.server, "registration_endpoint") }, "client_id and redirect_port"},
		"script as page":   {func(w *world) { w.server["authorization_endpoint"] = "javascript:alert(1)" }, "authorization"},
		"wrong iss":        {func(w *world) { w.editRedirect = func(v url.Values) { v.Set("iss", w.auth.URL+"/") } }, "iss"},
		"missing iss":      {func(w *world) { w.editRedirect = func(v url.Values) { v.Del("iss") } }, "iss"},
		"declined":         {func(w *world) { w.editRedirect = func(v url.Values) { v.Set("error", "access_denied\x1b[2J") } }, "access_denied [2J"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			must(t, w.login())
			w.with(func() { tc.arrange(w) })
			wantError(t, w.login(), tc.want, false)
			must(t, w.post(w.transport()))
			w.wantGrants("authorization_code")
		})
	}
}

func TestPreregisteredClient(t *testing.T) {
	for _, inBody := range []bool{false, true} {
		w := newWorld(t)
		w.secretInBody, w.target.OAuth = inBody, &schema.OAuthClient{ClientID: "mine", ClientSecret: clientSecret}
		must(t, w.login())
		age(t, w.store)
		must(t, w.post(w.transport()))
		if r := stored(t, w.store); w.registered != nil || r.ClientSecret != "" || r.SecretInBody != inBody || w.grants[len(w.grants)-1] != "refresh_token" {
			t.Errorf("registered %v, stored %+v after %v", w.registered, r, w.grants)
		}

		other := newWorld(t)
		w.with(func() { w.resource["authorization_servers"] = []string{other.auth.URL} })
		wantError(t, w.login(), "another authorization server", false)
		other.wantGrants("")
	}
}

func TestCallbackTakesOnlyItsOwnState(t *testing.T) {
	w := newWorld(t)
	must(t, Interactive(t.Context(), w.store, w.target, func(page string) {
		u, _ := url.Parse(page)
		if status := visit(t, u.Query().Get("redirect_uri")+"?code=x&state=guess"); status != http.StatusBadRequest {
			t.Errorf("another state got %d", status)
		}
		if first, second := visit(t, page), visit(t, page); first != http.StatusOK || second != http.StatusBadRequest {
			t.Errorf("got %d, then %d", first, second)
		}
	}))
	ctx, cancel := context.WithCancel(t.Context())
	if err := Interactive(ctx, w.store, w.target, func(string) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTokenRequestsFollowNoRedirect(t *testing.T) {
	w := newWorld(t)
	w.tokenStatus = http.StatusTemporaryRedirect
	wantError(t, w.login(), "307", false)
	w.wantGrants("authorization_code")
}

func TestFence(t *testing.T) {
	for addr, want := range map[string]reach{
		"192.0.2.1": reachPublic, "10.0.0.1": reachPrivate, "100.64.0.1": reachPrivate, "fd00::1": reachPrivate,
		"::ffff:127.0.0.1": reachLoopback, "::1": reachLoopback, "fe80::1": reachNever, "0.0.0.0": reachNever,
	} {
		if got := reachOf(netip.MustParseAddr(addr)); got != want {
			t.Errorf("%s: got %d, want %d", addr, got, want)
		}
	}
	if err := (fence{reachLoopback, reachLoopback}).admits(&url.URL{Scheme: "http", Host: "example.test"}); !errors.Is(err, errInsecure) {
		t.Errorf("plain http: %v", err)
	}
	w := newWorld(t)
	for _, f := range []fence{{reachPublic, reachPublic}, {reachPrivate, reachPrivate}, {reachPublic, reachLoopback}, {reachLoopback, reachPublic}} {
		if err := post(t.Context(), f, w.auth.URL+"/token"); !errors.Is(err, errInward) {
			t.Errorf("%v: %v", f, err)
		}
	}
	w.wantGrants("")
}

func TestStateIsPrivate(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	found := false
	must(t, filepath.Walk(w.dir, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(w.refresh))
		return nil
	}))
	if !found {
		t.Error("the token is in none of the files that were checked")
	}
}

func TestVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/login-v1.json")
	must(t, err)
	st := openStore(t, t.TempDir())
	must(t, st.Records.Put(t.Context(), "login", "docs", sample, 0))
	r := stored(t, st)
	if again, _ := json.Marshal(r); !bytes.Equal(again, bytes.TrimSpace(sample)) {
		t.Errorf("read as %s", again)
	}
	if r.Binding != (Target{URL: r.Resource}).binding() || r.RefreshToken == "" {
		t.Error("the sample's login would no longer be used for its upstream")
	}

	must(t, st.Records.Put(t.Context(), "login", "docs", bytes.Replace(sample, []byte(`"version":1`), []byte(`"version":2`), 1), 0))
	_, err = vault{st.Records, "docs"}.load(t.Context())
	wantError(t, err, "newer release", false)
	must(t, Logout(t.Context(), st, Target{Namespace: "docs"}))
	if stored(t, st) != nil {
		t.Error("logout left the record")
	}
}

func FuzzServerText(f *testing.F) {
	f.Add(`Bearer error="insufficient_scope", scope="a b", resource_metadata="https://example.test/?key=1"`)
	f.Add("Basic x, bearer scope=\"\\\x1b[2J\u202e")
	f.Fuzz(func(t *testing.T, header string) {
		c := readChallenge(&http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{"Www-Authenticate": {header}}})
		text := Target{Namespace: "docs"}.stillRefused(c).Error() + " " + printable(header)
		if !c.refused || len(text) > 1000 || strings.Contains(text, "://") || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%+v gives %q", c, text)
		}
	})
}
