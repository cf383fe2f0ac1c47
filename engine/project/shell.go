package project

import (
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

func (r *run) shell(line string) {
	if strings.ContainsAny(line, "\n\\'\"`$;&|<>()*?[{~/") {
		r.refuse(schema.ScopeShell, "only a simple command is accepted")
		return
	}
	r.add(Subject{Scope: schema.ScopeShell, Command: strings.Join(strings.Fields(line), " ")})
}

func quoteWord(w string) string { return "'" + strings.ReplaceAll(w, "'", `'\''`) + "'" }

func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = quoteWord(w)
	}
	return strings.Join(quoted, " ")
}

// ShellPattern returns a rule's pattern in the spelling that commands have.
func ShellPattern(p string) (words []string, compound bool) { return strings.Fields(p), false }

// IsOption reports whether a word of a command is an option.
func IsOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// Options returns the options that one word gives a program.
func Options(_, word string) []string { return []string{word} }
