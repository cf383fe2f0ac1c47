package host

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
)

// stream runs serve, which writes a response that may stay open and quiet for hours.
// Over HTTP/1 it takes the connection from net/http, whose buffers and deep stack would be most of a session's memory.
func (x *exchange) stream(serve func()) {
	header := x.w.Header()
	x.h.streams.Add(1) // while the server still waits for this handler
	conn, _, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		defer x.h.streams.Done()
		serve()
		return
	}
	ctx, hangUp := context.WithCancel(x.h.open)
	x.w = &bareResponse{conn, header}
	x.r = (&http.Request{Header: http.Header{"Authorization": x.r.Header["Authorization"]}}).WithContext(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	go func() {
		defer hangUp()
		_, _ = conn.Read(make([]byte, 1)) // the host has nothing more to send, so this ends with the connection
	}()
	go func() {
		defer x.h.streams.Done()
		defer hangUp()
		serve()
	}()
}

// bareResponse is an unbuffered response whose body ends with its connection.
type bareResponse struct {
	net.Conn
	header http.Header
}

func (b *bareResponse) Header() http.Header { return b.header }

func (b *bareResponse) WriteHeader(status int) {
	head := bytes.NewBuffer(fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nConnection: close\r\n", status, http.StatusText(status)))
	_ = b.header.Write(head)
	head.WriteString("\r\n")
	b.header = nil
	_, _ = b.Write(head.Bytes()) // it fits the socket's buffer, and the reader notices a host that has gone
}

func (*bareResponse) Flush() {}
