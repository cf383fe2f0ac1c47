package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

// site is a web server on loopback that echoes a request, or redirects to its to parameter.
type site struct {
	port        string
	connections atomic.Int32
}

func newSite(t *testing.T) *site {
	s := new(site)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "reached %s%s %s", r.Host, r.RequestURI, body)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	_, s.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	return s
}

func (s *site) url(host string) string { return "http://" + host + ":" + s.port + "/" }

func TestOnlyTheAllowedListenerIsReached(t *testing.T) {
	allowed, other := newSite(t), newSite(t)
	n := allowing(t, "allowed.test:"+allowed.port, "127.0.0.0/8")
	p := confinedProbe(t, Spec{Gate: n, Resolver: n})

	contains(t, p.can("get", allowed.url("allowed.test")), "reached allowed.test")
	contains(t, p.cannot("get", allowed.url("allowed.test")+"?to="+other.url("other.test")), "403 Forbidden: mcp-gateway sandbox: other.test is not listed")
	p.cannot("get", other.url("allowed.test"))
	p.cannot("send", "tcp", "127.0.0.1:"+other.port, "direct")
	p.cannot("send", "tcp", "127.0.0.1:"+allowed.port, "direct")
	if a, o := allowed.connections.Load(), other.connections.Load(); a != 2 || o != 0 {
		t.Errorf("the allowed listener had %d connections and the other %d", a, o)
	}
	if got := n.lookedUp(); got != "allowed.test allowed.test" {
		t.Errorf("want one lookup for each allowed connection, got %q", got)
	}
}

func TestNoGateMeansNoNetwork(t *testing.T) {
	p := confinedProbe(t, Spec{Resolver: new(network)})
	contains(t, p.cannot("get", newSite(t).url("a.test")), "may not use the network")
}

// Each listener must hear first from the unconfined probe, which sends second.
func TestSocketsOutsideHearNothing(t *testing.T) {
	needSandbox(t)
	dir, err := os.MkdirTemp("", "s") // short enough for a socket's path
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	confined := confinedProbe(t, Spec{Config: &schema.Sandbox{Write: []string{dir}}})
	free := probeOf(t, start(t, roleCommand("probe")))
	send := func(addr net.Addr) {
		confined.try("send", addr.Network(), addr.String(), "confined")
		free.can("send", addr.Network(), addr.String(), "free")
	}
	for _, at := range [][2]string{{"udp", "127.0.0.1:0"}, {"unixgram", dir + "/gram"}} {
		listener, err := net.ListenPacket(at[0], at[1])
		check(t, err)
		defer listener.Close()
		send(listener.LocalAddr())
		check(t, listener.SetDeadline(time.Now().Add(patience)))
		heard := make([]byte, 16)
		_, _, _ = listener.ReadFrom(heard)
		contains(t, string(heard), "free")
	}
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", dir + "/stream"}, {"unix", "@" + dir}} {
		listener, err := net.Listen(at[0], at[1])
		check(t, err)
		defer listener.Close()
		send(listener.Addr())
		conn, err := listener.Accept()
		check(t, err)
		heard, _ := io.ReadAll(conn)
		conn.Close()
		contains(t, string(heard), "free")
	}
	confined.can("symlink", dir+"/stream", "/dev/shm/link")
	confined.cannot("send", "unix", "/dev/shm/link", "confined")
}

func TestServerMayTalkToItself(t *testing.T) {
	p := confinedProbe(t, Spec{})
	p.can("listen", "tcp", "127.0.0.1:8000")
	p.can("send", "tcp", "127.0.0.1:8000", "hello")
	// Some systems allow no named sockets at all; see filterSystemCalls.
	if _, ok := p.try("listen", "unix", "/tmp/own"); ok || enforcementRequired {
		p.can("send", "unix", "/tmp/own", "hello")
	}
}

// proxyClient speaks to a proxy that has no sandbox around it, so it works on every system.
type proxyClient struct {
	net.Conn
	replies *bufio.Reader
}

func openProxy(t *testing.T, n *network) (*proxy, proxyClient) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := newProxy(n, n)
	p.serve(listener)
	t.Cleanup(p.close)
	conn, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return p, proxyClient{conn, bufio.NewReader(conn)}
}

func (c proxyClient) ask(t *testing.T, method, target, body string) string {
	t.Helper()
	fmt.Fprintf(c, "%s %s HTTP/1.1\r\nHost: header.test\r\nContent-Length: %d\r\n\r\n%s", method, target, len(body), body)
	response, err := http.ReadResponse(c.replies, nil)
	check(t, err)
	if method == http.MethodConnect && response.StatusCode == http.StatusOK {
		return response.Status
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.Status + " " + string(text)
}

func TestProxyJudgesEachRequest(t *testing.T) {
	s := newSite(t)
	n := allowing(t, "*.a.test", "127.0.0.1")
	_, c := openProxy(t, n)
	large := strings.Repeat("x", 1<<20)
	if got := c.ask(t, "POST", s.url("WWW.a.test.")+"?a;b", large); !strings.HasSuffix(got, "/?a;b "+large) {
		t.Errorf("got %.200s", got)
	}
	contains(t, c.ask(t, "GET", s.url("www.a.test"), ""), "reached www.a.test")
	contains(t, c.ask(t, "GET", s.url("a.test"), ""), "403")
	contains(t, c.ask(t, "GET", s.url("127.1"), ""), "400")
	contains(t, c.ask(t, "GET", "/", ""), "400")
	n.allow(t, "*.a.test")
	contains(t, c.ask(t, "GET", s.url("www.a.test"), ""), "private address")
	contains(t, c.ask(t, "CONNECT", "b.test:"+s.port, ""), "403") // last, since net/http then closes the connection
	if got := s.connections.Load(); got != 2 {
		t.Errorf("%d connections, want 2", got)
	}
}

func TestRecheckClosesATunnelThatIsNoLongerAllowed(t *testing.T) {
	s := newSite(t)
	n := allowing(t, "a.test", "127.0.0.1")
	p, c := openProxy(t, n)
	contains(t, c.ask(t, "CONNECT", "a.test:"+s.port, ""), "200")
	p.recheck()
	contains(t, c.ask(t, "GET", "/inside", ""), "reached header.test/inside")
	n.allow(t)
	p.recheck()
	if _, err := c.replies.ReadByte(); err == nil || os.IsTimeout(err) {
		t.Errorf("the tunnel stayed open: %v", err)
	}
}
