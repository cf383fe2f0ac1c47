package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	configType   = reflect.TypeFor[Config]()
	textType     = reflect.TypeFor[Text]()
	posType      = reflect.TypeFor[Pos]()
	durationType = reflect.TypeFor[time.Duration]()
	bytesType    = reflect.TypeFor[Bytes]()
	jsonType     = reflect.TypeFor[json.RawMessage]()
)

// field is one key of a config type, with what its validate and load tags say.
type field struct {
	key   string
	index int
	typ   reflect.Type

	required bool
	nonEmpty bool   // a list that would match everything if it were left empty
	rules    string // validator's tags for each value

	appends   bool // a later file adds to the list
	whole     bool // a later file replaces the map
	path      bool // ~ expands, and a relative value resolves against the file's directory
	secret    bool // the value is a credential
	sensitive bool // the value may hold one
	optional  bool // an unset variable leaves the value empty, with a warning
	args      bool // a command's arguments
	env       bool // the keys name variables
	headers   bool // the keys name HTTP headers
}

// shape is the keys of a config type.
type shape struct {
	fields []*field
	pos    int // the index of its Pos field, or -1
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if cached, ok := shapes.Load(t); ok {
		return cached.(*shape)
	}
	s := &shape{pos: -1}
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Type == posType {
			s.pos = i
		}
		if key := f.Tag.Get("koanf"); key != "-" && key != "" {
			s.fields = append(s.fields, newField(key, i, f))
		}
	}
	shapes.Store(t, s)
	return s
}

func newField(key string, index int, sf reflect.StructField) *field {
	f := &field{key: key, index: index, typ: sf.Type}
	f.rules, f.required = strings.CutPrefix(sf.Tag.Get("validate"), "required")
	f.rules = strings.TrimPrefix(f.rules, ",")
	if f.typ.Kind() == reflect.Slice {
		// Each item is validated where it is written, so that the message has its position.
		f.nonEmpty = strings.HasPrefix(f.rules, "min=1")
		_, f.rules, _ = strings.Cut(f.rules, "dive,")
	}
	for option := range strings.SplitSeq(sf.Tag.Get("load"), ",") {
		switch option {
		case "append":
			f.appends = true
		case "whole":
			f.whole = true
		case "path":
			f.path = true
		case "secret":
			f.secret = true
		case "sensitive":
			f.sensitive = true
		case "optional":
			f.optional = true
		case "args":
			f.args = true
		case "env":
			f.env = true
		case "headers":
			f.headers = true
		}
	}
	return f
}

func (s *shape) field(key string) *field {
	for _, f := range s.fields {
		if f.key == key {
			return f
		}
	}
	return nil
}

// isRecord reports whether t is written as a map with fixed keys.
func isRecord(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != textType
}

// unknownKeyHint guesses what someone meant by a key that t does not have.
func unknownKeyHint(t reflect.Type, key string) string {
	var keys []string
	for _, f := range shapeOf(t).fields {
		keys = append(keys, f.key)
	}
	if before, _, ok := strings.Cut(key, ":"); ok && slices.Contains(keys, before) {
		return "put a space after the colon"
	}
	if before, _, ok := strings.Cut(key, "."); ok && slices.Contains(keys, before) {
		return "nest the keys instead of joining them with dots"
	}
	if strings.HasPrefix(key, "//") {
		return "comments start with #"
	}
	if strings.ContainsRune(key, '\u00a0') {
		return "replace the no-break spaces on this line with plain ones"
	}
	if near := Nearest(key, keys, 1); len(near) > 0 {
		return fmt.Sprintf("did you mean %q?", near[0])
	}
	for _, meant := range synonyms(key) {
		if slices.Contains(keys, meant) {
			return fmt.Sprintf("did you mean %q?", meant)
		}
	}
	if home, ok := homeOf(key); ok {
		return fmt.Sprintf("it belongs %s (check the indentation); the keys here are %s", home, strings.Join(keys, ", "))
	}
	return "the keys here are " + strings.Join(keys, ", ")
}

// synonyms are our words for what other tools call key.
func synonyms(key string) []string {
	switch key {
	case "servers", "mcp_servers", "context_servers":
		return []string{"upstreams"}
	case "environment":
		return []string{"env"}
	case "cmd":
		return []string{"command"}
	case "arguments":
		return []string{"args"}
	case "disabled":
		return []string{"enabled"}
	case "type":
		return []string{"transport"}
	case "ask", "approve", "approval":
		return []string{"require_approval"}
	case "block":
		return []string{"deny"}
	case "tool", "tools":
		return []string{"call", "pattern"}
	case "policy", "policies":
		return []string{"rules"}
	case "token":
		return []string{"token_sha256"}
	}
	return nil
}

// homeOf finds the shallowest place in a config where key is allowed.
func homeOf(key string) (string, bool) {
	type place struct {
		path string
		typ  reflect.Type
	}
	for queue := []place{{"", configType}}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		switch {
		case at.typ.Kind() == reflect.Map:
			queue = append(queue, place{at.path + ".NAME", at.typ.Elem()})
		case at.typ.Kind() == reflect.Slice, at.typ.Kind() == reflect.Pointer:
			queue = append(queue, place{at.path, at.typ.Elem()})
		case !isRecord(at.typ):
		case shapeOf(at.typ).field(key) == nil:
			for _, f := range shapeOf(at.typ).fields {
				queue = append(queue, place{join(at.path, f.key), f.typ})
			}
		case at.path == "":
			return "at the top level", true
		default:
			return "under " + at.path, true
		}
	}
	return "", false
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
