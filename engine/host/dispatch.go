package host

import (
	"net/http"
	"sync"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// sender is who a message came from.
type sender struct {
	*endpoint
	caller *schema.Caller
	// session is nil before initialize, and peer for a modern host over HTTP.
	session   *Session
	peer      *peer
	sessionID string
	header    http.Header
	// open starts a legacy session.
	open func(*Client) *wire.Frame
}

// receive handles one message, whose memory it keeps. It returns the request that the message became,
// if any, and whether that is for the backend to serve.
func (s *sender) receive(f *wire.Frame, out outlet, batch *wire.Batch) (_ *Request, forBackend bool) {
	if !f.IsRequest() {
		s.notified(f)
		return nil, false
	}
	r := &Request{
		Method: f.Method, Params: f.Params, Meta: f.Params.Get("_meta"), Extra: f.Extra,
		Caller: s.caller, SessionID: s.sessionID, Header: s.header, endpoint: s.endpoint,
	}
	r.leg = leg{id: f.ID, progressToken: r.Meta.Get(wire.MetaProgressToken), out: out}
	refusal := s.identify(r)
	if refusal == nil && s.peer != nil {
		// Once it is admitted, a cancellation on another connection may read the leg.
		r.leg.peer, r.leg.key = s.peer, wire.IDKey(f.ID)
		if refusal = s.peer.admit(r.leg.key, r); refusal != nil {
			r.leg.peer = nil
		}
	}
	if refusal != nil {
		r.leg.end(refusal, batch)
		return nil, false
	}

	modern := r.Client.Revision.Modern()
	switch r.Method {
	case wire.CallTool, wire.GetPrompt, wire.ReadResource:
		if modern {
			if resumed, ok := s.resumeParked(r); ok {
				return resumed, false
			}
		}
		return r, true
	case wire.ListTools, wire.ListPrompts, wire.ListResources, wire.ListTemplates, wire.Complete:
		return r, true
	case wire.Subscribe, wire.Unsubscribe, wire.Listen:
		if modern == (r.Method == wire.Listen) {
			return r, true
		}
	}
	r.Reply(s.answer(r), batch)
	return r, false
}

// identify finds the host's revision and capabilities: in the request if it is modern, else in the session.
func (s *sender) identify(r *Request) *wire.Frame {
	if err := wire.CheckCase(r.Params, "name", "arguments", "uri", "_meta", "ref", "argument", "task", "inputResponses", "requestState"); err != nil {
		return new(wire.Errorf(wire.CodeInvalidRequest, "%v", err))
	}
	version := r.Meta.Get(wire.MetaVersion)
	switch {
	case version != nil:
		revision := wire.Revision(version.Str())
		offered := r.Meta.Get(wire.MetaCapabilities)
		switch {
		case !revision.Modern() || !revision.Supported():
			return new(unsupportedVersion(wire.CodeUnsupportedVersion, version))
		case !offered.IsObject():
			return new(missingMeta(wire.MetaCapabilities))
		}
		r.Client = newClient(revision, offered, r.Meta.Get(wire.MetaClientInfo))
	case r.Method == wire.Initialize:
		asked := r.Params.Get("protocolVersion")
		revision, ok := wire.Negotiate(wire.Revision(asked.Str()))
		if !ok {
			return new(unsupportedVersion(wire.CodeInvalidParams, asked))
		}
		r.Client = newClient(revision, r.Params.Get("capabilities"), r.Params.Get("clientInfo"))
	case r.Method == wire.Discover:
		return new(missingMeta(wire.MetaVersion))
	case s.session != nil:
		r.Client, r.Session, r.SessionID = s.session.Client, s.session, s.session.ID
	case r.Method == wire.Ping:
		r.Client = &Client{Revision: wire.LatestLegacy}
	default:
		return new(wire.Errorf(wire.CodeInvalidParams, "send initialize first, or put %q in _meta", wire.MetaVersion))
	}
	return nil
}

func unsupportedVersion(code int, requested rawjson.Value) wire.Frame {
	if len(requested) > 100 {
		requested = nil
	}
	return wire.ErrorWith(code, "Unsupported protocol version",
		rawjson.Object(rawjson.F("supported", wire.SupportedJSON()), rawjson.F("requested", requested)))
}

func missingMeta(key string) wire.Frame {
	return wire.Errorf(wire.CodeInvalidParams, "params._meta must have %q", key)
}

// answer returns the reply to a request that concerns the connection alone.
func (s *sender) answer(r *Request) wire.Frame {
	greeting := func(fields ...rawjson.Field) wire.Frame {
		fields = append(fields, rawjson.F("capabilities", capabilities))
		if instructions := s.backend.Greet(r.Caller, r.Client); instructions != "" {
			fields = append(fields, rawjson.F("instructions", rawjson.String(instructions)))
		}
		return wire.Frame{Result: rawjson.Object(fields...)}
	}
	switch modern := r.Client.Revision.Modern(); {
	case modern && r.Method == wire.Discover:
		return greeting(rawjson.F("supportedVersions", wire.SupportedJSON()))
	case modern:
	case r.Method == wire.Ping:
		return wire.Frame{Result: wire.Empty}
	case r.Method == wire.Initialize:
		reply := greeting(rawjson.F("protocolVersion", rawjson.String(string(r.Client.Revision))), rawjson.F("serverInfo", s.serverInfo))
		if refusal := s.open(r.Client); refusal != nil {
			return *refusal
		}
		return reply
	case r.Method == wire.SetLevel:
		level := wire.ParseLogLevel(r.Params.Get("level"))
		if level == 0 {
			return wire.Errorf(wire.CodeInvalidParams, "level must be debug, info, notice, warning, error, critical, alert or emergency")
		}
		if err := r.Session.Change(func(state *State) { state.LogLevel = level }); err != nil {
			return wire.Errorf(wire.CodeInternal, "%v", err)
		}
		return wire.Frame{Result: wire.Empty}
	}
	return wire.Errorf(wire.CodeMethodNotFound, "method %.100q not found", r.Method)
}

// notified handles a notification or a host's answer. Anything else without an id, a call included, is dropped.
func (s *sender) notified(f *wire.Frame) {
	switch {
	case s.peer == nil:
	case f.IsReply():
		s.peer.answered(wire.IDKey(f.ID), wire.Frame{Result: f.Result, Error: f.Error})
	case f.Method == wire.Cancelled:
		s.peer.cancel(f.Params.Get("requestId"))
	case f.Method == wire.RootsChanged && s.session != nil:
		s.backend.RootsChanged(s.session)
	}
}

// malformed answers a message that could not be read, or fails the question that it was an answer to.
func (s *sender) malformed(m *wire.Malformed) *wire.Frame {
	reply := wire.Errorf(m.Code, "%s", m.Reason)
	if m.Oversized {
		reply = wire.Errorf(m.Code, "%s (gateway.max_request_bytes)", m.Reason)
	}
	if !m.IsReply {
		reply.ID = m.ID
		return &reply
	}
	if s.peer != nil && m.ID != nil {
		s.peer.answered(wire.IDKey(m.ID), reply)
	}
	return nil
}

const maxBatch = 1000

// batchOutlet is an outlet that can take the replies to a batch, already encoded.
type batchOutlet interface {
	outlet
	finishEncoded(replies []byte)
}

// receiveBatch handles each member as a message of its own, and returns those that are for the backend.
func (s *sender) receiveBatch(members [][]byte, out batchOutlet) (requests []*Request) {
	refuse := func(reason string) []*Request {
		out.finish(new(wire.Errorf(wire.CodeInvalidRequest, "%s", reason)), nil)
		return nil
	}
	switch {
	case s.session == nil || s.session.Client.Revision > wire.Rev20250326:
		return refuse("batches need a session of revision 2025-03-26; send one message at a time")
	case len(members) == 0 || len(members) > maxBatch:
		return refuse("a batch must have from 1 to 1000 messages")
	}
	replies := &collector{out: out, waiting: len(members)}
	for _, member := range members {
		switch f, m := wire.Parse(member, wire.Strict); {
		case m != nil:
			replies.finish(s.malformed(m), nil)
		case !f.IsRequest():
			s.notified(&f)
			replies.finish(nil, nil)
		case f.Method == wire.Initialize || f.Params.Get("_meta").Get(wire.MetaVersion) != nil:
			leg{id: f.ID, out: replies}.end(new(wire.Errorf(wire.CodeInvalidRequest, "this request cannot be part of a batch")), nil)
		default:
			if r, forBackend := s.receive(&f, replies, nil); forBackend {
				requests = append(requests, r)
			}
		}
	}
	return requests
}

// collector gathers the replies to a batch into one array.
type collector struct {
	out batchOutlet

	mu      sync.Mutex
	waiting int
	replies []byte
}

func (c *collector) push(f *wire.Frame, batch *wire.Batch) bool { return c.out.push(f, batch) }

func (c *collector) finish(f *wire.Frame, _ *wire.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f != nil {
		c.replies = f.AppendTo(append(c.replies, ','))
	}
	switch c.waiting--; {
	case c.waiting > 0:
	case c.replies == nil:
		c.out.finish(nil, nil)
	default:
		c.replies[0] = '['
		c.out.finishEncoded(append(c.replies, ']'))
	}
}
