package search

import (
	"strings"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

const (
	summaryDescriptionBytes = 240
	summaryParameterBytes   = 2048
	// maxParameterSummaryBytes is where even top-level parameters are left out.
	maxParameterSummaryBytes = 8192
)

// A detail says how much of a schema to keep.
type detail struct {
	depth            int // levels of nested schemas
	descriptionBytes int
	valueBytes       int // of one keyword, such as enum
}

// Summary returns a tool's description and input schema, shortened to what a call needs. A large
// schema loses its descriptions, then its deeper levels and long lists of choices. Only one that
// is still over 8 KiB loses parameters, and then says so.
func Summary(definition rawjson.Value) (description string, parameters rawjson.Value) {
	description = definition.Get("description").Str()
	if description == "" {
		description = title(definition)
	}
	description = shorten(description, summaryDescriptionBytes)
	inputSchema := definition.Get("inputSchema")
	if !inputSchema.IsObject() {
		return description, rawjson.Value(`{"type":"object"}`)
	}
	const whole = maxParameterSummaryBytes
	for _, d := range []detail{{8, 100, whole}, {8, 40, whole}, {8, 0, whole}, {4, 0, whole}, {2, 0, whole}} {
		if parameters = d.compact(inputSchema); len(parameters) <= summaryParameterBytes {
			break
		}
	}
	for _, d := range []detail{{2, 0, 512}, {1, 0, 128}} {
		if len(parameters) > maxParameterSummaryBytes {
			parameters = d.compact(inputSchema)
		}
	}
	if len(parameters) > maxParameterSummaryBytes {
		parameters = rawjson.Value(`{"type":"object","description":"Too many parameters to show here: get them with describe_tool"}`)
	}
	return description, parameters
}

// compact keeps the keywords that say what a valid value looks like. References stay references,
// because expanding them can grow without bound.
func (d detail) compact(schema rawjson.Value) rawjson.Value {
	if !schema.IsObject() && !schema.IsArray() {
		return schema
	}
	inner := detail{d.depth - 1, d.descriptionBytes, d.valueBytes}
	if schema.IsArray() {
		var elements []rawjson.Value
		for element := range schema.Elements() {
			if !element.IsArray() {
				elements = append(elements, d.compact(element))
			}
		}
		return rawjson.Array(elements...)
	}
	var fields []rawjson.Field
	for key, value := range schema.Members() {
		var kept rawjson.Value
		switch string(key) {
		case "required":
			kept = value
		case "type", "enum", "const", "format", "pattern", "$ref", "nullable", "multipleOf",
			"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems", "minLength", "maxLength":
			if len(value) <= d.valueBytes {
				kept = value
			}
		case "default":
			if !value.IsNull() && len(value) <= summaryDescriptionBytes {
				kept = value
			}
		case "description":
			if text := shorten(value.Str(), d.descriptionBytes); text != "" {
				kept = rawjson.String(text)
			}
		case "items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties":
			if d.depth > 0 && (value.IsObject() || value.IsArray()) {
				kept = inner.compact(value)
			}
		case "properties", "patternProperties", "$defs", "definitions":
			if d.depth > 0 {
				kept = inner.compactEach(value)
			}
		}
		if kept != nil {
			fields = append(fields, rawjson.F(string(key), kept))
		}
	}
	return rawjson.Object(fields...)
}

func (d detail) compactEach(schemas rawjson.Value) rawjson.Value {
	var fields []rawjson.Field
	for name, schema := range schemas.Members() {
		fields = append(fields, rawjson.F(string(name), d.compact(schema)))
	}
	return rawjson.Object(fields...)
}

// shorten puts text on one line and cuts it to about limit bytes, at the end of a sentence if it can.
func shorten(text string, limit int) string {
	text = strings.Join(strings.Fields(clip(text, 16*limit)), " ")
	if len(text) <= limit {
		return text
	}
	text = clip(text, limit)
	if end := strings.LastIndex(text, ". "); end > limit/3 {
		return text[:end+1]
	}
	if end := strings.LastIndexByte(text, ' '); end > limit/2 {
		text = text[:end]
	}
	return text + "…"
}

// Tokens estimates what JSON costs in a model's context: a token for every four ASCII characters,
// and one for each other character. Every model has its own tokenizer, so it is no exact count.
func Tokens(json []byte) int {
	quarters := 0
	for _, b := range json {
		if b < utf8.RuneSelf {
			quarters++
		} else if utf8.RuneStart(b) {
			quarters += 4
		}
	}
	return (quarters + 3) / 4
}
