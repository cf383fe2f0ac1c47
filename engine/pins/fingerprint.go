package pins

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const (
	// fingerprintPrefix names the canonical form and the hash. Any change to either needs a new one.
	fingerprintPrefix = "v1:"
	// maxDepth bounds the work on a definition, which is read once for each level.
	maxDepth = 128
)

// Fingerprint returns "v1:" and the hex SHA-256 of a tool's canonical form. The
// definition must be valid JSON, as the upstream gave it. Every member counts,
// known or not. These do not: spacing, escapes, key order, the order of a
// schema's required list, 1.0 for 1, and members that spell out a default.
func Fingerprint(definition rawjson.Value) (string, error) {
	form, err := canonical(definition)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(form)
	return fingerprintPrefix + hex.EncodeToString(sum[:]), nil
}

// place is what a value means where it stands. A list called required is a set
// in a schema, but is data in a default, where its order counts.
type place int

const (
	inData place = iota
	inTool
	inAnnotations
	inExecution
	inSchema
	inSchemaMap
	inRequired
)

func (p place) of(key []byte) place {
	switch p {
	case inTool:
		switch string(key) {
		case "inputSchema", "outputSchema":
			return inSchema
		case "annotations":
			return inAnnotations
		case "execution":
			return inExecution
		}
	case inSchemaMap:
		return inSchema
	case inSchema:
		switch string(key) {
		case "required":
			return inRequired
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			return inSchemaMap
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
			"unevaluatedProperties", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema":
			return inSchema
		}
	}
	return inData
}

// isDefault reports whether a member, in canonical form, says no more than its absence would.
func (p place) isDefault(key, value []byte) bool {
	is := func(text string) bool { return string(value) == text }
	switch p {
	case inTool:
		switch string(key) {
		case "annotations", "execution", "_meta":
			return is("null") || is("{}")
		case "title", "description", "outputSchema", "icons":
			return is("null")
		}
	case inAnnotations:
		switch string(key) {
		case "readOnlyHint", "idempotentHint":
			return is("null") || is("false")
		case "destructiveHint", "openWorldHint":
			return is("null") || is("true")
		case "title":
			return is("null")
		}
	case inExecution:
		return string(key) == "taskSupport" && (is("null") || is(`"forbidden"`))
	case inSchema:
		return string(key) == "required" && is("[]")
	}
	return false
}

func canonical(definition rawjson.Value) ([]byte, error) {
	if definition = bytes.TrimSpace(definition); !definition.IsObject() {
		return nil, errors.New("the definition is not a JSON object")
	}
	w := canonicalWriter{out: make([]byte, 0, len(definition)), members: make([]member, 0, 12)}
	if w.value(definition, inTool, 0); w.tooDeep {
		return nil, fmt.Errorf("the definition is nested more than %d levels deep", maxDepth)
	}
	return w.out, nil
}

type member struct {
	key   []byte
	value rawjson.Value
}

type canonicalWriter struct {
	out     []byte
	members []member // a stack, shared by the open objects
	tooDeep bool
}

func (w *canonicalWriter) value(v rawjson.Value, at place, depth int) {
	switch {
	case w.tooDeep || depth > maxDepth:
		w.tooDeep = true
	case v.IsObject():
		w.object(v, at, depth)
	case v.IsArray():
		w.array(v, at, depth)
	case v.IsString() && bytes.IndexByte(v, '\\') >= 0:
		w.text(v.Text())
	case v[0] == '-' || '0' <= v[0] && v[0] <= '9':
		// Only zeros are dropped: a float64 would lose digits that a model can read.
		if whole, fraction, _ := bytes.Cut(v, []byte(".")); len(fraction) > 0 && !bytes.ContainsAny(fraction, "eE") {
			if v = bytes.TrimRight(v, "0"); len(v) == len(whole)+1 {
				v = whole
			}
		}
		w.out = append(w.out, v...)
	default:
		w.out = append(w.out, v...)
	}
}

func (w *canonicalWriter) text(decoded []byte) {
	w.out, _ = jsontext.AppendQuote(w.out, decoded) // invalid UTF-8 becomes U+FFFD
}

func (w *canonicalWriter) object(v rawjson.Value, at place, depth int) {
	base := len(w.members)
	for key, value := range v.Members() {
		w.members = append(w.members, member{key, value})
	}
	members := w.members[base:]
	// Stable, because readers disagree on which of two equal keys wins.
	slices.SortStableFunc(members, func(a, b member) int { return bytes.Compare(a.key, b.key) })
	w.out = append(w.out, '{')
	first := len(w.out)
	for i, m := range members {
		start := len(w.out)
		if start > first {
			w.out = append(w.out, ',')
		}
		w.text(m.key)
		w.out = append(w.out, ':')
		valueStart := len(w.out)
		w.value(m.value, at.of(m.key), depth+1)
		if at.isDefault(m.key, w.out[valueStart:]) && !repeated(members, i) {
			w.out = w.out[:start]
		}
	}
	w.out, w.members = append(w.out, '}'), w.members[:base]
}

func repeated(sorted []member, i int) bool {
	return i > 0 && bytes.Equal(sorted[i-1].key, sorted[i].key) || i+1 < len(sorted) && bytes.Equal(sorted[i+1].key, sorted[i].key)
}

func (w *canonicalWriter) array(v rawjson.Value, at place, depth int) {
	elements := v.Elements()
	if at == inRequired {
		names := slices.Collect(elements)
		slices.SortStableFunc(names, func(a, b rawjson.Value) int { return bytes.Compare(a.Text(), b.Text()) })
		elements = slices.Values(names)
	}
	if at != inSchema {
		at = inData
	}
	w.out = append(w.out, '[')
	first := len(w.out)
	for element := range elements {
		if len(w.out) > first {
			w.out = append(w.out, ',')
		}
		w.value(element, at, depth+1)
	}
	w.out = append(w.out, ']')
}

// configured returns the fingerprints that a drop-in gives a tool, and whether it names the tool at all.
func configured(pinned map[string]string, namespace, name string) (fingerprints []string, named bool) {
	if len(pinned) == 0 {
		return nil, false
	}
	list, named := pinned[namespace+":"+name]
	return strings.Fields(strings.ReplaceAll(list, ",", " ")), named
}
