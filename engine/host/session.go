package host

import (
	"slices"
	"sync"
	"sync/atomic"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// MaxSubscriptions bounds the resources that one session watches.
const MaxSubscriptions = 1000

// State is what a host has set up in a session. It is replaced, never modified.
type State struct {
	LogLevel wire.LogLevel `json:"log_level,omitempty"`
	// Subscriptions are URIs as the host gave them.
	Subscriptions []string `json:"subscriptions,omitempty"`
	// WorkingSet holds the ns:tool of what a search has found, oldest first.
	WorkingSet []string `json:"working_set,omitempty"`
}

// Session is a host that can be told things outside any call: a legacy session, or a modern listen stream.
type Session struct {
	// ID names it in the audit. It is not the secret that an HTTP host presents.
	ID     string
	Client *Client
	// Remote is true over HTTP.
	Remote bool

	backend Backend
	peer    *peer
	caller  atomic.Pointer[schema.Caller]
	state   atomic.Pointer[State]
	// save, if set, makes a change in the store that replicas share, and returns the outcome.
	save func(change func(*State)) (State, error)
	// listening is the request of a listen stream.
	listening *Request

	changing sync.Mutex

	mu     sync.Mutex
	stream outlet
	missed []string
}

func newSession(backend Backend, id string, caller *schema.Caller, client *Client, p *peer) *Session {
	s := &Session{ID: id, Client: client, backend: backend, peer: p}
	s.caller.Store(caller)
	s.state.Store(&State{})
	return s
}

// Caller returns who the session belongs to, as last authenticated.
func (s *Session) Caller() *schema.Caller { return s.caller.Load() }

// State returns the session's current state.
func (s *Session) State() *State { return s.state.Load() }

// Change edits the state. It waits for the shared store, if there is one. Change must not modify the slices in place.
func (s *Session) Change(change func(*State)) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	next := *s.State()
	if s.save == nil {
		change(&next)
	} else if saved, err := s.save(change); err == nil {
		next = saved
	} else {
		return err
	}
	s.adopt(next)
	return nil
}

func (s *Session) adopt(next State) {
	old := s.state.Swap(&next)
	if old.LogLevel != next.LogLevel || !slices.Equal(old.Subscriptions, next.Subscriptions) {
		s.backend.Update(s)
	}
	if !slices.Equal(slices.Sorted(slices.Values(old.WorkingSet)), slices.Sorted(slices.Values(next.WorkingSet))) {
		s.ListChanged(wire.ToolsChanged)
	}
}

// ListChanged sends one of the list_changed notifications, now or when the host next opens its stream.
func (s *Session) ListChanged(method string) {
	if s.listening != nil && !slices.ContainsFunc(wire.ListenFilterKeys[:], func(list wire.ListenFilterKey) bool {
		return list.Method == method && s.listening.Params.Get("notifications").Get(list.Key).IsTrue()
	}) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.pushLocked(&wire.Frame{Method: method}) && !slices.Contains(s.missed, method) {
		s.missed = append(s.missed, method)
	}
}

// Notify sends a notification that belongs to no call, if the host takes such.
func (s *Session) Notify(method string, params rawjson.Value) {
	switch {
	case s.listening != nil && method != wire.ResourceUpdated:
	case method == wire.LogMessage && wire.ParseLogLevel(params.Get("level")) < s.State().LogLevel:
	default:
		s.push(&wire.Frame{Method: method, Params: params})
	}
}

// CanAsk reports whether the host offers to answer such a request outside any call.
func (s *Session) CanAsk(method string, params rawjson.Value) bool {
	return s.listening == nil && wire.Offers(s.Client.Capabilities, method, params)
}

// Ask is [Request.Ask] outside any call.
func (s *Session) Ask(method string, params rawjson.Value, answer func(wire.Frame)) (withdraw func()) {
	return s.peer.ask(s.push, method, params, answer)
}

func (s *Session) push(f *wire.Frame) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pushLocked(f)
}

func (s *Session) pushLocked(f *wire.Frame) bool { return s.stream != nil && s.stream.push(f, nil) }

// attach makes out the session's stream in place of any other, and sends what was missed.
func (s *Session) attach(out outlet) (replaced outlet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	replaced, s.stream = s.stream, out
	s.missed = slices.DeleteFunc(s.missed, func(method string) bool { return s.pushLocked(&wire.Frame{Method: method}) })
	return replaced
}

func (s *Session) detach(out outlet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream == out {
		s.stream = nil
	}
}

// Listen makes a subscriptions/listen request a session that watches the URIs.
// It stays silent until acknowledge is called with those URIs that their servers took, and lasts until the request ends.
func (r *Request) Listen(uris []string) (acknowledge func(taken []string)) {
	backend := r.endpoint.backend
	s := newSession(backend, r.SessionID, r.Caller, r.Client, nil)
	s.listening, s.Remote = r, r.Header != nil
	s.state.Store(&State{Subscriptions: uris})
	backend.Join(s)
	if !r.OnCancel(func() { backend.Leave(s) }) {
		backend.Leave(s)
	}
	return func(taken []string) {
		if len(taken) < len(uris) {
			s.state.Store(&State{Subscriptions: taken})
			backend.Update(s)
		}
		asked := r.Params.Get("notifications")
		var honoured []rawjson.Field
		for _, list := range wire.ListenFilterKeys {
			if asked.Get(list.Key).IsTrue() {
				honoured = append(honoured, rawjson.F(list.Key, rawjson.Bool(true)))
			}
		}
		if len(taken) > 0 {
			honoured = append(honoured, rawjson.F("resourceSubscriptions", wire.StringArray(taken)))
		}
		out := listenOutlet{r}
		out.push(&wire.Frame{
			Method: wire.ListenAcknowledged,
			Params: rawjson.Object(rawjson.F("notifications", rawjson.Object(honoured...))),
		}, nil)
		s.attach(out)
	}
}

// listenOutlet tags each message with the listen request that it answers.
type listenOutlet struct{ r *Request }

func (l listenOutlet) tag(object rawjson.Value) rawjson.Value {
	return object.With(rawjson.F("_meta", object.Get("_meta").With(rawjson.F(wire.MetaSubscriptionID, l.r.leg.id))))
}

func (l listenOutlet) push(f *wire.Frame, batch *wire.Batch) bool {
	l.r.Notify(f.Method, l.tag(f.Params), batch)
	return true
}

// finish ends the stream in good order, which tells the host to listen again later.
func (l listenOutlet) finish(*wire.Frame, *wire.Batch) {
	l.r.cancel(&wire.Frame{Result: l.r.modernResult(l.tag(nil), false)})
}
