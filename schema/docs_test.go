package schema

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func TestReferenceHasEveryKeyAndTheRightDefaults(t *testing.T) {
	text, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	page := strings.ReplaceAll(string(text), "\r", "")
	everything := reflect.ValueOf(mustLoad(t, Source{Path: "testdata/everything.yaml"})).Elem()
	for _, top := range shapeOf(configType).fields {
		_, section, _ := strings.Cut(page, "### `"+top.key+"`\n")
		section, _, _ = strings.Cut(section, "\n### ")
		keys := map[string]bool{}
		keysIn(everything.Field(top.index), keys)
		for name := range keys {
			if _, key, _ := strings.Cut(name, "."); !regexp.MustCompile("[`.]" + key + "[`.]").MatchString(section) {
				t.Errorf("the section on %s lacks %s", top.key, key)
			}
		}
		if !isRecord(top.typ) && top.key != "upstreams" {
			continue
		}
		// Writing a default out must change nothing.
		for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| `([^`$]+)` \\|").FindAllStringSubmatch(section, -1) {
			load := func(setting string) any {
				if top.key == "upstreams" {
					setting = "a: {command: b, " + setting + "}"
				}
				config, diags := Parse("a.yaml", []byte(top.key+": {"+setting+"}"))
				equal(t, setting, diags, nil)
				return reflect.ValueOf(config).Elem().Field(top.index).Interface()
			}
			equal(t, top.key+"."+row[1], load(row[1]+": "+row[2]), load(""))
		}
	}
}
