package policy

import (
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/project"
	"vanzik.dev/mcp-gateway/schema"
)

// commandPattern matches one simple command or, if it has an operator, a whole pipeline or line.
type commandPattern struct {
	text     string
	unquoted string // for denies, if it differs
	compound bool
	// A deny also matches by these two, so that moving, splitting or joining options changes nothing.
	operands string
	options  []string
}

func parseCommandPattern(text string) *commandPattern {
	words, compound := project.ShellPattern(text)
	p := &commandPattern{text: strings.Join(words, " "), compound: compound}
	if compound || len(words) == 0 {
		return p
	}
	if strings.Contains(p.text, "'") {
		p.unquoted = strings.ReplaceAll(p.text, "'", "")
	}
	operands := []string{words[0]}
	for _, word := range words[1:] {
		// A longer word after one dash is a name, as in find -delete.
		group := strings.TrimSuffix(word, "*")
		switch letters := project.SplitOptions(group); {
		case word == "--":
		case !project.IsOption(word):
			operands = append(operands, project.PlainOperand(word, project.Home()))
		case len(letters) > 0 && len(letters) == len(group)-1 && len(letters) <= 3:
			p.options = append(p.options, letters...)
		default:
			p.options = append(p.options, word)
		}
	}
	if p.operands = strings.Join(operands, " "); strings.HasSuffix(p.text, "*") && !strings.HasSuffix(p.operands, "*") {
		p.operands += " *"
	}
	return p
}

// matchCommand lets a final " *" stand for no arguments too.
func matchCommand(pattern, command string) bool {
	bare, open := strings.CutSuffix(pattern, " *")
	return schema.Match(pattern, command) || open && schema.Match(bare, command)
}

func (p *commandPattern) file(t *table, id int32) {
	for _, text := range slices.Compact([]string{p.text, p.operands, p.unquoted}) {
		if bare, open := strings.CutSuffix(text, " *"); open {
			t.index.Add(bare+"*", id)
		} else if text != "" {
			t.index.Add(text, id)
		}
	}
}

func (p *commandPattern) covers(q *inquiry, text string) bool {
	return p.compound == q.subject.Compound && matchCommand(p.text, text)
}

func (p *commandPattern) catches(q *inquiry, text string) bool {
	s := q.subject
	if p.covers(q, text) || p.unquoted != "" && !s.Compound && matchCommand(p.unquoted, text) {
		return true
	}
	if p.compound || s.Compound || text != s.Command ||
		!slices.ContainsFunc(s.Operands, func(reading string) bool { return matchCommand(p.operands, reading) }) {
		return false
	}
	for _, option := range p.options {
		if !slices.ContainsFunc(s.Options, func(given string) bool { return sameOption(option, given) }) {
			return false
		}
	}
	return true
}

// sameOption knows that most programs accept the beginning of a long option for the whole.
func sameOption(pattern, given string) bool {
	name, _, _ := strings.Cut(given, "=")
	return schema.Match(pattern, given) || schema.Match(pattern, name) ||
		len(name) > 3 && strings.HasPrefix(name, "--") && strings.HasPrefix(pattern, name)
}
