package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// renewEarly is how long before its end a token is replaced, or a fifth of its life if that is less.
const renewEarly = time.Minute

// refusal is an OAuth error that trying again will not cure. It holds only the
// error's code, because a description may quote the token.
type refusal string

// Error returns the code in a sentence.
func (r refusal) Error() string { return "the authorization server answered " + string(r) }

const (
	invalidGrant  refusal = "invalid_grant"
	invalidClient refusal = "invalid_client"
	invalidScope  refusal = "invalid_scope"
)

// secret returns the secret that belongs to r's client, if any.
func (r *record) secret(t Target) string {
	if settings := t.settings(); settings.ClientID == r.ClientID {
		return settings.ClientSecret
	}
	return r.ClientSecret
}

// redeem returns a copy of r with the tokens that grant yields.
func (r record) redeem(ctx context.Context, client *http.Client, t Target, grant url.Values) (*record, error) {
	grant.Set("resource", r.Resource)
	token, err := r.requestToken(ctx, client, r.secret(t), grant)
	if errors.Is(err, invalidClient) && r.secret(t) != "" {
		// Metadata lists the ways that a server accepts, not the one that this client was registered with.
		r.SecretInBody = !r.SecretInBody
		token, err = r.requestToken(ctx, client, r.secret(t), grant)
	}
	if err != nil {
		return nil, err
	}
	if strings.EqualFold(token.TokenType, "DPoP") || strings.ContainsFunc(token.AccessToken, func(c rune) bool { return c < ' ' || c > '~' }) {
		return nil, errors.New("the authorization server issued something other than a bearer token")
	}
	r.AccessToken, r.RefreshToken = token.AccessToken, cmp.Or(token.RefreshToken, r.RefreshToken)
	r.Expiry, r.RenewAt = token.Expiry.UTC(), time.Time{}
	if !r.Expiry.IsZero() {
		r.RenewAt = r.Expiry.Add(-min(renewEarly, time.Until(r.Expiry)/5))
	}
	return &r, nil
}

// requestToken sends any grant through clientcredentials, which lets grant_type be replaced:
// oauth2.Config cannot add the resource to a refresh, and MCP requires it.
func (r *record) requestToken(ctx context.Context, client *http.Client, secret string, grant url.Values) (*oauth2.Token, error) {
	config := clientcredentials.Config{ClientID: r.ClientID, ClientSecret: secret, TokenURL: r.TokenEndpoint, EndpointParams: grant, AuthStyle: oauth2.AuthStyleInHeader}
	if secret == "" || r.SecretInBody {
		config.AuthStyle = oauth2.AuthStyleInParams
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err == nil {
		return token, nil
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return nil, fmt.Errorf("asking the authorization server for a token: %w", withoutURL(err))
	}
	status, code := answer.Response.StatusCode, answer.ErrorCode
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || code == "" || code == "temporarily_unavailable" || code == "server_error" {
		return nil, fmt.Errorf("the authorization server answered with status %d; try again later", status)
	}
	return nil, refusal(printable(code))
}

func (r *record) refresh(ctx context.Context, client *http.Client, t Target) (*record, error) {
	return r.redeem(ctx, client, t, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {r.RefreshToken}})
}

// signInUnattended runs the client credentials grant. Old is the stored record, or nil.
func signInUnattended(ctx context.Context, client *http.Client, t Target, upstream *url.URL, c challenge, old *record) (*record, error) {
	if settings := t.settings(); settings.ClientID == "" || settings.ClientSecret == "" {
		return nil, fmt.Errorf("upstreams.%s.oauth: client_credentials needs client_id and client_secret", t.Namespace)
	}
	var r record
	if old != nil && old.Binding == t.binding() && !c.refused {
		r = *old // the token ran out, and nothing suggests that the server has moved
	} else {
		found, _, err := discover(ctx, client, t, upstream, c, old)
		if err != nil {
			return nil, err
		}
		r = *found
	}
	grant := url.Values{}
	if len(r.Scopes) > 0 {
		grant.Set("scope", strings.Join(r.Scopes, " "))
	}
	signedIn, err := r.redeem(ctx, client, t, grant)
	if _, refused := errors.AsType[refusal](err); refused {
		return nil, fmt.Errorf("%w; check client_id, client_secret and scopes in upstreams.%s.oauth", err, t.Namespace)
	}
	return signedIn, err
}

// revoke follows RFC 7009.
func revoke(ctx context.Context, t Target, r *record) error {
	upstream, err := url.Parse(cmp.Or(t.URL, r.Resource))
	if err != nil {
		return withoutURL(err)
	}
	form := url.Values{"token": {r.RefreshToken}, "token_type_hint": {"refresh_token"}}
	if r.RefreshToken == "" {
		form = url.Values{"token": {r.AccessToken}, "token_type_hint": {"access_token"}}
	}
	secret := r.secret(t)
	if secret == "" || r.SecretInBody {
		form.Set("client_id", r.ClientID)
	}
	if secret != "" && r.SecretInBody {
		form.Set("client_secret", secret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.RevocationEndpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return withoutURL(err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if !form.Has("client_id") {
		req.SetBasicAuth(url.QueryEscape(r.ClientID), url.QueryEscape(secret))
	}
	resp, err := newClient(ctx, upstream).Do(req)
	if err != nil {
		return withoutURL(err)
	}
	resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the authorization server answered with status %d", resp.StatusCode)
	}
	return nil
}
