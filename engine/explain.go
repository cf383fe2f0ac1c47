package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/catalog"
	"vanzik.dev/mcp-gateway/engine/policy"
	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/wire"
	"vanzik.dev/mcp-gateway/schema"
)

// Question is a call that is only to be judged.
type Question struct {
	// Kind is tool (the default), prompt or resource.
	Kind string `json:"kind"`
	// Name is ns:name, or for a resource ns:uri. The spelling that hosts see, ns__name, will do.
	Name string `json:"name"`
	// Args is the text of a JSON object, or empty.
	Args string `json:"args"`
	// Principal is the caller. Default: local.
	Principal string `json:"principal"`
	// Prior lists calls that count as just made, and Flagged makes flagged() true.
	Prior   []string `json:"prior"`
	Flagged bool     `json:"flagged"`
}

// Explanation is how a table judges a call. It quotes the question, so it is no safer to print than that is.
type Explanation struct {
	Decision  policy.Decision `json:"decision"`
	Name      string          `json:"name"`
	Principal string          `json:"principal"`
	// Mapping is the file:line of what projected the arguments, if anything did.
	Mapping string           `json:"mapping,omitempty"`
	Checks  []ExplainedCheck `json:"checks"`
	// Screened are subjects that need no allow, such as a command's operands, and that no rule stopped.
	Screened []project.Subject `json:"screened,omitempty"`
	Limits   []ExplainedLimit  `json:"rate_limits,omitempty"`
	// Notes say what else bears on a real call.
	Notes []string `json:"notes,omitempty"`
}

// ExplainedCheck is one subject and the decision about it.
type ExplainedCheck struct {
	project.Subject
	// Description is the subject in a few words.
	Description string          `json:"description"`
	Decision    policy.Decision `json:"decision"`
	Reason      string          `json:"reason"`
	MatchedRule string          `json:"matched_rule"`
	// Source is the file:line:column of the rule or mapping that decided, if one did.
	Source string `json:"source,omitempty"`
	// Deciding is true of the one check whose decision is the call's.
	Deciding bool `json:"deciding"`
}

// ExplainedLimit is a budget that the call would draw on.
type ExplainedLimit struct {
	MaxRequests int    `json:"max_requests"`
	Window      string `json:"window"`
	Source      string `json:"source"`
}

// Explain judges a call as the pipeline would, and starts, spends and records nothing. An error is a mistake in the question.
func (t *Table) Explain(q Question) (*Explanation, error) {
	call, err := t.callOf(q)
	if err != nil {
		return nil, err
	}
	past := schema.Test{Flagged: q.Flagged}
	for _, name := range q.Prior {
		id, err := t.qualified(name)
		if err != nil {
			return nil, fmt.Errorf("a prior call: %w", err)
		}
		past.Prior = append(past.Prior, id)
	}
	var j Judgement
	t.project(call, &j)
	t.decideLocally(call, testHistory(past), &j)

	e := &Explanation{Decision: j.Decision, Name: call.ID, Principal: call.Caller.ID}
	checked := map[*project.Subject]bool{}
	for i := range j.Checks {
		check := &j.Checks[i]
		checked[check.Subject] = true
		e.Checks = append(e.Checks, ExplainedCheck{
			Subject: *check.Subject, Description: describe(check.Subject), Decision: check.Decision, Reason: check.Reason,
			MatchedRule: check.MatchedRule, Source: check.Pos.String(), Deciding: check == j.Deciding,
		})
	}
	for i := range j.Subjects {
		if s := &j.Subjects[i]; !checked[s] && s.Hold == project.Mentioned && !s.Compound && !s.BareWord {
			e.Screened = append(e.Screened, *s)
		}
	}
	for _, limit := range j.Limits {
		e.Limits = append(e.Limits, ExplainedLimit{limit.Max, limit.Window.String(), limit.Pos.String()})
	}
	if mapping := t.projector.MappingFor(call.Scope, call.ID); mapping != nil {
		e.Mapping = mapping.Pos.String()
	}
	e.Notes = t.notes(q, call, e)
	return e, nil
}

func describe(s *project.Subject) string {
	if s.Path+s.URL+s.Domain+s.Command == "" {
		return "the arguments"
	}
	return s.String()
}

func (t *Table) callOf(q Question) (*project.Call, error) {
	kinds := []catalog.Kind{catalog.Tool, catalog.Prompt, catalog.Resource}
	i := slices.IndexFunc(kinds, func(k catalog.Kind) bool { return k.String() == cmp.Or(q.Kind, "tool") })
	if i < 0 {
		return nil, fmt.Errorf("the kind is %s; it must be tool, prompt or resource", project.Quote(q.Kind))
	}
	id, err := t.qualified(q.Name)
	if err != nil {
		return nil, err
	}
	args, err := wire.ParseObject([]byte(q.Args))
	if err != nil {
		return nil, fmt.Errorf("the arguments cannot be read: %w", err)
	}
	return NewCall(kinds[i].Scope(), id, args, new(t.Config.Caller(cmp.Or(q.Principal, schema.LocalPrincipal)))), nil
}

// qualified returns a name as rules spell it.
func (t *Table) qualified(name string) (string, error) {
	if namespace, rest, _ := strings.Cut(name, ":"); namespace != "" && rest != "" {
		return name, nil
	}
	for _, namespace := range catalog.Prefixes(t.Config, name) {
		for _, separator := range []string{t.Config.Gateway.Separator, "__"} {
			if rest, ok := strings.CutPrefix(name, namespace+separator); ok && rest != "" {
				return namespace + ":" + rest, nil
			}
		}
	}
	return "", fmt.Errorf("%s must name its upstream, as in fs:read_text_file", project.Quote(name))
}

func (t *Table) notes(q Question, call *project.Call, e *Explanation) (notes []string) {
	cfg := t.Config
	switch u := cfg.Upstreams[call.Namespace]; {
	case u == nil:
		notes = append(notes, "a real call would fail: "+NoSuchUpstream(cfg, call.Namespace).Error())
	case !u.Enabled:
		notes = append(notes, "a real call would fail: upstream "+call.Namespace+" is not enabled")
	}
	if id := call.Caller.ID; id != schema.LocalPrincipal && id != schema.AnonymousPrincipal && cfg.Principals[id] == nil {
		notes = append(notes, "the config has no principal "+project.Quote(id))
	}
	switch {
	case cfg.Gateway.PolicyMode == schema.PolicyFast:
		notes = append(notes, "policy_mode is fast, so only the name is held against the rules")
	case e.Mapping == "" && call.Scope != schema.ScopeResource && len(call.Args) > len(wire.Empty):
		notes = append(notes, "no preset or tool_scope_map entry matches, so the arguments are not checked as paths, URLs or commands")
	}
	if t.UsesHistory() && len(q.Prior) == 0 && !q.Flagged {
		notes = append(notes, "some rules depend on earlier calls or flagged results, and this supposes that there were none")
	}
	if cfg.Guard.URL != "" && e.Decision != policy.Deny {
		notes = append(notes, "the central server also decides a real call, and was not asked")
	}
	return notes
}

// NoSuchUpstream says that a namespace is not in the config, and which one may have been meant.
func NoSuchUpstream(cfg *schema.Config, namespace string) error {
	message := "there is no upstream " + project.Quote(namespace)
	if near := schema.Nearest(namespace, slices.Sorted(maps.Keys(cfg.Upstreams)), 1); len(near) > 0 {
		return fmt.Errorf("%s; did you mean %s?", message, near[0])
	}
	return fmt.Errorf("%s in the config", message)
}
