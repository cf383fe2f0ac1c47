package engine

import (
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/rawjson"
)

func TestFillTemplate(t *testing.T) {
	values := rawjson.Value(`{"path":"/a/b c?","id":"7"}`)
	for template, want := range map[string]string{
		"file:///{path}":         "file:///a/b%20c%3F",
		"file://{+path}":         "file:///a/b%20c%3F",
		"db://t{/id,id*}{.id:3}": "db://t/7/7.7",
		"db://{table}/{id,id}":   "db://{table}/7,7",
		"db://t{?id,none,id}":    "db://t?id=7&id=7",
	} {
		if got := fillTemplate(template, values); got != want {
			t.Errorf("%s: got %s, want %s", template, got, want)
		}
	}
}

func FuzzFillTemplate(f *testing.F) {
	f.Add("file:///{+path}{?a,b}", "x")
	f.Fuzz(func(t *testing.T, template, value string) {
		got := fillTemplate(template, rawjson.Object(rawjson.F("path", rawjson.String(value))))
		if literal, _, _ := strings.Cut(template, "{"); !strings.HasPrefix(got, literal) {
			t.Errorf("%q became %q", template, got)
		}
	})
}
