package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"vanzik.dev/mcp-gateway/engine/auth"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// HTTPBackend is a [Backend] that can tell who a remote caller is.
type HTTPBackend interface {
	Backend
	// Authenticate returns the caller, or an [*auth.Denied].
	Authenticate(ctx context.Context, authorization string) (*schema.Caller, error)
	// Reloaded returns a channel that is closed when the config in force is replaced.
	Reloaded() <-chan struct{}
	// SharedRecords returns where replicas keep their sessions, or nil if there are no replicas.
	SharedRecords() store.Records
}

// HTTP is the Streamable HTTP endpoint, for both eras.
type HTTP struct {
	*endpoint
	gate     HTTPBackend
	sessions *sessionTable
	gatherer gatherer

	draining  chan struct{}
	drainOnce sync.Once
	// streams counts the sessions' GET streams, which last no longer than open.
	streams sync.WaitGroup
	open    context.Context
	hangUp  context.CancelFunc
}

// NewHTTP returns the endpoint, which must be closed.
func NewHTTP(backend HTTPBackend) *HTTP {
	h := &HTTP{endpoint: newEndpoint(backend), gate: backend, sessions: newSessionTable(backend), draining: make(chan struct{})}
	h.open, h.hangUp = context.WithCancel(context.Background())
	return h
}

// Drain ends the streams that would otherwise stay open for ever. Calls go on.
func (h *HTTP) Drain() { h.drainOnce.Do(func() { close(h.draining) }) }

// Close ends this process's part in every session.
func (h *HTTP) Close() {
	h.Drain()
	h.hangUp()
	h.streams.Wait()
	h.sessions.close()
}

func (h *HTTP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reloaded := h.gate.Reloaded() // before the token is checked, so that no removal is missed
	caller, err := h.gate.Authenticate(r.Context(), r.Header.Get("Authorization"))
	if err != nil {
		Deny(w, err)
		return
	}
	x := &exchange{h: h, w: w, r: r, caller: caller, reloaded: reloaded, wake: make(chan struct{}, 1)}
	accept := strings.Join(r.Header["Accept"], ",")
	x.takesEvents = accept == "" || strings.Contains(accept, eventStream) || strings.Contains(accept, "*/*")
	switch hasSession := r.Header.Get(wire.HeaderSession) != ""; {
	case r.Method == http.MethodPost:
		x.post()
	case r.Method == http.MethodGet && hasSession:
		x.get()
	case r.Method == http.MethodDelete && hasSession:
		if s := x.session(true); s != nil {
			if err := h.sessions.end(r.Context(), s); err != nil {
				refuse(w, http.StatusServiceUnavailable, wire.Errorf(wire.CodeInternal, "%v", err))
				return
			}
			w.WriteHeader(http.StatusNoContent)
		}
	default:
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, wire.Errorf(wire.CodeInvalidRequest, "use POST; GET and DELETE need an %s header", wire.HeaderSession))
	}
}

// Deny answers a request that did not authenticate.
func Deny(w http.ResponseWriter, err error) {
	status := http.StatusUnauthorized
	if denied, ok := errors.AsType[*auth.Denied](err); ok {
		if status = denied.Status; denied.Challenge != "" {
			w.Header().Set("WWW-Authenticate", denied.Challenge)
		}
	}
	refuse(w, status, wire.Errorf(wire.CodeRefused, "%v", err))
}

var contentJSON = []string{"application/json"}

func refuse(w http.ResponseWriter, status int, f wire.Frame) {
	body := f.AppendTo(nil)
	w.Header()["Content-Type"] = contentJSON
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// session returns the request's legacy session, or answers the request and returns nil.
func (x *exchange) session(fresh bool) *httpSession {
	id := x.r.Header.Get(wire.HeaderSession)
	if id == "" {
		refuse(x.w, http.StatusBadRequest, wire.Errorf(wire.CodeInvalidRequest,
			"the %s header is missing; send initialize first, or put %q in _meta", wire.HeaderSession, wire.MetaVersion))
		return nil
	}
	if version := x.r.Header.Get(wire.HeaderVersion); version != "" && !wire.Revision(version).Supported() {
		refuse(x.w, http.StatusBadRequest, wire.Errorf(wire.CodeInvalidRequest, "unsupported protocol version %.40q", version))
		return nil
	}
	s, err := x.h.sessions.find(x.r.Context(), id, x.caller, fresh)
	if err != nil {
		refuse(x.w, http.StatusServiceUnavailable, wire.Errorf(wire.CodeInternal, "%v", err))
	} else if s == nil {
		refuse(x.w, http.StatusNotFound, wire.Errorf(wire.CodeInvalidRequest, "session not found; send initialize again"))
	}
	return s
}

func (x *exchange) get() {
	s := x.session(true)
	if s == nil {
		return
	}
	if !x.takesEvents {
		refuse(x.w, http.StatusNotAcceptable, wire.Errorf(wire.CodeInvalidRequest, "GET must accept %s", eventStream))
		return
	}
	s.streams.Add(1)
	if replaced := s.attach(x); replaced != nil {
		replaced.finish(nil, nil)
	}
	x.standalone = true
	x.stream(func() {
		x.respond(nil)
		s.detach(x)
		s.touch()
		s.streams.Add(-1)
	})
}

func (x *exchange) post() {
	body, ok := x.readBody()
	if !ok {
		return
	}
	from := sender{endpoint: x.h.endpoint, caller: x.caller, header: x.r.Header, open: x.open}
	join := func(fresh bool) bool {
		s := x.session(fresh)
		if s != nil {
			from.session, from.peer = s.Session, s.peer
		}
		return s != nil
	}
	if members, isBatch := wire.SplitBatch(body); isBatch {
		if join(true) {
			x.h.backend.Serve(from.receiveBatch(members, x), nil)
			x.respond(nil)
		}
		return
	}
	f, m := wire.Parse(body, wire.Strict)
	if m != nil {
		refuse(x.w, http.StatusBadRequest, *from.malformed(&wire.Malformed{Code: m.Code, Reason: m.Reason, ID: m.ID}))
		return
	}

	version := f.Params.Get("_meta").Get(wire.MetaVersion)
	declared := wire.Revision(x.r.Header.Get(wire.HeaderVersion))
	x.modern = version != nil || declared.Modern() && f.Method != wire.Initialize && x.r.Header.Get(wire.HeaderSession) == ""
	switch {
	case x.modern && f.IsRequest():
		if refusal := checkMirrors(x.r.Header, &f, version.Str()); refusal != nil {
			refusal.ID = f.ID
			refuse(x.w, http.StatusBadRequest, *refusal)
			return
		}
	case x.modern || f.Method == wire.Initialize:
	// Calls trust this replica's copy of a shared session, which spares each a round trip.
	case !join(f.Method != wire.CallTool):
		return
	}
	if x.counted = f.IsRequest() && f.Method != wire.Listen; x.counted {
		x.h.gatherer.open.Add(1)
	}
	request, forBackend := from.receive(&f, x, nil)
	if !f.IsRequest() {
		x.w.WriteHeader(http.StatusAccepted)
		return
	}
	if forBackend {
		x.standalone = request.Method == wire.Listen
		x.h.gatherer.serve(x.h.backend, request)
	}
	x.expectsReply = true
	x.respond(request)
}

func (x *exchange) readBody() ([]byte, bool) {
	if mediaType, _, _ := strings.Cut(x.r.Header.Get("Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(mediaType), contentJSON[0]) {
		refuse(x.w, http.StatusUnsupportedMediaType, wire.Errorf(wire.CodeInvalidRequest, "Content-Type must be application/json"))
		return nil, false
	}
	limit, length := int64(x.h.backend.Config().Gateway.MaxRequestBytes), x.r.ContentLength
	var body []byte
	var err error
	switch {
	case length > limit:
	case 0 <= length && length <= 64<<10:
		body = make([]byte, length)
		_, err = io.ReadFull(x.r.Body, body)
	default: // memory is spent on what arrives, not on what is promised
		body, err = io.ReadAll(io.LimitReader(x.r.Body, limit+1))
	}
	switch {
	case length > limit || int64(len(body)) > limit:
		refuse(x.w, http.StatusRequestEntityTooLarge,
			wire.Errorf(wire.CodeInvalidRequest, "message is larger than the limit of %d bytes (gateway.max_request_bytes)", limit))
	case err != nil:
		refuse(x.w, http.StatusBadRequest, wire.Errorf(wire.CodeParse, "the body did not arrive whole"))
	default:
		return bytes.TrimPrefix(body, []byte("\uFEFF")), true
	}
	return nil, false
}

// checkMirrors refuses a modern request whose headers say something other than its body.
func checkMirrors(header http.Header, f *wire.Frame, version string) *wire.Frame {
	if version == "" {
		return new(missingMeta(wire.MetaVersion))
	}
	check := func(name, want string) error {
		if got, ok := wire.DecodeHeader(header[name]); !ok || got != want {
			return fmt.Errorf("header %s is missing or does not match the body", name)
		}
		return nil
	}
	err := check(wire.HeaderVersion, version)
	if err == nil && wire.Revision(version).Supported() {
		err = check(wire.HeaderMethod, f.Method)
		if name := wire.MirroredName(f.Method, f.Params); err == nil && name != nil {
			err = check(wire.HeaderName, name.Str())
		}
	}
	if err != nil {
		return new(wire.Errorf(wire.CodeHeaderMismatch, "%v", err))
	}
	return nil
}

func (x *exchange) open(client *Client) *wire.Frame {
	id, err := x.h.sessions.open(x.r.Context(), x.caller, client)
	if err != nil {
		x.status = http.StatusServiceUnavailable
		return new(wire.Errorf(wire.CodeBusy, "%v", err))
	}
	x.w.Header().Set(wire.HeaderSession, id)
	return nil
}
