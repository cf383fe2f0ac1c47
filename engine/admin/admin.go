// Package admin serves the dashboard and the JSON API beneath it. Start at [Mount].
//
// Every request for data carries a bearer token and is authenticated afresh. There are no
// cookies: a browser would send them to every port of the host, and with requests that other
// sites make. The page itself holds no data, so it is served to anyone.
package admin

import (
	"context"
	"encoding/json"
	"net/http"

	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

// Gate tells who a caller is. A gateway is one, and so are [Links].
type Gate interface {
	// Authenticate returns the caller that an Authorization header stands for, or an [*auth.Denied].
	Authenticate(ctx context.Context, authorization string) (*schema.Caller, error)
}

// Backend is what only the engine can do or tell. Its reports are passed on as they are.
type Backend interface {
	// Config returns the config in force.
	Config() *schema.Config
	// Rejected returns why the last edit is not in force here, if Gateways would not tell.
	Rejected() string
	Gateways(ctx context.Context) (json.RawMessage, error)
	Withheld(ctx context.Context) (json.RawMessage, error)
	// Explain's error is a mistake in its input.
	Explain(q Question) (json.RawMessage, error)

	// These also leave an audit entry.
	Decide(ctx context.Context, id string, approve bool, d approval.Decision) (approval.Request, error)
	Revoke(ctx context.Context, id string, d approval.Decision) (approval.Request, error)
	ApprovePin(ctx context.Context, change pins.Change, by string) error
}

// Options are what the API is served from.
type Options struct {
	Gate    Gate
	Backend Backend
	Store   *store.Store
}

type api struct {
	Options
	approvals *approval.Queue
	pins      *pins.Book
	counter   *audit.Counter
	log       logIdentity
}

// Mount adds the page, at /dashboard, and the API, under /v1. It reads nothing.
// The mux must be served behind a check of the Host header.
func Mount(mux *http.ServeMux, options Options) {
	a := &api{
		Options: options, approvals: approval.New(options.Store.Records), pins: pins.New(options.Store.Records),
		counter: audit.NewCounter(options.Backend.Config().Gateway.StateDir),
	}
	mux.HandleFunc("GET /dashboard", servePage)
	mux.HandleFunc("GET /dashboard/{file...}", servePage)

	mux.Handle("GET /v1/status/{id}", endpoint(a, anyPrincipal, a.status))
	mux.Handle("POST /v1/approve/{id}", endpoint(a, admins, a.approve))
	mux.Handle("POST /v1/deny/{id}", endpoint(a, admins, a.deny))
	mux.Handle("POST /v1/revoke/{id}", endpoint(a, admins, a.revoke))

	mux.Handle("GET /v1/admin/overview", endpoint(a, admins, a.overview))
	mux.Handle("GET /v1/admin/approvals", endpoint(a, admins, a.queue))
	mux.Handle("GET /v1/admin/audit", endpoint(a, admins, a.feed))
	mux.Handle("GET /v1/admin/counts", endpoint(a, admins, a.counts))
	mux.Handle("GET /v1/admin/withheld", endpoint(a, admins, a.withheld))
	mux.Handle("GET /v1/admin/pins", endpoint(a, admins, a.pinChanges))
	mux.Handle("POST /v1/admin/pins/approve", endpoint(a, admins, a.approvePin))
	mux.Handle("POST /v1/admin/explain", endpoint(a, admins, a.explain))

	links, byLink := options.Gate.(*Links)
	mux.Handle("GET /v1/admin/login", endpoint(a, everyone, func(*request) (loginMethod, error) {
		if byLink {
			return loginMethod{"link"}, nil
		}
		return loginMethod{"token"}, nil
	}))
	if byLink {
		mux.Handle("POST /v1/admin/login", endpoint(a, everyone, links.login))
		mux.Handle("POST /v1/admin/link", endpoint(a, everyone, links.resend))
		mux.Handle("POST /v1/admin/logout", endpoint(a, admins, links.logout))
	}
}

type loginMethod struct {
	Method string `json:"method"`
}
