package setup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

type tomlFormat struct{}

func (tomlFormat) decode(text []byte) (object, error) {
	var root object
	err := toml.Unmarshal(text, &root)
	if cause, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := cause.Position()
		untabbed := bytes.ReplaceAll(text, []byte("\t"), nil) // TOML allows tabs, so they are never the cause
		return nil, fmt.Errorf("%d:%d: invalid TOML: %s", line, column, withHint(strings.TrimPrefix(cause.Error(), "toml: "), untabbed, line))
	}
	if err != nil {
		return nil, fmt.Errorf(" invalid TOML: %w", err)
	}
	return root, nil
}

// remove drops each header and each key that belongs to a named server. Lines of comment stay.
func (tomlFormat) remove(text []byte, keys, names []string) ([]byte, error) {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(text)
	var header []string
	var spans []span
	removed, open := setOf(names), false
	for parser.NextExpression() {
		expression := parser.Expression()
		var path []string
		offset := int(expression.Raw.Offset)
		if expression.Kind != unstable.Comment {
			for parts := expression.Key(); parts.Next(); {
				path, offset = append(path, string(parts.Node().Data)), int(parts.Node().Raw.Offset)
			}
			if expression.Kind == unstable.KeyValue {
				path = slices.Concat(header, path)
			} else {
				header = path
			}
		}
		start := lineStart(text, offset)
		if open {
			spans[len(spans)-1].end = start
		}
		if open = len(path) > len(keys) && slices.Equal(path[:len(keys)], keys) && removed[path[len(keys)]]; open {
			spans = append(spans, span{start, len(text)})
		}
	}
	return cut(text, spans), parser.Error()
}

func (tomlFormat) insert(text []byte, keys []string, name string, entry object) ([]byte, error) {
	out := bytes.NewBuffer(withFinalNewline(text))
	if out.Len() > 0 && !bytes.HasSuffix(text, []byte("\n\n")) {
		out.WriteByte('\n')
	}
	key, err := toml.Marshal(object{name: 0}) // for its quoting of the name
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(out, "[%s.%s]\n", strings.Join(keys, "."), bytes.TrimSuffix(key, []byte(" = 0\n")))
	for _, key := range keysOf(entry) {
		if err := toml.NewEncoder(out).SetTablesInline(true).Encode(object{key: entry[key]}); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}
