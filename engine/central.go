package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"slices"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/guard"
	"vanzik.dev/mcp-gateway/engine/host"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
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
			check.Decision, check.Reason, check.MatchedRule = policy.Allow, "left to the central server", guard.RuleAllowed
		}
		if check.Decision == policy.RequireApproval && j.Decision == policy.Allow {
			j.Decision, j.Deciding = policy.RequireApproval, check
		}
	}
}

// consultGuard has the central server decide. It comes late, since asking spends an approval that it holds.
func (c *call) consultGuard() step {
	switch {
	case c.snap.guard == nil:
		return next
	case c.ctx == nil:
		return mustWait
	}
	d := c.askGuard()
	r := refusal{decision: d.Decision, rule: d.MatchedRule, reason: d.Reason, approvalID: d.ApprovalID, approvalURL: d.ApprovalURL, inChecks: true}
	switch d.Decision {
	case audit.Allow:
		if _, routed := c.latest().routes[c.entry.Namespace]; !routed {
			return again // a removed upstream finishes only the calls that it has begun
		}
		_, stopped := c.rejudge(c.ctx, c.approval != nil) // the local rules may have changed during the wait
		if stopped == nil {
			return next
		}
		r = *stopped
	case audit.RequireApproval:
		r.advice = pendingAdvice(d.ApprovalID, "", d.ApprovalURL)
	}
	return c.refuse(r)
}

// askGuard fills in the verdicts, and returns the one that decides.
func (c *call) askGuard() audit.Result {
	c.identify()
	// An approval in this gateway's own queue means nothing to the server, and would displace the id that it gave.
	described, presented := c.audit, c.request.Meta.Get(wire.MetaApprovalID).Str()
	if described.ApprovalID = ""; c.approval != nil && c.approval.ID == presented {
		presented = ""
	}
	requests, owners := guardRequests(&described, c.judged.Checks)
	if parent := c.span.Traceparent(); parent != "" {
		requests[0].Meta[guard.MetaTraceparent] = parent // all of them share the map
	}
	answer := c.snap.guard.Decide(c.ctx, c.identity(), requests, presented, guardSubjects(&c.judged.Judgement)...)
	c.verdicts = answer.Results[:len(c.judged.Checks)]
	for i, owner := range owners {
		if result := answer.Results[len(c.verdicts)+i]; guard.Strictness(result) > guard.Strictness(c.verdicts[owner]) {
			c.verdicts[owner] = result
		}
	}
	if i := slices.IndexFunc(answer.Results, func(r audit.Result) bool { return r.ApprovalID != "" }); i >= 0 {
		c.audit.ApprovalID, c.approved = answer.Results[i].ApprovalID, true
	}
	return answer.Deciding
}

// guardRequests returns a request for each check. One more follows for each path that is a link, since
// the server cannot see where that leads; owners numbers the checks of those.
func guardRequests(described *audit.Call, checks []policy.Check) (requests []audit.Request, owners []int) {
	first := audit.NewRequest(described, auditCheck(&checks[0]))
	about := func(s *project.Subject, path string) audit.Request {
		r := first // the arguments are redacted and encoded once
		r.Scope, r.Command, r.Action, r.Path, r.URL, r.Domain = s.Scope, cmp.Or(s.Command, first.Command), s.Action, path, s.URL, s.Domain
		return r
	}
	for i := range checks {
		requests = append(requests, about(checks[i].Subject, checks[i].Subject.Path))
	}
	for i := range checks {
		if s := checks[i].Subject; s.Real != "" && s.Real != s.Path {
			requests, owners = append(requests, about(s, s.Real)), append(owners, i)
		}
	}
	return requests, owners
}

// guardSubjects returns all that this machine knows of what a call acts on: operands, and each spelling of a path.
func guardSubjects(j *Judgement) []guard.Subject {
	numbers := make(map[*project.Subject]int, len(j.Checks))
	for i := range j.Checks {
		numbers[j.Checks[i].Subject] = i
	}
	var subjects []guard.Subject
	for i := 1; i < len(j.Subjects); i++ { // the first is the call itself
		s := &j.Subjects[i]
		if s.Hold == project.Guarded || s.BareWord || s.Glob != "" || s.Hold != project.Checked && s.Ask != "" {
			continue // the server finds the last three in the command
		}
		sent := guard.Subject{
			Check: numbers[s], Scope: s.Scope, Command: s.Command, Action: s.Action, Path: cmp.Or(s.Real, s.Path), URL: s.URL, Domain: s.Domain,
			Hold: [...]string{project.Mentioned: guard.Mentioned, project.Suspected: guard.Suspected}[s.Hold], Recursive: s.Recursive, File: s.Recursive && !s.Tree,
		}
		if subjects = append(subjects, sent); s.Path == "" {
			continue
		}
		exact := sent.Path
		sent.Hold = cmp.Or(sent.Hold, guard.Mentioned) // an allow must match the real path, and a deny may match any
		for _, sent.Path = range append([]string{s.Path}, s.Aliases...) {
			if sent.Path != exact {
				subjects = append(subjects, sent)
			}
		}
	}
	return subjects
}

// identity is the same for a call and its identical retry, whatever the order of its keys.
func (c *call) identity() string {
	args := jsontext.Value(c.args.With())
	_ = args.Format(jsontext.ReorderRawObjects(true)) // it was valid when it was parsed
	sum := sha256.Sum256([]byte(digestOf([]string{c.request.Caller.ID, c.route.config.Target, c.subject.Scope, c.subject.ID}) + string(args)))
	return hex.EncodeToString(sum[:])
}

// guardLetsWatch reports whether the central server, if there is one, lets the caller read a resource, and so hear of its changes.
func (g *Gateway) guardLetsWatch(ctx context.Context, snap *snapshot, r *host.Request, entry *catalog.Entry) bool {
	if snap.guard == nil {
		return true
	}
	c := &call{
		g: g, request: r, ctx: ctx, start: time.Now(), snap: snap, route: snap.routes[entry.Namespace], judged: new(judged),
		subject: *NewCall(schema.ScopeResource, entry.ID, nil, r.Caller),
	}
	snap.project(&c.subject, &c.judged.Judgement)
	snap.decideLocally(&c.subject, nil, &c.judged.Judgement)
	decision := c.askGuard().Decision
	c.span.End(decision, "")
	return decision == audit.Allow
}
