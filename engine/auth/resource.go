package auth

import (
	"encoding/json"
	"net/netip"
	"net/url"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

// MetadataPath is where RFC 9728 puts a resource's metadata. The resource's own path may follow it.
const MetadataPath = "/.well-known/oauth-protected-resource"

// resourceServer is http.oauth, compiled.
type resourceServer struct {
	source       keySource
	audience     string
	scopes       []string
	subjectClaim string
	groups       []group         // sorted by name
	reserved     map[string]bool // ids that no subject may have, since an id owns sessions and approvals
	metadata     []byte
	challenge    challenge
	verdicts     verdictCache
}

func compileResourceServer(cfg *schema.Config, groups []group, diags *schema.Diagnostics) *resourceServer {
	settings := cfg.HTTP.OAuth
	rs := &resourceServer{
		source:       keySource{issuer: settings.Issuer, jwksURL: settings.JWKSURL},
		audience:     settings.Audience,
		scopes:       settings.Scopes,
		subjectClaim: settings.SubjectClaim,
		groups:       groups,
		reserved:     map[string]bool{schema.LocalPrincipal: true, schema.AnonymousPrincipal: true},
	}
	for name := range cfg.Principals {
		rs.reserved[name] = true
	}
	if rs.subjectClaim == "" {
		rs.subjectClaim = "sub"
	}
	if !isSecureURL(settings.Issuer) {
		diags.Errorf(schema.Pos{}, "http.oauth.issuer must be an https URL (or http on loopback), exactly as tokens give it in iss")
	}
	if settings.JWKSURL != "" && !isSecureURL(settings.JWKSURL) {
		diags.Errorf(schema.Pos{}, "http.oauth.jwks_url must be an https URL (or http on loopback): whoever can change the keys in transit can sign in as anyone")
	}
	for _, scope := range settings.Scopes {
		if scope == "" || strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
			diags.Errorf(schema.Pos{}, "http.oauth.scopes: %q is not one scope; list each by itself", scope)
		}
	}
	if len(groups) == 0 {
		diags.Warnf(schema.Pos{}, `http.oauth lets nobody in until a principal has claims; to accept every token of the issuer, add principals: {staff: {claims: "true"}}`)
	}

	resource, err := url.Parse(resourceURL(cfg.HTTP, diags))
	if err != nil || resource.Host == "" || resource.RawQuery != "" || resource.Fragment != "" {
		diags.Errorf(schema.Pos{}, "http.oauth needs http.public_url: the URL at which hosts reach the gateway, such as https://mcp.example.com")
		return rs
	}
	if rs.audience == "" {
		rs.audience = resource.String()
	}
	rs.publish(resource)
	return rs
}

// resourceURL returns the MCP endpoint as hosts know it, or "". They compare it with the URL that they were given.
func resourceURL(h schema.HTTP, diags *schema.Diagnostics) string {
	switch audience := h.OAuth.Audience; {
	case h.PublicURL != "":
		return strings.TrimSuffix(strings.TrimRight(h.PublicURL, "/"), "/mcp") + "/mcp"
	case audience == "":
		return ""
	case strings.HasPrefix(audience, "http") && strings.HasSuffix(audience, "/mcp"):
		return audience
	}
	guess := url.URL{Scheme: "http", Host: h.Listen, Path: "/mcp"}
	if h.TLS != nil {
		guess.Scheme = "https"
	}
	diags.Warnf(schema.Pos{}, "hosts can sign in only if they reach the gateway at %s; set http.public_url", &guess)
	return guess.String()
}

// publish prepares the metadata, and the challenge that points to it.
func (rs *resourceServer) publish(resource *url.URL) {
	rs.metadata, _ = json.Marshal(struct { // strings always encode
		Resource             string   `json:"resource"`
		AuthorizationServers []string `json:"authorization_servers"`
		Scopes               []string `json:"scopes_supported,omitempty"`
		BearerMethods        []string `json:"bearer_methods_supported"`
		Name                 string   `json:"resource_name"`
	}{resource.String(), []string{rs.source.issuer}, rs.scopes, []string{"header"}, "mcp-gateway"})

	location := url.URL{Scheme: resource.Scheme, Host: resource.Host, Path: MetadataPath + resource.Path}
	rs.challenge = challenge{`resource_metadata="` + location.String() + `"`}
	if len(rs.scopes) > 0 {
		rs.challenge = append(rs.challenge, `scope="`+strings.Join(rs.scopes, " ")+`"`)
	}
}

// isSecureURL reports whether nobody on the network can alter what rawURL serves.
func isSecureURL(rawURL string) bool {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (addr.IsLoopback() || u.Hostname() == "localhost")
}
