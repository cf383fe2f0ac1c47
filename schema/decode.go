package schema

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// decoder turns one document's nodes into typed values. It goes by a scalar's
// text and never by YAML's guess at its type, which would turn 1.10 into 1.1.
type decoder struct {
	*loader
	document

	deferUnset bool        // an unset variable is collected, where otherwise it is an error
	unset      []reference // those collected
}

func (d *decoder) errorf(n *yaml.Node, format string, args ...any) {
	d.diags.Errorf(d.pos(n), format, args...)
}

// decode sets out from n, which was written under the key name, and reports whether out is usable.
func (d *decoder) decode(n *yaml.Node, out reflect.Value, f *field, name string) bool {
	switch t := out.Type(); {
	case t == jsonType:
		return d.decodeJSON(n, out)
	case t.Kind() == reflect.Pointer:
		value := reflect.New(t.Elem())
		if !d.decode(n, value.Elem(), f, name) {
			return false
		}
		out.Set(value)
		return true
	case isRecord(t):
		return d.decodeRecord(n, out, name)
	case t.Kind() == reflect.Slice:
		return d.decodeList(n, out, f, name)
	case t.Kind() == reflect.Map:
		out.Set(reflect.MakeMap(t))
		for _, m := range d.mapMembers(n, f) {
			if value := reflect.New(t.Elem()).Elem(); d.decode(m.value, value, f, m.key.Value) {
				out.SetMapIndex(reflect.ValueOf(m.key.Value), value)
			}
		}
		return true
	}
	return d.decodeScalar(n, out, f, name)
}

// leftOut reports whether a key with nothing after it counts as not written.
// It does not where that would make a rule match more than its author meant.
func leftOut(n *yaml.Node, f *field) bool {
	switch {
	case !isNull(n), f.required, f.nonEmpty, f.path && n.Value == "~":
		return false
	case f.typ.Kind() == reflect.String:
		return f.rules == ""
	}
	return f.typ.Kind() == reflect.Map || f.typ.Kind() == reflect.Slice && f.key != "project" && f.key != "conditions"
}

func (d *decoder) decodeList(n *yaml.Node, out reflect.Value, f *field, name string) bool {
	nodes := items(n)
	if f.nonEmpty && len(nodes) == 0 {
		d.errorf(n, "%s is an empty list; name at least one, or remove the key", name)
		return false
	}
	if isNull(n) && f.key == "project" {
		d.errorf(n, "project has no value; write [] to check nothing, or remove the key to check conventional arguments")
		return false
	}
	if f.args && n.Kind == yaml.ScalarNode && strings.Contains(n.Value, " ") {
		d.diags.Warnf(d.pos(n), "args is one argument with spaces in it; write a list: [first, second]")
	}
	list, kept := reflect.MakeSlice(out.Type(), len(nodes), len(nodes)), 0
	for _, item := range nodes {
		if d.decode(resolveAlias(item), list.Index(kept), f, name) {
			kept++
		} else {
			list.Index(kept).SetZero()
		}
	}
	out.Set(list.Slice(0, kept))
	return true
}

func (d *decoder) decodeRecord(n *yaml.Node, out reflect.Value, name string) bool {
	t, before := out.Type(), d.errorCount()
	shape := shapeOf(t)
	if shape.pos >= 0 {
		*out.Field(shape.pos).Addr().Interface().(*Pos) = d.pos(n)
	}
	record := out.Addr().Interface()
	if part, ok := record.(defaulter); ok {
		part.setDefaults()
	}
	if _, ok := record.(*Notification); ok {
		d.deferUnset, d.unset = true, nil
	}
	members := d.recordMembers(n, t, name)
	misspelt := d.errorCount() > before
	for _, m := range members {
		if f := d.knownField(t, m.key); f == nil {
			misspelt = true
		} else if !leftOut(m.value, f) {
			d.decode(m.value, out.Field(f.index), f, f.key)
		}
	}
	for _, f := range shape.fields {
		if f.required && !misspelt && !slices.ContainsFunc(members, func(m member) bool { return m.key.Value == f.key }) {
			d.errorf(n, "%s needs %q", describe(t, name), f.key)
		}
	}
	// A set or a mapping stays in spite of a mistake, so that the compiler sees the rest of it.
	switch record := record.(type) {
	case *RuleSet:
		return len(record.Scope) > 0
	case *Mapping:
		return record.Pattern.Value != "" && !misspelt
	}
	return d.errorCount() == before && d.finishRecord(n, record)
}

// describe names a record in a message.
func describe(t reflect.Type, name string) string {
	if t == reflect.TypeFor[RateLimit]() {
		return name
	}
	return "this entry of " + name
}

// recordMembers returns the members of a record of type t, with its shorthand written out.
func (d *decoder) recordMembers(n *yaml.Node, t reflect.Type, name string) []member {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		switch scalar := n.Kind == yaml.ScalarNode; {
		case t == reflect.TypeFor[Rule]() && scalar:
			n = nest(n, "pattern")
		case t == reflect.TypeFor[Egress]() && (!scalar || strings.Contains(n.Value, ".") || n.Value == "localhost"):
			n = nest(n, "domains")
		case (t == reflect.TypeFor[Egress]() || t == reflect.TypeFor[Pins]()) && scalar:
			n = nest(n, "mode")
		}
	}
	if n.Kind != yaml.MappingNode {
		example := shapeOf(t).fields[0].key
		if t == configType {
			example = "upstreams"
		}
		d.errorf(n, "%s takes keys such as %q, but this is %s", name, example, kindOf(n))
		return nil
	}
	if t == configType {
		return d.topLevel(d.members(n))
	}
	return d.members(n)
}

func (d *decoder) knownField(t reflect.Type, key *yaml.Node) *field {
	f := shapeOf(t).field(key.Value)
	if f == nil {
		d.errorf(key, "unknown key %s; %s", shown(key.Value), unknownKeyHint(t, key.Value))
	}
	return f
}

// mapMembers returns the well-named members of a map whose keys the user chooses.
func (d *decoder) mapMembers(n *yaml.Node, f *field) []member {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		d.errorf(n, "%s takes NAME: value pairs, but this is %s", f.key, kindOf(n))
		return nil
	}
	return slices.DeleteFunc(d.members(n), func(m member) bool {
		problem := nameProblem(f, m.key.Value)
		if problem != "" {
			d.errorf(m.key, "%s", problem)
		}
		return problem != ""
	})
}

// nameProblem says what is wrong with a key of the map f, if anything.
func nameProblem(f *field, name string) string {
	switch {
	case f.key == "upstreams" && strings.EqualFold(name, "gateway"):
		return `the namespace "gateway" is reserved for the gateway's own tools; choose another`
	case f.key == "upstreams" && !MadeOf(name, "-_"):
		return fmt.Sprintf("%s is not a namespace; use only letters, digits, - and _", shown(name))
	case f.key == "principals" && !MadeOf(name, "-_.@+"):
		return fmt.Sprintf("%s is not a principal's name; use only letters, digits and - _ . @ +", shown(name))
	case f.headers && !MadeOf(name, "!#$%&'*+-.^_`|~"):
		return "this is not a header's name; write Name: value, with a space after the colon"
	case f.env && (name == "" || strings.ContainsAny(name, "=:\x00 \t\u00a0")):
		return "this is not a variable's name; write NAME: value, with a space after the colon"
	}
	return ""
}

func kindOf(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a map"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "empty"
	}
	return "a single value"
}

// finishRecord makes the checks that involve several keys of a list's item, and reports whether to keep it.
func (d *decoder) finishRecord(n *yaml.Node, record any) bool {
	before := d.errorCount()
	switch r := record.(type) {
	case *Test:
		if countGiven(r.Call, r.Prompt, r.Resource) != 1 {
			d.errorf(n, "a test needs exactly one of call, prompt and resource")
		}
	case *ScanRule:
		if len(r.Phrases) == 0 && r.Regex.Value == "" {
			d.errorf(n, "a scan rule needs phrases or a regex")
		}
		if r.In == "both" {
			r.In = ""
		}
	case *Egress:
		if r.Mode == "" && len(r.Domains) > 0 {
			r.Mode = EgressList
		} else if r.Mode == "" {
			r.Mode = EgressNone
		}
		if len(r.Domains) > 0 && r.Mode != EgressList && r.Mode != EgressPerCall {
			d.errorf(n, "domains have no effect in the egress mode %s; use list or per_call, or remove them", r.Mode)
		}
	case *Notification:
		if countGiven(r.Webhook, r.Slack) != 1 {
			d.errorf(n, "a notification needs exactly one of webhook and slack")
		}
		for _, v := range d.unset {
			d.diags.Warnf(v.pos, "%s, so this notification is off; %s", v.problem(), setVariableHint)
		}
		if len(d.unset) > 0 {
			d.unset = nil
			return false
		}
		d.warnOfPlainHTTP(d.pos(n), r.Webhook+r.Slack, sendsCredentials(r.Headers))
	}
	return d.errorCount() == before
}

func countGiven(values ...string) int {
	return len(slices.DeleteFunc(values, func(s string) bool { return s == "" }))
}
