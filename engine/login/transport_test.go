package login

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

func TestLoginAndLogoutReachARunningGateway(t *testing.T) {
	w := newWorld(t)
	running := openStore(t, w.dir)
	rt := Transport(running, w.target, nil)
	wantError(t, w.post(rt), "mcp-gateway login docs", true)

	var told atomic.Int64
	defer Watch(running, "docs", func() { told.Add(1) })()
	must(t, w.login())
	must(t, w.post(rt))
	eventually(t, "the watcher hears of the login", func() bool { return told.Load() == 1 })

	must(t, Logout(t.Context(), w.store, w.target))
	if w.refresh != "" {
		t.Error("the token was not revoked")
	}
	wantError(t, w.post(rt), "mcp-gateway login docs", true)
}

func TestRefreshHappensOnceAcrossProcesses(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	w.with(func() { w.onToken = func() { time.Sleep(100 * time.Millisecond) } }) // so that rivals overlap
	age(t, w.store)
	inProcesses(t, 3, w.dir, w.target.URL)
	w.wantGrants("authorization_code refresh_token")

	w.with(func() { w.access = "" }) // now it is a 401 that prompts them
	inProcesses(t, 3, w.dir, w.target.URL)
	w.wantGrants("authorization_code refresh_token refresh_token")
}

func TestAnOutageKeepsTheTokens(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	age(t, w.store)
	w.with(func() { w.tokenStatus = http.StatusServiceUnavailable })
	rt := w.transport()
	must(t, burst(rt, w.target.URL, 8))
	w.wantGrants("authorization_code refresh_token")

	w.with(func() { w.access = "" })
	wantError(t, w.post(rt), "try again later", false)
	w.with(func() { w.tokenStatus = 0 })
	eventually(t, "service resumes", func() bool { return w.post(rt) == nil })
}

func TestARevokedLoginIsTriedOnce(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	w.with(func() { w.access, w.refresh = "", "" })
	wantError(t, w.post(w.transport()), "expired or was revoked", true)
	wantError(t, w.post(w.transport()), "has ended", true)
	w.wantGrants("authorization_code refresh_token")
}

func TestACancelledCallDoesNotLoseARefresh(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	age(t, w.store)
	ctx, cancel := context.WithCancel(t.Context())
	w.with(func() { w.onToken = cancel })
	if err := post(ctx, w.transport(), w.target.URL); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	must(t, w.post(w.transport()))
	w.wantGrants("authorization_code refresh_token")
}

type fullDisk struct {
	store.Records
	full atomic.Bool
}

func (d *fullDisk) Put(ctx context.Context, kind, key string, value []byte, ttl time.Duration) error {
	if d.full.Load() {
		return errors.New("disk full")
	}
	return d.Records.Put(ctx, kind, key, value, ttl)
}

func TestARefreshThatCouldNotBeSavedIsSavedLater(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	age(t, w.store)
	spent := stored(t, w.store).RefreshToken
	disk := &fullDisk{Records: w.store.Records}
	disk.full.Store(true)
	rt := Transport(&store.Store{Records: disk}, w.target, nil)
	must(t, w.post(rt))
	disk.full.Store(false)
	eventually(t, "the new token is stored", func() bool { return stored(t, w.store).RefreshToken != spent })
	must(t, w.post(w.transport()))
	w.wantGrants("authorization_code refresh_token")
}

func TestStepUp(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	w.with(func() { w.needs = "write" })
	rt := w.transport()
	wantError(t, w.post(rt), "more scope (write)", true)
	must(t, w.login())
	must(t, w.post(rt))
	if w.scope != "read write" {
		t.Errorf("asked for %q", w.scope)
	}
}

func TestClientCredentials(t *testing.T) {
	w := newWorld(t)
	w.target.OAuth = &schema.OAuthClient{Grant: "client_credentials", ClientID: "robot", ClientSecret: clientSecret}
	// A server for machines alone has no reason to offer these.
	delete(w.server, "code_challenge_methods_supported")
	delete(w.server, "authorization_endpoint")
	rt := w.transport()
	must(t, burst(rt, w.target.URL, 8))
	w.wantGrants("client_credentials")
	age(t, w.store)
	must(t, w.post(w.transport()))
	w.with(func() { w.needs = "write" })
	eventually(t, "the scope is widened", func() bool { return w.post(rt) == nil })
	w.wantGrants("client_credentials client_credentials client_credentials")

	w.target.OAuth = &schema.OAuthClient{Grant: "client_credentials", ClientID: "robot", ClientSecret: "mistyped"}
	err := w.login()
	if wantError(t, err, "check client_id, client_secret", false); strings.Contains(err.Error(), "mistyped") {
		t.Errorf("the secret is in %q", err)
	}
}

// spy answers in the place of the network, and notes the token.
type spy struct {
	status        int
	authorization string
}

func (s *spy) RoundTrip(r *http.Request) (*http.Response, error) {
	s.authorization = r.Header.Get("Authorization")
	return &http.Response{StatusCode: s.status, Body: http.NoBody}, nil
}

func TestATokenGoesOnlyWhereItWasIssuedFor(t *testing.T) {
	w := newWorld(t)
	must(t, w.login())
	base := &spy{status: http.StatusUnauthorized}
	wantError(t, post(t.Context(), Transport(w.store, w.target, base), w.auth.URL), "status 401", false)
	sent := base.authorization

	moved := Target{Namespace: "docs", URL: w.upstream.URL + "/other"}
	wantError(t, post(t.Context(), Transport(w.store, moved, base), moved.URL), "have changed", true)
	sent += base.authorization

	plain := Target{Namespace: "docs", URL: "http://example.test/mcp"}
	wantError(t, post(t.Context(), Transport(w.store, plain, base), plain.URL), "must be https", false)
	if sent += base.authorization; sent != "" {
		t.Errorf("sent %q", sent)
	}
}

func BenchmarkTransport(b *testing.B) {
	w := newWorld(b)
	must(b, w.login())
	rt := Transport(w.store, w.target, &spy{status: http.StatusOK})
	req, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, w.target.URL, nil)
	for b.Loop() {
		resp, err := rt.RoundTrip(req)
		if err != nil {
			b.Fatal(err)
		}
		resp.Body.Close()
	}
}
