package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	jose "github.com/go-jose/go-jose/v4"
	sdkauth "github.com/modelcontextprotocol/go-sdk/auth"
)

const (
	// keysFresh is how long keys are used without asking, and so how long a withdrawn key lasts.
	keysFresh = 5 * time.Minute
	// keysUsable is how long they serve while the issuer is unreachable.
	keysUsable = time.Hour
	// fetchGap keeps made-up tokens from becoming a flood of requests to the issuer.
	fetchGap       = time.Second
	fetchTimeout   = 10 * time.Second
	maxKeySetBytes = 1 << 20
)

var errBadSignature = errors.New("no key of the issuer made this signature")

// Keys holds the issuer's signing keys across reloads. The zero value is ready, and fetches them on first use.
// It is safe for concurrent use.
//
// It stands in for oidc.RemoteKeySet, which trusts a withdrawn key until it meets an unknown one,
// and asks the issuer again for every bad token.
type Keys struct {
	mu    sync.Mutex
	rings map[keySource]*keyRing
	clock func() time.Time // nil means time.Now
}

// keySource says where keys come from. An empty jwksURL is looked up in the issuer's metadata.
type keySource struct{ issuer, jwksURL string }

func (k *Keys) now() time.Time {
	if k.clock == nil {
		return time.Now()
	}
	return k.clock()
}

func (k *Keys) ring(source keySource) *keyRing {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.rings == nil {
		k.rings = map[keySource]*keyRing{}
	}
	if k.rings[source] == nil {
		k.rings[source] = &keyRing{source: source, now: k.now}
	}
	return k.rings[source]
}

// keyRing is the keys of one source.
type keyRing struct {
	source keySource
	now    func() time.Time

	mu       sync.Mutex
	state    keyState
	fetching chan struct{} // closed when the fetch under way ends; nil if there is none
}

type keyState struct {
	keys    []jose.JSONWebKey
	fetched time.Time // the last success
	tried   time.Time // the last attempt
	err     error     // of the last attempt
}

// verify returns jwt's payload. Any error but errBadSignature means that the keys could not be had.
func (r *keyRing) verify(ctx context.Context, jwt string) ([]byte, error) {
	algorithms := make([]jose.SignatureAlgorithm, len(signingAlgorithms))
	for i, name := range signingAlgorithms {
		algorithms[i] = jose.SignatureAlgorithm(name)
	}
	jws, err := jose.ParseSignedCompact(jwt, algorithms)
	if err != nil {
		return nil, errBadSignature
	}

	state := r.current()
	age := r.now().Sub(state.fetched)
	if age < keysFresh || state.err != nil && age < keysUsable {
		if age >= keysFresh {
			r.refresh() // the issuer was down a moment ago, so nobody waits for it
		}
		payload, named := state.check(jws)
		if payload != nil {
			return payload, nil
		}
		if named {
			r.refresh() // a few issuers give a new key the old id
			return nil, errBadSignature
		}
	}

	select {
	case <-r.refresh():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	state = r.current()
	if r.now().Sub(state.fetched) < keysUsable {
		if payload, _ := state.check(jws); payload != nil {
			return payload, nil
		}
	}
	if state.err != nil {
		return nil, state.err
	}
	return nil, errBadSignature
}

// check returns the payload if a key verifies jws, and whether there is a key of the id that jws names.
func (s keyState) check(jws *jose.JSONWebSignature) (payload []byte, named bool) {
	header := jws.Signatures[0].Header
	for _, key := range s.keys {
		if header.KeyID != "" && key.KeyID != header.KeyID {
			continue
		}
		named = named || header.KeyID != ""
		if payload, err := jws.Verify(key); err == nil {
			return payload, named
		}
	}
	return nil, named
}

func (r *keyRing) current() keyState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// refresh starts a fetch unless one is under way. The channel closes within fetchGap and fetchTimeout.
func (r *keyRing) refresh() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetching != nil {
		return r.fetching
	}
	r.fetching = make(chan struct{})
	pause := fetchGap - min(fetchGap, r.now().Sub(r.state.tried))
	time.AfterFunc(pause, func() {
		keys, err := r.source.fetch()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.state.tried, r.state.err = r.now(), err
		if err == nil {
			r.state.keys, r.state.fetched = keys, r.state.tried
		}
		close(r.fetching)
		r.fetching = nil
	})
	return r.fetching
}

func (s keySource) fetch() ([]jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	client := &http.Client{Transport: secureOnly{}}
	location := s.jwksURL
	if location == "" {
		meta, err := sdkauth.GetAuthServerMetadata(ctx, s.issuer, client)
		if err != nil {
			return nil, fmt.Errorf("http.oauth.issuer: reading its metadata: %w; check it, or set http.oauth.jwks_url", err)
		}
		if meta == nil || meta.JWKSURI == "" {
			return nil, errors.New("http.oauth.issuer publishes no metadata with a jwks_uri; check it, or set http.oauth.jwks_url")
		}
		location = meta.JWKSURI
	}
	keys, err := fetchKeySet(ctx, client, location)
	if err != nil {
		return nil, fmt.Errorf("http.oauth: fetching the issuer's signing keys: %w", err)
	}
	return keys, nil
}

func fetchKeySet(ctx context.Context, client *http.Client, location string) ([]jose.JSONWebKey, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Cache-Control", "no-cache")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", resp.StatusCode)
	}
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxKeySetBytes)).Decode(&set); err != nil {
		return nil, err
	}
	if set.Keys == nil {
		return nil, errors.New("the reply is not a JSON Web Key Set")
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		// RFC 7517 section 5: a key that is not understood is skipped, and does not spoil the set.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// secureOnly refuses plain HTTP off loopback, wherever metadata or a redirect leads.
// Being no *http.Transport, it also lifts the SDK's ban on private networks, where a company's issuer often is.
type secureOnly struct{}

// RoundTrip implements http.RoundTripper.
func (secureOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if !isSecureURL(req.URL.String()) {
		return nil, errors.New("it is neither https nor on loopback")
	}
	return http.DefaultTransport.RoundTrip(req)
}
