package setup

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"vanzik.dev/mcp-gateway/schema"
)

// value is a setting's text, cut where it refers to a variable.
type value []piece

type piece struct {
	text     string // literal text, or the variable's default
	variable string
	fallback bool // the variable has a default
}

func literal(text string) value { return value{{text: text}} }

// known returns the value's text, with ~ for the home directory, if no other variable is in it.
func (v value) known() (string, bool) {
	var text strings.Builder
	for i, p := range v {
		switch {
		case p.variable == "":
			text.WriteString(p.text)
		case p.variable == "HOME" && i == 0:
			text.WriteString("~")
		default:
			return "", false
		}
	}
	return text.String(), true
}

// outline returns the literal text, with a NUL for each variable.
func (v value) outline() string {
	var text strings.Builder
	for _, p := range v {
		if p.variable == "" {
			text.WriteString(p.text)
		} else {
			text.WriteByte(0)
		}
	}
	return text.String()
}

// String spells the value as a drop-in does.
func (v value) String() string {
	var text strings.Builder
	for _, p := range v {
		switch {
		case p.variable == "":
			text.WriteString(strings.ReplaceAll(p.text, "${", "$${"))
		case p.fallback:
			text.WriteString("${" + p.variable + ":-" + p.text + "}")
		default:
			text.WriteString("${" + p.variable + "}")
		}
	}
	return text.String()
}

// syntax is the set of ways in which a host refers to variables.
type syntax uint8

const (
	bracedSyntax  syntax = 1 << iota // ${V} and ${V:-default}
	envSyntax                        // ${env:V} and ${file:path}
	editorOnly                       // ${userHome}, ${workspaceFolder}, ${input:id} and the like
	secretsSyntax                    // ${{ secrets.V }}
	bareSyntax                       // $V, and %V% on Windows

	editorSyntax = envSyntax | editorOnly
	shellSyntax  = bracedSyntax | bareSyntax
	anySyntax    = bracedSyntax | editorSyntax | secretsSyntax
)

var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{\{\s*(?:secrets|inputs)\.([\w./-]+)\s*\}\}|\$\{([^{}]+)\}|\$([A-Za-z_]\w*)|%([A-Za-z_]\w*)%`)
})

// translator reads one server's values.
type translator struct {
	syntax    syntax
	workspace string
	// own are the server's own variables. A program such as mcp-remote expands these in its arguments by itself.
	own object
	// forward holds what the host must pass to the gateway: variables, each with the host's expression for it.
	forward map[string]string
}

func (t *translator) parse(text string) value {
	var v value
	add := func(p piece) {
		if last := len(v) - 1; p.variable == "" && last >= 0 && v[last].variable == "" {
			v[last].text += p.text
		} else if p != (piece{}) {
			v = append(v, p)
		}
	}
	from := 0
	for _, at := range reference().FindAllStringIndex(text, -1) {
		add(piece{text: text[from:at[0]]})
		add(t.resolve(text[at[0]:at[1]]))
		from = at[1]
	}
	add(piece{text: text[from:]})
	return v
}

func (t *translator) resolve(written string) piece {
	m := reference().FindStringSubmatch(written)
	secret, braced, bare, percent := m[1], m[2], m[3], m[4]
	variable := func(name, expression string) piece {
		if name != "HOME" { // the gateway always knows that one
			t.forward[name] = expression
		}
		return piece{variable: name}
	}
	kind, argument, _ := strings.Cut(braced, ":")
	name, fallback, hasFallback := strings.Cut(braced, ":-")
	_, isOwn := t.own[name]
	switch editor := t.syntax&editorOnly != 0; {
	case secret != "" && t.syntax&secretsSyntax != 0:
		return variable(variableName(secret), written)
	case bare != "" && t.syntax&bareSyntax != 0:
		return variable(bare, written)
	case percent != "" && t.syntax&bareSyntax != 0 && runtime.GOOS == "windows":
		return variable(percent, written)
	case kind == "env" && isVariable(argument) && t.syntax&envSyntax != 0:
		return variable(argument, written)
	case kind == "file" && t.syntax&envSyntax != 0, editor && (kind == "input" || kind == "config" || kind == "command"):
		return variable(strings.ToUpper(variableName("MCP_"+kind+"_"+argument)), written)
	case editor && braced == "userHome":
		return piece{variable: "HOME"}
	case editor && (braced == "/" || braced == "pathSeparator"):
		return piece{text: string(os.PathSeparator)}
	case editor && braced == "workspaceFolder" && t.workspace != "":
		return piece{text: t.workspace}
	case editor && braced == "workspaceFolderBasename" && t.workspace != "":
		return piece{text: filepath.Base(t.workspace)}
	case editor && kind == "workspaceFolder", editor && braced == "workspaceFolderBasename":
		return variable(strings.ToUpper(variableName("MCP_"+braced)), written)
	case t.syntax&bracedSyntax == 0 || !isVariable(name) || isOwn && t.syntax == anySyntax:
	case hasFallback:
		variable(name, "${"+name+":-}")
		return piece{fallback, name, true}
	default:
		return variable(name, written)
	}
	return piece{text: written}
}

func isVariable(name string) bool {
	return schema.MadeOf(name, "_") && name[0] > '9'
}

// joinWords keeps a name's letters and digits, with one separator for each run of anything else.
func joinWords(name, separator string) string {
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool { return !schema.IsAlphanumeric(r) }), separator)
}

func variableName(name string) string {
	if isVariable(name) {
		return name
	}
	if name = joinWords(name, "_"); !isVariable(name) {
		return "_" + name
	}
	return name
}
