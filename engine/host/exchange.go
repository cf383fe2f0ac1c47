package host

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/host/keepalive"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	eventStream = "text/event-stream"
	// keepAlive is how long a response stays silent, which proxies take for dead.
	keepAlive = 15 * time.Second
)

// exchange is one HTTP request and its response. Any goroutine may queue messages; only the handler's waits for the host.
// A lone reply is sent as JSON, and anything else as an event stream.
type exchange struct {
	h        *HTTP
	w        http.ResponseWriter
	r        *http.Request
	caller   *schema.Caller
	reloaded <-chan struct{}

	modern, takesEvents, expectsReply bool
	// standalone marks a stream that ends only when someone ends it.
	standalone bool
	streaming  bool
	// counted is true if the gatherer counts it as open until it ends.
	counted bool
	wake    chan struct{}

	mu sync.Mutex
	// events are ready to write, and reply is the last message, not yet framed.
	events []byte
	reply  *encodedReply
	status int
	ended  bool
	// parked is set while the handler's goroutine sleeps on it, and not on wake. A small reply is then
	// written by whoever has it, who sets answered.
	parked   *keepalive.Response
	answered bool
}

func (x *exchange) push(f *wire.Frame, _ *wire.Batch) bool {
	x.mu.Lock()
	ok := x.takesEvents && !x.ended && len(x.events) < pauseBacklog
	if ok {
		x.events = append(f.AppendTo(append(x.events, eventStart...)), eventEnd...)
	}
	x.signal()
	x.mu.Unlock()
	return ok
}

const eventStart, eventEnd = "event: message\ndata: ", "\n\n"

func (x *exchange) finish(f *wire.Frame, _ *wire.Batch) {
	if f == nil {
		x.end(nil, 0)
		return
	}
	reply := replyBuffers.Get().(*encodedReply)
	if reply.buf, reply.parts = reply.buf[:0], f.Parts(); reply.parts == nil {
		reply.buf = f.AppendTo(slices.Grow(reply.buf, f.Size()))
	}
	status := 0
	if x.modern { // a legacy host would take a 404 for the end of its session
		switch f.ErrorCode() {
		case wire.CodeMethodNotFound:
			status = http.StatusNotFound
		case wire.CodeInvalidRequest, wire.CodeInvalidParams, wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedVersion:
			status = http.StatusBadRequest
		}
	}
	x.end(reply, status)
}

func (x *exchange) finishEncoded(replies []byte) { x.end(&encodedReply{buf: replies}, 0) }

func (x *exchange) end(reply *encodedReply, status int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return
	}
	x.ended, x.status = true, cmp.Or(x.status, status)
	if x.counted {
		x.h.gatherer.open.Add(-1)
	}
	if x.parked != nil && x.events == nil && reply != nil && reply.size() <= keepalive.MaxBuffered {
		x.writeAlone(reply, x.status)
		x.parked.Complete()
		reply.release()
		x.answered = true
		return
	}
	x.reply = reply
	x.signal()
}

// park waits a moment for a reply that whoever has it can write. It reports whether that happened.
func (x *exchange) park(p *keepalive.Response) bool {
	p.Park(func() bool {
		x.mu.Lock()
		defer x.mu.Unlock()
		if !x.ended && x.events == nil {
			x.parked = p
		}
		return x.parked != nil
	})
	x.mu.Lock()
	defer x.mu.Unlock()
	x.parked = nil
	return x.answered
}

// signal wakes the handler's goroutine. The caller holds mu.
func (x *exchange) signal() {
	if x.parked != nil {
		x.parked.Unpark()
	}
	select {
	case x.wake <- struct{}{}:
	default:
	}
}

// respond writes what is queued until the response is complete or the host has gone.
func (x *exchange) respond(request *Request) {
	defer x.end(nil, 0)
	if x.standalone && request == nil {
		x.beginStream()
	}
	if p, ok := x.w.(*keepalive.Response); ok && x.park(p) {
		return
	}
	var quiet *time.Timer
	var draining <-chan struct{}
	if x.standalone {
		draining = x.h.draining
	}
	for alive := true; alive; {
		complete, ok := x.writeQueued()
		if complete {
			return
		}
		if quiet == nil {
			quiet = time.NewTimer(keepAlive)
			defer quiet.Stop()
		}
		if !ok {
			break
		}
		select {
		case <-x.wake:
		case <-x.r.Context().Done():
			alive = false
		case <-quiet.C:
			quiet.Reset(keepAlive)
			// A token that expires ends a stream, but not a call that it started.
			alive = (!x.standalone || x.stillAdmitted()) && (!x.takesEvents || x.writeEvents([]byte(":\n\n")))
		case <-x.reloaded:
			if x.reloaded = x.h.gate.Reloaded(); !x.stillAdmitted() {
				x.revoke(request)
			}
		case <-draining:
			if draining = nil; request == nil {
				return
			}
			listenOutlet{request}.finish(nil, nil)
		}
	}
	if x.modern && request != nil && x.owns(request) {
		request.cancel(nil) // in this era, hanging up is how a host cancels
	}
}

// owns reports whether this exchange is still the request's current leg.
func (x *exchange) owns(request *Request) bool {
	request.mu.Lock()
	defer request.mu.Unlock()
	return request.leg.out == outlet(x)
}

func (x *exchange) stillAdmitted() bool {
	caller, err := x.h.gate.Authenticate(x.r.Context(), x.r.Header.Get("Authorization"))
	if err != nil || caller.ID != x.caller.ID {
		return false
	}
	// A stream shows what its caller may see, so one whose rights changed must be opened again.
	return !x.standalone || slices.Equal(caller.Names, x.caller.Names) && caller.Admin == x.caller.Admin
}

func (x *exchange) revoke(request *Request) {
	x.mu.Lock()
	x.events = nil
	x.mu.Unlock()
	if request != nil && x.owns(request) {
		request.cancel(new(wire.Errorf(wire.CodeRefused, "the caller's access was withdrawn; the request may have run")))
		return // if something else ended the request first, its reply is on the way
	}
	x.end(nil, 0)
}
