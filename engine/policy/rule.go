package policy

import (
	"net/netip"
	"slices"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/project/pattern"
	"vanzik.dev/mcp-gateway/schema"
)

// matcher is one pattern of a rule. The text is one spelling of the inquiry's subject.
type matcher interface {
	// file enters the matcher in the table's indexes.
	file(t *table, id int32)
	// covers is the narrow reading, by which a call is let through.
	covers(q *inquiry, text string) bool
	// catches is the wide reading, by which a call is stopped.
	catches(q *inquiry, text string) bool
}

// textPattern matches a name or a custom scope's subject.
type textPattern string

func (p textPattern) file(t *table, id int32)              { t.index.Add(string(p), id) }
func (p textPattern) covers(_ *inquiry, text string) bool  { return schema.Match(string(p), text) }
func (p textPattern) catches(_ *inquiry, text string) bool { return schema.Match(string(p), text) }

// ruleSet is what the rules of one set share.
type ruleSet struct {
	principals []string // nil: everyone
	limit      *Limit
	pos        schema.Pos
}

func (s *ruleSet) appliesTo(caller *schema.Caller) bool {
	if s.principals == nil {
		return true
	}
	return caller != nil && slices.ContainsFunc(caller.Names, func(name string) bool { return slices.Contains(s.principals, name) })
}

// rule is one rule of the config, in one of its set's scopes.
type rule struct {
	*schema.Rule
	effect  Decision
	set     *ruleSet
	actions []string  // nil: all
	also    []matcher // URL patterns beside a domain or cidr: one of them must match too
	except  []matcher
	when    *project.Expr
}

func (r *rule) conditional() bool { return r.when != nil || len(r.Conditions) > 0 }

// concerns reports whether the rule is about this caller and this action.
func (r *rule) concerns(q *inquiry) bool {
	return r.set.appliesTo(q.call.Caller) && r.coversAction(q.subject.Action)
}

func (r *rule) coversAction(action string) bool {
	return r.actions == nil || slices.ContainsFunc(r.actions, func(p string) bool { return schema.Match(p, action) })
}

// spares reports whether an exception, read narrowly, takes the subject out of the rule.
func (r *rule) spares(q *inquiry, text string) bool {
	if q.subject.Path == "" {
		text = primary(q.subject)
	}
	return slices.ContainsFunc(r.except, func(m matcher) bool { return m.covers(q, text) })
}

// caughtBy reports whether one of the matchers catches some spelling of the subject.
func (q *inquiry) caughtBy(matchers []matcher) bool {
	for _, m := range matchers {
		for _, text := range q.spellings {
			if m.catches(q, text) {
				return true
			}
		}
	}
	return false
}

// holds evaluates the rule's conditions.
func (r *rule) holds(q *inquiry) (bool, error) {
	for i := range r.Conditions {
		if c := &r.Conditions[i]; q.history == nil || !q.history.Prior(c.RequirePrior.Value, c.TimeWindow) {
			return false, nil
		}
	}
	if r.when == nil {
		return true, nil
	}
	if q.env == nil {
		q.env = project.NewEnv(q.call, q.history)
	}
	return r.when.Holds(q.env, q.subject)
}

// entry is one pattern of one rule.
type entry struct {
	rule    *rule
	matcher matcher
	name    string // the check's MatchedRule, except in the filesystem scope
	written string // the pattern as the config has it
}

// table finds the few entries that may match a text.
type table struct {
	entries []entry
	index   pattern.Index
	roots   pattern.Trie // path globs, by the folded directory that all their matches lie in, with a final slash
	ranges  map[netip.Prefix][]int32
	lengths []int // of the prefixes in ranges
}

func (t *table) add(e entry) {
	e.matcher.file(t, int32(len(t.entries)))
	t.entries = append(t.entries, e)
}

// candidates returns, in the config's order, the entries that may match text. The next call overwrites them.
func (t *table) candidates(q *inquiry, text string) []int32 {
	if len(t.entries) == 0 {
		return nil
	}
	ids := q.ids[:0]
	switch s := q.subject; {
	case s.Path != "":
		ids = t.index.Lookup(ids, q.fold(text))
		if text[0] != '/' { // an operand in an unknown directory still meets **/name
			ids = t.index.Lookup(ids, "/"+q.fold(text))
		}
	case s.Scope == schema.ScopeShell:
		ids = t.index.Lookup(ids, text)
		for _, reading := range s.Operands {
			if text == s.Command && reading != text {
				ids = t.index.Lookup(ids, reading)
			}
		}
	default:
		ids = t.index.Lookup(ids, text)
		if t.ranges != nil {
			ids = t.inRange(ids, text)
		}
	}
	if len(ids) > 1 {
		slices.Sort(ids)
		ids = slices.Compact(ids)
	}
	q.ids = ids
	return ids
}

// scope holds the rules of one scope.
type scope struct {
	stops, allows table // deny and require_approval; allow
	inherits      *scope
	defaults      []*ruleSet // with default: require_approval
	blanket       []*ruleSet // with a limit, and no rule that lets anything through
	permissive    []*ruleSet // with a rule or a default that lets something through
	withWhen      []*rule
	limited       bool // some allow or approval rule has a limit
}

func firstFor(sets []*ruleSet, caller *schema.Caller) *ruleSet {
	for _, set := range sets {
		if set.appliesTo(caller) {
			return set
		}
	}
	return nil
}

func (sc *scope) asksByDefault(caller *schema.Caller) *ruleSet { return firstFor(sc.defaults, caller) }
