package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/schema"
)

// Addition is a server as it is given on the command line. Its values may refer to ${NAME}.
type Addition struct {
	Namespace string
	// Command is a program and its arguments. Exactly one of Command and URL is given.
	Command []string
	URL     string
	// Env holds NAME=value, and Headers "Name: value" or Name=value.
	Env, Headers []string
	// Preset is for a server that is not recognised.
	Preset string
}

// Add plans one drop-in. Adding the same server again changes nothing; a different one under its name is an error.
func Add(options Options, a Addition) (*Plan, error) {
	s, err := a.server()
	if err != nil {
		return nil, err
	}
	p, err := newPlan(options)
	if err != nil {
		return nil, err
	}
	for namespace, u := range p.existing.Upstreams {
		if !strings.EqualFold(namespace, a.Namespace) {
			continue
		}
		if candidate, _ := p.loadServer(s, s.upstream(reach{})); !sameServer(candidate, u) || a.Preset != "" && a.Preset != u.Preset.Value {
			return nil, fmt.Errorf("there is already an upstream %q, at %s; edit that file, or choose another name", namespace, u.Pos)
		}
		p.Servers = append(p.Servers, Outcome{Name: a.Namespace, Status: Present, Namespace: namespace, Target: u.Target, Preset: u.Preset.Value})
		return p, nil
	}
	outcome := p.place(a.Namespace, s)
	if outcome.Status == Skipped {
		return nil, errors.New(strings.Join(outcome.Notes, "; "))
	}
	p.Servers = append(p.Servers, outcome)
	return p, p.finish(false)
}

func (a Addition) server() (*server, error) {
	if !schema.MadeOf(a.Namespace, "-_") {
		return nil, errors.New("the server's name comes first, and has only letters, digits, - and _")
	}
	s := newServer()
	s.namespace, s.preset, s.origin = a.Namespace, a.Preset, "# Written by mcp-gateway add."
	t := &translator{syntax: bracedSyntax, forward: map[string]string{}}
	for _, pair := range a.Env {
		name, text, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, errors.New("--env takes NAME=value; to pass on a variable, write 'NAME=${NAME}'")
		}
		s.env[name] = t.parse(text)
	}
	for _, pair := range a.Headers {
		end := strings.IndexAny(pair, ":=")
		if end < 0 {
			return nil, errors.New("--header takes 'Name: value'")
		}
		s.headers[pair[:end]] = t.parse(strings.TrimSpace(pair[end+1:]))
	}
	if len(a.Command) == 0 {
		s.url, s.sse = t.parse(a.URL), endsInSSE(object{"url": a.URL})
		return s, nil
	}
	words, err := commandWords(a.Command[0], a.Command[1:])
	if err != nil {
		return nil, err
	}
	// A host starts the gateway in some other directory.
	isHere := func(word string) bool { return word != "" && !isRooted(word) && exists(word) }
	if isHere(words[0]) && filepath.Base(words[0]) != words[0] {
		words[0] = schema.Absolute(words[0])
	}
	s.command = t.parse(words[0])
	for _, word := range words[1:] {
		s.args = append(s.args, t.parse(word))
	}
	if slices.ContainsFunc(words[1:], func(word string) bool {
		_, operand, _ := strings.Cut(word, "=")
		return isHere(word) || isHere(operand)
	}) {
		dir, err := os.Getwd()
		if err != nil {
			return nil, err
		}
		s.cwd = literal(dir)
	}
	return s, nil
}

// commandWords splits a command that was given as one line.
func commandWords(command string, args []string) ([]string, error) {
	if len(args) > 0 || exists(command) || isRooted(command) && !strings.Contains(command, " -") && !exists(strings.Fields(command)[0]) {
		return append([]string{command}, args...), nil
	}
	words, err := schema.SplitCommand(command)
	if err != nil {
		return nil, fmt.Errorf("the command %w", err)
	}
	return words, nil
}
