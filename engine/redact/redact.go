// Package redact keeps secrets out of the audit, logs, approvals and notifications.
//
// Start at [New]. A [Redactor] makes one pass over a text, stopping only at pairs of
// bytes that can begin a credential, so clean text costs little and allocates nothing.
package redact

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/rawjson"
	"vanzik.dev/mcp-gateway/schema"
)

// Mark stands where a secret was.
const Mark = "[REDACTED]"

const (
	// minSecret keeps config values such as "1" or "true" from blanking out ordinary text.
	minSecret = 6
	// minSecretLine does the same for one line of a secret that has several.
	minSecretLine = 12
	// longestWord bounds the lower-case secrets that are taken for ordinary words in a definition.
	longestWord = 10
	// lookahead is how far past a cut a credential may run and still be recognised.
	lookahead = 16 << 10
)

// Redactor replaces secrets with [Mark]. It is immutable and safe for concurrent use.
// A nil Redactor knows the built-in formats only.
type Redactor struct {
	starts  pairSet
	known   map[uint16][]string // by first two bytes
	longest int
	extra   []*regexp.Regexp
}

// pairSet is a set of two-byte sequences.
type pairSet [1 << 10]uint64

func pair(s string, i int) uint16    { return uint16(s[i]) | uint16(s[i+1])<<8 }
func (p *pairSet) add(k uint16)      { p[k>>6] |= 1 << (k & 63) }
func (p *pairSet) has(k uint16) bool { return p[k>>6]&(1<<(k&63)) != 0 }

var builtin = sync.OnceValue(func() *Redactor {
	r, _ := New(nil, nil)
	return r
})

// New returns a Redactor for the built-in formats, the given secrets and the extra RE2
// patterns. It is usable even if some patterns are reported as mistakes.
func New(secrets []string, extra []schema.Text) (*Redactor, schema.Diagnostics) {
	r := &Redactor{known: map[uint16][]string{}}
	addFormatStarts(&r.starts)
	for _, secret := range secrets {
		r.learn(secret)
		if scheme, credential, ok := strings.Cut(secret, " "); ok && isAuthScheme(scheme) {
			r.learn(credential)
		}
		for line := range strings.Lines(secret) { // a server's output is redacted a line at a time
			if len(strings.TrimSpace(line)) >= minSecretLine && !strings.HasPrefix(line, "-----") {
				r.learn(line)
			}
		}
	}
	var diagnostics schema.Diagnostics
	for _, pattern := range extra {
		switch re, err := regexp.Compile(pattern.Value); {
		case err != nil:
			diagnostics.Errorf(pattern.Pos, "audit.redact.extra_patterns: %v; write an RE2 expression", err)
		case re.MatchString(""):
			diagnostics.Errorf(pattern.Pos, "audit.redact.extra_patterns: the pattern matches empty text; make it need at least one character, such as with + for *")
		default:
			r.extra = append(r.extra, re)
		}
	}
	return r, diagnostics
}

// learn adds a secret, also as it is spelt inside a URL or quoted JSON.
func (r *Redactor) learn(secret string) {
	if secret = strings.TrimSpace(secret); len(secret) < minSecret {
		return
	}
	quoted := rawjson.String(secret)
	for _, s := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), string(quoted[1 : len(quoted)-1])} {
		if k := pair(s, 0); !slices.Contains(r.known[k], s) {
			r.starts.add(k)
			r.known[k] = append(r.known[k], s)
			r.longest = max(r.longest, len(s))
		}
	}
}

// Text returns s without its secrets, and s itself if it has none.
func (r *Redactor) Text(s string) string { return r.replace(s, len(s), everything) }

// Prefix returns at most the first n bytes of s, redacted, at a cost that does not
// depend on the length of s. A secret that the cut falls in is still replaced.
func (r *Redactor) Prefix(s string, n int) string {
	if n >= len(s) {
		return r.Text(s)
	}
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(s[n]); back++ {
		n--
	}
	return r.replace(s, n, everything)
}

// reach says how much guessing a scan may do.
type reach uint8

const (
	configured reach = iota // the secrets that the Redactor was given
	specific                // also formats that are nothing but credentials
	everything              // also whatever has a secret's name, and the extra patterns
)

type span struct{ start, end int }

// replace returns s[:n] with its secrets replaced.
func (r *Redactor) replace(s string, n int, how reach) string {
	if r == nil {
		r = builtin()
	}
	spans := r.find(s[:min(len(s), n+lookahead+r.longest)], how)
	if len(spans) == 0 {
		return s[:n]
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	out.Grow(n + len(Mark))
	done := 0
	for _, sp := range spans {
		if sp.start >= n {
			break
		}
		if sp.start >= done {
			out.WriteString(s[done:sp.start])
			out.WriteString(Mark)
		}
		done = max(done, sp.end)
	}
	out.WriteString(s[min(done, n):n])
	return out.String()
}

// find returns where the secrets are, in no order and perhaps overlapping.
func (r *Redactor) find(s string, how reach) []span {
	var spans []span
	m := matcher{s: s, how: how}
	covered := 0
	for i := r.starts.next(s, 0); i >= 0; i = r.starts.next(s, i+1) {
		if r.longest > 0 {
			for _, secret := range r.known[pair(s, i)] {
				if how == configured && len(secret) <= longestWord && skip(secret, 0, isLower) == len(secret) {
					continue // a word, such as the password postgres, which definitions use in its own right
				}
				if strings.HasPrefix(s[i:], secret) {
					spans = append(spans, span{i, i + len(secret)})
				} else if how == everything {
					if n := cutBeginning(s[i:], secret); n > 0 {
						spans = append(spans, span{i, i + n})
					}
				}
			}
		}
		if i < covered || how == configured {
			continue
		}
		if sp := m.at(i); sp.end > sp.start {
			spans, covered = append(spans, sp), sp.end
		}
	}
	if how == everything {
		for _, re := range r.extra {
			for _, at := range re.FindAllStringIndex(s, -1) {
				if at[1] > at[0] {
					spans = append(spans, span{at[0], at[1]})
				}
			}
		}
	}
	return spans
}

// cutBeginning returns how much of secret s begins with, if three dots then say that the rest was cut off.
func cutBeginning(s, secret string) int {
	n := 0
	for n < len(s) && n < len(secret) && s[n] == secret[n] {
		n++
	}
	for n > 0 && s[n-1] == '.' && !strings.HasPrefix(s[n:], "...") {
		n-- // the secret's own dot matched the first of them
	}
	if !strings.HasPrefix(s[n:], "...") {
		return 0
	}
	return n
}

// next returns the first offset from i at which s holds a member, or -1.
func (p *pairSet) next(s string, i int) int {
	for ; i+1 < len(s); i++ {
		if p.has(pair(s, i)) {
			return i
		}
	}
	return -1
}
