// Command genschema writes gateway.schema.json from the config types, their tags
// and their comments. Run it with go generate ./schema.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

func main() {
	text, err := generate(".")
	if err == nil {
		err = os.WriteFile("gateway.schema.json", text, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// node is a JSON Schema, in draft 7, which editors support best.
type node struct {
	Schema               string           `json:"$schema,omitempty"`
	Title                string           `json:"title,omitempty"`
	Description          string           `json:"description,omitempty"`
	Ref                  string           `json:"$ref,omitempty"`
	Type                 []string         `json:"type,omitempty"`
	Enum                 []string         `json:"enum,omitempty"`
	Pattern              string           `json:"pattern,omitempty"`
	Minimum              json.Number      `json:"minimum,omitempty"`
	ExclusiveMinimum     json.Number      `json:"exclusiveMinimum,omitempty"`
	Maximum              json.Number      `json:"maximum,omitempty"`
	AnyOf                []*node          `json:"anyOf,omitempty"`
	Items                *node            `json:"items,omitempty"`
	MinItems             int              `json:"minItems,omitempty"`
	Required             []string         `json:"required,omitempty"`
	Properties           map[string]*node `json:"properties,omitempty"`
	PatternProperties    map[string]*node `json:"patternProperties,omitempty"`
	PropertyNames        *node            `json:"propertyNames,omitempty"`
	AdditionalProperties any              `json:"additionalProperties,omitempty"` // false or a *node
	Definitions          map[string]*node `json:"definitions,omitempty"`
}

func typed(types ...string) *node  { return &node{Type: types} }
func anyOf(choices ...*node) *node { return &node{AnyOf: choices} }
func ref(name string) *node        { return &node{Ref: "#/definitions/" + name} }

func matching(pattern string) *node { return &node{Type: []string{"string"}, Pattern: pattern} }

// text is any scalar, since the loader takes a number or a boolean as it is written.
func text() *node { return typed("string", "number", "boolean") }

type generator struct {
	comments    map[string]string // by Type.Field
	definitions map[string]*node
}

// generate reads the comments from the schema package's source in dir.
func generate(dir string) ([]byte, error) {
	comments, err := fieldComments(dir)
	if err != nil {
		return nil, err
	}
	g := generator{comments, map[string]*node{
		"variable": matching(`\$\{.+\}`),
		"duration": anyOf(matching(`^(0|([0-9.]+ ?(ns|us|µs|ms|s|m|h|d) ?)+)$`), &node{Type: []string{"integer"}, Minimum: "0", Maximum: "0"}, ref("variable")),
		"size":     anyOf(&node{Type: []string{"integer"}, Minimum: "1"}, matching(`^[0-9._]+ ?([KMGTkmgt][iI]?)?[bB]?$`), ref("variable")),
	}}
	root := g.record(reflect.TypeFor[schema.Config](), false)
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "mcp-gateway drop-in"
	root.Properties["$schema"] = typed("string")
	root.Properties["mcpServers"] = &node{Description: "Servers pasted from a host's config. Each becomes an upstream.", Type: []string{"object", "array"}}
	root.Properties["upstreams"].PropertyNames = &node{Pattern: `^[A-Za-z0-9_-]+$`}
	root.PatternProperties = map[string]*node{"^x-": {Description: "Ignored: a place to define YAML anchors."}}
	root.Definitions = g.definitions

	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err = encoder.Encode(root)
	return out.Bytes(), err
}

// record describes a struct. Only an item of a list can require keys: a section may get them from another file.
func (g generator) record(t reflect.Type, inList bool) *node {
	n := &node{Type: []string{"object"}, Properties: map[string]*node{}, AdditionalProperties: false}
	if !inList {
		n.Type = append(n.Type, "null")
	}
	for f := range t.Fields() {
		key := f.Tag.Get("koanf")
		if key == "-" {
			continue
		}
		rules := strings.Split(f.Tag.Get("validate"), ",")
		if key == "preset" {
			rules = []string{"oneof=" + strings.Join(schema.PresetNames(), " ")}
		}
		property := g.value(f.Type, rules, inList)
		if property.Ref != "" {
			property = anyOf(property) // draft 7 ignores what stands beside $ref
		}
		if f.Type.Kind() == reflect.Pointer && f.Type.Elem().Kind() == reflect.Struct && !inList {
			property.AnyOf = append(property.AnyOf, typed("boolean"))
		}
		property.Description = g.comments[t.Name()+"."+f.Name]
		if rest, ok := strings.CutPrefix(property.Description, f.Name+" "); ok {
			property.Description = key + " " + rest
		}
		n.Properties[key] = property
		if inList && rules[0] == "required" {
			n.Required = append(n.Required, key)
		}
	}
	return n
}

func (g generator) value(t reflect.Type, rules []string, inList bool) *node {
	switch t {
	case reflect.TypeFor[schema.Text]():
		t = reflect.TypeFor[string]()
	case reflect.TypeFor[time.Duration]():
		return ref("duration")
	case reflect.TypeFor[schema.Bytes]():
		return ref("size")
	case reflect.TypeFor[json.RawMessage]():
		return typed("object")
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.value(t.Elem(), rules, inList)
	case reflect.Struct:
		if g.definitions[t.Name()] == nil {
			g.definitions[t.Name()] = withShorthand(t, g.record(t, inList))
		}
		return ref(t.Name())
	case reflect.Map:
		return &node{Type: []string{"object", "null"}, AdditionalProperties: g.value(t.Elem(), rules, inList)}
	case reflect.Slice:
		item := g.value(t.Elem(), rules, true)
		list := &node{Type: []string{"array", "null"}, Items: item}
		if slices.Contains(rules, "min=1") {
			list.Type, list.MinItems = []string{"array"}, 1
		}
		return anyOf(list, item)
	case reflect.Bool:
		return anyOf(typed("boolean"), ref("variable"))
	case reflect.Int:
		return anyOf(bounded(typed("integer"), rules), ref("variable"))
	case reflect.Float64:
		return anyOf(bounded(typed("number"), rules), ref("variable"))
	}
	for _, rule := range rules {
		if choices, ok := strings.CutPrefix(rule, "oneof="); ok {
			return anyOf(&node{Enum: strings.Fields(choices)}, ref("variable"))
		}
	}
	return text()
}

func withShorthand(t reflect.Type, record *node) *node {
	bare := func(key string) *node { return anyOf(record.Properties[key].AnyOf...) }
	switch t {
	case reflect.TypeFor[schema.Rule]():
		return anyOf(typed("string"), record)
	case reflect.TypeFor[schema.Pins]():
		return anyOf(bare("mode"), record)
	case reflect.TypeFor[schema.Egress]():
		return anyOf(bare("mode"), &node{Type: []string{"array"}, Items: typed("string")}, matching(`\.|^localhost$`), record)
	}
	return record
}

func bounded(n *node, rules []string) *node {
	for _, rule := range rules {
		switch tag, bound, _ := strings.Cut(rule, "="); tag {
		case "gt":
			n.ExclusiveMinimum = json.Number(bound)
		case "gte":
			n.Minimum = json.Number(bound)
		case "lte":
			n.Maximum = json.Number(bound)
		}
	}
	return n
}

func fieldComments(dir string) (map[string]string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("no Go source in %s; run go generate ./schema", dir)
	}
	comments := map[string]string{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for n := range ast.Preorder(file) {
			spec, ok := n.(*ast.TypeSpec)
			if !ok {
				continue
			}
			if record, ok := spec.Type.(*ast.StructType); ok {
				for _, f := range record.Fields.List {
					for _, name := range f.Names {
						comments[spec.Name.Name+"."+name.Name] = strings.Join(strings.Fields(f.Doc.Text()), " ")
					}
				}
			}
		}
	}
	return comments, nil
}
