package host

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// CanAsk reports whether the host offers to answer such a request during this one.
func (r *Request) CanAsk(method string, params rawjson.Value) bool {
	if r.Client.Revision.Modern() && wire.MirroredName(r.Method, r.Params) == nil {
		return false // only three methods may ask for input
	}
	return wire.Offers(r.Client.Capabilities, method, params)
}

// Ask puts a question to the host, which must offer to answer it. Answer is called once,
// perhaps before Ask returns, unless withdraw, which may be nil, is called first.
//
// A legacy host is sent a request. A modern host is told that input is required,
// and r stays parked until the host repeats it with the answer.
func (r *Request) Ask(method string, params rawjson.Value, answer func(wire.Frame)) (withdraw func()) {
	params = shapeQuestion(method, params, r.Client.Revision)
	if r.Session != nil {
		return r.Session.peer.ask(func(f *wire.Frame) bool {
			r.mu.Lock()
			sent := !r.done && r.leg.out.push(f, nil)
			r.mu.Unlock()
			return sent || r.Session.push(f)
		}, method, params, answer)
	}

	r.mu.Lock()
	if r.done {
		r.mu.Unlock()
		answer(callEnded())
		return nil
	}
	if r.rounds == nil {
		r.rounds = &rounds{digest: digest(r)}
	}
	r.rounds.asked++
	q := &question{"input-" + strconv.Itoa(r.rounds.asked), rawjson.Object(
		rawjson.F("method", rawjson.String(method)), rawjson.F("params", params),
	), answer}
	r.rounds.open = append(r.rounds.open, q)
	r.advance()
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.rounds.open = slices.DeleteFunc(r.rounds.open, func(other *question) bool { return other == q })
	}
}

func callEnded() wire.Frame { return wire.Errorf(wire.CodeCallEnded, "the call has ended") }

// rounds is the state of a modern request that has asked for input.
type rounds struct {
	digest [sha256.Size]byte
	asked  int
	open   []*question
	// reply is set when the request ended while it was parked.
	reply *wire.Frame
}

type question struct {
	key     string
	request rawjson.Value
	answer  func(wire.Frame)
}

// advance answers the current leg if there is something to tell the host. It releases the lock.
func (r *Request) advance() {
	l, rounds := r.leg, r.rounds
	switch {
	case l.out != nil && rounds.reply != nil:
		unanswered := rounds.open
		rounds.open = nil
		r.mu.Unlock()
		l.end(rounds.reply, nil)
		for _, q := range unanswered {
			q.answer(callEnded())
		}
	case l.out != nil && len(rounds.open) > 0 && !r.done:
		handle, ok := r.endpoint.parked.park(r)
		if !ok {
			r.mu.Unlock()
			r.abandon(new(wire.Errorf(wire.CodeBusy, "%d calls already wait for input; the request may have run", maxParked)))
			return
		}
		requests := []byte{'{'}
		for _, q := range rounds.open {
			requests = append(append(append(rawjson.AppendString(requests, q.key), ':'), q.request...), ',')
		}
		requests[len(requests)-1] = '}'
		r.leg = leg{}
		r.mu.Unlock()
		l.end(&wire.Frame{Result: rawjson.Object(
			rawjson.F("resultType", rawjson.String(wire.ResultInputRequired)),
			rawjson.F("inputRequests", requests),
			rawjson.F("requestState", rawjson.String(handle)),
			rawjson.F("_meta", rawjson.Object(rawjson.F(wire.MetaServerInfo, r.endpoint.serverInfo))),
		)}, nil)
	default:
		r.mu.Unlock()
	}
}

// abandon cancels a request whose host will not answer.
func (r *Request) abandon(reply *wire.Frame) {
	r.cancel(reply)
	r.mu.Lock()
	open := r.rounds.open
	r.rounds.open = nil
	r.mu.Unlock()
	for _, q := range open {
		q.answer(wire.Errorf(wire.CodeInternal, "the host did not answer"))
	}
}

// resume makes retry the current leg of the parked request, and delivers the answers that it brings.
func (r *Request) resume(retry *Request) {
	responses := retry.Params.Get("inputResponses")
	var answered []*question
	r.mu.Lock()
	r.leg = retry.leg
	r.rounds.open = slices.DeleteFunc(r.rounds.open, func(q *question) bool {
		has := responses.Get(q.key).IsObject()
		if has {
			answered = append(answered, q)
		}
		return has
	})
	r.advance()
	for _, q := range answered {
		q.answer(wire.Frame{Result: responses.Get(q.key)})
	}
}

// digest identifies what a request asks for, however its host spells it the next time.
func digest(r *Request) [sha256.Size]byte {
	call := jsontext.Value(rawjson.Object(
		rawjson.F(r.Method, wire.MirroredName(r.Method, r.Params)),
		rawjson.F("arguments", r.Params.Get("arguments").With()), // none at all are the same as {}
	))
	_ = call.Canonicalize() // it was valid when it was parsed
	return sha256.Sum256(call)
}

const (
	// handlePrefix tells the gateway's own requestState from an upstream's.
	handlePrefix = "gw1."
	// maxParked bounds one principal's parked requests.
	maxParked = 1000
)

// parkingLot holds the requests that wait for a modern host to come back. A handle is random
// and names state that stays here, so it cannot be forged, and it works once.
type parkingLot struct {
	mu     sync.Mutex
	spaces map[string]space
	counts map[string]int
}

type space struct {
	request *Request
	expiry  *time.Timer
}

func (p *parkingLot) park(r *Request) (handle string, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts[r.Caller.ID] >= maxParked {
		return "", false
	}
	if p.spaces == nil {
		p.spaces, p.counts = map[string]space{}, map[string]int{}
	}
	handle = handlePrefix + rand.Text()
	p.counts[r.Caller.ID]++
	p.spaces[handle] = space{r, time.AfterFunc(askTimeout, func() {
		if p.take(handle, r) != nil {
			r.abandon(nil)
		}
	})}
	return handle, true
}

// take returns the parked request that retry repeats, or nil.
func (p *parkingLot) take(handle string, retry *Request) *Request {
	asked := digest(retry)
	p.mu.Lock()
	defer p.mu.Unlock()
	s, ok := p.spaces[handle]
	if !ok || s.request.Caller.ID != retry.Caller.ID || s.request.rounds.digest != asked {
		return nil
	}
	s.expiry.Stop()
	delete(p.spaces, handle)
	if p.counts[retry.Caller.ID]--; p.counts[retry.Caller.ID] == 0 {
		delete(p.counts, retry.Caller.ID)
	}
	return s.request
}

// IsOwnState reports whether a requestState would be taken for the gateway's own, as that of another gateway would.
func IsOwnState(state rawjson.Value) bool { return strings.HasPrefix(state.Str(), handlePrefix) }

// resumeParked deals with r if it repeats a parked request, and returns the request that its leg now belongs to.
func (e *endpoint) resumeParked(r *Request) (*Request, bool) {
	handle := r.Params.Get("requestState")
	if !IsOwnState(handle) {
		return nil, false
	}
	parked := e.parked.take(handle.Str(), r)
	if parked == nil {
		r.Reply(wire.Errorf(wire.CodeInvalidParams,
			"requestState has expired, was already used or belongs to another call; make the call again without it"), nil)
		return r, true
	}
	if r.leg.peer != nil {
		r.leg.peer.rebind(r.leg.key, parked)
	}
	parked.resume(r)
	return parked, true
}
