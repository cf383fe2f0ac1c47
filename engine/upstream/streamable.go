package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	// reopenPause precedes reopening a stream whose server named no retry time.
	reopenPause    = time.Second
	minReopenPause = 20 * time.Millisecond
	// lingerAfterReply is how long a server gets to end a stream that has done its job.
	lingerAfterReply = time.Second
	maxFailedResumes = 3
)

// streamable is the Streamable HTTP transport, in both eras.
type streamable struct {
	remote
	session  atomic.Pointer[string]
	renewing sync.Mutex
}

func (c *Conn) openStreamable() {
	t := new(streamable)
	t.init(c)
	t.session.Store(new(string))
	c.transport = t
}

func (t *streamable) send(f *wire.Frame, call *Call, _ *wire.Batch) *Failure {
	if call == nil {
		return t.notice(f)
	}
	body, header := f.AppendTo(make([]byte, 0, f.Size())), http.Header{}
	maps.Copy(header, call.Header)
	if version := f.Params.Get("_meta").Get(wire.MetaVersion); version != nil {
		header.Set(wire.HeaderVersion, version.Str())
		header.Set(wire.HeaderMethod, f.Method)
		if name := wire.MirroredName(f.Method, f.Params); name != nil {
			header.Set(wire.HeaderName, wire.EncodeHeader(name.Str()))
		}
	}
	return t.startCall(call, func(ctx context.Context, abort func()) *Failure { return t.exchange(ctx, abort, call, body, header) })
}

// inSession adds the headers that follow a legacy handshake, and returns the session's id.
func (t *streamable) inSession(header http.Header) string {
	session := *t.session.Load()
	if session != "" {
		header.Set(wire.HeaderSession, session)
	}
	if revision := t.conn.Revision(); revision != "" {
		header.Set(wire.HeaderVersion, string(revision))
	}
	return session
}

// exchange posts a request and reads until its reply. A failure counts only if the call is still in flight.
func (t *streamable) exchange(ctx context.Context, abort func(), call *Call, body []byte, header http.Header) *Failure {
	session := ""
	if call.Method != wire.Initialize {
		session = t.inSession(header)
	}
	response, failure := t.do(ctx, http.MethodPost, t.conn.options.Config.URL, body, header)
	if failure == nil && session != "" && response.StatusCode == http.StatusNotFound {
		// The server has forgotten the session, so the call did not run and may be sent again.
		response.Body.Close()
		if err := t.renew(session); err != nil {
			return &Failure{Cause: Lost, Err: err, NotRun: true}
		}
		if !t.conn.inFlight(call) {
			return nil // it was cancelled meanwhile, and the new session has not been told so
		}
		session = t.inSession(header)
		response, failure = t.do(ctx, http.MethodPost, t.conn.options.Config.URL, body, header)
	}
	if failure != nil {
		return failure
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return t.refused(response, call, session)
	}
	if call.Method == wire.Initialize {
		t.session.Store(new(response.Header.Get(wire.HeaderSession)))
	}
	if isEventStream(response) {
		return t.follow(ctx, abort, call, response.Body)
	}
	limit := t.conn.options.maxResult()
	var reply bytes.Buffer
	if response.ContentLength <= int64(limit) {
		reply.Grow(int(max(response.ContentLength, 0)) + bytes.MinRead)
		if _, err := reply.ReadFrom(io.LimitReader(response.Body, int64(limit)+1)); err != nil {
			return connectionFailure(err)
		}
	}
	if response.ContentLength > int64(limit) || reply.Len() > limit {
		t.conn.reject(&wire.Malformed{IsReply: true, Oversized: true}, nil, call)
		return nil
	}
	t.conn.receive(reply.Bytes(), call, nil)
	return &Failure{Err: fmt.Errorf("it answered HTTP %d without a JSON-RPC reply; check its url and transport", response.StatusCode)}
}

// refused turns an HTTP error into the JSON-RPC error that it carries, or else into a failure.
func (t *streamable) refused(response *http.Response, call *Call, session string) *Failure {
	failure := statusFailure(response.StatusCode)
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	f, malformed := wire.Parse(body, wire.Lenient)
	if session != "" && response.StatusCode == http.StatusBadRequest && f.ID.IsNull() && bytes.Contains(bytes.ToLower(body), []byte("session")) {
		// Servers built on the TypeScript SDK's examples say 400 where the specification says 404.
		failure.Cause = Lost
	}
	if status := response.StatusCode; call.Principal != "" && (f.ErrorCode() == wire.CodeUnsupportedVersion ||
		f.ID.IsNull() && (status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed)) {
		// A server without sessions may have been replaced by one of another era. If so, listing fails too, and that reconnects.
		t.conn.changes.note(toolsChanged)
	}
	if malformed != nil || f.Error == nil || failure.Cause == Lost || response.StatusCode == http.StatusUnauthorized {
		return failure
	}
	f.ID = nil
	t.conn.dispatch(&f, call, nil)
	return nil
}

// follow reads a call's stream, and resumes it if a legacy server closes it before the reply.
func (t *streamable) follow(ctx context.Context, abort func(), call *Call, body io.ReadCloser) *Failure {
	var linger *time.Timer
	var lastID string
	var retry time.Duration
	for failed := 0; failed < maxFailedResumes; {
		if body != nil {
			events := wire.NewEventReader(body, t.conn.options.maxResult)
			events.LastID, events.Retry = lastID, retry
			t.readEvents(events, call, func(string, []byte) {
				if linger == nil && !t.conn.inFlight(call) {
					linger = time.AfterFunc(lingerAfterReply, abort)
				}
			})
			body.Close()
			lastID, retry, failed = events.LastID, events.Retry, 0
		}
		if linger != nil {
			linger.Stop()
			return nil
		}
		if lastID == "" || t.conn.Revision().Modern() || !pause(ctx, reopenAfter(retry)) {
			break
		}
		body, _, _ = t.openStream(ctx, lastID)
		failed++
	}
	return &Failure{Err: errors.New("its stream ended before the reply")}
}

func reopenAfter(retry time.Duration) time.Duration {
	return min(max(cmp.Or(retry, reopenPause), minReopenPause), time.Minute)
}

func (t *streamable) openStream(ctx context.Context, lastID string) (body io.ReadCloser, session string, _ *Failure) {
	header := http.Header{}
	session = t.inSession(header)
	if lastID != "" {
		header.Set("Last-Event-ID", lastID)
	}
	response, failure := t.do(ctx, http.MethodGet, t.conn.options.Config.URL, nil, header)
	if failure != nil {
		return nil, session, failure
	}
	if !isEventStream(response) {
		response.Body.Close()
		return nil, session, statusFailure(response.StatusCode)
	}
	return response.Body, session, nil
}

// openStandalone holds a legacy session's GET stream for as long as the session lasts. It waits a
// moment for the stream to open, so that a change just after the first listing is not missed.
func (t *streamable) openStandalone(ctx context.Context) {
	tried, markTried := context.WithTimeout(ctx, reopenPause/4)
	defer markTried()
	mine := t.session.Load()
	_ = t.start(&t.workers, func() {
		var lastID string
		var retry time.Duration
		for opened := false; t.session.Load() == mine; opened = true {
			body, session, failure := t.openStream(t.ctx, lastID)
			markTried()
			switch {
			case failure == nil:
				if opened && lastID == "" {
					t.conn.changes.note(listsChanged) // nothing replays what was sent while the stream was shut
				}
				events := wire.NewEventReader(body, t.conn.options.maxResult)
				events.LastID, events.Retry = lastID, retry
				t.readEvents(events, nil, func(string, []byte) {})
				body.Close()
				lastID, retry = events.LastID, events.Retry
			case !opened:
				return // the server offers no such stream
			case failure.httpStatus == http.StatusNotFound && session != "":
				if err := t.renew(session); err != nil {
					t.conn.refuse(err)
				}
				return
			case lastID != "" && failure.Cause != Lost:
				lastID = "" // it cannot resume, but may start afresh
			default:
				t.conn.refuse(failure.Err)
				return
			}
			if !pause(t.ctx, reopenAfter(retry)) {
				return
			}
		}
	})
	<-tried.Done()
}

// renew replaces an expired session, once however many calls found it so.
func (t *streamable) renew(expired string) error {
	t.renewing.Lock()
	defer t.renewing.Unlock()
	if *t.session.Load() != expired {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.conn.options.StartTimeout())
	defer cancel()
	if err := t.conn.initialize(ctx, t.conn.Revision()); err != nil {
		return fmt.Errorf("its session expired and could not be renewed: %w", err)
	}
	t.conn.repeatLogLevel()
	t.conn.changes.note(listsChanged | watchesLost)
	return nil
}

func (t *streamable) deliver(ctx context.Context, f *wire.Frame) error {
	header := http.Header{}
	t.inSession(header)
	response, failure := t.do(ctx, http.MethodPost, t.conn.options.Config.URL, f.AppendTo(nil), header)
	if failure == nil {
		failure = accepted(response)
	}
	if failure != nil {
		return failure
	}
	return nil
}

func (t *streamable) abandon(call *Call) bool {
	modern := t.conn.Revision().Modern()
	t.abortCall(call, modern)
	return modern
}

func (t *streamable) close() {
	t.shutDown()
	header := http.Header{}
	if t.inSession(header) == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	if response, failure := t.do(ctx, http.MethodDelete, t.conn.options.Config.URL, nil, header); failure == nil {
		response.Body.Close()
	}
}
