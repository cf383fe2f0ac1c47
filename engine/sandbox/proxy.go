package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// maxConnections keeps one server from using up the gateway's descriptors. More wait their turn.
	maxConnections = 256
	maxHeaderBytes = 64 << 10
	headerTimeout  = 30 * time.Second
)

// proxy is the HTTP proxy that is a sandbox's only way out.
type proxy struct {
	*dialer
	server *http.Server
	served sync.WaitGroup
}

func newProxy(gate Gate, resolver Resolver) *proxy {
	p := &proxy{dialer: newDialer(gate, resolver)}
	p.server = &http.Server{
		Handler:           p,
		BaseContext:       func(net.Listener) context.Context { return p.ctx },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       headerTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	return p
}

func (p *proxy) serve(listener net.Listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		listener.Close()
		return
	}
	p.served.Go(func() { _ = p.server.Serve(netutil.LimitListener(listener, maxConnections)) })
}

func (p *proxy) close() {
	p.closeAll()
	p.server.Close()
	p.served.Wait()
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	portText := r.URL.Port()
	if r.Method != http.MethodConnect {
		if r.URL.Scheme != "http" {
			http.Error(w, "mcp-gateway sandbox: this is a proxy; send CONNECT, or a whole http:// URL", http.StatusBadRequest)
			return
		}
		portText = cmp.Or(portText, "80")
	}
	host, hostOK := canonicalHost(r.URL.Hostname())
	port, portOK := parsePort(portText)
	if !hostOK || !portOK {
		http.Error(w, fmt.Sprintf("mcp-gateway sandbox: %q is not a plain host and port", r.URL.Host), http.StatusBadRequest)
		return
	}
	far, err := p.dial(r.Context(), host, port)
	if err != nil {
		status := http.StatusBadGateway
		if _, refused := errors.AsType[refusal](err); refused {
			status = http.StatusForbidden
		}
		http.Error(w, "mcp-gateway sandbox: "+err.Error(), status)
		return
	}
	defer far.Close()
	if r.Method == http.MethodConnect {
		tunnel(w, far)
	} else {
		p.forward(w, r, far)
	}
}

// forward sends one request over far. Nothing is pooled, so each request is judged.
func (p *proxy) forward(w http.ResponseWriter, r *http.Request, far net.Conn) {
	// A server may answer while it is still being sent the body.
	_ = http.NewResponseController(w).EnableFullDuplex()
	(&httputil.ReverseProxy{
		// ReverseProxy drops the query parameters that Go cannot parse.
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: &http.Transport{
			DialContext:            func(context.Context, string, string) (net.Conn, error) { return far, nil },
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: 1 << 20,
		},
		FlushInterval: -1,
		ErrorLog:      p.server.ErrorLog,
	}).ServeHTTP(w, r)
}

// tunnel relays bytes between the client and far until either is done with it.
func tunnel(w http.ResponseWriter, far *outbound) {
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	defer context.AfterFunc(far.closed, func() { near.Close() })()
	if _, err := io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(far, buffered.Reader)
		// The client may only have finished sending, and still want the answer.
		far.closeWrite()
	})
	_, _ = io.Copy(near, far)
	far.Close()
	sending.Wait()
}
