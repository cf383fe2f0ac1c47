// Package login signs the gateway in to upstreams that use OAuth.
//
// Start at [Interactive], which a person runs once, and at [Transport], which
// from then on adds the stored token to requests and keeps it fresh. They meet
// in one record for each namespace, which is changed only under a lock that all
// processes share: a refresh token that rotates can be spent just once.
package login

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// ErrLoginRequired is wrapped by every error that `mcp-gateway login` would put right.
var ErrLoginRequired = errors.New("login required")

// Target is an upstream as the config has it.
type Target struct {
	Namespace, URL string
	// OAuth may be nil.
	OAuth *schema.OAuthClient
}

func (t Target) settings() schema.OAuthClient {
	if t.OAuth == nil {
		return schema.OAuthClient{}
	}
	return *t.OAuth
}

// unattended reports whether tokens can be had without a person.
func (t Target) unattended() bool { return t.settings().Grant == "client_credentials" }

func (t Target) loginRequired(why string) error {
	return fmt.Errorf("%w: %s; run `mcp-gateway login %s`", ErrLoginRequired, why, t.Namespace)
}

// Logout forgets the upstream's tokens and asks the authorization server to revoke them.
// Running gateways stop using them. It is no error if there are none.
func Logout(ctx context.Context, st *store.Store, t Target) error {
	v := vault{st.Records, t.Namespace}
	unlock, err := v.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	old, _ := v.load(ctx) // one that cannot be read must still be removable
	if err := v.delete(ctx); err != nil {
		return err
	}
	if old == nil || old.RevocationEndpoint == "" || old.AccessToken == "" {
		return nil
	}
	// Many servers cannot revoke an access token, which soon ends anyway. A refresh token matters.
	if err := revoke(ctx, t, old); err != nil && old.RefreshToken != "" {
		return fmt.Errorf("the tokens of %s are removed here, but were not revoked: %w; revoke them in that account's settings", t.Namespace, err)
	}
	return nil
}

// Watch calls loggedIn when any process completes a login to namespace, but not when one refreshes a token.
// It runs on the store's goroutine and should be brief. One call may still arrive after stop.
func Watch(st *store.Store, namespace string, loggedIn func()) (stop func()) {
	v := vault{st.Records, namespace}
	seen := time.Now().Add(-time.Second) // also one that landed as the caller was deciding to watch
	return v.watch(func() {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		if r, _ := v.load(ctx); r != nil && r.AccessToken != "" && r.SignedIn.After(seen) {
			seen = r.SignedIn
			loggedIn()
		}
	})
}

// parseURL returns the upstream's URL if a token may be sent to it.
func (t Target) parseURL() (*url.URL, error) {
	u, err := url.Parse(t.URL)
	if err != nil || !isSecure(u) {
		return nil, fmt.Errorf("upstreams.%s.url must be https (or http on loopback) to carry an OAuth token", t.Namespace)
	}
	return u, nil
}
