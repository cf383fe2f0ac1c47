package engine

import (
	"strconv"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/policy"
)

// record queues the checks. They are flushed before the call is forwarded.
func (c *call) record() step {
	if c.route.server.egress != nil {
		c.domains = c.route.server.egress.open(c.judged.Checks)
	}
	if !c.completing() {
		c.recordChecks(c.auditChecks())
		c.g.telemetry.Decision(c.subject.Namespace, audit.Allow)
	}
	return next
}

func (c *call) recordChecks(checks []audit.Check) {
	c.identify()
	if c.audit.Policy = audit.Undecided; len(c.judged.Checks) > 0 {
		c.audit.Policy = c.judged.Decision.String()
	}
	c.g.Audit.Checks(&c.audit, checks)
}

// identify gives the call its id, its span and what its audit entries share.
func (c *call) identify() {
	if c.audit.ID != "" {
		return
	}
	r := c.request
	if c.g.telemetry != nil {
		parent, state := r.Meta.Get("traceparent").Str(), r.Meta.Get("tracestate").Str()
		if parent == "" {
			parent, state = r.Header.Get("Traceparent"), r.Header.Get("Tracestate")
		}
		c.span = c.g.telemetry.StartCall(r.Method, c.subject.Namespace, c.subject.Name, parent, state)
	}
	var id [32]byte
	c.audit = audit.Call{
		ID:        string(strconv.AppendUint(append(append(id[:0], c.g.id...), '-'), c.g.calls.Add(1), 10)),
		SessionID: r.Client.Agent, AgentID: r.Client.Agent, HostSession: r.SessionID,
		Principal: r.Caller.ID, ConfigHash: c.snap.Config.Origin.Hash,
		Scope: c.subject.Scope, Namespace: c.subject.Namespace, Name: c.subject.Name, Args: c.args,
		ApprovalID: c.audit.ApprovalID, TraceID: c.span.TraceID(), Start: c.start, Redactor: c.snap.Redactor,
	}
	if c.remote != nil {
		c.audit.SessionID, c.audit.HostSession, c.audit.Remote = r.SessionID, "", true
	}
	if names := r.Caller.Names; len(names) != 1 || names[0] != r.Caller.ID {
		c.audit.Groups = names
	}
}

// auditChecks returns the call's checks as they now stand: decided by the rules, and then perhaps by a person or the central server.
func (c *call) auditChecks() []audit.Check {
	j := c.judged
	j.checks = j.checks[:0]
	for i := range j.Checks {
		check := auditCheck(&j.Checks[i])
		if c.verdicts != nil {
			result := c.verdicts[i]
			check.Decision, check.Reason, check.MatchedRule = result.Decision, result.Reason, result.MatchedRule
			check.ApprovalID, check.ApprovalURL = result.ApprovalID, result.ApprovalURL
		}
		if c.approval != nil && j.Checks[i].Decision == policy.RequireApproval && (c.verdicts == nil || check.Decision == audit.Allow) {
			stampApproval(&check, c.approval)
		}
		j.checks = append(j.checks, check)
	}
	return j.checks
}

func auditCheck(check *policy.Check) audit.Check {
	s := check.Subject
	return audit.Check{
		Scope: s.Scope, Command: s.Command, Action: s.Action, Path: s.Path, URL: s.URL, Domain: s.Domain,
		Decision: check.Decision.String(), Reason: check.Reason, MatchedRule: check.MatchedRule,
	}
}
