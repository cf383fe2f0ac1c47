package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/login"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// noticeTimeout bounds the delivery of a message that gets no reply.
	noticeTimeout = 30 * time.Second
	// farewellTimeout bounds what is still sent while a connection closes.
	farewellTimeout = 2 * time.Second
	maxErrorBody    = 1 << 20
	maxAnswers      = 2 * maxAsks
	eventStream     = "text/event-stream"
)

// remote is what the two HTTP transports share.
type remote struct {
	conn   *Conn
	header http.Header
	ctx    context.Context // ends when the transport closes
	stop   context.CancelFunc
	// answering counts the answers that are on their way to the server.
	answering atomic.Int32
	aborts    sync.Map // *Call to context.CancelFunc

	mu      sync.Mutex
	closed  bool
	workers sync.WaitGroup
	notices sync.WaitGroup
}

func (r *remote) init(c *Conn) {
	r.conn, r.header = c, http.Header{"User-Agent": {"mcp-gateway/" + c.options.Version}}
	for name, value := range c.options.Config.Headers {
		r.header.Set(name, schema.ExpandPrincipal(value, c.options.Principal))
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
}

// start runs work on a goroutine of the group, unless the transport is closing.
func (r *remote) start(group *sync.WaitGroup, work func()) *Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return &Failure{Cause: Lost, Err: errRetired, NotRun: true}
	}
	group.Go(work)
	return nil
}

// startCall runs a call's HTTP exchange on a goroutine of its own, until it is done or aborted.
func (r *remote) startCall(call *Call, exchange func(ctx context.Context, abort func()) *Failure) *Failure {
	ctx, abort := context.WithCancel(r.ctx)
	r.aborts.Store(call, abort)
	done := func() {
		abort()
		r.aborts.Delete(call)
	}
	failure := r.start(&r.workers, func() {
		defer done()
		if !r.conn.inFlight(call) {
			return // its cancellation may already have overtaken it
		}
		if failure := exchange(ctx, abort); failure != nil && ctx.Err() == nil {
			r.failCall(call, failure)
		}
	})
	if failure != nil {
		done()
	}
	return failure
}

// abortCall ends the exchange of a call that nobody waits for.
func (r *remote) abortCall(call *Call, atOnce bool) {
	if abort, ok := r.aborts.Load(call); ok && atOnce {
		abort.(context.CancelFunc)()
	} else if ok {
		// A legacy server that sees its stream close first may drop the cancellation that follows.
		time.AfterFunc(lingerAfterReply, abort.(context.CancelFunc))
	}
}

// notice delivers a notification or an answer in the background.
func (r *remote) notice(f *wire.Frame) *Failure {
	// A server decides how many answers it is owed, and each takes a goroutine and a connection.
	if f.IsReply() && r.answering.Add(1) > maxAnswers {
		r.answering.Add(-1)
		return &Failure{Cause: Busy, Err: errors.New("it is not taking the answers to its requests")}
	}
	kept := f.Clone()
	return r.start(&r.notices, func() {
		if kept.IsReply() {
			defer r.answering.Add(-1)
		}
		ctx, cancel := context.WithTimeout(r.ctx, noticeTimeout)
		defer cancel()
		if err := r.conn.transport.deliver(ctx, &kept); err != nil {
			r.conn.options.Log.Debug("a message was not delivered", "error", err)
		}
	})
}

// shutDown lets cancellations that are on their way arrive, and ends everything else.
func (r *remote) shutDown() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	timer := time.AfterFunc(farewellTimeout, r.stop)
	r.notices.Wait()
	timer.Stop()
	r.stop()
	r.workers.Wait()
}

// do makes one request. It follows no redirect, which would take the headers elsewhere.
func (r *remote) do(ctx context.Context, method, target string, body []byte, header http.Header) (*http.Response, *Failure) {
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, &Failure{Err: errors.New("its URL is not valid"), NotRun: true}
	}
	request.Header = r.header.Clone()
	if host := r.header.Get("Host"); host != "" {
		request.Host = host
	}
	request.Header.Set("Accept", eventStream)
	if body != nil {
		request.Header.Set("Accept", "application/json, "+eventStream)
		request.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(request.Header, header)
	response, err := r.conn.options.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, connectionFailure(err)
	}
	return response, nil
}

// ErrConnection marks a failure below HTTP, whose text may quote the server.
var ErrConnection = errors.New("the connection failed")

// connectionFailure keeps what went wrong and drops where, since a URL may hold a secret.
func connectionFailure(err error) *Failure {
	failure := &Failure{Cause: Lost, Err: err, NotRun: errors.Is(err, login.ErrLoginRequired)}
	if failure.NotRun {
		return failure
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		err, failure.NotRun = e.Err, e.Op == "dial"
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(e.Err)
	}
	failure.Err = fmt.Errorf("%w: %w", ErrConnection, err)
	return failure
}

func statusFailure(status int) *Failure {
	failure := &Failure{httpStatus: status, NotRun: status < 500}
	hint := ""
	switch {
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		failure.Cause = Lost
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		hint = "; check its headers"
	case status/100 == 3:
		hint = "; redirects are not followed, so give the final URL"
	}
	failure.Err = fmt.Errorf("it answered HTTP %d %s%s", status, http.StatusText(status), hint)
	return failure
}

// failCall fails one call, and gives up on the connection if the failure is not that call's alone.
func (r *remote) failCall(call *Call, failure *Failure) {
	if call.Principal != "" && errors.Is(failure.Err, login.ErrLoginRequired) {
		r.conn.changes.note(toolsChanged) // only one tool may need it; if listing does too, that ends the connection
	} else if failure.Cause == Lost {
		r.conn.refuse(failure.Err)
	}
	r.conn.fail(call.id, failure)
}

// accepted closes the response to a message that gets no reply there.
func accepted(response *http.Response) *Failure {
	defer response.Body.Close()
	if !isEventStream(response) {
		_, _ = io.CopyN(io.Discard, response.Body, maxErrorBody) // so that the connection can be reused
	}
	if response.StatusCode/100 != 2 {
		return statusFailure(response.StatusCode)
	}
	return nil
}

func isEventStream(response *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusOK && mediaType == eventStream
}

// readEvents gives a stream's messages to the connection until it ends. After each event it calls seen.
func (r *remote) readEvents(events *wire.EventReader, parent *Call, seen func(name string, data []byte)) {
	for {
		name, data, err := events.Next()
		switch malformed, isMalformed := errors.AsType[*wire.Malformed](err); {
		case isMalformed:
			r.conn.reject(malformed, nil, parent)
		case err != nil:
			return
		case name == "" || name == "message":
			r.conn.receive(data, parent, nil)
		}
		seen(name, data)
	}
}

// pause waits, and reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
