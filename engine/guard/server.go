package guard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/redact"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	maxInFlight   = 64
	maxReplyBytes = 64 << 10
	maxTextBytes  = 2 << 10
	maxIDBytes    = 128
)

var errCallTooSlow = errors.New("the call's checks took too long together; split it into smaller calls")

// server is the HTTP side of the client. It uses a bare transport, which follows no redirect.
type server struct {
	endpoint  string
	key       string
	timeout   time.Duration
	transport *http.Transport
	slots     chan struct{}
}

func newServer(cfg schema.Guard) *server {
	path := "/v1/check"
	if cfg.Tenant != "" && cfg.Tenant != DefaultTenant {
		path = "/v1/t/" + url.PathEscape(cfg.Tenant) + "/check"
	}
	base, query, hasQuery := strings.Cut(cfg.URL, "?")
	endpoint := strings.TrimRight(base, "/") + path
	if hasQuery {
		endpoint += "?" + query
	}
	timeout := cmp.Or(cfg.Timeout, defaultTimeout)
	return &server{
		endpoint: endpoint, key: cfg.APIKey, timeout: timeout, slots: make(chan struct{}, maxInFlight),
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: timeout}).DialContext, TLSHandshakeTimeout: timeout,
			MaxIdleConnsPerHost: maxInFlight, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxReplyBytes, DisableCompression: true,
		},
	}
}

// check returns a reply, or else why the server is unreachable.
func (s *server) check(call context.Context, request *Check) (Reply, error) {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-call.Done():
		return Reply{Result: abandoned(call)}, nil
	}
	ctx, cancel := context.WithTimeout(call, s.timeout)
	defer cancel()
	req, err := s.newRequest(ctx, request)
	if err != nil {
		return Reply{Result: denial(RuleRefused, "the check could not be sent: "+err.Error())}, nil
	}
	status, body, err := s.exchange(req)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case err != nil && call.Err() != nil:
		return Reply{Result: abandoned(call)}, nil
	case untrusted || notTLS:
		return Reply{Result: denial(RuleRefused, "the central server is not trusted ("+line(err.Error())+"); check guard.url")}, nil
	case err != nil && ctx.Err() != nil:
		return Reply{}, fmt.Errorf("no answer within %v", s.timeout)
	case err != nil:
		return Reply{}, errors.New(line(err.Error()))
	case status >= http.StatusInternalServerError:
		return Reply{}, fmt.Errorf("status %d", status)
	case status != http.StatusOK:
		return Reply{Result: denial(RuleRefused, fmt.Sprintf("the central server refused the check with status %d%s", status, advice(status)))}, nil
	}
	reply := Reply{Result: parseResult(body)}
	if reply.MatchedRule != RuleBadReply {
		reply.Call = parseWhole(body)
	}
	return reply, nil
}

func (s *server) newRequest(ctx context.Context, request *Check) (*http.Request, error) {
	// A subject that had to be repaired is not the one that the upstream will act on.
	body, err := json.Marshal(request)
	if err != nil {
		return nil, errors.New("the call holds text that is not valid Unicode")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint, bytes.NewReader(body))
	if err != nil || req.URL.Host == "" {
		return nil, errors.New("guard.url is not a URL")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	// Nil is not sent. It lets net/http try again when a kept connection turns out closed, which is no outage.
	req.Header["Idempotency-Key"] = nil
	if strings.ContainsFunc(s.key, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, errors.New("guard.api_key holds a control character, such as a line break")
	}
	if s.key != "" {
		req.Header.Set("Authorization", "Bearer "+s.key)
	}
	return req, nil
}

// exchange reads one byte more than a reply may have.
func (s *server) exchange(req *http.Request) (status int, body []byte, err error) {
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	if resp.StatusCode != http.StatusOK {
		return resp.StatusCode, nil, nil // a refusal stands even if its body is cut off
	}
	return resp.StatusCode, body, err
}

func abandoned(call context.Context) audit.Result {
	return denial(RuleLimit, "the central server had not decided: "+context.Cause(call).Error())
}

func advice(status int) string {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "; check guard.api_key and guard.tenant"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return "; check guard.url, which is the server's base, and guard.tenant"
	case status == http.StatusConflict:
		return "; guard.url must name a server that has no guard of its own"
	case status == http.StatusRequestEntityTooLarge:
		return "; the call's arguments are too large for it"
	case status == http.StatusTooManyRequests:
		return "; try again later"
	case status/100 == 3:
		return "; redirects are not followed, so guard.url must be the final address"
	}
	return ""
}

// parseResult reads a reply. One that is in any way doubtful denies.
func parseResult(body []byte) audit.Result {
	var r audit.Result
	switch {
	case len(body) > maxReplyBytes:
		return denial(RuleBadReply, fmt.Sprintf("the central server's reply is over %d KiB", maxReplyBytes>>10))
	case json.Unmarshal(body, &r) != nil:
		return denial(RuleBadReply, "the central server's reply is not a decision in JSON; check guard.url")
	case r.SchemaVersion != "" && r.SchemaVersion != audit.SchemaVersion:
		return denial(RuleBadReply, fmt.Sprintf("the central server's reply has schema_version %.40q, and this release reads %s", r.SchemaVersion, audit.SchemaVersion))
	case r.Decision != audit.Allow && r.Decision != audit.Deny && r.Decision != audit.RequireApproval:
		return denial(RuleBadReply, fmt.Sprintf("the central server gave the unknown decision %.40q", r.Decision))
	case len(r.ApprovalID) > maxIDBytes || strings.ContainsFunc(r.ApprovalID, notInID):
		return denial(RuleBadReply, "the central server gave a malformed approval id")
	}
	r.SchemaVersion, r.Reason, r.MatchedRule = audit.SchemaVersion, line(r.Reason), line(r.MatchedRule)
	if u, err := url.Parse(r.ApprovalURL); err != nil || u.Scheme != "https" && u.Scheme != "http" || line(r.ApprovalURL) != r.ApprovalURL {
		r.ApprovalURL = "" // people are told to open it
	}
	return r
}

// parseWhole returns nil unless the reply is for the whole call. Another server may mean something else by the same key, or echo ours.
func parseWhole(body []byte) *WholeResult {
	var reply struct {
		Call struct {
			Check *int `json:"check"`
		} `json:"call"`
	}
	if json.Unmarshal(body, &reply) != nil || reply.Call.Check == nil {
		return nil
	}
	return &WholeResult{*reply.Call.Check}
}

// notInID keeps an id safe to paste after `mcp-gateway approve`.
func notInID(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:", r)
}

// line makes a server's text one printable line of bounded length.
func line(text string) string {
	return redact.Visible(strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], ""))
}
