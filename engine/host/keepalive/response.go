package keepalive

import (
	"bytes"
	"cmp"
	"net"
	"net/http"
	"strconv"
	"time"
)

// MaxBuffered is the most of a body that is copied in order to share a write with what comes before it.
const MaxBuffered = 4 << 10

// Response writes one connection's responses in turn. A body with no Content-Length is chunked.
type Response struct {
	conn     *conn
	header   http.Header
	writeNow func([]byte) int
	out      bytes.Buffer
	err      error

	date   []byte
	second int64 // the Unix time that date is of

	progress
}

// progress is how far the current response has come.
type progress struct {
	status             int
	committed, chunked bool
	owed               int // what Content-Length promises beyond what is written
	buffered           int // how much of the body is in out
	deadline           time.Time
}

func (w *Response) Header() http.Header { return w.header }

func (w *Response) WriteHeader(status int) { w.status = cmp.Or(w.status, status) }

// SetWriteDeadline serves [http.ResponseController].
func (w *Response) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

// commit queues the head, once.
func (w *Response) commit(bodyFollows bool) {
	if w.committed {
		return
	}
	w.committed = true
	if now := time.Now(); now.Unix() != w.second {
		w.second, w.date = now.Unix(), now.UTC().AppendFormat(w.date[:0], http.TimeFormat)
	}
	status := cmp.Or(w.status, http.StatusOK)
	head := strconv.AppendInt(append(w.out.AvailableBuffer(), "HTTP/1.1 "...), int64(status), 10)
	head = append(append(append(append(head, ' '), http.StatusText(status)...), "\r\nDate: "...), w.date...)
	switch length := w.header["Content-Length"]; {
	case len(length) > 0:
		w.owed, w.err = strconv.Atoi(length[0])
	case bodyFollows:
		w.chunked, head = true, append(head, "\r\nTransfer-Encoding: chunked"...)
	default:
		head = append(head, "\r\nContent-Length: 0"...)
	}
	if w.conn.server.draining.Err() != nil {
		head = append(head, "\r\nConnection: close"...)
	}
	w.out.Write(append(head, "\r\n"...))
	_ = w.header.Write(&w.out) // it keeps line ends out of values
	w.out.WriteString("\r\n")
}

func (w *Response) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, w.err
	}
	if w.commit(true); w.chunked {
		w.out.Write(append(strconv.AppendInt(w.out.AvailableBuffer(), int64(len(p)), 16), "\r\n"...))
		defer w.out.WriteString("\r\n")
	} else if w.owed -= len(p); w.owed < 0 {
		w.err = http.ErrContentLength
	}
	if w.buffered += len(p); w.buffered <= MaxBuffered {
		w.out.Write(p)
	} else {
		w.send(p)
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

// FlushError serves [http.ResponseController].
func (w *Response) FlushError() error {
	w.commit(true)
	w.send(nil)
	return w.err
}

// send writes what is queued, and then rest.
func (w *Response) send(rest []byte) {
	defer w.out.Reset()
	w.buffered = 0
	if w.err != nil || w.out.Len()+len(rest) == 0 {
		return
	}
	raw, deadline := w.conn.raw, w.deadline
	if deadline.IsZero() {
		deadline = time.Now().Add(w.conn.server.ReadTimeout)
	}
	_ = raw.SetWriteDeadline(deadline)                       // it fails only on a closed connection, as the write then does
	defer func() { _ = raw.SetWriteDeadline(time.Time{}) }() // or it would fail a later Complete
	if rest == nil {
		_, w.err = raw.Write(w.out.Bytes())
	} else {
		_, w.err = (&net.Buffers{w.out.Bytes(), rest}).WriteTo(raw)
	}
}

// finish ends the response, and reports whether the connection can carry another.
func (w *Response) finish() bool {
	if w.commit(false); w.chunked {
		w.out.WriteString("0\r\n\r\n")
	}
	w.send(nil)
	whole := w.err == nil && w.owed == 0
	w.progress = progress{}
	clear(w.header)
	return whole
}
