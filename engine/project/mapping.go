package project

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

type mapping struct {
	*schema.Mapping
	kind        string // schema.ScopeTool or ScopePrompt
	projections []projection
}

// field is the kind of value that a projection gives.
type field uint8

const (
	fieldNone field = iota // a custom scope's action by itself
	fieldPath
	fieldURL
	fieldDomain
	fieldCommand
)

// projection yields the subjects of one field. An entry with several fields compiles to one of these for each.
type projection struct {
	scope                          string
	field                          field
	value, action, when, recursive *Expr
	optional                       bool
	pos                            *schema.Pos
}

// Compile compiles the config's mappings and presets. The Projector is usable only if there are no errors.
func Compile(cfg *schema.Config) (*Projector, schema.Diagnostics) {
	var diags schema.Diagnostics
	p := &Projector{
		fast:  cfg.Gateway.PolicyMode == schema.PolicyFast,
		here:  thisMachine(),
		sites: make(map[string]*site, len(cfg.Upstreams)),
		exprs: map[exprKey]*Expr{},
	}
	for i := range cfg.ToolScopeMap {
		p.compileMapping(&cfg.ToolScopeMap[i], &diags)
	}
	for _, namespace := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
		u := cfg.Upstreams[namespace]
		s := p.here.of(u)
		p.sites[namespace] = s
		if u.BaseDir != "" && len(u.Unset) == 0 {
			var err error
			if s.baseDir, err = s.absolute(u.BaseDir, ""); err != nil {
				diags.Errorf(u.Pos, "base_dir of %s must be an absolute path, or begin with ~/", namespace)
			}
		}
		for i := range u.PresetMappings {
			// Presets are tested, so their expressions wait for their first use and start-up does not pay for them.
			p.compileMapping(&u.PresetMappings[i], nil)
		}
	}
	return p, diags
}

// compileMapping reports mistakes to diags. If that is nil, it leaves expressions to be compiled when they are needed.
func (p *Projector) compileMapping(source *schema.Mapping, diags *schema.Diagnostics) {
	m := &mapping{Mapping: source, kind: schema.ScopeTool}
	if source.Kind == "prompt" {
		m.kind = schema.ScopePrompt
	}
	for i := range source.Project {
		m.projections = p.compileProjection(m.projections, &source.Project[i], source.Scope.Value, diags)
	}
	p.index.Add(source.Pattern.Value, int32(len(p.mappings)))
	p.mappings = append(p.mappings, m)
}

func (p *Projector) compileProjection(dst []projection, source *schema.Projection, inherited string, diags *schema.Diagnostics) []projection {
	compile := func(text schema.Text, kind exprKind) *Expr {
		if text.Value == "" {
			return nil
		}
		key := exprKey{text.Value, kind}
		e := p.exprs[key]
		if e == nil {
			e = newExpr(key)
			p.exprs[key] = e
		}
		if diags != nil {
			if err := e.compile(); err != nil {
				diags.Errorf(cmp.Or(text.Pos, source.Pos), "%v", err)
			}
		}
		return e
	}
	errorf := func(pos schema.Pos, format string, args ...any) {
		if diags != nil {
			diags.Errorf(cmp.Or(pos, source.Pos), format, args...)
		}
	}
	shared := projection{
		action:    compile(source.Action, exprAction),
		when:      compile(source.When, exprFlag),
		recursive: compile(source.Recursive, exprFlag),
		optional:  source.Optional,
		pos:       &source.Pos,
	}
	declared, before := cmp.Or(source.Scope.Value, inherited), len(dst)
	for i, text := range [...]schema.Text{fieldPath: source.Path, fieldURL: source.URL, fieldDomain: source.Domain, fieldCommand: source.Command} {
		if text.Value == "" {
			continue
		}
		one := shared
		one.field, one.value = field(i), compile(text, exprValue)
		one.scope = one.field.scopeUnder(declared)
		if source.Scope.Value != "" && one.scope != declared || one.scope != declared && IsCustomScope(declared) {
			errorf(text.Pos, "scope %s has no %s; give this entry scope: %s, or use the scope's own field", declared, one.field, one.scope)
		}
		if one.field == fieldPath && one.action != nil {
			if word, ok := one.action.constant.(string); ok && !isFileAction(word) {
				errorf(source.Action.Pos, "unknown filesystem action %q; use read, write or delete", word)
			}
		}
		dst = append(dst, one)
	}
	if len(dst) > before {
		return dst
	}
	if shared.action == nil || !IsCustomScope(declared) {
		errorf(source.Pos, "this projection gives nothing to check; add path, url, domain or command")
		return dst
	}
	shared.scope = declared
	return append(dst, shared)
}

func (f field) String() string {
	return [...]string{"action", "path", "url", "domain", "command"}[f]
}

// scopeUnder returns the scope of the field's subjects in a mapping that declares the given one.
func (f field) scopeUnder(declared string) string {
	switch {
	case f == fieldPath:
		return schema.ScopeFilesystem
	case f == fieldCommand && (IsCustomScope(declared) || strings.HasPrefix(declared, "mcp_")):
		return declared
	case f == fieldCommand:
		return schema.ScopeShell
	case declared == schema.ScopeBrowser:
		return declared
	}
	return schema.ScopeNetwork
}

// BuiltinScopes returns the names of the scopes that the gateway defines.
func BuiltinScopes() []string {
	return []string{
		schema.ScopeTool, schema.ScopePrompt, schema.ScopeResource,
		schema.ScopeFilesystem, schema.ScopeNetwork, schema.ScopeBrowser, schema.ScopeShell,
	}
}

// IsCustomScope reports whether scope is a name of the user's own.
func IsCustomScope(scope string) bool {
	return scope != "" && !slices.Contains(BuiltinScopes(), scope)
}

// ScopeUse is a mapping that projects to a scope.
type ScopeUse struct {
	Scope   string
	Mapping *schema.Mapping
	// Conventional says that arguments of any kind may be found, and Always that every call has a subject in the scope.
	Conventional, Always bool
}

// ScopeUses lists what the mappings and presets project to, in order of precedence.
func (p *Projector) ScopeUses() (uses []ScopeUse) {
	for _, m := range p.mappings {
		if m.conventional() {
			uses = append(uses, ScopeUse{m.Scope.Value, m.Mapping, true, true})
		}
		for _, one := range m.projections {
			if one.when == nil || one.when.constant != false {
				uses = append(uses, ScopeUse{one.scope, m.Mapping, false, !one.optional && one.when == nil})
			}
		}
	}
	return uses
}

// MappingFor returns the mapping that decides a tool's or a prompt's subjects, or nil.
func (p *Projector) MappingFor(scope, id string) *schema.Mapping {
	if m := p.mapping(scope, id); m != nil {
		return m.Mapping
	}
	return nil
}

// conventional reports whether the mapping relies on conventional argument names.
// One that only asks or refuses, and names no scope, has nothing to project.
func (m *mapping) conventional() bool {
	return m.Project == nil && (m.Scope.Value != "" || m.Ask == "" && m.Refuse == "")
}

func (m *mapping) scopes() (scopes []string) {
	for _, one := range m.projections {
		scopes = append(scopes, one.scope)
	}
	return scopes
}

func (m *mapping) expressions() (all []*Expr) {
	for _, one := range m.projections {
		all = append(all, one.value, one.action, one.when, one.recursive)
	}
	return slices.DeleteFunc(all, func(e *Expr) bool { return e == nil })
}

// covers reports whether the mapping says what the argument called key stands for.
func (m *mapping) covers(key []byte) bool {
	for i := range m.projections {
		if e := m.projections[i].value; e != nil && e.compile() == nil && slices.Contains(e.keys, string(key)) {
			return true
		}
	}
	return false
}
