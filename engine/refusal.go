package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/engine/audit"
	"vanzik.dev/mcp-gateway/engine/notify"
	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/engine/wire"
)

// refusal is why a call was not forwarded, or its result not relayed.
type refusal struct {
	// decision is audit.Deny unless it is set.
	decision     string
	rule, reason string
	// advice tells the model what it or a person can do next.
	advice                  string
	approvalID, approvalURL string
	retryAfter              time.Duration
	// inChecks is true if the call's checks already say this. Otherwise it overrules the first of them.
	inChecks bool
	// ran is true if the call may have had its effect.
	ran bool
}

// frame returns the refusal as a tool result that a model can act on, or for other methods as an error.
func (r refusal) frame(method string) wire.Frame {
	opening := "mcp-gateway refused this call, and it did not run: "
	switch {
	case r.ran:
		opening = "mcp-gateway: "
	case r.decision == audit.RequireApproval:
		opening = "This call needs a person's approval, and has not run: "
	}
	text := strings.TrimSpace(opening + strings.TrimSuffix(r.reason, ".") + ". " + r.advice)
	optional := func(s string) rawjson.Value {
		if s == "" {
			return nil
		}
		return rawjson.String(s)
	}
	decision := rawjson.Object(
		rawjson.F("decision", rawjson.String(cmp.Or(r.decision, audit.Deny))),
		rawjson.F("matched_rule", rawjson.String(r.rule)),
		rawjson.F("approval_id", optional(r.approvalID)),
		rawjson.F("approval_url", optional(r.approvalURL)),
	)
	if r.retryAfter > 0 {
		decision = decision.With(rawjson.F("retry_after_ms", rawjson.Int(r.retryAfter.Milliseconds()+1)))
	}
	meta := rawjson.Object(rawjson.F(wire.MetaDecision, decision))
	if method == wire.CallTool {
		return toolError(text, meta)
	}
	return wire.ErrorWith(wire.CodeRefused, text, meta)
}

func toolError(text string, meta rawjson.Value) wire.Frame {
	return wire.Frame{Result: rawjson.Object(
		rawjson.F("content", rawjson.Array(wire.TextBlock(text))), rawjson.F("isError", rawjson.Bool(true)), rawjson.F("_meta", meta),
	)}
}

// refuse records the refusal and answers the host with it.
func (c *call) refuse(r refusal) step {
	r.decision = cmp.Or(r.decision, audit.Deny)
	if c.remote != nil {
		c.remote.refusal = new(r)
	}
	if !c.completing() {
		checks := c.auditChecks()
		if len(checks) == 0 {
			checks = append(checks, audit.Check{Scope: c.subject.Scope})
		}
		if !r.inChecks {
			checks[0].Decision, checks[0].Reason, checks[0].MatchedRule = r.decision, r.reason, r.rule
		}
		for i := range checks {
			if checks[i].Decision == audit.RequireApproval {
				checks[i].ApprovalURL = cmp.Or(checks[i].ApprovalURL, r.approvalURL)
			}
		}
		c.recordRefusal(checks, r.decision, r.reason)
	}
	if cfg := c.snap.Config; r.decision == audit.Deny && notify.Wanted(cfg.Notifications, notify.Denial) {
		redactor := c.snap.Redactor
		c.g.notifier.Post(cfg.Notifications, notify.Event{
			Type: notify.Denial, Tool: redactor.Text(c.subject.ID), Principal: c.request.Caller.ID, Reason: redactor.Text(r.reason),
			Detail: c.shownArguments(), MatchedRule: redactor.Text(r.rule), CallID: c.audit.ID, ApprovalID: r.approvalID,
		})
	}
	c.g.log.Debug("refused", "tool", c.subject.ID, "rule", r.rule, "reason", r.reason)
	return c.answer(r.frame(c.request.Method))
}

// answer ends a call that was not forwarded. What it took is given back first, so that a retry finds it.
func (c *call) answer(reply wire.Frame) step {
	c.giveBack()
	c.request.Reply(reply, c.batch)
	return answered
}

func (c *call) recordRefusal(checks []audit.Check, decision, detail string) {
	c.recordChecks(checks)
	c.g.Audit.Outcome(&c.audit, audit.Outcome{Status: audit.StatusRefused, Detail: detail})
	_ = c.g.Audit.Flush() // the call is refused either way, and the log reports its own trouble
	c.g.telemetry.Decision(c.metricLabel(), decision)
	c.span.End(decision, "")
}

func (c *call) refuseByPolicy() step {
	deciding := c.judged.Deciding
	return c.refuse(refusal{
		rule: deciding.MatchedRule, reason: deciding.Reason, inChecks: true,
		advice: "Do not retry it or work around it; tell the user if it is needed.",
	})
}

func (c *call) refuseForStore(err error) step {
	c.g.log.Warn("a call was refused: its state cannot be reached", "tool", c.subject.ID, "error", err)
	return c.refuse(storeRefusal)
}

var storeRefusal = refusal{
	rule: "deny:store_unavailable", reason: "the gateway's state store is unavailable", advice: "Retry shortly.",
}

func (c *call) refuseForAudit(err error) step { return c.refuse(c.auditRefusal(err)) }

func (c *call) auditRefusal(err error) refusal {
	r := refusal{rule: "deny:audit_unavailable", reason: "the audit log cannot be written", advice: "Calls resume when it can; tell the user."}
	if c.request.Header == nil { // a remote caller has no business with this machine's paths
		r.reason = err.Error()
	}
	return r
}

func (c *call) refuseAsDown(namespace string, err error) step {
	reason := c.snap.describeFailure(namespace, err)
	if len(c.judged.Checks) > 0 {
		c.recordRefusal(c.auditChecks(), c.judged.Decision.String(), "the upstream is down: "+reason)
	}
	return c.answer(upstreamError(wire.CodeUpstreamDown, namespace, fmt.Sprintf("upstream %s is down, and the call did not run: %s", namespace, reason)))
}

func upstreamError(code int, namespace, message string) wire.Frame {
	reason := "upstream_failed"
	if code == wire.CodeUpstreamDown {
		reason = "upstream_down"
	}
	return wire.ErrorWith(code, message, rawjson.Object(
		rawjson.F("namespace", rawjson.String(namespace)), rawjson.F("reason", rawjson.String(reason)),
	))
}
