package upstream

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// deafServer takes requests and answers none.
type deafServer struct{ open atomic.Int32 }

func (s *deafServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.open.Add(1)
	defer s.open.Add(-1)
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAFloodOfPingsOpensOnlySoManyRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(deafServer)
		c := newConn(&Options{Config: &schema.Upstream{URL: "http://server.invalid/"}, RoundTripper: server, Log: slog.New(slog.DiscardHandler)})
		c.openStreamable()
		defer c.close()
		for range 2 { // the second flood comes once the first has timed out
			for range 4 * maxAnswers {
				c.receive([]byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`), nil, nil)
			}
			synctest.Wait()
			if open := server.open.Load(); open != maxAnswers {
				t.Errorf("%d requests are open", open)
			}
			pause(t.Context(), 2*noticeTimeout)
		}
	})
}

func TestSlowPromptsDoNotHoldUpAChangeToTools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		statuses := run(t, &fakeServer{answer: func(ctx context.Context, f *wire.Frame, send func(string)) string {
			switch f.Method {
			case wire.ListPrompts:
				pause(ctx, time.Minute)
			case wire.CallTool:
				send(`"method":"` + wire.ToolsChanged + `"`)
			}
			return `{}`
		}})
		conn := (<-statuses).Conn
		time.Sleep(time.Second) // the prompts have been asked for again
		began := time.Now()
		call(t, conn, "change")
		for conn.Outdated((<-statuses).Listing) {
		}
		if waited := time.Since(began); waited > 3*otherListsGrace {
			t.Errorf("calls would have waited %s", waited)
		}
	})
}
