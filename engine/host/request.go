package host

import (
	"context"
	"net/http"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Request is one request from a host. Its methods are safe for concurrent use, and never wait for the host.
type Request struct {
	Method string
	// Params belongs to the request, and Meta is its _meta.
	Params, Meta rawjson.Value
	// Extra is what the host put in the envelope beside JSON-RPC's own members.
	Extra  []byte
	Caller *schema.Caller
	Client *Client
	// Session is nil for a modern host. SessionID names the session or connection in the audit.
	Session   *Session
	SessionID string
	// Header is the HTTP request's, and nil on stdio.
	Header http.Header

	endpoint *endpoint

	mu sync.Mutex
	// leg is the message that waits for an answer. A modern host's retries replace it.
	leg       leg
	done      bool
	onCancel  func()
	ctx       context.Context
	cancelCtx context.CancelFunc
	rounds    *rounds
}

// leg is one JSON-RPC request and the way back to its sender.
type leg struct {
	id, progressToken rawjson.Value
	out               outlet // nil while the request is parked
	peer              *peer  // nil if nothing can cancel it by id
	key               string
}

// end sends the leg's reply, if there is one.
func (l leg) end(reply *wire.Frame, batch *wire.Batch) {
	if l.peer != nil {
		defer l.peer.settled()
		l.peer.forget(l.key)
	}
	if reply != nil {
		reply.ID = l.id
	}
	l.out.finish(reply, batch)
}

// Reply ends the request with one of the gateway's own results or errors.
func (r *Request) Reply(reply wire.Frame, batch *wire.Batch) {
	r.Relay(reply, Origin{}, batch)
}

// Relay ends the request with an upstream's reply, in the shape that the host's revision needs.
// Nothing is sent if the request has already ended.
func (r *Request) Relay(reply wire.Frame, origin Origin, batch *wire.Batch) {
	r.shape(&reply, origin)
	r.mu.Lock()
	if r.done {
		r.mu.Unlock()
		return
	}
	r.done = true
	l := r.leg
	if l.out == nil {
		r.rounds.reply = new(reply.Clone())
	}
	r.mu.Unlock()
	if l.out != nil {
		l.end(&reply, batch)
	}
}

// WantsProgress reports whether the host asked for progress notifications.
func (r *Request) WantsProgress() bool { return r.Meta.Get(wire.MetaProgressToken) != nil }

// LogLevel returns the level that the host asked for, or zero.
func (r *Request) LogLevel() wire.LogLevel {
	if r.Session != nil {
		return r.Session.State().LogLevel
	}
	return wire.ParseLogLevel(r.Meta.Get(wire.MetaLogLevel))
}

// Notify sends a notification on the request's own stream, if the host wants it.
func (r *Request) Notify(method string, params rawjson.Value, batch *wire.Batch) {
	modern := r.Client.Revision.Modern()
	switch method {
	case wire.LogMessage:
		if level := r.LogLevel(); level == 0 && modern || wire.ParseLogLevel(params.Get("level")) < level {
			return
		}
	case wire.ElicitationComplete:
		if modern {
			return
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done || r.leg.out == nil || method == wire.Progress && r.leg.progressToken == nil {
		return
	}
	if method == wire.Progress {
		params = params.With(rawjson.F(wire.MetaProgressToken, r.leg.progressToken))
	}
	r.leg.out.push(&wire.Frame{Method: method, Params: params}, batch)
}

// OnCancel sets what to call if the host gives up on the request. It reports false if the request has already ended.
func (r *Request) OnCancel(cancelled func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onCancel = cancelled
	return !r.done
}

// Context returns a context that ends when the request is cancelled.
func (r *Request) Context() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx == nil {
		if r.ctx, r.cancelCtx = context.WithCancel(context.Background()); r.done {
			r.cancelCtx()
		}
	}
	return r.ctx
}

// cancel ends the request for the host's reasons. Reply is usually nil: a cancelled request gets none.
func (r *Request) cancel(reply *wire.Frame) {
	r.mu.Lock()
	if r.done {
		r.mu.Unlock()
		return
	}
	r.done = true
	l, cancelled := r.leg, r.onCancel
	if r.cancelCtx != nil {
		r.cancelCtx()
	}
	if l.out == nil { // it is parked, and its host may yet come back
		r.rounds.reply = new(wire.Errorf(wire.CodeInternal, "the request was cancelled, and may have run"))
	}
	r.mu.Unlock()
	if cancelled != nil {
		cancelled()
	}
	if l.out != nil {
		l.end(reply, nil)
	}
}

// Direct returns a request from the gateway's own command line, whose reply goes to the channel.
func Direct(ctx context.Context, caller *schema.Caller, method string, params rawjson.Value) (*Request, <-chan wire.Frame) {
	replies := make(chan wire.Frame, 1)
	r := &Request{
		Method: method, Params: params, Meta: params.Get("_meta"), Caller: caller, SessionID: "cli",
		Client: &Client{Revision: wire.LatestLegacy, Capabilities: wire.Empty, Agent: "mcp-gateway:cli"},
	}
	r.leg.out = directOutlet(replies)
	context.AfterFunc(ctx, func() { r.cancel(new(wire.Errorf(wire.CodeInternal, "cancelled; the call may have run"))) })
	return r, replies
}

type directOutlet chan wire.Frame

func (d directOutlet) push(*wire.Frame, *wire.Batch) bool { return false }

func (d directOutlet) finish(f *wire.Frame, _ *wire.Batch) { d <- f.Clone() }
