package keepalive

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/wire"
)

// conn is a borrowed connection.
type conn struct {
	server *Server
	raw    net.Conn
	// buf holds what has been read and not yet answered, of which the current request is buf[:end].
	buf  []byte
	end  int
	idle atomic.Bool

	heads    heads
	body     bytes.Reader
	response Response
	watcher  *watcher
}

func newConn(s *Server, raw net.Conn, unread []byte) *conn {
	c := &conn{server: s, raw: raw, buf: append(make([]byte, 0, maxHead), unread...), heads: heads{path: s.path}}
	if again, ok := raw.(interface{ parts() (net.Conn, []byte) }); ok {
		c.raw, unread = again.parts()
		c.buf = append(c.buf, unread...)
	}
	c.response = Response{conn: c, header: http.Header{}, writeNow: wire.ImmediateWriter(c.raw)}
	return c
}

// serve answers first, whose head net/http has read, and the plain requests that follow it.
// It reports whether it stopped at another kind of request.
func (c *conn) serve(first *http.Request) bool {
	ctx, hangUp := context.WithCancel(first.Context())
	defer hangUp()
	defer context.AfterFunc(c.server.closed, func() {
		hangUp()
		c.raw.Close()
	})()
	defer context.AfterFunc(c.server.draining, c.closeIfIdle)()
	c.watcher = newWatcher(c.raw, hangUp)
	body := io.NopCloser(&c.body)

	var r, parsed *http.Request
	for head, start, size := first, 0, int(first.ContentLength); head != nil; head, start, size = c.heads.read(c.buf) {
		if head != parsed {
			parsed, r = head, head.WithContext(ctx)
			r.Body, r.RemoteAddr, r.TLS = body, first.RemoteAddr, first.TLS
		}
		if c.end = start + size; c.fill(c.end, c.server.ReadTimeout) != nil {
			return false
		}
		r.ContentLength = int64(size)
		c.body.Reset(c.buf[start:c.end])
		c.watcher.start()
		c.server.handler.ServeHTTP(&c.response, r)
		reusable := c.response.finish()
		c.buf = append(slices.Delete(c.buf, 0, c.end), c.watcher.stop()...)
		if !reusable || !c.awaitRequest() {
			return false
		}
	}
	return c.raw.SetDeadline(time.Time{}) == nil
}

// fill reads until there are size bytes.
func (c *conn) fill(size int, timeout time.Duration) error {
	if len(c.buf) >= size {
		return nil
	}
	_ = c.raw.SetReadDeadline(time.Now().Add(timeout)) // it fails only on a closed connection, as the read then does
	return c.readTo(size)
}

func (c *conn) readTo(size int) error {
	c.buf = slices.Grow(c.buf, size-len(c.buf))
	n, err := io.ReadAtLeast(c.raw, c.buf[len(c.buf):cap(c.buf)], size-len(c.buf))
	c.buf = c.buf[:len(c.buf)+n]
	return err
}

func (c *conn) awaitRequest() bool {
	c.idle.Store(true)
	for c.server.draining.Err() == nil && c.fill(1, c.server.IdleTimeout) == nil {
		// Some clients end a body with a line end, which RFC 9112 has a server ignore.
		if c.buf = slices.Delete(c.buf, 0, len(c.buf)-len(bytes.TrimLeft(c.buf, "\r\n"))); len(c.buf) > 0 {
			return c.idle.Swap(false)
		}
	}
	return false
}

func (c *conn) closeIfIdle() {
	if c.idle.Swap(false) {
		c.raw.Close()
	}
}
