package policy

import (
	"errors"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/project/pattern"
	"vanzik.dev/mcp-gateway/schema"
)

// callerMark stands for the principal placeholder, whose braces a glob would misread. No path holds it.
const callerMark = "\x00"

// glob matches paths. It is kept as written, in composed Unicode, and folded.
type glob struct {
	exact, composed, folded shape
	// foreign marks the spelling that begins with ~, for a path whose home directory is not known.
	// resolved marks one in which this machine's links are followed.
	foreign, resolved bool
}

// shape is a literal directory and the segments that follow it.
type shape struct {
	root     string // without a final slash, so "" for / and for a glob that floats
	segments []segment
}

type segment struct {
	text     string // unescaped, unless wild
	wild     bool
	personal bool // holds callerMark
}

func (s segment) anyDepth() bool { return s.wild && s.text == "**" }

func (s segment) match(q *inquiry, name string) bool {
	text := s.text
	if s.personal {
		text = strings.ReplaceAll(text, callerMark, schema.ExpandPrincipal(schema.PrincipalPlaceholder, q.call.CallerID()))
	}
	if !s.wild {
		return text == name
	}
	return doublestar.MatchUnvalidated(text, name)
}

// parseGlobs returns a glob for each alternative and each spelling of a rule's path.
// follow returns the other spellings of a literal root; whole says that the root is the entire glob.
func parseGlobs(text string, follow func(root string, whole bool) []string) ([]*glob, error) {
	text = strings.ReplaceAll(text, schema.PrincipalPlaceholder, callerMark)
	if project.IsWindowsPath(text) || runtime.GOOS == "windows" {
		text = strings.ReplaceAll(text, `\`, "/")
	}
	switch {
	case strings.Contains(text, "{{"):
		return nil, errors.New("has an unknown placeholder; the only one is " + schema.PrincipalPlaceholder)
	case !doublestar.ValidatePattern(text):
		return nil, errors.New(`is not a valid glob; close each [ and {, or protect it with \`)
	}
	alternatives, ok := pattern.Braces(text)
	if !ok {
		return nil, errors.New("has too many {alternatives}; list them as separate paths")
	}
	var globs []*glob
	for _, alternative := range alternatives {
		sh, err := parseShape(alternative)
		if err != nil {
			return nil, err
		}
		if sh.root == "~" || strings.HasPrefix(sh.root, "~/") {
			g := newGlob(sh)
			g.foreign, globs = true, append(globs, g)
			home := project.Home()
			if home == "" {
				continue
			}
			sh.root = strings.TrimSuffix(home, "/") + sh.root[1:]
		}
		globs = append(globs, newGlob(sh))
		if sh.root == "" {
			continue
		}
		for _, root := range follow(sh.root, len(sh.segments) == 0) {
			g := newGlob(shape{strings.TrimSuffix(root, "/"), sh.segments})
			g.resolved, globs = true, append(globs, g)
		}
	}
	return globs, nil
}

var withoutBraces = sync.OnceValue(func() *strings.Replacer { return strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", "", "}", "") })

func parseShape(text string) (sh shape, err error) {
	first, rest, _ := strings.Cut(text, "/")
	switch {
	case text == "":
		return sh, errors.New("is empty")
	case first == "**":
		rest = text
	case first == "~":
		sh.root = first
	case len(first) == 2 && project.IsWindowsPath(first):
		sh.root = strings.ToUpper(first)
	case first != "":
		return sh, errors.New("is relative; begin it with / or ~/, or with **/ to match in any directory")
	case runtime.GOOS == "windows" && strings.HasPrefix(rest, "/"):
		sh.root = "/" // a network share
	}
	if strings.HasSuffix(rest, "/") {
		return sh, errors.New("ends in a slash; add ** for the directory and all that is in it, or remove the slash for the directory alone")
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name != "**" && strings.Contains(strings.ReplaceAll(name, `\*`, ""), "**") {
			return sh, errors.New("has a ** that is not a whole segment; write **/*.txt for any depth, or *.txt for one directory")
		}
		s := segment{text: name, wild: pattern.HasWildcard(name), personal: strings.Contains(name, callerMark)}
		if s.wild {
			s.text = withoutBraces().Replace(name) // {a} has one alternative
		} else {
			s.text = pattern.Unescape(name)
		}
		switch last := len(sh.segments) - 1; {
		case name == "" || name == ".", s.anyDepth() && last >= 0 && sh.segments[last].anyDepth():
		case name == ".." && (last >= 0 || !strings.Contains(sh.root, "/")):
			return sh, errors.New("has a .. segment that cannot be resolved; write the path without it")
		case name == "..":
			sh.root = sh.root[:strings.LastIndexByte(sh.root, '/')]
		case last < 0 && !s.wild && !s.personal:
			sh.root += "/" + s.text
		default:
			sh.segments = append(sh.segments, s)
		}
	}
	return sh, nil
}

func newGlob(sh shape) *glob {
	return &glob{exact: sh, composed: sh.respell(project.Compose), folded: sh.respell(project.Fold)}
}

func (sh shape) respell(spell func(string) string) shape {
	other := shape{spell(sh.root), sh.segments}
	for i, s := range sh.segments {
		if text := spell(s.text); text != s.text {
			other.segments = slices.Clone(other.segments)
			other.segments[i].text = text
		}
	}
	return other
}

// below returns what follows dir in p: "" for dir itself, or else names that each begin with a slash.
func below(dir, p string) (rest string, ok bool) {
	if p == "/" {
		return "", dir == ""
	}
	rest, ok = strings.CutPrefix(p, dir)
	return rest, ok && (rest == "" || rest[0] == '/' || dir == "")
}

func nextName(rest string) (name, after string) {
	rest = strings.TrimPrefix(rest, "/")
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		return rest[:i], rest[i:]
	}
	return rest, ""
}

// match takes time in proportion to names times segments at worst, however many ** there are.
func (sh *shape) match(q *inquiry, p string) bool {
	rest, ok := below(sh.root, p)
	if !ok {
		return false
	}
	i, star, resume := 0, -1, ""
	for rest != "" {
		name, after := nextName(rest)
		switch {
		case i < len(sh.segments) && sh.segments[i].anyDepth():
			if i == len(sh.segments)-1 {
				return true
			}
			i, star, resume = i+1, i, rest
		case i < len(sh.segments) && sh.segments[i].match(q, name):
			i, rest = i+1, after
		case star < 0:
			return false
		default:
			_, resume = nextName(resume)
			i, rest = star+1, resume
		}
	}
	return i == len(sh.segments) || i == len(sh.segments)-1 && sh.segments[i].anyDepth()
}

// reachesBelow reports whether something beneath dir, which is the root or lies in it, could match.
func (sh *shape) reachesBelow(q *inquiry, dir string) bool {
	rest, ok := below(sh.root, dir)
	for i := 0; ok && i < len(sh.segments); i++ {
		if rest == "" || sh.segments[i].anyDepth() {
			return true
		}
		var name string
		name, rest = nextName(rest)
		ok = sh.segments[i].match(q, name)
	}
	return false
}

// wholeTree reports whether the glob matches everything beneath a directory that it matches.
func (g *glob) wholeTree() bool {
	n := len(g.exact.segments)
	return n > 0 && g.exact.segments[n-1].anyDepth()
}

func (g *glob) file(t *table, id int32) {
	outline := g.folded.root
	for _, s := range g.folded.segments {
		switch {
		case s.anyDepth():
			outline += "*"
		case s.wild:
			outline += "/" + pattern.Outline(s.text)
		default:
			outline += "/" + s.text
		}
	}
	t.index.Add(strings.ReplaceAll(outline, callerMark, "*"), id)
	if g.folded.root == "" { // it floats on any drive, and in a directory that is not known
		t.roots.Add("", id)
	} else {
		t.roots.Add(g.folded.root+"/", id)
	}
}

func (g *glob) covers(q *inquiry, p string) bool {
	s := q.subject
	switch {
	case g.resolved && !s.Local:
		return false
	case g.exact.match(q, p):
		return true
	case s.Local && runtime.GOOS == "darwin" && g.composed.match(q, project.Compose(p)):
		return true
	}
	return g.folded.match(q, q.fold(p)) && (project.IsWindowsPath(p) || s.Local && project.IgnoresCase(p))
}

func (g *glob) catches(q *inquiry, p string) bool {
	if !g.matchesLoosely(q, p) {
		return false
	}
	// Such a word is no path as far as anyone knows, so lying in the directory of the moment is not held against it.
	return !q.subject.BareWord || !g.wholeTree() || !g.matchesLoosely(q, path.Dir(p))
}

// matchesLoosely ignores Unicode form, and case unless the disk is known to heed it.
func (g *glob) matchesLoosely(q *inquiry, p string) bool {
	return g.composed.match(q, project.Compose(p)) || g.folded.match(q, q.fold(p)) && q.mayIgnoreCase(p)
}

func (q *inquiry) mayIgnoreCase(p string) bool { return !q.subject.Local || project.IgnoresCase(p) }
