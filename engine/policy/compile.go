package policy

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// scopeRepository is the github preset's scope, whose names ignore case.
const scopeRepository = "repository"

type compiler struct {
	*Policy
	cfg       *schema.Config
	diags     schema.Diagnostics
	exprs     map[string]*project.Expr
	limitKeys map[string]int
	writable  *table // what the allows let anyone write, as they spell it; made when first needed
}

// Compile indexes the config's rules. The Policy must not be enforced if the diagnostics hold an error.
func Compile(cfg *schema.Config, projector *project.Projector) (*Policy, schema.Diagnostics) {
	c := &compiler{
		Policy: &Policy{projector: projector, scopes: map[string]*scope{}, protected: protectedTrees(cfg), central: cfg.Guard.URL != ""},
		cfg:    cfg, exprs: map[string]*project.Expr{}, limitKeys: map[string]int{},
	}
	for i := range cfg.Rules {
		c.compileSet(&cfg.Rules[i])
	}
	if network := c.scopes[schema.ScopeNetwork]; network != nil {
		c.scope(schema.ScopeBrowser).inherits = network
	}
	c.lint()
	c.diags.Sort()
	return c.Policy, slices.Compact(c.diags) // a rule in two scopes makes each mistake twice
}

func (c *compiler) scope(name string) *scope {
	if c.scopes[name] == nil {
		c.scopes[name] = &scope{}
	}
	return c.scopes[name]
}

func values(texts []schema.Text) (all []string) {
	for _, t := range texts {
		all = append(all, t.Value)
	}
	return all
}

// effects yields a set's rules with what each does.
func effects(set *schema.RuleSet, yield func(*schema.Rule, Decision)) {
	for effect, rules := range [...][]schema.Rule{Deny: set.Deny, Allow: set.Allow, RequireApproval: set.RequireApproval} {
		for i := range rules {
			yield(&rules[i], Decision(effect))
		}
	}
}

func (c *compiler) compileSet(source *schema.RuleSet) {
	set := &ruleSet{principals: values(source.Principals), pos: source.Pos}
	names := slices.Compact(slices.Sorted(slices.Values(values(source.Scope))))
	if l := source.RateLimit; l != nil {
		key := strings.Join([]string{
			filepath.Base(source.Pos.File), strings.Join(names, ","), strings.Join(slices.Sorted(slices.Values(set.principals)), ","),
		}, "|")
		c.limitKeys[key]++
		set.limit = &Limit{Key: key + "|" + strconv.Itoa(c.limitKeys[key]), Max: l.MaxRequests, Window: l.Window, Pos: source.Pos}
	}
	asks := source.Default == RequireApproval.Key()
	for _, name := range names {
		sc := c.scope(name)
		if asks {
			sc.defaults = append(sc.defaults, set)
		}
		if asks || len(source.Allow)+len(source.RequireApproval) > 0 {
			sc.permissive, sc.limited = append(sc.permissive, set), sc.limited || set.limit != nil
		} else if set.limit != nil {
			sc.blanket = append(sc.blanket, set)
		}
	}
	effects(source, func(r *schema.Rule, effect Decision) {
		fitted := false
		for _, name := range names {
			if field, _ := misfit(r, name); field == "" {
				fitted = true
				c.compileRule(&rule{Rule: r, effect: effect, set: set}, name)
			}
		}
		c.checkSubjectFields(r, names)
		if !fitted && len(names) > 0 {
			field, pos := misfit(r, names[0])
			c.diags.Errorf(cmp.Or(pos, r.Pos), "a rule in the %s scope has no %s; it takes %s", names[0], field, strings.Join(fieldsOf(names[0]), ", "))
		}
	})
}

// checkSubjectFields refuses a when that reads what no subject in the rule's scopes has, and so would never stop a call.
func (c *compiler) checkSubjectFields(r *schema.Rule, scopes []string) {
	when := c.exprs[r.When.Value]
	if when == nil || slices.ContainsFunc(scopes, project.IsCustomScope) {
		return
	}
	web := []string{schema.ScopeNetwork, schema.ScopeBrowser}
	for field, owners := range map[string][]string{"path": {schema.ScopeFilesystem}, "url": web, "domain": web} {
		if when.ReadsField(field) && !slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(owners, scope) }) {
			c.diags.Errorf(cmp.Or(r.When.Pos, r.Pos), "%s is always empty in the %s scope; move the rule to the %s scope, or write args.%[1]s for an argument",
				field, scopes[0], owners[0])
		}
	}
}

func fieldsOf(scope string) []string {
	switch scope {
	case schema.ScopeFilesystem:
		return []string{"paths", "action"}
	case schema.ScopeNetwork, schema.ScopeBrowser:
		return []string{"domain", "cidr", "pattern"}
	case schema.ScopeTool, schema.ScopePrompt, schema.ScopeResource, schema.ScopeShell:
		return []string{"pattern"}
	}
	return []string{"pattern", "action"}
}

// misfit returns a field of the rule that the scope lacks. A pattern fits anywhere, since a bare string is one.
func misfit(r *schema.Rule, scope string) (field string, pos schema.Pos) {
	names := [...]string{"paths", "domain", "cidr", "action"}
	for i, texts := range [...][]schema.Text{r.Paths, r.Domain, r.CIDR, r.Action} {
		if len(texts) > 0 && !slices.Contains(fieldsOf(scope), names[i]) {
			return names[i], texts[0].Pos
		}
	}
	return "", pos
}

func (c *compiler) compileRule(r *rule, scopeName string) {
	sc := c.scope(scopeName)
	c.compileConditions(r, sc)
	r.actions = values(r.Action)
	if scopeName == schema.ScopeFilesystem {
		c.checkFileActions(r)
	}
	t := &sc.stops
	if r.effect == Allow {
		t = &sc.allows
	}
	add := func(field string, texts []schema.Text) {
		for _, text := range texts {
			for _, m := range c.parse(scopeName, field, text, r.effect != Allow) {
				t.add(entry{rule: r, matcher: m, name: r.effect.Key() + ":" + scopeName + ":" + text.Value, written: text.Value})
			}
		}
	}
	for _, text := range r.Except {
		r.except = append(r.except, c.parse(scopeName, "except", text, r.effect == Allow)...)
	}
	add("paths", r.Paths)
	add("domain", r.Domain)
	add("cidr", r.CIDR)
	switch hosts := len(r.Domain) + len(r.CIDR); {
	case hosts > 0:
		for _, text := range r.Pattern {
			r.also = append(r.also, c.parse(scopeName, "pattern", text, r.effect != Allow)...)
		}
	case len(r.Pattern)+len(r.Paths) > 0:
		add("pattern", r.Pattern)
	case len(r.Action)+len(r.Except)+len(r.Conditions) == 0 && r.When.Value == "":
		c.diags.Errorf(r.Pos, "this rule matches on nothing; give it %s", strings.Join(fieldsOf(scopeName), " or "))
	case scopeName == schema.ScopeFilesystem:
		add("paths", []schema.Text{{Value: "**"}})
	default:
		add("pattern", []schema.Text{{Value: "*"}})
	}
}

func (c *compiler) compileConditions(r *rule, sc *scope) {
	c.usesHistory = c.usesHistory || len(r.Conditions) > 0
	if r.When.Value == "" {
		return
	}
	if r.when = c.exprs[r.When.Value]; r.when == nil {
		var err error
		if r.when, err = project.CompileCondition(r.When.Value); err != nil {
			c.diags.Errorf(cmp.Or(r.When.Pos, r.Pos), "%v", err)
		} else {
			c.exprs[r.When.Value] = r.when
		}
	}
	sc.withWhen, c.usesHistory = append(sc.withWhen, r), c.usesHistory || r.when.UsesHistory()
}

func (c *compiler) checkFileActions(r *rule) {
	known := []string{project.Read, project.Write, project.Delete}
	if r.effect == Allow && r.actions == nil {
		c.diags.Errorf(r.Pos, "a filesystem allow must name its actions, as in {action: [read, write], paths: [...]}")
	}
	for _, action := range r.Action {
		if !slices.Contains(known, action.Value) {
			c.diags.Errorf(cmp.Or(action.Pos, r.Pos), "unknown filesystem action %q; use read, write or delete%s", action.Value, didYouMean(action.Value, known))
		}
	}
}

func didYouMean(word string, known []string) string {
	if near := schema.Nearest(word, known, 1); len(near) > 0 {
		return "; did you mean " + strconv.Quote(near[0]) + "?"
	}
	return ""
}

// parse returns the matchers for one pattern. stops says that a match counts against the call.
func (c *compiler) parse(scopeName, field string, text schema.Text, stops bool) []matcher {
	matchers, err := c.matchers(scopeName, field, text, stops)
	if err != nil {
		c.diags.Errorf(text.Pos, "%q %v", text.Value, err)
		return nil
	}
	if scopeName != schema.ScopeFilesystem && strings.Contains(text.Value, schema.PrincipalPlaceholder) {
		c.diags.Errorf(text.Pos, "%s works only in filesystem paths; compare with principal in a when instead", schema.PrincipalPlaceholder)
	}
	return matchers
}

func (c *compiler) matchers(scopeName, field string, text schema.Text, stops bool) ([]matcher, error) {
	switch scopeName {
	case schema.ScopeFilesystem:
		globs, err := parseGlobs(text.Value, func(root string, whole bool) []string { return c.follow(root, whole, stops, text.Pos) })
		matchers := make([]matcher, len(globs))
		for i, g := range globs {
			matchers[i] = g
		}
		return matchers, err
	case schema.ScopeNetwork, schema.ScopeBrowser:
		r, err := parseRange(text.Value)
		if field == "cidr" || field == "except" && err == nil {
			return []matcher{r}, err
		}
		host, err := parseHostPattern(text.Value)
		if field == "domain" || field == "except" && err == nil {
			return []matcher{host}, err
		}
		return parseURLPattern(text.Value)
	case schema.ScopeShell:
		return []matcher{parseCommandPattern(text.Value)}, nil
	case scopeRepository:
		return []matcher{textPattern(strings.ToLower(text.Value))}, nil
	}
	return []matcher{textPattern(text.Value)}, nil
}

// follow returns the other spellings of a glob's literal root. What lets a call through follows links to
// directories only: a file that is a link does not bring its target under the rule.
func (c *compiler) follow(root string, whole, stops bool, pos schema.Pos) []string {
	if stops {
		return project.Spellings(root)[1:]
	}
	name := ""
	if whole {
		root, name = path.Dir(root), "/"+path.Base(root)
	}
	spellings := project.Spellings(root)
	if len(spellings) == 1 {
		return nil
	}
	if link := c.plantable(root); link != "" {
		c.diags.Warnf(pos, "%s is a link in a directory that the rules let a model write to, so it is not followed; name %s instead",
			link, spellings[len(spellings)-1])
		return nil
	}
	return []string{strings.TrimSuffix(spellings[len(spellings)-1], "/") + name}
}

// plantable returns a link on the way to root that a call could have put there, or "".
func (c *compiler) plantable(root string) string {
	if c.writable == nil {
		c.writable = &table{}
		for i := range c.cfg.Rules {
			for _, r := range c.cfg.Rules[i].Allow {
				if !slices.Contains(values(r.Action), project.Write) {
					continue
				}
				for _, text := range r.Paths {
					globs, _ := parseGlobs(text.Value, func(string, bool) []string { return nil }) // reported where the rule is compiled
					for _, g := range globs {
						c.writable.add(entry{matcher: g})
					}
				}
			}
		}
	}
	for p := root; strings.Count(p, "/") > 1; p = path.Dir(p) {
		if info, err := os.Lstat(p); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		dir := path.Dir(p)
		q := &inquiry{call: &project.Call{}, subject: &project.Subject{Path: dir}}
		for _, i := range c.writable.candidates(q, dir) {
			if g := c.writable.entries[i].matcher.(*glob); g.wholeTree() && g.exact.match(q, dir) {
				return p
			}
		}
	}
	return ""
}
