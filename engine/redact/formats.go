package redact

import (
	"cmp"
	"strings"
)

// keyFormat is a credential that its issuer marks with a prefix.
type keyFormat struct {
	prefix string
	body   func(byte) bool
	min    int
}

var keyFormats = [...]keyFormat{
	{"AKIA", isUpperOrDigit, 16}, {"ASIA", isUpperOrDigit, 16}, // AWS
	{"ghp_", isAlnum, 20}, {"gho_", isAlnum, 20}, {"ghu_", isAlnum, 20}, {"ghr_", isAlnum, 20}, // GitHub
	{"ghs_", isDotted, 20}, {"github_pat_", isURLSafe, 20},
	{"xoxb-", isURLSafe, 10}, {"xoxp-", isURLSafe, 10}, {"xoxa-", isURLSafe, 10}, {"xoxr-", isURLSafe, 10}, // Slack
	{"xoxs-", isURLSafe, 10}, {"xoxc-", isURLSafe, 10}, {"xoxe-", isURLSafe, 10}, {"xapp-", isURLSafe, 10},
	{"AIza", isURLSafe, 30}, {"ya29.", isDotted, 20}, {"GOCSPX-", isURLSafe, 20}, // Google
	{"sk-", isURLSafe, 16},
	{"sk_live_", isAlnum, 16}, {"sk_test_", isAlnum, 16}, {"rk_live_", isAlnum, 16}, // Stripe
	{"glpat-", isURLSafe, 20}, {"npm_", isAlnum, 36}, {"hf_", isAlnum, 30},
}

// addFormatStarts adds every pair of bytes at which [matcher.at] can succeed.
func addFormatStarts(p *pairSet) {
	for _, f := range keyFormats {
		p.add(pair(f.prefix, 0))
	}
	for _, s := range []string{"ey", "be", "Be", "BE", "--", "-u"} {
		p.add(pair(s, 0))
	}
	for c := range uint16(256) {
		p.add('=' | c<<8)
		p.add(':' | c<<8)
	}
}

// matcher recognises credentials in one text. An empty span means no match.
type matcher struct {
	s   string
	how reach
	// notJWT ends a run that already failed as a JWT; trying it again would be quadratic.
	notJWT int
}

func (m *matcher) at(i int) span {
	s := m.s
	switch c := s[i]; {
	case c == ':' && strings.HasPrefix(s[i:], "://"):
		return urlSecret(s, i+3)
	case c == ':' || c == '=':
		if m.how == everything {
			return cmp.Or(assignment(s, i), dsnPassword(s, i))
		}
	case c == '-':
		if strings.HasPrefix(s[i:], "-----BEGIN ") {
			return privateKey(s, i)
		}
		if m.how == everything && (i == 0 || isSpace(s[i-1])) {
			return flagValue(s, i)
		}
	case !startsWord(s, i):
	case c == 'e':
		return m.jwt(i)
	case c == 'b' || c == 'B':
		return m.bearer(i)
	default:
		return prefixedKey(s, i)
	}
	return span{}
}

// startsWord also counts an escape such as \n or %20 as a break between words.
func startsWord(s string, i int) bool {
	return i == 0 || !isAlnum(s[i-1]) || i >= 2 && s[i-2] == '\\' || i >= 3 && s[i-3] == '%'
}

func prefixedKey(s string, i int) span {
	for k := range keyFormats {
		f := &keyFormats[k]
		if f.prefix[0] != s[i] || !strings.HasPrefix(s[i:], f.prefix) {
			continue
		}
		body := i + len(f.prefix)
		sample := s[body:skip(s[:min(len(s), body+64)], body, f.body)]
		if len(sample) >= f.min && !isHyphenatedWords(sample) {
			return span{i, trimDots(s, body, skip(s, body, f.body))}
		}
	}
	return span{}
}

// isHyphenatedWords tells a slug, as in sk-learn-for-beginners, from a key.
func isHyphenatedWords(s string) bool {
	word := 0
	for i := range len(s) {
		if word++; s[i] == '-' || s[i] == '_' {
			word = 0
		} else if !isLower(s[i]) || word >= 16 {
			return false
		}
	}
	return true
}

func (m *matcher) jwt(i int) span {
	s := m.s
	if i < m.notJWT || !strings.HasPrefix(s[i:], "eyJ") {
		return span{}
	}
	header := skip(s, i, isURLSafe)
	if header-i >= 10 && strings.HasPrefix(s[header:], ".") {
		if payload := skip(s, header+1, isURLSafe); strings.HasPrefix(s[payload:], ".") {
			return span{i, trimDots(s, payload+1, skip(s, payload, isDotted))}
		}
	}
	m.notJWT = header
	return span{}
}

func (m *matcher) bearer(i int) span {
	const word = "bearer "
	s := m.s
	if len(s)-i <= len(word) || s[i+len(word)-1] != ' ' || !strings.EqualFold(s[i:i+len(word)], word) {
		return span{}
	}
	start := skip(s, i+len(word), isBlank)
	end := trimDots(s, start, skip(s, start, isToken68))
	token := s[start:end]
	if len(token) < 6 || strings.HasPrefix(token, "realm=") || strings.HasPrefix(token, "error=") || strings.HasPrefix(token, "resource_metadata=") {
		return span{}
	}
	if len(token) < 15 && skip(token, 1, isLower) == len(token) { // perhaps prose, as in "bearer tokens"
		switch token {
		case "tokens", "Tokens", "authentication", "authorization", "scheme", "header", "credential", "credentials":
			return span{}
		}
		if m.how == specific || s[i] == 'b' {
			return span{}
		}
	}
	return span{start, end}
}

// urlSecret finds the credentials of the URL whose authority begins at i.
func urlSecret(s string, i int) span {
	const slackHook = "hooks.slack.com/"
	if strings.HasPrefix(s[i:], slackHook) {
		start := i + len(slackHook)
		return span{start, skip(s, start, isToken68)}
	}
	// Every parser ends the authority at one of these, so the real host is never hidden.
	end := skip(s, i, func(c byte) bool { return c > ' ' && strings.IndexByte("/?#\\\"<>`", c) < 0 })
	at := strings.LastIndexByte(s[i:end], '@')
	if at < 0 || s[i:i+at] == "git" || hasExpansion(s[i:i+at]) {
		return span{}
	}
	return span{i, i + at}
}

// dsnPassword finds the password in user:password@tcp(host), given the offset of what may be that colon.
func dsnPassword(s string, colon int) span {
	const longest = 64
	near := s[:min(len(s), colon+longest+len(":@tcp("))]
	at := strings.Index(near[colon:], "@tcp(")
	if s[colon] != ':' || at < 0 || bareValue(near, colon+1).end < colon+at {
		return span{}
	}
	return span{colon + 1, colon + at}
}

// privateKey covers a PEM block only as far as it looks like one, so that
// its markers cannot be used to hide a command from whoever reads the text.
func privateKey(s string, i int) span {
	body := pemMarkerEnd(s, i+len("-----BEGIN "))
	if body < 0 {
		return span{}
	}
	end := body
	for words := 0; words < 2; { // a key has one short line, its last, and an OpenPGP checksum
		next := skipPEMSpace(s, end)
		rest := s[next:]
		switch {
		case strings.HasPrefix(rest, "-----END "):
			return span{i, max(end, pemMarkerEnd(s, next+len("-----END ")))}
		case hasAnyPrefix(rest, "Proc-Type: ", "DEK-Info: ", "Version: ", "Comment: "):
			end = skip(s, next, func(c byte) bool { return isToken68(c) || strings.IndexByte(" :,@", c) >= 0 })
			continue
		}
		run := skip(s, next, isBase64)
		if run == next {
			break
		}
		if run-next < 16 && s[next] != '=' && !hasAnyPrefix(s[skipPEMSpace(s, run):], "-----END ") {
			words++
		}
		end = run
	}
	return span{i, end}
}

// pemMarkerEnd returns the offset past a label at i such as "RSA PRIVATE KEY-----", or -1.
func pemMarkerEnd(s string, i int) int {
	end := skip(s, i, func(c byte) bool { return isUpperOrDigit(c) || c == ' ' })
	if !strings.Contains(s[i:end], "PRIVATE KEY") || !strings.HasPrefix(s[end:], "-----") {
		return -1
	}
	return end + len("-----")
}

// skipPEMSpace skips line breaks, written out or escaped.
func skipPEMSpace(s string, i int) int {
	for {
		i = skip(s, i, isSpace)
		letter := skip(s, i, func(c byte) bool { return c == '\\' })
		if letter == i || !hasAnyPrefix(s[letter:], "n", "r") {
			return i
		}
		i = letter + 1
	}
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, p := range prefixes {
		if strings.HasPrefix(s, p) {
			return true
		}
	}
	return false
}

// skip returns the first offset from i whose byte is not in the class.
func skip(s string, i int, class func(byte) bool) int {
	for i < len(s) && class(s[i]) {
		i++
	}
	return i
}

// trimDots leaves a sentence its full stop.
func trimDots(s string, start, end int) int {
	for end > start && s[end-1] == '.' {
		end--
	}
	return end
}

func isLower(c byte) bool        { return c-'a' < 26 }
func isUpper(c byte) bool        { return c-'A' < 26 }
func isDigit(c byte) bool        { return c-'0' < 10 }
func isLetter(c byte) bool       { return isLower(c | 0x20) }
func isUpperOrDigit(c byte) bool { return isUpper(c) || isDigit(c) }
func isAlnum(c byte) bool        { return isLetter(c) || isDigit(c) }
func isURLSafe(c byte) bool      { return isAlnum(c) || c == '-' || c == '_' }
func isDotted(c byte) bool       { return isURLSafe(c) || c == '.' }
func isBase64(c byte) bool       { return isAlnum(c) || c == '+' || c == '/' || c == '=' }
func isToken68(c byte) bool      { return isDotted(c) || isBase64(c) || c == '~' || c == '%' }
func isBlank(c byte) bool        { return c == ' ' || c == '\t' }
func isSpace(c byte) bool        { return isBlank(c) || c == '\n' || c == '\r' }
func isQuote(c byte) bool        { return c == '"' || c == '\'' }
