package policy

import (
	"cmp"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

func isMCPScope(name string) bool {
	return name == schema.ScopeTool || name == schema.ScopePrompt || name == schema.ScopeResource
}

// lint reports what compiles but cannot have been meant.
func (c *compiler) lint() {
	uses := c.projector.ScopeUses()
	c.lintScopeNames(uses)
	c.lintProjectedScopes(uses)
	c.lintMappings()
	for name, sc := range c.scopes {
		c.lintDeadAllows(name, sc)
		for _, t := range []*table{&sc.stops, &sc.allows} {
			for i := range t.entries {
				c.lintPattern(name, &t.entries[i])
			}
		}
	}
	if !c.central {
		c.lintUpstreams()
	}
}

// reachedScopes returns the scopes in which a call of this config can have a subject.
func (c *compiler) reachedScopes(uses []project.ScopeUse) map[string]bool {
	reached := map[string]bool{}
	for _, use := range uses {
		reached[use.Scope] = true
		reached[schema.ScopeShell] = reached[schema.ScopeShell] || use.Conventional
	}
	for _, u := range c.cfg.Upstreams {
		if u.Sandbox != nil {
			reached[schema.ScopeNetwork] = true
		}
	}
	files := reached[schema.ScopeShell] || reached[schema.ScopeNetwork] || reached[schema.ScopeBrowser]
	reached[schema.ScopeNetwork] = files
	reached[schema.ScopeFilesystem] = reached[schema.ScopeFilesystem] || files || c.scopes[schema.ScopeResource] != nil
	return reached
}

func (c *compiler) lintScopeNames(uses []project.ScopeUse) {
	reached := c.reachedScopes(uses)
	known := append(project.BuiltinScopes(), slices.Sorted(maps.Keys(reached))...)
	for i := range c.cfg.Rules {
		for _, scope := range c.cfg.Rules[i].Scope {
			name, pos := scope.Value, cmp.Or(scope.Pos, c.cfg.Rules[i].Pos)
			meant := ""
			if project.IsCustomScope(name) && !reached[name] {
				meant = meantScope(name, known)
			}
			switch {
			case isMCPScope(name):
			case meant != "":
				c.diags.Errorf(pos, "there is no scope %q, and nothing projects to it; did you mean %q?", name, meant)
			case c.cfg.Gateway.PolicyMode == schema.PolicyFast:
				c.diags.Warnf(pos, "policy_mode is fast, which ignores these %s rules; use strict, or remove them", name)
			case reached[name] || len(c.cfg.Upstreams) == 0: // without upstreams, it may be deciding for other gateways
			case name == schema.ScopeBrowser && len(c.cfg.Rules[i].Scope) > 1:
			default:
				c.diags.Warnf(pos, "these rules never match a tool call, because nothing projects to the %s scope; "+
					"give an upstream a preset, or add a tool_scope_map entry", name)
			}
		}
	}
	for _, use := range uses {
		if project.IsCustomScope(use.Scope) && c.scopes[use.Scope] == nil {
			if near := schema.Nearest(use.Scope, project.BuiltinScopes(), 1); len(near) > 0 {
				c.diags.Errorf(cmp.Or(use.Mapping.Scope.Pos, use.Mapping.Pos), "there is no scope %q, and no rule names it; did you mean %q?", use.Scope, near[0])
			}
		}
	}
}

// meantScope returns the scope that name is a misspelling or a common short form of, or "".
func meantScope(name string, known []string) string {
	switch strings.ToLower(name) {
	case "fs", "file", "files":
		return schema.ScopeFilesystem
	case "tool", "tools", "mcp":
		return schema.ScopeTool
	case "prompt", "prompts":
		return schema.ScopePrompt
	case "resource", "resources":
		return schema.ScopeResource
	case "net":
		return schema.ScopeNetwork
	}
	if near := schema.Nearest(name, known, 1); len(near) > 0 {
		return near[0]
	}
	return ""
}

// lintProjectedScopes finds the scopes in which every check is bound to be denied.
func (c *compiler) lintProjectedScopes(uses []project.ScopeUse) {
	if c.central || c.cfg.Gateway.PolicyMode == schema.PolicyFast {
		return
	}
	warned := map[string]bool{"": true}
	for _, use := range uses {
		if sc := c.scopes[use.Scope]; warned[use.Scope] || sc != nil && len(sc.permissive) > 0 {
			continue
		}
		pos, id := use.Mapping.Pos, use.Mapping.Pattern.Value
		namespace, _, _ := strings.Cut(id, ":")
		if u := c.cfg.Upstreams[namespace]; u != nil && strings.HasPrefix(pos.File, "preset ") {
			// A preset covers tools and options that its user may never want.
			if pos = u.Preset.Pos; !u.Enabled || !use.Always || !c.mayAllow(id) {
				continue
			}
		}
		warned[use.Scope] = true
		c.diags.Warnf(pos, "%s projects to the %s scope, which has no rules that allow anything, so such calls are denied; add a rule set with scope: %[2]s",
			id, use.Scope)
	}
}

// mayAllow reports whether anyone may be allowed, or asked about, some tool that matches the pattern.
func (c *compiler) mayAllow(wildcard string) bool {
	return c.scopes[schema.ScopeTool].letsThrough(wildcard, func(*ruleSet) bool { return true })
}

func (c *compiler) lintUpstreams() {
	// Most patterns name their namespace, which spares a pass over all rules for each upstream.
	named := map[string]bool{}
	for name, sc := range c.scopes {
		if isMCPScope(name) {
			for _, t := range []*table{&sc.stops, &sc.allows} {
				for _, e := range t.entries {
					namespace, _, _ := strings.Cut(e.written, ":")
					named[namespace] = named[namespace] || e.rule.effect != Deny
				}
			}
		}
	}
	for namespace, u := range c.cfg.Upstreams {
		if u.Enabled && !named[namespace] && !slices.ContainsFunc([]string{schema.ScopeTool, schema.ScopePrompt, schema.ScopeResource}, func(name string) bool {
			return c.scopes[name].letsThrough(namespace+":*", func(*ruleSet) bool { return true })
		}) {
			c.diags.Warnf(u.Pos, "no rule allows anything of upstream %q, so all its calls are denied; add {scope: mcp_tool, allow: [\"%[1]s:*\"]} under rules", namespace)
		}
	}
}

func (c *compiler) lintMappings() {
	for i := range c.cfg.ToolScopeMap {
		m := &c.cfg.ToolScopeMap[i]
		id, kind := m.Pattern.Value, schema.ScopeTool
		if m.Kind == "prompt" {
			kind = schema.ScopePrompt
		}
		c.lintName(id, m.Pos)
		if first := c.projector.MappingFor(kind, id); first != nil && first != m {
			c.diags.Warnf(m.Pos, "this mapping never matches: %q at %s comes first; move this one before it", first.Pattern.Value, first.Pos)
			continue
		}
		namespaces := []string{id[:max(strings.IndexByte(id, ':'), 0)]}
		if namespaces[0] == "" || strings.Contains(namespaces[0], "*") {
			namespaces = slices.Sorted(maps.Keys(c.cfg.Upstreams))
		}
		for _, namespace := range namespaces {
			u := c.cfg.Upstreams[namespace]
			if u == nil {
				continue
			}
			if at := slices.IndexFunc(u.PresetMappings, func(p schema.Mapping) bool {
				// Where the preset projects nothing, a mapping of the user's own can only know more.
				projects := len(p.Project) > 0 || p.Scope.Value != "" || p.Refuse != ""
				return projects && p.Kind == m.Kind && schema.Match(id, p.Pattern.Value)
			}); at >= 0 {
				c.diags.Warnf(m.Pos, "this mapping shadows the %s preset, whose projection of %s is no longer used; remove or narrow it if that is not meant",
					u.Preset.Value, u.PresetMappings[at].Pattern.Value)
			}
		}
	}
}

// lintName finds a pattern on ns:name that no name has the form of.
func (c *compiler) lintName(pattern string, pos schema.Pos) {
	namespace, _, qualified := strings.Cut(pattern, ":")
	switch before, after, asHostsSee := strings.Cut(pattern, "__"); {
	case hasAlternatives(pattern):
		c.diags.Warnf(pos, "%q never matches: {a,b} gives alternatives only in paths; list each name", pattern)
	case !qualified && asHostsSee && (c.cfg.Upstreams[before] != nil || !strings.Contains(pattern, "*")):
		c.diags.Warnf(pos, "%q never matches: rules spell a name with a colon; write \"%s:%s\"", pattern, before, after)
	case !qualified && !c.mayBeginName(pattern):
		c.diags.Warnf(pos, "%q never matches: a name begins with its namespace; write \"*:%[1]s\" for any upstream", pattern)
	case qualified && len(c.cfg.Upstreams) > 0 && c.cfg.Upstreams[namespace] == nil && namespace != "gateway" && !strings.Contains(namespace, "*"):
		c.diags.Warnf(pos, "%q never matches: there is no upstream %q%s", pattern, namespace, didYouMean(namespace, slices.Collect(maps.Keys(c.cfg.Upstreams))))
	}
}

func hasAlternatives(pattern string) bool {
	_, rest, _ := strings.Cut(pattern, "{")
	inside, _, closed := strings.Cut(rest, "}")
	return closed && strings.Contains(inside, ",")
}

// mayBeginName reports whether a * in a pattern without a colon can stand for the colon.
func (c *compiler) mayBeginName(pattern string) bool {
	head, _, starred := strings.Cut(pattern, "*")
	for namespace := range c.cfg.Upstreams {
		if starred && strings.HasPrefix(namespace, head) {
			return true
		}
	}
	return starred && len(c.cfg.Upstreams) == 0
}

func (c *compiler) lintPattern(scopeName string, e *entry) {
	if isMCPScope(scopeName) {
		c.lintName(e.written, e.rule.Pos)
	}
	for _, condition := range e.rule.Conditions {
		c.lintName(condition.RequirePrior.Value, cmp.Or(condition.RequirePrior.Pos, e.rule.Pos))
	}
	if g, ok := e.matcher.(*glob); ok && e.rule.effect != Allow && !g.foreign && len(g.exact.segments) == 0 && !slices.Equal(e.rule.actions, []string{project.Delete}) {
		if info, err := os.Stat(g.exact.root); err == nil && info.IsDir() {
			c.diags.Warnf(e.rule.Pos, "%q names a directory, but not the files in it; end it with /**", e.written)
		}
	}
	if p, ok := e.matcher.(*commandPattern); ok && p.compound && e.rule.effect == Allow {
		c.diags.Warnf(e.rule.Pos, "%q never matches: each command of a line is allowed by itself, and a redirection by the filesystem rules; list the commands one by one", e.written)
	}
}

// lintDeadAllows finds each allow that a rule without conditions overrides for everyone whom it concerns.
func (c *compiler) lintDeadAllows(scopeName string, sc *scope) {
	if len(sc.stops.entries) == 0 {
		return
	}
	q := &inquiry{call: &project.Call{}}
	blamed := map[*rule]bool{}
	for i := range sc.allows.entries {
		allow := &sc.allows.entries[i]
		s, ok := allow.widest(scopeName)
		if !ok {
			continue
		}
		q.focus(&s)
		stop := sc.stops.overriding(q, allow)
		switch {
		case stop == nil:
		case stop.rule.effect == RequireApproval:
			c.diags.Warnf(allow.rule.Pos, "the allow for %q is dead: require_approval for %q at %s wins over it; give that rule an except",
				allow.written, stop.written, stop.rule.Pos)
		case strings.Trim(stop.written, "*:/") != "":
			c.diags.Warnf(allow.rule.Pos, "the allow for %q is dead: the deny for %q at %s always wins; give that deny an except",
				allow.written, stop.written, stop.rule.Pos)
		case !blamed[stop.rule]:
			blamed[stop.rule] = true
			c.diags.Warnf(stop.rule.Pos, "deny always wins, so %q blocks everything and the allows, such as the one at %s, are dead; "+
				"remove it, since deny is already the default", stop.written, allow.rule.Pos)
		}
	}
}

// widest returns the allow's pattern as a subject: a pattern that matches it, stars and all, matches all that it does.
func (e *entry) widest(scopeName string) (s project.Subject, ok bool) {
	s.Scope = scopeName
	switch m := e.matcher.(type) {
	case textPattern:
		s.Command = string(m)
	case *commandPattern:
		s.Command = m.text
	case hostPattern:
		s.Domain = string(m)
	case *urlPattern:
		s.Domain, s.URL = string(m.host), m.scheme+"://"+project.HostPort(m.scheme, string(m.host), m.port)+m.rest
	case addressRange:
		s.Addr = netip.Prefix(m).Addr()
		s.Domain = s.Addr.String()
	case *glob:
		s.Path, s.Tree = m.exact.root, len(m.exact.segments) > 0
		if s.Path == "" {
			s.Path = "/"
		}
		return s, !m.foreign && !m.resolved
	}
	return s, primary(&s) != ""
}

// overriding returns a rule of the table that always applies where the allow does.
func (t *table) overriding(q *inquiry, allow *entry) *entry {
	for _, text := range q.spellings {
		for _, i := range t.candidates(q, text) {
			e := &t.entries[i]
			r, a := e.rule, allow.rule
			if r.conditional() || r.except != nil || r.also != nil || !subsumes(r.actions, a.actions) ||
				!subsumes(r.set.principals, a.set.principals) || !e.matcher.covers(q, text) {
				continue
			}
			if g, ok := e.matcher.(*glob); ok && q.subject.Tree && !g.wholeTree() {
				continue
			}
			if allowed, ok := allow.matcher.(addressRange); ok {
				if denied, ok := e.matcher.(addressRange); !ok || netip.Prefix(denied).Bits() > netip.Prefix(allowed).Bits() {
					continue
				}
			}
			return e
		}
	}
	return nil
}

// subsumes reports whether wide has all of narrow. A nil list stands for everything.
func subsumes(wide, narrow []string) bool {
	return wide == nil || narrow != nil && !slices.ContainsFunc(narrow, func(s string) bool { return !slices.Contains(wide, s) })
}
