package engine

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"vanzik.dev/mcp-gateway/engine/approval"
	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/guard"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// remoteCheck is what a call has in addition when another machine will run it, and this one only decides.
type remoteCheck struct {
	*guard.Check
	tenant string
	// owners numbers, for each subject, the client's check that it stems from.
	owners []int
	// part is set if the client sends its call's checks one by one.
	part *callPart
	// refusal is nil unless the call was refused.
	refusal *refusal
}

// Check answers POST /v1/check, with those stages of a call that need no upstream.
func (g *Gateway) Check(ctx context.Context, caller *schema.Caller, tenant string, check *guard.Check) guard.Reply {
	c := g.beginCheck(ctx, caller, tenant, check)
	c.judged = judgements.Get().(*judged)
	defer judgements.Put(c.judged)
	for {
		c.snap = &snapshot{generation: g.current.Load()}
		c.judged.Checks = c.judged.Checks[:0]
		c.identify()
		c.audit.ID = cmp.Or(check.Meta[guard.MetaCallID], c.audit.ID) // as the client's own log has it
		s := next
		for _, stage := range [...]func(*call) step{
			(*call).joinCall,
			(*call).projectRemote,
			(*call).decide,
			(*call).approve,
			(*call).limitOnce,
			(*call).spendApproval,
			(*call).recordRemote,
		} {
			if s = stage(c); s != next {
				break
			}
		}
		if s != again {
			return c.remoteReply()
		}
		c.giveBack()
	}
}

func (g *Gateway) beginCheck(ctx context.Context, caller *schema.Caller, tenant string, check *guard.Check) *call {
	scope := schema.ScopeTool
	if guard.IsCall(check.Scope) {
		scope = check.Scope
	}
	request, _ := host.Direct(context.WithoutCancel(ctx), caller, methodOf(scope), nil) // the reply is made from the call itself
	request.Header = http.Header{"Traceparent": {check.Meta[guard.MetaTraceparent]}}
	request.SessionID, request.Client.Agent = check.SessionID, check.AgentID[:min(len(check.AgentID), maxAgentBytes)]
	c := &call{
		g: g, request: request, args: check.Arguments, start: time.Now(), ctx: ctx,
		subject: *NewCall(scope, cmp.Or(check.Tool(), check.Scope), check.Arguments, caller),
		route:   route{config: &schema.Upstream{Target: "another machine (tenant " + tenant + ")"}},
		remote:  &remoteCheck{Check: check, tenant: tenant},
		// Holding the reply for a person would look like an outage to the client, and set off its fail mode.
		askedPerson: true,
	}
	if c.subject.ID == c.subject.Namespace {
		c.subject.Namespace, c.subject.Name = "", c.subject.ID
	}
	c.subject.Altered = check.Altered()
	return c
}

// maxAgentBytes cuts the name that a client gives itself, which the approval queue keeps.
const maxAgentBytes = 256

func methodOf(scope string) string {
	switch scope {
	case schema.ScopePrompt:
		return wire.GetPrompt
	case schema.ScopeResource:
		return wire.ReadResource
	}
	return wire.CallTool
}

// bind ties a request for approval to the client's call. It does nothing for a local one.
func (r *remoteCheck) bind(request *approval.Call) {
	if r == nil {
		return
	}
	// Arguments arrive redacted, so only the digest tells apart calls that differ in a secret.
	request.Args = rawjson.Array(request.Args.With(), rawjson.String(r.Meta[guard.MetaCallDigest]))
	request.PresentedID, request.RemoteID = r.ApprovalID, r.sharedID()
}

// sharedID is the same for the checks that one approval covers, or "" if there are no others.
func (r *remoteCheck) sharedID() string {
	if r == nil || r.part == nil {
		return ""
	}
	return r.part.note.ID
}

// metricLabel is the call's namespace, unless that is whatever a remote client chose to send.
func (c *call) metricLabel() string {
	if c.remote != nil {
		return "/v1/check"
	}
	return c.subject.Namespace
}

// recordRemote has the checks on disk before the client may run the call.
func (c *call) recordRemote() step {
	c.recordChecks(c.auditChecks())
	c.g.Audit.Outcome(&c.audit, audit.Outcome{Status: audit.StatusDelegated, Detail: "tenant " + c.remote.tenant})
	if err := c.g.Audit.Flush(); err != nil {
		return c.refuseForAudit(err)
	}
	c.g.telemetry.Decision(c.metricLabel(), audit.Allow)
	c.span.End(audit.Allow, "")
	return next
}

func (c *call) remoteReply() guard.Reply {
	result, decided := audit.Result{SchemaVersion: audit.SchemaVersion}, 0
	r := c.remote.refusal
	if r == nil || r.inChecks {
		for i := range c.judged.Subjects {
			if &c.judged.Subjects[i] == c.judged.Deciding.Subject {
				decided = c.remote.owners[i]
			}
		}
	}
	if r == nil {
		check := auditCheck(c.judged.Deciding)
		if c.judged.Decision == policy.RequireApproval {
			stampApproval(&check, c.approval)
		}
		result.Decision, result.Reason, result.MatchedRule, result.ApprovalID = check.Decision, check.Reason, check.MatchedRule, check.ApprovalID
	} else {
		result.Decision, result.Reason, result.MatchedRule, result.ApprovalID, result.ApprovalURL = r.decision, r.reason, r.rule, r.approvalID, r.approvalURL
		if r.retryAfter > 0 {
			result.Reason += ". " + r.advice
		}
	}
	if c.remote.Call == nil {
		return guard.Reply{Result: result}
	}
	return guard.Reply{Result: result, Call: &guard.WholeResult{Check: decided}}
}
