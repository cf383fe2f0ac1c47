package policy

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/engine/project/pattern"
)

// maxWalkEntries bounds the directory entries read for one call. Past it, a person is asked.
const maxWalkEntries = 20_000

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }

// rootedBeneath reports whether all that the glob matches lies strictly inside dir.
func (g *glob) rootedBeneath(q *inquiry, dir string) bool {
	return strings.HasPrefix(g.composed.root, withSlash(project.Compose(dir))) ||
		strings.HasPrefix(g.folded.root, withSlash(q.fold(dir))) && q.mayIgnoreCase(dir)
}

// sparesTree reports whether an exception takes all of dir out of the rule.
func (r *rule) sparesTree(q *inquiry, dir string) bool {
	return slices.ContainsFunc(r.except, func(m matcher) bool {
		g, ok := m.(*glob)
		return ok && g.wholeTree() && g.covers(q, dir)
	})
}

// beneath holds what lies inside a directory subject against the table. With search, it may look on the disk.
func (t *table) beneath(q *inquiry, deniesOnly, search bool) (found finding) {
	s := q.subject
	if s.Glob != "" {
		return t.spelledByGlob(q, deniesOnly)
	}
	var floating finding
	for _, dir := range q.spellings {
		key := withSlash(q.fold(dir))
		ids := t.roots.Along(t.roots.Beneath(nil, key), key)
		slices.Sort(ids)
		for _, i := range slices.Compact(ids) {
			e := &t.entries[i]
			if deniesOnly && e.rule.effect != Deny || !e.rule.concerns(q) || e.rule.sparesTree(q, dir) {
				continue
			}
			switch g := e.matcher.(*glob); {
			case g.rootedBeneath(q, dir):
				if f := e.applyAt(q, g.exact.root); f.outranks(&found) {
					f.detail = "it takes in " + project.Quote(e.written) + ", which a rule protects; name a narrower path"
					if found = f; f.effect == Deny {
						return found
					}
				}
			case floating.entry == nil && g.folded.reachesBelow(q, q.fold(dir)):
				if len(e.rule.Conditions) == 0 && e.rule.when != nil && e.rule.when.ReadsSubject() {
					floating = finding{entry: e}
				} else {
					floating = e.applyAt(q, dir)
				}
			}
		}
	}
	if found.entry != nil || floating.entry == nil || !search {
		return found
	}
	return t.search(q, &floating, deniesOnly)
}

// applyAt evaluates a rule's conditions as if the subject were at p.
func (e *entry) applyAt(q *inquiry, p string) finding {
	outer, inner := q.subject, *q.subject
	inner.Path, inner.Real, inner.Hold = p, p, project.Mentioned
	q.subject = &inner
	defer func() { q.subject = outer }()
	f := e.apply(q)
	if f.entry == nil && e.rule.when != nil && e.rule.when.ReadsSubject() && len(e.rule.Conditions) == 0 {
		return finding{entry: e, effect: RequireApproval} // it may hold for something further down
	}
	return f
}

// search asks about a directory in which a walk finds what a rule protects, or cannot finish.
func (t *table) search(q *inquiry, floating *finding, deniesOnly bool) finding {
	outer, inner := q.subject, *q.subject
	inner.Hold, inner.BareWord = project.Mentioned, false
	var hit finding
	match, problem := q.walk(func(p string) bool {
		inner.Path, inner.Real, q.subject = p, p, &inner
		hit = t.catch(q, p, deniesOnly)
		q.subject = outer
		return hit.entry != nil
	})
	switch {
	case match != "":
		return finding{entry: hit.entry, effect: RequireApproval,
			detail: "it takes in " + project.Quote(match) + ", which the rule for " + project.Quote(hit.written) + " protects; name a narrower path"}
	case problem != "":
		return finding{entry: floating.entry, effect: RequireApproval,
			detail: problem + ", and it may hold something that matches " + project.Quote(floating.written)}
	}
	return finding{}
}

// grantTree settles an allow with exceptions for a directory subject.
func (e *entry) grantTree(q *inquiry) finding {
	var floating []*glob
	for _, m := range e.rule.except {
		g := m.(*glob)
		for _, dir := range q.spellings {
			if g.rootedBeneath(q, dir) {
				return finding{detail: "the rule that would allow it makes an exception of " + project.Quote(g.exact.root) + "; name a narrower path"}
			}
			if g.folded.reachesBelow(q, q.fold(dir)) {
				floating = append(floating, g)
			}
		}
	}
	if floating == nil {
		return finding{entry: e, effect: Allow}
	}
	match, problem := q.walk(func(p string) bool {
		return slices.ContainsFunc(floating, func(g *glob) bool { return g.matchesLoosely(q, p) })
	})
	switch {
	case match != "":
		return finding{entry: e, effect: RequireApproval, detail: "it takes in " + project.Quote(match) + ", which the rule that allows it leaves out"}
	case problem != "":
		return finding{entry: e, effect: RequireApproval, detail: problem + ", and it may hold something that the rule leaves out"}
	}
	return finding{entry: e, effect: Allow}
}

// walk offers each path that is, or will be, beneath the subject to stop, breadth first.
// It returns the first that stop accepts, or else why it could not offer them all.
func (q *inquiry) walk(stop func(p string) bool) (match, problem string) {
	s := q.subject
	if !s.Local || s.Unseen {
		return "", "the gateway cannot look inside it"
	}
	top := s.Real
	if s.From != "" {
		top = s.From
	}
	type place struct{ onDisk, rest string }
	seen := map[string]bool{top: true}
	for todo := []place{{top, ""}}; len(todo) > 0; todo = todo[1:] {
		entries, err := readDir(todo[0].onDisk, q.budget+1)
		if q.budget -= len(entries) + 1; q.budget < 0 {
			q.budget = 0
			return "", "it has more than " + strconv.Itoa(maxWalkEntries) + " entries to look through"
		}
		if err != nil {
			return "", "part of it cannot be read"
		}
		for _, entry := range entries {
			here := place{withSlash(todo[0].onDisk) + entry.Name(), todo[0].rest + "/" + entry.Name()}
			for _, dir := range q.spellings {
				if p := strings.TrimSuffix(dir, "/") + here.rest; stop(p) {
					return p, ""
				}
			}
			isDir, outside := entry.IsDir(), s.From == "" && !strings.HasPrefix(here.onDisk, withSlash(top))
			// Reading may follow a link. Deleting and writing a tree do not.
			if entry.Type()&fs.ModeSymlink != 0 && s.Action == project.Read {
				spellings := project.Spellings(here.onDisk)
				here.onDisk, outside = spellings[len(spellings)-1], true
				info, err := os.Stat(here.onDisk)
				isDir = err == nil && info.IsDir() && !strings.HasPrefix(here.onDisk, withSlash(top))
			}
			if outside && stop(here.onDisk) {
				return here.onDisk, ""
			}
			if isDir && !seen[here.onDisk] {
				seen[here.onDisk], todo = true, append(todo, here)
			}
		}
	}
	return "", ""
}

// readDir returns up to limit entries. What has gone has none.
func readDir(dir string, limit int) ([]fs.DirEntry, error) {
	f, err := os.Open(withSlash(dir)) // the slash keeps a named pipe from being opened
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err
}

// spelledByGlob asks about a shell pattern that could spell a protected name.
// On this machine, what it matches now is a subject of its own besides.
func (t *table) spelledByGlob(q *inquiry, deniesOnly bool) finding {
	names := strings.Split(project.Fold(q.subject.Glob), "/")
	for _, dir := range q.spellings {
		key := withSlash(q.fold(dir))
		for _, i := range t.roots.Along(t.roots.Beneath(nil, key), key) {
			e := &t.entries[i]
			if deniesOnly && e.rule.effect != Deny || !e.rule.concerns(q) || e.rule.sparesTree(q, dir) ||
				!e.matcher.(*glob).folded.spelledBy(q, key, names) || e.applyAt(q, dir).entry == nil {
				continue
			}
			return finding{entry: e, effect: RequireApproval, detail: "the pattern may stand for " + project.Quote(e.written) + "; name the files"}
		}
	}
	return finding{}
}

// spelledBy reports whether the patterns in names, followed from dir, may lead to something that has the shape.
func (sh *shape) spelledBy(q *inquiry, dir string, names []string) bool {
	s := q.subject
	if rest, ok := strings.CutPrefix(sh.root, dir); ok {
		literal := strings.Split(rest, "/")
		n := min(len(literal), len(names))
		return (n == len(literal) || s.Tree && !s.Local) && slices.EqualFunc(names[:n], literal[:n], project.ShellMatch)
	}
	if !sh.reachesBelow(q, strings.TrimSuffix(dir, "/")) {
		return false
	}
	if !s.Local {
		name, last := names[len(names)-1], sh.segments[len(sh.segments)-1]
		if !last.wild && !last.personal {
			return project.ShellMatch(name, last.text)
		}
		return last.personal || overlap(pattern.Outline(name), pattern.Outline(last.text))
	}
	// Nothing on the disk matches, so only a pattern that hints at the name is suspect, and a bare * does not.
	return slices.ContainsFunc(sh.segments, func(seg segment) bool {
		return !seg.wild && slices.ContainsFunc(names, func(name string) bool {
			return pattern.HasWildcard(name) && strings.Trim(name, "*") != "" && project.ShellMatch(name, seg.text)
		})
	})
}
