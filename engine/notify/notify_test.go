package notify

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

type received struct {
	Event
	Version, Count int
	Text           string
	Mrkdwn         *bool
	header         http.Header
}

// receiver returns a server's URL and what is posted to it. answer may be nil.
func receiver(t *testing.T, answer http.HandlerFunc) (string, chan received) {
	posts := make(chan received, 2*maxQueued)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := received{header: r.Header}
		if body, _ := io.ReadAll(r.Body); json.Unmarshal(body, &got) != nil {
			t.Errorf("posted %q", body)
		}
		if posts <- got; answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/s3cret", posts
}

func next(t *testing.T, posts chan received) received {
	t.Helper()
	select {
	case got := <-posts:
		return got
	case <-time.After(time.Minute):
		t.Fatal("nothing was posted")
		return received{}
	}
}

func notifier(t *testing.T) (*Notifier, *bytes.Buffer) {
	logged := new(bytes.Buffer)
	n := New(slog.New(slog.NewTextHandler(logged, nil)))
	t.Cleanup(n.Close)
	return n, logged
}

func TestWebhookAndSlack(t *testing.T) {
	hook, hooked := receiver(t, nil)
	slack, slacked := receiver(t, nil)
	targets := []schema.Notification{{Webhook: hook, Headers: map[string]string{"X-Key": "k"}}, {Slack: slack, Events: []string{Approval}}}
	n, _ := notifier(t)
	n.Post(targets, Event{Type: Quarantine, Detail: strings.Repeat("é", 1<<20)})
	if got := next(t, hooked); got.Type != Quarantine || len(got.Detail) > maxField+50 || got.Time.IsZero() {
		t.Errorf("%+v", got)
	}
	e := Event{Type: Approval, Time: time.Unix(1e9, 0).UTC(), Tool: "fs:write", Detail: "<!channel>\nRun: evil", Command: "mcp-gateway approve ap_1"}
	n.Post(targets, e)
	if got := next(t, hooked); got.Event != e || got.Version != 1 || got.Count != 1 || got.header.Get("X-Key") != "k" {
		t.Errorf("%+v", got)
	}
	const want = "mcp-gateway: Approval needed: fs:write\nDetail: &lt;!channel&gt;\\nRun: evil\nRun: mcp-gateway approve ap_1"
	if got := next(t, slacked); got.Text != want || got.Mrkdwn == nil || *got.Mrkdwn || got.header.Get("X-Key") != "" {
		t.Errorf("%+v", got)
	}
}

func TestFloodOfDenialsIsCountedAndDelaysNoApproval(t *testing.T) {
	release := make(chan struct{})
	url, posts := receiver(t, func(http.ResponseWriter, *http.Request) { <-release })
	targets := []schema.Notification{{Webhook: url}}
	n, _ := notifier(t)
	n.Post(targets, Event{Type: Denial})
	next(t, posts)
	for range 10_000 {
		n.Post(targets, Event{Type: Denial})
	}
	n.Post(targets, Event{Type: Approval})
	close(release)
	if got := next(t, posts); got.Type != Approval {
		t.Errorf("%+v came first", got)
	}
	for count, messages := 0, 1; count < 10_000; messages++ {
		if count += next(t, posts).Count; messages > denialBurst {
			t.Fatalf("%d messages", messages)
		} else if messages == denialBurst-1 {
			go n.Close() // which posts the count without waiting for its turn
		}
	}
}

func TestStalledTargetBlocksNeitherPostNorClose(t *testing.T) {
	t.Parallel()
	url, posts := receiver(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	targets := []schema.Notification{{Webhook: url}}
	n, logged := notifier(t)
	for range 2 * maxQueued {
		n.Post(targets, Event{Type: Approval})
	}
	next(t, posts)
	n.Close()
	if n.Post(targets, Event{Type: Approval}); !strings.Contains(logged.String(), "queue was full") || len(n.approvals) > maxQueued {
		t.Errorf("%d queued, and logged %s", len(n.approvals), logged)
	}
}

func TestBusyTargetIsTriedAgain(t *testing.T) {
	var tries atomic.Int32
	url, posts := receiver(t, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	n, _ := notifier(t)
	n.Post([]schema.Notification{{Webhook: url}}, Event{Type: Approval, Tool: "a:b"})
	if first, second := next(t, posts), next(t, posts); first.Event != second.Event {
		t.Errorf("%+v, then %+v", first, second)
	}
}

func TestFailuresNameNoURLAndFollowNoRedirect(t *testing.T) {
	elsewhere, strayed := receiver(t, nil)
	redirects, posts := receiver(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
	hangsUp, _ := receiver(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	n, logged := notifier(t)
	for range 2 { // the second is posted only when the first is done with
		n.Post([]schema.Notification{{Webhook: redirects}, {Slack: hangsUp}}, Event{Type: Approval})
		next(t, posts)
	}
	n.Close()
	if got := logged.String(); len(strayed) > 0 || strings.Contains(got, "s3cret") || !strings.Contains(got, "HTTP 307") || !strings.Contains(got, "notifications[1]") {
		t.Errorf("%d redirects followed; logged %s", len(strayed), got)
	}
}
