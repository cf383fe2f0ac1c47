package host

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// These tests cover what takes too long, or too much, for a test of the binary. Most run on a fake clock.

// fakeBackend hands requests to the test. A caller's name is its Authorization header.
type fakeBackend struct {
	config   schema.Config
	requests chan *Request
}

func newFakeBackend() *fakeBackend {
	return &fakeBackend{requests: make(chan *Request, 2*maxInFlight), config: schema.Config{
		Gateway: schema.Gateway{MaxRequestBytes: 1 << 20}, HTTP: schema.HTTP{MaxSessions: 3, SessionIdle: time.Hour},
	}}
}

func (b *fakeBackend) Config() *schema.Config             { return &b.config }
func (*fakeBackend) Version() string                      { return "test" }
func (*fakeBackend) Greet(*schema.Caller, *Client) string { return "" }
func (*fakeBackend) Join(*Session)                        {}
func (*fakeBackend) Leave(*Session)                       {}
func (*fakeBackend) Update(*Session)                      {}
func (*fakeBackend) RootsChanged(*Session)                {}
func (*fakeBackend) Reloaded() <-chan struct{}            { return nil }
func (*fakeBackend) SharedRecords() store.Records         { return nil }

func (*fakeBackend) Authenticate(_ context.Context, name string) (*schema.Caller, error) {
	return &schema.Caller{ID: name}, nil
}

func (b *fakeBackend) Serve(requests []*Request, _ *wire.Batch) {
	for _, r := range requests {
		b.requests <- r
	}
}

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}}}`
	modernMeta = `"_meta":{"` + wire.MetaVersion + `":"2026-07-28","` + wire.MetaCapabilities + `":{"elicitation":{}}}`
)

func toolCall(id int, more ...string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{%s}}`, id, strings.Join(append(more, `"name":"t"`), ","))
}

// connect serves stdio over pipes, and returns how to send a message and how to read one.
func connect(t *testing.T, backend Backend) (send func(string), read func() rawjson.Value) {
	in, toGateway := io.Pipe()
	fromGateway, out := io.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { _ = ServeStdio(t.Context(), backend, &schema.Caller{ID: "local"}, in, out) })
	t.Cleanup(func() {
		toGateway.Close()
		fromGateway.Close()
		serving.Wait()
	})
	lines := bufio.NewReader(fromGateway)
	return func(message string) { fmt.Fprintln(toGateway, message) }, func() rawjson.Value {
		line, _ := lines.ReadBytes('\n')
		return line
	}
}

func TestAQuestionThatIsNeverAnsweredFails(t *testing.T) {
	for _, modern := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			backend := newFakeBackend()
			send, read := connect(t, backend)
			if modern {
				send(toolCall(1, modernMeta))
			} else {
				send(initialize)
				read()
				send(toolCall(1))
			}
			r, answers, began := <-backend.requests, make(chan wire.Frame, 1), time.Now()
			r.Ask(wire.Elicit, wire.Empty, func(f wire.Frame) { answers <- f })
			asked := read()
			if answer := <-answers; answer.Error == nil || time.Since(began) != askTimeout {
				t.Errorf("modern %t: %s after %s", modern, answer.Result, time.Since(began))
			}
			if !modern {
				return
			}
			send(toolCall(2, modernMeta, `"requestState":`+string(asked.Get("result").Get("requestState"))))
			if late := read(); r.Context().Err() == nil || !strings.Contains(string(late), "expired") {
				t.Errorf("its context: %v; a late retry got %s", r.Context().Err(), late)
			}
		})
	}
}

func TestRequestsInFlightAreBoundedAndDistinct(t *testing.T) {
	backend := newFakeBackend()
	send, read := connect(t, backend)
	send(initialize)
	read()
	for id := range maxInFlight {
		send(toolCall(id))
	}
	for id, want := range map[int]string{0: "-32600", maxInFlight: "-31004"} {
		if send(toolCall(id)); string(read().Get("error").Get("code")) != want {
			t.Errorf("id %d was not refused with %s", id, want)
		}
	}
	(<-backend.requests).Reply(wire.Frame{Result: wire.Empty}, nil)
	read()
	send(`{"jsonrpc":"2.0","id":0,"method":"ping"}`)
	if reply := read(); reply.Get("result") == nil {
		t.Errorf("an id that is free again got %s", reply)
	}
}

func TestAHostThatStopsReadingLosesNotificationsAndNoReply(t *testing.T) {
	backend := newFakeBackend()
	send, read := connect(t, backend)
	send(initialize)
	read()
	send(toolCall(1))
	r := <-backend.requests
	const size, sent = 1 << 20, 40
	for range sent {
		r.Notify(wire.LogMessage, rawjson.Object(rawjson.F("data", rawjson.String(strings.Repeat("x", size)))), nil)
	}
	r.Reply(wire.Frame{Result: wire.Empty}, nil)
	kept := 0
	for read().Get("result") == nil {
		kept++
	}
	if kept == 0 || kept > 2*pauseBacklog/size+2 {
		t.Errorf("%d of %d notifications were kept", kept, sent)
	}
}

func TestARetryOfACallThatWasCancelledAsItParkedIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := newFakeBackend()
		send, read := connect(t, backend)
		send(toolCall(1, modernMeta))
		r := <-backend.requests
		r.Ask(wire.Elicit, wire.Empty, func(wire.Frame) {})
		state := read().Get("result").Get("requestState")
		r.cancel(nil) // as by a cancellation that found the request just before it parked
		send(toolCall(2, modernMeta, `"requestState":`+string(state), `"inputResponses":{"input-1":{}}`))
		if reply := read(); !strings.Contains(string(reply), "cancelled") {
			t.Errorf("the retry got %s", reply)
		}
	})
}

func TestAFullSessionTableEvictsFromWhoHasMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endpoint := NewHTTP(newFakeBackend())
		defer endpoint.Close()
		post := func(caller, session, body string) *httptest.ResponseRecorder {
			r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", strings.NewReader(body)), httptest.NewRecorder()
			r.Header = http.Header{"Authorization": {caller}, wire.HeaderSession: {session}, "Content-Type": contentJSON}
			endpoint.ServeHTTP(w, r)
			return w
		}
		callers := []string{"ada", "bob", "bob"}
		var sessions []string
		for _, caller := range callers {
			sessions = append(sessions, post(caller, "", initialize).Header().Get(wire.HeaderSession))
			time.Sleep(time.Second)
		}
		for _, caller := range callers[:2] {
			if status := post(caller, "", initialize).Code; status != http.StatusServiceUnavailable {
				t.Errorf("%s, while all are fresh: %d", caller, status)
			}
		}
		statuses := []int{post("eve", "", initialize).Code}
		for i, caller := range callers {
			statuses = append(statuses, post(caller, sessions[i], `{"jsonrpc":"2.0","id":1,"method":"ping"}`).Code)
		}
		if fmt.Sprint(statuses) != "[200 200 404 200]" {
			t.Errorf("the newcomer and the three sessions: %v", statuses)
		}
		if status := post("joe", "", initialize).Code; status != http.StatusServiceUnavailable {
			t.Errorf("while each has one, and all are fresh: %d", status)
		}
		time.Sleep(evictAfter + time.Second)
		if status := post("joe", "", initialize).Code; status != http.StatusOK {
			t.Errorf("once they are idle: %d", status)
		}
	})
}

func TestAnonymousIsAdmittedOnLoopbackOnly(t *testing.T) {
	for address, want := range map[string]bool{"127.0.0.1": true, "::1": true, "0.0.0.0": false, "::": false, "": false, "192.0.2.1": false} {
		l := Listener{address: &net.TCPAddr{IP: net.ParseIP(address)}}
		if got := l.Admit(schema.HTTP{Anonymous: true}) == nil; got != want || l.Admit(schema.HTTP{}) != nil {
			t.Errorf("%q: admitted %t", address, got)
		}
	}
}
