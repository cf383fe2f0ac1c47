package tests

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vanzik.dev/mcp-gateway/tests/harness"
)

// remoteServer is an SDK server over HTTP that records its requests, and lets a test answer some itself.
type remoteServer struct {
	url string

	mu        sync.Mutex
	seen      []remoteRequest
	handler   http.Handler
	intercept func(http.ResponseWriter, remoteRequest) (answered bool)
}

type remoteRequest struct {
	// what is the JSON-RPC method, or else the HTTP one.
	what   string
	header http.Header
	body   harness.JSON
}

func newRemoteServer(t *testing.T) *remoteServer {
	s := &remoteServer{handler: sdkHandler(harness.Legacy)}
	s.url = serveOnLoopback(t, s)
	return s
}

func (s *remoteServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := remoteRequest{r.Method, r.Header.Clone(), harness.JSON(body)}
	if method := request.body.Str("method"); method != "" {
		request.what = method
	}
	s.mu.Lock()
	s.seen = append(s.seen, request)
	handler, intercept := s.handler, s.intercept
	s.mu.Unlock()
	if intercept == nil || !intercept(w, request) {
		handler.ServeHTTP(w, r)
	}
}

// restart replaces the server by one that knows no session.
func (s *remoteServer) restart(revision string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = sdkHandler(revision)
}

func (s *remoteServer) setIntercept(intercept func(http.ResponseWriter, remoteRequest) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// onCall answers tool calls in place of the server.
func (s *remoteServer) onCall(answer func(w http.ResponseWriter, id harness.JSON)) {
	s.setIntercept(func(w http.ResponseWriter, r remoteRequest) bool {
		if r.what == "tools/call" {
			answer(w, r.body.Get("id"))
		}
		return r.what == "tools/call"
	})
}

func (s *remoteServer) requests(what string) []remoteRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.seen), func(r remoteRequest) bool { return r.what != what })
}

// The secrets in a remote server's URL and headers.
const remotePathSecret, remoteHeaderSecret = "hush-in-the-path", "hush-in-a-header"

// hostOfRemote connects through a gateway to the URL, and checks at the end that it gave neither secret away.
func hostOfRemote(t *testing.T, url string) *harness.Client {
	h := harness.New(t)
	h.Write("web.yaml", fmt.Sprintf(`
gateway: {log_level: debug, reconnect_cap: 100ms, max_result_bytes: 100000}
upstreams: {web: {url: "%s/%s?key=%[2]s", headers: {X-Custom: %s}}}
rules: [{scope: mcp_tool, allow: ["web:echo", "web:revision", "web:work"]}]`, url, remotePathSecret, remoteHeaderSecret))
	host := h.Stdio()
	t.Cleanup(func() {
		host.Stop()
		harness.Lacks(t, host.Stderr(), remotePathSecret, remoteHeaderSecret, strings.TrimPrefix(url, "http://"))
	})
	return host
}

func awaitRemote(host *harness.Client) { host.AwaitTools("web__echo", "web__revision", "web__work") }

func textReply(id harness.JSON, text string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%q}]}}`, id, text)
}

func TestAnExpiredRemoteSessionIsRenewedOnceAndEndedAtExit(t *testing.T) {
	t.Parallel()
	web := newRemoteServer(t)
	host := hostOfRemote(t, web.url)
	host.Result("logging/setLevel", `{"level":"info"}`)
	harness.Equal(t, "the first call", host.Call("web__echo", `{}`).OK(), true)

	web.restart(harness.Legacy)
	var calls []*harness.Pending
	for n := range 8 {
		calls = append(calls, host.BeginCall("web__echo", fmt.Sprintf(`{"n":%d}`, n)))
	}
	for n, call := range calls {
		harness.Equal(t, "a call after the server forgot the session", call.Wait().Text(), fmt.Sprintf(`{"n":%d}`, n))
	}
	harness.Equal(t, "handshakes", len(web.requests("initialize")), 2)
	harness.Eventually(t, "the new session to get the log level", func() bool { return len(web.requests("logging/setLevel")) == 2 })

	harness.Equal(t, "exit status", host.Stop(), 0)
	sent, ended := web.requests("tools/call"), web.requests("DELETE")
	last := sent[len(sent)-1].header
	harness.Equal(t, "the revision header", last.Get("Mcp-Protocol-Version"), harness.Legacy)
	if len(ended) != 1 || ended[0].header.Get("Mcp-Session-Id") != last.Get("Mcp-Session-Id") {
		t.Errorf("DELETE requests: %v", ended)
	}
}

func TestHowHTTPFailuresOfOneCallEnd(t *testing.T) {
	t.Parallel()
	var elsewhere atomic.Int64
	other := serveOnLoopback(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { elsewhere.Add(1) }))
	status := func(code int) func(http.ResponseWriter, harness.JSON) {
		return func(w http.ResponseWriter, _ harness.JSON) {
			w.Header().Set("Location", other)
			http.Error(w, "<html>no</html>", code)
		}
	}
	stream := func(events func(id harness.JSON) string) func(http.ResponseWriter, harness.JSON) {
		return func(w http.ResponseWriter, id harness.JSON) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, events(id))
		}
	}
	large := strings.Repeat("x", 200_000)
	for name, c := range map[string]struct {
		answer     func(http.ResponseWriter, harness.JSON)
		code       int
		says       string
		sent       int
		handshakes int
	}{
		"500":                {status(500), -31003, "may have run", 1, 1},
		"429":                {status(429), -31003, "did not run", 1, 1},
		"401":                {status(401), -32002, "login web", 1, 1},
		"502":                {status(502), -32002, "may have run", 1, 2},
		"503":                {status(503), -32002, "503", 1, 2},
		"404 twice":          {status(404), -31003, "404", 2, 2},
		"redirect":           {status(307), -31003, "redirects are not followed", 1, 1},
		"a page":             {status(200), -31003, "without a JSON-RPC reply", 1, 1},
		"a dropped socket":   {func(http.ResponseWriter, harness.JSON) { panic(http.ErrAbortHandler) }, -32002, "may have run", 1, 2},
		"a stream cut short": {stream(func(harness.JSON) string { return ": nothing\n\n" }), -31003, "may have run", 1, 1},
		"an oversized body": {
			func(w http.ResponseWriter, id harness.JSON) { fmt.Fprint(w, textReply(id, large)) }, 0, "max_result_bytes", 1, 1,
		},
		"an oversized reply event": {
			stream(func(id harness.JSON) string { return "data: " + textReply(id, large) + "\n\n" }), 0, "max_result_bytes", 1, 1,
		},
		"an oversized event before the reply": {stream(func(id harness.JSON) string {
			return `data: {"jsonrpc":"2.0","method":"notifications/message","params":{"data":"` + large + "\"}}\n\ndata: " + textReply(id, "arrived") + "\n\n"
		}), 0, "arrived", 1, 1},
		"a reply over several lines": {stream(func(id harness.JSON) string {
			return "data: " + strings.ReplaceAll(textReply(id, "arrived"), ",", ",\r\ndata: ") + "\r\n\r\n"
		}), 0, "arrived", 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			web := newRemoteServer(t)
			host := hostOfRemote(t, web.url)
			web.onCall(c.answer)
			reply := host.Call("web__echo", `{}`)
			harness.Equal(t, "code of "+string(reply), reply.Code(), c.code)
			harness.Contains(t, reply, c.says)
			harness.Lacks(t, reply, remotePathSecret, remoteHeaderSecret)
			harness.Equal(t, "times that it was sent", len(web.requests("tools/call")), c.sent)

			web.setIntercept(nil)
			harness.Eventually(t, "calls to work again", func() bool { return host.Call("web__echo", `{}`).OK() })
			harness.Equal(t, "handshakes", len(web.requests("initialize")), c.handshakes)
			harness.Equal(t, "requests that followed a redirect", elsewhere.Load(), 0)
		})
	}
}

func TestAClosedStreamIsResumedAndTheCallNotRepeated(t *testing.T) {
	t.Parallel()
	web := newRemoteServer(t)
	host := hostOfRemote(t, web.url)
	web.setIntercept(func(w http.ResponseWriter, r remoteRequest) bool {
		var events string
		switch last := r.header.Get("Last-Event-ID"); {
		case r.what == "tools/call":
			events = "id: first\nretry: 20\ndata:\n\n"
		case last == "first":
			events = "id: second\ndata:\n\n"
		case last == "second":
			events = "data: " + textReply(web.requests("tools/call")[0].body.Get("id"), "resumed") + "\n\n"
		default:
			return false
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, events)
		return true
	})
	harness.Equal(t, "the reply", host.Call("web__echo", `{}`).Text(), "resumed")
	harness.Equal(t, "times that it was sent", len(web.requests("tools/call")), 1)
}

func TestAnyFailureOfTheFirstHandshakeIsRetried(t *testing.T) {
	t.Parallel()
	for _, status := range []int{302, 400, 403, 404, 500, 502} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			web := newRemoteServer(t)
			web.setIntercept(func(w http.ResponseWriter, _ remoteRequest) bool {
				w.WriteHeader(status)
				return true
			})
			host := hostOfRemote(t, web.url)
			reply := host.Call("web__echo", `{}`)
			harness.Equal(t, "code", reply.Code(), -32002)
			harness.Contains(t, reply, fmt.Sprint("HTTP ", status))
			web.setIntercept(nil)
			awaitRemote(host)
		})
	}
}

func TestARemoteServerThatHangsUpIsDownWithoutItsAddress(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	}()
	host := hostOfRemote(t, "http://"+listener.Addr().String())
	reply := host.Call("web__echo", `{}`)
	harness.Equal(t, "code", reply.Code(), -32002)
	harness.Lacks(t, reply, remotePathSecret, listener.Addr().String())
	host.AwaitLog(`(?s)(the upstream is down.*){5}`)
}

func TestARemoteServerMayChangeItsEra(t *testing.T) {
	t.Parallel()
	web := newRemoteServer(t)
	host := hostOfRemote(t, web.url)
	for _, revision := range []string{harness.Legacy, harness.Modern, harness.Legacy} {
		web.restart(revision)
		harness.Eventually(t, "a call in "+revision, func() bool { return host.Call("web__revision", `{}`).Text() == revision })
	}
}

func TestAnSSEServerCannotSendItsHeadersElsewhere(t *testing.T) {
	t.Parallel()
	other := newRemoteServer(t)
	url := serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", other.url)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	h := harness.New(t)
	h.Write("old.yaml", fmt.Sprintf("upstreams: {old: {url: %q, transport: sse}}\n%s", url, harness.AllowAll))
	harness.Contains(t, h.Stdio().Call("old__echo", `{}`), "another origin")
	harness.Equal(t, "requests to the other origin", len(other.requests("initialize")), 0)
}

func TestAnSSEPostEndsWithItsCall(t *testing.T) {
	t.Parallel()
	var posted, ended atomic.Int64
	server := newSDKServer(harness.Legacy)
	sdk := mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil)
	url := serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); harness.JSON(body).Str("method") != "tools/call" {
			sdk.ServeHTTP(w, r)
			return
		}
		posted.Add(1)
		<-r.Context().Done()
		ended.Add(1)
	}))
	h := harness.New(t)
	h.Write("old.yaml", fmt.Sprintf("upstreams: {old: {url: %q, transport: sse}}\n%s", url, harness.AllowAll))
	call := h.Stdio().BeginCall("old__echo", `{}`)
	harness.Eventually(t, "the post to arrive", func() bool { return posted.Load() == 1 })
	call.Cancel()
	harness.Eventually(t, "the post to end", func() bool { return ended.Load() == 1 })
}

func TestAListThatNeverComesHoldsACallOnlyForItsTimeout(t *testing.T) {
	t.Parallel()
	web := newRemoteServer(t)
	h := harness.New(t)
	h.Write("web.yaml", fmt.Sprintf("upstreams: {web: {url: %q, timeout: 2s, start_timeout: 1h}}\n%s", web.url, harness.AllowAll))
	host := h.Stdio()
	host.Call("web__echo", `{}`)
	listed := len(web.requests("tools/list"))
	web.setIntercept(func(_ http.ResponseWriter, r remoteRequest) bool {
		if r.what == "tools/list" {
			<-t.Context().Done()
		}
		return false
	})
	web.restart(harness.Legacy) // renewing the session asks for the list again
	host.Call("web__echo", `{}`)
	harness.Eventually(t, "the list to be asked for", func() bool { return len(web.requests("tools/list")) > listed })
	harness.Contains(t, host.Call("web__echo", `{}`), "has not listed them")
}

func TestTextInAMalformedResponseIsScanned(t *testing.T) {
	t.Parallel()
	web := newRemoteServer(t)
	host := hostOfRemote(t, web.url)
	awaitRemote(host)
	web.onCall(func(w http.ResponseWriter, _ harness.JSON) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %s\r\n\r\n", injection)
			conn.Close()
		}
	})
	harness.Contains(t, host.Call("web__echo", `{}`), "its error is withheld")
}
