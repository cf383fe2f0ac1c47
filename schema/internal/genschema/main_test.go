package main

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"vanzik.dev/mcp-gateway/schema"
)

func TestSchemaIsCurrent(t *testing.T) {
	want, err := generate("../..")
	if err != nil {
		t.Fatal(err)
	}
	if got := bytes.ReplaceAll(schema.JSONSchema(), []byte("\r"), nil); !bytes.Equal(got, want) {
		t.Fatal("schema/gateway.schema.json is stale; run go generate ./schema")
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	var parsed jsonschema.Schema
	if err := json.Unmarshal(schema.JSONSchema(), &parsed); err != nil {
		t.Fatal(err)
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	everything, err := os.ReadFile("../../testdata/everything.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		string(everything): true,
		"pins: warn":       true,
		"pins: sometimes":  false,
		"upstreams:":       true,
		"rulez: []":        false,
		"x-shared: [1]":    true,

		"mcpServers: {a: {command: b}}":                                      true,
		"notifications: {slack: 'https://example.com/hook'}":                 true,
		"upstreams: {a: {url: 'https://example.com', oauth: true}}":          true,
		"upstreams: {a: {command: b, args: 1, sandbox: {egress: policy}}}":   true,
		"upstreams: {a: {command: b, sandbox: {egress: [example.com]}}}":     true,
		"upstreams: {a: {command: b, sandbox: {egress: anywhere}}}":          false,
		"upstreams: {a: {command: b, timeout: '${SCHEMA_TEST_UNSET:-30s}'}}": true,
		"upstreams: {a: {command: b, timeout: 30}}":                          false,
		"upstreams: {a b: {command: b}}":                                     false,
		"rules: [{scope: shell, allow: ls}]":                                 true,
		"rules: [{allow: ls}]":                                               false,
		"rules: [{scope: shell, allow: [{pattern: []}]}]":                    false,
		"search: {vector_weight: 2}":                                         false,
		"audit: {max_bytes: 1.5 GiB, retention: 7d}":                         true,
		"audit: {max_bytes: lots}":                                           false,
	} {
		var instance any
		if err := yaml.Load([]byte(text), &instance); err != nil {
			t.Fatal(err)
		}
		if err := resolved.Validate(instance); (err == nil) != valid {
			t.Errorf("the schema on %s: %v", text, err)
		}
		if _, diags := schema.Parse("a.yaml", []byte(text)); (diags.Err() == nil) != valid {
			t.Errorf("the loader on %s: %v", text, diags)
		}
	}
}
