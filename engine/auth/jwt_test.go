package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	jose "github.com/go-jose/go-jose/v4"

	"vanzik.dev/mcp-gateway/schema"
)

// issuer publishes one key, and has a clock that it shares with the gateway's Keys.
type issuer struct {
	testing.TB
	url     string
	keys    *Keys
	key     atomic.Pointer[jose.JSONWebKey]
	down    atomic.Bool
	fetches atomic.Int32
	elapsed atomic.Int64
}

func newKey(id string) *jose.JSONWebKey {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &jose.JSONWebKey{Key: key, KeyID: id, Algorithm: "ES256"}
}

var sharedSecret = jose.JSONWebKey{Key: []byte(strings.Repeat("k", 32)), KeyID: "shared", Algorithm: "HS256"}

func newIssuer(tb testing.TB) *issuer {
	i := &issuer{TB: tb}
	i.keys = &Keys{clock: func() time.Time { return time.Now().Add(time.Duration(i.elapsed.Load())) }}
	i.key.Store(newKey("one"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case i.down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/realm/.well-known/openid-configuration":
			_ = json.NewEncoder(w).Encode(map[string]string{"issuer": i.url, "jwks_uri": i.url + "/keys"})
		case r.URL.Path == "/realm/keys":
			i.fetches.Add(1)
			_ = json.NewEncoder(w).Encode(map[string][]any{"keys": {map[string]string{"kty": "future"}, sharedSecret, i.key.Load().Public()}})
		default:
			http.NotFound(w, r)
		}
	}))
	tb.Cleanup(server.Close)
	i.url = server.URL + "/realm"
	return i
}

func (i *issuer) pass(d time.Duration) { i.elapsed.Add(int64(d)) }

func (i *issuer) config(expressions map[string]string) *schema.Config {
	cfg := &schema.Config{
		HTTP:       schema.HTTP{PublicURL: "https://mcp.example.com", OAuth: &schema.ResourceServer{Issuer: i.url, Scopes: []string{"mcp"}}},
		Principals: map[string]*schema.Principal{},
	}
	for name, expression := range expressions {
		cfg.Principals[name] = &schema.Principal{Claims: schema.Text{Value: expression}, Admin: name == "admins"}
	}
	return cfg
}

func (i *issuer) everyone() *Authenticator {
	return compile(i, i.config(map[string]string{"staff": "true"}))
}

// sign returns a header with a good token, but for changes. A nil value removes a claim.
func (i *issuer) sign(key *jose.JSONWebKey, changes claims) string {
	c := claims{"iss": i.url, "aud": "https://mcp.example.com/mcp", "sub": "u1", "scope": "openid mcp", "exp": i.keys.now().Add(24 * time.Hour).Unix()}
	maps.Copy(c, changes)
	maps.DeleteFunc(c, func(_ string, value any) bool { return value == nil })
	payload, _ := json.Marshal(c)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	if err != nil {
		i.Fatal(err)
	}
	jws, _ := signer.Sign(payload)
	token, _ := jws.CompactSerialize()
	return "Bearer " + token
}

func (i *issuer) token(changes claims) string { return i.sign(i.key.Load(), changes) }

func (i *issuer) want(a *Authenticator, header string, status int) {
	i.Helper()
	got := http.StatusOK
	_, err := a.Authenticate(i.Context(), i.keys, header)
	if err != nil {
		got = err.(*Denied).Status //nolint:errorlint // the contract is this very type
	}
	if got != status {
		i.Errorf("status %d (%v), want %d", got, err, status)
	}
}

func TestTokenChecks(t *testing.T) {
	i := newIssuer(t)
	a := i.everyone()
	now := time.Now().Unix()
	for name, c := range map[string]struct {
		changes claims
		status  int
	}{
		"good":              {nil, 200},
		"several audiences": {claims{"aud": []string{"x", "https://mcp.example.com/mcp"}}, 200},
		"scp list":          {claims{"scope": nil, "scp": []string{"mcp"}}, 200},
		"small skew":        {claims{"nbf": now + 10}, 200},
		"other audience":    {claims{"aud": "https://mcp.example.com"}, 401},
		"no audience":       {claims{"aud": nil}, 401},
		"other issuer":      {claims{"iss": i.url + "/"}, 401},
		"expired":           {claims{"exp": now - 1}, 401},
		"no expiry":         {claims{"exp": nil}, 401},
		"early":             {claims{"nbf": now + 120}, 401},
		"no subject":        {claims{"sub": nil}, 401},
		"two-line subject":  {claims{"sub": "a\nb"}, 401},
		"bound to a key":    {claims{"cnf": claims{"jkt": "x"}}, 401},
		"other scope":       {claims{"scope": "mcp2"}, 403},
		"principal's name":  {claims{"sub": "staff"}, 403},
		"local":             {claims{"sub": "local"}, 403},
		"anonymous":         {claims{"sub": "anonymous"}, 403},
	} {
		t.Run(name, func(t *testing.T) {
			each := &issuer{TB: t, keys: i.keys}
			header := i.token(c.changes)
			each.want(a, header, c.status)
			each.want(a, header, c.status) // now perhaps from the cache
		})
	}
	caller, err := a.Authenticate(t.Context(), i.keys, i.token(claims{"scope": nil}))
	if got := wantDenied(t, caller, err, 403).Challenge; !strings.Contains(got, `scope="mcp", error="insufficient_scope"`) {
		t.Errorf("challenge %s", got)
	}

	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(i.token(nil), ".")[1] + "."
	i.want(a, "Bearer "+unsigned, 401)
	i.want(a, i.sign(&sharedSecret, nil), 401)
	i.want(a, "Bearer opaque", 401)
	i.want(i.everyone(), i.token(nil), 200) // as after a reload
	if n := i.fetches.Load(); n != 1 {
		t.Errorf("keys were fetched %d times", n)
	}
	i.want(a, i.sign(newKey("one"), nil), 401)
}

func TestClaimsSelectPrincipals(t *testing.T) {
	i := newIssuer(t)
	a := compile(t, i.config(map[string]string{
		"staff":       "'staff' in groups",
		"admins":      "'admin' in claims.realm?.roles",
		"contractors": "claims['https://example.com/external']",
		"juniors":     "(claims.level ?? 9) < 3",
	}))
	caller, err := a.Authenticate(t.Context(), i.keys, i.token(claims{
		"groups": []string{"staff"}, "realm": claims{"roles": []string{"admin"}}, "https://example.com/external": true,
	}))
	if want := (&schema.Caller{ID: "u1", Names: []string{"admins", "contractors", "staff"}, Admin: true}); !reflect.DeepEqual(caller, want) {
		t.Errorf("got %+v, %v", caller, err)
	}
	caller, err = a.Authenticate(t.Context(), i.keys, i.token(claims{"groups": []string{"staff"}}))
	if want := (&schema.Caller{ID: "u1", Names: []string{"staff"}}); !reflect.DeepEqual(caller, want) {
		t.Errorf("got %+v, %v", caller, err)
	}
	i.want(a, i.token(nil), 403)

	// The denies on juniors and contractors must hold even though staff matches.
	for name, changes := range map[string]claims{"juniors": {"level": "1"}, "contractors": {"https://example.com/external": "true"}} {
		changes["groups"] = []string{"staff"}
		caller, err = a.Authenticate(t.Context(), i.keys, i.token(changes))
		if cause := wantDenied(t, caller, err, 403).Cause; cause == nil || !strings.Contains(cause.Error(), "principals."+name) {
			t.Errorf("cause %v", cause)
		}
	}
}

func TestEmailAsSubject(t *testing.T) {
	i := newIssuer(t)
	cfg := i.config(map[string]string{"staff": "true"})
	cfg.HTTP.OAuth.SubjectClaim, cfg.HTTP.OAuth.JWKSURL = "email", i.url+"/keys"
	a := compile(t, cfg)
	if caller, err := a.Authenticate(t.Context(), i.keys, i.token(claims{"email": "a@example.com"})); err != nil || caller.ID != "a@example.com" {
		t.Errorf("got %+v, %v", caller, err)
	}
	i.want(a, i.token(claims{"email": "a@example.com", "email_verified": false}), 403)
	i.want(a, i.token(nil), 401)
}

func TestCachedTokenExpires(t *testing.T) {
	i := newIssuer(t)
	a, header := i.everyone(), i.token(claims{"exp": time.Now().Unix() + 20})
	i.want(a, header, 200)
	i.pass(21 * time.Second)
	i.want(a, header, 401)
}

func TestKeyRotation(t *testing.T) {
	i := newIssuer(t)
	a, first := i.everyone(), i.token(nil)
	i.want(a, first, 200)
	i.key.Store(newKey("two"))
	i.pass(fetchGap)
	second := i.token(nil)
	i.want(a, second, 200)

	// Nothing signed by the third key arrives to prompt a fetch.
	i.key.Store(newKey("three"))
	i.pass(keysFresh)
	i.want(a, second, 401)
}

func TestUnknownKeysShareOneFetch(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	a := i.everyone()
	i.want(a, i.token(nil), 200)
	var wg sync.WaitGroup
	for range 50 {
		header := i.sign(newKey(rand.Text()), nil)
		wg.Go(func() { i.want(a, header, 401) })
	}
	wg.Wait()
	if n := i.fetches.Load(); n > 3 {
		t.Errorf("keys were fetched %d times", n)
	}
}

func TestIssuerOutage(t *testing.T) {
	i := newIssuer(t)
	a, header := i.everyone(), i.token(nil)
	for _, step := range []struct {
		after  time.Duration
		down   bool
		status int
	}{{0, true, 503}, {fetchGap, false, 200}, {keysFresh, true, 200}, {keysUsable, true, 503}, {fetchGap, false, 200}} {
		i.pass(step.after)
		i.down.Store(step.down)
		i.want(a, header, step.status)
	}
}

func TestVerdictCacheIsBounded(t *testing.T) {
	var c verdictCache
	for n := range 2 * maxVerdicts {
		c.put(digest{byte(n), byte(n >> 8)}, verdict{})
	}
	if len(c.entries) != maxVerdicts {
		t.Errorf("%d entries", len(c.entries))
	}
}

func BenchmarkJWT(b *testing.B) {
	i := newIssuer(b)
	a, header, ctx := i.everyone(), i.token(nil), b.Context()
	i.want(a, header, 200)
	for _, name := range []string{"first", "cached"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if name == "first" {
					clear(a.oauth.verdicts.entries)
				}
				if _, err := a.Authenticate(ctx, i.keys, header); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
