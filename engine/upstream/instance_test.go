package upstream

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// These tests run on a fake clock, against a legacy HTTP server that needs no socket.

// fakeServer answers the handshake itself, and any other request by sending messages until it returns a result.
type fakeServer struct {
	failing atomic.Bool
	answer  func(ctx context.Context, request *wire.Frame, send func(string)) (result string)
}

func (s *fakeServer) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	f, _ := wire.Parse(body, wire.Strict)
	response := &http.Response{StatusCode: http.StatusAccepted, Header: http.Header{}, Body: http.NoBody}
	switch {
	case s.failing.Load():
		response.StatusCode = http.StatusBadGateway
	case r.Method != http.MethodPost || f.Method == wire.Discover:
		response.StatusCode = http.StatusMethodNotAllowed
	case f.IsRequest():
		events, stream := io.Pipe()
		response.StatusCode, response.Body = http.StatusOK, events
		response.Header.Set("Content-Type", eventStream)
		context.AfterFunc(r.Context(), func() { stream.Close() })
		go func() {
			defer stream.Close()
			send := func(message string) { fmt.Fprintf(stream, "data: {\"jsonrpc\":\"2.0\",%s}\n\n", message) }
			result := `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{},"logging":{}}}`
			if f.Method != wire.Initialize {
				result = s.answer(r.Context(), &f, send)
			}
			send(fmt.Sprintf(`"id":%s,"result":%s`, f.ID, result))
		}()
	}
	return response, nil
}

// recorder is a [Handler] that keeps the outcome, and answers a question after an hour.
type recorder struct{ outcome chan string }

func (recorder) Notify(*wire.Frame, *wire.Batch) {}

func (recorder) Ask(_ *wire.Frame, answer func(wire.Frame)) func() {
	time.AfterFunc(time.Hour, func() { answer(wire.Frame{Result: wire.Empty}) })
	return nil
}

func (r recorder) Reply(f *wire.Frame, _ *wire.Batch) { r.outcome <- string(f.Result) }

func (r recorder) Fail(failure *Failure) { r.outcome <- failure.Error() }

func run(t *testing.T, server *fakeServer) <-chan Status {
	statuses := make(chan Status, 100)
	instance := New(Options{
		Config: &schema.Upstream{URL: "http://server.invalid/", Transport: schema.TransportHTTP}, Capabilities: wire.Empty, RoundTripper: server,
		Limits:       func() *schema.Gateway { return &schema.Gateway{MaxResultBytes: 1 << 20, ReconnectCap: time.Minute} },
		StartTimeout: func() time.Duration { return 2 * time.Minute },
		Report:       func(s Status) { statuses <- s }, Stray: recorder{}, Log: slog.New(slog.DiscardHandler),
	})
	var running sync.WaitGroup
	running.Go(func() { instance.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return statuses
}

func call(t *testing.T, c *Conn, name string) (outcome string, took time.Duration) {
	r, began := recorder{make(chan string, 1)}, time.Now()
	params := rawjson.Object(rawjson.F("name", rawjson.String(name)))
	if failure := c.Send(&Call{Method: wire.CallTool, Params: params, Progress: true, Timeout: time.Minute, Principal: "p", Handler: r}, nil); failure != nil {
		t.Fatal(failure)
	}
	return <-r.outcome, time.Since(began)
}

func TestBackoffGrowsAndStartsOverAfterHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &fakeServer{answer: func(context.Context, *wire.Frame, func(string)) string { return `{}` }}
		server.failing.Store(true)
		statuses := run(t, server)
		var pauses []time.Duration
		for range 7 {
			pauses = append(pauses, time.Until((<-statuses).RetryAt))
		}
		if got := fmt.Sprint(pauses); got != "[1s 2s 5s 30s 1m0s 1m0s 1m0s]" {
			t.Errorf("pauses: %s", got)
		}
		server.failing.Store(false)
		ready := <-statuses
		time.Sleep(healthyAfter + time.Second)
		server.failing.Store(true)
		if outcome, _ := call(t, ready.Conn, "any"); !strings.Contains(outcome, "502") {
			t.Errorf("outcome: %s", outcome)
		}
		if pause := time.Until((<-statuses).RetryAt); pause != time.Second {
			t.Errorf("pause after health: %s", pause)
		}
	})
}

func TestTimeoutIsRenewedByProgressAndStandsStillForQuestions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := (<-run(t, &fakeServer{answer: func(ctx context.Context, f *wire.Frame, send func(string)) string {
			switch f.Params.Get("name").Str() {
			case "silent":
				<-ctx.Done()
			case "working":
				for range 10 {
					pause(ctx, 50*time.Second)
					send(`"method":"notifications/progress","params":{"progressToken":` + string(f.Params.Get("_meta").Get("progressToken")) + `}`)
				}
			case "asking":
				send(`"id":1,"method":"elicitation/create"`)
				<-ctx.Done()
			}
			return `{}`
		}})).Conn
		for name, want := range map[string]string{"silent": "no reply in 1m0s after 1m0s", "working": "{} after 8m20s", "asking": "no reply in 1m0s after 1h1m0s"} {
			if outcome, took := call(t, conn, name); fmt.Sprint(outcome, " after ", took.Round(time.Second)) != want {
				t.Errorf("%s: %s after %s, want %s", name, outcome, took, want)
			}
		}
	})
}

func TestListsAreDrainedUpToTheirLimits(t *testing.T) {
	for name, c := range map[string]struct {
		next  func(page int64) string
		tools int
	}{
		"an empty cursor is a cursor": {func(page int64) string { return map[bool]string{true: `""`, false: "null"}[page == 1] }, 2},
		"a cursor that repeats":       {func(int64) string { return `"same"` }, 2},
		"no end":                      {func(page int64) string { return fmt.Sprintf(`"%d"`, page) }, maxPages},
	} {
		synctest.Test(t, func(t *testing.T) {
			var pages atomic.Int64
			status := <-run(t, &fakeServer{answer: func(_ context.Context, f *wire.Frame, _ func(string)) string {
				if f.Method != wire.ListTools {
					return `{}`
				}
				return `{"tools":[{}],"nextCursor":` + c.next(pages.Add(1)) + `}`
			}})
			if got := len(status.Listing.Tools); got != c.tools {
				t.Errorf("%s: %d tools, want %d", name, got, c.tools)
			}
		})
	}
}

func TestSlowPromptsDoNotHoldBackTools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		statuses := run(t, &fakeServer{answer: func(ctx context.Context, f *wire.Frame, _ func(string)) string {
			if f.Method == wire.ListPrompts {
				pause(ctx, time.Minute)
			}
			return `{"tools":[{}],"prompts":[{}]}`
		}})
		if first := (<-statuses).Listing; len(first.Tools) != 1 || first.Prompts != nil || time.Since(began) != otherListsGrace {
			t.Errorf("first listing after %s: %v", time.Since(began), first)
		}
		if second := (<-statuses).Listing; len(second.Tools) != 1 || len(second.Prompts) != 1 {
			t.Errorf("second listing: %v", second)
		}
	})
}

func TestALogLevelIsWaitedForOnlySoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := (<-run(t, &fakeServer{answer: func(ctx context.Context, f *wire.Frame, _ func(string)) string {
			if f.Method == wire.SetLevel {
				<-ctx.Done()
			}
			return `{}`
		}})).Conn
		began, info := time.Now(), wire.ParseLogLevel(rawjson.String("info"))
		<-conn.AskForLogs(info)
		synctest.Wait()
		if waited := time.Since(began); waited != acknowledgeTimeout || conn.AskForLogs(info) != nil || conn.AskForLogs(info+1) != nil {
			t.Errorf("waited %s, or waits again", waited)
		}
	})
}

func TestAQuestionWithoutACallGoesToOneThatCanTakeIt(t *testing.T) {
	c := newConn(&Options{Stray: recorder{}})
	question := &wire.Frame{ID: rawjson.Int(1), Method: wire.Elicit}
	able := &Call{Principal: "ada", Capabilities: rawjson.Value(`{"elicitation":{}}`)}
	for _, call := range []*Call{{Principal: "ada", Capabilities: able.Capabilities}, able, {Principal: "ada"}, {}} {
		_ = c.register(call)
	}
	if _, got := c.addressee(question, nil); got != able {
		t.Errorf("it went to %+v", got)
	}
	other := &Call{Principal: "bob"}
	_ = c.register(other)
	c.take(other.id)
	if _, got := c.addressee(question, nil); got != nil {
		t.Errorf("after a second principal's call, it went to %+v", got)
	}
	if _, got := c.addressee(question, able); got != able {
		t.Errorf("on a call's own stream, it went to %+v", got)
	}
}
