package setup

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"vanzik.dev/mcp-gateway/schema"
)

const byteOrderMark = "\ufeff"

// object is a map in a host's file. Its values are whatever the host's format can hold.
type object = map[string]any

// format reads and edits one syntax. Edits leave the rest of the text, comments included, as it is.
type format interface {
	// decode's errors start with line:column where the place is known.
	decode(text []byte) (object, error)
	// remove takes the named servers out of the table at keys.
	remove(text []byte, keys, names []string) ([]byte, error)
	// insert adds a server to the table at keys, which it creates if need be.
	insert(text []byte, keys []string, name string, entry object) ([]byte, error)
}

func formatOf(path string) format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".toml":
		return tomlFormat{}
	case ".yaml", ".yml":
		return yamlFormat{}
	}
	return jsonFormat{}
}

// document is a host's file.
type document struct {
	path   string
	format format
	raw    []byte // as it is on disk; nil if it does not exist
	text   []byte // in UTF-8, without a byte-order mark
	root   object
}

func parseDocument(path string, raw []byte) (*document, error) {
	d := &document{path: path, format: formatOf(path), raw: raw}
	var err error
	if d.text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), raw); err == nil {
		d.root, err = d.format.decode(d.text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return d, nil
}

// table is a place in a document that lists servers.
type table struct {
	keys    []string
	servers map[string]any
	parent  object // what holds it, and may hold settings about its servers
}

// tableAt returns the servers at keys, by name. A list of servers names each inside it.
func tableAt(root object, keys []string) (table, error) {
	t := table{keys: keys, parent: root, servers: object{}}
	for _, key := range keys[:len(keys)-1] {
		t.parent, _ = t.parent[key].(object)
	}
	switch servers := t.parent[keys[len(keys)-1]].(type) {
	case nil:
	case object:
		t.servers = servers
	case []any:
		for i, server := range servers {
			fields, _ := server.(object)
			name := listedName(fields["name"], fields["uses"], i)
			if _, repeated := t.servers[name]; repeated {
				return t, fmt.Errorf("%s lists two servers named %q; rename one", strings.Join(keys, "."), name)
			}
			t.servers[name] = server
		}
	default:
		return t, fmt.Errorf("%s must hold servers by name, but is a single value", strings.Join(keys, "."))
	}
	return t, nil
}

func listedName(name, uses any, index int) string {
	for _, candidate := range []any{name, uses} {
		if text, ok := scalar(candidate); ok {
			return text
		}
	}
	return fmt.Sprintf("server-%d", index+1)
}

// edit is a change to one table: servers to remove, then perhaps one to add.
type edit struct {
	keys   []string
	remove []string
	name   string
	entry  object
}

// apply returns the file's new content. It reads the result back, and refuses
// one that differs from the original in anything but what the edits asked for.
func (d *document) apply(edits []edit) ([]byte, error) {
	text := d.text
	crlf := bytes.Count(text, []byte("\r\n"))*2 > bytes.Count(text, []byte("\n"))
	if crlf {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	var err error
	for _, e := range edits {
		if err == nil && len(e.remove) > 0 {
			text, err = d.format.remove(text, e.keys, e.remove)
		}
		if err == nil && e.entry != nil {
			text, err = d.format.insert(text, e.keys, e.name, e.entry)
		}
	}
	if crlf {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if err != nil || !d.yields(text, edits) {
		return nil, errors.New("its layout cannot be edited safely")
	}
	if bytes.HasPrefix(d.raw, []byte(byteOrderMark)) {
		text = append([]byte(byteOrderMark), text...)
	}
	return text, nil
}

func (d *document) yields(text []byte, edits []edit) bool {
	after, err := d.format.decode(text)
	if err != nil {
		return false
	}
	before := d.root
	for _, e := range edits {
		want, _ := tableAt(before, e.keys) // it was read before the edit was planned
		got, err := tableAt(after, e.keys)
		servers := maps.Clone(want.servers)
		for _, name := range e.remove {
			delete(servers, name)
		}
		if e.entry != nil {
			added, _ := got.servers[e.name].(object)
			if added["command"] != e.entry["command"] {
				return false
			}
			servers[e.name] = added
		}
		if err != nil || !sameValue(got.servers, servers) {
			return false
		}
		before, after = without(before, e.keys), without(after, e.keys)
	}
	return sameValue(before, after)
}

// sameValue compares by spelling, because NaN does not equal itself.
func sameValue(a, b object) bool {
	return len(a) == 0 && len(b) == 0 || fmt.Sprintf("%#v", a) == fmt.Sprintf("%#v", b)
}

// without returns a copy of root that lacks what is at keys, and any map that held nothing else.
func without(root object, keys []string) object {
	root = maps.Clone(root)
	inner, _ := root[keys[0]].(object)
	delete(root, keys[0])
	if len(keys) > 1 {
		if inner = without(inner, keys[1:]); len(inner) > 0 {
			root[keys[0]] = inner
		}
	}
	return root
}

// keysOf lists an entry's keys in the order in which people write them.
func keysOf(entry object) []string {
	rank := func(key string) int { return slices.Index([]string{"args", "command", "type"}, key) }
	keys := slices.Sorted(maps.Keys(entry))
	slices.SortStableFunc(keys, func(a, b string) int { return rank(b) - rank(a) })
	return keys
}

// span is the bytes from start up to end.
type span struct{ start, end int }

// cut returns text without the spans, which must not overlap.
func cut(text []byte, spans []span) []byte {
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var out []byte
	from := 0
	for _, s := range spans {
		out, from = append(out, text[from:s.start]...), s.end
	}
	return append(out, text[from:]...)
}

func lineStart(text []byte, offset int) int {
	return bytes.LastIndexByte(text[:offset], '\n') + 1
}

// withHint adds the likely cause to a syntax error on the given line, counted from 1.
func withHint(message string, text []byte, line int) string {
	if lines := bytes.Split(text, []byte("\n")); 0 < line && line <= len(lines) {
		return strings.TrimSuffix(message+"; "+schema.LineHint(string(lines[line-1])), "; ")
	}
	return message
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
