package engine

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// flight is a call from when it is forwarded.
type flight struct {
	// sending is held while a round is sent, so that a cancellation finds it either unsent or in flight.
	sending sync.Mutex
	conn    *upstream.Conn
	first   upstream.Call
	round   *upstream.Call
	rounds  int
	ended   atomic.Bool
}

// forward sends a call whose checks were recorded, unless writing them failed with auditErr.
func (c *call) forward(auditErr error) {
	r := c.request
	c.conn = c.held
	switch {
	case auditErr != nil && !c.completing():
		c.abort(c.auditRefusal(auditErr).frame(r.Method), auditErr.Error())
	case r.Method == wire.Subscribe:
		c.g.aside(r, c.subscribe)
	default:
		// Only a modern host can be in the middle of a modern server's rounds.
		var responses, state rawjson.Value
		if r.Client.Revision.Modern() && c.conn.Revision().Modern() {
			responses, state = r.Params.Get("inputResponses"), r.Params.Get("requestState")
		}
		c.send(&c.first, responses, state, c.batch)
	}
}

// send sends one round of the call.
func (c *call) send(round *upstream.Call, responses, state rawjson.Value, batch *wire.Batch) {
	r := c.request
	*round = upstream.Call{
		Method: r.Method, Params: c.upstreamParams(responses, state), Meta: c.upstreamMeta(), Extra: r.Extra,
		Progress: r.WantsProgress(), LogLevel: r.LogLevel(), Timeout: c.route.config.Timeout, Principal: r.Caller.ID, Handler: c,
	}
	if round.Capabilities = r.Client.Capabilities; c.conn.Revision().Modern() {
		round.Capabilities = features(c.route.config, r.Client.Capabilities)
	}
	if c.route.config.Transport == schema.TransportHTTP {
		round.Header = c.upstreamHeader()
	}
	c.sending.Lock()
	wanted := r.OnCancel(c.cancelled)
	var failure *upstream.Failure
	if wanted {
		c.round = round
		c.rounds++
		failure = c.conn.Send(round, batch)
	}
	c.sending.Unlock()
	if !wanted {
		c.cancelled()
	} else if failure != nil {
		c.Fail(failure)
	}
}

func (c *call) upstreamParams(responses, state rawjson.Value) rawjson.Value {
	name := rawjson.F(c.kind.NameKey(), rawjson.String(c.entry.Name))
	if c.completing() {
		name = rawjson.F("ref", c.request.Params.Get("ref").With(name))
	}
	// Tasks are not routed, so none may be asked for. The arguments are exactly those that were judged.
	return c.request.Params.With(name, rawjson.F("arguments", c.args), rawjson.F("_meta", nil), rawjson.F("task", nil),
		rawjson.F("inputResponses", responses), rawjson.F("requestState", state))
}

// upstreamMeta keeps the host's _meta but for what is addressed to the gateway.
func (c *call) upstreamMeta() rawjson.Value {
	meta := c.request.Meta
	if parent := c.span.Traceparent(); parent != "" {
		meta = meta.With(rawjson.F("traceparent", rawjson.String(parent)))
	}
	if meta == nil {
		return nil
	}
	meta = meta.With(rawjson.F(wire.MetaProgressToken, nil), rawjson.F(wire.MetaApprovalID, nil), rawjson.F(wire.MetaVersion, nil),
		rawjson.F(wire.MetaCapabilities, nil), rawjson.F(wire.MetaClientInfo, nil), rawjson.F(wire.MetaLogLevel, nil))
	if len(meta) == len(wire.Empty) {
		return nil
	}
	return meta
}

// upstreamHeader makes the mirrored headers from the arguments that were judged. Of the host's own headers,
// only those mirrors go on that the tool does not declare.
func (c *call) upstreamHeader() http.Header {
	header := http.Header{}
	if parent := c.span.Traceparent(); parent != "" {
		header.Set("Traceparent", parent)
	}
	if !c.conn.Revision().Modern() {
		return header
	}
	for name, values := range c.request.Header {
		if strings.HasPrefix(name, wire.HeaderParamPrefix) {
			header[name] = slices.Clone(values)
		}
	}
	for _, mirrored := range c.entry.Headers {
		delete(header, mirrored.Header)
		if value, present := mirrored.Value(c.args); present {
			header.Set(mirrored.Header, wire.EncodeHeader(value))
		}
	}
	return header
}

// cancelled is called when the host gives up.
func (c *call) cancelled() {
	c.sending.Lock()
	round := c.round
	c.sending.Unlock()
	if round == nil {
		c.abort(wire.Frame{}, "the host cancelled it first")
		return
	}
	c.conn.Cancel(round, "the host cancelled the request")
	c.finish(audit.Outcome{Status: audit.StatusCancelled})
}

// abort ends a recorded call that certainly did not reach its upstream.
func (c *call) abort(reply wire.Frame, detail string) {
	if c.ended.Swap(true) {
		return
	}
	work := func() {
		c.giveBack()
		c.recordOutcome(audit.Outcome{Status: audit.StatusRefused, Detail: detail})
		c.request.Reply(reply, nil)
	}
	if !c.g.workers.start(work) { // giving back may wait for the store
		work()
	}
}

// end ends a call that was forwarded. It reports false if something else has, and so records the outcome.
func (c *call) end() bool {
	if c.ended.Swap(true) {
		return false
	}
	c.release()
	return true
}

func (c *call) finish(outcome audit.Outcome) {
	if c.end() {
		c.recordOutcome(outcome)
	}
}

func (c *call) recordOutcome(outcome audit.Outcome) {
	if c.completing() {
		return
	}
	c.g.Audit.Outcome(&c.audit, outcome)
	if c.g.telemetry != nil {
		c.g.telemetry.Latency(c.subject.Namespace, outcome.Status, time.Since(c.start))
		c.span.End(audit.Allow, outcome.Status)
	}
}

// Fail tells the host why there is no result, and whether the call may have run.
func (c *call) Fail(failure *upstream.Failure) {
	namespace, why := c.entry.Namespace, c.snap.describeFailure(c.entry.Namespace, failure)
	notRun := failure.NotRun && c.roundsSent() == 1
	effect := "The call may have run: check its effect before repeating it."
	if notRun {
		effect = "The call did not run."
	}
	status := audit.StatusError
	var reply wire.Frame
	switch failure.Cause {
	case upstream.TimedOut:
		status = audit.StatusTimeout
		reply = refusal{ran: true, rule: "deny:timeout", reason: fmt.Sprintf("upstream %s timed out: %s", namespace, why), advice: effect}.frame(c.request.Method)
	case upstream.Oversized:
		reply = refusal{
			ran: true, rule: "deny:result_size", reason: fmt.Sprintf("the call ran, but upstream %s's result was dropped: %s", namespace, why),
			advice: "Ask for less, and do not repeat a call that changes anything.",
		}.frame(c.request.Method)
	case upstream.Lost:
		reply = upstreamError(wire.CodeUpstreamDown, namespace, fmt.Sprintf("upstream %s is down: %s. %s", namespace, why, effect))
	case upstream.Busy:
		reply = upstreamError(wire.CodeBusy, namespace, fmt.Sprintf("upstream %s is busy: %s. %s", namespace, why, effect))
	default:
		reply = upstreamError(wire.CodeUpstreamFailed, namespace, fmt.Sprintf("upstream %s failed: %s. %s", namespace, why, effect))
	}
	if notRun {
		c.abort(reply, why)
		return
	}
	c.finish(audit.Outcome{Status: status, Detail: why})
	c.request.Reply(reply, nil)
}

func (c *call) roundsSent() int {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.rounds
}

// Notify relays the upstream's progress and logs.
func (c *call) Notify(f *wire.Frame, batch *wire.Batch) {
	if params := c.g.screenNotice(c.snap.Table, c.route.config, c.subject.ID, f); params != nil {
		c.request.Notify(f.Method, params, batch)
	}
}
