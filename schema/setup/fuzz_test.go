package setup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"vanzik.dev/mcp-gateway/schema"
)

// FuzzEdit holds that any JSON file with a map of servers can be edited, and that no file causes a panic.
func FuzzEdit(f *testing.F) {
	samples, _ := filepath.Glob("testdata/*.*")
	for _, path := range samples {
		text, _ := os.ReadFile(path)
		f.Add(filepath.Ext(path), string(text), uint8(0b101))
	}
	f.Add(".json", `{"mcpServers":{"a":1/*,*/,"b":{} // "}
	, "c":[],}}`, uint8(0b110))
	f.Fuzz(func(t *testing.T, ext, text string, chosen uint8) {
		d, err := parseDocument("file"+ext, []byte(text))
		if err != nil {
			return
		}
		h := hostOf(d)
		tables, err := h.tables(d)
		if err != nil {
			return
		}
		e := edit{keys: tables[0].keys, name: "added-by-fuzz", entry: object{"command": "a"}}
		for i, name := range slices.Sorted(maps.Keys(tables[0].servers)) {
			if entry, _ := tables[0].servers[name].(object); entry["envFile"] == nil {
				_, _ = h.convert(entry, &translator{syntax: anySyntax, forward: map[string]string{}})
			}
			if chosen>>(i%8)&1 == 1 {
				e.remove = append(e.remove, name)
			}
		}
		_, isMap := tables[0].parent[e.keys[len(e.keys)-1]].(object)
		if _, err := d.apply([]edit{e}); err != nil && isMap && d.format == (jsonFormat{}) {
			t.Error(err)
		}
	})
}

// FuzzValues holds that a server gets the very text that the host would have given it.
func FuzzValues(f *testing.F) {
	f.Add("TOKEN", "a$${b} $ 'c' \u2028 #d")
	f.Add("URL", "https://me:pw@example.com/?key=${x}")
	f.Add("A", "--token=$x")
	f.Fuzz(func(t *testing.T, name, text string) {
		if !isVariable(name) || len(name) > 100 || !utf8.ValidString(text) || strings.ContainsRune(text, 0) || strings.HasPrefix(text, "~") {
			return
		}
		s, v := newServer(), &vault{values: map[string]string{}}
		s.namespace, s.command, s.args, s.env[name] = "a", literal("a"), []value{literal(text)}, literal(text)
		s.hideSecrets(v)
		stored, err := schema.ParseEnv("env", v.change().after)
		if err != nil {
			t.Fatal(err)
		}
		for name, secret := range stored {
			t.Setenv(name, secret)
		}
		config, diags := schema.Parse("a.yaml", []byte(s.upstream(reach{})))
		if diags.Err() != nil {
			t.Fatal(diags)
		}
		equal(t, "values", append(config.Upstreams["a"].Args, config.Upstreams["a"].Env[name]), []string{text, text})
	})
}

func BenchmarkImport(b *testing.B) {
	for _, count := range []int{5, 200, 2000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			u := newUser(b)
			var entries []string
			for i := range count {
				entries = append(entries, fmt.Sprintf(`"s%d": {"command": "npx", "args": ["-y", "server"], "env": {"TOKEN": "hunter2-%[1]d"}}`, i))
			}
			path := u.write("host.json", `{"mcpServers": {`+strings.Join(entries, ",\n")+`}}`)
			for b.Loop() {
				_, err := Import(u.options, path, true)
				u.must(err)
			}
		})
	}
}
