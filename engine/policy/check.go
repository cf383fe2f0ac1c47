package policy

import (
	"cmp"
	"errors"
	"slices"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// inquiry is the state of one decision.
type inquiry struct {
	call    *project.Call
	history History
	verdict *Verdict
	env     *project.Env // made when a rule first needs it
	budget  int          // the directory entries that walks may still read

	subject   *project.Subject
	spellings []string

	ids              []int32
	unfolded, folded string
}

func (q *inquiry) begin(c *project.Call, h History, v *Verdict) {
	q.call, q.history, q.verdict, q.budget = c, h, v, maxWalkEntries
}

func (q *inquiry) end() {
	if q.env != nil {
		q.env.Release()
	}
	clear(q.spellings)
	*q = inquiry{ids: q.ids[:0], spellings: q.spellings[:0]}
}

// fold remembers its last answer, since several tables ask about one path.
func (q *inquiry) fold(p string) string {
	if p != q.unfolded {
		q.unfolded, q.folded = p, project.Fold(p)
	}
	return q.folded
}

// primary returns the spelling that an allow must match.
func primary(s *project.Subject) string {
	return cmp.Or(s.Real, s.Path, s.URL, s.Domain, s.Command)
}

// focus makes s the subject under inquiry.
func (q *inquiry) focus(s *project.Subject) {
	q.subject, q.spellings = s, append(q.spellings[:0], primary(s))
	switch {
	case s.Path != "" && s.Path != q.spellings[0]:
		q.spellings = append(q.spellings, s.Path)
	case s.Domain != "":
		q.spellings = appendHostSpellings(q.spellings, s)
	}
	q.spellings = append(q.spellings, s.Aliases...)
}

// draw adds a rule set's limit to the verdict, once.
func (q *inquiry) draw(set *ruleSet) {
	if v := q.verdict; set.limit != nil && !slices.ContainsFunc(v.Limits, func(l Limit) bool { return l.Key == set.limit.Key }) {
		v.Limits = append(v.Limits, *set.limit)
	}
}

// finding is a rule that bears on a subject.
type finding struct {
	*entry
	effect Decision
	detail string // how it bears, if not by matching the subject itself
	err    error  // of its when
}

// outranks reports whether f stops more than other, which may be empty.
func (f *finding) outranks(other *finding) bool {
	return f.entry != nil && (other.entry == nil || f.effect == Deny && other.effect != Deny)
}

func (f *finding) denies() bool { return f.entry != nil && f.effect == Deny }

// check decides one subject. A subject that needs no allow makes a check only if something stops it.
func (p *Policy) check(q *inquiry, s *project.Subject) (c Check, made bool) {
	q.focus(s)
	if reason := p.guard(q); reason != "" {
		return Check{Subject: s, Reason: reason, MatchedRule: "deny:gateway:protected"}, true
	}
	if s.Refuse != "" {
		return projected(s, Deny, s.Refuse), true
	}
	if s.Hold == project.Guarded {
		return c, false
	}
	sc := p.scopes[s.Scope]
	if sc == nil {
		sc = &noRules
	}
	stop := sc.stop(q, false)
	if sc.inherits != nil && !stop.denies() {
		if inherited := sc.inherits.stop(q, true); inherited.outranks(&stop) {
			stop = inherited
		}
	}
	if stop.denies() {
		return stopped(s, &stop), true
	}
	if s.Hold == project.Checked {
		return sc.permit(q, &stop), true
	}
	switch {
	case stop.entry != nil:
		return stopped(s, &stop), true
	case s.Ask != "":
		return projected(s, RequireApproval, s.Ask), true
	}
	return c, false
}

var noRules scope

// permit decides a subject that no rule denies. If ask is not empty, it is why a person must look.
func (sc *scope) permit(q *inquiry, ask *finding) Check {
	s := q.subject
	for _, set := range sc.blanket {
		if set.appliesTo(q.call.Caller) {
			q.draw(set)
		}
	}
	allow := sc.allow(q)
	switch asksOutright := ask.entry != nil && ask.detail == ""; {
	case allow.entry != nil && allow.effect == Deny:
		return stopped(s, &allow)
	case asksOutright, allow.entry != nil && ask.entry != nil:
		return stopped(s, ask)
	case allow.entry != nil && allow.effect == RequireApproval:
		return stopped(s, &allow)
	case allow.entry != nil && s.Ask != "":
		return projected(s, RequireApproval, s.Ask)
	case allow.entry != nil:
		return Check{Subject: s, Decision: Allow, Reason: "a rule allows it", MatchedRule: allow.ruleName(s), Pos: allow.rule.Pos}
	}
	// A doubt about what lies beneath a directory grants nothing: adding a deny must not turn a refusal into a question.
	if set := sc.asksByDefault(q.call.Caller); set != nil {
		q.draw(set)
		return Check{
			Subject: s, Decision: RequireApproval, Pos: set.pos, MatchedRule: "require_approval:" + s.Scope + ":default",
			Reason: "no rule allows " + s.String() + ", so a person must approve it",
		}
	}
	if s.Otherwise != "" && firstFor(sc.permissive, q.call.Caller) != nil {
		return projected(s, RequireApproval, s.Otherwise)
	}
	c := unmatched(s, &allow)
	if c.Doubt = s.Ask; ask.entry != nil {
		c.Doubt = stopped(s, ask).Reason
	}
	return c
}

// stop returns the first deny that bears on the subject, or else the first reason to ask.
func (sc *scope) stop(q *inquiry, deniesOnly bool) (found finding) {
	t, s := &sc.stops, q.subject
	if len(t.entries) == 0 {
		return found
	}
	deniesOnly = deniesOnly || s.Hold == project.Suspected
	for _, text := range q.spellings {
		if f := t.catch(q, text, deniesOnly); f.outranks(&found) {
			if found = f; f.effect == Deny {
				return found
			}
		}
	}
	if s.Path != "" && (s.Tree || s.Glob != "") {
		if f := t.beneath(q, deniesOnly, found.entry == nil); f.outranks(&found) {
			found = f
		}
	}
	return found
}

// catch holds one spelling against the table.
func (t *table) catch(q *inquiry, text string, deniesOnly bool) (found finding) {
	for _, i := range t.candidates(q, text) {
		e := &t.entries[i]
		r := e.rule
		if deniesOnly && r.effect != Deny || !r.concerns(q) || !e.matcher.catches(q, text) ||
			r.also != nil && !q.caughtBy(r.also) || r.spares(q, text) {
			continue
		}
		if f := e.apply(q); f.outranks(&found) {
			if found = f; f.effect == Deny {
				break
			}
		}
	}
	return found
}

// apply evaluates the conditions of a deny or approval rule that matches. One that fails counts against the call.
func (e *entry) apply(q *inquiry) finding {
	holds, err := e.rule.holds(q)
	switch {
	case errors.Is(err, project.ErrCaseVariant):
		return finding{entry: e, effect: Deny, err: err}
	case !holds && err == nil:
		return finding{}
	case e.rule.effect == RequireApproval && q.subject.Hold == project.Checked:
		q.draw(e.rule.set)
	}
	return finding{entry: e, effect: e.rule.effect, err: err}
}

// allow returns the first allow that covers the subject. Without one, the detail may say what came close.
func (sc *scope) allow(q *inquiry) (found finding) {
	t, s := &sc.allows, q.subject
	texts := [2]string{q.spellings[0]}
	if s.URL != "" {
		texts[1] = s.Domain
	}
	for n, text := range texts {
		if n > 0 && text == "" {
			break
		}
		for _, i := range t.candidates(q, text) {
			e := &t.entries[i]
			r := e.rule
			if found.effect == Allow && r.set.limit == nil || !r.concerns(q) || !e.matcher.covers(q, text) {
				continue
			}
			f := e.grant(q)
			switch {
			case f.entry == nil && found.entry == nil:
				found.detail = cmp.Or(found.detail, f.detail)
			case f.entry == nil:
			case f.effect == Deny:
				return f
			default:
				q.draw(r.set)
				if found.effect != Allow {
					found = f
				}
				if found.effect == Allow && !sc.limited {
					return found
				}
			}
		}
	}
	return found
}

// grant settles an allow whose pattern covers the subject.
func (e *entry) grant(q *inquiry) finding {
	r, s := e.rule, q.subject
	if r.also != nil && !slices.ContainsFunc(r.also, func(m matcher) bool { return m.covers(q, s.URL) }) {
		return finding{}
	}
	if detail := e.tooWide(s); detail != "" {
		return finding{detail: detail}
	}
	if q.caughtBy(r.except) {
		return finding{detail: "the rule that would allow it makes an exception of it"}
	}
	switch holds, err := r.holds(q); {
	case errors.Is(err, project.ErrCaseVariant):
		return finding{entry: e, effect: Deny, err: err}
	case err != nil:
		return finding{detail: "a rule allows it when " + r.when.String() + ", but " + err.Error()}
	case !holds:
		return finding{detail: r.unmet(q)}
	}
	if s.Tree && r.except != nil {
		return e.grantTree(q)
	}
	return finding{entry: e, effect: Allow}
}

// tooWide says why an allow that matches still does not reach the subject.
func (e *entry) tooWide(s *project.Subject) string {
	if g, ok := e.matcher.(*glob); ok && s.Tree && !g.wholeTree() {
		return "a rule allows the directory, but not everything beneath it"
	}
	if s.Scope != schema.ScopeNetwork && s.Scope != schema.ScopeBrowser || e.namesPrivate() {
		return ""
	}
	switch {
	case s.Domain == "":
		return "a URL without a host needs a rule that names its scheme"
	case isPrivate(s):
		return "it is a loopback, private or link-local address, which no wildcard allows"
	}
	return ""
}
