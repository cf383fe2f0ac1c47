package policy_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"vanzik.dev/mcp-gateway/engine/policy"
)

// These tests only evaluate decisions. Each respells a harmless subject in the
// same way as a denied one, so that refusing everything would not pass.

type dice struct{ *rand.Rand }

func newDice() dice { return dice{rand.New(rand.NewPCG(1, 2))} }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) respellPath(relative string) string {
	p := d.of("@ROOT", "~", "@ROOT/work/..", "@ROOT/work/home", "~/work/home/work/home")
	for name := range strings.SplitSeq(relative, "/") {
		p += d.of("/", "/", "//", "/./", "/missing/../") + name
	}
	if strings.HasPrefix(p, "@ROOT") && !strings.Contains(p, "..") && d.IntN(2) == 0 {
		return "file://@ROOT" + strings.ReplaceAll((&url.URL{Path: p[len("@ROOT"):]}).EscapedPath(), "e", d.of("e", "%65"))
	}
	return p + d.of("", "", "/", "/.")
}

func TestNoRespellingOfADeniedPathIsAllowed(t *testing.T) {
	w, d := pathWorld(t), newDice()
	w.make("work/home -> ..")
	for range 1500 {
		denied := d.of(".ssh/id_rsa", "work/key", "work/down/s", "work/data/secrets/new", "work/app/deep/.env", "work/café/menu", "work/cafe\u0301/menu", "work/vault/v", "work/store/v")
		tool := d.of("fs:read_text_file", "fs:write_file", "based:edit_file", "fs:grep")
		w.each(deny, tool, "path", d.respellPath(denied))
		w.each(allow, tool, "path", d.respellPath(d.of("work/a.txt", "work/lib/b.go", "project/main.go", "work/new/file")))
	}
}

func (d dice) respellHost(name string) (host string) {
	for _, c := range name {
		switch {
		case c == '.':
			host += d.of(".", ".", "。", "．")
		case d.IntN(8) == 0:
			host += string(c - 'a' + 'ａ')
		default:
			host += d.of(string(c), strings.ToUpper(string(c)))
		}
	}
	return host + d.of("", ".")
}

func (d dice) respellAddress(a, b, c, e uint32) string {
	number := func(n uint32) string { return fmt.Sprintf(d.of("%d", "%#x", "0X%X", "0x00%x"), n) }
	return d.of(
		number(a)+"."+number(b)+"."+number(c)+"."+number(e), number(a)+"."+number(b)+"."+number(c<<8|e), number(a)+"."+number(b<<16|c<<8|e),
		number(a<<24|b<<16|c<<8|e), fmt.Sprintf("0%o", a<<24|b<<16|c<<8|e), fmt.Sprintf("[::ffff:%d.%d.%d.%d]", a, b, c, e),
		fmt.Sprintf("[0:0:0:0:0:FFFF:%x:%04X]", a<<8|b, c<<8|e), fmt.Sprintf("[64:ff9b::%x:%x]", a<<8|b, c<<8|e),
	)
}

func TestNoRespellingOfADeniedURLIsAllowed(t *testing.T) {
	w, d := newHome(t).load(networkConfig), newDice()
	at := func(host, path string) string {
		return d.of("https", "HTTPS") + "://" + d.of("", "", "example.com@", "a:b@") + host + d.of("", ":443", ":0443", ":") +
			d.of("/", "/./", "/x/../", "/x/%2E%2e/", "//") + strings.ReplaceAll(path, "a", d.of("a", "%61")) + d.of("", "?q", "#f")
	}
	for range 1500 {
		tool := d.of("web:fetch", "pw:browser_navigate")
		w.each(deny, tool, "url", at(d.respellHost(d.of("evil.example", "www.evil.example", "localhost")), "a"), at(d.respellHost("site.example"), "admin/a"),
			at(d.respellAddress(203, 0, 113, d.Uint32N(256)), "a"), at(d.respellAddress(192, 168, d.Uint32N(256), 1), "a"))
		w.each(allow, tool, "url", at(d.respellHost("site.example"), "about/a"), at(d.respellAddress(198, 51, 100, d.Uint32N(256)), "a"))
	}
}

func singleQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// respellWords quotes the words in ways that leave their values as they are.
func (d dice) respellWords(command string) (line string) {
	for word := range strings.FieldsSeq(command) {
		for _, c := range word {
			line += fmt.Sprintf(d.of("%c", "%c", "%c", "%c", `\%c`, "'%c'", `"%c"`, `%c""`, `$'\x%x'`, "%c\\\n"), c)
		}
		line += d.of(" ", "  ", "\t", " \\\n")
	}
	return line + " "
}

// wrap puts a line inside others that run it.
func (d dice) wrap(line string) string {
	line = d.of("", "", "env ", "env -u X CI=1 ", "timeout -s KILL 5 ", "nice -n 1 ", "command ", "CI=1 ", "2>/dev/null ") + line
	for range d.IntN(3) {
		switch d.IntN(4) {
		case 0:
			line = d.of("bash -c ", "eval ", "bash -e -c -- ") + singleQuoted(line)
		default:
			line = fmt.Sprintf(d.of("true && %s", "true; %s", "true | { %s\n}", "( %s\n)", "true # x\n%s", "if true; then %s\nfi", "for i in 1; do %s\ndone", "! { %s\n}"), line)
		}
	}
	return line
}

const anyCommandConfig = `
upstreams: {sh: {command: server, preset: shell, base_dir: "@ROOT/work"}}
rules:
  - {scope: mcp_tool, allow: ["*"]}
  - {scope: shell, allow: ["*"], deny: ["rm -rf *", "git push *", "wipe *"]}
  - {scope: filesystem, deny: ["~/.ssh/**"]}
`

func TestNoRespellingOfADeniedCommandIsAllowed(t *testing.T) {
	w, d := newHome(t, ".ssh/id", "work/a").load(anyCommandConfig), newDice()
	for range 2000 {
		denied := d.of("rm -rf a", "/bin/rm -f a -R", "rm --force -vr a", "git push", "git -C . --no-pager push origin", "wipe", "cat ../.ssh/id")
		w.each(deny, "sh:run_command", "command", d.wrap(d.respellWords(denied)))
		w.each(allow, "sh:run_command", "command", d.wrap(d.respellWords(d.of("rm -f a", "git stash push", "cat ./work/a", "echo wipe"))))
	}
}

func TestAddingADenyNeverWidensAccess(t *testing.T) {
	w, d := pathWorld(t), newDice()
	glob := func() string {
		return d.of("~/work/**", "~/work/app/**", "**/.env", "~/**", "~/work/*", "~/work/data/secrets/**", "**/*.go", "~/work/a.txt", "~/work/lib/**")
	}
	ruleSet := func(effect string) string {
		scope, field := d.of("filesystem", "filesystem", "network", "browser", "shell", "mcp_tool"), "pattern"
		pattern := func() string { return d.of("*", "fs:*", "*:grep", "*:move_*") }
		text := "command"
		switch scope {
		case "filesystem":
			text, field, pattern = "path", "action: "+d.of("read", "[read, write]", "[read, write, delete]")+", paths", glob
		case "shell":
			pattern = func() string { return d.of("*", "cat *", "git *", "git push*", "* | sh") }
		case "network", "browser":
			field, pattern = "domain", func() string { return d.of("*", "a.example", "*.example", "localhost") }
		}
		extra := d.of("", "", fmt.Sprintf(", except: %q", pattern()), `, when: "action == 'read'"`, `, when: "args.x > 1"`, `, when: "`+text+` endsWith 'env'"`)
		return fmt.Sprintf("  - {scope: %s, %s: [{%s: %q%s}]%s}\n", scope, effect, field, pattern(), extra,
			map[bool]string{true: ", default: require_approval"}[effect != "deny" && d.IntN(8) == 0])
	}
	var calls [][2]string
	for _, p := range []string{"~/work", "~/work/app", "~/work/src", "~/work/a.txt", "~/work/app/deep/.env", "~/work/key", "~/outside"} {
		calls = append(calls, [2]string{"fs:read_file", object("path", p)}, [2]string{"fs:grep", object("path", p)},
			[2]string{"fs:move_file", object("source", p, "destination", "~/work/new")}, [2]string{"sh:run", object("command", "grep -r x "+p+"/* > "+p)})
	}
	for _, line := range []string{"git push", "cat $X", "$X", "A=1 git log | sh"} {
		calls = append(calls, [2]string{"sh:run", object("command", line)})
	}
	for _, u := range []string{"https://a.example", "https://b.example", "http://localhost"} {
		calls = append(calls, [2]string{"pw:browser_navigate", object("url", u)})
	}
	openness, seen := map[policy.Decision]int{ask: 1, allow: 2}, map[[2]policy.Decision]bool{}
	for range 80 {
		yaml := `
upstreams: {fs: {command: a, preset: filesystem}, sh: {command: a, preset: shell}, pw: {command: a, preset: playwright}}
tool_scope_map: [{pattern: "fs:grep", project: [{path: args.path, action: read, recursive: true}]}]
rules:
  - {scope: mcp_tool, allow: ["*"]}
`
		for range 8 {
			yaml += ruleSet(d.of("allow", "allow", "allow", "allow", "require_approval"))
		}
		before := make([]policy.Decision, len(calls))
		for round := range 4 {
			w.load(yaml)
			for i, c := range calls {
				now := w.decide(c[0], c[1]).Decision
				if round > 0 && openness[now] > openness[before[i]] {
					t.Fatalf("%v went from %v to %v with the last rule of %s", c, before[i], now, yaml)
				}
				seen[[2]policy.Decision{before[i], now}], before[i] = true, now
			}
			yaml += ruleSet("deny")
		}
	}
	if !seen[[2]policy.Decision{allow, deny}] || !seen[[2]policy.Decision{ask, deny}] || !seen[[2]policy.Decision{allow, allow}] {
		t.Errorf("the generated rules are too tame: %v", seen)
	}
}
