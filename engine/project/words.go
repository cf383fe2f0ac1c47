package project

import (
	"path"
	"runtime"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"vanzik.dev/mcp-gateway/engine/project/pattern"
)

// operatorBytes are those that join or redirect commands.
const operatorBytes = "|&;<>`\n"

// word is one argument, as far as it can be known without running anything.
type word struct {
	text    string // without quotes; a part that is not known stands as it was written
	glob    string // the same as a pattern, if the shell will expand it
	dynamic bool   // part of it is not known
	tilde   bool   // it begins with a ~ that is quoted, and so is no home directory
	// bashOnly marks the work of braces or $'...', which dash leaves as one word, and extra each such word after the first.
	bashOnly, extra bool
}

const shellsDiffer = "shells read its braces or $'...' in different ways; write the words out"

// path returns the word as a path that means the same to [run.path].
func (w word) path() string {
	if w.tilde {
		return "./" + w.text
	}
	return w.text
}

// spelling accumulates a word as a pattern, in which a backslash protects what was quoted.
type spelling struct {
	strings.Builder
	dynamic, bashOnly bool
}

func (s *spelling) quoted(text string) { s.WriteString(pattern.Escape(text)) }

// words evaluates arguments, and reads the commands in their substitutions.
func (sc *script) words(sources []*syntax.Word) []word {
	words := make([]word, 0, len(sources))
	for _, source := range sources {
		var s spelling
		sc.parts(&s, source.Parts, false)
		alternatives, ok := []string{s.String()}, true
		if strings.IndexByte(s.String(), '{') >= 0 {
			if ok = s.Len() <= maxPathBytes && sc.spend(s.Len()); ok {
				alternatives, ok = pattern.Braces(s.String())
			}
			if !ok {
				alternatives, ok = []string{s.String()}, !hasUnquoted(s.String(), '{')
			}
		}
		before := len(words)
		for _, spelled := range alternatives {
			sc.shellWork += len(spelled)
			if spelled != "" || len(alternatives) == 1 {
				w := sc.finish(spelled, s.dynamic || !ok)
				w.bashOnly, w.extra = s.bashOnly || len(alternatives) > 1, len(words) > before
				words = append(words, w)
			}
		}
		// Dash would have a word where there is none, or climb from another depth.
		_, braced, _ := strings.Cut(s.String(), "{")
		if len(words) == before || len(alternatives) > 1 && hasDotDot(braced) || s.bashOnly && hasDotDot(s.String()) {
			sc.ask(sc.text(source), shellsDiffer)
		}
	}
	return words
}

func hasUnquoted(spelled string, c byte) bool {
	for i := 0; i < len(spelled); i++ {
		if spelled[i] == c {
			return true
		}
		if spelled[i] == '\\' {
			i++
		}
	}
	return false
}

func (sc *script) finish(spelled string, dynamic bool) word {
	if user, rest, _ := strings.Cut(spelled, "/"); len(user) > 1 && user[0] == '~' {
		if dynamic = true; user[1:] == path.Base(sc.site.home) {
			spelled = "~/" + rest
		}
	}
	w := word{text: pattern.Unescape(spelled), dynamic: dynamic, tilde: strings.HasPrefix(spelled, `\~`)}
	if pattern.HasWildcard(spelled) {
		w.glob = spelled
	}
	if _, inner, ok := strings.Cut(spelled, "{"); ok && hasUnquoted(spelled, '{') && strings.Contains(inner, "..") {
		w.dynamic = true // a sequence, such as {a..z}
	}
	return w
}

// single evaluates a word that the shell neither splits nor expands as a pattern.
func (sc *script) single(source *syntax.Word) word {
	var s spelling
	if source != nil {
		sc.parts(&s, source.Parts, false)
	}
	w := sc.finish(s.String(), s.dynamic)
	w.glob = ""
	return w
}

func (sc *script) parts(s *spelling, parts []syntax.WordPart, inQuotes bool) {
	for _, part := range parts {
		known := true
		switch part := part.(type) {
		case *syntax.Lit:
			if inQuotes {
				s.quoted(unescapeQuoted(part.Value, "$`\"\\"))
			} else {
				s.WriteString(part.Value)
			}
		case *syntax.SglQuoted:
			text := part.Value
			if part.Dollar {
				text, known = decodeEscapes(text)
				s.bashOnly = true
			}
			if known {
				s.quoted(text)
			}
		case *syntax.DblQuoted:
			s.bashOnly = s.bashOnly || part.Dollar
			sc.parts(s, part.Parts, true)
		case *syntax.ParamExp:
			known = sc.parameter(s, part, inQuotes)
		case *syntax.CmdSubst:
			var text string
			if text, known = sc.substitution(part, inQuotes); known {
				s.quoted(text)
			}
		default:
			known = false
			sc.apart(func() { sc.nested(part) })
		}
		if !known {
			s.dynamic = true
			s.quoted(sc.text(part))
		}
	}
}

// parameter knows $HOME at the start of a word, and $?, which is only a number.
func (sc *script) parameter(s *spelling, p *syntax.ParamExp, inQuotes bool) (known bool) {
	switch text := sc.text(p); {
	case (text == "$HOME" || text == "${HOME}") && s.Len() == 0 && (inQuotes || !strings.Contains(sc.site.home, " ")):
		s.WriteByte('~')
		return true
	case text == "$?":
		s.quoted(text)
		return true
	}
	sc.apart(func() { sc.nested(p) })
	return false
}

// substitution reads the commands in $(...). Its output is known only for "$(cat <<'EOF' ... EOF)".
func (sc *script) substitution(subst *syntax.CmdSubst, inQuotes bool) (output string, known bool) {
	if body, ok := plainHereDocument(subst); ok && inQuotes {
		return strings.TrimRight(body, "\n"), true
	}
	sc.depth++
	sc.apart(func() { sc.list(subst.Stmts, nil) })
	sc.depth--
	return "", false
}

func plainHereDocument(subst *syntax.CmdSubst) (body string, ok bool) {
	if len(subst.Stmts) != 1 || subst.Backquotes {
		return "", false
	}
	stmt := subst.Stmts[0]
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 || len(call.Args) != 1 || call.Args[0].Lit() != "cat" || len(stmt.Redirs) != 1 ||
		stmt.Redirs[0].N != nil || stmt.Background {
		return "", false
	}
	body, ok = hereDocument(stmt.Redirs[0])
	if !ok || runtime.GOOS != "darwin" {
		return body, ok
	}
	// The old bash of macOS ends the substitution at the first ) that it cannot pair, here-document or not.
	depth := 0
	for i := 0; i < len(body) && depth >= 0; i++ {
		depth += strings.Count(body[i:i+1], "(") - strings.Count(body[i:i+1], ")")
	}
	return body, depth >= 0
}

// hereDocument returns the text of a here-document, if it has nothing to expand and all shells agree on its end.
func hereDocument(r *syntax.Redirect) (body string, ok bool) {
	if r.Op != syntax.Hdoc && r.Op != syntax.DashHdoc {
		return "", false
	}
	if r.Hdoc == nil {
		return "", true
	}
	for _, part := range r.Hdoc.Parts {
		lit, ok := part.(*syntax.Lit)
		if !ok {
			return "", false
		}
		body += lit.Value
	}
	delimiter, quoted := delimiterOf(r.Word)
	if !quoted {
		body = unescapeQuoted(body, "$`\\")
	}
	return body, !mayEndEarly(body, delimiter)
}

func delimiterOf(w *syntax.Word) (delimiter string, quoted bool) {
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			delimiter, quoted = delimiter+pattern.Unescape(part.Value), quoted || strings.Contains(part.Value, `\`)
		case *syntax.SglQuoted:
			delimiter, quoted = delimiter+part.Value, true
		case *syntax.DblQuoted:
			inner, _ := delimiterOf(&syntax.Word{Parts: part.Parts})
			delimiter, quoted = delimiter+inner, true
		}
	}
	return delimiter, quoted
}

// mayEndEarly knows that bash also ends a here-document at "EOF)", and at a delimiter split over two lines.
func mayEndEarly(body, delimiter string) bool {
	for line := range strings.Lines(strings.ReplaceAll(body, "\\\n", "")) {
		if rest, ok := strings.CutPrefix(strings.TrimLeft(line, "\t"), delimiter); ok && (rest == "" || rest == "\n" || strings.ContainsAny(rest, ")`")) {
			return true
		}
	}
	return false
}

// unescapeQuoted drops the backslashes that protect one of special, or a line break.
func unescapeQuoted(text, special string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte(special+"\n", text[i+1]) >= 0 {
			if i++; text[i] == '\n' {
				continue
			}
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

// decodeEscapes reads $'...', as far as its escapes are Go's. A \' ends the string in some shells and not in others.
func decodeEscapes(text string) (string, bool) {
	var b []byte
	for text != "" {
		c, multibyte, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil || c == 0 {
			return "", false
		}
		if text = rest; multibyte {
			b = append(b, string(c)...)
		} else {
			b = append(b, byte(c))
		}
	}
	return string(b), true
}

// quoteWord makes w one word of a shell line.
func quoteWord(w string) string {
	if w != "" && !strings.ContainsFunc(w, func(c rune) bool {
		return c >= 0x80 || !isLetter(byte(c)) && !isDigit(byte(c)) && !strings.ContainsRune("-_./:,+@%", c)
	}) {
		return w
	}
	return "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
}

func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = quoteWord(w)
	}
	return strings.Join(quoted, " ")
}

// shown is a word as patterns see it: in quotes only if a shell would otherwise split it or take it for syntax.
// A directory or an option's name stays outside them, so that docs/* and --format=* still match.
func shown(text string) string {
	at := strings.IndexAny(text, operatorBytes+" \t()'\"\\")
	if text == "" || text[0] == '#' {
		at = 0
	}
	if at < 0 {
		return text
	}
	at = strings.LastIndexAny(text[:at], "/=") + 1
	return text[:at] + quoteWord(text[at:])
}

// tighten leaves one space between words and none around an operator.
func tighten(line string) string {
	var b strings.Builder
	b.Grow(len(line))
	glue := true
	for field := range strings.FieldsSeq(line) {
		if !glue && strings.IndexByte(operatorBytes, field[0]) < 0 {
			b.WriteByte(' ')
		}
		b.WriteString(field)
		glue = strings.IndexByte(operatorBytes, field[len(field)-1]) >= 0
	}
	return b.String()
}

// ShellPattern returns a rule's pattern in the spelling that commands have. A compound
// pattern has an operator, and is about a whole pipeline or line; it comes as one word.
func ShellPattern(p string) (words []string, compound bool) {
	var w strings.Builder
	var quote byte
	quoted := false
	for i := 0; i <= len(p); i++ {
		switch {
		case i == len(p) && quote != 0: // as in *don't*
			return strings.Fields(p), false
		case i == len(p), quote == 0 && (p[i] == ' ' || p[i] == '\t' || p[i] == '\n'):
			if text := homeAsTilde(w.String()); quoted {
				words = append(words, shown(text))
			} else if text != "" {
				words = append(words, text)
			}
			w.Reset()
			quoted = false
		case quote == 0 && (strings.IndexByte(operatorBytes, p[i]) >= 0 || strings.HasPrefix(p[i:], "$(")):
			return []string{tighten(p)}, true
		case quote == 0 && (p[i] == '"' || p[i] == '\''):
			quote, quoted = p[i], true
		case p[i] == quote:
			quote = 0
		case quote == 0 && p[i] == '\\' && i+1 < len(p):
			i, quoted = i+1, true
			fallthrough
		default:
			w.WriteByte(p[i])
		}
	}
	return words, false
}

func homeAsTilde(w string) string {
	if rest, ok := strings.CutPrefix(w, "$HOME"); ok && (rest == "" || rest[0] == '/' || rest[0] == '*') {
		return "~" + rest
	}
	return w
}
