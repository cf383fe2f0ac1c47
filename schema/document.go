package schema

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// maxAliasBytes bounds what aliases may add to a file.
	maxAliasBytes = 16 << 20
	// nodeBytes is what a node counts for besides its text.
	nodeBytes = 32
)

// document is one YAML document, or what one flag stands for.
type document struct {
	file string // for positions
	dir  string // what relative paths resolve against
	root *yaml.Node
}

func (doc document) pos(n *yaml.Node) Pos {
	return Pos{doc.file, n.Line, n.Column}
}

// parse returns the documents of a file, up to its first syntax error.
func (l *loader) parse(file File) []document {
	if file.err != nil {
		l.diags.Errorf(Pos{File: file.name}, "cannot read the file: %v", file.err)
		return nil
	}
	var documents []document
	aliases := aliasMeter{sizes: map[*yaml.Node]int{}}
	stream, err := yaml.NewLoader(bytes.NewReader(file.data))
	for err == nil {
		var root yaml.Node
		if err = stream.Load(&root); err != nil || len(root.Content) == 0 {
			continue
		}
		doc := document{file.name, filepath.Dir(file.Path), root.Content[0]}
		if aliases.measure(doc.root); aliases.excess != nil {
			l.diags.Errorf(doc.pos(aliases.excess), "this alias contains itself, or aliases add more than 16 MiB to the file; write the values out")
			return documents
		}
		if !isNull(doc.root) {
			documents = append(documents, doc)
		}
	}
	if !errors.Is(err, io.EOF) {
		l.syntaxError(file, err)
	}
	return documents
}

// aliasMeter finds the alias at which a file expands beyond reason, without expanding it.
type aliasMeter struct {
	sizes  map[*yaml.Node]int // of the anchored nodes that have ended
	added  int
	excess *yaml.Node
}

func (m *aliasMeter) measure(n *yaml.Node) int {
	if m.excess != nil {
		return 0
	}
	if n.Kind == yaml.AliasNode {
		size, ended := m.sizes[n.Alias]
		if m.added += size; !ended || m.added > maxAliasBytes {
			m.excess = n
		}
		return size
	}
	size := nodeBytes + len(n.Value)
	for _, child := range n.Content {
		size += m.measure(child)
	}
	if n.Anchor != "" {
		m.sizes[n] = size
	}
	return size
}

func (l *loader) syntaxError(file File, err error) {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		l.diags.Errorf(Pos{File: file.name}, "invalid YAML: %v", err)
		return
	}
	if cause.Stage == yaml.ReaderStage {
		l.diags.Errorf(Pos{File: file.name}, "the file is not text that YAML allows (%s); save it as UTF-8", cause.Message)
		return
	}
	mark, message := cause.Mark, cause.Message
	// What was never closed is noticed far from where it began.
	unclosed := strings.Contains(cause.ContextMsg, "simple key") ||
		strings.Contains(cause.ContextMsg, "quoted scalar") && strings.Contains(message, "unexpected")
	if unclosed || strings.Contains(cause.ContextMsg, "flow") && mark.Line > bytes.Count(file.data, []byte("\n")) {
		mark = cause.ContextMark
	}
	if strings.Contains(message, "unknown anchor") {
		message = "an alias refers to no anchor in this document" // the name may be a password that starts with *
	}
	lines := bytes.Split(file.data, []byte("\n"))
	var line string
	if 0 < mark.Line && mark.Line <= len(lines) {
		line = string(lines[mark.Line-1])
	}
	l.diags.Errorf(Pos{file.name, mark.Line, mark.Column}, "invalid YAML: %s; %s", message, syntaxHint(cause, line))
}

// LineHint recognises what editors, merges and web pages leave in a line that does not parse. It may return "".
func LineHint(line string) string {
	text := strings.TrimLeft(line, " \t")
	switch {
	case strings.HasPrefix(text, "<<<<<<<"), strings.HasPrefix(text, "======="):
		return "resolve the merge conflict"
	case strings.HasPrefix(text, "//"), strings.HasPrefix(text, "/*"):
		return "comments start with #"
	case strings.HasPrefix(text, "```"):
		return "remove the Markdown fence"
	case strings.Contains(line[:len(line)-len(text)], "\t"):
		return "indent with spaces, not tabs"
	case strings.ContainsAny(line, "\u00a0“”‘’"):
		return "replace the typographic quotes or no-break spaces on this line with plain ones"
	}
	return ""
}

func syntaxHint(cause *yaml.LoadError, line string) string {
	switch hint := LineHint(line); {
	case hint != "":
		return hint
	case strings.Contains(cause.Message, "escape"), strings.Contains(cause.Message, "hex"):
		return "put text that has backslashes in 'single quotes'"
	case strings.Contains(cause.ContextMsg, "quoted scalar"):
		return "close the quote"
	case strings.Contains(cause.ContextMsg, "alias"), strings.Contains(cause.Message, "anchor"), strings.Contains(cause.Message, "cannot start any token"):
		return "quote a value that starts with *, &, @, % or `"
	case strings.Contains(cause.ContextMsg, "flow") && strings.Contains(line, "${"):
		return `inside [ ] and { }, quote a value that has a variable: "${NAME}"`
	case strings.Contains(cause.ContextMsg, "flow"):
		return "close the bracket, separate items with commas, and quote values that have brackets"
	}
	return `check the indentation and the space after each colon, and quote values that have ": " in them`
}

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Tag == "!!null"
}

// member is one key of a mapping with its value. Aliases are resolved.
type member struct{ key, value *yaml.Node }

// members lists a mapping's own keys, then those that it takes from others through <<.
func (d *decoder) members(n *yaml.Node) []member {
	members := make([]member, 0, len(n.Content)/2)
	seen := map[string]*yaml.Node{}
	var bases []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolveAlias(n.Content[i]), resolveAlias(n.Content[i+1])
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.errorf(key, "a key must be text; quote a value that starts with {{ or [")
		case key.Tag == "!!merge":
			bases = append(bases, items(value)...)
		case first != nil:
			d.errorf(key, "duplicate key %s, first given on line %d; join the two", shown(key.Value), first.Line)
		default:
			seen[key.Value] = key
			members = append(members, member{key, value})
		}
	}
	for _, base := range bases {
		if base = resolveAlias(base); base.Kind != yaml.MappingNode {
			d.errorf(base, "<< takes a map, or a list of maps")
			continue
		}
		for _, m := range d.members(base) {
			if seen[m.key.Value] == nil {
				seen[m.key.Value] = m.key
				members = append(members, m)
			}
		}
	}
	return members
}

// items treats anything but a list as a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// textAt makes a scalar that was implied by what is written at place.
func textAt(place *yaml.Node, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: place.Line, Column: place.Column}
}

// nest returns {keys[0]: {keys[1]: ... value}}, all at the place of value.
func nest(value *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 {
		return value
	}
	return mapAt(value, textAt(value, keys[0]), nest(value, keys[1:]...))
}

func mapAt(place *yaml.Node, content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Content: content, Line: place.Line, Column: place.Column}
}
