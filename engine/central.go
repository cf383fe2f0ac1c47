package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// decideLocally is decide, except that with a central server a call needs no local allow.
// Local denies and requests for approval stand.
func (t *Table) decideLocally(call *project.Call, history policy.History, j *Judgement) {
	t.decide(call, history, j)
	if t.Config.Guard.URL == "" || j.Decision != policy.Deny || !j.Deciding.Unmatched {
		return
	}
	j.Decision = policy.Allow
	for i := range j.Checks {
		check := &j.Checks[i]
		if check.Unmatched && check.Doubt != "" {
			check.Decision, check.Reason, check.MatchedRule = policy.RequireApproval, check.Doubt, "require_approval:"+check.Subject.Scope
		} else if check.Unmatched {
			check.Decision, check.Reason, check.MatchedRule = policy.Allow, "left to the central server", "allow:guard"
		}
		if check.Decision == policy.RequireApproval && j.Decision == policy.Allow {
			j.Decision, j.Deciding = policy.RequireApproval, check
		}
	}
}

// consultGuard has the central server decide. It comes late, since asking spends an approval that it holds.
func (c *call) consultGuard() step {
	switch {
	case c.snap.guard == nil || c.completing():
		return next
	case c.ctx == nil:
		return mustWait
	}
	c.identify()
	requests := make([]audit.Request, len(c.judged.Checks))
	for i := range requests {
		check := auditCheck(&c.judged.Checks[i])
		requests[i] = audit.NewRequest(&c.audit, check)
	}
	answer := c.snap.guard.Decide(c.ctx, c.identity(), requests, c.request.Meta.Get(wire.MetaApprovalID).Str())
	c.verdicts = answer.Results
	if i := slices.IndexFunc(answer.Results, func(r audit.Result) bool { return r.ApprovalID != "" }); i >= 0 {
		c.audit.ApprovalID, c.approved = answer.Results[i].ApprovalID, true
	}
	d := answer.Deciding
	r := refusal{decision: d.Decision, rule: d.MatchedRule, reason: d.Reason, approvalID: d.ApprovalID, approvalURL: d.ApprovalURL, inChecks: true}
	switch d.Decision {
	case audit.Allow:
		return next
	case audit.RequireApproval:
		r.advice = pendingAdvice(d.ApprovalID, "", d.ApprovalURL)
	}
	return c.refuse(r)
}

// identity is the same for a call and its identical retry, whatever the order of its keys.
func (c *call) identity() string {
	args := jsontext.Value(c.args.With())
	_ = args.Format(jsontext.ReorderRawObjects(true)) // it was valid when it was parsed
	sum := sha256.Sum256([]byte(digestOf([]string{c.request.Caller.ID, c.route.config.Target, c.subject.Scope, c.subject.ID}) + string(args)))
	return hex.EncodeToString(sum[:])
}
