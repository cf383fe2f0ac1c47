package schema

import (
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	setVariableHint = "set it in the environment or in gateway.env_file"
	maxDefaultDepth = 8
)

// reference is a use of a variable that has no value.
type reference struct {
	name  string
	pos   Pos
	empty bool
}

func (r reference) problem() string {
	if r.empty {
		return fmt.Sprintf("${%s} is empty", r.name)
	}
	return fmt.Sprintf("${%s} is not set", r.name)
}

// lookup prefers the environment to the env file, unless it has only an empty value there.
func (l *loader) lookup(name string) (string, bool) {
	value, set := os.LookupEnv(name)
	if value != "" {
		return value, true
	}
	if fromFile, ok := l.env[name]; ok {
		return fromFile, true
	}
	if name == "HOME" || name == "userHome" {
		home := HomeDir()
		return home, home != ""
	}
	return "", set
}

// expand replaces the variables in text, which is the value of n or a word of it.
// What a variable holds is not expanded again.
func (d *decoder) expand(n *yaml.Node, text string, f *field, key string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if literal, escaped := strings.CutSuffix(before, "$"); found && escaped {
			out.WriteString(literal + "${")
			text = after
			continue
		}
		out.WriteString(before)
		if !found {
			return out.String()
		}
		end := closingBrace(after)
		if end < 0 {
			d.errorf(n, "a ${ is not closed, or is nested more than %d deep; write $${ to mean it literally", maxDefaultDepth)
			return out.String()
		}
		out.WriteString(d.substitute(n, after[:end], f, key))
		text = after[end+1:]
	}
}

// closingBrace returns the index of the } that ends a reference whose ${ came just before s, or -1.
func closingBrace(s string) int {
	depth := 0
	for i := 0; i < len(s) && depth < maxDefaultDepth; i++ {
		switch s[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth < 0 {
				return i
			}
		}
	}
	return -1
}

func isVariableName(name string) bool {
	return MadeOf(name, "_") && (name[0] < '0' || name[0] > '9')
}

// substitute returns the value of the reference ${body}.
func (d *decoder) substitute(n *yaml.Node, body string, f *field, key string) string {
	name, fallback, hasFallback := strings.Cut(body, ":-")
	name = strings.TrimPrefix(name, "env:") // as Cursor and VS Code write it
	if strings.HasPrefix(name, "input:") || name == "workspaceFolder" {
		d.errorf(n, "only an editor knows ${input:...} and ${workspaceFolder}; write the value, or ${NAME} for an environment variable")
		return ""
	}
	if !isVariableName(name) {
		d.errorf(n, "a variable is written ${NAME} or ${NAME:-default}; write $${ to mean ${ literally")
		return ""
	}
	value, set := d.lookup(name)
	missing := reference{name, d.pos(n), set}
	switch {
	case value != "":
		d.noteExpandedSecret(name, value, f, key)
		return value
	case hasFallback:
		if f.secret || f.sensitive {
			d.noteLiteralSecrets(n, fallback, f.secret, key)
		}
		return d.expand(n, fallback, f, key)
	case set && (f.args || f.secret || f.env || f.headers):
		// Elsewhere an empty value is refused: it would turn ${PROJECT}/** into /**.
		return ""
	case d.deferUnset:
		d.unset = append(d.unset, missing)
		return "${" + name + "}"
	case f.optional:
		d.diags.Warnf(missing.pos, "%s, so %s goes without it; %s", missing.problem(), label(key), setVariableHint)
	default:
		d.errorf(n, "%s; %s, or give a default with ${%s:-value}", missing.problem(), setVariableHint, name)
	}
	return ""
}
