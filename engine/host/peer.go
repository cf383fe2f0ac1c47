package host

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	// maxInFlight bounds the open requests of one stdio connection or HTTP session.
	maxInFlight = 10_000
	// askTimeout is how long a host has to answer a question.
	askTimeout = 10 * time.Minute
)

// peer is one space of ids: what a host has asked, and what it has been asked.
type peer struct {
	mu       sync.Mutex
	inFlight map[string]*Request
	// unsettled counts the requests whose reply has not been queued, and quiet is closed when it reaches zero.
	unsettled int
	quiet     chan struct{}
	asks      map[string]func(wire.Frame)
	closed    bool
}

// admit files a request under the id of its newest leg, or returns the error that refuses it.
func (p *peer) admit(key string, r *Request) *wire.Frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		return new(wire.Errorf(wire.CodeInvalidRequest, "the session has ended"))
	case p.inFlight[key] != nil:
		return new(wire.Errorf(wire.CodeInvalidRequest, "another request with this id is in flight"))
	case len(p.inFlight) >= maxInFlight:
		return new(wire.Errorf(wire.CodeBusy, "%d requests are already in flight; wait for some to finish", maxInFlight))
	case p.inFlight == nil:
		p.inFlight = map[string]*Request{}
	}
	p.inFlight[key] = r
	p.unsettled++
	return nil
}

// rebind makes a cancellation of the id reach r.
func (p *peer) rebind(key string, r *Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inFlight[key] != nil {
		p.inFlight[key] = r
	}
}

// forget frees an id. It comes before the reply, after which the host may use the id again.
func (p *peer) forget(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.inFlight, key)
}

func (p *peer) settled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unsettled--; p.unsettled == 0 && p.quiet != nil {
		close(p.quiet)
		p.quiet = nil
	}
}

// whenQuiet returns a channel that is closed once every request has been answered.
func (p *peer) whenQuiet() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	quiet := make(chan struct{})
	if p.unsettled == 0 {
		close(quiet)
	} else {
		p.quiet = quiet
	}
	return quiet
}

func (p *peer) requests() []*Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.inFlight))
}

func (p *peer) busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unsettled > 0
}

func (p *peer) cancel(id rawjson.Value) {
	p.mu.Lock()
	r := p.inFlight[wire.IDKey(id)]
	p.mu.Unlock()
	if r != nil {
		r.cancel(nil)
	}
}

// ask sends a legacy host a request through send.
func (p *peer) ask(send func(*wire.Frame) bool, method string, params rawjson.Value, answer func(wire.Frame)) (withdraw func()) {
	// The id is random so that an answer which reaches another replica matches nothing there.
	id := rawjson.Int(int64(rand.Int32()))
	key := wire.IDKey(id)
	timer := time.AfterFunc(askTimeout, func() {
		p.answered(key, wire.Errorf(wire.CodeInternal, "the host did not answer in %s", askTimeout))
	})
	p.mu.Lock()
	if p.asks == nil {
		p.asks = map[string]func(wire.Frame){}
	}
	usable := !p.closed && p.asks[key] == nil
	if usable {
		p.asks[key] = func(f wire.Frame) {
			timer.Stop()
			answer(f)
		}
	}
	p.mu.Unlock()

	unreachable := wire.Errorf(wire.CodeInternal, "the host cannot be reached")
	if !usable {
		timer.Stop()
		answer(unreachable)
		return nil
	}
	if !send(&wire.Frame{ID: id, Method: method, Params: params}) {
		p.answered(key, unreachable)
	}
	return func() {
		if timer.Stop(); p.takeAsk(key) != nil {
			send(&wire.Frame{Method: wire.Cancelled, Params: rawjson.Object(rawjson.F("requestId", id))})
		}
	}
}

func (p *peer) takeAsk(key string) func(wire.Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	answer := p.asks[key]
	delete(p.asks, key)
	return answer
}

func (p *peer) answered(key string, f wire.Frame) {
	if answer := p.takeAsk(key); answer != nil {
		answer(f)
	}
}

// hangUp fails the questions that the host has not answered, and any that come later.
func (p *peer) hangUp() {
	p.mu.Lock()
	asks := p.asks
	p.asks, p.closed = nil, true
	p.mu.Unlock()
	for _, answer := range asks {
		answer(wire.Errorf(wire.CodeInternal, "the host has gone"))
	}
}

// close ends every request in flight with an error.
func (p *peer) close(reason string) {
	p.hangUp()
	for _, r := range p.requests() {
		r.cancel(new(wire.Errorf(wire.CodeInternal, "%s; the request may have run", reason)))
	}
}
