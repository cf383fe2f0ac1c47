package schema

import (
	"encoding/json"
	"encoding/json/jsontext"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// decodeJSON turns a test's arguments into the JSON that a host would send.
func (d *decoder) decodeJSON(n *yaml.Node, out reflect.Value) bool {
	if n.Kind != yaml.MappingNode {
		d.errorf(n, "args takes the call's arguments by name, as in {path: /tmp/a}, but this is %s", kindOf(n))
		return false
	}
	out.SetBytes(d.appendJSON(nil, n))
	return true
}

func (d *decoder) appendJSON(out []byte, n *yaml.Node) []byte {
	switch n.Kind {
	case yaml.MappingNode:
		out = append(out, '{')
		for i, m := range d.members(n) {
			if i > 0 {
				out = append(out, ',')
			}
			out = d.appendJSON(append(appendJSONString(out, m.key.Value), ':'), m.value)
		}
		return append(out, '}')
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, item := range n.Content {
			if i > 0 {
				out = append(out, ',')
			}
			out = d.appendJSON(out, resolveAlias(item))
		}
		return append(out, ']')
	}
	switch n.Tag {
	case "!!null":
		return append(out, "null"...)
	case "!!bool":
		return strconv.AppendBool(out, strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		return d.appendJSONNumber(out, n)
	}
	return appendJSONString(out, d.expand(n, n.Value, &field{}, "args"))
}

// appendJSONNumber keeps a number's digits where JSON allows them, so that no precision is lost.
func (d *decoder) appendJSONNumber(out []byte, n *yaml.Node) []byte {
	text := strings.TrimPrefix(strings.ReplaceAll(n.Value, "_", ""), "+")
	if strings.IndexAny(text, "-0123456789") == 0 && json.Valid([]byte(text)) {
		return append(out, text...)
	}
	if integer, ok := new(big.Int).SetString(text, 0); ok {
		return integer.Append(out, 10)
	}
	number, err := strconv.ParseFloat(text, 64)
	encoded, unencodable := json.Marshal(number)
	if err != nil || unencodable != nil {
		d.errorf(n, "JSON has no such number; quote it to pass it as text")
	}
	return append(out, encoded...)
}

func appendJSONString(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // the only error is invalid UTF-8, which it replaces
	return out
}
