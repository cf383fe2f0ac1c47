// Package project turns a call's arguments into subjects: the paths, URLs and
// commands that the server will act on, each in one normal spelling.
//
// Start at [Projector.Project]. It never fails: what cannot be read becomes a
// subject that says why the call is refused, or why a person must look at it.
// Package policy decides the subjects.
package project

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project/pattern"
	"vanzik.dev/mcp-gateway/schema"
)

// MaxSubjects bounds the subjects of one call. A call with more is refused.
const MaxSubjects = 10_000

// Past either of these, or with a pattern in a shell line, a call is not quick to judge.
const quickSubjects, quickShellBytes = 64, 256

// Projector is the compiled tool_scope_map and presets. It is safe for concurrent use.
type Projector struct {
	fast     bool
	mappings []*mapping // in order of precedence
	index    pattern.Index
	sites    map[string]*site
	here     *site // for a namespace that the config does not define
	exprs    map[exprKey]*Expr
}

// run is the state of one projection.
type run struct {
	call  *Call
	site  *site
	env   *Env
	out   []Subject
	start int // where this call's subjects begin in out
	hold  Hold
	pos   *schema.Pos

	// What the call's shell lines have used of their bounds.
	shellWork, globEntries, globMatches int
	overspent, guessing                 bool

	// A hurried run puts off what may be slow, and its subjects are then incomplete.
	hurried, putOff bool
}

// Project appends the call's subjects to dst: first the tool, prompt or resource itself, then what its arguments name.
func (p *Projector) Project(c *Call, dst []Subject) []Subject {
	return p.projectAt(cmp.Or(p.sites[c.Namespace], p.here), c, dst)
}

// ProjectQuickly is Project for a goroutine that others wait for. It returns false, and no
// subjects, if projecting or deciding the call may take more than a fraction of a millisecond.
func (p *Projector) ProjectQuickly(c *Call, dst []Subject) ([]Subject, bool) {
	r := run{call: c, site: cmp.Or(p.sites[c.Namespace], p.here), out: dst, start: len(dst), hurried: true}
	if subjects := p.complete(&r); !r.putOff && !slow(subjects[len(dst):]) {
		return subjects, true
	}
	return dst, false
}

func (p *Projector) projectAt(at *site, c *Call, dst []Subject) []Subject {
	return p.complete(&run{call: c, site: at, out: dst, start: len(dst)})
}

func (p *Projector) complete(r *run) []Subject {
	c := r.call
	if c.Scope == schema.ScopeResource {
		r.resource(c.ID)
		if isFileURL(c.Name) {
			if p.fast {
				r.hold = Guarded
			}
			r.path(strings.TrimSpace(c.Name), "", Subject{Action: Read})
		}
		return r.out
	}
	r.out = append(r.out, Subject{Scope: c.Scope, Command: c.ID})
	m := p.mapping(c.Scope, c.ID)
	if m != nil {
		first := &r.out[r.start]
		first.Ask, first.Refuse, first.Pos = m.Ask, m.Refuse, &m.Pos
		if m.Refuse != "" {
			return r.out
		}
	}
	r.env = NewEnv(c, nil)
	defer r.env.Release()
	switch {
	case m == nil || p.fast:
		r.holdArguments(Guarded, nil)
	case m.Project == nil && !m.conventional(): // it only asks, and a person should not be asked about what a deny names
		r.holdArguments(Mentioned, nil)
	case m.conventional():
		r.pos = &m.Pos
		r.conventional(m.Scope.Value)
	default:
		r.project(m)
		r.holdArguments(Guarded, m)
	}
	return r.out
}

// Remote appends the normal form of s, a subject that another machine or a sandboxed
// server's connection supplied. It looks at neither this machine's disk nor its home directory.
func (p *Projector) Remote(c *Call, s Subject, dst []Subject) []Subject {
	r := run{call: c, site: &site{foreign: true}, out: dst, start: len(dst), hold: s.Hold}
	switch s.Scope {
	case "":
		r.refuse("", "the check names no scope")
	case schema.ScopeFilesystem:
		if isFileAction(s.Action) {
			r.path(s.Path, "", Subject{Action: s.Action, Recursive: s.Recursive})
		} else {
			r.refuse(s.Scope, "the action is %s; it must be read, write or delete", Quote(s.Action))
		}
	case schema.ScopeNetwork, schema.ScopeBrowser:
		if s.URL != "" {
			r.url(s.Scope, s.URL, Read)
		}
		if s.URL == "" || s.Domain != "" && (len(r.out) == r.start || r.out[r.start].Domain != s.Domain) {
			r.domain(s.Scope, s.Domain)
		}
	case schema.ScopeShell:
		r.shell(s.Command)
	case schema.ScopeResource:
		r.resource(s.Command)
	default:
		if s.Command == "" && s.Action == "" {
			r.refuse(s.Scope, "the check names no command")
			break
		}
		r.add(Subject{Scope: s.Scope, Command: s.Command, Action: s.Action})
	}
	for i := r.start; i < len(r.out); i++ {
		r.out[i].Foreign = true
	}
	return r.out
}

// ArgumentsRead returns the top-level arguments that the call's subjects depend on, or all.
func (p *Projector) ArgumentsRead(c *Call) (keys []string, all bool) {
	m := p.mapping(c.Scope, c.ID)
	if m != nil && !p.fast {
		for _, e := range m.expressions() {
			read, whole := e.Arguments()
			keys, all = append(keys, read...), all || whole
		}
	}
	hasCommand := false
	for key := range c.Args.Members() {
		role, _ := roleOf(key)
		if role.isPath() || role == roleCommand || role == roleURL {
			keys, hasCommand = append(keys, string(key)), hasCommand || role == roleCommand
		}
	}
	if hasCommand || m != nil && slices.Contains(m.scopes(), schema.ScopeShell) {
		for key := range c.Args.Members() {
			if role, _ := roleOf(key); role > roleCommand {
				keys = append(keys, string(key))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), all
}

// mapping returns the first mapping that matches, or nil.
func (p *Projector) mapping(scope, id string) *mapping {
	var buf [16]int32
	best := int32(-1)
	for _, i := range p.index.Lookup(buf[:0], id) {
		if m := p.mappings[i]; (best < 0 || i < best) && m.kind == scope && schema.Match(m.Pattern.Value, id) {
			best = i
		}
	}
	if best < 0 {
		return nil
	}
	return p.mappings[best]
}

// full reports whether the call has been refused for having too many subjects.
func (r *run) full() bool { return len(r.out)-r.start > MaxSubjects }

func (r *run) add(s Subject) {
	s.Hold, s.Pos = max(s.Hold, r.hold), r.pos
	switch n := len(r.out) - r.start; {
	case n < MaxSubjects:
		r.out = append(r.out, s)
	case n == MaxSubjects:
		reason := fmt.Sprintf("the call names more than %d paths, URLs or commands; split it", MaxSubjects)
		r.out = append(r.out, Subject{Scope: s.Scope, Refuse: reason})
	}
}

// refuse denies the call, unless the value at fault was only being guarded.
func (r *run) refuse(scope, format string, args ...any) {
	if r.hold == Checked {
		r.add(Subject{Scope: scope, Refuse: fmt.Sprintf(format, args...)})
	}
}

// resource adds ns:uri, with the spellings that a server may take it for.
func (r *run) resource(id string) {
	s := Subject{Scope: schema.ScopeResource, Command: id}
	namespace, uri, _ := strings.Cut(id, ":")
	plain := strings.TrimSpace(uri)
	if decoded, err := url.PathUnescape(plain); err == nil {
		plain = decoded
	}
	bare := plain[:indexAnyOrEnd(plain, "?#")]
	if hasDotDot(bare) || strings.ContainsAny(uri, "\x00\t\r\n") {
		s.Refuse = "the URI has a .. segment or a control character; give it in its plain form"
	}
	for _, alias := range []string{plain, bare, tidyURI(bare)} {
		if alias != uri {
			s.Aliases = append(s.Aliases, namespace+":"+alias)
		}
	}
	r.add(s)
}

// tidyURI lowers the scheme and authority, and drops empty and "." segments.
func tidyURI(uri string) string {
	scheme, rest, ok := strings.Cut(uri, "://")
	if !ok {
		return uri
	}
	end := indexAnyOrEnd(rest, "/")
	return strings.ToLower(scheme+"://"+rest[:end]) + cleanOrEmpty(rest[end:])
}

func indexAnyOrEnd(s, chars string) int {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return i
	}
	return len(s)
}
