package schema

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// assignment finds name=value, "name": "value" and --name value inside a longer text.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(?:["']?\s*[=:]\s*|(\s+))(?:"(?:(?:bearer|basic|token) )?([^"]+)"|'(?:(?:bearer|basic|token) )?([^']+)'|(?:(?:bearer|basic|token) )?([^\s"';&]+))`)
})

// Credentials returns the parts of value that are or may be credentials. name is the variable,
// header or flag that it was given for. It errs towards finding more than the loader warns of,
// since it serves to move values into the env file, where a harmless one does no harm.
func Credentials(name, value string) []string {
	value = strings.TrimSpace(value)
	named := NamesSecret(name)
	if scheme, token, ok := strings.Cut(value, " "); ok && isAuthScheme(scheme) {
		value, named = strings.TrimSpace(token), true
	}
	var found []string
	if _, isBool := parseBool(value); named && !isBool && !isPath(value) {
		found = []string{value}
	} else {
		found = embeddedCredentials(value)
	}
	found = slices.DeleteFunc(found, func(s string) bool {
		isReference := strings.HasPrefix(s, "${") && strings.HasSuffix(s, "}")
		return s == "" || isReference || !strings.Contains(value, s)
	})
	slices.Sort(found)
	return slices.Compact(found)
}

func embeddedCredentials(text string) []string {
	var found []string
	for field := range strings.FieldsSeq(text) {
		if strings.Contains(field, "://") {
			found = append(found, secretsInURL(strings.Trim(field, `"',`))...)
		} else if user, _, isDSN := strings.Cut(field, "@tcp("); isDSN { // the form of Go's MySQL driver
			_, password, _ := strings.Cut(user, ":")
			found = append(found, password)
		} else if !isPath(field) && !strings.Contains(field, "sha256:") && looksRandom(field) && MadeOf(field, "-_.+/=") && field[0] != '-' {
			found = append(found, field)
		}
	}
	isWord := func(r rune) bool { return IsAlphanumeric(r) || strings.ContainsRune("-_.", r) }
	for rest := text; rest != ""; {
		rest = strings.TrimLeftFunc(rest, func(r rune) bool { return !isWord(r) })
		after := strings.TrimLeftFunc(rest, isWord)
		word := rest[:len(rest)-len(after)]
		rest = after
		if hasTokenPrefix(word) {
			found = append(found, word)
		} else if NamesSecret(word) || strings.EqualFold(word, "pwd") {
			// Only a flag takes its value after a space.
			if m := assignment().FindStringSubmatch(rest); m != nil && (m[1] == "" || word[0] == '-') {
				value := m[2] + m[3] + m[4]
				if _, isBool := parseBool(value); !isBool && !isPath(value) && value[0] != '$' && value[0] != '-' {
					found = append(found, value)
				}
				rest = rest[len(m[0]):]
			}
		}
	}
	return found
}
