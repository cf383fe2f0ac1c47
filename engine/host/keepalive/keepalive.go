// Package keepalive answers small POSTs to one path for less than net/http charges.
//
// For each request, net/http parses a head that is nearly always the last one's, and starts and stops a goroutine
// that watches for a hang-up. A [Server] borrows the connection instead, parses a head only when it has changed, and
// watches only a request that takes a while. It gives the connection back, with every unread byte, at the first
// request that is anything but plain, so that net/http alone deals with the unusual and the malformed.
package keepalive

import (
	"context"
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
	c, givenBack := newConn(s, raw, unread), false
	defer func() { // net/http survives a handler's panic, but leaves a hijacked connection open
		if !givenBack {
			raw.Close()
		}
	}()
	givenBack = c.serve(r) && s.giveBack(rewind(c.raw, c.buf))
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
