package schema

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// finishCommand fills in a local upstream's Command, Args and Target.
func (l *loader) finishCommand(u *Upstream, path string) {
	command := l.settings[join(path, "command")]
	d := &decoder{loader: l, document: command.doc, deferUnset: true}
	n := command.node
	if !d.isText(n, "command") {
		return
	}
	words, err := d.commandWords(n, len(u.Args) > 0)
	if err != nil {
		d.errorf(n, "command %v", err)
		return
	}
	var line, target []string
	for _, word := range words {
		line = append(line, d.expand(n, word, &field{args: len(line) > 0}, "command"))
		target = d.appendMasked(target, n, word)
	}
	command.unset = d.unset
	if args := l.settings[join(path, "args")]; args != nil {
		d.document = args.doc
		for _, item := range items(args.node) {
			target = d.appendMasked(target, item, resolveAlias(item).Value)
		}
	}
	line = append(line, u.Args...)
	for i, word := range line {
		line[i] = expandHome(word)
	}
	if line[0] == "" {
		l.diags.Errorf(command.pos, "command is empty; name the program to start")
	}
	u.Command, u.Args = line[0], nil
	if len(line) > 1 {
		u.Args = line[1:]
	}
	for i, word := range target {
		if word == "" || strings.ContainsAny(word, " \t\n'\"") {
			target[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
	}
	u.Target = strings.Join(target, " ")
}

// commandWords splits a command that was written as a line, but not a program whose path has spaces.
func (d *decoder) commandWords(n *yaml.Node, hasArgs bool) ([]string, error) {
	line := strings.TrimSpace(n.Value)
	if !strings.ContainsAny(line, " \t\n'\"") {
		return []string{line}, nil
	}
	isFile := func(word string) bool {
		quiet := &decoder{loader: &loader{env: d.env}}
		info, err := os.Stat(expandHome(quiet.expand(n, word, &field{}, "")))
		return err == nil && !info.IsDir()
	}
	if isFile(line) || hasArgs && isPath(line) && !strings.Contains(line, " -") && !isFile(strings.Fields(line)[0]) {
		return []string{line}, nil
	}
	words, err := SplitCommand(line)
	if err != nil {
		return nil, err
	}
	if name, _, ok := strings.Cut(words[0], "="); ok && isVariableName(name) {
		return nil, errors.New("starts by setting a variable, but no shell runs it; move the variable to env")
	}
	return words, nil
}

// SplitCommand splits a command line into words as the loader does.
func SplitCommand(line string) ([]string, error) {
	return splitWords(line, runtime.GOOS != "windows")
}

// splitWords splits a line at spaces outside quotes and ${...}, as a shell would. It expands nothing.
func splitWords(line string, backslashEscapes bool) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote byte
	started := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, started = c, true
		case c == '\\' && backslashEscapes && i+1 < len(line) &&
			(quote == 0 && strings.IndexByte(" \n\"'\\|&;<>", line[i+1]) >= 0 || quote == '"' && (line[i+1] == '"' || line[i+1] == '\\')):
			if i++; line[i] != '\n' {
				word.WriteByte(line[i])
				started = true
			}
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			if started {
				words = append(words, word.String())
			}
			word.Reset()
			started = false
		case quote == 0 && (!started && strings.IndexByte("|&;<>", c) >= 0 || strings.HasPrefix(line[i:], "2>") && !started):
			return nil, errors.New("has a shell operator, but no shell runs it; write command: sh and args: [-c, 'the line']")
		case quote == 0 && strings.HasPrefix(line[i:], "${"):
			end := closingBrace(line[i+2:])
			if end < 0 {
				return nil, errors.New("has a ${ that is not closed")
			}
			word.WriteString(line[i : i+end+3])
			i, started = i+end+2, true
		default:
			word.WriteByte(c)
			started = true
		}
	}
	if quote != 0 {
		return nil, errors.New("has a quote that is not closed")
	}
	if started || len(words) == 0 {
		words = append(words, word.String())
	}
	return words, nil
}

// appendMasked adds an argument to a command line that is safe to show.
func (d *decoder) appendMasked(line []string, n *yaml.Node, word string) []string {
	name, value := "", word
	if end := strings.IndexAny(word, "=:"); end > 0 && MadeOf(word[:end], "-_") && !strings.HasPrefix(word[end:], "://") {
		name, value = word[:end], strings.TrimSpace(word[end+1:]) // --token=x, TOKEN=x or Authorization: x
	} else if len(line) > 0 && strings.HasPrefix(line[len(line)-1], "-") && !strings.Contains(line[len(line)-1], "=") && !strings.HasPrefix(word, "-") {
		name = line[len(line)-1]
	}
	if slices.Contains(line, "-c") && strings.Contains(value, "$") {
		return append(line, mask(word, secretsIn(value, false))) // a shell expands its own variables
	}
	return append(line, mask(word, d.noteLiteralSecrets(n, value, NamesSecret(name), "args")))
}

func mask(text string, secrets []string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
