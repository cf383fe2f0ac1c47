package project

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"mvdan.cc/sh/v3/syntax"

	"vanzik.dev/mcp-gateway/engine/project/pattern"
	"vanzik.dev/mcp-gateway/schema"
)

// The bounds on expanding the shell patterns of one call. Past either, a person is asked.
const (
	maxGlobEntries = 20_000
	maxGlobMatches = 2_000
)

// maxGroupedOptions is how many one-letter options may come before a value in the same word, as in -aFfile.
const maxGroupedOptions = 8

// mention keeps a word that a line repeats from being looked up again.
type mention struct {
	path, dir, action   string
	hold                Hold
	recursive, bareWord bool
}

// isStream reports whether p names an open stream or a source of bytes, and no file.
func isStream(p string) bool {
	switch p {
	case "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/stdin", "/dev/stdout", "/dev/stderr",
		"/dev/fd/0", "/dev/fd/1", "/dev/fd/2", "-":
		return true
	}
	return false
}

// stream reports whether p is a stream, noting a write that could reach a file through it.
func (sc *script) stream(p, action string) bool {
	if action != Read && (strings.HasPrefix(p, "/dev/std") || strings.HasPrefix(p, "/dev/fd/")) {
		sc.reopens = true
	}
	return isStream(p)
}

// redirect adds the file that a redirection opens, and returns what the command's input then is.
func (sc *script) redirect(stmt *syntax.Stmt, r *syntax.Redirect, stdin *string) *string {
	onInput := r.N == nil || r.N.Value == "0"
	if r.N != nil && strings.HasPrefix(r.N.Value, "{") {
		sc.ask(sc.text(r), "it sets a variable that may change what other commands do")
	}
	if r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc || r.Op == syntax.WordHdoc {
		if text, known := sc.inputText(r); known && onInput {
			return &text
		}
		return nil
	}
	actions := []string{Write}
	switch r.Op {
	case syntax.RdrIn, syntax.DplIn:
		actions, stdin = []string{Read}, nil
	case syntax.RdrInOut:
		actions, stdin = []string{Read, Write}, nil
	case syntax.RdrAll, syntax.AppAll:
		// To a POSIX shell, & ends the command here, and any words after the file's name are another.
		if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[len(call.Args)-1].Pos().After(r.OpPos) {
			sc.ask(sc.text(stmt), "some shells run the words after &> as a command; put the redirection last")
		}
	default:
		if r.N != nil && r.N.Value == "0" {
			stdin = nil
		}
	}
	for _, target := range sc.words([]*syntax.Word{r.Word}) {
		if (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && strings.Trim(target.text, "0123456789-") == "" {
			continue
		}
		for _, action := range actions {
			sc.open(target, action)
		}
	}
	return stdin
}

func (sc *script) open(target word, action string) {
	switch endpoint, isSocket := cutAnyPrefix(target.text, "/dev/tcp/", "/dev/udp/"); {
	case target.dynamic || target.glob != "":
		sc.ask(target.text, "the file that it redirects to or from is known only when it runs; write its path out")
		sc.operand(target, Subject{Action: action})
	case isSocket:
		host, _, _ := strings.Cut(endpoint, "/")
		sc.domain(schema.ScopeNetwork, host)
	case target.text == "-" || !sc.stream(target.text, action):
		sc.readsFile = sc.readsFile || action == Read
		p := target.path()
		if isFileURL(p) || hasAuthority(p) { // to a shell these are relative paths
			p = "./" + p
		}
		sc.paths(p, Subject{Action: action})
	}
}

func cutAnyPrefix(s string, prefixes ...string) (string, bool) {
	for _, prefix := range prefixes {
		if rest, ok := strings.CutPrefix(s, prefix); ok {
			return rest, true
		}
	}
	return s, false
}

// inputText returns the text of a here-document or here-string, if it is known.
func (sc *script) inputText(r *syntax.Redirect) (text string, known bool) {
	if text, known = hereDocument(r); known {
		return text, true
	}
	source := r.Hdoc
	if r.Op == syntax.WordHdoc {
		source = r.Word
	}
	w := sc.single(source)
	if r.Op == syntax.WordHdoc && !w.dynamic {
		return w.text, true
	}
	sc.ask(sc.text(r), "the text that it feeds to the command is known only when it runs; quote the delimiter, as in <<'EOF'")
	return "", false
}

func (sc *script) operands(words []word, s Subject) {
	for _, w := range words {
		sc.operand(w, s)
	}
}

// operand holds against the denies each file or URL that a word may name: itself, or the value in
// --file=x, -fx, @x or HEAD:x. It asks for no allow, since the command has one.
func (sc *script) operand(w word, s Subject) {
	s.Hold = max(s.Hold, Mentioned)
	if len(w.text) > maxPathBytes { // too long for the kernel, but some programs shorten a path first
		w.text = path.Clean(w.text)
	}
	text := w.text
	if text == "" || sc.full() || w.dynamic && strings.ContainsAny(text[:1], "$`<>{") {
		return
	}
	if len(text) > maxPathBytes || strings.Contains(text, "\n") && !strings.Contains(text, "..") { // prose or a script
		if w.glob != "" || s.Action == Write && !s.BareWord {
			sc.ask(cutShort(text, maxPathBytes), "a file's name or pattern is too long, or has a line break, and cannot be checked")
		}
		return
	}
	if !IsOption(text) || !s.BareWord || strings.Contains(text, "/..") {
		if sc.file(w.path(), s); w.glob != "" && !hasAuthority(text) {
			sc.expand(w.glob, s)
		}
	}
	if hasAuthority(text) {
		return
	}
	s.BareWord = true
	if at := strings.IndexAny(text, "=@:"); at >= 0 {
		sc.file(strings.TrimLeft(text[at+1:], "@<"), s)
	} else if IsOption(text) && text[1] != '-' && len(text) > 2 {
		for at := 2; at < len(text) && at <= maxGroupedOptions && (at == 2 || isLetter(text[at-1])); at++ {
			sc.file(text[at:], s)
		}
		if at := strings.IndexAny(text, "/~."); at > 2 {
			sc.file(text[at:], s)
		}
	}
}

// file adds a path or URL that a line mentions.
func (sc *script) file(p string, s Subject) {
	switch {
	case p == "" || sc.stream(p, s.Action):
	case hasAuthority(p) && !isFileURL(p):
		if u, err := parseURL(p); err == nil && s.Action == Read && sc.hold != Guarded {
			u.Scope, u.Hold = schema.ScopeNetwork, Mentioned
			sc.add(u)
		}
		if hasDotDot(p) {
			sc.paths("./"+p, s)
		}
	default:
		sc.paths(p, s)
	}
}

// paths adds p as seen from each directory that the command may run in.
func (sc *script) paths(p string, s Subject) {
	rooted := isRooted(p)
	s.BareWord = s.BareWord && !rooted && !hasDotDot(p)
	for _, dir := range sc.dirs {
		base := dir.path
		if rooted || s.Hold == Checked && !dir.declared {
			base = ""
		}
		key := mention{p + s.Glob, base, s.Action, s.Hold, s.Recursive, s.BareWord}
		// A tree is added each time, since its caller looks at what was found.
		if sc.mentioned[key] && !s.Recursive && s.Action == Read {
			continue
		}
		if sc.mentioned == nil {
			sc.mentioned = map[mention]bool{}
		}
		sc.mentioned[key] = true
		before := len(sc.out)
		if s.Hold == Checked && sc.hold != Checked && !rooted {
			base = dir.path // a guess is good enough to deny by
		}
		if sc.path(p, base, s); s.Glob == "" {
			sc.linksThemselves(before)
		}
		if rooted {
			return
		}
		// A server whose directory nobody declared often runs its commands at home.
		if home := sc.site.home; !dir.declared && s.Hold != Checked && sc.site.local && home != "" && home != dir.path && path.Clean(p) != "." && !hasDotDot(p) {
			if _, err := os.Lstat(join(home, p)); err == nil {
				guess := s
				guess.Hold = max(s.Hold, Suspected)
				sc.path(p, home, guess)
			}
		}
	}
}

// expand adds what a shell pattern matches on the disk, and the pattern itself for what it may come to match.
func (sc *script) expand(glob string, s Subject) {
	names := strings.Split(glob, "/")
	first := slices.IndexFunc(names, pattern.HasWildcard)
	if first < 0 { // a class with a slash in it is no class
		return
	}
	dir := pattern.Unescape(strings.Join(names[:first], "/"))
	if first == 0 {
		dir = "."
	} else if dir == "" {
		dir = "/"
	}
	s.BareWord = false
	whole := s
	whole.Glob = strings.Join(names[first:], "/")
	if sc.paths(dir, whole); !sc.site.local {
		return
	}
	for _, start := range sc.within(sc.dirs, dir) {
		if start.path == "" || !onDisk(start.path) {
			continue
		}
		matches, complete := sc.matches(start.path, names[first:])
		if !complete {
			sc.ask(pattern.Unescape(glob), "the pattern stands for too many files to check; name a narrower one")
		}
		for _, match := range matches {
			before := len(sc.out)
			sc.path(match, "", s)
			sc.linksThemselves(before)
		}
	}
}

// matches reads ** as zsh does, to any depth, since that takes in what bash would match.
func (sc *script) matches(dir string, names []string) (found []string, complete bool) {
	found = []string{dir}
	for _, name := range names {
		var next []string
		for i := 0; i < len(found); i++ {
			if !pattern.HasWildcard(name) {
				next = append(next, join(found[i], pattern.Unescape(name)))
				continue
			}
			entries, all := entryNames(found[i], max(maxGlobEntries-sc.globEntries, 0))
			if sc.globEntries += len(entries) + 1; !all || sc.globEntries > maxGlobEntries {
				return nil, false
			}
			if name == "**" {
				next = append(next, found[i])
			} else if strings.HasPrefix(name, ".") {
				entries = append(entries, "..") // as dash and older versions of bash do
			}
			for _, entry := range entries {
				switch p := join(found[i], entry); {
				case !ShellMatch(name, entry):
				case name == "**":
					found = append(found, p)
				default:
					next = append(next, p)
				}
			}
		}
		found = next
	}
	if sc.globMatches += len(found); sc.globMatches > maxGlobMatches {
		return nil, false
	}
	return found, true
}

// ShellMatch reports whether a shell may match one segment of a pattern with a name. It errs towards yes.
func ShellMatch(glob, name string) bool {
	if strings.HasPrefix(name, ".") && !strings.HasPrefix(strings.TrimPrefix(glob, `\`), ".") {
		return false
	}
	// Ranges, named classes, and what ? stands for depend on the shell and its locale. A list of letters does not.
	_, class, hasClass := strings.Cut(glob, "[")
	letters, rest, closed := strings.Cut(class, "]")
	if hasClass && (!closed || !isIdentifier(letters) || strings.ContainsAny(rest, "[]")) || strings.ContainsAny(glob, "{}") || !isASCII(name) {
		return schema.Match(pattern.Outline(glob), name)
	}
	return doublestar.MatchUnvalidated(glob, name)
}
