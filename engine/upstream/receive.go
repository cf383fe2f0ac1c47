package upstream

import (
	"bytes"
	"fmt"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// maxAsks bounds the requests that a server may have open with hosts.
const maxAsks = 256

// receive handles one message from the server. Parent is the call on whose HTTP response it came, if any.
func (c *Conn) receive(raw []byte, parent *Call, batch *wire.Batch) {
	raw = bytes.TrimPrefix(raw, []byte("\uFEFF")) // .NET and PowerShell start their output with one
	f, malformed := wire.Parse(raw, wire.Lenient)
	if malformed == nil {
		c.dispatch(&f, parent, batch)
		return
	}
	members, isBatch := wire.SplitBatch(raw)
	if !isBatch || len(members) == 0 || !rawjson.Value(members[0]).IsObject() {
		c.reject(malformed, raw, parent)
		return
	}
	for _, member := range members {
		if f, malformed := wire.Parse(member, wire.Lenient); malformed == nil {
			c.dispatch(&f, parent, batch)
		} else {
			c.reject(malformed, member, parent)
		}
	}
}

// reject fails the one message that could not be read.
func (c *Conn) reject(m *wire.Malformed, raw []byte, parent *Call) {
	failure := &Failure{Cause: Unusable, Err: fmt.Errorf("its reply is malformed: %s", m.Reason)}
	if m.Oversized {
		failure = &Failure{Cause: Oversized, Err: fmt.Errorf("its reply is larger than gateway.max_result_bytes (%d)", c.options.maxResult())}
	}
	// What has an id and no method is a reply that lacks its result, unless it is a log line in JSON.
	isReply := m.IsReply || !m.IsRequest && m.ID != nil && bytes.Contains(raw, []byte(`"jsonrpc"`))
	switch {
	case m.IsRequest && m.ID != nil && (m.Oversized || bytes.Contains(raw, []byte(`"jsonrpc"`))):
		refusal := wire.Errorf(m.Code, "%s", m.Reason)
		refusal.ID = m.ID
		_ = c.transport.send(&refusal, nil, nil)
	case isReply && parent != nil:
		c.fail(parent.id, failure)
	case isReply && m.ID != nil:
		c.fail(callID(m.ID), failure)
	case m.Oversized:
		c.output.line("dropped", []byte(m.Reason))
	default:
		c.output.line("stdout", raw)
	}
}

func (c *Conn) dispatch(f *wire.Frame, parent *Call, batch *wire.Batch) {
	switch {
	case f.IsRequest():
		c.asked(f, parent)
	case !f.IsReply():
		c.notified(f, parent, batch)
	default:
		id := callID(f.ID)
		if parent != nil && f.ID.IsNull() && f.Error != nil {
			id = parent.id
		}
		if call := c.take(id); call != nil {
			if f.ErrorCode() == wire.CodeHeaderMismatch {
				c.changes.note(toolsChanged) // the schema that the headers were made from is out of date
			}
			call.Handler.Reply(f, batch)
		}
	}
}

func (c *Conn) notified(f *wire.Frame, parent *Call, batch *wire.Batch) {
	switch f.Method {
	case wire.Progress:
		c.mu.Lock()
		call := c.pending[callID(f.Params.Get(wire.MetaProgressToken))]
		if call != nil {
			c.renew(call)
		}
		c.mu.Unlock()
		if call != nil && call.Progress {
			call.Handler.Notify(f, batch)
		}
	case wire.ToolsChanged:
		c.changes.note(toolsChanged)
	case wire.PromptsChanged:
		c.changes.note(promptsChanged)
	case wire.ResourcesChanged:
		c.changes.note(resourcesChanged)
	case wire.ResourceUpdated:
		c.options.Stray.Notify(f, batch)
	case wire.ListenAcknowledged:
		c.mu.Lock()
		call := c.pending[callID(f.Params.Get("_meta").Get(wire.MetaSubscriptionID))]
		c.mu.Unlock()
		if call != nil && call.Method == wire.Listen {
			call.Handler.Notify(f, batch)
		}
	case wire.Cancelled:
		c.cancelled(f.Params.Get("requestId"))
	case wire.LogMessage, wire.ElicitationComplete:
		c.mu.Lock()
		listener, _ := c.addressee(f, parent)
		c.mu.Unlock()
		listener.Notify(f, batch)
	}
}

// addressee finds who a server's message is for. Over stdio it names no call, so it goes to the newest one in flight
// whose host can take it, unless that would be a guess between principals. The lock must be held.
func (c *Conn) addressee(f *wire.Frame, parent *Call) (Listener, *Call) {
	if parent == nil && !c.mixed {
		able := false
		for _, call := range c.pending {
			if call.Principal == "" {
				continue
			}
			takes := call.LogLevel != 0
			if f.IsRequest() {
				takes = call.Method != wire.Complete && wire.Offers(call.Capabilities, f.Method, f.Params)
			}
			if parent == nil || takes && !able || takes == able && call.id > parent.id {
				parent, able = call, takes
			}
		}
	}
	if parent == nil || parent.Principal == "" || c.pending[parent.id] == nil {
		return c.options.Stray, nil
	}
	return parent.Handler, parent
}

// ask is a server's request that waits for a host.
type ask struct {
	call *Call

	mu         sync.Mutex
	withdrawn  bool
	onWithdraw func()
}

func (a *ask) withdraw() {
	a.mu.Lock()
	a.withdrawn = true
	notify := a.onWithdraw
	a.mu.Unlock()
	if notify != nil {
		notify()
	}
}

func (c *Conn) asked(f *wire.Frame, parent *Call) {
	id := f.ID.Clone()
	respond := func(reply wire.Frame) {
		reply.ID = id
		_ = c.transport.send(&reply, nil, nil) // a server that is gone needs no answer
	}
	if f.Method == wire.Ping {
		respond(wire.Frame{Result: wire.Empty})
		return
	}
	if wire.Capability(f.Method) == "" {
		respond(wire.Errorf(wire.CodeMethodNotFound, "the gateway does not route %.100q", f.Method))
		return
	}
	key := wire.IDKey(id)
	c.mu.Lock()
	if c.asks == nil || c.asks[key] != nil || len(c.asks) >= maxAsks {
		c.mu.Unlock()
		respond(wire.Errorf(wire.CodeBusy, "the id is in use, or %d requests are already open", maxAsks))
		return
	}
	listener, call := c.addressee(f, parent)
	a := &ask{call: call}
	if c.asks[key] = a; call != nil {
		call.asking++
	}
	c.mu.Unlock()

	kept := f.Clone()
	onWithdraw := listener.Ask(f, func(reply wire.Frame) {
		switch {
		case c.settle(key) == nil:
		case reply.ErrorCode() == wire.CodeCallEnded && parent == nil && call != nil && !c.inFlight(call):
			c.asked(&kept, nil) // the guess was wrong, and the call that it belongs to still waits
		default:
			respond(reply)
		}
	})
	a.mu.Lock()
	a.onWithdraw = onWithdraw
	late := a.withdrawn
	a.mu.Unlock()
	if late {
		a.withdraw()
	}
}

// settle closes a server's request, and lets its call's timeout run again.
func (c *Conn) settle(key string) *ask {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.asks[key]
	delete(c.asks, key)
	if a != nil && a.call != nil {
		a.call.asking--
		c.renew(a.call)
	}
	return a
}

// cancelled handles a legacy server withdrawing its request, or a modern one ending a listen stream.
func (c *Conn) cancelled(id rawjson.Value) {
	if a := c.settle(wire.IDKey(id)); a != nil {
		a.withdraw()
		return
	}
	c.mu.Lock()
	call := c.pending[callID(id)]
	c.mu.Unlock()
	if call != nil && call.Method == wire.Listen {
		c.fail(call.id, &Failure{Cause: Lost, Err: errRetired})
	}
}
