package upstream

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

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
