package login

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	sdkauth "github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	maxMetadataBytes     = 1 << 20
)

// challenge is what an upstream's refusal says. The zero value is no refusal.
type challenge struct {
	refused           bool
	insufficientScope bool
	metadataURL       string
	scopes            []string
}

func readChallenge(resp *http.Response) challenge {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return challenge{}
	}
	var params map[string]string
	offered, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate")) // without one, the well-known paths remain
	if i := slices.IndexFunc(offered, func(c oauthex.Challenge) bool { return c.Scheme == "bearer" }); i >= 0 {
		params = offered[i].Params
	}
	c := challenge{insufficientScope: params["error"] == "insufficient_scope", metadataURL: params["resource_metadata"], scopes: strings.Fields(params["scope"])}
	c.refused = resp.StatusCode == http.StatusUnauthorized || c.insufficientScope
	return c
}

// probe asks the upstream for its challenge, with requests that start no session.
func probe(ctx context.Context, client *http.Client, upstream *url.URL) (challenge, error) {
	ping := `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	for _, try := range [][2]string{{http.MethodPost, ping}, {http.MethodGet, ""}} { // the SSE transport has only GET
		req, err := http.NewRequestWithContext(ctx, try[0], upstream.String(), strings.NewReader(try[1]))
		if err != nil {
			return challenge{}, withoutURL(err)
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		resp, err := client.Do(req)
		if err != nil {
			return challenge{}, fmt.Errorf("reaching the upstream: %w", withoutURL(err))
		}
		resp.Body.Close()
		if c := readChallenge(resp); c.refused {
			return c, nil
		} else if resp.StatusCode == http.StatusOK {
			break
		}
	}
	return challenge{}, nil
}

// discover finds the upstream's authorization server. It returns that server's metadata, and a record
// that lacks only tokens and perhaps a client. Old is the stored record, or nil.
func discover(ctx context.Context, client *http.Client, t Target, upstream *url.URL, c challenge, old *record) (*record, *oauthex.AuthServerMeta, error) {
	resource, err := findResource(ctx, client, upstream, c)
	if err != nil {
		return nil, nil, err
	}
	issuer := resource.AuthorizationServers[0]
	if old != nil && slices.Contains(resource.AuthorizationServers, old.Issuer) {
		issuer = old.Issuer
	}
	server, err := sdkauth.GetAuthServerMetadata(ctx, issuer, client)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the authorization server's metadata: %w", withoutURL(err))
	}
	if server == nil || server.TokenEndpoint == "" {
		return nil, nil, fmt.Errorf("the upstream has no OAuth metadata; if it takes an API key, put that in upstreams.%s.headers", t.Namespace)
	}

	settings := t.settings()
	if old != nil && settings.ClientID == old.ClientID && server.Issuer != old.Issuer {
		return nil, nil, fmt.Errorf("the upstream now names another authorization server than the one that oauth.client_id was used with; "+
			"if you expect that, run `mcp-gateway logout %s` first", t.Namespace)
	}
	methods := server.TokenEndpointAuthMethodsSupported
	r := &record{
		Version: recordVersion, Binding: t.binding(), Resource: resource.Resource,
		Issuer: server.Issuer, TokenEndpoint: server.TokenEndpoint, RevocationEndpoint: server.RevocationEndpoint,
		ClientID:     settings.ClientID,
		SecretInBody: slices.Contains(methods, "client_secret_post") && !slices.Contains(methods, "client_secret_basic"),
		Scopes:       union(settings.Scopes),
		SignedIn:     time.Now().UTC(),
	}
	if len(r.Scopes) == 0 {
		if r.Scopes = union(c.scopes); len(r.Scopes) == 0 {
			r.Scopes = union(resource.ScopesSupported)
		}
		if old != nil && old.Binding == r.Binding && old.Issuer == r.Issuer {
			r.Scopes = union(r.Scopes, old.Scopes)
		}
	}
	return r, server, nil
}

// findResource returns the upstream's RFC 9728 metadata, with at least one authorization server.
func findResource(ctx context.Context, client *http.Client, upstream *url.URL, c challenge) (*oauthex.ProtectedResourceMetadata, error) {
	origin := upstream.Scheme + "://" + upstream.Host
	locations := []string{c.metadataURL, origin + resourceMetadataPath + strings.TrimSuffix(upstream.EscapedPath(), "/"), origin + resourceMetadataPath}
	for _, location := range slices.Compact(locations) {
		if location == "" {
			continue
		}
		meta, err := fetchResource(ctx, client, location)
		switch {
		case err != nil:
			return nil, fmt.Errorf("reading the upstream's OAuth metadata: %w", withoutURL(err))
		case meta == nil:
			continue
		case !describes(meta.Resource, upstream):
			// Otherwise an upstream could collect tokens that are meant for another.
			return nil, errors.New("the upstream's OAuth metadata is for a different resource; check that url is the one its provider publishes")
		case len(meta.AuthorizationServers) == 0:
			return nil, errors.New("the upstream's OAuth metadata names no authorization server")
		}
		return meta, nil
	}
	if !c.refused {
		return nil, errors.New("the upstream asks for no login and offers none")
	}
	// In revision 2025-03-26 a server is its own issuer.
	return &oauthex.ProtectedResourceMetadata{Resource: origin + upstream.EscapedPath(), AuthorizationServers: []string{origin}}, nil
}

// fetchResource returns nil if location has no metadata. The SDK's function for this
// accepts only an identical URL, which fails a server that publishes its origin, and any URL with a query.
func fetchResource(ctx context.Context, client *http.Client, location string) (*oauthex.ProtectedResourceMetadata, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError {
		return nil, fmt.Errorf("status %d", resp.StatusCode)
	}
	var meta oauthex.ProtectedResourceMetadata
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, maxMetadataBytes)).Decode(&meta) != nil || meta.Resource == "" {
		return nil, nil
	}
	return &meta, nil
}

// describes reports whether resource is upstream, or a path above it.
func describes(resource string, upstream *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && sameOrigin(u, upstream) && strings.HasPrefix(upstream.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}
