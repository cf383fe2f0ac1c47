package keepalive

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// watchAfter is how long a request runs before its connection is watched, and so how late a hang-up may be noticed.
const watchAfter = 25 * time.Millisecond

// longAgo is a deadline that interrupts a read.
var longAgo = time.Unix(1, 0)

// watcher notices that a client has hung up while its request is being answered.
type watcher struct {
	conn   net.Conn
	hangUp func()
	timer  *time.Timer
	// early gets the start of the next request, if the client sent that instead.
	early chan []byte

	mu      sync.Mutex // orders the two changes of the read deadline
	stopped bool
}

func newWatcher(conn net.Conn, hangUp func()) *watcher {
	w := &watcher{conn: conn, hangUp: hangUp, early: make(chan []byte, 1)}
	w.timer = time.AfterFunc(time.Hour, w.watch)
	w.timer.Stop()
	return w
}

func (w *watcher) start() { w.timer.Reset(watchAfter) }

func (w *watcher) watch() {
	early, n, err := make([]byte, 1), 0, os.ErrDeadlineExceeded
	for n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && w.resume() { // a late Unpark interrupts the read too
		n, err = w.conn.Read(early)
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		w.hangUp()
	}
	w.early <- early[:n]
}

// resume lifts the read deadline, unless the watcher has been stopped.
func (w *watcher) resume() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		_ = w.conn.SetReadDeadline(time.Time{})
	}
	return !w.stopped
}

// stop returns what the watcher read.
func (w *watcher) stop() []byte {
	if w.timer.Stop() {
		return nil
	}
	w.mu.Lock()
	w.stopped = true
	_ = w.conn.SetReadDeadline(longAgo)
	w.mu.Unlock()
	early := <-w.early
	w.stopped = false
	return early
}
