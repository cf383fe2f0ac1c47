package harness

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// Server is a gateway that serves HTTP on loopback.
type Server struct {
	*Process
	// URL has no path; the endpoint is URL + "/mcp".
	URL  string
	HTTP *http.Client
	t    testing.TB
}

// Serve starts serve on a free port, with any further arguments. The config needs a principal, or http.anonymous.
func (s *Site) Serve(args ...string) *Server {
	s.T.Helper()
	cmd := s.Command(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Stdin = strings.NewReader("")
	server := &Server{Process: Start(s.T, cmd), HTTP: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}, t: s.T}
	server.URL = server.AwaitLog(`listening.*(https?://127\.0\.0\.1:\d+)/mcp`)
	s.T.Cleanup(server.HTTP.CloseIdleConnections)
	return server
}

// Response is an HTTP response that was read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   JSON
}

// Do sends one HTTP request. Headers are names and values in turn; a later one wins, and an empty value removes one.
func (s *Server) Do(method, path, body string, headers ...string) Response {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), Patience)
	defer cancel()
	response, err := s.Open(ctx, method, path, body, headers...)
	Must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(s.t, err)
	return Response{response.StatusCode, response.Header, JSON(text)}
}

// Open is [Server.Do] for a response that the caller reads and closes.
func (s *Server) Open(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return s.HTTP.Do(request)
}

// Connect connects a host with no capabilities. The token may be empty.
func (s *Server) Connect(revision, token string) *Client {
	s.t.Helper()
	return s.ConnectAs(Host{Revision: revision, Token: token})
}

// ConnectAs connects a host. A legacy one holds the GET stream open.
// A refusal whose body is no reply to the request arrives as an error whose code is the HTTP status.
func (s *Server) ConnectAs(host Host) *Client {
	s.t.Helper()
	c := newClient(s.t, host, s.Process)
	var exchanges sync.WaitGroup
	s.t.Cleanup(exchanges.Wait) // their contexts end with the test
	c.send = func(ctx context.Context, message string) {
		if frame := JSON(message); frame.Get("id") != "" && frame.Get("method") != "" {
			exchanges.Go(func() { s.post(ctx, c, frame) })
		} else {
			s.post(ctx, c, frame)
		}
	}
	if c.greet(); c.Revision < Modern {
		stream, err := s.Open(s.t.Context(), http.MethodGet, "/mcp", "", c.Headers("")...)
		Must(s.t, err)
		Equal(s.t, "status of the GET stream", stream.StatusCode, http.StatusOK)
		exchanges.Go(func() { c.read(stream, "") })
	}
	return c
}

// Headers returns the HTTP headers that this host sends with a message.
func (c *Client) Headers(message JSON) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	headers := []string{"Mcp-Protocol-Version", c.Revision, "Mcp-Session-Id", c.Session}
	if c.Token != "" {
		headers = append(headers, "Authorization", "Bearer "+c.Token)
	}
	if c.Revision >= Modern {
		params := message.Get("params")
		headers = append(headers, "Mcp-Method", message.Str("method"), "Mcp-Name", cmp.Or(params.Str("name"), params.Str("uri")))
	}
	return headers
}

func (s *Server) post(ctx context.Context, c *Client, message JSON) {
	response, err := s.Open(ctx, http.MethodPost, "/mcp", string(message), c.Headers(message)...)
	if err != nil {
		if ctx.Err() == nil {
			c.receive(failure(message.Get("id"), -1, err.Error()))
		}
		return
	}
	if message.Str("method") == "initialize" {
		c.mu.Lock()
		c.Session = response.Header.Get("Mcp-Session-Id")
		c.mu.Unlock()
	}
	c.read(response, message.Get("id"))
}

func failure(id JSON, code int, text string) JSON {
	return JSON(fmt.Sprintf(`{"id":%s,"error":{"code":%d,"message":%s}}`, cmp.Or(id, "null"), code, Quote(text)))
}

func (c *Client) read(response *http.Response, id JSON) {
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		body, err := io.ReadAll(response.Body)
		if response.StatusCode >= 400 && JSON(body).Get("id") != id {
			c.receive(failure(id, response.StatusCode, string(body)))
		} else if err == nil && len(body) > 0 {
			c.receive(JSON(body))
		} else if err != nil && response.Request.Context().Err() == nil {
			c.receive(failure(id, -1, err.Error()))
		}
		return
	}
	lines := bufio.NewScanner(response.Body)
	for lines.Buffer(nil, 1<<30); lines.Scan(); {
		if data, ok := strings.CutPrefix(lines.Text(), "data:"); ok && strings.TrimSpace(data) != "" && lines.Err() == nil {
			c.receive(JSON(strings.TrimSpace(data)))
		}
	}
}

// EachHost runs a test in both eras over both transports. It sets its site up, and then calls connect once.
func EachHost(t *testing.T, test func(t *testing.T, s *Site, connect func(Host) *Client)) {
	for _, revision := range []string{Legacy, Modern} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(revision+"/"+transport, func(t *testing.T) {
				t.Parallel()
				s := New(t)
				test(t, s, func(host Host) *Client {
					t.Helper()
					if host.Revision = revision; transport == "stdio" {
						return s.StdioAs(host)
					}
					host.Token = s.Principal("ada")
					return s.Serve().ConnectAs(host)
				})
			})
		}
	}
}
