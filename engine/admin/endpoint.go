package admin

import (
	"bytes"
	"context"
	"encoding/json"
	strictjson "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/engine/pins"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	requestTimeout = 30 * time.Second
	// maxBody bounds every body but explain's, which holds a call's arguments.
	maxBody = 64 << 10
)

// audience is who may use an endpoint.
type audience uint8

const (
	admins audience = iota
	anyPrincipal
	everyone
)

// request is one that has been let in.
type request struct {
	*http.Request
	principal string
	admin     bool
}

// refusal is an error that is the caller's to mend.
type refusal struct {
	status int
	error
}

func refusef(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func badRequestf(format string, args ...any) error {
	return refusef(http.StatusBadRequest, format, args...)
}

// done is the reply of an endpoint that has nothing to tell.
type done struct{}

// endpoint is the one way into the API: it checks the site and the caller, and writes the reply as JSON.
func endpoint[Reply any](a *api, who audience, serve func(*request) (Reply, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		protect(w.Header())
		admitted, err := a.admit(r.WithContext(ctx), who)
		if err != nil {
			fail(w, err)
			return
		}
		reply, err := serve(admitted)
		if err != nil {
			fail(w, err)
			return
		}
		respond(w, http.StatusOK, reply)
	})
}

func (a *api) admit(r *http.Request, who audience) (*request, error) {
	if crossSite(r, a.Backend.Config().HTTP.PublicURL) {
		return nil, refusef(http.StatusForbidden, "the admin API takes no requests from other sites' pages")
	}
	if who == everyone {
		return &request{Request: r}, nil
	}
	authorization := r.Header.Get("Authorization")
	if who == admins && authorization == "" {
		return nil, unauthorized("send an admin's token in an Authorization: Bearer header")
	}
	caller, err := a.Gate.Authenticate(r.Context(), authorization)
	if err != nil {
		return nil, err
	}
	// Any process on the machine can be anonymous, a model's among them.
	admitted := &request{Request: r, principal: caller.ID, admin: caller.Admin && caller.ID != schema.AnonymousPrincipal}
	if who == admins && !admitted.admin {
		return nil, refusef(http.StatusForbidden, "%s is not an admin; that takes admin: true under its principal", caller.ID)
	}
	return admitted, nil
}

func unauthorized(reason string) error {
	return &auth.Denied{Status: http.StatusUnauthorized, Challenge: `Bearer realm="mcp-gateway"`, Reason: reason}
}

// crossSite reports whether a browser sent r for a page of another origin. Unlike [http.CrossOriginProtection]
// it covers reads too, which http.allowed_origins would otherwise open.
func crossSite(r *http.Request, publicURL string) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	if public, err := url.Parse(publicURL); err == nil && strings.EqualFold(origin, public.Scheme+"://"+public.Host) {
		return false
	}
	_, authority, _ := strings.Cut(origin, "://")
	return !strings.EqualFold(authority, r.Host)
}

// decode reads a body, which may be empty. A misspelt member is refused: ignoring one would change what is decided.
func decode[Body any](r *request, limit int64) (body Body, err error) {
	data, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return body, badRequestf("the body did not arrive whole")
	}
	if int64(len(data)) > limit {
		return body, refusef(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", limit)
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); len(data) == 0 {
		return body, nil
	}
	if err := strictjson.Unmarshal(data, &body, strictjson.RejectUnknownMembers(true)); err != nil {
		return body, bodyMistake(err)
	}
	return body, nil
}

// bodyMistake words a decoder's error without the names of Go types.
func bodyMistake(err error) error {
	semantic, ok := errors.AsType[*strictjson.SemanticError](err)
	switch {
	case !ok:
		return badRequestf("the body is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	case semantic.JSONPointer == "":
		return badRequestf("the body must be a JSON object")
	case errors.Is(err, strictjson.ErrUnknownName):
		return badRequestf("the body has an unknown member %.100q", semantic.JSONPointer.LastToken())
	}
	return badRequestf("%.100q in the body is of the wrong type", semantic.JSONPointer.LastToken())
}

type failure struct {
	Error string `json:"error"`
	// State is where a request stands that is past the decision asked for.
	State approval.State `json:"state,omitempty"`
}

func fail(w http.ResponseWriter, err error) {
	status, reply := http.StatusInternalServerError, failure{Error: err.Error()}
	if refused, ok := errors.AsType[refusal](err); ok {
		status = refused.status
	} else if denied, ok := errors.AsType[*auth.Denied](err); ok {
		if status = denied.Status; denied.Challenge != "" {
			w.Header().Set("WWW-Authenticate", denied.Challenge)
		}
	} else if past, ok := errors.AsType[*approval.StateError](err); ok {
		status, reply.State = http.StatusConflict, past.State
	}
	switch {
	case status != http.StatusInternalServerError:
	case errors.Is(err, approval.ErrNotFound), errors.Is(err, pins.ErrNoChange):
		status = http.StatusNotFound
	case errors.Is(err, audit.ErrCursor):
		status = http.StatusBadRequest
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, context.DeadlineExceeded):
		status = http.StatusServiceUnavailable
	}
	respond(w, status, reply)
}

func respond[Reply any](w http.ResponseWriter, status int, reply Reply) {
	body, err := json.Marshal(reply)
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n'))
}
