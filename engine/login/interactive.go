package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"vanzik.dev/mcp-gateway/engine/store"
)

// offlineAccess is the scope that OpenID Connect servers want before they issue a refresh token.
const offlineAccess = "offline_access"

// Interactive signs in to the upstream and stores the tokens. It gives show the https or loopback
// URL that the person must open, and waits for their browser to come back. Show may be called a
// second time, and is not called for client credentials. A failure leaves any earlier login as it was.
func Interactive(ctx context.Context, st *store.Store, t Target, show func(authorizeURL string)) error {
	upstream, err := t.parseURL()
	if err != nil {
		return err
	}
	v := vault{st.Records, t.Namespace}
	old, err := v.load(ctx)
	if err != nil {
		return err
	}
	client := newClient(ctx, upstream)
	c, err := probe(ctx, client, upstream)
	if err != nil {
		return err
	}
	var r *record
	if t.unattended() {
		r, err = signInUnattended(ctx, client, t, upstream, c, old)
	} else {
		f := &codeFlow{target: t, client: client, show: show}
		if f.draft, f.server, err = discover(ctx, client, t, upstream, c, old); err == nil {
			r, err = f.run(ctx)
		}
	}
	if err != nil {
		return err
	}
	unlock, err := v.lock(ctx) // or a refresh under way would write the old login over this one
	if err != nil {
		return err
	}
	defer unlock()
	r.SignedIn = time.Now().UTC()
	return v.save(ctx, r)
}

// codeFlow is one run of the authorization code grant.
type codeFlow struct {
	target   Target
	client   *http.Client
	show     func(string)
	server   *oauthex.AuthServerMeta
	draft    *record
	callback *callback
}

func (f *codeFlow) run(ctx context.Context) (*record, error) {
	if !slices.Contains(f.server.CodeChallengeMethodsSupported, "S256") {
		return nil, errors.New("the authorization server does not advertise PKCE with S256, without which a login could be stolen")
	}
	if endpoint, err := url.Parse(f.server.AuthorizationEndpoint); err != nil || f.client.Transport.(fence).admits(endpoint) != nil {
		return nil, errors.New("the authorization server's login page is not an https URL that the upstream may point to")
	}
	var err error
	if f.callback, err = listen(ctx, f.target); err != nil {
		return nil, err
	}
	defer f.callback.close()

	scopes := f.draft.Scopes
	if len(scopes) > 0 && slices.Contains(f.server.ScopesSupported, offlineAccess) { // alone, it would displace the server's default scopes
		scopes = union(scopes, []string{offlineAccess})
	}
	if f.draft.ClientID == "" {
		if err := f.register(ctx, scopes); err != nil {
			return nil, err
		}
	}
	r, err := f.authorize(ctx, scopes)
	if errors.Is(err, invalidScope) && len(scopes) > len(f.draft.Scopes) {
		return f.authorize(ctx, f.draft.Scopes) // the server has offline_access, but not for this client
	}
	return r, err
}

// register makes a new client for each login. A server that has forgotten a client, or that insists on
// its first port, says so only in the browser, and the login would wait in vain.
func (f *codeFlow) register(ctx context.Context, scopes []string) error {
	fix := fmt.Sprintf("register a client with the provider, and set client_id and redirect_port in upstreams.%s.oauth", f.target.Namespace)
	if f.server.RegistrationEndpoint == "" {
		return errors.New("the authorization server does not let clients register themselves; " + fix)
	}
	request := &oauthex.ClientRegistrationMetadata{
		ClientName: "mcp-gateway", ApplicationType: "native", RedirectURIs: []string{f.callback.url},
		GrantTypes: []string{"authorization_code"}, ResponseTypes: []string{"code"}, TokenEndpointAuthMethod: "none",
	}
	// Some servers confine a client to the scopes that it registers, and others refuse any that they do not list.
	if !slices.ContainsFunc(scopes, func(s string) bool {
		return f.server.ScopesSupported != nil && !slices.Contains(f.server.ScopesSupported, s)
	}) {
		request.Scope = strings.Join(scopes, " ")
	}
	if grants := f.server.GrantTypesSupported; grants == nil || slices.Contains(grants, "refresh_token") {
		request.GrantTypes = append(request.GrantTypes, "refresh_token")
	}
	for _, method := range []string{"none", "client_secret_basic", "client_secret_post"} {
		if slices.Contains(f.server.TokenEndpointAuthMethodsSupported, method) {
			request.TokenEndpointAuthMethod = method
			break
		}
	}

	registered, err := oauthex.RegisterClient(ctx, f.server.RegistrationEndpoint, request, f.client)
	if refused, ok := errors.AsType[*oauthex.ClientRegistrationError](err); ok {
		return fmt.Errorf("the authorization server refused to register the gateway (%s); %s", printable(refused.ErrorCode+" "+refused.ErrorDescription), fix)
	} else if _, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("registering with the authorization server: %w", withoutURL(err))
	} else if err != nil { // its text quotes the reply, which may hold a secret
		return errors.New("the authorization server did not register the gateway; " + fix)
	}
	f.draft.ClientID = registered.ClientID
	switch registered.TokenEndpointAuthMethod {
	case "none":
		return nil
	case "client_secret_basic":
		f.draft.SecretInBody = false
	case "client_secret_post":
		f.draft.SecretInBody = true
	}
	f.draft.ClientSecret = registered.ClientSecret
	return nil
}

// authorize sends the person to the server, and redeems the code that they come back with.
func (f *codeFlow) authorize(ctx context.Context, scopes []string) (*record, error) {
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", f.draft.Resource)}
	if slices.Contains(scopes, offlineAccess) {
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent")) // OpenID Connect Core, section 11
	}
	endpoint, _ := url.Parse(f.server.AuthorizationEndpoint)                                 // run has checked it
	endpoint.Fragment, endpoint.User, endpoint.RawQuery = "", nil, endpoint.Query().Encode() // nothing unescaped may reach a terminal
	config := oauth2.Config{ClientID: f.draft.ClientID, Endpoint: oauth2.Endpoint{AuthURL: endpoint.String()}, RedirectURL: f.callback.url, Scopes: scopes}

	reply, err := f.callback.await(ctx, state, func() { f.show(config.AuthCodeURL(state, options...)) })
	if err != nil {
		return nil, err
	}
	// RFC 9207. It comes first, since not even an error may be believed of another issuer.
	if (reply.Has("iss") || f.server.AuthorizationResponseIssParameterSupported) && reply.Get("iss") != f.server.Issuer {
		return nil, errors.New("the browser came back without the iss of the authorization server that it was sent to, so its answer was not used")
	}
	if reply.Has("error") {
		return nil, fmt.Errorf("%w: %s", refusal(printable(reply.Get("error"))), printable(cmp.Or(reply.Get("error_description"), "the login was not granted")))
	}
	if reply.Get("code") == "" {
		return nil, errors.New("the browser came back without a code")
	}
	return f.draft.redeem(ctx, f.client, f.target, url.Values{
		"grant_type": {"authorization_code"}, "code": {reply.Get("code")}, "code_verifier": {verifier}, "redirect_uri": {f.callback.url},
	})
}
