package host

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	eventStream = "text/event-stream"
	// keepAlive is how long a response stays silent, which proxies take for dead.
	keepAlive = 15 * time.Second
	// writeTimeout is how long a host gets to read each writeChunk.
	writeTimeout = 30 * time.Second
	writeChunk   = 256 << 10
)

// exchange is one HTTP request and its response. Any goroutine may queue messages; the handler's writes them.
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
	wake       chan struct{}

	mu sync.Mutex
	// events are ready to write, and reply is the last message, not yet framed.
	events []byte
	reply  *encodedReply
	status int
	ended  bool
}

// encodedReply is a message in the pieces that it is written in. One that is not large has only buf.
type encodedReply struct {
	buf   []byte
	parts [][]byte
}

var replyBuffers = sync.Pool{New: func() any { return new(encodedReply) }}

func (r *encodedReply) size() int {
	size := len(r.buf)
	for _, part := range r.parts {
		size += len(part)
	}
	return size
}

func (x *exchange) push(f *wire.Frame, _ *wire.Batch) bool {
	x.mu.Lock()
	ok := x.takesEvents && !x.ended && len(x.events) < pauseBacklog
	if ok {
		x.events = append(f.AppendTo(append(x.events, eventStart...)), eventEnd...)
	}
	x.mu.Unlock()
	x.signal()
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
	if !x.ended {
		x.ended, x.reply, x.status = true, reply, cmp.Or(x.status, status)
	}
	x.mu.Unlock()
	x.signal()
}

func (x *exchange) signal() {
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

func (x *exchange) writeQueued() (complete, ok bool) {
	x.mu.Lock()
	events, reply, status, ended := x.events, x.reply, x.status, x.ended
	x.events, x.reply = nil, nil
	x.mu.Unlock()
	if reply != nil && reply.parts == nil && cap(reply.buf) <= 2*wire.LargeFrame {
		defer replyBuffers.Put(reply)
	}
	ok = events == nil || x.writeEvents(events)
	switch {
	case !ended || !ok:
	case x.streaming && reply != nil:
		ok = x.write([]byte(eventStart)) && x.writeReply(reply) && x.writeEvents([]byte(eventEnd))
	case x.streaming:
	case reply != nil:
		header := x.w.Header()
		header["Content-Type"], header["Content-Length"] = contentJSON, []string{strconv.Itoa(reply.size())}
		x.w.WriteHeader(cmp.Or(status, http.StatusOK))
		ok = x.writeReply(reply)
	case x.expectsReply && x.takesEvents: // it was cancelled
		x.beginStream()
	default:
		x.w.WriteHeader(http.StatusAccepted)
	}
	return ended, ok
}

func (x *exchange) beginStream() {
	if x.streaming {
		return
	}
	x.streaming = true
	header := x.w.Header()
	header.Set("Content-Type", eventStream)
	header.Set("Cache-Control", "no-cache, no-transform")
	header.Set("X-Accel-Buffering", "no")
	x.w.WriteHeader(http.StatusOK)
	_ = http.NewResponseController(x.w).Flush()
}

func (x *exchange) writeEvents(events []byte) bool {
	x.beginStream()
	control := http.NewResponseController(x.w)
	ok := x.write(events) && control.Flush() == nil
	_ = control.SetWriteDeadline(time.Time{}) // HTTP/2 would reset a stream that is merely quiet
	return ok
}

func (x *exchange) writeReply(reply *encodedReply) bool {
	ok := x.write(reply.buf)
	for _, part := range reply.parts {
		ok = ok && x.write(part)
	}
	return ok
}

func (x *exchange) write(data []byte) bool {
	control := http.NewResponseController(x.w)
	for chunk := range slices.Chunk(data, writeChunk) {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		if _, err := x.w.Write(chunk); err != nil {
			return false
		}
	}
	return true
}
