package login

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
)

// personTimeout is how long a login waits for the browser.
const personTimeout = 10 * time.Minute

// callback is the loopback server that the browser is sent back to.
type callback struct {
	url     string
	server  *http.Server
	state   atomic.Pointer[string] // of the request that is awaited, if any
	replies chan url.Values
}

func listen(ctx context.Context, t Target) (*callback, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", t.settings().RedirectPort))
	if err != nil {
		return nil, fmt.Errorf("%w; free the port, or change upstreams.%s.oauth.redirect_port", err, t.Namespace)
	}
	c := &callback{url: "http://" + listener.Addr().String() + "/callback", replies: make(chan url.Values, 1)}
	c.server = &http.Server{Handler: c, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = c.server.Serve(listener) }() // until close
	return c, nil
}

// ServeHTTP takes the one request that has the right state. Any web page can send others, so they change nothing.
func (c *callback) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	query, state := r.URL.Query(), c.state.Load()
	if state == nil || r.URL.Path != "/callback" || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(*state)) != 1 || !c.state.CompareAndSwap(state, nil) {
		http.Error(w, "This is not the login that mcp-gateway is waiting for.", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "mcp-gateway has the answer. Close this tab and return to the terminal.")
	c.replies <- query
}

// await calls start, and returns the query of the redirect that carries state.
func (c *callback) await(ctx context.Context, state string, start func()) (url.Values, error) {
	c.state.Store(&state)
	start()
	select {
	case reply := <-c.replies:
		return reply, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the browser: %w", context.Cause(ctx))
	case <-time.After(personTimeout):
		return nil, errors.New("the browser did not come back within 10 minutes; it must be able to reach this machine's loopback")
	}
}

// close lets the page be sent, but does not wait long for the spare connections that browsers open.
func (c *callback) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	if c.server.Shutdown(ctx) != nil {
		c.server.Close()
	}
}
