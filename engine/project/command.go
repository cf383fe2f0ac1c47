package project

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"vanzik.dev/mcp-gateway/schema"
)

func (sc *script) callExpr(call *syntax.CallExpr, stdin *string) {
	for _, assign := range call.Assigns {
		sc.assign(assign)
	}
	if words := sc.words(call.Args); len(words) > 0 {
		sc.command(words, stdin)
	}
}

func (sc *script) assign(assign *syntax.Assign) {
	if assign.Name == nil || assign.Index != nil || assign.Array != nil {
		sc.ask(sc.text(assign), "its value is known only when it runs")
		sc.nested(assign)
		return
	}
	sc.variable(assign.Name.Value, sc.single(assign.Value))
}

// variable adds an assignment. Many variables make a program load or run something else, so an unfamiliar one needs a rule.
func (sc *script) variable(name string, value word) {
	s := Subject{Scope: schema.ScopeShell, Command: name + "=" + shown(value.text), Hold: Mentioned}
	switch {
	case value.dynamic:
		s.Ask = "its value is known only when it runs"
	case name == "HOME" || name == "CDPATH" || name == "IFS" || name == "GLOBIGNORE":
		s.Ask = "it changes how the rest of the line is read"
	}
	if !isHarmlessVariable(name) {
		s.Hold, s.Otherwise = Checked, "the variable may change what a command runs"
		sc.operand(value, Subject{Action: Read, BareWord: true})
		sc.operand(value, Subject{Action: Write, BareWord: true, Hold: Suspected})
	}
	sc.add(s)
}

func isHarmlessVariable(name string) bool {
	switch name {
	case "LANG", "LANGUAGE", "TZ", "TERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CI", "DEBUG", "PORT", "LOG_LEVEL",
		"NODE_ENV", "RAILS_ENV", "RUST_LOG", "RUST_BACKTRACE", "CGO_ENABLED", "GOOS", "GOARCH", "GOMAXPROCS",
		"PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE":
		return true
	}
	return strings.HasPrefix(name, "LC_")
}

// declaration reads export, declare, local and their like.
func (sc *script) declaration(decl *syntax.DeclClause) {
	texts := []string{decl.Variant.Value}
	for _, arg := range decl.Args {
		if texts = append(texts, sc.text(arg)); !arg.Naked || arg.Name == nil {
			sc.assign(arg)
		}
	}
	sc.add(Subject{Scope: schema.ScopeShell, Command: strings.Join(texts, " ")})
}

// programName is what a program is called wherever it is kept, and on a disk that ignores case.
func programName(program string) string {
	name := program[strings.LastIndexAny(program, `/\`)+1:]
	return strings.TrimSuffix(strings.ToLower(strings.TrimPrefix(name, "=")), ".exe") // zsh finds =name on the PATH
}

// command adds one simple command, then whatever it runs or names.
func (sc *script) command(words []word, stdin *string) {
	texts := make([]string, len(words))
	dynamic := false
	for i, w := range words {
		texts[i], dynamic = shown(w.text), dynamic || w.dynamic
	}
	name := programName(words[0].text)
	s := Subject{Scope: schema.ScopeShell, Command: strings.Join(texts, " ")}
	if !sc.spend(len(s.Command)) {
		return
	}
	plain := s.Command
	if name != texts[0] {
		plain = name + s.Command[len(texts[0]):]
		s.Aliases = append(s.Aliases, plain)
	}
	if strings.Contains(plain, "'") {
		s.Aliases = append(s.Aliases, name+" "+joinTexts(words[1:]))
	}
	s.Operands, s.Options = sc.respell(name, words[1:])
	s.Self = !onlyPrints(name) && runsGateway(words)
	if words[0].dynamic || words[0].glob != "" {
		s.Ask = "its program is known only when it runs"
		s.Otherwise = s.Ask
	} else if dynamic {
		s.Ask = "an argument is known only when it runs; write the value out"
	}
	at := len(sc.out)
	sc.add(s)
	if strings.Contains(words[0].text, "/") {
		sc.operand(words[0], Subject{Action: Read})
	}
	sc.last = plain
	sc.depth++
	why := sc.effects(name, words[1:], stdin)
	sc.depth--
	if at < len(sc.out) && sc.out[at].Hold == Checked {
		sc.out[at].Ask = cmp.Or(sc.out[at].Ask, why)
	}
}

func joinTexts(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

// IsOption reports whether a word of a command is an option.
func IsOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// SplitOptions returns the one-letter options in a word such as -rf, if it could be a group of them.
func SplitOptions(word string) (options []string) {
	for i := 1; i < len(word) && i <= 8 && isLetter(word[i]); i++ {
		options = append(options, "-"+word[i:i+1])
	}
	return options
}

// PlainOperand returns one spelling for a path that begins with / or ~, and any other word as it is.
func PlainOperand(word, home string) string {
	if word == "~" || strings.HasPrefix(word, "~/") {
		word = cmp.Or(home, "~") + word[1:]
	}
	if strings.HasPrefix(word, "/") {
		return path.Clean(word)
	}
	return word
}

// respell returns a command's readings without options, and its options under all their names. There are
// several readings because a word after an early option may be that option's value, as in git -C dir push.
func (sc *script) respell(name string, args []word) (readings, options []string) {
	operands := append(make([]string, 0, len(args)+1), name)
	values, afterOption, ended := 0, false, false
	given, _ := split(args)
	for _, w := range given {
		options = append(append(options, w.text), SplitOptions(w.text)...)
	}
	for _, w := range args {
		switch {
		case w.text == "--" && !ended:
			ended = true
		case IsOption(w.text) && !ended:
		default:
			if afterOption && values == len(operands)-1 && values < 8 {
				values++
			}
			operands = append(operands, PlainOperand(shown(w.text), sc.site.home))
		}
		afterOption = IsOption(w.text) && !strings.Contains(w.text, "=")
	}
	for skip := 0; skip <= values && (skip == 0 || skip < len(operands)-1); skip++ {
		operands[skip] = name
		readings = append(readings, strings.Join(operands[skip:], " "))
	}
	for _, same := range synonymousOptions(name) {
		if slices.ContainsFunc(options, func(o string) bool {
			return slices.Contains(same, o) || len(o) > 2 && strings.HasPrefix(same[0], o)
		}) {
			options = append(options, same...)
		}
	}
	return readings, options
}

// synonymousOptions covers the options that denies most often name. The long one comes first.
func synonymousOptions(program string) [][]string {
	switch program {
	case "rm", "cp", "mv":
		return [][]string{{"--recursive", "-r", "-R"}, {"--force", "-f"}}
	case "chmod", "chown", "chgrp":
		return [][]string{{"--recursive", "-R"}}
	case "grep", "egrep", "fgrep", "diff", "rsync", "zip", "scp":
		return [][]string{{"--recursive", "-r", "-R"}}
	case "git":
		return [][]string{{"--force", "-f"}, {"--delete", "-d"}}
	}
	return nil
}

// gatewayNames are the names by which this program may be run.
var gatewayNames = sync.OnceValue(func() []string {
	executable, _ := os.Executable() // without it, the usual name is still guarded
	return []string{"mcp-gateway", cmp.Or(programName(executable), "mcp-gateway")}
})

// runsGateway reports whether the words, at any point, run one of the gateway's commands that grant something.
func runsGateway(words []word) bool {
	at := slices.IndexFunc(words, func(w word) bool {
		name, _, _ := strings.Cut(programName(w.text), "@") // as go run and npx take it
		return slices.Contains(gatewayNames(), name)
	})
	return at >= 0 && slices.ContainsFunc(words[at+1:], func(w word) bool {
		switch w.text {
		case "approve", "deny", "revoke", "withheld", "pins", "token", "login", "logout", "dashboard", "add", "init", "call":
			return true
		}
		return at == 0 && (w.dynamic || w.glob != "")
	})
}

// mentionsApproval finds an approval's id beside the word approve or revoke, whatever program is to carry them.
func mentionsApproval(line string) bool {
	if !strings.Contains(line, "approve") && !strings.Contains(line, "revoke") {
		return false
	}
	for _, rest, ok := strings.Cut(line, "ap_"); ok; _, rest, ok = strings.Cut(rest, "ap_") {
		if len(rest) >= 32 && strings.Trim(rest[:32], "0123456789abcdef") == "" {
			return true
		}
	}
	return false
}
