package schema

import (
	"errors"
	"io/fs"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// loadEnvFile finds gateway.env_file ahead of every other value, since any of them may refer to it.
// It returns the file, which is cached if that is the same one.
func (l *loader) loadEnvFile(documents []document, cached *File) *File {
	var path string
	var pos Pos
	for _, doc := range documents {
		d := &decoder{loader: newLoader(), document: doc} // merging reports the mistakes
		if n := d.child(d.child(doc.root, "gateway"), "env_file"); n != nil {
			var value string
			if d.decodeScalar(n, reflect.ValueOf(&value).Elem(), &field{path: true}, "env_file") {
				path, pos = value, doc.pos(n)
			}
		}
	}
	if path == "" {
		return nil
	}
	file := cached
	if file == nil || file.Path != path {
		file = new(readFile(path))
	}
	switch {
	case errors.Is(file.err, fs.ErrNotExist):
		// A checkout has the drop-ins and not the secrets, and must still validate.
		l.diags.Warnf(pos, "env_file %s does not exist; create it, or remove the key", path)
	case file.err != nil:
		l.diags.Errorf(pos, "cannot read env_file %s: %v", path, file.err)
	case othersAccess(file.info)&0o002 != 0:
		l.diags.Errorf(pos, "any user can change env_file %s; run chmod 600 on it", path)
	case othersAccess(file.info) != 0:
		l.diags.Warnf(pos, "other users can read env_file %s; run chmod 600 on it", path)
	}
	l.env = l.parseEnvFile(file)
	return file
}

// child returns the value of a mapping's key, or nil.
func (d *decoder) child(n *yaml.Node, key string) *yaml.Node {
	if n != nil && n.Kind == yaml.MappingNode {
		for _, m := range d.members(n) {
			if m.key.Value == key {
				return m.value
			}
		}
	}
	return nil
}

// ParseEnv reads NAME=value lines as gateway.env_file holds them. name is for positions.
func ParseEnv(name string, data []byte) (map[string]string, error) {
	l := newLoader()
	env := l.parseEnvFile(&File{name: name, data: data})
	return env, l.diags.Err()
}

func (l *loader) parseEnvFile(file *File) map[string]string {
	text := strings.TrimPrefix(string(file.data), "\ufeff")
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		l.diags.Errorf(Pos{File: file.name}, "the file is not UTF-8 text; save it as UTF-8")
		return nil
	}
	env := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		pos := Pos{file.name, i + 1, 1}
		name, value, found := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		if name = strings.TrimSpace(name); !found || !isVariableName(name) {
			l.diags.Errorf(pos, "this line is not NAME=value")
		} else if value, ok := envValue(value); ok {
			env[name] = value
		} else {
			l.diags.Errorf(pos, `a quoted value must end on its line, with only a comment after it; inside "double quotes" write \n, \" and \\`)
		}
	}
	return env
}

// envValue reads what follows the =: bare text, 'literal text', or "text with escapes".
func envValue(s string) (value string, ok bool) {
	var rest string
	switch trimmed := strings.TrimSpace(s); {
	case strings.HasPrefix(trimmed, "'"):
		value, rest, ok = strings.Cut(trimmed[1:], "'")
	case strings.HasPrefix(trimmed, `"`):
		quoted, _ := strconv.QuotedPrefix(trimmed) // on failure it is empty, which Unquote refuses
		unquoted, err := strconv.Unquote(quoted)
		value, rest, ok = unquoted, trimmed[len(quoted):], err == nil
	default:
		value, _, _ = strings.Cut(s, " #")
		value, _, _ = strings.Cut(value, "\t#")
		return strings.TrimSpace(value), true
	}
	rest = strings.TrimSpace(rest)
	return value, ok && (rest == "" || rest[0] == '#')
}
