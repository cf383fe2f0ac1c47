package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

const (
	// maxRounds bounds how often the gateway repeats a call with input for a host.
	maxRounds = 10
	// maxInputRequests bounds the questions of one round.
	maxInputRequests = 32
)

// question is a server's request for the host's input.
type question struct {
	method string
	params rawjson.Value
}

// permitted returns the error for a question that the upstream's settings do not let it ask.
func (q question) permitted(namespace string, u *schema.Upstream) *wire.Frame {
	feature := wire.Capability(q.method)
	if feature == "" { // the method is then the server's own text
		return new(wire.Errorf(wire.CodeMethodNotFound, "the gateway does not route the kind of request that upstream %s made", namespace))
	}
	if slices.Contains(u.ClientFeatures, schema.ClientFeature(feature)) {
		return nil
	}
	return new(wire.Errorf(wire.CodeMethodNotFound, "%q is not among the client_features of upstream %s", q.method, namespace))
}

// redacted returns the question as the upstream's settings let a host see it.
func (q question) redacted(table *Table, u *schema.Upstream) question {
	if u.Scan.RedactSecrets {
		q.params = table.Redactor.Result(q.params)
	}
	return q
}

// askAside runs ask on a goroutine and gives its reply to answer, unless withdraw is called first.
func (g *Gateway) askAside(answer func(wire.Frame), ask func(context.Context) wire.Frame) (withdraw func()) {
	ctx, cancel := context.WithCancel(g.ctx)
	g.workers.start(func() {
		defer cancel()
		if reply := ask(ctx); ctx.Err() == nil {
			answer(reply)
		}
	})
	return cancel
}

// asker is a host that can be asked: during a request, or in a session.
type asker interface {
	Ask(method string, params rawjson.Value, answer func(wire.Frame)) (withdraw func())
}

// put asks a host and waits for its answer, which the host package bounds in time.
func (q question) put(ctx context.Context, to asker) wire.Frame {
	answers := make(chan wire.Frame, 1)
	withdraw := to.Ask(q.method, q.params, func(f wire.Frame) { answers <- f })
	select {
	case f := <-answers:
		return f
	case <-ctx.Done():
		if withdraw != nil {
			withdraw()
		}
		return wire.Errorf(wire.CodeInternal, "the question was withdrawn")
	}
}

// Ask relays a legacy server's request to the host that made the call.
func (c *call) Ask(f *wire.Frame, answer func(wire.Frame)) (withdraw func()) {
	q := question{f.Method, f.Params.Clone()}
	// A legacy server keeps the roots that it is given, so a shared one must not get one caller's.
	if q.method == wire.ListRoots && (c.route.server.owner == nil || !c.request.CanAsk(q.method, q.params)) {
		return stray{c.route.server}.Ask(f, answer)
	}
	return c.g.askAside(answer, func(ctx context.Context) wire.Frame {
		if refusal := c.screen(ctx, q); refusal != nil {
			return *refusal
		}
		reply := q.redacted(c.snap.Table, c.route.config).put(ctx, c.request)
		if _, stopped := c.stillAllowed(ctx); stopped != nil && ctx.Err() == nil {
			c.stop(*stopped)
			return wire.Errorf(wire.CodeRefused, "the call is no longer allowed")
		}
		return reply
	})
}

// screen returns the error for a question that must not reach the host.
func (c *call) screen(ctx context.Context, q question) *wire.Frame {
	if refusal := q.permitted(c.entry.Namespace, c.route.config); refusal != nil {
		return refusal
	}
	if !c.request.CanAsk(q.method, q.params) {
		code := wire.CodeMethodNotFound
		if c.conn.Revision().Modern() && c.request.Client.Revision.Modern() {
			code = wire.CodeMissingCapability
		}
		required := rawjson.Object(rawjson.F(wire.Capability(q.method), wire.Empty))
		return new(wire.ErrorWith(code, "the host does not offer "+q.method, rawjson.Object(rawjson.F("requiredCapabilities", required))))
	}
	return c.g.scanQuestion(ctx, c.snap.Table, c.route.config, c.subject.ID, c.request.Caller.ID, q)
}

// stop ends a call part-way.
func (c *call) stop(r refusal) {
	c.sending.Lock()
	round := c.round
	c.sending.Unlock()
	c.conn.Cancel(round, "the call is no longer allowed")
	c.finish(audit.Outcome{Status: audit.StatusWithheld, Detail: r.reason})
	c.request.Reply(r.frame(c.request.Method), nil)
}

// supplyInput deals with a modern server's input_required. A modern host gets its questions, and comes back through
// the stages. For any other, and where that would count against the call, the gateway asks and repeats the call itself.
func (c *call) supplyInput(ctx context.Context, f wire.Frame) {
	fail := func(format string, args ...any) {
		c.Fail(&upstream.Failure{Err: fmt.Errorf(format, args...)})
	}
	var keys []string
	var questions []question
	for key, request := range f.Result.Get("inputRequests").Members() {
		if len(keys) == maxInputRequests {
			fail("it asked more than %d questions at once", maxInputRequests)
			return
		}
		q := question{request.Get("method").Str(), request.Get("params")}
		if refusal := c.screen(ctx, q); refusal != nil {
			c.refuseInput(*refusal)
			return
		}
		keys, questions = append(keys, string(key)), append(questions, q.redacted(c.snap.Table, c.route.config))
	}
	named := question{wire.ResultInputRequired, wire.StringArray(keys)}
	if refusal := c.g.scanQuestion(ctx, c.snap.Table, c.route.config, c.subject.ID, c.request.Caller.ID, named); refusal != nil {
		c.refuseInput(*refusal)
		return
	}
	state := f.Result.Get("requestState")
	if c.request.Client.Revision.Modern() && c.mayComeBackAfresh() && !host.IsOwnState(state) && c.roundsSent() == 1 {
		c.finish(audit.Outcome{Status: wire.ResultInputRequired, ResultBytes: len(f.Result)})
		f.Result = screenedInput(keys, questions, state)
		c.request.Relay(f, host.Origin{Revision: c.conn.Revision()}, nil)
		return
	}
	if c.roundsSent() > maxRounds {
		fail("it still asked for input after %d rounds", maxRounds)
		return
	}

	responses := make([]rawjson.Field, len(questions))
	failures := make([]error, len(questions))
	var asking sync.WaitGroup
	for i, q := range questions {
		asking.Go(func() {
			reply := q.put(ctx, c.request)
			responses[i], failures[i] = rawjson.F(keys[i], reply.Result), reply.Err()
		})
	}
	asking.Wait()
	if i := slices.IndexFunc(failures, func(err error) bool { return err != nil }); i >= 0 {
		fail("the host did not give the input that it asked for: %w", failures[i])
		return
	}
	if len(questions) == 0 {
		c.repeat(ctx, nil, state)
	} else {
		c.repeat(ctx, rawjson.Object(responses...), state)
	}
}

// mayComeBackAfresh reports whether a call's next round can be judged as a new call. It cannot if that would take a second approval,
// and should not if it would draw on a limit again or be its own prior, unless the round may reach another replica.
func (c *call) mayComeBackAfresh() bool {
	countsTwice := c.limited || c.past != nil && len(c.past.unseen) > 0
	return !c.approved && (!countsTwice || c.g.Store.Shared())
}

// screenedInput returns an input_required result of the questions alone, since nothing beside them has been scanned.
func screenedInput(keys []string, questions []question, state rawjson.Value) rawjson.Value {
	var requests rawjson.Value
	fields := make([]rawjson.Field, len(questions))
	for i, q := range questions {
		fields[i] = rawjson.F(keys[i], rawjson.Object(rawjson.F("method", rawjson.String(q.method)), rawjson.F("params", q.params)))
	}
	if len(fields) > 0 {
		requests = rawjson.Object(fields...)
	}
	return rawjson.Object(
		rawjson.F("resultType", rawjson.String(wire.ResultInputRequired)), rawjson.F("inputRequests", requests), rawjson.F("requestState", state),
	)
}

// refuseInput ends a call whose server asked for what it may not.
func (c *call) refuseInput(reply wire.Frame) {
	reason := reply.Error.Get("message").Str()
	c.finish(audit.Outcome{Status: audit.StatusWithheld, Detail: reason})
	if reply.ErrorCode() != wire.CodeMissingCapability {
		reply = refusal{
			ran: true, rule: "deny:input_request",
			reason: "the call was stopped part-way, when the server asked for input: " + strings.TrimPrefix(reason, "mcp-gateway: "),
		}.frame(c.request.Method)
	}
	c.request.Reply(reply, nil)
}

func (c *call) repeat(ctx context.Context, responses, state rawjson.Value) {
	entry, stopped := c.stillAllowed(ctx)
	if stopped != nil {
		c.stop(*stopped)
		return
	}
	c.entry = entry
	c.send(new(upstream.Call), responses, state, nil)
}

// repeatWithFreshHeaders follows a server's refusal of mirrored headers, which means that the call did not run
// and that the tool's schema has changed.
func (c *call) repeatWithFreshHeaders(ctx context.Context) {
	patience := time.After(c.route.config.StartTimeout)
	for {
		snap := c.latest()
		if snap.routes[c.entry.Namespace].listing() != c.route.Listing {
			break
		}
		select {
		case <-snap.outdated:
			continue
		case <-patience:
		case <-ctx.Done():
		}
		break
	}
	c.repeat(ctx, c.first.Params.Get("inputResponses"), c.first.Params.Get("requestState"))
}
