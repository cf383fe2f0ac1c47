package harness

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// The newest revision of each era.
const (
	Legacy = "2025-11-25"
	Modern = "2026-07-28"
)

// Host says how a client presents itself.
type Host struct {
	// Revision defaults to [Legacy], and Capabilities to {}.
	Revision, Capabilities string
	// Token is the bearer token, over HTTP.
	Token string
	// Answer returns the result for a request from the gateway. Without it, requests wait for [Client.Await].
	Answer func(request JSON) string
}

// Client is a host that speaks raw JSON-RPC. It is safe for concurrent use.
type Client struct {
	Host
	// Process is the gateway.
	*Process
	// Hello is the result of initialize or server/discover, and Session the id of a legacy HTTP session.
	Hello   JSON
	Session string

	t    testing.TB
	send func(ctx context.Context, message string)

	// stalled is read-locked while the host does not read.
	stalled sync.RWMutex

	mu       sync.Mutex
	lastID   int
	pending  map[JSON]chan JSON
	received []JSON
	unread   []JSON
}

func newClient(t testing.TB, host Host, p *Process) *Client {
	host.Revision, host.Capabilities = cmp.Or(host.Revision, Legacy), cmp.Or(host.Capabilities, "{}")
	return &Client{Host: host, Process: p, t: t, pending: map[JSON]chan JSON{}}
}

// Stdio starts a gateway with any arguments, and connects as a legacy host with no capabilities.
func (s *Site) Stdio(args ...string) *Client {
	s.T.Helper()
	return s.StdioAs(Host{}, args...)
}

// StdioAs starts a gateway and connects as the host.
func (s *Site) StdioAs(host Host, args ...string) *Client {
	s.T.Helper()
	c := s.StdioUngreeted(host, args...)
	c.greet()
	return c
}

// StdioUngreeted starts a gateway and sends nothing.
func (s *Site) StdioUngreeted(host Host, args ...string) *Client {
	s.T.Helper()
	var reader sync.WaitGroup
	s.T.Cleanup(reader.Wait)
	p, stdout := s.StartPiped(args...)
	c := newClient(s.T, host, p)
	c.send = func(_ context.Context, message string) { _, _ = io.WriteString(p.Stdin, message+"\n") }
	reader.Go(func() {
		defer stdout.Close()
		lines := bufio.NewScanner(stdout)
		for lines.Buffer(nil, 1<<30); lines.Scan(); {
			c.stalled.Lock()
			c.receive(JSON(lines.Text()))
			c.stalled.Unlock()
		}
	})
	return c
}

// StartPiped starts a gateway whose stdout the caller reads and closes.
func (s *Site) StartPiped(args ...string) (*Process, io.ReadCloser) {
	s.T.Helper()
	cmd := s.Command(args...)
	r, w, err := os.Pipe()
	Must(s.T, err)
	defer w.Close()
	cmd.Stdout = w
	return Start(s.T, cmd), r
}

const clientInfo = `{"name":"test-host","version":"1"}`

func (c *Client) greet() {
	c.t.Helper()
	if c.Revision >= Modern {
		c.Hello = c.Result("server/discover", `{}`)
		return
	}
	c.Hello = c.Result("initialize", fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}`, c.Revision, c.Capabilities, clientInfo))
	c.Notify("notifications/initialized", `{}`)
}

func (c *Client) receive(message JSON) {
	if !json.Valid([]byte(message)) {
		c.t.Errorf("the gateway sent what is not JSON: %.500s", message)
	}
	members := message.members()
	id, isReply := JSON(members["id"]), members["method"] == nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if waiter := c.pending[id]; isReply && waiter != nil {
		delete(c.pending, id)
		waiter <- message
		return
	}
	c.received, c.unread = append(c.received, message), append(c.unread, message)
	if !isReply && id != "" && c.Answer != nil {
		go func() { c.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, id, c.Answer(message))) }()
	}
}

// StopReading leaves a stdio gateway's output unread until resume is called.
func (c *Client) StopReading() (resume func()) {
	c.stalled.RLock()
	return c.stalled.RUnlock
}

// Send sends any text as one message.
func (c *Client) Send(message string) { c.send(c.t.Context(), message) }

// Notify sends a notification.
func (c *Client) Notify(method, params string) {
	c.Send(fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params))
}

// Frame returns a request as this host would write it.
func (c *Client) Frame(id JSON, method, params string) string {
	if c.Revision >= Modern {
		meta := JSON(params).Get("_meta").Over(JSON(fmt.Sprintf(`{"io.modelcontextprotocol/protocolVersion":%q,`+
			`"io.modelcontextprotocol/clientCapabilities":%s,"io.modelcontextprotocol/clientInfo":%s}`, c.Revision, c.Capabilities, clientInfo)))
		params = string((`{"_meta":` + meta + `}`).Over(JSON(params)))
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

// Pending is a request in flight.
type Pending struct {
	ID     JSON
	c      *Client
	method string
	reply  chan JSON
	hangUp context.CancelFunc
}

// Begin sends a request, and does not wait for the reply.
func (c *Client) Begin(method, params string) *Pending {
	ctx, hangUp := context.WithCancel(c.t.Context())
	p := &Pending{c: c, method: method, reply: make(chan JSON, 1), hangUp: hangUp}
	c.mu.Lock()
	c.lastID++
	p.ID = JSON(strconv.Itoa(c.lastID))
	c.pending[p.ID] = p.reply
	c.mu.Unlock()
	c.send(ctx, c.Frame(p.ID, method, params))
	return p
}

// Answered reports whether a reply is waiting.
func (p *Pending) Answered() bool { return len(p.reply) > 0 }

// Wait returns the whole reply.
func (p *Pending) Wait() JSON {
	p.c.t.Helper()
	select {
	case reply := <-p.reply:
		return reply
	case <-time.After(Patience):
		p.c.t.Fatalf("no reply to %s; other messages: %.2000v", p.method, p.c.Received(""))
		return ""
	}
}

// Cancel gives up on the request, in the way of the host's era and transport.
func (p *Pending) Cancel() {
	if p.c.Revision < Modern || p.c.Stdin != nil {
		p.c.Notify("notifications/cancelled", `{"requestId":`+string(p.ID)+`}`)
	} else {
		p.hangUp()
	}
}

// Request returns the whole reply to a request.
func (c *Client) Request(method, params string) JSON {
	c.t.Helper()
	return c.Begin(method, params).Wait()
}

// Result returns the result of a request that must have one.
func (c *Client) Result(method, params string) JSON {
	c.t.Helper()
	reply := c.Request(method, params)
	if reply.Get("result") == "" {
		c.t.Fatalf("%s failed: %s", method, reply)
	}
	return reply.Get("result")
}

// BeginCall calls a tool, and does not wait for the reply.
func (c *Client) BeginCall(name, arguments string) *Pending {
	return c.Begin("tools/call", fmt.Sprintf(`{"name":%s,"arguments":%s}`, Quote(name), arguments))
}

// Call returns the whole reply to a tool call.
func (c *Client) Call(name, arguments string) JSON {
	c.t.Helper()
	return c.BeginCall(name, arguments).Wait()
}

// Tools returns the names that the host is shown.
func (c *Client) Tools() []string {
	c.t.Helper()
	return c.Result("tools/list", `{}`).Get("tools").Each("name")
}

// AwaitTools waits until the host is shown exactly these names, in this order.
func (c *Client) AwaitTools(names ...string) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprint("the tools ", names), func() bool { return slices.Equal(c.Tools(), names) })
}

// Await takes the oldest message with this method, waiting for one. The method "" matches a reply that nothing waits for.
func (c *Client) Await(method string) (message JSON) {
	c.t.Helper()
	Eventually(c.t, "a message with the method "+Quote(method), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := slices.IndexFunc(c.unread, func(m JSON) bool { return m.Str("method") == method })
		if i >= 0 {
			message = c.unread[i]
			c.unread = slices.Delete(c.unread, i, i+1)
		}
		return i >= 0
	})
	return message
}

// Received returns every message so far with this method, or with "" all that were not awaited replies.
func (c *Client) Received(method string) []JSON {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.received), func(m JSON) bool { return method != "" && m.Str("method") != method })
}
