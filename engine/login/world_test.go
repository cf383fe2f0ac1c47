package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	stateVariable = "LOGIN_TEST_STATE"
	urlVariable   = "LOGIN_TEST_URL"
	clientSecret  = "s3cret+with/odd:chars"
)

// TestMain lets the test binary stand in for another gateway process.
func TestMain(m *testing.M) {
	dir := os.Getenv(stateVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	st, _ := store.Open(dir, schema.Store{})
	target := Target{Namespace: "docs", URL: os.Getenv(urlVariable)}
	if err := burst(Transport(st, target, nil), target.URL, 8); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func inProcesses(t *testing.T, n int, dir, upstream string) {
	var processes sync.WaitGroup
	for range n {
		processes.Go(func() {
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), stateVariable+"="+dir, urlVariable+"="+upstream)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	processes.Wait()
}

func burst(rt http.RoundTripper, upstream string, n int) error {
	errs := make([]error, n)
	var requests sync.WaitGroup
	for i := range n {
		requests.Go(func() { errs[i] = post(context.Background(), rt, upstream) })
	}
	requests.Wait()
	return errors.Join(errs...)
}

// post succeeds if the upstream echoes the body.
func post(ctx context.Context, rt http.RoundTripper, upstream string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, upstream, strings.NewReader("hello"))
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); string(body) != "hello" {
		return fmt.Errorf("status %d, body %q", resp.StatusCode, body)
	}
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string, needsLogin bool) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || errors.Is(err, ErrLoginRequired) != needsLogin {
		t.Fatalf("got %v; want %q, login required: %v", err, text, needsLogin)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

func openStore(t testing.TB, dir string) *store.Store {
	st, err := store.Open(dir, schema.Store{})
	must(t, err)
	t.Cleanup(func() { st.Close() })
	return st
}

func stored(t *testing.T, st *store.Store) *record {
	t.Helper()
	r, err := vault{st.Records, "docs"}.load(t.Context())
	must(t, err)
	return r
}

// age makes the stored token due for renewal, though the upstream would still take it.
func age(t *testing.T, st *store.Store) {
	r := stored(t, st)
	r.RenewAt = time.Now().Add(-time.Second)
	must(t, vault{st.Records, "docs"}.save(t.Context(), r))
}

type object = map[string]any

// world is an upstream and a strict authorization server that rotates refresh tokens.
// Once they serve, its fields are used through with.
type world struct {
	t              testing.TB
	dir            string
	store          *store.Store
	target         Target
	upstream, auth *httptest.Server

	mu                   sync.Mutex
	resource, server     object // the two metadata documents
	resourceAt, serverAt string
	challenge            string
	needs                string // a scope that the upstream demands
	secretInBody         bool
	tokenStatus          int
	onToken              func()
	editRedirect         func(url.Values)
	asked                url.Values // the last authorization request
	registered           object
	grants               []string
	access, refresh      string // the only live ones
	scope                string
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, dir: t.TempDir() + "/state", resourceAt: resourceMetadataPath + "/mcp", serverAt: "/.well-known/oauth-authorization-server", challenge: "Bearer"}
	w.store = openStore(t, w.dir)
	serve := func(h http.HandlerFunc) *httptest.Server {
		s := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { w.with(func() { h(rw, r) }) }))
		t.Cleanup(s.Close)
		return s
	}
	w.upstream, w.auth = serve(w.serveUpstream), serve(w.serveAuth)
	w.target = Target{Namespace: "docs", URL: w.upstream.URL + "/mcp"}
	w.resource = object{"resource": w.target.URL, "authorization_servers": []string{w.auth.URL}, "scopes_supported": []string{"read"}}
	w.server = object{
		"issuer": w.auth.URL, "authorization_endpoint": w.auth.URL + "/authorize", "token_endpoint": w.auth.URL + "/token",
		"registration_endpoint": w.auth.URL + "/register", "revocation_endpoint": w.auth.URL + "/revoke", "response_types_supported": []string{"code"},
		"code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": true,
	}
	return w
}

func (w *world) with(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) wantGrants(want string) {
	w.t.Helper()
	var got string
	if w.with(func() { got = strings.Join(w.grants, " ") }); got != want {
		w.t.Fatalf("token requests: %q, want %q", got, want)
	}
}

func reply(rw http.ResponseWriter, status int, body object) {
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	_ = json.NewEncoder(rw).Encode(body)
}

func (w *world) serveUpstream(rw http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == w.resourceAt:
		reply(rw, http.StatusOK, w.resource)
	case r.URL.Path != "/mcp":
		http.NotFound(rw, r)
	case w.access == "" || r.Header.Get("Authorization") != "Bearer "+w.access:
		rw.Header().Set("WWW-Authenticate", w.challenge)
		rw.WriteHeader(http.StatusUnauthorized)
	case !strings.Contains(w.scope, w.needs):
		rw.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="`+w.needs+`"`)
		rw.WriteHeader(http.StatusForbidden)
	default:
		_, _ = io.Copy(rw, r.Body)
	}
}

func (w *world) serveAuth(rw http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case w.serverAt:
		reply(rw, http.StatusOK, w.server)
	case "/register":
		_ = json.NewDecoder(r.Body).Decode(&w.registered)
		reply(rw, http.StatusCreated, object{"client_id": "dynamic", "token_endpoint_auth_method": "none", "redirect_uris": w.registered["redirect_uris"]})
	case "/authorize":
		w.asked = r.URL.Query()
		answer := url.Values{"code": {"code"}, "state": w.asked["state"], "iss": {w.server["issuer"].(string)}}
		if w.editRedirect != nil {
			w.editRedirect(answer)
		}
		http.Redirect(rw, r, w.asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	case "/token":
		w.serveToken(rw, r)
	case "/revoke":
		if r.PostFormValue("token") == w.refresh {
			w.access, w.refresh = "", ""
		}
	default:
		http.NotFound(rw, r)
	}
}

func (w *world) serveToken(rw http.ResponseWriter, r *http.Request) {
	grant := r.PostFormValue("grant_type")
	if w.grants = append(w.grants, grant); w.onToken != nil {
		w.onToken()
	}
	id, secret, _ := r.BasicAuth()
	if secret, _ = url.QueryUnescape(secret); w.secretInBody {
		secret = r.PostFormValue("client_secret")
	}
	var refused string
	switch {
	case w.tokenStatus != 0:
		rw.Header().Set("Location", "/token")
		rw.WriteHeader(w.tokenStatus)
		return
	case cmp.Or(id, r.PostFormValue("client_id")) != "dynamic" && secret != clientSecret:
		refused = "invalid_client"
	case r.PostFormValue("resource") != w.resource["resource"]:
		refused = "invalid_target"
	case grant == "client_credentials":
		w.scope = r.PostFormValue("scope")
	case grant == "authorization_code" && oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) == w.asked.Get("code_challenge") &&
		r.PostFormValue("redirect_uri") == w.asked.Get("redirect_uri") && w.asked.Get("resource") == w.resource["resource"]:
		w.scope = w.asked.Get("scope")
	case grant != "refresh_token" || r.PostFormValue("refresh_token") != w.refresh:
		refused, w.access, w.refresh = "invalid_grant", "", "" // a reused token ends the whole login
	}
	if refused != "" {
		reply(rw, http.StatusBadRequest, object{"error": refused, "error_description": "you sent " + r.PostForm.Encode()})
		return
	}
	w.access, w.refresh = rand.Text(), rand.Text()
	reply(rw, http.StatusOK, object{"access_token": w.access, "refresh_token": w.refresh, "token_type": "Bearer", "expires_in": 3600})
}

// visit returns the status at the end of a page's redirects.
func visit(t testing.TB, page string) int {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, page, nil)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	resp.Body.Close()
	return resp.StatusCode
}

func (w *world) login() error {
	return Interactive(w.t.Context(), w.store, w.target, func(page string) { visit(w.t, page) })
}

func (w *world) transport() http.RoundTripper { return Transport(w.store, w.target, nil) }

func (w *world) post(rt http.RoundTripper) error { return post(w.t.Context(), rt, w.target.URL) }
