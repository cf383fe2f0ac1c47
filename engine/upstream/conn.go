package upstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

const (
	maxPending = 10_000
	// expiryTick keeps many staggered deadlines from each costing a pass over all calls.
	expiryTick = 10 * time.Millisecond
)

// transport moves frames to a server, and gives what comes back to [Conn.receive].
type transport interface {
	// send never waits. Call is set when f is its request.
	send(f *wire.Frame, call *Call, batch *wire.Batch) *Failure
	// deliver sends a notification that must arrive before whatever follows.
	deliver(ctx context.Context, f *wire.Frame) error
	// abandon stops waiting for a call's reply, and reports whether that alone cancels it.
	abandon(call *Call) bool
	// close returns when the transport's goroutines and process are gone.
	close()
}

// Conn is one process of a local server, or one session with a remote one. It is safe for concurrent use.
type Conn struct {
	options   *Options
	transport transport
	greeting  atomic.Pointer[greeting]
	output    output
	changes   changes
	watches   watches

	// broken is closed, with the reason in err, when the connection takes no more calls.
	broken chan struct{}
	// drained is closed when it is broken and nobody holds it.
	drained chan struct{}

	mu       sync.Mutex
	err      error
	holds    int
	lastID   int64
	pending  map[int64]*Call
	asks     map[string]*ask
	timer    *time.Timer
	timerDue time.Time
	logLevel wire.LogLevel
	// logLevelSet is open while the server has not confirmed the level, and then nil.
	logLevelSet chan struct{}
	// principal is the only one who has used the connection, unless it is mixed.
	principal string
	mixed     bool
}

func newConn(options *Options) *Conn {
	c := &Conn{
		options: options, broken: make(chan struct{}), drained: make(chan struct{}),
		pending: map[int64]*Call{}, asks: map[string]*ask{},
	}
	c.output.log = options.Log
	c.changes.wake = make(chan struct{}, 1)
	c.watches.turn = make(chan struct{}, 1)
	c.greeting.Store(&greeting{})
	return c
}

// Revision returns the revision that the server speaks.
func (c *Conn) Revision() wire.Revision { return c.greeting.Load().revision }

// Hold keeps the connection open through a reload until [Conn.Release]. It fails if that is too late.
func (c *Conn) Hold() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return false
	}
	c.holds++
	return true
}

// Release ends a hold.
func (c *Conn) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds--; c.holds == 0 && c.err != nil {
		close(c.drained)
	}
}

// InUse reports whether anyone holds the connection.
func (c *Conn) InUse() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holds > 0
}

// Send sends a call without waiting. If it returns nil, the call's handler hears the rest.
func (c *Conn) Send(call *Call, batch *wire.Batch) *Failure {
	return c.sendAs(c.Revision(), call, batch)
}

func (c *Conn) sendAs(revision wire.Revision, call *Call, batch *wire.Batch) *Failure {
	if failure := c.register(call); failure != nil {
		return failure
	}
	f := wire.Frame{ID: rawjson.Int(call.id), Method: call.Method, Params: call.Params, Extra: call.Extra}
	meta := call.Meta
	if call.Progress {
		meta = meta.With(rawjson.F(wire.MetaProgressToken, f.ID))
	}
	if revision.Modern() {
		capabilities := call.Capabilities
		if capabilities == nil {
			capabilities = c.options.Capabilities
		}
		meta = meta.With(
			rawjson.F(wire.MetaVersion, rawjson.String(string(revision))),
			rawjson.F(wire.MetaCapabilities, capabilities),
			rawjson.F(wire.MetaClientInfo, wire.Implementation(c.options.Version)),
			rawjson.F(wire.MetaLogLevel, call.LogLevel.JSON()),
		)
	}
	if meta != nil {
		f.Params = f.Params.With(rawjson.F("_meta", meta))
	}
	if failure := c.transport.send(&f, call, batch); failure != nil && c.take(call.id) != nil {
		return failure
	}
	return nil
}

func (c *Conn) register(call *Call) *Failure {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.pending == nil:
		return &Failure{Cause: Lost, Err: c.err, NotRun: true}
	case len(c.pending) >= maxPending:
		return &Failure{Cause: Busy, Err: fmt.Errorf("%d calls are already waiting for it", maxPending), NotRun: true}
	}
	c.lastID++
	call.id = c.lastID
	c.pending[call.id] = call
	if call.Principal != "" && call.Principal != c.principal {
		c.principal, c.mixed = call.Principal, c.principal != ""
	}
	c.renew(call)
	return nil
}

// renew restarts a call's timeout. One timer serves all calls, so most need not touch it.
func (c *Conn) renew(call *Call) {
	if call.Timeout == 0 {
		return
	}
	call.deadline = time.Now().Add(call.Timeout)
	if c.timerDue.IsZero() || call.deadline.Before(c.timerDue) {
		c.arm(call.deadline)
	}
}

func (c *Conn) arm(due time.Time) {
	c.timerDue = due
	if c.timer == nil {
		c.timer = time.AfterFunc(time.Until(due), c.expire)
	} else {
		c.timer.Reset(max(time.Until(due), expiryTick))
	}
}

func (c *Conn) expire() {
	var late []*Call
	var next time.Time
	now := time.Now()
	c.mu.Lock()
	for _, call := range c.pending {
		switch {
		case call.Timeout == 0 || call.asking > 0:
		case !call.deadline.After(now):
			late = append(late, call)
		case next.IsZero() || call.deadline.Before(next):
			next = call.deadline
		}
	}
	if c.timerDue = next; !next.IsZero() {
		c.arm(next)
	}
	c.mu.Unlock()
	for _, call := range late {
		if c.Cancel(call, "timed out") {
			call.Handler.Fail(&Failure{Cause: TimedOut, Err: fmt.Errorf("no reply in %s", call.Timeout)})
		}
	}
}

// take removes a call from those in flight. Whoever gets it owes its handler the outcome.
func (c *Conn) take(id int64) *Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.pending[id]
	delete(c.pending, id)
	return call
}

func (c *Conn) inFlight(call *Call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[call.id] != nil
}

func (c *Conn) fail(id int64, failure *Failure) {
	if call := c.take(id); call != nil {
		call.Handler.Fail(failure)
	}
}

// Cancel tells the server to stop, and reports whether the call was still in flight.
// If it was, its handler gets no outcome.
func (c *Conn) Cancel(call *Call, reason string) bool {
	if c.take(call.id) == nil {
		return false
	}
	if !c.transport.abandon(call) && call.Method != wire.Initialize && call.Method != wire.Discover {
		params := rawjson.Object(rawjson.F("requestId", rawjson.Int(call.id)), rawjson.F("reason", rawjson.String(reason)))
		c.Notify(wire.Cancelled, params)
	}
	return true
}

// Notify sends a notification, if the server is still there to take it.
func (c *Conn) Notify(method string, params rawjson.Value) {
	_ = c.transport.send(&wire.Frame{Method: method, Params: params}, nil, nil)
}

var errRetired = errors.New("the connection was closed")

// refuse stops new holds. Calls in flight go on.
func (c *Conn) refuse(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	c.err = reason
	close(c.broken)
	if c.holds == 0 {
		close(c.drained)
	}
}

// end fails every call in flight, since no reply can come any more.
func (c *Conn) end(reason error) {
	c.refuse(reason)
	c.mu.Lock()
	pending, asks := c.pending, c.asks
	c.pending, c.asks = nil, nil
	if c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()
	for _, a := range asks {
		a.withdraw()
	}
	for _, call := range pending {
		call.Handler.Fail(&Failure{Cause: Lost, Err: reason})
	}
}

func (c *Conn) close() {
	c.end(errRetired)
	c.transport.close()
}

// callID returns the number in one of our own ids or progress tokens, which some servers send back quoted.
func callID(v rawjson.Value) int64 {
	if v.IsString() {
		v = v.Text()
	}
	id, _ := strconv.ParseInt(string(v), 10, 64)
	return id
}

// outcome is how one of the gateway's own requests ended.
type outcome struct {
	result rawjson.Value
	err    error
}

// ownCall is the handler of a request that the gateway makes for itself.
type ownCall struct {
	Listener
	done chan outcome
}

func (o *ownCall) Reply(f *wire.Frame, _ *wire.Batch) { o.done <- outcome{f.Result.Clone(), f.Err()} }

func (o *ownCall) Fail(failure *Failure) { o.done <- outcome{err: failure} }

// begin sends one of the gateway's own requests. Cancel must be called when the outcome no longer matters.
func (c *Conn) begin(revision wire.Revision, method string, params rawjson.Value, l Listener) (done <-chan outcome, cancel func()) {
	handler := &ownCall{l, make(chan outcome, 1)}
	call := &Call{Method: method, Params: params, Handler: handler}
	if failure := c.sendAs(revision, call, nil); failure != nil {
		handler.Fail(failure)
	}
	return handler.done, func() { c.Cancel(call, "no longer needed") }
}

// request makes one of the gateway's own requests and waits for its result.
func (c *Conn) request(ctx context.Context, method string, params rawjson.Value) (rawjson.Value, error) {
	done, cancel := c.begin(c.Revision(), method, params, c.options.Stray)
	defer cancel()
	o := await(ctx, done)
	return o.result, o.err
}

func await(ctx context.Context, done <-chan outcome) outcome {
	select {
	case o := <-done:
		return o
	case <-ctx.Done():
		return outcome{err: context.Cause(ctx)}
	}
}
