package login

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"vanzik.dev/mcp-gateway/engine/store"
)

// Transport returns base with the upstream's token added to requests for the upstream's origin.
// After a 401 it renews the token and tries once more. If that takes a person, the error wraps
// [ErrLoginRequired]. It touches neither store nor network until the first request, and follows
// logins and logouts in other processes. It needs no closing.
func Transport(st *store.Store, t Target, base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	tr := &transport{base: base, target: t}
	if tr.upstream, tr.insecure = t.parseURL(); tr.insecure == nil {
		tr.session = &session{target: t, upstream: tr.upstream, binding: t.binding(), vault: vault{st.Records, t.Namespace}}
	}
	return tr
}

type transport struct {
	base     http.RoundTripper
	target   Target
	upstream *url.URL
	session  *session
	insecure error // set, in place of upstream and session, if no token may go to the URL
}

// RoundTrip implements http.RoundTripper.
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Authorization") != "" || t.insecure == nil && !sameOrigin(req.URL, t.upstream) {
		return t.base.RoundTrip(req)
	}
	var token string
	if t.insecure == nil {
		var err error
		if token, err = t.session.token(req.Context()); err != nil {
			closeBody(req)
			return nil, err
		}
	}
	resp, c, err := t.send(req, req.Body, token)
	if !c.refused {
		return resp, err
	}
	if t.insecure != nil {
		return nil, fmt.Errorf("the upstream wants credentials: %w; an API key goes in its headers", t.insecure)
	}

	if token, err = t.session.replace(req.Context(), token, c); err != nil {
		return nil, err
	}
	body := req.Body
	if body != nil && body != http.NoBody {
		if req.GetBody == nil {
			return nil, errors.New("the token was renewed, but the request cannot be sent twice; try again")
		}
		if body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	if resp, c, err = t.send(req, body, token); !c.refused {
		return resp, err
	}
	if c.insufficientScope && !t.target.unattended() {
		if _, err := t.session.replace(req.Context(), token, c); err != nil { // notes the scopes for the next login
			return nil, err
		}
	}
	return nil, t.target.stillRefused(c)
}

// send makes one attempt. A refusal comes back as a challenge alone: it is not for hosts to see.
func (t *transport) send(req *http.Request, body io.ReadCloser, token string) (*http.Response, challenge, error) {
	if token != "" {
		copied := *req
		copied.Body, copied.Header = body, make(http.Header, len(req.Header)+1)
		maps.Copy(copied.Header, req.Header)
		copied.Header["Authorization"] = []string{"Bearer " + token}
		req = &copied
	}
	resp, err := t.base.RoundTrip(req)
	if err != nil {
		return nil, challenge{}, err
	}
	c := readChallenge(resp)
	if c.refused {
		resp.Body.Close()
		return nil, c, nil
	}
	return resp, c, nil
}

// CloseIdleConnections passes on http.Client's method of that name.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// stillRefused explains a challenge that no renewal can meet.
func (t Target) stillRefused(c challenge) error {
	why := "the upstream rejects its token"
	if c.insufficientScope {
		why = fmt.Sprintf("the upstream wants more scope (%s)", printable(strings.Join(c.scopes, " ")))
		if len(t.settings().Scopes) > 0 {
			why += fmt.Sprintf(", which must be added to upstreams.%s.oauth.scopes", t.Namespace)
		}
	}
	if t.unattended() {
		return fmt.Errorf("%s; check what the client in upstreams.%s.oauth is granted", why, t.Namespace)
	}
	return t.loginRequired(why)
}
