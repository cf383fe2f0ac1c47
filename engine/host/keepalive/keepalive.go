// Package keepalive answers run after run of small POSTs to one path for less than net/http charges.
//
// For each request, net/http parses a head that is nearly always the last one's, and starts and stops a goroutine
// that watches for a hang-up. A [Server] borrows the connection instead, parses a head only when it has changed, and
// watches only a request that takes a while. It gives the connection back, with every unread byte, at the first
// request that is anything but plain, so that net/http alone deals with the unusual and the malformed.
package keepalive

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// Server is an [http.Server] with a quicker way for one path.
type Server struct {
	*http.Server
	path    string
	handler http.Handler

	draining, closed context.Context
	drain, close     context.CancelFunc

	mu       sync.Mutex // orders additions to borrowed before drain
	borrowed sync.WaitGroup
}

// New takes over server, whose ReadTimeout and IdleTimeout must be set. For a POST to path, its handler must
// not change the request's header or hijack the connection, and must set the Content-Type of a body itself.
func New(server *http.Server, path string) *Server {
	s := &Server{Server: server, path: path, handler: server.Handler}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.closed, s.close = context.WithCancel(context.Background())
	server.Handler = http.HandlerFunc(s.borrow)
	return s
}

func (s *Server) borrow(w http.ResponseWriter, r *http.Request) {
	if !plain(r, s.path) || !s.enter() {
		s.handler.ServeHTTP(w, r)
		return
	}
	defer s.borrowed.Done()
	raw, buffers, err := http.NewResponseController(w).Hijack()
	if err != nil {
		s.handler.ServeHTTP(w, r)
		return
	}
	unread, _ := buffers.Peek(buffers.Reader.Buffered())
	newConn(s, raw, unread).serve(r)
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining.Err() != nil {
		return false
	}
	s.borrowed.Add(1)
	return true
}

// giveBack has net/http serve conn as if it had just been accepted.
func (s *Server) giveBack(conn net.Conn) {
	l := &oneConn{conn: conn, address: conn.LocalAddr()}
	_ = s.Serve(l) // it returns at the second Accept, and serves the connection regardless
	if l.conn != nil {
		conn.Close() // the server is shutting down
	}
}

func (s *Server) beginDraining() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drain()
}

// Shutdown is [http.Server.Shutdown] for the borrowed connections too. If it fails, Close must follow.
func (s *Server) Shutdown(ctx context.Context) error {
	s.beginDraining()
	if err := s.Server.Shutdown(ctx); err != nil {
		return err
	}
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		s.borrowed.Wait()
	}()
	select {
	case <-returned:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close is [http.Server.Close] for the borrowed connections too.
func (s *Server) Close() error {
	s.beginDraining()
	s.close()
	return s.Server.Close()
}

// oneConn is a listener that accepts one connection.
type oneConn struct {
	conn    net.Conn
	address net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, _ error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Addr() net.Addr { return l.address }

func (*oneConn) Close() error { return nil }

// rewound is a connection with bytes put back in front of it.
type rewound struct {
	net.Conn
	unread []byte
}

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// CloseWrite lets net/http get a refusal to a client that is still sending.
func (c *rewound) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
