package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

// link carries messages to a target. It is not safe for concurrent use.
type link interface {
	notify(message []byte) error
	// exchange returns the reply, which is valid until the next call.
	exchange(request []byte) ([]byte, error)
}

// stdioLink is a process's stdin and stdout.
type stdioLink struct {
	out *bufio.Writer
	in  *bufio.Reader
}

func newStdioLink(stdin io.Writer, stdout io.Reader) *stdioLink {
	return &stdioLink{bufio.NewWriterSize(stdin, 64<<10), bufio.NewReaderSize(stdout, 2*largestResult)}
}

// queue buffers a message. A failure to write shows when the buffer is flushed.
func (l *stdioLink) queue(message []byte) {
	_, _ = l.out.Write(message)
	_ = l.out.WriteByte('\n')
}

func (l *stdioLink) notify(message []byte) error {
	l.queue(message)
	return l.out.Flush()
}

func (l *stdioLink) exchange(request []byte) ([]byte, error) {
	l.queue(request)
	return l.receive()
}

// receive returns the next reply. It sends what is queued only once no reply is waiting.
func (l *stdioLink) receive() ([]byte, error) {
	for {
		if l.in.Buffered() == 0 {
			if err := l.out.Flush(); err != nil {
				return nil, err
			}
		}
		line, err := l.in.ReadSlice('\n')
		if err != nil || !bytes.Contains(line[:min(len(line), 64)], []byte(`"method":"notifications/`)) {
			return bytes.TrimSpace(line), err
		}
	}
}

// httpLink is one kept-alive connection. It writes requests itself, as http.Client costs more than some targets do.
type httpLink struct {
	conn    net.Conn
	in      *bufio.Reader
	headers string
	request []byte
	body    bytes.Buffer
}

func dialHTTP(address, headers string, deadline time.Time) (*httpLink, error) {
	conn, err := net.DialTimeout("tcp", address, time.Until(deadline))
	if err != nil {
		return nil, err
	}
	return &httpLink{conn: conn, in: bufio.NewReader(conn), headers: headers}, conn.SetDeadline(deadline)
}

func commonHeaders(address string) string {
	return "POST /mcp HTTP/1.1\r\nHost: " + address + "\r\nContent-Type: application/json\r\n" +
		"Accept: application/json, text/event-stream\r\nAuthorization: Bearer " + token + "\r\n"
}

func (l *httpLink) post(message []byte) (http.Header, error) {
	l.request = append(append(l.request[:0], l.headers...), "Content-Length: "...)
	l.request = append(append(strconv.AppendInt(l.request, int64(len(message)), 10), "\r\n\r\n"...), message...)
	if _, err := l.conn.Write(l.request); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(l.in, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	l.body.Reset()
	if _, err := l.body.ReadFrom(response.Body); err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("HTTP %s: %.300s", response.Status, l.body.Bytes())
	}
	return response.Header, nil
}

func (l *httpLink) notify(message []byte) error {
	_, err := l.post(message)
	return err
}

func (l *httpLink) exchange(request []byte) ([]byte, error) {
	header, err := l.post(request)
	if err != nil {
		return nil, err
	}
	if bytes.Equal(request, []byte(initialize)) {
		l.headers += "MCP-Protocol-Version: " + revision + "\r\n"
		if session := header.Get("Mcp-Session-Id"); session != "" {
			l.headers += "Mcp-Session-Id: " + session + "\r\n"
		}
	}
	reply := bytes.TrimSpace(l.body.Bytes())
	if bytes.HasPrefix(reply, []byte("{")) {
		return reply, nil
	}
	// In an event stream, the reply is the last event.
	last := bytes.LastIndex(append([]byte("\n"), reply...), []byte("\ndata:"))
	if last < 0 {
		return nil, errors.New("the response holds no reply")
	}
	reply, _, _ = bytes.Cut(reply[last+len("data:"):], []byte("\n"))
	return bytes.TrimSpace(reply), nil
}
