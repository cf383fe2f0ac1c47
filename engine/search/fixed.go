package search

import "vanzik.dev/mcp-gateway/engine/rawjson"

// DefaultLimit is how many hits search_tools returns unless it is asked for another number.
const DefaultLimit = 5

// FixedTools returns the definitions that stand in for a large catalogue: search_tools,
// describe_tool, list_servers and call_tool, in the namespace "gateway".
func FixedTools(separator string) []rawjson.Value {
	prefix := "gateway" + separator
	readOnly := rawjson.Value(`{"readOnlyHint":true}`)
	tool := func(name, description, inputSchema string, annotations rawjson.Value) rawjson.Value {
		return rawjson.Object(
			rawjson.F("name", rawjson.String(prefix+name)),
			rawjson.F("description", rawjson.String(description)),
			rawjson.F("inputSchema", rawjson.Value(inputSchema)),
			rawjson.F("annotations", annotations),
		)
	}
	const name = `"name":{"type":"string","description":"The tool's name, as the search gave it"}`
	return []rawjson.Value{
		tool("search_tools",
			"Find tools for a task. Many more tools are available than are listed, so search before deciding that something cannot be done. "+
				"Returns the best matches with their parameters; run one with "+prefix+"call_tool. Search once for each step of a task.",
			`{"type":"object","properties":{"query":{"type":"string","description":"The action and its object, such as 'create github issue'"},`+
				`"limit":{"type":"integer","minimum":1,"default":`+string(rawjson.Int(DefaultLimit))+`}},"required":["query"]}`, readOnly),
		tool("describe_tool", "Get one tool's full description and input schema.",
			`{"type":"object","properties":{`+name+`},"required":["name"]}`, readOnly),
		tool("list_servers", "List the connected servers, with their health and how many tools each has.",
			`{"type":"object","properties":{}}`, readOnly),
		// No hint here: a host that trusted one would run every tool without asking.
		tool("call_tool", "Run a tool found with "+prefix+"search_tools, whether or not it is listed.",
			`{"type":"object","properties":{`+name+`,"arguments":{"anyOf":[{"type":"object","additionalProperties":true},{"type":"string"}],`+
				`"description":"The tool's arguments, as an object or a JSON string"}},"required":["name"]}`, nil),
	}
}
