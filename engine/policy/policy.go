// Package policy decides the subjects of a call by the config's rules.
//
// [Compile] indexes the rules, and [Policy.Decide] gives a [Verdict]. Rules
// that stop a call catch every spelling of a subject; rules that allow one
// must cover what the server will really act on.
package policy

import (
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/project/pattern"
	"vanzik.dev/mcp-gateway/schema"
)

// Policy is the compiled rules. It is immutable and safe for concurrent use.
type Policy struct {
	projector   *project.Projector
	scopes      map[string]*scope
	protected   []protectedTree
	usesHistory bool
	central     bool // a guard decides what no rule matches
}

// Decide fills v with the decision about the call whose subjects are given. The history may be nil.
// It changes nothing: the caller spends v.Limits and records the call if it goes ahead.
func (p *Policy) Decide(c *project.Call, subjects []project.Subject, history History, v *Verdict) {
	v.Checks, v.Limits = v.Checks[:0], v.Limits[:0]
	q := &v.inquiry
	q.begin(c, history, v)
	defer q.end()
	for i := range subjects {
		if check, made := p.check(q, &subjects[i]); made {
			v.Checks = append(v.Checks, check)
		}
	}
	if len(v.Checks) == 0 {
		v.Checks = append(v.Checks, Check{
			Subject: &project.Subject{Scope: c.Scope, Command: c.ID}, MatchedRule: "deny:gateway:refused",
			Reason: "the call names nothing that could be checked",
		})
	}
	v.Deciding = &v.Checks[0]
	for i := range v.Checks {
		if v.Checks[i].weight() > v.Deciding.weight() {
			v.Deciding = &v.Checks[i]
		}
	}
	if p.usesHistory && v.Deciding.Decision == Allow {
		// A prior can open a rule as well as close it, so a guess about one allows nothing.
		if h, ok := history.(interface{ Unsure() bool }); ok && h.Unsure() {
			v.Deciding.Decision, v.Deciding.MatchedRule = RequireApproval, "require_approval:gateway:history"
			v.Deciding.Reason = "the rules depend on earlier calls that the gateway no longer remembers in full, so a person must approve"
		}
	}
	v.Decision = v.Deciding.Decision
}

// UsesHistory reports whether any rule looks at earlier calls or flagged results.
func (p *Policy) UsesHistory() bool { return p.usesHistory }

// Listable reports whether the caller could ever be allowed, or asked about, the tool, prompt or resource
// with this id. The id may be ns:*, for any of a namespace, or a resource's URI template.
func (p *Policy) Listable(caller *schema.Caller, scopeName, id string) bool {
	if m := p.projector.MappingFor(scopeName, id); m != nil && m.Refuse != "" {
		return false
	}
	sc := p.scopes[scopeName]
	if sc == nil {
		return p.central
	}
	template := ""
	if before, _, ok := strings.Cut(id, "{"); ok && scopeName == schema.ScopeResource {
		template = before + "*"
	} else if strings.HasSuffix(id, ":*") {
		template = id
	}
	q := &inquiry{call: &project.Call{Caller: caller}, subject: &project.Subject{Scope: scopeName, Command: id}}
	possible := p.central || sc.asksByDefault(caller) != nil
	for _, t := range []*table{&sc.stops, &sc.allows} {
		for _, i := range t.candidates(q, id) {
			e := &t.entries[i]
			r := e.rule
			if !r.set.appliesTo(caller) || !e.matcher.covers(q, id) || r.spares(q, id) {
				continue
			}
			if r.effect != Deny {
				possible = true
			} else if !r.conditional() && (template == "" || len(r.except) == 0) {
				return false
			}
		}
	}
	return possible || template != "" && sc.letsThrough(template, func(set *ruleSet) bool { return set.appliesTo(caller) })
}

// letsThrough reports whether one of the chosen sets allows, or asks about, some name that the wildcard stands for.
func (sc *scope) letsThrough(wildcard string, chosen func(*ruleSet) bool) bool {
	matches := func(e entry) bool {
		text, ok := e.matcher.(textPattern)
		return ok && e.rule.effect != Deny && chosen(e.rule.set) && overlap(string(text), wildcard)
	}
	return sc != nil && (slices.ContainsFunc(sc.defaults, chosen) ||
		slices.ContainsFunc(sc.allows.entries, matches) || slices.ContainsFunc(sc.stops.entries, matches))
}

// overlap reports whether some text may match both patterns.
func overlap(a, b string) bool {
	if strings.Contains(a, "*") && strings.Contains(b, "*") {
		return pattern.Overlap(a, b)
	}
	return schema.Match(a, b) || schema.Match(b, a)
}

// ArgumentsRead returns the top-level arguments that the call's subjects and the rules' conditions depend on, or all.
// Case variants of these keys need no separate refusal: projections and conditions refuse them as they read.
func (p *Policy) ArgumentsRead(c *project.Call) (keys []string, all bool) {
	keys, all = p.projector.ArgumentsRead(c)
	for _, sc := range p.scopes {
		for _, r := range sc.withWhen {
			if r.set.appliesTo(c.Caller) {
				read, whole := r.when.Arguments()
				keys, all = append(keys, read...), all || whole
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), all
}
