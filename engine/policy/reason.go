package policy

import (
	"errors"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// ruleName returns the check's MatchedRule.
func (f *finding) ruleName(s *project.Subject) string {
	switch {
	case s.Scope != schema.ScopeFilesystem && f.effect == f.rule.effect:
		return f.name
	case s.Scope != schema.ScopeFilesystem:
		return f.effect.Key() + ":" + s.Scope + ":" + f.written
	case f.effect == Allow && s.Action == project.Read: // the commonest two need no allocation
		return "allow:filesystem:read"
	case f.effect == Allow && s.Action == project.Write:
		return "allow:filesystem:write"
	}
	return f.effect.Key() + ":filesystem:" + s.Action
}

// stopped is the check for a subject that a rule denies or asks about.
func stopped(s *project.Subject, f *finding) Check {
	c := Check{Subject: s, Decision: f.effect, MatchedRule: f.ruleName(s), Pos: f.rule.Pos}
	if errors.Is(f.err, project.ErrCaseVariant) {
		c.Reason = f.err.Error()
		return c
	}
	if c.Reason = s.String() + " is denied"; f.effect == RequireApproval {
		c.Reason = s.String() + " needs a person's approval"
	}
	if f.detail != "" {
		c.Reason += ": " + f.detail
	} else {
		c.Reason += " by the rule for " + project.Quote(f.written)
	}
	switch {
	case f.err != nil:
		c.Reason += "; its condition " + f.rule.when.String() + " counts against the call, because " + f.err.Error()
	case f.rule.when != nil && f.rule.effect != Allow && f.rule.Message == "":
		c.Reason += ", which applies when " + f.rule.when.String()
	case len(f.rule.Conditions) > 0 && f.rule.effect != Allow && f.rule.Message == "":
		c.Reason += ", which applies after a call of " + f.rule.Conditions[0].RequirePrior.Value
	}
	if f.rule.Message != "" {
		c.Reason = f.rule.Message + " (" + c.Reason + ")"
	}
	return c
}

// projected is the check for a subject that its projection refuses or asks about.
func projected(s *project.Subject, d Decision, why string) Check {
	c := Check{Subject: s, Decision: d, Reason: why, MatchedRule: "deny:" + s.Scope + ":refused"}
	if d == RequireApproval {
		c.MatchedRule = "require_approval:" + s.Scope + ":unknown"
		if c.Reason = "a person must approve the call: " + why; primary(s) != "" {
			c.Reason = s.String() + " needs a person's approval: " + why
		}
	}
	if s.Pos != nil {
		c.Pos = *s.Pos
	}
	return c
}

// unmatched is the check for a subject that no rule allows.
func unmatched(s *project.Subject, nearest *finding) Check {
	c := Check{Subject: s, Unmatched: true, MatchedRule: "deny:" + s.Scope + ":default", Reason: "no rule allows " + s.String()}
	if nearest.detail != "" {
		c.Reason += ": " + nearest.detail
	} else {
		c.Reason += "; stay within what is allowed, or ask the user to add a rule in the " + s.Scope + " scope"
	}
	return c
}

// unmet says which of an allow's conditions does not hold.
func (r *rule) unmet(q *inquiry) string {
	if r.Message != "" {
		return r.Message
	}
	for _, c := range r.Conditions {
		if q.history == nil || !q.history.Prior(c.RequirePrior.Value, c.TimeWindow) {
			text := "it is allowed only after a call of " + c.RequirePrior.Value
			if c.TimeWindow > 0 {
				text += " within " + c.TimeWindow.String()
			}
			return text
		}
	}
	if r.when == nil {
		return ""
	}
	return "it is allowed only when " + r.when.String()
}
