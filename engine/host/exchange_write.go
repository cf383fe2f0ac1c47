package host

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	// writeTimeout is how long a host gets to read each writeChunk.
	writeTimeout = 30 * time.Second
	writeChunk   = 256 << 10
)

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

func (r *encodedReply) release() {
	if r.parts == nil && cap(r.buf) <= 2*wire.LargeFrame {
		replyBuffers.Put(r)
	}
}

func (x *exchange) writeQueued() (complete, ok bool) {
	x.mu.Lock()
	events, reply, status, ended := x.events, x.reply, x.status, x.ended
	x.events, x.reply = nil, nil
	x.mu.Unlock()
	if reply != nil {
		defer reply.release()
	}
	ok = events == nil || x.writeEvents(events)
	switch {
	case !ended || !ok:
	case x.streaming && reply != nil:
		ok = x.write([]byte(eventStart)) && x.writeReply(reply) && x.writeEvents([]byte(eventEnd))
	case x.streaming:
	case reply != nil:
		ok = x.writeAlone(reply, status)
	case x.expectsReply && x.takesEvents: // it was cancelled
		x.beginStream()
	default:
		x.w.WriteHeader(http.StatusAccepted)
	}
	return ended, ok
}

func (x *exchange) writeAlone(reply *encodedReply, status int) bool {
	header := x.w.Header()
	header["Content-Type"], header["Content-Length"] = contentJSON, []string{strconv.Itoa(reply.size())}
	x.w.WriteHeader(cmp.Or(status, http.StatusOK))
	return x.writeReply(reply)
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
