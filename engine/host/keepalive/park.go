package keepalive

import (
	"errors"
	"os"
	"time"
)

// Park lets another goroutine complete the response without waking the handler's, which would wake a thread as well.
// If ready returns true, it sleeps until the client sends or hangs up, Unpark is called, or a moment has passed.
// The caller may allow Unpark and Complete from within ready, and must forbid them before it uses the response again.
func (w *Response) Park(ready func() bool) {
	c := w.conn
	c.buf = append(c.buf, c.watcher.stop()...)
	defer c.watcher.start()
	pipelined := len(c.buf) > c.end
	if pipelined || c.raw.SetReadDeadline(time.Now().Add(watchAfter)) != nil || !ready() {
		return
	}
	if err := c.readTo(c.end + 1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.watcher.hangUp()
	}
}

// Unpark ends Park.
func (w *Response) Unpark() { _ = w.conn.raw.SetReadDeadline(longAgo) }

// Complete sends a parked response whose Content-Length, at most [MaxBuffered], has been written.
// It never waits: what the connection does not take at once goes when the handler returns.
func (w *Response) Complete() {
	if w.out.Next(w.writeNow(w.out.Bytes())); w.out.Len() > 0 {
		w.Unpark()
	}
}
