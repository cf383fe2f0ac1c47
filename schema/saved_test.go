package schema

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

const clean = `upstreams:
  fs:
    command: npx
    args: ["-y", "café server", "8080"]
    env: {DEBUG: "true"}
rules:
  - scope: mcp_tool
    deny: ["fs:write_*"]
`

func utf16Text(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const rules = "rules: {scope: mcp_tool, deny: 'fs:write_*'}\n"
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16LE":         utf16Text(binary.LittleEndian, clean),
		"UTF-16BE":         utf16Text(binary.BigEndian, clean),
		"no final newline": strings.TrimSpace(clean),
		"documents":        "---\n# nothing\n---\n" + strings.Replace(clean, "rules:", "---\nrules:", 1) + "...\n",
		"unquoted scalars": strings.NewReplacer(`"true"`, "true", `"8080"`, "8080").Replace(clean),
		"one-line command": "upstreams: {fs: {command: npx -y 'café server' 8080, env: {DEBUG: true}}}\n" + rules,
		"anchors":          "x-base: &base {command: npx, args: [other], env: {DEBUG: true}}\nupstreams: {fs: {<<: *base, args: [-y, café server, 8080]}}\n" + rules,
		"pasted block":     "\"mcpServers\": {\n\t\"fs\": {\"type\": \"stdio\", \"command\": \"npx\", \"args\": [\"-y\", \"caf\\u00e9 server\", 8080], \"env\": {\"DEBUG\": true}, \"disabled\": false, \"autoApprove\": [],}\n }\n" + rules,
	} {
		t.Run(name, func(t *testing.T) {
			c := loadFiles(t, "a.yaml", text, "comments.yaml", "# only a comment\n", "empty.yaml", "")
			fs := c.Upstreams["fs"]
			equal(t, "command", append([]string{fs.Command}, fs.Args...), []string{"npx", "-y", "café server", "8080"})
			equal(t, "env", fs.Env, map[string]string{"DEBUG": "true"})
			equal(t, "enabled", fs.Enabled, true)
			equal(t, "deny", values(c.Rules[0].Deny[0].Pattern), []string{"fs:write_*"})
		})
	}
}

func TestProgramWithSpacesIsNotSplit(t *testing.T) {
	program := dirOf(t, "my server", "") + string(os.PathSeparator) + "my server"
	u := loadFiles(t, "a.yaml", "upstreams: {a: {command: '"+program+"'}}").Upstreams["a"]
	equal(t, "command", append(u.Args, u.Command), []string{program})
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	for _, path := range []string{"testdata/everything.yaml", "testdata/mistakes.txt"} {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for fixture := range strings.SplitSeq(string(text), "\n\n") {
			input, _, _ := strings.Cut(fixture, "\n=> ")
			f.Add(input)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "env_file") && len(text) < 1000 {
			return // it would read whatever file the fuzzer names
		}
		config, diags := Parse("a.yaml", []byte(text))
		for _, d := range diags {
			if d.Severity == SeverityError && d.File == "" {
				t.Errorf("an error has no place: %s", d)
			}
		}
		if diags.Err() != nil {
			return
		}
		for namespace, u := range config.Upstreams {
			if (u.Command == "") == (u.URL == "") || u.Timeout <= 0 {
				t.Errorf("upstream %q loaded as %+v", namespace, u)
			}
		}
	})
}

func FuzzSplitWords(f *testing.F) {
	f.Add(`npx -y "a b" c\ d ${E:-f g}`)
	f.Fuzz(func(t *testing.T, line string) {
		words, err := splitWords(line, true)
		if err != nil {
			return
		}
		var quoted []string
		for _, word := range words {
			quoted = append(quoted, "'"+strings.ReplaceAll(word, "'", `'"'"'`)+"'")
		}
		again, _ := splitWords(strings.Join(quoted, " "), true)
		equal(t, "words", again, words)
	})
}

func FuzzEnvFile(f *testing.F) {
	f.Add("a 'b' \"c\" #d\n\\")
	f.Fuzz(func(t *testing.T, value string) {
		newLoader().parseEnvFile(&File{data: []byte(value)})
		equal(t, "value", newLoader().parseEnvFile(&File{data: fmt.Appendf(nil, "A=%q # note", value)})["A"], value)
	})
}

func FuzzMatch(f *testing.F) {
	f.Add("a*b*b", "abab")
	f.Add("ab*ba", "aba")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		if utf8.ValidString(pattern) && utf8.ValidString(s) && len(pattern) < 100 {
			reference := regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
			equal(t, pattern+" on "+s, Match(pattern, s), reference.MatchString(s))
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{1, 200, 2000} {
		var files []string
		for i := range count {
			files = append(files, fmt.Sprintf("%04d.yaml", i), fmt.Sprintf(`
upstreams:
  s%[1]d: {command: npx, args: [-y, server, "${HOME}/work"], env: {MODE: fast}, timeout: 30s}
rules:
  - scope: mcp_tool
    allow: ["s%[1]d:*"]
    require_approval: ["s%[1]d:delete_*"]
  - scope: filesystem
    allow: [{action: [read, write], paths: ["~/work/%[1]d/**"]}]
tests:
  - {call: "s%[1]d:read", args: {path: /etc/passwd}, expect: deny}
`, i))
		}
		source := Source{Path: dirOf(b, files...)}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				mustLoad(b, source)
			}
		})
	}
}
