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
)

// readSize is the least room that a read is given.
const readSize = 2 << 10

// conn is a borrowed connection.
type conn struct {
	server *Server
	raw    net.Conn
	// buf holds what has been read and not yet answered.
	buf  []byte
	idle atomic.Bool

	heads    heads
	body     bytes.Reader
	response response
}

func newConn(s *Server, raw net.Conn, unread []byte) *conn {
	c := &conn{server: s, raw: raw, buf: bytes.Clone(unread), heads: heads{path: s.path}}
	if again, ok := raw.(*rewound); ok {
		c.raw, c.buf = again.Conn, append(c.buf, again.unread...)
	}
	c.response = response{conn: c.raw, header: http.Header{}, timeout: s.ReadTimeout, draining: s.draining}
	return c
}

// serve answers first, whose head net/http has read, and the plain requests that follow it.
func (c *conn) serve(first *http.Request) {
	ctx, hangUp := context.WithCancel(first.Context())
	defer hangUp()
	stopClosing := context.AfterFunc(ctx, func() { c.raw.Close() })
	defer context.AfterFunc(c.server.closed, hangUp)()
	defer context.AfterFunc(c.server.draining, c.closeIfIdle)()
	watcher := newWatcher(c.raw, hangUp)
	body := io.NopCloser(&c.body)

	var r, parsed *http.Request
	for head, start, size := first, 0, int(first.ContentLength); head != nil; head, start, size = c.heads.read(c.buf) {
		if head != parsed {
			parsed, r = head, head.WithContext(ctx)
			r.Body, r.RemoteAddr, r.TLS = body, first.RemoteAddr, first.TLS
		}
		end := start + size
		if !c.fill(end, c.server.ReadTimeout) {
			return
		}
		r.ContentLength = int64(size)
		c.body.Reset(c.buf[start:end])
		watcher.start()
		c.server.handler.ServeHTTP(&c.response, r)
		reusable := c.response.finish()
		c.buf = append(slices.Delete(c.buf, 0, end), watcher.stop()...)
		if !reusable || !c.awaitRequest() {
			return
		}
	}
	if c.raw.SetDeadline(time.Time{}) == nil && stopClosing() {
		c.server.giveBack(&rewound{c.raw, c.buf})
	}
}

// fill reads until there are size bytes.
func (c *conn) fill(size int, timeout time.Duration) bool {
	if len(c.buf) >= size {
		return true
	}
	_ = c.raw.SetReadDeadline(time.Now().Add(timeout)) // it fails only on a closed connection, as the read then does
	c.buf = slices.Grow(c.buf, max(size-len(c.buf), readSize))
	n, err := io.ReadAtLeast(c.raw, c.buf[len(c.buf):cap(c.buf)], size-len(c.buf))
	c.buf = c.buf[:len(c.buf)+n]
	return err == nil
}

func (c *conn) awaitRequest() bool {
	c.idle.Store(true)
	return c.server.draining.Err() == nil && c.fill(1, c.server.IdleTimeout) && c.idle.Swap(false)
}

func (c *conn) closeIfIdle() {
	if c.idle.Swap(false) {
		c.raw.Close()
	}
}
