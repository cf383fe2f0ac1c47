package auth

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"vanzik.dev/mcp-gateway/schema"
)

func compile(tb testing.TB, cfg *schema.Config) *Authenticator {
	tb.Helper()
	a, diags := Compile(cfg)
	if err := diags.Err(); err != nil {
		tb.Fatal(err)
	}
	return a
}

func wantDenied(t *testing.T, caller *schema.Caller, err error, status int) *Denied {
	t.Helper()
	denied, ok := errors.AsType[*Denied](err)
	if caller != nil || !ok || denied.Status != status {
		t.Fatalf("got %+v, %#v; want status %d", caller, err, status)
	}
	return denied
}

func TestStaticTokens(t *testing.T) {
	token, sum := NewToken()
	other, _ := NewToken()
	for _, anonymous := range []bool{false, true} {
		a := compile(t, &schema.Config{
			Principals: map[string]*schema.Principal{"ci": {TokenSHA256: strings.ToUpper(sum), Admin: true}, "local": {SelfApprove: true}},
			HTTP:       schema.HTTP{Anonymous: anonymous},
		})
		for _, header := range []string{"Bearer " + token, "bearer  " + token} {
			caller, err := a.Authenticate(t.Context(), nil, header)
			if want := (&schema.Caller{ID: "ci", Names: []string{"ci"}, Admin: true}); err != nil || !reflect.DeepEqual(caller, want) {
				t.Errorf("got %+v, %v", caller, err)
			}
		}
		for header, invalid := range map[string]bool{
			"Bearer " + other: true, "Bearer " + sum: true, "Bearer " + token[1:]: true, "Bearer " + strings.Repeat("x", 1<<20): true,
			"Bearer": false, "Bearer ": false, "Basic " + token: false, token: false,
		} {
			caller, err := a.Authenticate(t.Context(), nil, header)
			denied := wantDenied(t, caller, err, 401)
			if !strings.HasPrefix(denied.Challenge, "Bearer ") || strings.Contains(denied.Challenge, "invalid_token") != invalid {
				t.Errorf("%.20s: challenge %s", header, denied.Challenge)
			}
		}
		caller, err := a.Authenticate(t.Context(), nil, "")
		if !anonymous {
			_ = wantDenied(t, caller, err, 401)
		} else if err != nil || caller.ID != "anonymous" || caller.Admin {
			t.Errorf("got %+v, %v", caller, err)
		}
		if a.Metadata() != nil || a.AdmitsNobody() {
			t.Errorf("metadata %s, admits nobody %v", a.Metadata(), a.AdmitsNobody())
		}
	}
	if !compile(t, &schema.Config{Principals: map[string]*schema.Principal{"local": {}}}).AdmitsNobody() {
		t.Error("a principal with neither token nor claims admits somebody")
	}
}

func TestCompileErrors(t *testing.T) {
	_, sum := NewToken()
	type principals = map[string]*schema.Principal
	oauth := func(rs schema.ResourceServer) schema.Config {
		return schema.Config{HTTP: schema.HTTP{PublicURL: "https://mcp.example.com", OAuth: &rs}}
	}
	at := schema.Pos{File: "a.yaml", Line: 3, Column: 5}
	for want, cfg := range map[string]schema.Config{
		"64 hex digits":                {Principals: principals{"a": {TokenSHA256: "pasted-secret"}}},
		"empty token":                  {Principals: principals{"a": {TokenSHA256: fmt.Sprintf("%x", sha256.Sum256(nil))}}},
		"same token as a (a.yaml:3:5)": {Principals: principals{"a": {TokenSHA256: sum, Pos: at}, "b": {TokenSHA256: sum}}},
		"a.yaml:3:5: error":            {Principals: principals{"a": {Claims: schema.Text{Value: "sub ==", Pos: at}}}},
		"expected bool":                {Principals: principals{"a": {Claims: schema.Text{Value: "'staff'"}}}},
		"needs http.public_url":        {HTTP: schema.HTTP{OAuth: &schema.ResourceServer{Issuer: "https://id.example.com"}}},
		"issuer must be an https":      oauth(schema.ResourceServer{Issuer: "http://id.example.com"}),
		"jwks_url must be an https":    oauth(schema.ResourceServer{Issuer: "https://id.example.com", JWKSURL: "http://id.example.com/k"}),
		"is not one scope":             oauth(schema.ResourceServer{Issuer: "https://id.example.com", Scopes: []string{"a b"}}),
	} {
		_, diags := Compile(&cfg)
		if err := diags.Err(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "pasted-secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMetadataAndChallenge(t *testing.T) {
	const wellKnown = "/.well-known/oauth-protected-resource"
	for _, c := range []struct{ public, audience, resource, location string }{
		{"https://mcp.example.com/", "", "https://mcp.example.com/mcp", "https://mcp.example.com" + wellKnown + "/mcp"},
		{"https://example.com/gw", "api://gw", "https://example.com/gw/mcp", "https://example.com" + wellKnown + "/gw/mcp"},
		{"", "https://mcp.example.com/mcp", "https://mcp.example.com/mcp", "https://mcp.example.com" + wellKnown + "/mcp"},
		{"", "gw", "http://127.0.0.1:8080/mcp", "http://127.0.0.1:8080" + wellKnown + "/mcp"},
	} {
		a := compile(t, &schema.Config{HTTP: schema.HTTP{Listen: "127.0.0.1:8080", PublicURL: c.public, OAuth: &schema.ResourceServer{
			Issuer: "https://id.example.com", Audience: c.audience, Scopes: []string{"mcp", "read"},
		}}})
		var meta oauthex.ProtectedResourceMetadata
		if err := json.Unmarshal(a.Metadata(), &meta); err != nil || meta.Resource != c.resource || meta.AuthorizationServers[0] != "https://id.example.com" {
			t.Errorf("metadata %s, %v", a.Metadata(), err)
		}
		caller, err := a.Authenticate(t.Context(), nil, "")
		parsed, err := oauthex.ParseWWWAuthenticate([]string{wantDenied(t, caller, err, 401).Challenge})
		if err != nil || parsed[0].Params["resource_metadata"] != c.location || parsed[0].Params["scope"] != "mcp read" {
			t.Errorf("challenge %v, %v", parsed, err)
		}
	}
}

func BenchmarkStaticToken(b *testing.B) {
	for _, count := range []int{1, 1000, 100000} {
		cfg := &schema.Config{Principals: map[string]*schema.Principal{}}
		var header string
		for i := range count {
			token, sum := NewToken()
			cfg.Principals[fmt.Sprint("p", i)], header = &schema.Principal{TokenSHA256: sum}, "Bearer "+token
		}
		a := compile(b, cfg)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			ctx := b.Context()
			for b.Loop() {
				if _, err := a.Authenticate(ctx, nil, header); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestPublicURLMayNameTheEndpoint(t *testing.T) {
	for _, publicURL := range []string{"https://example.test", "https://example.test/", "https://example.test/mcp", "https://example.test/mcp/"} {
		a := compile(t, &schema.Config{HTTP: schema.HTTP{PublicURL: publicURL, OAuth: &schema.ResourceServer{Issuer: "https://id.example.test"}}})
		if !strings.Contains(string(a.Metadata()), `"resource":"https://example.test/mcp"`) {
			t.Errorf("%s: %s", publicURL, a.Metadata())
		}
	}
}
