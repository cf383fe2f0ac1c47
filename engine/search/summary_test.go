package search

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

func TestSummaryKeepsWhatACallNeeds(t *testing.T) {
	first := "Copy a file" + strings.Repeat(" and its twin", 8) + "."
	description, parameters := Summary(tool("fs/copy", "\n  "+first+"\n"+strings.Repeat("Caveat ", 60), withSchema(
		`{"$schema":"x","type":"object","title":"Args","properties":{"title":{"type":"string","description":"Its\nname","examples":["a"]},`+
			`"mode":{"enum":["fast","safe"],"default":"safe"},"to":{"type":"array","items":{"$ref":"#/$defs/p"}}},`+
			`"required":["title"],"$defs":{"p":{"type":"integer","minimum":1,"default":null}}}`)).Definition)
	if description != first {
		t.Errorf("description %q", description)
	}
	const want = `{"type":"object","properties":{"title":{"type":"string","description":"Its name"},` +
		`"mode":{"enum":["fast","safe"],"default":"safe"},"to":{"type":"array","items":{"$ref":"#/$defs/p"}}},` +
		`"required":["title"],"$defs":{"p":{"type":"integer","minimum":1}}}`
	if string(parameters) != want {
		t.Errorf("parameters\n got %s\nwant %s", parameters, want)
	}
}

func TestSummaryOfLargeSchemas(t *testing.T) {
	summary := func(count int, property string) rawjson.Value {
		var properties []rawjson.Field
		for i := range count {
			properties = append(properties, rawjson.F(fmt.Sprint("p", i), rawjson.Value(property)))
		}
		_, parameters := Summary(tool("a/b", "", withSchema(`{"properties":`+string(rawjson.Object(properties...))+`}`)).Definition)
		return parameters
	}
	if got := summary(100, `{"enum":["a"],"description":"Long enough to matter"}`).Get("properties").Get("p99"); string(got) != `{"enum":["a"]}` {
		t.Errorf("the last of many parameters is %s", got)
	}
	if got := summary(1, `{"type":"string","enum":["a"`+strings.Repeat(`,"b"`, 5000)+`]}`); string(got) != `{"properties":{"p0":{"type":"string"}}}` {
		t.Errorf("a parameter with very many choices gave %.200s", got)
	}
	if got := summary(5000, `{}`); !strings.Contains(string(got), "describe_tool") {
		t.Errorf("very many parameters gave %.200s", got)
	}
}

func TestTokens(t *testing.T) {
	for text, want := range map[string]int{"": 0, "a": 1, "12345678": 2, `"天气"`: 3} {
		if got := Tokens([]byte(text)); got != want {
			t.Errorf("%q costs %d, want %d", text, got, want)
		}
	}
}

func TestFixedTools(t *testing.T) {
	tools := FixedTools(".")
	// JSON is dense in tokens, so leave room for a tokenizer that needs one for every three bytes.
	if list := rawjson.Array(tools...); len(list)/3 >= 600 {
		t.Errorf("the fixed tools take %d bytes", len(list))
	}
	arguments := [][]string{{`{"query":"x","limit":3}`}, {`{"name":"x"}`}, {`{}`}, {`{"name":"x","arguments":{"a":1}}`, `{"name":"x","arguments":"{}"}`}}
	var names []string
	for i, definition := range tools {
		names = append(names, definition.Get("name").Str())
		var inputSchema jsonschema.Schema
		if err := json.Unmarshal(definition.Get("inputSchema"), &inputSchema); err != nil {
			t.Fatal(err)
		}
		resolved, err := inputSchema.Resolve(nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range arguments[i] {
			var value map[string]any
			if err := json.Unmarshal([]byte(text), &value); err != nil {
				t.Fatal(err)
			}
			if err := resolved.Validate(value); err != nil {
				t.Errorf("%s refuses %s: %v", names[i], text, err)
			}
		}
	}
	if want := []string{"gateway.search_tools", "gateway.describe_tool", "gateway.list_servers", "gateway.call_tool"}; !slices.Equal(names, want) {
		t.Errorf("names %q", names)
	}
	if hints := tools[3].Get("annotations"); hints != nil {
		t.Errorf("call_tool claims %s", hints)
	}
}
