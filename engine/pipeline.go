package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/store"
	"vanzik.dev/mcp-gateway/engine/telemetry"
	"vanzik.dev/mcp-gateway/engine/upstream"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// runStages is the order in which every call is judged. After it come forward.go, then result.go.
func (c *call) runStages() step {
	stages := [...]func(*call) step{
		(*call).resolve,
		(*call).quarantine,
		(*call).project,
		(*call).decide,
		(*call).awaitUpstream,
		(*call).approve,
		(*call).hold,
		(*call).limit,
		(*call).consultGuard,
		(*call).spendApproval,
		(*call).record,
	}
	for _, stage := range stages {
		if s := stage(c); s != next {
			return s
		}
	}
	return next
}

// step is what a stage makes of a call.
type step uint8

const (
	next     step = iota // it goes on
	answered             // it has been refused or cancelled
	mustWait             // the stage would block, and the call is on a goroutine that others need
	again                // it waited, so it starts over on the current snapshot
)

// largeArguments take long enough to judge that they would hold up the calls behind them.
const largeArguments = 64 << 10

// call is one request for a tool, prompt or resource.
type call struct {
	g       *Gateway
	request *host.Request
	kind    catalog.Kind
	// name and args are as the host gave them, directly or through the generic call tool.
	name []byte
	args rawjson.Value
	// generic is true for the latter.
	generic bool
	start   time.Time
	// ctx is set once the call has a goroutine of its own, and may block.
	ctx   context.Context
	batch *wire.Batch

	// What one pass through the stages has found.
	ws      *workspace
	snap    *snapshot
	entry   *catalog.Entry
	route   route
	subject project.Call
	judged  *judged
	past    *pastBeforeCall // nil unless a rule reads the history

	// What it has already waited for.
	waited, listLimit        time.Duration
	awaitedList, askedPerson bool

	// What it has taken, and gives back if it is not forwarded after all.
	held      *upstream.Conn
	admission store.Admission
	limited   bool // the admission drew on a rate limit
	approval  *approval.Answer
	receipt   approval.Receipt
	domains   []string
	// verdicts are the central server's, one for each check.
	verdicts []audit.Result
	// approved is true if a person let it through, here or at the central server.
	approved bool
	// remote is nil unless the call came to /v1/check.
	remote *remoteCheck

	audit audit.Call
	span  telemetry.Span
	flight
}

// judged is a judgement with what is derived from it, pooled because only the stages need it.
type judged struct {
	Judgement
	checks []audit.Check
}

var judgements = sync.Pool{New: func() any { return new(judged) }}

// Serve takes each request as far as it can go without waiting, writes the audit once, and forwards what passed.
func (g *Gateway) Serve(requests []*host.Request, batch *wire.Batch) {
	var room [16]*call
	passed := room[:0]
	for _, r := range requests {
		c := g.dispatch(r, batch)
		if c == nil {
			continue
		}
		switch c.batch = batch; c.run() {
		case next:
			passed = append(passed, c)
		case mustWait:
			g.aside(r, c.runAside)
		}
	}
	if len(passed) > 0 {
		err := g.Audit.Flush()
		for _, c := range passed {
			c.forward(err)
		}
	}
}

// dispatch answers what needs no upstream, and returns a call for the rest.
func (g *Gateway) dispatch(r *host.Request, batch *wire.Batch) *call {
	switch r.Method {
	case wire.CallTool:
		return g.beginTool(r, batch)
	case wire.GetPrompt:
		return g.begin(r, catalog.Prompt, r.Params, batch)
	case wire.ReadResource, wire.Subscribe:
		return g.begin(r, catalog.Resource, r.Params, batch)
	case wire.Complete:
		return g.beginCompletion(r, batch)
	case wire.ListTools:
		g.list(r, catalog.Tool, batch)
	case wire.ListPrompts:
		g.list(r, catalog.Prompt, batch)
	case wire.ListResources:
		g.list(r, catalog.Resource, batch)
	case wire.ListTemplates:
		g.list(r, catalog.Template, batch)
	case wire.Unsubscribe:
		g.aside(r, func(ctx context.Context) { g.unsubscribe(ctx, r) })
	case wire.Listen:
		g.aside(r, func(ctx context.Context) { g.listen(ctx, r) })
	}
	return nil
}

// begin makes a call of the object that names its target and holds its arguments.
func (g *Gateway) begin(r *host.Request, kind catalog.Kind, target rawjson.Value, batch *wire.Batch) *call {
	c := &call{g: g, request: r, kind: kind, start: time.Now()}
	for key, value := range target.Members() {
		if string(key) == kind.NameKey() {
			c.name = value.Text()
		} else if string(key) == "arguments" && kind != catalog.Resource && !value.IsNull() {
			c.args = value
		}
	}
	switch {
	case len(c.name) == 0:
		r.Reply(wire.Errorf(wire.CodeInvalidParams, "params.%s must be a string", kind.NameKey()), batch)
	case c.args != nil && !c.args.IsObject():
		r.Reply(wire.Errorf(wire.CodeInvalidParams, "params.arguments must be an object"), batch)
	default:
		return c
	}
	return nil
}

// aside does a request's work on a goroutine of its own, until the request is cancelled or the gateway closes.
func (g *Gateway) aside(r *host.Request, work func(context.Context)) {
	if !g.workers.start(func() {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(g.ctx, cancel)()
		work(ctx)
	}) {
		r.Reply(wire.Errorf(wire.CodeInternal, "the gateway is stopping"), nil)
	}
}

func (c *call) runAside(ctx context.Context) {
	c.ctx, c.batch = ctx, nil
	if c.run() == next {
		c.forward(c.g.Audit.Flush())
	}
}

// run takes the call through the stages until one pass, on one snapshot, has decided it.
func (c *call) run() step {
	if c.ctx == nil && (len(c.name)+len(c.args) > largeArguments || c.g.Store.Shared() || c.g.current.Load().guard != nil) {
		return mustWait
	}
	c.judged = judgements.Get().(*judged)
	defer func() {
		judgements.Put(c.judged)
		c.judged = nil
	}()
	for {
		c.ws = c.g.workspace(c.request.Caller, c.request.Client)
		c.snap = c.ws.current.Load()
		c.judged.Checks = c.judged.Checks[:0]
		s := c.runStages()
		if s != next {
			c.giveBack()
		}
		if s != again {
			return s
		}
		if c.ctx.Err() != nil {
			c.request.Reply(wire.Errorf(wire.CodeInternal, "the call was cancelled, and did not run"), nil)
			return answered
		}
	}
}

// context returns the context for a call to the store, which blocks only if the call has a goroutine of its own.
func (c *call) context() context.Context {
	if c.ctx != nil {
		return c.ctx
	}
	return c.g.ctx
}

func (c *call) quarantine() step {
	switch {
	case !c.entry.Withheld():
		return next
	case c.route.pending(): // only the saved definition is known so far
		return c.awaitStart(c.route)
	case c.route.Phase == upstream.Ready && !c.awaitedList && c.route.Conn.Outdated(c.route.Listing):
		return c.awaitList(c.route)
	}
	if c.ctx == nil {
		return mustWait
	}
	history, err := c.g.history(c.ctx, c.snap.Table, c.request.Caller.ID)
	if err != nil {
		return c.refuseForStore(err)
	}
	// The audit keeps what the rules say, and a caller who could never use it learns nothing more.
	c.snap.project(&c.subject, &c.judged.Judgement)
	c.snap.decideLocally(&c.subject, history, &c.judged.Judgement)
	if c.judged.Decision == policy.Deny && !c.snap.policy.Listable(c.request.Caller, c.subject.Scope, c.subject.ID) {
		return c.refuseByPolicy()
	}
	return c.refuse(refusal{
		rule:   "deny:quarantine",
		reason: fmt.Sprintf("%s is quarantined: %s", c.entry.Exposed, c.entry.Reason()),
		advice: "A person can review it with: " + c.g.reviewCommand(c.entry.Item),
	})
}

func (c *call) project() step {
	if c.completing() {
		return next
	}
	if c.ctx != nil {
		c.snap.project(&c.subject, &c.judged.Judgement)
		return next
	}
	var quick bool
	if c.judged.Subjects, quick = c.snap.projector.ProjectQuickly(&c.subject, c.judged.Subjects[:0]); !quick {
		return mustWait
	}
	return next
}

func (c *call) decide() step {
	if c.completing() {
		return c.decideCompletion()
	}
	history, err := c.g.history(c.context(), c.snap.Table, c.request.Caller.ID)
	if err != nil {
		return c.refuseForStore(err)
	}
	history = c.pastOf(history)
	if past, ok := history.(store.History); ok {
		c.past = &pastBeforeCall{History: past, id: c.subject.ID}
		history = c.past
	}
	if c.snap.decideLocally(&c.subject, history, &c.judged.Judgement); c.judged.Decision == policy.Deny {
		return c.refuseByPolicy()
	}
	return next
}

func (g *Gateway) history(ctx context.Context, table *Table, principal string) (policy.History, error) {
	if !table.UsesHistory() {
		return nil, nil
	}
	return g.Store.Live.History(ctx, principal)
}

func (c *call) limit() step {
	if err := c.g.Audit.Err(); err != nil && !c.completing() {
		return c.refuseForAudit(err)
	}
	limits := make([]store.Limit, len(c.judged.Limits))
	for i, l := range c.judged.Limits {
		limits[i] = store.Limit{Key: l.Key, Max: l.Max, Window: l.Window}
	}
	admission, err := c.g.Store.Live.Admit(c.context(), c.account(), c.subject.ID, limits)
	if err != nil {
		return c.refuseForStore(err)
	}
	if !admission.Admitted {
		return c.refuse(rateRefusal(admission))
	}
	c.admission, c.limited = admission, len(limits) > 0
	return next
}

func rateRefusal(admission store.Admission) refusal {
	return refusal{
		rule:       "deny:rate_limit",
		reason:     fmt.Sprintf("the rate limit of %d calls per %s is used up", admission.Limit.Max, admission.Limit.Window),
		advice:     fmt.Sprintf("Retry in %s.", (admission.RetryAfter + time.Second - 1).Truncate(time.Second)),
		retryAfter: admission.RetryAfter,
	}
}

// giveBack returns what a call took on its way, when it turns out not to be forwarded.
func (c *call) giveBack() {
	c.release()
	admission, receipt := c.admission, c.receipt
	c.admission, c.receipt, c.approval, c.verdicts, c.approved = store.Admission{}, approval.Receipt{}, nil, nil, false
	if !admission.Admitted && c.remote == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.g.ctx), storeTimeout)
	defer cancel()
	if err := errors.Join(c.g.Store.Live.Undo(ctx, admission), c.g.Approvals.Restore(ctx, receipt), c.unclaim(ctx)); err != nil {
		c.g.log.Warn("a call that did not run keeps its budget or approval", "tool", c.subject.ID, "error", err)
	}
}

// release lets go of the upstream.
func (c *call) release() {
	if c.domains != nil {
		c.route.server.egress.close(c.domains)
		c.domains = nil
	}
	if c.held != nil {
		if c.g.options.Mode == ModeServe {
			c.route.server.lastUsed.Store(time.Now().UnixNano())
		}
		c.held.Release()
		c.held = nil
	}
}
