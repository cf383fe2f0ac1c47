package wire

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

func TestHeaderEncoding(t *testing.T) {
	for text, want := range map[string]string{"a b": "a b", "é": "=?base64?w6k=?=", " a": "=?base64?IGE=?="} {
		if got := EncodeHeader(text); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
	for _, values := range [][]string{nil, {"a", "a"}, {"é"}, {"=?base64?w6k?="}, {"=?base64?!?="}} {
		if _, ok := DecodeHeader(values); ok {
			t.Errorf("%q was accepted", values)
		}
	}
}

func FuzzHeaderEncoding(f *testing.F) {
	for _, seed := range []string{"", "a\r\nb: c", "=?base64?YQ==?=", "=?base64?=", "\xff", "a\t"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded := EncodeHeader(text)
		if got, ok := DecodeHeader([]string{strings.TrimSpace(encoded)}); !ok || got != text || !httpguts.ValidHeaderFieldValue(encoded) {
			t.Errorf("%q comes back as %q, %v", encoded, got, ok)
		}
	})
}

const marked = `{"type":"string","x-mcp-header":"region"}`

var schemas = map[string]string{
	`{"properties":{"a":{"properties":{"b":` + marked + `}}}}`:                           "[{Mcp-Param-Region [a b]}]",
	`{"properties":{"x-mcp-header":{"type":"string"}},"required":["x-mcp-header"]}`:      "[]",
	`{"properties":{"a":{"items":` + marked + `}}}`:                                      "properties alone",
	`{"properties":{"a":` + marked + `,"b":{"type":"integer","x-mcp-header":"REGION"}}}`: "twice",
	`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`:                          "not a string, integer or boolean",
	`{"properties":{"a":{"type":"string","x-mcp-header":"a b"}}}`:                        "not a header name",
	`{"properties":{"a":{"type":"string","x-mcp-header":""}}}`:                           "not a header name",
}

func TestHeaderParams(t *testing.T) {
	for schema, want := range schemas {
		params, err := HeaderParams(rawjson.Value(schema))
		if err == nil && fmt.Sprint(params) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %s", schema, params, err, want)
		}
	}
}

func TestHeaderMustMatchItsArgument(t *testing.T) {
	p := HeaderParam{"Mcp-Param-A", []string{"a"}}
	for _, tc := range []struct {
		argument string
		header   []string
		matches  bool
	}{
		{`"é"`, []string{"=?base64?w6k=?="}, true}, {`"16"`, []string{"16.0"}, false}, {`"a"`, nil, false}, {`"a"`, []string{"a", "a"}, false},
		{`1.6e1`, []string{"16"}, true}, {`16`, []string{"16.0"}, true}, {`16`, []string{"17"}, false},
		{`16`, []string{`"16"`}, false}, {`16`, []string{"0x1p4"}, false},
		{`true`, []string{"true"}, true}, {`true`, []string{`"true"`}, false}, {`null`, nil, true}, {`null`, []string{"null"}, false},
	} {
		if err := p.Check(http.Header{p.Header: tc.header}, rawjson.Value(`{"a":`+tc.argument+`}`)); (err == nil) != tc.matches {
			t.Errorf("%+v: %v", tc, err)
		}
	}
}

// FuzzHeaderParams checks that the headers one gateway sends are valid, and pass another's check.
func FuzzHeaderParams(f *testing.F) {
	for schema := range schemas {
		f.Add(schema, `{"a":{"b":"x\n"}}`)
	}
	f.Fuzz(func(t *testing.T, schema, arguments string) {
		params, _ := HeaderParams(rawjson.Value(schema))
		for _, p := range params {
			header := http.Header{}
			if value, ok := p.Value(rawjson.Value(arguments)); ok {
				header.Set(p.Header, EncodeHeader(value))
			}
			if err := p.Check(header, rawjson.Value(arguments)); err != nil || !httpguts.ValidHeaderFieldName(p.Header) {
				t.Errorf("%q: %v", header, err)
			}
		}
	})
}
